"""GPT-2's decoding with int8 weights against float32, and the perplexity of both on a fixed text.

python benchmarks/quantized.py [model]
"""

import itertools
import math
import runpy
import statistics
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from tokenizers import Tokenizer

import opweave as ow
from opweave import nn

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gpt2.py")))
PROMPT_TOKENS, NEW_TOKENS, ROUNDS, MOST_LOSS = 5, 100, 3, 0.03
# Written by a language model, for this benchmark.
TEXT = (
    "The town lies at the mouth of a river, where the water is too shallow for large ships. For two hundred years its "
    "people lived by fishing, and most of the houses along the harbour were built with money from the herring trade. "
    "When the railway arrived, visitors began to come from the cities in the summer, and some of the old warehouses "
    "were turned into hotels. The last of the fishing boats was sold after the war.\n\n"
    "Last week the council voted to build a new wall along the sea front. Engineers say that the present one could "
    "fail in a severe storm, and that more than four hundred homes would then be flooded. The work is expected to take "
    "three years and to cost about twelve million dollars, half of which will be paid by the government. Not everyone "
    'is pleased. "People come here for the view," said the owner of a restaurant near the beach. "If they cannot see '
    'the water from their table, they will go somewhere else."\n\n'
    "Scientists who have studied the coast believe that the level of the sea has risen by about twenty centimeters "
    "since records began. Warm water takes up more space than cold water, and melting ice adds to the total. They have "
    "also found that the marshes to the north of the town protect it better than any wall, because the plants slow "
    "the waves down before they reach the shore.\n\n"
    "On the morning after the vote, Anna walked down to the harbour with her grandfather. He stopped at the end of the "
    "pier, as he always did, and looked at the sky for a long time. She asked him whether he thought it would rain. He "
    "laughed, and told her that he had been wrong about the weather for seventy years and did not intend to stop now."
)


def perplexity(weights, config, tokens):
    tokens = ow.asarray(tokens)
    return math.exp(nn.cross_entropy(example.gpt2(weights, config, tokens[:-1]), tokens[1:]))


def seconds_per_token(weights, config, prompt):
    times = [time.perf_counter() for _ in example.generate(weights, config, prompt, NEW_TOKENS)]
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


def main(model="distilbert/distilgpt2"):
    folder = example.find(model)
    weights, config = example.load(folder)
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    both = weights, example.quantized(weights)
    rounds = [[seconds_per_token(each, config, tokens[:PROMPT_TOKENS]) for each in both] for _ in range(ROUNDS)]
    times = list(map(statistics.median, zip(*rounds)))
    scores = [perplexity(each, config, tokens) for each in both]
    for name, seconds, score in zip(("float32", "int8"), times, scores):
        print(f"{name:8} {seconds * 1e3:6.2f} ms a token, perplexity {score:.2f} on {len(tokens)} tokens")
    print(f"int8 is {times[0] / times[1]:.2f}x as fast, and its perplexity differs by {scores[1] / scores[0] - 1:+.2%}")
    if not abs(scores[1] / scores[0] - 1) <= MOST_LOSS:
        sys.exit(f"the perplexities differ by more than {MOST_LOSS:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
