"""`ny.save` and `ny.load`."""

import json
import os
import random
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import yaml

import nybble as ny
import saved_examples
from nybble import f32
from random_kernels import generate
from saved_examples import E3M3, MINE, Stats, T, recipe
from test_cli import PROGRAM

KEPT = Path(__file__).parents[1] / "saved"
X = np.linspace(-4, 5, 96, dtype=np.float32).reshape(3, 32)
FORMS = ["yaml", "json"]


def bits(value):
    if isinstance(value, tuple):
        return [bits(item) for item in value]
    value = np.asarray(value)
    return value.dtype, value.shape, value.tobytes()


def from_source(kernel):
    return getattr(ny.compile(ny.dumps(kernel, "source")), kernel.__name__)


@pytest.mark.parametrize("form", FORMS)
def test_a_kernel_takes_all_that_it_needs(form, tmp_path):
    path = tmp_path / f"recipe.{form}"
    ny.save(recipe, path)
    again = ny.load(path)
    assert (again.__name__, again.__doc__, again.type) == ("recipe", recipe.__doc__, recipe.type)
    assert bits(again(X, 3)) == bits(recipe(X, 3)) and again(X)[0]._fields == Stats._fields
    assert ny.dumps(again, form) == path.read_text()
    assert str(Path(saved_examples.__file__).parent) not in path.read_text()


def test_what_is_shared_is_written_once():
    saved = json.loads(ny.dumps(recipe, "json"))
    assert list(saved["functions"]) == ["peak", "product", "recipe"]
    assert (
        saved["functions"]["peak"]["captures"]["TABLE"] == saved["functions"]["recipe"]["captures"]["TABLE"]
    )
    assert [name for name in saved["arrays"] if name.startswith("TABLE")] == ["TABLE"]


def test_a_file_of_version_1_opens():
    """These files are never regenerated: every later release must open them."""
    for name in ("kernel-v1.yaml", "kernel-v1.json"):
        assert bits(ny.load(KEPT / name).interpret(X)) == bits(recipe.interpret(X))
    assert ny.load(KEPT / "module-v1.yaml").thrice(np.float32(2)) == 6


def test_a_kernel_as_source():
    assert bits(from_source(recipe).interpret(X, 3)) == bits(recipe.interpret(X, 3))

    def scaled_by(K, abs):
        @ny.kernel
        def scale(x, n=1):
            return abs(x) * K if n == 1 else scale(x, n - 1) + 1

        return scale

    first, second, K = scaled_by(2, ny.negative), scaled_by(3, ny.square), 5

    @ny.kernel
    def scale(x):
        K_2 = abs(x)
        assert K == 5, f"{K} is not five"
        return first(x, 2) + second(x) + K * K_2

    for again in (from_source(scale), ny.loads(ny.dumps(scale))):
        assert again.interpret(np.float32(-7)) == 15 + 147 + 35


def test_generic_types_are_saved():
    item, fold = ny.TypeVar("A", kind="type"), ny.List.foldl

    @ny.kernel
    def total(step: Callable[[item, item], item], start: item, xs: ny.List[item], x: ny.Unique[ny.f32["n"]]):
        return fold(step, start, xs) + x

    xs = ny.List.Cons(np.float32(2), ny.List.Nil())
    for again in (from_source(total), ny.loads(ny.dumps(total))):
        assert again.type == total.type
        assert again.interpret(ny.add, np.float32(1), xs, np.ones(1, np.float32)) == 4


def test_a_name_from_a_file_does_not_become_source():
    loaded = ny.loads(ny.dumps(recipe).replace("name: Stats", 'name: "S: pass\\nclass T"'))
    with pytest.raises(ny.FileError, match="it is not a name"):
        ny.dumps(loaded, "source")


NAMES = sorted(name for name in dir(ny) if isinstance(vars(ny).get(name), ny.DType) and name != "handle")


@pytest.mark.parametrize("name", NAMES)
def test_every_literal_survives_bit_for_bit(name):
    dtype = getattr(ny, name)
    width = dtype.bits if name != "bool" else 1
    generator = random.Random(0)
    top = 2 ** (width - 1)
    codes = range(2**width) if width <= 8 else [top, top - 1, top + 1, 2 * top - 1, top - 2]
    codes = [*codes, *(generator.getrandbits(width) for _ in range(200))]
    size = max(dtype.bits // 8, 1)
    data = b"".join(code.to_bytes(size, "little") for code in codes)
    few = (
        ny.bitcast(np.frombuffer(data, f"u{size}"), dtype) if dtype.kind in ("float", "int", "uint") else None
    )
    few = np.frombuffer(data, name) if few is None else few
    many = ny.tile(few, 8)

    @ny.kernel
    def constants():
        return few, many

    def codes_of(kernel):
        return [
            bits(each if size > 1 or name == "bool" else ny.bitcast(each, ny.u8))
            for each in kernel.interpret()
        ]

    for again in (*(ny.loads(ny.dumps(constants, form)) for form in FORMS), from_source(constants)):
        assert codes_of(again) == codes_of(constants)


def test_numbers_survive_bit_for_bit():
    (odd_nan,) = struct.unpack("<d", struct.pack("<Q", 0xFFF8000000000123))
    signalling = np.uint16(0x7F81).view(ml_dtypes.bfloat16)
    values = (
        -0.0,
        1e-7,
        5e-324,
        1e22,
        -np.nan,
        complex(-0.0, np.inf),
        signalling,
        np.complex64(1j),
        2**64 - 1,
        -(2**63),
    )

    @ny.kernel
    def constants():
        return values

    for again in (*(ny.loads(ny.dumps(constants, form)) for form in FORMS), from_source(constants)):
        assert bits(again.interpret()) == bits(constants.interpret())
    for form in FORMS:
        assert bits(ny.loads(ny.dumps((*values, odd_nan), form))) == bits((*values, odd_nan))


@pytest.mark.parametrize("form", FORMS)
def test_types_and_formats(form):
    for thing in (
        ny.bf16,
        ny.DataType("float4_e2m1fnx2"),
        E3M3,
        ny.float_format(5, 0, 9, specials="none", signed=False, has_zero=False),
        MINE,
        ny.block_format(ny.i8, ny.f16, (4, None), True, 3),
        ny.block_format("nvfp4"),
        T,
        f32[3, "n", None, ..., "k // 2"],
        T["*batch"],
        E3M3[()],
        ny.Quantized,
        ny.Quantized["mxfp4", "m", 64],
        ny.Quantized[MINE, ..., "k"],
        (f32["n"], None, "...", "1", True),
    ):
        text = ny.dumps(thing, form)
        assert ny.loads(text) == thing and ny.dumps(ny.loads(text), form) == text
    again = ny.loads(ny.dumps(Stats, form))
    assert (again.__name__, again(1), again.__annotations__["peak"]) == ("Stats", (1, 2.0), f32["m"])
    assert ny.dumps(again, form) == ny.dumps(Stats, form)
    assert bits(ny.loads(ny.dumps(ny.softmax, form))(X)) == bits(ny.softmax(X))


def test_a_loaded_kernel_takes_the_original_records():
    class Pair(NamedTuple):
        a: f32
        b: f32 = None

    @ny.kernel
    def first(pair: Pair):
        return pair.a

    assert ny.loads(ny.dumps(first)).interpret(Pair(1.0, 2.0)) == 1


@pytest.mark.parametrize("seed", range(40))
def test_random_modules_come_back_equal(seed):
    case = generate(seed)
    module = ny.compile(case.source())
    text = ny.dumps(module, FORMS[seed % 2])
    again = ny.loads(text)
    assert ny.dumps(again, FORMS[seed % 2]) == text and ny.dumps(again, "source") == case.source()
    assert [(each.__name__, each.type) for each in again] == [(each.__name__, each.type) for each in module]
    arguments = [argument.make() for argument in case.calls[0]]
    assert bits([*again][-1].interpret(*arguments)) == bits([*module][-1].interpret(*arguments))


def test_source_survives_whatever_it_holds():
    source = 'def f(x): \n\t"""é 😀 \\" \u2028"""\n\treturn x  # a: b\n\n'
    for form in FORMS:
        assert ny.dumps(ny.loads(ny.dumps(ny.compile(source), form)), "source") == source
    assert ny.dumps(ny.compile("\ufeff" + source.replace("\n", "\r\n"))) == ny.dumps(ny.compile(source))


def test_the_layout_of_a_file_changes_nothing():
    text = ny.dumps(recipe)
    tree, as_json = yaml.safe_load(text), json.loads(ny.dumps(recipe, "json"))
    for variant in (
        "\ufeff" + text.replace("\n", "\r\n"),
        "%YAML 1.1\n---\n# A note.\n" + text + "...\n",
        yaml.safe_dump(tree, sort_keys=True, default_flow_style=False),
        "\ufeff" + json.dumps(as_json, sort_keys=True, indent="\t").replace("\n", "\r\n"),
    ):
        assert ny.dumps(ny.loads(variant)) == text


def test_a_truncated_file_is_never_taken_for_a_whole_one():
    for form in FORMS:
        text = ny.dumps(recipe, form).rstrip()
        for end in (*range(0, len(text), 37), *range(len(text) - 12, len(text))):
            with pytest.raises(ny.FileError, match=r"^<text>:\d+:\d+: "):
                ny.loads(text[:end])


FILE = """\
nybble: 1
object: {function: f}
functions:
  f:
    source: |
      def f(x: float = 1): return g(x)
    annotations: {x: float}
    defaults: {x: 1.5}
    captures:
      g: {library: abs}
arrays:
  a: {dtype: u8, shape: [2], values: [1, 2]}
end: true
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nybble: 1", "nybble: 2\nnew: key", ":1:9: nybble: the file has format version 2, and this release"),
        ("nybble: 1", "other: 1", ":1:1: .* not a file that nybble saved"),
        ("    source", "    text", ':5:5: functions.f: the key "source" is missing'),
        ("captures", "capture", ":9:5: functions.f.capture: this key is unknown"),
        ("library: abs", "builtin: abs", ":10:10: functions.f.captures.g: this form is unknown"),
        (
            "library: abs",
            "library: _map",
            ':10:10: functions.f.captures.g: this release has no function "_map"',
        ),
        ("library: abs", "import: os", 'captures.g: kernels cannot import "os"'),
        ("library: abs", "function: f", ':10:10: functions.f.captures.g: "f" needs itself, which is a cycle'),
        ("library: abs", "array: b", 'captures.g: "b" is not among the file\'s arrays'),
        ("library: abs", "dtype: e4m3", ":10:18: functions.f.captures.g.dtype: .*ambiguous"),
        ("library: abs", "quantized: mxfp4, shape: [], qdata: 1, scale: 1", "captures.g: expected a tensor"),
        ("{library: abs}", "&a [*a]", r":10:14: functions.f.captures.g\[0\]: .*cycle"),
        ("{library: abs}", "[" * 600 + "]" * 600, "limit of 512 levels"),
        ("[1, 2]", "[1, 256]", r":12:42: arrays.a.values\[1\]: expected an integer from 0 to 255"),
        ("[1, 2]", "[1]", r":12:6: arrays.a: u8\[2\] needs 2 elements, but there are 1"),
        ("[2]", "[4611686018427387904, 4]", ":12:6: arrays.a: "),
        ("values: [1, 2]", "bytes: [01g2]", r"arrays.a.bytes\[0\]: expected pairs of hexadecimal digits"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_give_the_line_and_the_path(old, new, message):
    assert ny.loads(FILE).interpret() == 1.5
    with pytest.raises(ny.FileError, match=message):
        ny.loads(FILE.replace(old, new))


def test_loaded_source_is_checked_again():
    with pytest.raises(ny.CompileError, match=r"(?s)unknown-name.*<text>:5:13: functions.f.source"):
        ny.loads(FILE.replace("g(x)", "h(x)"))


def test_damaged_files_raise_only_nybbles_errors():
    generator, tree = random.Random(0), json.loads(ny.dumps(recipe, "json"))
    tree["arrays"]["BIG"] = {"dtype": "u8", "shape": [1], "values": [1]}

    def slots(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            if key != "source":
                yield from slots(node[key])

    every, refused = list(slots(tree)), 0
    for _ in range(400):
        (node, key), (other, other_key) = generator.sample(every, 2)
        kept, node[key] = node[key], json.loads(json.dumps(other[other_key]))
        if isinstance(node, dict) and generator.random() < 0.3:
            del node[key]
        try:
            ny.dumps(ny.loads(json.dumps(tree)))
        except ny.Error:
            refused += 1
        node[key] = kept
    assert 200 < refused < 400


def test_saving_is_atomic(tmp_path):
    path, packed = tmp_path / "k.yaml", ny.repack(saved_examples.WEIGHTS)
    ny.save(f32, path)
    for thing, message in (
        (packed, "repacked layout"),
        (object(), "a Python object"),
        (ny.compile(""), "no function"),
    ):
        with pytest.raises(ny.FileError, match=message):
            ny.save(thing, path)
    for other, message in ((tmp_path / "k.txt", "must end in"), (tmp_path / "none/k.json", "cannot write")):
        with pytest.raises(ny.FileError, match=message):
            ny.save(f32, other)
    assert os.listdir(tmp_path) == ["k.yaml"] and ny.load(path) == f32
    with pytest.raises(ny.FileError, match="cannot read"):
        ny.load(tmp_path / "missing.yaml")


def test_commands_take_and_convert_saved_files(tmp_path):
    def nybble(*arguments, status=0):
        done = subprocess.run([PROGRAM, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    source = 'import nybble as ny\n\n# Doubles.\ndef twice(x: ny.f32["n"]):\n    return x + x\n'
    (tmp_path / "k.py").write_text(source)
    nybble("check", "k.py", "--emit", "yaml", "-o", "k.yaml")
    nybble("check", "k.yaml", "--emit", "json", "-o", "k.json")
    assert nybble("check", "k.json", "--emit", "source") == source
    assert nybble("check", "k.json", "--emit", "yaml") == (tmp_path / "k.yaml").read_text()
    assert nybble("check", "k.yaml") == nybble("check", "k.py") == "twice(x: f32[n]) -> f32[n]\n"
    assert nybble("explain", "k.json", "twice") == nybble("explain", "k.py", "twice")

    ny.save(saved_examples.peak, tmp_path / "peak.yaml")
    np.save(tmp_path / "x.npy", X)
    nybble("run", "peak.yaml", "peak", "x.npy", "-o", "y.npy")
    assert bits(np.load(tmp_path / "y.npy")) == bits(saved_examples.peak(X))
    ny.save(E3M3, tmp_path / "format.yaml")
    assert "no function" in nybble("run", "format.yaml", "f", "-o", "y.npy", status=1)
