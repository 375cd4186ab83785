"""The `nybble` program, against NumPy's and safetensors' own readers and writers."""

import io
import json
import resource
import signal
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import nybble as ny
from built import PROGRAM

SOURCE = """\
from typing import NamedTuple

import nybble as ny
from nybble import bf16, f32


class Range(NamedTuple):
    low: f32
    high: f32


def axpy(a: f32, x: f32["n"], y: f32["n"]):
    return a * x + y


def same(x):
    return x


def widen(x: bf16["n"]):
    return f32(x)


def convert(x, dtype, rounding="nearest_even"):
    return ny.cast(x, dtype, rounding=rounding)


def total(x, axis=None):
    return ny.sum(x, axis=axis)


def to_nvfp4(x):
    return ny.quantize(x, "nvfp4")


def from_nvfp4(qdata, scale, per_tensor_scale):
    return ny.dequantize(ny.Quantized(qdata, scale, "nvfp4", per_tensor_scale))


def summary(x: f32["n"]):
    return x > 0, Range(ny.min(x), ny.max(x))
"""
X = np.array([1.5, -2, 3, 0.25], np.float32)
Y = np.array([10, 20, 30, 40], np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.py").write_text(SOURCE)
    np.save("x.npy", X)
    np.save("y.npy", Y)


def launch(*words, **options):
    return subprocess.run([PROGRAM, *words], capture_output=True, text=True, check=False, **options)


def succeed(*words):
    result = launch(*words)
    assert result.returncode == 0, result.stderr
    return result.stdout


def fail(*words, status=1, **options):
    """Gives the message, having checked that no file appeared or changed."""
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    result = launch(*words, **options)
    assert result.returncode == status, result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
    return result.stderr


def run(*words):
    succeed("run", "k.py", *words, "-o", "out.npy")
    return np.load("out.npy")


def test_a_quantized_parameter():
    Path("q.py").write_text("""
import nybble as ny
def pack(x): return ny.quantize(x, "nvfp4")
def both(x): return x, ny.quantize(x, "mxfp8")
def declared(q: ny.Quantized["nvfp4", "m", "k"]): return ny.dequantize(q)
def bare(q): return ny.dequantize(q)
""")
    weights = np.tile(np.array([6, -3, 0.5, 0], np.float32), (2, 8)) * 448
    save_file({"up_proj.weight": weights}, "w.safetensors")
    succeed("run", "q.py", "pack", "w.safetensors", "-o", "q.safetensors")
    succeed("run", "q.py", "both", "w.safetensors", "-o", "both.safetensors")
    succeed("convert", "w.safetensors", "model", "--to", "nvfp4", "--layout", "nybble")
    succeed("convert", "w.safetensors", "one.safetensors", "--to", "nvfp4", "--layout", "modelopt")
    for words, tolerance in [
        (["declared", "q.safetensors"], 0),
        (["bare", "q=q.safetensors:nvfp4"], 0),
        (["bare", "both.safetensors:1:mxfp8"], 1 / 16),
        (["bare", "model:up_proj.weight"], 0),
        (["declared", "one.safetensors:up_proj.weight"], 0),
    ]:
        succeed("run", "q.py", *words, "-o", "out.npy")
        np.testing.assert_allclose(np.load("out.npy"), weights, rtol=tolerance)
    assert "nybble inspect" in fail("run", "q.py", "bare", "model:missing", "-o", "out.npy")
    assert "are nvfp4, not mxfp4" in fail("run", "q.py", "bare", "q.safetensors:mxfp4", "-o", "out.npy")

    # The parts alone, as any other program would write them.
    q = ny.quantize(weights, "nvfp4")
    parts = {"qdata": q.qdata, "scale": q.scale.view(np.uint8), "per_tensor_scale": q.per_tensor_scale}
    save_file({name: np.array(part) for name, part in parts.items()}, "parts.safetensors")
    for words in ["declared", "parts.safetensors"], ["bare", "parts.safetensors:nvfp4"]:
        succeed("run", "q.py", *words, "-o", "out.npy")
        np.testing.assert_array_equal(np.load("out.npy"), weights)
    assert "scale" in fail("run", "q.py", "bare", "parts.safetensors:mxfp4", "-o", "out.npy")


@pytest.mark.parametrize(
    ("format", "shape", "axis"),
    [
        ("'mxfp4'", (4, 63), -1),
        ("'mxfp6_e2m3'", (7,), -1),
        ("'nvfp4'", (33, 5), 0),
        ("'fp8_128x128'", (130, 3), 0),
        ("'mxfp4'", (35, 2, 3), 0),
        ("'mxfp4'", (0, 5), -1),
        ("ny.block_format(ny.float_format(2, 2), ny.f16, 8)", (2, 9, 3), 1),
    ],
)
def test_a_quantized_result_comes_back_as_it_was(format, shape, axis):
    source = f"""
import nybble as ny
def pack(x): return ny.quantize(x, {format}, axis={axis})
def both(x): return x, pack(x)
def unpack(q): return ny.dequantize(q)
"""
    Path("k.py").write_text(source)
    np.save("x.npy", x := np.random.default_rng(0).normal(size=shape).astype(np.float32))
    q = ny.compile(source).pack(x)
    for entry, suffix, name, part in ("pack", "", "result", ":qdata"), ("both", ":1", "1", ":1.qdata"):
        printed = succeed("run", "k.py", entry, "x.npy", "-o", "q.safetensors")
        assert f"q.safetensors{part} u8{list(q.qdata.shape)}" in printed
        loaded = ny.checkpoint.load("q.safetensors")[name]
        assert (loaded.format, loaded.axis) == (q.format, q.axis)
        for found in run("unpack", "q.safetensors" + suffix), ny.dequantize(loaded):
            np.testing.assert_array_equal(found, ny.dequantize(q), strict=True)
    assert ny.checkpoint.inspect("q.safetensors").tensors[1].shape == shape
    if q.axis >= -2:
        succeed("convert", "q.safetensors", "plain.safetensors", "--to", "f32")
        np.testing.assert_array_equal(load_file("plain.safetensors")["1"], ny.dequantize(q), strict=True)
    else:
        assert "last two axes" in fail("convert", "q.safetensors", "plain.safetensors", "--to", "f32")


@pytest.mark.parametrize(
    "change",
    [{"axis": 0}, {"axis": -3}, {"axis": "x"}, {"axis": 2**64 - 1}, {"axis": -2}, {"shape": [2, 99]}],
)
def test_a_result_that_does_not_fit_its_metadata_is_refused(change):
    entry = {"format": "mxfp4", "shape": [2, 32], "axis": -1} | change
    parts = {"qdata": np.zeros((2, 16), np.uint8), "scale": np.zeros((2, 1), np.uint8)}
    save_file(parts, "q.safetensors", {"nybble": json.dumps({"version": 1, "weights": {"": entry}})})
    assert "metadata" in fail("inspect", "q.safetensors")


def test_check_prints_signatures():
    assert "axpy(a: f32, x: f32[n], y: f32[n]) -> f32[n]\n" in succeed("check", "k.py")


def test_check_points_at_a_fault():
    Path("bad.py").write_text("from nybble import f32\ndef f(x: f32[3], y: f32[4]):\n    return x + y\n")
    message = fail("check", "bad.py")
    assert message.startswith("bad.py:3:")
    assert "return x + y" in message
    assert "^" in message


def test_check_reads_source_as_windows_saves_it():
    Path("windows.py").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    assert succeed("check", "windows.py") == succeed("check", "k.py")


def test_formats_agree_with_ml_dtypes():
    rows = {line.split()[0]: line.split() for line in succeed("formats").splitlines() if line}
    shared = rows.keys() & set(dir(ml_dtypes))
    assert {"float8_e4m3fn", "float8_e8m0fnu", "float6_e2m3fn", "float4_e2m1fn"} <= shared
    for name in shared:
        info = ml_dtypes.finfo(getattr(ml_dtypes, name))
        _, bits, _, exponent, mantissa, _, largest, _, least, *_ = rows[name]
        assert (int(bits), int(exponent), int(mantissa)) == (info.bits, info.nexp, info.nmant)
        assert float(largest) == pytest.approx(float(info.max), rel=1e-5)
        assert 2.0 ** int(least.removeprefix("2^")) == float(info.smallest_subnormal)


@pytest.mark.parametrize(
    "words",
    [
        ["-2.5", "x.npy", "y.npy"],
        ["y=y.npy", "-25e-1", "x.npy", "--interpret"],
        ["both.safetensors", "a=-2.5"],
        ["-2.5", "both.safetensors:x", "y=both.safetensors"],
        ["-2.5", "one.safetensors", "y.npy"],
    ],
)
def test_ways_to_give_arguments(words):
    save_file({"x": X, "y": Y, "unused": X}, "both.safetensors", metadata={"format": "pt"})
    save_file({"anything": X}, "one.safetensors")
    np.testing.assert_array_equal(run("axpy", *words), -2.5 * X + Y)


def test_compile_time_arguments():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    np.save("cube.npy", x)
    for word, axis in [("-1", -1), ("(0, 2)", (0, 2)), ("None", None)]:
        np.testing.assert_array_equal(run("total", "cube.npy", f"axis={word}"), x.sum(axis))
    np.testing.assert_array_equal(run("convert", "x.npy", "i8", "rounding=up"), np.ceil(X))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "u8", "f2", ">f4", "f8", "c8", ">c16"])
@pytest.mark.parametrize(("shape", "order"), [((), "C"), ((0, 3), "C"), ((2, 3, 4), "C"), ((2, 3, 4), "F")])
def test_npy_round_trip(dtype, shape, order):
    x = np.arange(np.prod(shape)).reshape(shape).astype(dtype, order=order)
    np.save("in.npy", x)
    np.testing.assert_array_equal(run("same", "in.npy"), x.astype(x.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(version):
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, X, version)
    np.testing.assert_array_equal(run("same", "in.npy"), X)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"])
def test_narrow_dtypes_in_npy(name):
    narrow = X.astype(getattr(ml_dtypes, name))
    np.save("opaque.npy", narrow)
    np.save("codes.npy", narrow.view(f"u{narrow.itemsize}"))
    for file in ("opaque.npy", "codes.npy"):
        np.testing.assert_array_equal(run("convert", f"{file}:{name}", "f32"), narrow.astype(np.float32))
    assert run("convert", "x.npy", name.replace("bfloat", "bf")).tobytes() == narrow.tobytes()
    assert "does not record the dtype" in fail("run", "k.py", "same", "opaque.npy", "-o", "out.npy")


def test_an_annotation_names_an_opaque_dtype():
    np.save("opaque.npy", X.astype(ml_dtypes.bfloat16))
    np.testing.assert_array_equal(run("widen", "opaque.npy"), X)


@pytest.mark.parametrize(
    ("dtype", "spelling", "data", "values"),
    [
        ("bf16", "BF16", "c03f00c04040803e", X),
        ("float8_e4m3fn", "F8_E4M3", "3cc04428", X),
        ("float4_e2m1fn", "F4", "c305", [1.5, -2, 3, 0]),
    ],
)
def test_narrow_dtypes_in_safetensors(dtype, spelling, data, values):
    succeed("run", "k.py", "convert", "x.npy", dtype, "-o", "narrow.safetensors")
    ((name, stored),) = safetensors.deserialize(Path("narrow.safetensors").read_bytes())
    assert (name, stored["dtype"], stored["shape"], stored["data"].hex()) == ("result", spelling, [4], data)
    np.testing.assert_array_equal(run("convert", "narrow.safetensors", "f32"), values)


def test_several_results():
    printed = succeed("run", "k.py", "summary", "x.npy", "-o", "all.safetensors")
    assert printed.splitlines()[0] == "all.safetensors:0 bool[4]"
    found = {name: tensor.tolist() for name, tensor in load_file("all.safetensors").items()}
    assert found == {"0": [True, False, True, True], "1.low": -2, "1.high": 3}
    succeed("run", "k.py", "summary", "-o", "a.npy", "-o", "b.npy", "-o", "c.npy", "x.npy")
    assert [np.load(f"{name}.npy").tolist() for name in "abc"] == [found["0"], -2, 3]


def test_a_quantized_result_is_written_as_its_parts():
    values = np.float32([0.5, -1, 3, 6] * 4) * 448
    np.save("values.npy", values)
    succeed("run", "k.py", "to_nvfp4", "values.npy", "-o", "q.safetensors")
    succeed("run", "k.py", "from_nvfp4", "q.safetensors", "-o", "back.npy")
    assert np.load("back.npy").tolist() == values.tolist()


def test_an_output_may_replace_an_input():
    succeed("run", "k.py", "axpy", "2", "x.npy", "y.npy", "-o", "x.npy")
    np.testing.assert_array_equal(np.load("x.npy"), 2 * X + Y)


def test_a_failed_write_keeps_the_old_file():
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    np.save("long.npy", np.ones(1000))
    message = fail("run", "k.py", "same", "long.npy", "-o", "y.npy", preexec_fn=limit_file_size)
    assert "y.npy: cannot write it: File too large" in message


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("check absent.py", "absent.py: cannot read it: No such file"),
        ("check .", "cannot read it: Is a directory"),
        ("run k.py absent x.npy -o y.npy", "axpy"),
        ("run k.py same absent.npy -o y.npy", "absent.npy: cannot read it: No such file"),
        ("run k.py same x.csv -o y.npy", '"x.csv" is not a .npy file'),
        ("run k.py axpy 1,5 x.npy y.npy -o y.npy", '"1,5" is not'),
        ("run k.py same x.npy:i32 -o y.npy", "it holds f32"),
        ("run k.py widen x.npy -o y.npy", "bf16"),
        ("run k.py same x.npy -o y.txt", "must end in .npy or .safetensors"),
        ("run k.py same x.npy -o absent/y.npy", "absent/y.npy: cannot write it"),
        ("run k.py same x.npy -o y.npy -o ./y.npy", "twice"),
        ("run k.py summary x.npy -o y.npy", "returns 3 tensors"),
        ("run k.py convert x.npy float8_e3m4 -o y.safetensors", "safetensors has no name for"),
        ("run k.py same two.safetensors -o y.npy", 'it holds "p", "q"'),
        ("run k.py same two.safetensors:r -o y.npy", 'no tensor "r"'),
        ("explain k.py axpy --stage parse", "asm"),
        ("explain k.py axpy --target pentium99", "pentium99"),
    ],
)
def test_mistakes_are_named(words, cause):
    save_file({"p": X, "q": Y}, "two.safetensors")
    assert cause in fail(*words.split())


@pytest.mark.parametrize("words", ["", "frobnicate", "run k.py same x.npy", "explain k.py axpy --size -1"])
def test_wrong_usage_has_its_own_status(words):
    assert "--help" in fail(*words.split(), status=2)


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npy(header):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode()


def with_header(text, data=bytes(8)):
    return struct.pack("<Q", len(text)) + text.encode() + data


def tensors(data=bytes(8), **entries):
    fields = ("dtype", "shape", "data_offsets")
    return with_header(json.dumps({k: dict(zip(fields, v, strict=False)) for k, v in entries.items()}), data)


MALFORMED = [
    ("npy", b"", "the file is empty"),
    ("npy", b"1,2,3\n4,5,6\n", "not a .npy file"),
    ("npy", saved(X)[:40], "truncated: the header"),
    ("npy", saved(X)[:-1], "truncated: the array"),
    ("npy", saved(X) + saved(Y), "holds more than one"),
    ("npy", saved(X).replace(b"\x01\x00", b"\x09\x00", 1), "format version is 9"),
    ("npy", saved(np.array(["text"])), '"<U4" is not a number'),
    ("npy", saved(np.array([None])), '"|O" is not a number'),
    ("npy", saved(np.zeros(2, "f4,i4")), "structured array"),
    ("npy", saved(np.zeros((1,) * 17)), "17 axes"),
    ("npy", npy("{'descr': '<f4', 'shape': (1,)}"), "needs all of"),
    ("npy", npy("{'descr': '<f4', 'shape': (1 2)}"), "header is malformed"),
    ("npy", npy("{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}"), "impossible shape"),
    ("npy", npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**62}, 4)}}"), "impossible shape"),
    ("safetensors", b"version https://git-lfs", "not a safetensors file"),
    ("safetensors", with_header("{}")[:9], "truncated: the header"),
    ("safetensors", with_header('{"t": '), "not JSON"),
    ("safetensors", with_header("[" * 100_000 + "]" * 100_000), "nests more than 100 deep"),
    ("safetensors", with_header("[]"), "not a JSON object"),
    ("safetensors", with_header('{"\\u001b[2J": 3}'), '"\\x1b[2J" has no "dtype"'),
    ("safetensors", tensors(t=("F24", [2], [0, 8])), 'unknown dtype "F24"'),
    ("safetensors", tensors(t=("F32", [-2], [0, 8])), 'needs "shape"'),
    ("safetensors", tensors(t=("F32", [2])), 'needs "data_offsets"'),
    ("safetensors", tensors(t=("F32", [2], [8, 0])), "a start and an end"),
    ("safetensors", tensors(t=("F32", [3], [0, 8])), "does not fill the 8 bytes"),
    ("safetensors", tensors(t=("F32", [2**62 + 2], [0, 8])), "impossible shape"),
    ("safetensors", tensors(t=("F32", [4], [0, 16])), 'truncated: tensor "t"'),
    ("safetensors", tensors(t=("F32", [2], [0, 8]), u=("F32", [1], [4, 8])), '"u" overlaps tensor "t"'),
    ("safetensors", tensors(t=("F32", [1], [4, 8])), "4 unused bytes precede"),
    ("safetensors", tensors(t=("F32", [1], [0, 4])), "4 unused bytes follow"),
]


@pytest.mark.parametrize(("extension", "content", "cause"), MALFORMED, ids=[row[2] for row in MALFORMED])
def test_malformed_files_are_refused_by_name(extension, content, cause):
    Path(f"bad.{extension}").write_bytes(content)
    message = fail("run", "k.py", "same", f"bad.{extension}", "-o", "y.npy")
    assert message.startswith(f"nybble: bad.{extension}: ")
    assert cause in message


def test_misaligned_safetensors_are_read():
    Path("odd.safetensors").write_bytes(
        tensors(b"\0" + X.tobytes(), a=("U8", [], [0, 1]), x=("F32", [4], [1, 17]))
    )
    np.testing.assert_array_equal(run("same", "odd.safetensors"), X)


@pytest.mark.parametrize(
    ("target", "register"), [("x86-64-v3", "ymm"), ("x86-64-v4", "zmm"), ("neoverse-n1", ".4s")]
)
def test_explain_shows_code_for_any_target(target, register):
    assert register in succeed("explain", "k.py", "axpy", "--target", target, "--stage", "asm")


def test_explain_takes_inputs_for_a_template():
    assert "f32" in succeed("explain", "k.py", "total", "x.npy", "--stage", "graph")
    assert "annotat" in fail("explain", "k.py", "total")
