"""GPT-2 in plain eager opweave. It streams the text that follows a prompt.

pip install tokenizers huggingface_hub
python examples/gpt2.py "The meaning of life is" --tokens 40 --temperature 0.8
"""

import argparse
import itertools
import json
import sys
import time
from pathlib import Path

import opweave as ow
from opweave import nn

FILES = ("config.json", "model.safetensors", "tokenizer.json")


def find(model):
    """The folder of a model, which is downloaded from the Hugging Face hub unless it is a folder already."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(model, allow_patterns=list(FILES)))


def load(folder, device=None):
    """The weights by name, and the configuration."""
    config = json.loads((Path(folder) / "config.json").read_text())
    expected = {"model_type": "gpt2", "activation_function": "gelu_new", "scale_attn_weights": True}
    for name, value in (expected | {"scale_attn_by_inverse_layer_idx": False}).items():
        if config.get(name, value) != value:
            raise ValueError(f"{folder} is not a plain GPT-2: its {name} is {config[name]!r}")
    stored = ow.load(Path(folder) / "model.safetensors", device=device)
    # Some checkpoints also hold each layer's causal mask.
    masks = (".attn.bias", ".attn.masked_bias")
    return {name.removeprefix("transformer."): x for name, x in stored.items() if not name.endswith(masks)}, config


def quantized(weights):
    """The same weights with each matrix as int8, which its products unpack as they read it."""
    result = dict(weights)
    for name, x in weights.items():
        if x.ndim == 2 and name != "wpe.weight":
            # A scale for each output of a layer, and for each token of the vocabulary.
            result[name] = ow.quantized.quantize(x, axis=1 if name.startswith("h.") else 0, symmetric=True)
    ow.evaluate(result)
    return result


class Cache:
    """Each layer's keys and values, with room for `capacity` tokens. Every step then has the same shapes."""

    def __init__(self, weights, config, capacity, batch=()):
        shape = (*batch, config["n_head"], capacity, config["n_embd"] // config["n_head"])
        like = {"dtype": weights["wpe.weight"].dtype, "device": weights["wpe.weight"].device}
        self.layers = [(ow.zeros(shape, **like), ow.zeros(shape, **like)) for _ in range(config["n_layer"])]
        self.capacity, self.length = capacity, 0
        ow.evaluate(self.layers)

    def extended(self, layer, key, value):
        keys, values = self.layers[layer]
        end = self.length + key.shape[-2]
        keys[..., self.length : end, :] = key
        values[..., self.length : end, :] = value
        return keys, values


def dense(x, weights, name):
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def norm(x, weights, name, config):
    return nn.layer_norm(
        x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"], config["layer_norm_epsilon"]
    )


def attention(x, weights, layer, config, visible, cache):
    *batch, length, _ = x.shape
    heads = config["n_head"]
    mixed = dense(x, weights, f"h.{layer}.attn.c_attn").reshape((*batch, length, 3 * heads, -1)).swapaxes(-2, -3)
    query, key, value = (mixed[..., part * heads : (part + 1) * heads, :, :] for part in range(3))
    if cache is not None:
        key, value = cache.extended(layer, key, value)
    attended = nn.scaled_dot_product_attention(query, key, value, visible, is_causal=visible is None)
    return dense(attended.swapaxes(-2, -3).reshape(x.shape), weights, f"h.{layer}.attn.c_proj")


def hidden_states(weights, config, tokens, cache=None):
    """For tokens of shape (..., length). With a cache, they follow the tokens that it has seen."""
    start = 0 if cache is None else cache.length
    end = start + tokens.shape[-1]
    x = nn.embedding(tokens, weights["wte.weight"]) + weights["wpe.weight"][start:end]
    visible = None
    if cache is not None:
        positions = ow.arange(cache.capacity, device=x.device)
        visible = positions <= positions[start:end, None]
    for layer in range(config["n_layer"]):
        x = x + attention(norm(x, weights, f"h.{layer}.ln_1", config), weights, layer, config, visible, cache)
        inner = dense(norm(x, weights, f"h.{layer}.ln_2", config), weights, f"h.{layer}.mlp.c_fc")
        x = x + dense(nn.gelu(inner, approximate="tanh"), weights, f"h.{layer}.mlp.c_proj")
    if cache is not None:
        cache.length = end
    return norm(x, weights, "ln_f", config)


def logits(weights, hidden):
    return nn.linear(hidden, weights.get("lm_head.weight", weights["wte.weight"]))


def gpt2(weights, config, tokens):
    """The logits of the token after each of `tokens`."""
    return logits(weights, hidden_states(weights, config, tokens))


def generate(weights, config, prompt, count, temperature=0.0):
    """Yields up to `count` tokens after the list `prompt`: the likeliest, or samples if there is a temperature."""
    if not 0 < len(prompt) < config["n_positions"]:
        raise ValueError(f"the prompt must have 1 to {config['n_positions'] - 1} tokens, and has {len(prompt)}")
    device = weights["wpe.weight"].device
    cache, tokens = Cache(weights, config, min(len(prompt) + count, config["n_positions"])), prompt
    for _ in range(cache.capacity - len(prompt)):
        scores = logits(weights, hidden_states(weights, config, ow.asarray(tokens, device=device), cache)[-1])
        if temperature:
            # The largest of the scores plus Gumbel noise is a sample from their softmax.
            scores = scores / temperature - ow.log(-ow.log(ow.ops.aten.rand(scores.shape, device=device)))
        tokens = [int(ow.argmax(scores))]
        yield tokens[0]


def main():
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The meaning of life is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 always takes the likeliest token")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--int8", action="store_true", help="quantize the weights")
    options = parser.parse_args()

    folder = find(options.model)
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        parser.error(f"{options.model} has no {', '.join(missing)}")
    weights, config = load(folder, options.device)
    weights = quantized(weights) if options.int8 else weights
    tokenizer, stream = Tokenizer.from_file(str(folder / "tokenizer.json")), DecodeStream()
    prompt = tokenizer.encode(options.prompt).ids or [config["bos_token_id"]]
    ow.random.seed(options.seed)

    print(options.prompt, end="", flush=True)
    times = [time.perf_counter()]
    for token in generate(weights, config, prompt, options.tokens, options.temperature):
        if token == config["eos_token_id"]:
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print()
    if gaps := sorted(later - earlier for earlier, later in itertools.pairwise(times)):
        print(f"{len(gaps)} tokens, median {gaps[len(gaps) // 2] * 1e3:.1f} ms each", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"gpt2.py: {error}")
