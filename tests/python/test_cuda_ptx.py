"""The PTX of the standard library: what it holds, and that NVIDIA's assembler takes it with no spills."""

import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from gpus import kernel_of

PTXAS = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")
ARCHITECTURES = ["sm_80", "sm_90", "sm_100"]

X = np.ones((128, 256), np.float32)
HALVES = X.astype(ml_dtypes.bfloat16)
WHOLE = X.astype(np.int32)
Q = ny.quantize.interpret(X[:32], "mxfp4")
FORMATS = ny.block_format_names()

AT_COMPILE_TIME = "array block_format block_format_names dtype finfo float_format iinfo result_type TypeVar"
# Where `X` for each required parameter will not do.
CALLS = {
    **dict.fromkeys(["invert", "count_leading_zeros", "bitwise_count"], ((WHOLE,),)),
    **dict.fromkeys(
        ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"], ((WHOLE, WHOLE),)
    ),
    **dict.fromkeys(["zeros", "ones", "empty"], ((X.shape,),)),
    **dict.fromkeys(["concatenate", "concat", "stack", "hstack", "vstack"], (((X, X),),)),
    **dict.fromkeys(["expand_dims", "pad", "roll"], ((X, 1),)),
    **dict.fromkeys(["repeat", "tile", "split", "array_split"], ((X, 2),)),
    **dict.fromkeys(["swapaxes", "moveaxis"], ((X, 0, 1),)),
    **dict.fromkeys(["take", "take_along_axis", "ldexp"], ((X, WHOLE),)),
    **dict.fromkeys(["repack", "to_gguf", "swizzle_scales"], ((Q,),)),
    **dict.fromkeys(["quantize", "fake_quantize"], tuple((HALVES, name) for name in FORMATS)),
    **dict.fromkeys(["reduce", "scan"], ((ny.maximum, 0.0, X, 1),)),
    **dict.fromkeys(["matmul", "dot"], ((X, X.T.copy()),)),
    "tabulate": [(X.shape, ny.add)],
    "arange": [(1000,)],
    "astype": [(X, ny.f16)],
    "bitcast": [(X, ny.u32)],
    "bitfield_extract": [(WHOLE, 3, 4)],
    "bitfield_insert": [(WHOLE, WHOLE, 3, 4)],
    "broadcast_to": [(X, (2, *X.shape))],
    "cast": [(X, ny.float8_e4m3fn), (HALVES, ny.float4_e2m1fn)],
    "dequantize": [(ny.quantize.interpret(X[:2], name),) for name in FORMATS],
    "eye": [(100,)],
    "from_gguf": [(np.ones((8, 34), np.uint8),)],
    "full": [(X.shape, 1.5)],
    "full_like": [(X, 1.5)],
    "linear": [(HALVES[:1], Q), (HALVES[:8], Q), (Q, Q)],
    "pack": [(X.astype(ml_dtypes.float6_e2m3fn),)],
    "packbits": [(X > 0,)],
    "unpackbits": [(X.astype(np.uint8),)],
    "searchsorted": [(X[0], X)],
    "einsum": [("ik,jk->ij", X, X)],
    "random_bits": [(X.shape, 1)],
    "reshape": [(X, (-1,))],
    "unpack": [(X.astype(np.uint8), ny.float4_e2m1fn)],
    "unswizzle_scales": [(np.ones(1024, np.uint8), (128, 8))],
    "where": [(X > 0, X, X)],
}


def calls_of(name):
    kernel = getattr(ny, name)
    required = next(
        (i for i, each in enumerate(kernel.type.split(",")) if "=" in each), len(kernel.parameters)
    )
    return CALLS.get(name, [(X,) * required])


NAMES = [
    name
    for name in ny._native.library_names()
    if name not in AT_COMPILE_TIME.split() and isinstance(getattr(ny, name), ny.Kernel)
]


def ptx_of(kernel, *arguments, architecture="sm_90"):
    aligned = [ny.Tensor(each).copy() if isinstance(each, np.ndarray) else each for each in arguments]
    return kernel.explain(*aligned, stage="asm", cpu=f"cuda:{architecture}")


def assemble(texts, architecture, folder):
    """As one file, since starting the assembler takes longer than most kernels do."""
    header, bodies = "", []
    for label, text in texts.items():
        header, body = re.split(r"(?<=\.address_size 64)", text)
        bodies.append(re.sub(r"\b(kernel\d|table\d|scratch)", rf"{label}_\1", body))
    (folder / "all.ptx").write_text(header + "".join(bodies))
    command = [PTXAS, "-v", f"-arch={architecture}", "all.ptx"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    spills = re.findall(
        r"properties for (\w+)\n.* (\d+) bytes spill stores, (\d+) bytes spill loads", run.stderr
    )
    assert len(spills) == "".join(bodies).count(".entry") > 0
    assert [kernel for kernel, *counts in spills if counts != ["0", "0"]] == []


@pytest.mark.skipif(PTXAS is None, reason="ptxas is not installed")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_standard_library_assembles_with_no_spills(architecture, tmp_path):
    calls = [(name, arguments) for name in NAMES for arguments in calls_of(name)]
    texts = {
        f"{name}{i}": ptx_of(getattr(ny, name), *arguments, architecture=architecture)
        for i, (name, arguments) in enumerate(calls)
    }
    assemble(texts, architecture, tmp_path)


@pytest.mark.skipif(PTXAS is None, reason="ptxas is not installed")
@pytest.mark.parametrize(
    "architecture", ["sm_86", "sm_89", "sm_100a", "sm_103a", "sm_120", "sm_120a", "sm_121a"]
)
def test_the_other_architectures_assemble(architecture, tmp_path):
    dtypes = "ny.float8_e4m3fn, ny.float6_e3m2fn, ny.float4_e2m1fn"
    kernel = kernel_of("x", f"[ny.cast(ny.cast(x, t, saturate=True) * x, t) for t in ({dtypes})]")
    assemble({"casts": ptx_of(kernel, X, architecture=architecture)}, architecture, tmp_path)


@pytest.mark.parametrize(
    ("name", "arguments", "architecture", "patterns"),
    [
        ("cast", (X, ny.float8_e4m3fn), "sm_90", ["cvt.rn.satfinite.e4m3x2.f32"]),
        ("cast", (X, ny.bf16), "sm_80", ["cvt.rn.bf16x2.f32"]),
        ("quantize", (HALVES, "mxfp4"), "sm_100a", ["cvt.rn.satfinite.e2m1x2.f32", "shfl.sync"]),
        ("dequantize", (Q,), "sm_80", ["prmt.b32", r"st.global.(v4.b32|v2.b64)"]),
        ("linear", (HALVES[:1], Q), "sm_90", ["prmt.b32", "shfl.sync", "fma.rn.f32"]),
    ],
)
def test_instructions(name, arguments, architecture, patterns):
    text = ptx_of(getattr(ny, name), *arguments, architecture=architecture)
    wide_loads = [] if name == "dequantize" else [r"ld.global.nc.(v4.b32|v2.b64)"]
    assert [each for each in patterns + wide_loads if not re.search(each, text)] == []
    assert ".local" not in text


def test_the_command_line_prints_ptx(tmp_path):
    source = tmp_path / "f.py"
    source.write_text("from nybble import f32\ndef f(x: f32['n']): return x + 1\n")
    command = [Path(ny.__file__).parents[2] / "nybble", "explain", source, "f", "--stage", "asm", "--target"]
    good, bad = (
        subprocess.run([*command, name], capture_output=True, text=True)
        for name in ("cuda:sm_90", "cuda:sm_9")
    )
    assert ".target sm_90" in good.stdout
    assert "add.rn.f32" in good.stdout
    assert bad.returncode == 1
    assert "unknown GPU 'sm_9'" in bad.stderr
