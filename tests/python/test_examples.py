"""The examples, run as a user runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from safetensors.numpy import save_file

import nybble as ny
from examples import tree_lstm

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(ny.__file__).parents[1])}
    command = [sys.executable, EXAMPLES / name, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_demo_agrees_with_numpy():
    output = run_example("demo.py")
    counts = re.findall(r"in (\d+) of (\d+) places", output.replace(",", ""))
    activations, weights = (int(same) / int(total) for same, total in counts)
    assert activations > 0.9999 and weights == 1
    assert float(re.search(r"within (\S+)", output)[1]) < 1e-4
    assert len(re.findall(r"[\d.]+ ms +[\d.]+ ms", output)) == 3


@pytest.mark.parametrize("name", ["scale_search.py", "nf4.py", "hadamard.py"])
def test_a_recipe_beats_the_plain_format(name):
    plain, improved = map(float, re.findall(r"([\d.]+) dB", run_example(name)))
    assert 16 < plain < improved - 0.5


def test_real_weights_match_ml_dtypes():
    try:
        hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    output = run_example("quantize_weights.py")
    assert "40 of 40 matrices match ml_dtypes byte for byte" in output
    errors = [float(percent) for percent in re.findall(r"([\d.]+)%", output)]
    assert len(errors) == 40
    assert 0 < min(errors) <= max(errors) < 100 / 16  # Half a step of three mantissa bits.


def test_awkward_weights_match_ml_dtypes(tmp_path):
    weights = np.random.default_rng(0).standard_t(2, (33, 77)).astype(np.float32)
    weights[3] = 0
    weights[4] *= 1e-40
    tensors = {"single": weights, "half": weights.astype(np.float16), "ids": np.ones((2, 2), np.int64)}
    save_file(tensors, tmp_path / "model.safetensors")
    assert "2 of 2 matrices match" in run_example("quantize_weights.py", tmp_path / "model.safetensors")


def test_the_tree_lstm_matches_pytorch():
    torch = pytest.importorskip("torch")

    def in_tensors(node):
        return torch.from_numpy(node[0]), [in_tensors(child) for child in node[1]]

    generator = np.random.default_rng(0)
    node, weights = tree_lstm.random_node(generator, 21, 40), tree_lstm.random_weights(generator, 40, 24)
    expected = tree_lstm.in_torch(in_tensors(node), tree_lstm.Weights(*map(torch.from_numpy, weights)))
    for ours, theirs in zip(tree_lstm.tree_lstm(tree_lstm.as_tree(node), weights), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-5)
