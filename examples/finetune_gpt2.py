"""Fine-tunes the GPT-2 of gpt2.py on one text for a few steps, and shows how it continues the text before and after.

pip install tokenizers huggingface_hub
python examples/finetune_gpt2.py --steps 8
"""

import argparse
import sys

from gpt2 import find, generate, gpt2, load

import opweave as ow

TEXT = "A tensor compiler records the operators that a program calls, and fuses them into a few kernels."


def fine_tune(weights, config, tokens, steps, rate):
    """Changes the weights in place, and yields the loss of each step."""
    optimizer = ow.optim.AdamW([x.requires_grad_() for x in weights.values()], rate)
    for _ in range(steps):
        loss = ow.nn.cross_entropy(gpt2(weights, config, tokens[:-1]), tokens[1:])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield float(loss)


def main():
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", default=TEXT)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--rate", type=float, default=1e-4)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    folder = find(options.model)
    weights, config = load(folder, options.device)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = tokenizer.encode(options.text).ids[: config["n_positions"]]
    if len(tokens) < 4:
        parser.error("the text needs at least four tokens")

    @ow.no_grad()
    def continued():
        return tokenizer.decode([*tokens[:3], *generate(weights, config, tokens[:3], len(tokens) - 3)])

    print(f"before: {continued()!r}")
    for loss in fine_tune(weights, config, ow.asarray(tokens, device=options.device), options.steps, options.rate):
        print(f"loss {loss:.3f}")
    print(f"after: {continued()!r}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"finetune_gpt2.py: {error}")
