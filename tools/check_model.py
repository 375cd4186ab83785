"""Checks nybble against transformers and compressed-tensors on a real language model, and prints each
format's perplexity. It downloads the model, and takes a few minutes."""

import argparse
import math
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download

import nybble as ny

CHECKED_FORMATS = ["nvfp4", "mxfp4", "fp8_row"]
CHECKED_SCHEMES = ["NVFP4A16", "MXFP4A16", "FP8_DYNAMIC"]
# compressed-tensors rounds a block's scale to bf16, and then the product.
BF16_ROUNDINGS = 2.0**-7


def load_model(folder: Path, **options: Any) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def check_transformers_reads(folder: Path) -> int:
    """transformers and nybble must decode the same weights. Gives how many of them are quantised."""
    config = transformers.CompressedTensorsConfig(dequantize=True)
    theirs = load_model(folder, quantization_config=config, dtype=torch.bfloat16).state_dict()
    ours = ny.checkpoint.load(folder, "torch")
    for name, value in ours.items():
        decoded = ny.dequantize(value) if isinstance(value, ny.Quantized) else value.float()
        torch.testing.assert_close(theirs[name].float(), decoded, rtol=BF16_ROUNDINGS, atol=0)
    return sum(isinstance(value, ny.Quantized) for value in ours.values())


def write_with_compressed_tensors(source: Path, destination: Path, scheme: str) -> None:
    """Quantises with one of its preset schemes, and scales from each block's range."""
    from compressed_tensors import ModelCompressor, QuantizationConfig
    from compressed_tensors.quantization import apply_quantization_config
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model = load_model(source)
    apply_quantization_config(
        model, QuantizationConfig(config_groups={scheme: ["Linear"]}, ignore=["lm_head"])
    )
    for layer in model.modules():
        if not hasattr(layer, "weight_scale"):
            continue
        weight, (down, across) = layer.weight.data, layer.weight_scale.shape
        blocks = weight.reshape(down, -1, across, weight.shape[1] // across)
        global_scale = None
        if hasattr(layer, "weight_global_scale"):
            global_scale = layer.weight_global_scale.data.copy_(generate_gparam(weight.min(), weight.max()))
        ranges = blocks.amin((1, 3)), blocks.amax((1, 3))
        layer.weight_scale.data.copy_(
            calculate_qparams(*ranges, layer.quantization_scheme.weights, global_scale)[0]
        )
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(destination)
    compressor.update_config(destination)


def perplexity(model: Any, weights: dict[str, Any], tokens: torch.Tensor) -> float:
    decoded = {
        name: ny.dequantize(each) if isinstance(each, ny.Quantized) else each
        for name, each in weights.items()
    }
    model.load_state_dict(decoded, strict=False)
    with torch.no_grad():
        return math.exp(model(tokens, labels=tokens).loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path, default="/usr/share/common-licenses/CC0-1.0")
    parser.add_argument("--formats", nargs="*", default=ny.block_format_names())
    options = parser.parse_args()
    source = Path(snapshot_download(options.model, allow_patterns=["*.json", "*.txt", "model*.safetensors"]))
    model = load_model(source, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokens = tokenizer(options.text.read_text("utf-8"), return_tensors="pt").input_ids

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        for scheme in CHECKED_SCHEMES:
            write_with_compressed_tensors(source, Path(scratch) / scheme, scheme)
            count = check_transformers_reads(Path(scratch) / scheme)
            print(f"{scheme} from compressed-tensors: {count} weights agree")
        for format in CHECKED_FORMATS:
            ny.checkpoint.convert(source, folder, format, force=True)
            print(f"{format} in transformers: {check_transformers_reads(folder)} weights agree")

        print(f"\n{tokens.numel()} tokens\n\n| Format | Size | SNR | Perplexity |\n|---|---|---|---|")
        for format in ["bf16", *options.formats]:
            report = ny.checkpoint.convert(source, folder, format, "nybble", force=True)
            found = perplexity(model, ny.checkpoint.load(folder, "torch"), tokens)
            print(
                f"| `{format}` | {report.bytes / 1e6:.0f} MB | {report.deviation.snr:.1f} dB | {found:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
