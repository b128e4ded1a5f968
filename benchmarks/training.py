"""Times a whole training step (forward, backward, AdamW) beside PyTorch and JAX, each in a process of its own.

python benchmarks/training.py [--models mlp convnet] [--libraries opweave "torch eager"]

It fails if a loss curve leaves PyTorch's. The peak is that of the bytes in live tensors, where a library can tell it.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
from training_models import MODELS

RATE, DECAY, CHECKED_STEPS, SECONDS = 1e-3, 1e-2, 12, 1.5
BASELINE = "torch eager"


def opweave(model, jit=False):
    import opweave as ow
    from opweave.runtime.stats import counters

    parameters = {name: ow.asarray(x).requires_grad_() for name, x in model.parameters().items()}
    optimizer = ow.optim.AdamW(parameters, RATE, weight_decay=DECAY)

    def step(x, labels):
        optimizer.zero_grad()
        loss = model.loss(ow.nn, parameters, x, labels)
        loss.backward()
        optimizer.step()
        return loss

    def peak(run):
        seen = set()
        sys.setprofile(lambda *_: seen.add(counters.bytes_in_use))
        run()
        sys.setprofile(None)
        return max(seen)

    return ow.jit(step) if jit else step, ow.asarray, peak


def pytorch(model, compiled=False):
    import torch

    parameters = {name: torch.tensor(x, requires_grad=True) for name, x in model.parameters().items()}
    optimizer = torch.optim.AdamW(parameters.values(), RATE, weight_decay=DECAY)
    loss_of, update = map(torch.compile if compiled else lambda it: it, (model.loss, optimizer.step))

    def step(x, labels):
        optimizer.zero_grad()
        loss = loss_of(torch.nn.functional, parameters, x, labels)
        loss.backward()
        update()
        return loss.detach()

    def peak(run):
        optimizer.zero_grad()
        with torch.profiler.profile(profile_memory=True) as profile:
            run()
        events = [it for it in profile.profiler.kineto_results.events() if it.name() == "[memory]"]
        changes = (it.nbytes() for it in sorted(events, key=lambda it: it.start_ns()))
        # The parameters and their two averages were there before.
        return 3 * sum(x.nbytes for x in parameters.values()) + max(itertools.accumulate(changes))

    return step, torch.tensor, peak


def jax_layers(jax):
    def attention(*operands, is_causal):
        turned = (x.swapaxes(1, 2) for x in operands)
        return jax.nn.dot_product_attention(*turned, is_causal=is_causal).swapaxes(1, 2)

    return SimpleNamespace(
        linear=lambda x, weight, bias: x @ weight.T + bias,
        relu=jax.nn.relu,
        gelu=partial(jax.nn.gelu, approximate=False),
        conv2d=lambda x, weight, bias, padding: jax.lax.conv(x, weight, (1, 1), "SAME") + bias[:, None, None],
        max_pool2d=lambda x, n: jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 1, n, n), (1, 1, n, n), "VALID"),
        embedding=lambda tokens, table: table[tokens],
        layer_norm=lambda x, shape, weight, bias: jax.nn.standardize(x, epsilon=1e-5) * weight + bias,
        scaled_dot_product_attention=attention,
        cross_entropy=lambda x, labels: -jax.nn.log_softmax(x)[np.arange(len(x)), labels].mean(),
    )


def jax_jit(model):
    import jax

    @partial(jax.jit, donate_argnums=0)
    def update(state, x, labels):
        parameters, means, squares, count = state
        loss, grads = jax.value_and_grad(partial(model.loss, jax_layers(jax)))(parameters, x, labels)
        means = jax.tree.map(lambda mean, grad: 0.9 * mean + 0.1 * grad, means, grads)
        squares = jax.tree.map(lambda square, grad: 0.999 * square + 0.001 * grad * grad, squares, grads)

        def moved(x, mean, square):
            return x * (1 - RATE * DECAY) - RATE * mean / (1 - 0.9**count) / (
                (square / (1 - 0.999**count)) ** 0.5 + 1e-8
            )

        return (jax.tree.map(moved, parameters, means, squares), means, squares, count + 1), loss

    start = jax.tree.map(jax.numpy.asarray, model.parameters())
    state = (start, *(jax.tree.map(jax.numpy.zeros_like, start) for _ in range(2)), jax.numpy.float32(1))

    def step(x, labels):
        nonlocal state
        state, loss = jax.block_until_ready(update(state, x, labels))
        return loss

    return step, jax.numpy.asarray, lambda run: None


LIBRARIES = {
    "opweave": opweave,
    "opweave jit": partial(opweave, jit=True),
    BASELINE: pytorch,
    "torch.compile": partial(pytorch, compiled=True),
    "jax.jit": jax_jit,
}


def measure(library, name):
    model, rng = MODELS[name], np.random.default_rng(1)
    step, to_array, peak = LIBRARIES[library](model)
    # Enough batches that the model does not learn them by heart, which would time subnormal gradients.
    batches = (tuple(map(to_array, model.batch(rng))) for _ in itertools.count())
    losses, times, deadline = [], [], float("inf")
    while time.perf_counter() < deadline or len(times) < CHECKED_STEPS + 5:
        batch, start = next(batches), time.perf_counter()
        losses.append(float(step(*batch)))
        times.append(time.perf_counter() - start)
        if len(times) == CHECKED_STEPS:
            deadline = time.perf_counter() + SECONDS
    figures = {"first": sum(times[:3]), "steady": statistics.median(times[CHECKED_STEPS:])}
    return figures | {"losses": losses[:CHECKED_STEPS], "peak": peak(lambda: float(step(*batch)))}


def in_a_process(library, name):
    done = subprocess.run([sys.executable, __file__, "--measure", library, name], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{library} failed on {name}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def typical(runs):
    return runs[0] | {key: statistics.median(run[key] for run in runs) for key in ("first", "steady")}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--rounds", type=int, default=3, help="each time is the median of this many processes")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return print(json.dumps(measure(*options.measure)))

    speeds = {library: [] for library in (BASELINE, *options.libraries)}
    print("| Model | Library | Step, ms | Speed | Peak, MB | First three steps, s |\n|---|---|--:|--:|--:|--:|")
    for name in options.models:
        rounds = [{library: in_a_process(library, name) for library in speeds} for _ in range(options.rounds)]
        figures = {library: typical([each[library] for each in rounds]) for library in speeds}
        for library, own in figures.items():
            if not np.allclose(own["losses"], figures[BASELINE]["losses"], rtol=2e-3):
                sys.exit(f"{library}, {name}: the losses are {own['losses']}, not {figures[BASELINE]['losses']}")
            speeds[library].append(speed := figures[BASELINE]["steady"] / own["steady"])
            peak = f"{own['peak'] / 1e6:.1f}" if own["peak"] else ""
            print(f"| {name} | {library} | {own['steady'] * 1e3:.2f} | {speed:.2f}x | {peak} | {own['first']:.2f} |")
    for library, own in speeds.items():
        print(f"| geometric mean | {library} | | {statistics.geometric_mean(own):.2f}x | | |")


if __name__ == "__main__":
    main()
