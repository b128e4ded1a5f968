"""Optimisers, whole steps under jit, and the examples."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow
from opweave.runtime.stats import counters

EXAMPLES = Path(__file__).parents[4] / "examples"
rng = np.random.default_rng(0)
X, LABELS, WEIGHT = rng.standard_normal((16, 8)), rng.integers(0, 4, 16), rng.standard_normal((4, 8))


def model(xp):
    return [xp.asarray(array.copy()).requires_grad_() for array in (WEIGHT, WEIGHT[:, 0])]


@pytest.mark.parametrize("wrap", [lambda step: step, ow.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("SGD", {}), ("SGD", {"momentum": 0.9, "weight_decay": 0.1, "nesterov": True}), ("AdamW", {"betas": (0.8, 0.9)})],
)
def test_optimisers_follow_pytorchs(name, options, wrap):
    torch = pytest.importorskip("torch")

    def curve(xp, nn, wrap):
        weight, bias = model(xp)
        optimizer = getattr(xp.optim, name)([{"params": [weight]}, {"params": [bias]}], 0.1, **options)

        @wrap
        def step(x, rate):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.zero_grad()
            loss = nn.cross_entropy(nn.linear(x, weight, bias), xp.asarray(LABELS))
            loss.backward()
            optimizer.step()
            return loss

        losses = []
        for count in range(1, 7):
            optimizer.param_groups[1]["lr"] = 0.1 * count
            losses.append(step(xp.asarray(X), 0.3 / count).item())
        return [*losses, *weight.grad.reshape(-1).tolist(), *bias.tolist()]

    np.testing.assert_allclose(curve(ow, ow.nn, wrap), curve(torch, torch.nn.functional, lambda it: it), rtol=1e-9)


def test_a_jitted_backward_pass_replays_whatever_state_the_leaves_are_in():
    (weight, bias), calls = model(ow), []

    @ow.jit
    def accumulate(x):
        calls.append(1)
        ((x @ weight.T).sum() + bias.sum()).backward()

    for _ in range(3):
        calls.clear()
        weight.grad = bias.grad = None
        for scale in (1, 2, 4):
            accumulate(X * scale)
        np.testing.assert_allclose(weight.grad, np.tile(7 * X.sum(0), (4, 1)))
    assert not calls
    bias.requires_grad_(False)
    accumulate(X)
    assert bias.grad.tolist() == [3] * 4


def test_gradients_flow_through_a_jitted_function():
    weight = ow.asarray(WEIGHT)
    forward = ow.jit(lambda x: (x @ weight.T).sum())
    assert not forward(X).requires_grad
    weight.requires_grad_()
    for count in (1, 2):
        forward(X).backward()
        np.testing.assert_allclose(weight.grad, np.tile(count * X.sum(0), (4, 1)))
    with ow.no_grad():
        assert not forward(X).requires_grad
    np.testing.assert_allclose(ow.grad(forward)(X), np.tile(WEIGHT.sum(0), (16, 1)))


@pytest.mark.parametrize("wrap", [lambda step: step, ow.jit], ids=["eager", "jit"])
def test_a_long_run_compiles_nothing_and_its_memory_is_flat(wrap):
    ow.random.seed(0)
    x, target, *weights = (ow.asarray(it / 12) for it in np.random.default_rng(1).standard_normal((4, 128, 128)))
    optimizer = ow.optim.AdamW([it.requires_grad_() for it in weights])

    @wrap
    def step():
        optimizer.zero_grad()
        loss = ow.nn.mse_loss(ow.nn.dropout(ow.nn.relu(x @ weights[0]), 0.1) @ weights[1], target)
        loss.backward()
        optimizer.step()
        return loss

    def run(count):
        for number in range(count):
            optimizer.param_groups[0]["lr"] = 1e-2 / (1 + number / 100)
            loss = float(step())
        return loss, counters.bytes_in_use

    first, _ = run(4)
    _, before = run(150)  # by when the step has paid for its compile
    with counted() as growth:
        last, after = run(steps := 1000 if os.environ.get("OPWEAVE_TEST_ALL") == "1" else 150)
    assert growth["graphs_compiled"] == growth["kernels_compiled"] == growth["plans_bound"] == 0
    assert growth["kernels_launched"] <= 12 * steps and after <= before and last < first / 2


def test_the_digits_example_reaches_its_accuracy():
    pytest.importorskip("sklearn")
    assert runpy.run_path(str(EXAMPLES / "digits.py"))["train"](epochs=5) >= 0.97


def test_fine_tuning_gpt2_follows_transformers(tmp_path, monkeypatch):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(EXAMPLES)
    example = runpy.run_path(str(EXAMPLES / "finetune_gpt2.py"))
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "n_positions": 12, "n_embd": 16, "n_head": 2, "n_layer": 1}
    reference = transformers.GPT2LMHeadModel(transformers.GPT2Config(bos_token_id=0, eos_token_id=None, **sizes)).eval()
    reference.save_pretrained(tmp_path)
    tokens, optimizer = torch.randint(50, (1, 10)), torch.optim.AdamW(reference.parameters(), 1e-2)
    for found in example["fine_tune"](*example["load"](tmp_path), ow.asarray(tokens[0].tolist()), 3, 1e-2):
        optimizer.zero_grad()
        (loss := reference(tokens, labels=tokens).loss).backward()
        optimizer.step()
        assert found == pytest.approx(loss.item(), rel=1e-4)


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="lr cannot be negative"):
        ow.optim.SGD(model(ow), -1)
    with pytest.raises(TypeError, match="leaf"):
        ow.optim.AdamW([model(ow)[0] * 2])


def test_an_update_after_a_product_reads_the_parameter_before_the_gradient_takes_its_buffer():
    a, b, weight = np.random.default_rng(0).standard_normal((3, 256, 256), np.float32)
    grad = ow.asarray(a).T @ ow.asarray(b)
    step = grad * 0.1
    updated = ow.asarray(weight) * 0.9 - step
    ow.evaluate(updated, step, grad)
    np.testing.assert_allclose(updated, weight * 0.9 - a.T @ b * 0.1, atol=1e-4)
