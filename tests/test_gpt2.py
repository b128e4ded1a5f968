"""examples/gpt2.py, on a tiny random model."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from frontend.checks import counted

import opweave as ow

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gpt2.py")))


def test_greedy_tokens_equal_those_of_transformers_and_later_ones_compile_nothing(tmp_path):
    torch.manual_seed(0)
    sizes = {"vocab_size": 300, "n_positions": 40, "n_embd": 96, "n_head": 3, "n_layer": 2, "initializer_range": 0.3}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(bos_token_id=0, eos_token_id=None, **sizes)).eval()
    model.save_pretrained(tmp_path)
    prompt, (weights, config) = [5, 17, 250], example.load(example.find(tmp_path))
    expected = model.generate(torch.tensor([prompt]), max_length=40, do_sample=False)

    stream = example.generate(weights, config, prompt, 100)
    tokens = [*prompt, next(stream), next(stream)]
    with counted() as growth:
        tokens += stream
    assert tokens == expected[0].tolist() and len(set(tokens)) > 10
    assert growth["kernels_compiled"] == growth["graphs_compiled"] == growth["plans_bound"] == 0
    logits = example.gpt2(weights, config, ow.asarray([tokens]))
    np.testing.assert_allclose(logits, model(expected).logits.detach(), atol=1e-3)
