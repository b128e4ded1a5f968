"""Pretrained models through torch.compile, and GPT-2's decoding. Each library gets a process and empty caches.

python benchmarks/models.py [distilgpt2 minilm resnet-50 decoding] [--libraries opweave eager]
"""

import argparse
import itertools
import json
import os
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MODELS = {
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
    "resnet-50": ("microsoft/resnet-50", "AutoModelForImageClassification"),
}
LIBRARIES = ("eager", "inductor", "opweave", "frozen")
TOKENS, SECONDS, TOLERANCE = 128, 3, 1e-4
PROMPT, NEW_TOKENS = [464, 3616, 286, 1204, 318], 100


def forward(name, library):
    import warnings

    import torch
    import transformers

    warnings.filterwarnings("error", "opweave lacks")
    torch.set_grad_enabled(False)
    model = getattr(transformers, MODELS[name][1]).from_pretrained(MODELS[name][0]).eval()
    torch.manual_seed(0)
    tokens = torch.randint(1000, 30000, (1, TOKENS))
    inputs = {
        "distilgpt2": {"input_ids": tokens, "use_cache": False},
        "minilm": {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)},
        "resnet-50": {"pixel_values": torch.randn(1, 3, 224, 224)},
    }[name]
    how = {"backend": "opweave", "options": {"frozen": True}} if library == "frozen" else {"backend": library}
    function = model if library == "eager" else torch.compile(model, **how)
    times = []
    while len(times) < 8 or sum(times[1:]) < SECONDS:
        result, start = None, time.perf_counter()
        result = function(**inputs)[0]
        times.append(time.perf_counter() - start)
    return result.numpy(), times


def decoding(library):
    """The tokens, and the time that each took."""
    stamps = []
    if library == "opweave":
        example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gpt2.py"))
        weights, config = example["load"](example["find"](MODELS["distilgpt2"][0]))
        tokens, stamps = [], [time.perf_counter()]
        for token in example["generate"](weights, config, PROMPT, NEW_TOKENS):
            tokens.append(token)
            stamps.append(time.perf_counter())
    else:
        import torch
        import transformers

        class Clock(transformers.generation.BaseStreamer):
            def put(self, value):
                stamps.append(time.perf_counter())

            def end(self):
                pass

        model = transformers.AutoModelForCausalLM.from_pretrained(MODELS["distilgpt2"][0]).eval()
        options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": None, "streamer": Clock()}
        tokens = model.generate(torch.tensor([PROMPT]), **options)[0, len(PROMPT) :]
    return np.asarray(tokens), [later - earlier for earlier, later in itertools.pairwise(stamps)]


def measure(name, library, folder):
    result, times = decoding(library) if name == "decoding" else forward(name, library)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    np.save(Path(folder) / "result.npy", result)
    figures = {"first": times[0], "steady": statistics.median(times[3:]), "peak": peak}
    (Path(folder) / "figures.json").write_text(json.dumps(figures))


def in_own_process(name, library):
    with tempfile.TemporaryDirectory() as folder:
        caches = {"OPWEAVE_CACHE_DIR": f"{folder}/opweave", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        command = [sys.executable, __file__, "--measure", name, library, folder]
        done = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{name} on {library} failed:\n{done.stderr[-3000:]}")
        return np.load(Path(folder) / "result.npy"), json.loads((Path(folder) / "figures.json").read_text())


def main(names, libraries, rounds):
    print(f"{'model':12}{'library':14}{'steady, ms':>12}{'first, s':>10}{'peak, MB':>10}{'error':>10}")
    ratios = []
    for name in names:
        expected, steady = None, {}
        chosen = [it for it in dict.fromkeys(["eager", *libraries]) if name in MODELS or it in ("eager", "opweave")]
        runs = [{library: in_own_process(name, library) for library in chosen} for _ in range(rounds)]
        for library in chosen:
            result, first_figures = runs[0][library]
            figures = {key: statistics.median(run[library][1][key] for run in runs) for key in first_figures}
            expected = result if expected is None else expected
            error = np.abs(result - expected).max() / np.abs(expected).max()
            if not error <= (0 if name == "decoding" else TOLERANCE):
                sys.exit(f"{name} on {library}: the result is wrong, by {error:.1e}")
            label = "transformers" if (name, library) == ("decoding", "eager") else library
            steady[library], first, peak = figures["steady"], figures["first"], figures["peak"]
            print(f"{name:12}{label:14}{steady[library] * 1e3:12.1f}{first:10.2f}{peak / 1e6:10.0f}{error:10.1e}")
        steady.pop("frozen", None)
        if name in MODELS and (ours := steady.pop("opweave", None)):
            ratios.append(min(steady.values()) / ours)
    if ratios:
        print(f"opweave's speed over the fastest peer's, geometric mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=(everything := [*MODELS, "decoding"]))
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many processes")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names).difference(everything):
        parser.error(f"there is no benchmark {', '.join(unknown)}; there are {', '.join(everything)}")
    measure(*options.measure) if options.measure else main(options.names, options.libraries, options.rounds)
