"""A language model's time for each token, in its linear layers and between them."""

import copy
import os
import time
from typing import Any

import numpy as np

import nybble as ny
from bench.report import Report, duration
from bench.sections.converting import in_a_process

LINEAR_SHARE, REST_RATIO = 1 / 3, 1.1
PROMPT_TOKENS, TOKENS = 16, 24
# SmolLM2-135M's. The weights are random, which changes no time.
SIZES = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "tie_word_embeddings": True,
}


class TimedModel:
    def __init__(self, model: Any) -> None:
        import torch

        self.model, self.linear_seconds = model.eval(), 0.0
        for layer in model.modules():
            if type(layer) in (torch.nn.Linear, ny.torch.Linear):
                vars(layer)["forward"] = self.timed(layer.forward)

    def timed(self, forward: Any) -> Any:
        def call(x: Any) -> Any:
            start = time.perf_counter()
            result = forward(x)
            self.linear_seconds += time.perf_counter() - start
            return result

        return call

    def generate(self) -> tuple[float, float]:
        """The median token's seconds in the linear layers, and elsewhere."""
        import torch

        marks = []

        def mark(tokens: Any, scores: Any) -> Any:
            marks.append((self.linear_seconds, time.perf_counter() - self.linear_seconds))
            return scores

        prompt = torch.arange(3, 3 + PROMPT_TOKENS)[None]
        lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
        self.model.generate(prompt, do_sample=False, pad_token_id=0, logits_processor=[mark], **lengths)
        linear, rest = np.median(np.diff(marks, axis=0), axis=0)
        return linear, rest


def measure(rounds: int) -> dict[str, tuple[float, float]]:
    os.environ.pop("NYBBLE_THREADS", None)  # By default nybble shares PyTorch's threads.
    import torch
    import transformers

    dense = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model("llama", **SIZES))
    models = {}
    for name, dtype in ("f32", torch.float32), ("bf16", torch.bfloat16):
        models[name] = TimedModel(copy.deepcopy(dense).to(dtype))
        models[f"mxfp4, {name} between"] = TimedModel(
            ny.torch.quantize_model(copy.deepcopy(dense).to(dtype), "mxfp4")
        )
    runs = [{name: model.generate() for name, model in models.items()} for _ in range(rounds)]
    return {name: (min(run[name][0] for run in runs), min(run[name][1] for run in runs)) for name in models}


def run(report: Report) -> None:
    times = in_a_process(measure, report.race.rounds)
    headings = ["Weights", "Linear", "Share", "", "Between", "Ratio", ""]
    add_row = report.table("One generated token of a Llama of 135 million weights", headings)
    fastest = min(times["f32"][0], times["bf16"][0])
    for name, (linear, rest) in times.items():
        if not name.startswith("mxfp4"):
            add_row(name, duration(linear), "", "", duration(rest))
            continue
        share, ratio = linear / fastest, rest / times[name.split()[1]][1]
        cells = [duration(linear), f"{share:.2f}", report.verdict(share <= LINEAR_SHARE)]
        add_row(name, *cells, duration(rest), f"{ratio:.2f}", report.verdict(ratio <= REST_RATIO))
    report.note(
        "Targets: the linear layers take at most a third of the faster dense model's time, and PyTorch's "
        f"operations between them at most {REST_RATIO} times their own."
    )
