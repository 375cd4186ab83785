"""`nybble build`, from the side of the programs that use what it writes."""

import ctypes as c
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tvm_ffi

import nybble as ny
from built import ON_X86, PROGRAM, ROOT, SOURCES, STRICT, folder_of, layer_inputs, load, module, run
from dlpack_abi import DLTensor

DLPACK = f"-isystem{Path(tvm_ffi.__file__).parent / 'include'}"
TWICE = 'from nybble import f32\ndef scale(x: f32["n"]):\n    return x * {}\n'


def layer_by_jit(x, w, bias):
    return module("layer").linear(x, module("layer").pack(w), bias)


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    folder, program = folder_of("layer"), tmp_path_factory.mktemp("c") / "program"
    sources = [SOURCES / "layer.c", folder / "layer.c"]
    run(
        "cc",
        "-std=c99",
        *STRICT,
        "-fsanitize=address,undefined",
        DLPACK,
        f"-I{folder}",
        *sources,
        "-o",
        program,
        "-lm",
    )
    return program


@pytest.mark.parametrize("cpu", ["", "x86-64-v3", "x86-64"] if ON_X86 else [""])
@pytest.mark.parametrize("sizes", [(1, 1024, 1024), (70, 500, 1000)])
def test_a_c99_program_gets_the_jits_results_and_is_clean(c_program, cpu, sizes):
    inputs = layer_inputs(*sizes)
    expected = layer_by_jit(*inputs).tobytes()
    output = run(c_program, *sizes, data=b"".join(each.tobytes() for each in inputs), NYBBLE_CPU=cpu)
    assert output[: 2 * len(expected)] == 2 * expected
    assert not cpu or output[2 * len(expected) :].decode() in (cpu, "x86-64")


def test_a_c99_program_uses_sums_lists_and_consumed_inputs(tmp_path):
    folder = folder_of("data")
    sources = [SOURCES / "data.c", folder / "libdata.a"]
    run(
        "cc",
        "-std=c99",
        *STRICT,
        "-fsanitize=leak",
        DLPACK,
        f"-I{folder}",
        *sources,
        "-o",
        tmp_path / "program",
        "-lm",
    )
    run(tmp_path / "program")


def test_a_cmake_project_uses_the_installed_package(tmp_path):
    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "prefix")
    shutil.copytree(SOURCES, tmp_path / "source")
    options = [f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}", "-DCMAKE_CXX_FLAGS=-fsanitize=address"]
    run("cmake", "-GNinja", "-S", tmp_path / "source", "-B", tmp_path / "out", *options)
    run("cmake", "--build", tmp_path / "out")
    run(tmp_path / "out" / "program", SOURCES / "layer.ny", folder_of("layer") / "layer.json")


def test_every_size_has_code():
    library = load("layer")
    for m in (0, 1, 2, 3, 4, 5, 16, 17, 65):
        for n, k in [(0, 32), (1, 1), (3, 0), (17, 33), (70, 96), (33, 128)]:
            x, w, bias = layer_inputs(m, n, k)
            found = library.linear(x, library.pack(w), bias)
            np.testing.assert_array_equal(found, x @ ny.fake_quantize(w, "mxfp4").T + bias, strict=True)


def test_reductions_keep_their_order_in_every_class(tmp_path):
    source = """import nybble as ny
def sums(x: ny.f32["m", "n"]):
    return x.sum(0), x.sum(1), x[:3] @ ny.ones((x.shape[1], 2), ny.f32) > 1e9, ny.cumsum(x, 1)
def soft(x: ny.f32["m", "n"]):
    return ny.softmax(x)
"""
    kernels = ny.compile(source)
    ny.build(kernels, tmp_path / "sums")
    library = ny.futhark.load(tmp_path / "sums.json")
    for shape in [(1, 1), (2, 7), (9, 16), (9000, 3), (2, 70000), (130, 300)]:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        for found, expected in zip(
            [*library.sums(x), library.soft(x)], [*kernels.sums(x), kernels.soft(x)], strict=True
        ):
            np.testing.assert_array_equal(found, expected, strict=True)


def test_the_library_is_small_and_needs_only_the_c_library():
    library = folder_of("layer") / "liblayer.so"
    assert library.stat().st_size < 500_000
    needed = [
        line.split("[")[1] for line in run("readelf", "-d", library).decode().splitlines() if "NEEDED" in line
    ]
    assert all(name.startswith(("libc.", "libm.", "ld-")) for name in needed)
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library).decode().split()
    assert all(name.startswith("futhark_") for name in exported)


def test_the_manifest_has_the_true_types_where_the_schema_is_open():
    manifest = json.loads((folder_of("values") / "values.json").read_text())
    assert list(manifest) == ["backend", "version", "entry_points", "types"]
    negate = manifest["entry_points"]["negate"]
    assert negate["inputs"] == [{"name": "x", "type": "[][]u8", "unique": False}]
    assert negate["nybble"]["outputs"] == [{"dtype": "float4_e2m1fn", "shape": ["m", "n"]}]
    assert manifest["entry_points"]["head"]["nybble"]["outputs"][0]["shape"] == ["?"]
    assert len(manifest["types"]["[]f32"]["ops"]) == 7
    assert not {"template", "along", "_private"} & manifest["entry_points"].keys()


def test_the_newest_generation_returns_one_tuple(tmp_path):
    ny.build([module("values").summarise, module("values").spread], tmp_path / "new", newest_manifest=True)
    library = ny.futhark.load(tmp_path / "new.json")
    assert library.manifest.generation == 9
    shifted, width = library.spread(library.summarise(np.float32([1, 4])))
    assert (shifted.tolist(), width) == ([0, 3], 3)


def test_two_prefixed_static_libraries_link_into_one_program(tmp_path):
    for prefix, factor in [("two", 2), ("three", 3)]:
        (tmp_path / f"{prefix}.ny").write_text(TWICE.format(factor))
        run(
            PROGRAM,
            "build",
            f"{prefix}.ny",
            "--prefix",
            prefix,
            "--cc",
            "clang-22 -Wall -Wpedantic -Werror",
            cwd=tmp_path,
        )
    use = """{{ struct {0}_context *c = {0}_context_new({0}_context_config_new()); struct {0}_f32_1d *y;
        {0}_entry_scale(c, &y, {0}_new_f32_1d(c, &x, 1)); {0}_values_f32_1d(c, y, &x); }}"""
    main = f'int main(void) {{ float x = 7; {use.format("two")} {use.format("three")} printf("%g", x); }}'
    (tmp_path / "main.c").write_text(f'#include "two.h"\n#include "three.h"\n{main}\n')
    run("cc", "main.c", "libtwo.a", "libthree.a", "-lm", cwd=tmp_path)
    assert run(tmp_path / "a.out") == b"42"
    assert ny.futhark.load(tmp_path / "three.ny").scale(np.float32([2])).tolist() == [6]


def test_futhark_ffi_builds_and_calls_a_library_unaided(tmp_path):
    run(
        PROGRAM,
        "c",
        "-o",
        tmp_path / "values",
        "--lib",
        SOURCES / "values.ny",
        "--entry=axpy",
        "--entry=summarise",
        "--entry=spread",
    )
    client = """
import numpy as np
from futhark_ffi import Futhark, build
build.build("values", "values").compile()
import _values
library = Futhark(_values)
x = np.float32([1, 2, 4])
assert library.from_futhark(library.axpy(2, x, x)).tolist() == [3, 6, 12]
stored = library.store_summary(library.summarise(x))
shifted, width = library.spread(library.restore_summary(stored))
assert (library.from_futhark(shifted).tolist(), width) == ([0, 1, 3], 3)
try:
    library.axpy(2, x, x[1:])
except ValueError as error:
    print(error)
"""
    assert b"`y` has size 2" in run(sys.executable, "-c", client, cwd=tmp_path, CFLAGS="-O0")


class Dlpack:
    def __init__(self, path=None):
        self.library = c.CDLL(str(path or folder_of("values") / "libvalues.so"))
        self.library.futhark_context_report.restype = c.c_char_p
        self.library.futhark_context_new.restype = c.c_void_p
        self.library.futhark_context_get_error.restype = c.c_char_p
        self.context = c.c_void_p(self.library.futhark_context_new(None))

    @staticmethod
    def tensor(array, code, bits, lanes=1, shape=None):
        numbers = c.c_int64 * array.ndim
        strides = None if shape else numbers(*(step // array.itemsize for step in array.strides))
        return c.byref(
            DLTensor(
                array.ctypes.data,
                (1, 0),
                array.ndim,
                code,
                bits,
                lanes,
                numbers(*(shape or array.shape)),
                strides,
            )
        )

    def __call__(self, name, *arguments):
        code = self.library[f"futhark_dlpack_{name}"](self.context, *arguments)
        return code and self.library.futhark_context_get_error(self.context).decode()


def test_dlpack_entries_take_any_strides_and_overlap():
    call, data = Dlpack(), np.arange(40, dtype=np.float32)
    for out, x, y in [
        (np.s_[:10], np.s_[10:20], np.s_[20:30]),
        (np.s_[::4], np.s_[19:9:-1], np.s_[:10]),
        (np.s_[1:11], np.s_[:10], np.s_[:10]),
    ]:
        expected = data.copy()
        expected[out] = 2 * data[x] + data[y]
        out, x, y = (call.tensor(data[part], 2, 32) for part in (out, x, y))
        assert call("axpy", out, c.c_float(2), x, y) == 0
        np.testing.assert_array_equal(data, expected)


def test_dlpack_entries_read_slices_in_place_and_copy_other_layouts(tmp_path):
    kernel = ny.compile("""import nybble as ny
def centre(x: ny.f32["a", "b", "c"]): return x - ny.max(x, axis=-1, keepdims=True)""").centre
    ny.build(kernel, tmp_path / "centre")
    call = Dlpack(tmp_path / "libcentre.so")
    data = np.random.default_rng(0).standard_normal((4, 500, 400), np.float32)
    repeated = np.broadcast_to(data[0, 0], data.shape)
    for x, is_copied in [
        (data[:, 3:400, 10:290], False),
        (data[::-2, ::2], False),
        (data[..., ::2], True),
        (data.transpose(2, 0, 1), True),
        (repeated, True),
    ]:
        out = np.zeros(x.shape, np.float32)
        bytes_set_aside(call)
        assert call("centre", call.tensor(out, 2, 32), call.tensor(x, 2, 32)) == 0
        np.testing.assert_array_equal(out, x - x.max(-1, keepdims=True))
        assert (bytes_set_aside(call) >= x.nbytes) == is_copied


def bytes_set_aside(call):
    """By the calls since this was last asked."""
    memory = json.loads(call.library.futhark_context_report(call.context))["memory"]
    call.library.futhark_context_clear_caches(call.context)
    return memory["cached"]


@pytest.fixture(scope="module")
def in_place(tmp_path_factory):
    stem = tmp_path_factory.mktemp("in_place") / "k"
    source = """import nybble as ny
def gate(x: ny.f32["n", 40, "h", "w"], g: ny.f32["n", 40]): return x * g[..., None, None]
def rows(table: ny.f32["v", 256], i: ny.i32["n"]): return table[i], table[i] + 1"""
    ny.build(ny.compile(source), stem)
    return Dlpack(stem.with_name("libk.so"))


@pytest.mark.parametrize(
    "shape", [(3, 40, 50, 70), (1, 40, 90, 90), (2, 40, 1, 3), (2, 40, 5, 1), (0, 40, 2, 2)]
)
def test_dlpack_entries_take_channels_last_images_in_place(in_place, shape):
    def laid_out(array, order):
        return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))

    call, rows, channels, other = in_place, (0, 1, 2, 3), (0, 2, 3, 1), (3, 0, 1, 2)
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    g = values[:, :, 0, 0].copy()
    for orders in itertools.product([rows, channels, other], repeat=2):
        x, out = laid_out(values, orders[0]), laid_out(np.zeros_like(values), orders[1])
        bytes_set_aside(call)
        assert call("gate", *(call.tensor(each, 2, 32) for each in (out, x, g))) == 0
        np.testing.assert_array_equal(out, values * g[..., None, None])
        if values.size > 10**5:
            is_direct = orders in [(rows, rows), (channels, rows), (channels, channels)]
            assert (bytes_set_aside(call) < values.nbytes) == is_direct, orders
    x = laid_out(values, channels)
    assert call("gate", *(call.tensor(each, 2, 32) for each in (x, x, g))) == 0
    np.testing.assert_array_equal(x, values * g[..., None, None])


def test_a_gather_writes_in_place_and_only_if_every_index_is_in_range(in_place):
    call, table = in_place, np.random.default_rng(0).standard_normal((9, 256), np.float32)
    for last in -10, 9, -9, 8:
        indices, outs = np.int32([3] * 2000 + [last]), np.zeros((2, 2001, 256), np.float32)
        bytes_set_aside(call)
        fault = call(
            "rows", *(call.tensor(each, 2, 32) for each in (*outs, table)), call.tensor(indices, 0, 32)
        )
        if last in (-10, 9):
            assert "out of range for an axis of size 9" in fault and not outs.any()
        else:
            np.testing.assert_array_equal(outs, [table[indices], table[indices] + 1])
            assert bytes_set_aside(call) < outs[0].nbytes


def test_dlpack_entries_take_narrow_and_complex_dtypes():
    call, fp4 = Dlpack(), 17
    x = np.random.default_rng(0).integers(0, 256, (3, 20), np.uint8)
    packed, pairs, padded = np.zeros_like(x), np.zeros_like(x), np.zeros((3, 40), np.uint8)
    assert call("negate", call.tensor(packed, fp4, 4, shape=(3, 40)), call.tensor(x, fp4, 4, 2)) == 0
    assert call("negate", call.tensor(pairs, fp4, 4, 2), call.tensor(x, fp4, 4, shape=(3, 40))) == 0
    assert call("negate", call.tensor(padded, 1, 8), call.tensor(x, fp4, 4, 2)) == 0
    for found in (packed, pairs, padded[:, ::2] | padded[:, 1::2] << 4):
        np.testing.assert_array_equal(found, x ^ 0x88)
    z, out = np.complex64([1 + 2j, 0, 3 - 4j])[::2], np.zeros(2, np.complex64)
    assert call("conjugate", call.tensor(out, 5, 64), call.tensor(z, 5, 64)) == 0
    np.testing.assert_array_equal(out, z.conj())


def test_a_dlpack_call_that_fails_leaves_its_outputs_alone():
    call, x, out = Dlpack(), np.float32([1, 2, 3]), np.zeros(2, np.float32)
    tensors = [call.tensor(each, 2, 32) for each in (out, x)]
    assert "`out0` has size 2 on axis 0, but it must be 3" in call(
        "axpy", tensors[0], c.c_float(1), tensors[1], tensors[1]
    )
    index = np.int32([0, 3])
    assert "out of range" in call("take", *tensors, call.tensor(index, 0, 32))
    assert "another dtype" in call("take", *tensors, tensors[0])
    assert "null pointer" in call("take", *tensors, None)
    assert not out.any()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("def f(x):\n    return x\n", [], "f: the parameter `x` has no full annotation"),
        (
            "import nybble as ny\ndef f(x: ny.f32[...]):\n    return x\n",
            ["--entry", "f"],
            "may have any rank",
        ),
        (TWICE.format("y"), [], "unknown-name"),
        (TWICE.format(3).replace("scale", "größe"), [], "is not a name in C"),
        (TWICE.format(3), ["--entry", "other"], "no function 'other'"),
        (TWICE.format(3), ["--prefix", "a;b"], "not a name in C"),
        (TWICE.format(3), ["--target", "riscv64"], "the targets are"),
        (TWICE.format(3), ["--sizes", "m=3"], "no function has a size called 'm'"),
        (TWICE.format(3), ["--sizes", "n"], "--sizes takes"),
        (TWICE.format(3), ["--cc", "false"], "the C compiler `false` failed"),
        (TWICE.format(3), ["--cc", "./absent"], "cannot run the C compiler"),
        (TWICE.format(3), ["-o", 'k"'], "a library's name"),
    ],
)
def test_a_failed_build_says_why_and_leaves_earlier_outputs_whole(tmp_path, source, options, message):
    before = {"k.ny": source, **dict.fromkeys(["k.c", "k.h", "k.json", "libk.so"], "earlier")}
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    done = subprocess.run([PROGRAM, "build", "k.ny", *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert message in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


def test_a_saved_module_builds_and_is_never_replaced_by_the_manifest(tmp_path):
    ny.save(ny.compile(TWICE.format(2)), tmp_path / "k.json")
    done = subprocess.run([PROGRAM, "build", "k.json"], cwd=tmp_path, capture_output=True, text=True)
    assert "would replace this input" in done.stderr
    run(PROGRAM, "build", "k.json", "-o", "out/k", cwd=tmp_path)
    assert ny.futhark.load(tmp_path / "out" / "k.json").scale(np.float32([2])).tolist() == [4]


def test_decorated_kernels_and_formats_of_the_users_build(tmp_path):
    own = ny.block_format(ny.float6_e2m3fn, ny.bf16, 16)

    @ny.kernel
    def widen(q: ny.Quantized[own, "m", "k"], offset: ny.bf16):
        return ny.dequantize(q, ny.bf16) + offset

    ny.build(widen, tmp_path / "own")
    q = ny.quantize(np.random.default_rng(0).standard_normal((3, 50), np.float32), own)
    found = ny.futhark.load(tmp_path / "own.json").widen(q, 0.5)
    assert found.dtype == ml_dtypes.bfloat16
    assert found.tobytes() == widen(q, 0.5).tobytes()
