"""rocRoller's expressions: building, YAML, and values against exact arithmetic."""

import pickle
import random
import struct

import ml_dtypes
import numpy as np
import pytest

import nybble as ny
from nybble import f32, f64, i32, i64, u32

rr = ny.rocroller
node, literal = rr.node, rr.literal
INTEGERS = {"Int32": np.int32, "UInt32": np.uint32, "Int64": np.int64, "UInt64": np.uint64}


def code(type, bits):
    return node("LiteralValue", type=type, bits=bits)


def bits_of(value):
    return int.from_bytes(np.asarray(value).tobytes(), "little")


def edges(dtype, count=300, seed=0):
    generator, info = random.Random(seed), np.iinfo(dtype)
    near = [sign * (2**k + step) for k in range(65) for step in (-1, 0, 1) for sign in (1, -1)]
    spread = [generator.randint(info.min, info.max) >> generator.randrange(info.bits) for _ in range(count)]
    values = [each for each in near + spread if info.min <= each <= info.max]
    generator.shuffle(values)
    return np.array(values[: count + 90], dtype)


def wrapped(values, dtype):
    return np.array([each % 2**64 for each in values], np.uint64).astype(dtype)


def run(expression, *arrays):
    kernel = expression.compile()
    result = kernel(*arrays)
    assert result.tobytes() == kernel.interpret(*arrays).tobytes()
    return result


def test_building_walking_and_comparing():
    x = rr.command_argument("x", "Int64", 8)
    e = rr.convert((x + np.uint32(31)) >> 5, "Int32") * 2
    assert str(e) == "Int32((x + 31u) >> 5) * 2"
    assert (e.tag, e.operands[0].attributes) == ("Multiply", {"type": "Int32"})
    assert [each.tag for each in e.walk()][:3] == ["CommandArgument", "LiteralValue", "Add"]
    assert all(node(each.tag, *each.operands, **each.attributes) == each for each in e.walk())
    assert len({e, rr.loads(e.dumps()), x + 1, 1 + x, literal(0.0), literal(-0.0)}) == 5
    assert e.result_type() == ("Literal", "Int32", "Value")
    assert e.evaluate(struct.pack("<qq", 0, 65)) == e.evaluate(values={"x": 65}) == 6
    assert e.transform(lambda each: np.int64(33) if each == x else each).evaluate() == 4
    assert ny.compile(e.source()).expression(65) == 6
    assert pickle.loads(pickle.dumps(e)) == e and e and not rr.null
    square = (x + 1) * 3
    assert str(square * square - (x - (x - 1))) == "$1 * $1 - (x - (x - 1)) where $1 = (x + 1) * 3"


def test_every_node_and_literal_survives_yaml():
    a, tag = rr.command_argument("a: b", "FP4*", 0, "write_only"), rr.data_flow_tag(3, "E5M3x4", "SGPR")
    tile = rr.wave_tile([16, 32], "ROW_MAJOR")
    trees = [
        node("BitfieldCombine", a, tag, source_offset=1, destination_offset=2, width=3, source_is_zero=True),
        node("Concatenate", a, rr.null, rr.positional_argument(2), type="Buffer"),
        node("ToScalar", node("Reinterpret", rr.kernel_argument("k", a, 8, 8), type="ComplexFloat")),
        node("WaveTile", *tile.operands, **tile.attributes | {"vgpr": literal(1.5, "FP6")}),
        node("RegisterValue", type="BFloat16", bits=0xFFC1),
        code("Raw32", 2**32 - 1),
        code("Buffer", 2**128 - 12345),
        code("TDM", 3**240),
    ]
    generator = random.Random(0)
    for type, width in (("Half", 16), ("BFloat16", 16), ("Float", 32), ("Double", 64)):
        top = 2 ** (width - 1)
        codes = [1, top, top - 1, 2 * top - 1, *(generator.getrandbits(width) for _ in range(300))]
        trees += [code(type, each) for each in codes]
    trees += [code(type, i) for type in ("FP8", "BF8", "E8M0", "E5M3", "E4M3") for i in range(256)]
    for tree in trees:
        assert rr.loads(tree.dumps()) == tree


def test_literals_are_written_as_rocroller_reads_them():
    def value_of(expression):
        return expression.dumps().split("value: ", 1)[1].removesuffix("}\n...\n")

    assert value_of(literal(1.5, "FP8")) == value_of(literal(0.75, "FP8", "nanoo")) == "[60]"
    assert value_of(literal(1.0, "BFloat16")) == "16256, bits: 0x3f80"
    assert value_of(code("Float", 0x7FA00000)) == ".nan, bits: 0x7fa00000"
    assert value_of(code("Raw32", 7)) == "{value: 7}"
    assert value_of(code("Buffer", 1 | 2 << 96)) == "{desc0: 1, desc1: 0, desc2: 0, desc3: 2}"
    assert value_of(code("TDM", 5 | 6 << 32)) == f"{{parts: 5, words: {[5, 6] + [0] * 10}}}"


@pytest.mark.parametrize(
    ("type", "text", "bits"),
    [
        ("Int32", b"010", 8),
        ("Int64", b"-0x10", 2**64 - 16),
        ("Bool", b"yes", 1),
        ("BFloat16", b"3.14062", 0x4049),
        ("BFloat16", b"-inf", 0xFF80),
        ("FP8", b"-nan", 0xFF),
        ("FP4", b"[11]", 11),
        ("E8M0", b"5", 53),
        ("E8M0", b'"\x7f"', 127),
        ("E5M3", b"\xc2", 0xC2),
        ("E4M3", "\x85".encode(), 0x85),
        ("E4M3", "é".encode(), 0xE9),
        ("TDM", b"{parts: 9}", 9),
    ],
)
def test_literals_are_read_as_rocroller_writes_them(type, text, bits):
    flow = b"{type: LiteralValue.X, dataType: %s, value: %s}" % (type.encode(), text)
    block = b"\xef\xbb\xbfvalue: %s\r\nnote: x\r\ndataType: %s\r\ntype: LiteralValue\r\n" % (
        text,
        type.encode(),
    )
    assert rr.loads(flow) == rr.loads(block) == code(type, bits)


ONE = "{type: LiteralValue.Int32, dataType: Int32, value: 1}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"type: Add\nlhs: {ONE}\nrhs:\n  type: Negate", r':4:3: rhs: the key "arg" is missing'),
        ("type: Negate\narg: {type: Sine}", r':2:13: arg.type: "Sine" is unknown; expected one of Add,'),
        ("type: Negate\narg: ~", ":2:6: arg: expected a map, but found null"),
        ("&a {type: Negate, arg: *a}", "arg: .* a cycle"),
        ("{type: Negate, arg: " + ONE[:30], "arg.*is the file truncated"),
        (ONE.replace("1}", "2147483648}"), "value: expected an integer that fits in i32"),
        (ONE.replace("dataType: Int32", "dataType: Float *"), "dataType: pointer literals are refused"),
        (
            ONE.replace("dataType: Int32", "dataType: Int8"),
            "dataType: rocRoller has no literals of type Int8",
        ),
        ("{type: LiteralValue, dataType: FP4, value: [16]}", r"value\[0\]: expected an integer from 0 to 15"),
        ("{type: LiteralValue, dataType: FP4, value: 7}", "value: FP4 cannot hold 7"),
        ("{type: LiteralValue, dataType: BFloat16, value: 3, bits: 4}", "not the bits of `value`"),
        ("{type: Negate, arg: " * 1010 + ONE + "}" * 1010, "limit of 1000 levels"),
        ("{type: Negate, arg: " * 100000, "limit of 1024 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_located(text, message):
    with pytest.raises(ny.FileError, match=message):
        rr.loads(text)


def test_sharing_is_kept_and_limited():
    e = rr.command_argument("x", "UInt64", 0)
    for _ in range(16):
        e = e + e
    again = rr.loads(e.dumps())
    assert len(e.dumps()) < 2000 and len(again.walk()) == 17 and again == e
    for _ in range(40):
        e = e + e
    assert e.evaluate(values={"x": 3}) == 3 * 2**56 and len(str(e)) < 2000
    with pytest.raises(ny.FileError, match="aliases expand past the limit"):
        e.dumps()


def test_the_deepest_expression_runs():
    e = rr.command_argument("x", "UInt32", 0)
    expected = np.arange(5, dtype=np.uint32)
    for i in range(999):
        e, expected = (e * 3, expected * 3) if i % 2 else (e ^ i, expected ^ i)
    assert run(rr.loads(e.dumps()), np.arange(5, dtype=np.uint32)).tolist() == expected.tolist()
    with pytest.raises(ny.Error, match="limit of 1000 levels"):
        e + 1


@pytest.mark.parametrize("type", INTEGERS)
def test_integer_nodes(type):
    dtype = INTEGERS[type]
    width = np.iinfo(dtype).bits
    a, b = edges(dtype), edges(dtype, seed=1)
    b[(b == 0) | (b + 1 == 0)] = 7
    x, y = rr.command_argument("x", type, 0), rr.command_argument("y", type, 8)
    count = rr.convert(y, "UInt32") & (width - 1)

    def quotient(n, d):
        return abs(n) // abs(d) * (1 if (n < 0) == (d < 0) else -1)

    for expression, model in [
        (x / y, quotient),
        (x % y, lambda n, d: n - quotient(n, d) * d),
        (node("MultiplyHigh", x, y), lambda n, d: n * d >> width),
        (node("LogicalShiftR", x, count), lambda n, d: n % 2**width >> d % width),
        (node("ShiftLAdd", x, count, x >> count), lambda n, d: (n << d % width) + (n >> d % width)),
    ]:
        expected = wrapped(map(model, a.tolist(), b.tolist()), dtype)
        np.testing.assert_array_equal(run(expression, a, b), expected, str(expression))


@pytest.mark.parametrize("type", ["UInt32", "Int32", "Int64"])
def test_magic_constants(type):
    dtype, is_signed = INTEGERS[type], type[0] == "I"
    width = np.iinfo(dtype).bits
    divisors = np.append(edges(dtype, 3000), dtype(0))

    def constants(d):
        k, is_power = abs(d).bit_length() - 1, abs(d).bit_count() == 1
        if d == 0:
            return np.iinfo(dtype).max // 2, 0
        multiple = 0 if is_power else 2 ** (width + k + (not is_signed)) // abs(d) + 1
        if is_signed:
            return multiple, k + 64 * (not is_power) + 128 * (d < 0)
        return multiple, -(2**31) if d == 1 else k - is_power

    multiples, shifts = zip(*map(constants, divisors.tolist()), strict=True)
    d = rr.command_argument("d", type, 0)
    np.testing.assert_array_equal(run(node("MagicMultiple", d), divisors), wrapped(multiples, dtype))
    shift = node("MagicShiftAndSign" if is_signed else "MagicShifts", d)
    assert run(shift, divisors).tolist() == list(shifts)


@pytest.mark.parametrize(
    ("type", "mode", "dtype", "infinity", "nan"),
    [
        ("FP8", "ocp", ml_dtypes.float8_e4m3fn, 0x7F, 0x7F),
        ("BF8", "ocp", ml_dtypes.float8_e5m2, 0x7C, 0x7F),
        ("FP8", "nanoo", ml_dtypes.float8_e4m3fnuz, 0x80, 0x80),
        ("BF8", "nanoo", ml_dtypes.float8_e5m2fnuz, 0x80, 0x80),
        ("FP6", "ocp", ml_dtypes.float6_e2m3fn, 0x1F, 0x1F),
        ("BF6", "ocp", ml_dtypes.float6_e3m2fn, 0x1F, 0x1F),
        ("FP4", "ocp", ml_dtypes.float4_e2m1fn, 7, 7),
    ],
)
def test_narrow_conversions(type, mode, dtype, infinity, nan):
    x = np.arange(0, 2**16, 8, dtype=np.uint16).view(np.float16).astype(np.float32)
    info = ml_dtypes.finfo(dtype)
    expected = np.clip(np.nan_to_num(x), float(info.min), float(info.max)).astype(dtype).view(np.uint8)
    special = np.where(np.isnan(x), nan, infinity) | np.signbit(x) << (info.bits - 1)
    got = run(rr.convert(rr.data_flow_tag(1, "Float"), type).with_f8_mode(mode), x)
    assert got.dtype == dtype
    np.testing.assert_array_equal(got.view(np.uint8), np.where(np.isfinite(x), expected, special))


def test_scales_and_other_conversions():
    def converted(value, type):
        return rr.convert(literal(value, "Float"), type)

    assert bits_of(converted(-15.9, "E8M0").evaluate()) == 130
    assert bits_of(converted(-1.0, "E4M3").evaluate()) == 0x38
    assert rr.convert(code("E4M3", 0xB8), "Float").evaluate() == -1
    assert [rr.convert(converted(x, "E5M3"), "Float").evaluate() for x in (-1.0, 1e9)] == [1, 114688]
    assert bits_of(converted(np.nan, "BFloat16").evaluate()) == 0xFFC1
    assert rr.convert(2 + 2**-10 + 2**-40, "Half").evaluate() == 2  # By way of Float, so it rounds twice.
    assert (-literal(0.0, "FP8", "nanoo")).evaluate() == 0 and bits_of((-literal(1, "FP4")).evaluate()) == 10
    z = rr.command_argument("z", "ComplexFloat", 0)
    assert (z * z).evaluate(struct.pack("<ff", 1, 2)) == -3 + 4j
    small = rr.command_argument("a", "Int8", 0) < rr.command_argument("b", "UInt8", 1)
    assert small.evaluate(b"\xff\x01")


def test_bit_nodes():
    def extract(x, type, offset, width):
        return node("BitFieldExtract", x, type=type, offset=offset, width=width).evaluate()

    assert extract(-0x1234, "Int32", 4, 8) == -0x24 and extract(np.uint32(0xFF0), "Int32", 4, 8) == 255
    assert extract(np.int64(-2), "UInt32", 30, 4) == 2**32 - 1
    assert extract(code("Raw32", 0x70), "FP4", 4, 4) == 6
    assert node("Reinterpret", np.float32(1), type="UInt32").evaluate() == 0x3F800000
    assert node("Reinterpret", 1.0, type="ComplexFloat").evaluate() == 1.875j

    def combine(source, destination, **fields):
        fields = {"source_offset": 4, "destination_offset": 12, "width": 8} | fields
        return bits_of(node("BitfieldCombine", np.uint32(source), destination, **fields).evaluate())

    assert combine(0xFABF, code("Raw32", 0x12345678)) == 0x123AB678
    assert combine(0xFABF, np.uint32(0), source_is_zero=True) == 0xFABF00
    assert combine(0xAB0, np.uint32(0x44000), destination_is_zero=True) == 0xEF000
    assert combine(0xAB0, code("Buffer", 2**128 - 1), destination_offset=60) == 2**128 - 1 - (0x54 << 60)

    parts = np.uint32(1), np.uint64(2**33 + 4), np.float32(1)
    assert node("Concatenate", *parts, type="Buffer").evaluate().tolist() == [1, 4, 2, 0x3F800000]
    assert node("Concatenate", -1, np.uint32(2), type="UInt64").evaluate() == 0x2FFFFFFFF
    pointer = node("Concatenate", np.uint32(16), np.uint32(1), type="Double*")
    assert node("ToScalar", pointer + 2).evaluate() == 2**32 + 32
    with pytest.raises(ny.CompileError, match="the operands have 1 words, but UInt64 has 2"):
        node("Concatenate", 1, type="UInt64").result_type()
    with pytest.raises(ny.CompileError, match="8 bits from bit 28 do not fit in Int32"):
        extract(1, "Int32", 28, 8)


def test_packed_values_are_their_elements():
    x = np.array([[1, -2], [0.5, 65504]], np.float32)
    halves = rr.convert(rr.data_flow_tag(1, "Float"), "Halfx2")
    words = run(node("Reinterpret", halves, type="UInt32"), x)
    np.testing.assert_array_equal(words, x.astype(np.float16).view(np.uint32)[:, 0])

    codes = [(5 * i + 3) % 64 for i in range(16)]
    block = sum(each << 6 * i for i, each in enumerate(codes)).to_bytes(12, "little")
    pack = rr.command_argument("p", "FP6x16", 0)
    assert pack.evaluate(block).view(np.uint8).tolist() == codes
    assert bits_of(node("BitFieldExtract", pack, type="FP6", offset=30, width=6).evaluate(block)) == codes[5]
    joined = node("Concatenate", *np.frombuffer(block, np.uint32), type="FP6x16")
    assert joined.evaluate().view(np.uint8).tolist() == codes

    # One scale for each row of a batch, even where the batch is as long as the pack.
    nibbles = rr.convert(node("Reinterpret", rr.command_argument("w", "UInt32", 0), type="FP4x8"), "Float")
    scaled = nibbles * rr.command_argument("s", "Float", 4)
    scales = np.arange(8, dtype=np.float32)
    expected = np.outer(scales, [0, 0.5, 1, 1.5, 2, 3, 4, 6])
    np.testing.assert_array_equal(run(scaled, np.full(8, 0x76543210, np.uint32), scales), expected)


def test_placeholders_and_masks():
    lane, slot = rr.data_flow_tag(7, "Int32"), rr.positional_argument(0)
    inside = node("LogicalAnd", lane < 3, node("LogicalNot", lane < 1))
    e = node("Conditional", inside, slot, rr.data_flow_tag(8))
    assert list(e.inputs) == ["tag_7", "slot_0", "tag_8"]
    assert inside.result_type(32) == ("SGPR", "Bool32", "Value")
    values = {
        "tag_7": np.arange(4, dtype=np.int32),
        "slot_0": np.float32(5),
        "tag_8": np.zeros(4, np.float32),
    }
    assert e.evaluate(values=values).tolist() == [0, 5, 5, 0]
    assert e.compile(types={"slot_0": "Float", "tag_8": "Float"})(**values).tolist() == [0, 5, 5, 0]
    with pytest.raises(ny.CompileError, match="`slot_0` has no type"):
        e.compile()
    with pytest.raises(ny.CallError, match="the placeholder `tag_7` needs a value"):
        inside.evaluate()


def test_matrix_nodes():
    generator = np.random.default_rng(0)
    a, b = (generator.choice([-6, -1.5, 0.5, 2, 4], shape) for shape in ((16, 64), (64, 8)))
    c = generator.integers(-9, 9, (16, 8)).astype(np.float32)
    accumulator = rr.data_flow_tag(3, "Float", "ACCVGPR")
    plain = node(
        "MatrixMultiply", rr.wave_tile([16, 64], "MATRIX_A"), rr.wave_tile([64, 8], "MATRIX_B"), accumulator
    )
    values = {"tile_0": a.astype(np.float16), "tile_1": b.astype(np.float16), "tag_3": c}
    np.testing.assert_array_equal(plain.evaluate(values=values), a @ b + c)

    tags = [rr.data_flow_tag(i, type) for i, type in ((1, "FP4x8"), (2, "FP8x4"), (4, "E8M0"), (5, "UInt8"))]
    scaled = node("ScaledMatrixMultiply", *tags[:2], accumulator, *tags[2:])
    up, down = generator.integers(124, 127, (16, 2)), generator.integers(-127, -124, (2, 8))
    scales = (2.0**up).astype(ml_dtypes.float8_e8m0fnu), (down + 127).astype(np.uint8)
    got = scaled.compile()(a.astype(ml_dtypes.float4_e2m1fn), b.astype(ml_dtypes.float8_e4m3fn), c, *scales)
    assert got.dtype == np.float32
    np.testing.assert_array_equal(got, (a * 2.0 ** up.repeat(32, 1)) @ (b * 2.0 ** down.repeat(32, 0)) + c)


def test_srconvert_is_nybbles_stochastic_cast():
    e = node("SRConvert_FP8", rr.command_argument("x", "Float", 0), rr.command_argument("seed", "UInt32", 4))
    seeds, x = np.arange(4000, dtype=np.uint32), np.float32(1.3)
    batch = run(e, x, seeds)
    for seed in range(20):
        alone = ny.cast(x, ny.float8_e4m3fn, rounding="stochastic", seed=seed)
        assert batch[seed] == e.evaluate(struct.pack("<fI", x, seed)) == alone
    assert batch.astype(float).mean() == pytest.approx(1.3, abs=0.005)


def test_faults_are_errors():
    x, p = rr.command_argument("x", "Int32", 4), rr.command_argument("p", "Float*", 0)
    with pytest.raises(ny.CallError, match="division by zero"):
        (1 / x).evaluate(bytes(8))
    with pytest.raises(ny.CallError, match="`x` is the 4 bytes at offset 4, but the argument block has 7"):
        x.evaluate(bytes(7))
    with pytest.raises(ny.CallError, match="null pointer"):
        (p + x).evaluate(bytes(8))
    with pytest.raises(ny.CallError, match="no input `y`"):
        x.evaluate(bytes(8), {"y": 1})
    with pytest.raises(ny.CompileError, match=r"Add: .* only one is integral.*, in x \+ 1.5"):
        (x + 1.5).evaluate(bytes(8))
    with pytest.raises(ny.Error, match="a pointer cannot be a literal"):
        code("Float*", 4096)
    with pytest.raises(ny.CompileError, match="257 inputs, and the limit is 256"):
        sum(rr.command_argument("a", "Int32", 4 * i) for i in range(257)).compile()
    with pytest.raises(ny.Error, match="cannot branch"):
        bool(x < 1)
    with pytest.raises(ny.Error, match="different FP8 modes"):
        literal(1, "FP8") + literal(1, "FP8", "nanoo")


def test_names_from_a_file_stay_names():
    names = ["x): pass\ndef f(", "ny", "", "_1", "a b", "a_b", "lambda"]
    total = literal(0)
    for i, name in enumerate(names):
        total = total * 10 + rr.command_argument(name, "Int32", 4 * i)
    assert rr.loads(total.dumps()).evaluate(struct.pack("<7i", *range(1, 8))) == 1234567


@ny.kernel
def tiles(n: i64, size: i32):
    count = (n + size - 1) // size if size != 0 else n % 7
    return ny.maximum(count, -abs(n)) ^ (n >> size) + (n << 70) + ny.u8(n) * 3


@ny.kernel
def mixed(seed: u32, x: f32, wide: f64):
    h = (seed ^ seed >> 16) * 0x21F0AAAD
    return ny.i32(x) + ny.i32(h) if wide > 0 or x != x else ny.i32(ny.u32(wide * x))


@ny.kernel
def extremes(x: f32, y: f32):
    return ny.minimum(x, y) if ny.signbit(x) else ny.maximum(-abs(y), -x)


def same_bits(a, b):
    a, b = np.asarray(a), np.asarray(b)
    is_nan = np.isnan(a.astype(float)) & np.isnan(b.astype(float))
    return a.dtype == b.dtype and (is_nan | (a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}"))).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_exported_function_gives_the_same_bits():
    floats = [0, -0.0, 1.5, -2.5, 3e9, -3e9, np.inf, -np.inf, np.nan]
    choices = {
        "Int64": np.array([0, 1, -1, 100, -100, 2**40, -(2**62)]),
        "Int32": np.int32([0, 1, -3, 7, 64, -(2**31)]),
        "UInt32": np.uint32([0, 2**32 - 1]),
        "Float": np.float32(floats),
        "Double": np.float64(floats),
    }
    for function in (tiles, mixed, extremes):
        e = rr.loads(rr.export(function).dumps())
        axes = [choices[leaf.attributes["type"]] for leaf in e.inputs.values()]
        columns = [each.ravel() for each in np.meshgrid(*axes)]
        expected = [function.interpret(*row) for row in zip(*columns, strict=True)]
        assert same_bits(e.compile()(*columns), expected), function
    assert [leaf.attributes["offset"] for leaf in rr.export(mixed).inputs.values()] == [0, 4, 8]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize(
    "name",
    ["f16", "bf16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float6_e3m2fn", "float4_e2m1fn"],
)
def test_an_exported_cast_keeps_nybbles_rules(name, saturate):
    text = f"import nybble as ny\ndef f(x: ny.f32): return ny.cast(x, ny.{name}, saturate={saturate})"
    steps = np.arange(2**17, dtype=np.uint32) << 15
    x = np.concatenate([steps, steps + 1, steps - 1]).view(np.float32)
    assert same_bits(
        rr.export(ny.compile(text).f).compile()(x), ny.cast(x, ny.dtype(name), saturate=saturate)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "def f(x: ny.f32):\n  return 1 + ny.sqrt(x)",
            r"<source>:3:\d+: .*`sqrt`, for which rocRoller has no",
        ),
        ("def f(x: ny.f32['n']): return x.sum()", "real scalars only"),
        ("def f(x: ny.i32): return x, x", "must compute one scalar"),
        ("def f(x: ny.i32):\n  while x > 9: x = x // 2\n  return x", "no loops"),
        ("def f(x): return x", "annotat"),
    ],
)
def test_what_cannot_be_exported(text, message):
    with pytest.raises(ny.CompileError, match=message):
        rr.export(ny.compile("import nybble as ny\n" + text).f)
