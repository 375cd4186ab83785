"""Each target's first inputs, from the project's own files and writers."""

import io
import itertools
import json
import re
import struct
import tempfile
import textwrap
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np

import nybble as ny
from nybble import rocroller as rr
from programs import programs
from test_cli_expr import ASSEMBLY
from test_errors import FAULTS, HEADER

ROOT = Path(__file__).parents[2]
IMPORTS = """import math
import nybble as ny
from nybble import *
from typing import Callable, NamedTuple
T = ny.TypeVar("T")
"""


def written(write, name):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        return Path(folder, name).read_bytes()


def source():
    """The manual's examples, the libraries' functions one by one, and the tests' kernels and mistakes."""
    pages = "".join(path.read_text() for path in sorted(ROOT.glob("docs/*.md")))
    texts = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    for path in sorted([*ROOT.glob("bench/libraries/*.ny"), *ROOT.glob("tests/libraries/*.ny")]):
        texts += re.findall(r"^def .*\n(?: .*\n)*", path.read_text(), re.MULTILINE)
    texts.append((ROOT / "tests/libraries/data.ny").read_text())
    for name in ("language", "types", "data", "functions"):
        tests = (ROOT / f"tests/python/test_{name}.py").read_text()
        texts += [textwrap.dedent(text) for text in re.findall(r'"""\\?\n(.*?)"""', tests, re.DOTALL)]
        texts += re.findall(r"^@ny.kernel\n(def .*\n(?: .*\n)*)", tests, re.MULTILINE)
    texts += [HEADER + body for body, code, _ in FAULTS if code != "limit"]
    return [(IMPORTS + text).encode() for text in texts if "def " in text] + programs(100)


def saved(form):
    objects = [ny.load(path) for path in sorted(ROOT.glob("tests/saved/*.yaml"))]
    module = ny.compile((ROOT / "tests/libraries/data.ny").read_text())
    objects += [module, *ny.types_of(module).values(), ny.List[ny.f32["n"]], ny.List.Cons, ny.softmax]
    objects += [ny.float_format(3, 3), ny.block_format(ny.i4, ny.bf16, (2, 16)), ny.f32[3, "k // 2", ...]]
    objects += [ny.Quantized["mxfp4", "m", "k"], ny.quantize(np.ones((1, 16), np.float32), "nvfp4")]
    objects += [(1, -2.5, "text", None, 1j, np.float16(3), np.arange(6).reshape(2, 3))]
    objects += [ny.compile(IMPORTS + "def f(g, x: f32['n']): return g(x[::2])").f.signature]
    return [ny.dumps(each, form).encode() for each in objects]


def sizes():
    texts = ["n", "3", "2 * n + m - 1", "(n + 31) // 32 * m", "n % 4 + n // m", "min(n, 4) * max(-m, n - 2)"]
    return [text.encode() for text in texts]


def spellings():
    texts = ["f32", "torch.float8_e4m3fn", "F8_E8M0", "float4_e2m1fnx2", "uint32x4", "FP6", "mxfp4", "e4m3"]
    texts += ["i4:bf16:128", "float4_e2m1fn:float8_e4m3fn:2xall:tensor_scale", "i8:f16:32:fraction_bits=6"]
    return [text.encode() for text in texts]


def rocroller():
    types = ["Int32", "UInt64", "Float", "Half", "FP8", "FP4x8", "Bool64", "Raw32", "E8M0", "Half*"]
    a, b, x, h, *rest = leaves = [rr.command_argument(f"a{i}", type, 8 * i) for i, type in enumerate(types)]
    trees = [rr.convert(each, type) for each, type in zip(leaves, reversed(types[:-1]), strict=False)]
    trees += [rr.literal(1.5, type) for type in ("Float", "Double", "Half", "BFloat16", "FP8", "FP6")]
    trees += [
        rr.node(tag, a, rr.literal(3)) for tag in ("MultiplyHigh", "Modulo", "LogicalShiftR", "LessThan")
    ]
    trees += [
        rr.node(tag, a) for tag in ("MagicMultiple", "MagicShifts", "RandomNumber", "ToScalar", "Negate")
    ]
    trees += [rr.node(tag, a, b, a) for tag in ("AddShiftL", "ShiftLAdd", "MultiplyAdd")]
    shared, tile = x * x + h, rr.wave_tile([16, 32], "ROW_MAJOR")
    trees += [
        rr.node("Conditional", rr.node("Equal", a, a), shared, rr.node("Exponential2", shared)),
        rr.node("BitFieldExtract", b, type="Int32", width=5, offset=3),
        rr.node("BitfieldCombine", a, a, source_offset=1, destination_offset=2, width=3),
        rr.node("Concatenate", a, a, type="UInt64"),
        rr.node("Reinterpret", rr.kernel_argument("k", a), type="Float"),
        rr.node("MatrixMultiply", tile, rr.data_flow_tag(3, "Float"), rr.positional_argument(1)),
        rr.node("LiteralValue", type="Buffer", bits=2**128 - 5) + rest[0],
    ]
    return [ASSEMBLY.encode(), *(tree.dumps().encode() for tree in trees)]


def manifest():
    texts = [(ROOT / "tests/libraries/shapes.json").read_text()]
    module = ny.compile((ROOT / "tests/libraries/data.ny").read_text())
    for newest in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            ny.build(module, Path(folder, "data"), newest_manifest=newest, sources_only=True)
            texts.append(Path(folder, "data.json").read_text())
    return [json.dumps(json.loads(text), indent=0).encode() for text in texts]


def npy():
    block = np.arange(6).reshape(2, 3)
    arrays = [
        block,
        block.T,
        block.astype(">c8"),
        block.astype(ml_dtypes.bfloat16),
        block[:0],
        np.array(True),
    ]
    files = []
    for array, version in zip(arrays, itertools.cycle([(1, 0), (2, 0), (3, 0)])):
        np.lib.format.write_array(stream := io.BytesIO(), array, version)
        files.append(stream.getvalue())
    return files


def safetensors():
    weights = np.ones((2, 32), np.float32)
    contents = [
        {"a": weights[:, :2], "b": np.int8([]), "c": np.array(True)},
        {"w": ny.quantize(weights, "nvfp4"), "x": weights.astype(ml_dtypes.float4_e2m1fn)},
    ]
    return [
        written(lambda path, each=each: ny.checkpoint.save(each, path), "x.safetensors") for each in contents
    ]


def gguf_files():
    kinds = gguf.GGMLQuantizationType

    def write(path, kind):
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_head_count(1)
        writer.add_token_list(["a", "b"])
        writer.add_tensor(
            "blk.0.attn_q.weight", np.ones((2, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), None, kind
        )
        writer.add_tensor("blk.0.attn_q.scale", np.float32([2]))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    chosen = [kinds.F16, kinds.Q8_0, kinds.MXFP4, kinds.NVFP4, kinds.Q4_0]
    return [written(lambda path, kind=kind: write(path, kind), "x.gguf") for kind in chosen]


def described(folder):
    """A checkpoint of one shard, in the form that the `checkpoint` target reads."""
    data = (folder / "model.safetensors").read_bytes()
    header = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])
    metadata = header.pop("__metadata__", {})
    index = {"weight_map": dict.fromkeys(list(header)[:1], "shard.safetensors")}
    lines = [json.dumps(each) for each in (json.loads((folder / "config.json").read_text()), index, metadata)]
    for name, entry in header.items():
        bits = 8 * int(np.diff(entry["data_offsets"])[0] // np.prod(entry["shape"]))
        lines.append(" ".join(map(str, [name, entry["dtype"], bits, *entry["shape"]])))
    return "\n".join(lines).encode()


def checkpoint():
    layouts = {
        "compressed-tensors": ["nvfp4", "mxfp8", "fp8_row", "int4_g32"],
        "modelopt": ["nvfp4", "fp8_128x128"],
        "gpt-oss": ["mxfp4"],
        "deepseek": ["fp8_128x128"],
        "nybble": ["mxfp6_e3m2", "nvfp4"],
    }
    texts = []
    for layout, formats in layouts.items():
        for format in formats:
            weight = ny.quantize(np.ones((128 if "128" in format else 2, 128), np.float32), format)
            with tempfile.TemporaryDirectory() as folder:
                values = {"mlp.up_proj.weight": weight, "norm.weight": np.ones(4, np.float16)}
                ny.checkpoint.save(values, Path(folder, "model"), layout=layout)
                texts.append(described(Path(folder, "model")))
    return texts


SEEDS = {
    "source": source,
    "yaml": lambda: saved("yaml"),
    "json": lambda: saved("json"),
    "sizes": sizes,
    "spellings": spellings,
    "rocroller": rocroller,
    "manifest": manifest,
    "npy": npy,
    "safetensors": safetensors,
    "gguf": gguf_files,
    "checkpoint": checkpoint,
}
