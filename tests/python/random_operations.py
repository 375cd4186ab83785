"""The operations that random kernels are made of, each with the dtype and shape that it should give."""

import math
import random
from dataclasses import dataclass, replace

import nybble as ny
from random_cases import names_in

WIDE_FLOATS = ["f32"] * 5 + ["f64", "f16", "bf16", "bf16"]
NARROW_FLOATS = [
    "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e3m4", "float8_e8m0fnu",
    "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn",
]  # fmt: skip
FLOATS = WIDE_FLOATS + NARROW_FLOATS
INTEGERS = ["i8", "i16", "i32", "i32", "i64", "u8", "u16", "u32", "u64", "i4", "u4"]
DTYPES = [*WIDE_FLOATS, *FLOATS, *INTEGERS, "bool", "bool"]
PACKABLE = {"i4": 4, "u4": 4, "float4_e2m1fn": 4, "float6_e2m3fn": 6, "float6_e3m2fn": 6}
NOT_IN_NUMPY = ["float8_ue4m3", "float5_e3m1b3fn", "float11_e5m5b15", "float19_e8m10b127"]
FUNCTIONS = ["tanh", "log", "sigmoid", "silu", "gelu", "erf", "rsqrt", "exp2", "log2", "log1p", "sin"]
FORMATS = list(ny.block_format_names())
POWER_OF_TWO_FORMATS = [name for name in FORMATS if name.startswith("mx")]
OWN_FORMATS = ["ny.block_format(ny.i8, ny.f32, None)", "ny.block_format(ny.float6_e2m3fn, ny.bf16, 12)"]
MODES = ["nearest_even", "nearest_away", "toward_zero", "up", "down", "odd", "stochastic"]


@dataclass(frozen=True)
class Axis:
    """Axes with equal labels are equal for the checker too."""

    label: str
    size: int

    @staticmethod
    def constant(size):
        return Axis(str(size), size)


UNIT = Axis.constant(1)


@dataclass(frozen=True)
class Value:
    text: str
    dtype: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def count(self):
        return math.prod(axis.size for axis in self.shape)

    def to(self, dtype):
        return self if dtype == self.dtype else Value(f"ny.{dtype}({self.text})", dtype, self.shape)

    def with_axes(self, text, position, *axes, dropped=1):
        return Value(text, self.dtype, (*self.shape[:position], *axes, *self.shape[position + dropped :]))

    def subscript(self, position, index):
        return f"{self.text}[{':, ' * position}{index}]"


def broadcast(a, b):
    """None unless the shapes fit."""
    rank = max(len(a), len(b))
    pairs = list(zip((UNIT,) * (rank - len(a)) + a, (UNIT,) * (rank - len(b)) + b, strict=True))
    if all(x == y or UNIT in (x, y) for x, y in pairs):
        return tuple(y if x == UNIT else x for x, y in pairs)
    return None


def arithmetic_dtype(dtype):
    return "f32" if dtype in NARROW_FLOATS else "i32" if dtype == "bool" else dtype


class Operations:
    """Each takes a value, and gives a new one or None if it does not apply.

    A value's text is an expression, or lines that assign to `$`.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.values = []

    def chance(self, probability):
        return self.random.random() < probability

    def axis_of(self, x):
        return self.random.randrange(x.rank)

    def partner(self, x, widens=True):
        """A value of `x`'s dtype that broadcasts with it; without `widens`, to its shape."""
        shapes = [(y, broadcast(x.shape, y.shape)) for y in self.values if y != x or self.chance(0.2)]
        return self.pick(
            [y for y, shape in shapes if shape == x.shape or (widens and shape is not None)] or [x]
        ).to(x.dtype)

    def twin(self, x):
        return self.pick([y for y in self.values if y.shape == x.shape])

    def number(self, dtype):
        return self.pick(["0.5", "3.0", "-0.1", "0.0", "1.0", "2.0", "1e-3"] if dtype in FLOATS else "012357")

    def unary(self, x):
        if x.dtype == "bool":
            return replace(x, text=f"(~{x.text})")
        x = x.to(arithmetic_dtype(x.dtype))
        forms = ["(-#)", "ny.abs(#)", "(# * #)", "ny.clip(#, 1, 5)"]
        if x.dtype in FLOATS:
            functions = ["floor", "ceil", "trunc", "rint", "exp", "exp", "sign", self.pick(FUNCTIONS)]
            forms += [f"ny.{name}(#)" for name in functions] + ["ny.sqrt(ny.abs(#))", "ny.fma(#, #, -1.0)"]
        else:
            forms += ["(~#)", "(# >> 1)", "(# << 3)", "(# // 3)", "(# % 4)"]
            forms += [f"ny.{x.dtype}(ny.{name}(#))" for name in ("count_leading_zeros", "bitwise_count")]
        return replace(x, text=self.pick(forms).replace("#", x.text))

    def binary(self, x, widens=True):
        if x.dtype != "bool":
            x = x.to(arithmetic_dtype(x.dtype))
        y = self.partner(x, widens)
        forms = ["({} + {})", "({} - {})", "({} * {})"] * 2 + ["ny.minimum({}, {})", "ny.maximum({}, {})"]
        if x.dtype == "bool":
            forms = ["({} & {})", "({} | {})", "({} ^ {})"]
        elif x.dtype in FLOATS:
            forms += ["({} / {})"] * 3 + ["({} % {})", "ny.fma({0}, {1}, {0})"]
        else:
            forms += ["({} & {})", "({} ^ {})", "({} << {})", "({} >> ({} & 7))"]
            forms += [f"({{0}} {sign} ny.where({{1}} == 0, ny.{x.dtype}(1), {{1}}))" for sign in ("//", "%")]
        if x.dtype != "bool" and self.chance(0.2):
            y = Value(f"ny.{x.dtype}({self.number(x.dtype)})", x.dtype, ())
        return Value(self.pick(forms).format(x.text, y.text), x.dtype, broadcast(x.shape, y.shape))

    def select(self, x):
        y = self.partner(x)
        sign = self.pick(["==", "!="] if x.dtype == "bool" else ["<", "<=", ">", ">=", "==", "!="])
        test = Value(f"({x.text} {sign} {y.text})", "bool", broadcast(x.shape, y.shape))
        other = self.partner(replace(x, shape=test.shape), widens=False)
        if other.shape != test.shape or self.chance(0.3):
            return test
        return Value(f"ny.where({test.text}, {x.text}, {other.text})", x.dtype, test.shape)

    def rounding(self):
        mode = self.pick(MODES)
        return f"rounding={mode!r}" + ", seed=7" * (mode == "stochastic")

    def cast(self, x):
        dtype = self.pick(DTYPES + NOT_IN_NUMPY)
        options = ""
        if dtype != "bool" and self.chance(0.6):
            options = f", {self.rounding()}, saturate={self.chance(0.5)}"
        if dtype in NOT_IN_NUMPY:
            return Value(f"ny.f32(ny.cast({x.text}, ny.dtype({dtype!r}){options}))", "f32", x.shape)
        return Value(f"ny.cast({x.text}, ny.{dtype}{options})", dtype, x.shape)

    def bitcast(self, x):
        if x.dtype == "bool":
            return None
        width = ny.dtype(x.dtype).itemsize
        dtype = self.pick([each for each in INTEGERS + FLOATS if ny.dtype(each).itemsize == width])
        # The bits of a NaN are not promised.
        numbers = (
            f"ny.where({x.text} == {x.text}, {x.text}, ny.{x.dtype}(1))" if x.dtype in FLOATS else x.text
        )
        return Value(f"ny.bitcast({numbers}, ny.{dtype})", dtype, x.shape)

    def ramp(self, x):
        if x.rank == 0:
            return None
        x = x.to(arithmetic_dtype(x.dtype))
        return replace(x, text=f"({x.text} + ny.{x.dtype}({self.positions(x, self.axis_of(x))}))")

    def positions(self, x, axis):
        return f"ny.arange({x.text}.shape[{axis}])[:{', None' * (x.rank - 1 - axis)}]"

    def transpose(self, x):
        if x.rank < 2 or self.chance(0.15):
            position = self.random.randint(0, x.rank)
            return x.with_axes(x.subscript(position, "None"), position, UNIT, dropped=0)
        order = self.random.sample(range(x.rank), x.rank)
        return Value(f"ny.transpose({x.text}, {tuple(order)})", x.dtype, tuple(x.shape[i] for i in order))

    def reshape(self, x):
        if x.rank == 0:
            return None
        i = self.axis_of(x)
        axis, sizes = x.shape[i], [f"{x.text}.shape[{k}]" for k in range(x.rank)]
        if i + 1 < x.rank and self.chance(0.5):
            sizes[i : i + 2] = [f"{sizes[i]} * {sizes[i + 1]}"]
            axes, dropped = (
                [Axis(f"({axis.label} * {x.shape[i + 1].label})", axis.size * x.shape[i + 1].size)],
                2,
            )
        else:
            block = self.pick([each for each in (2, 3, 4, 8, 16, 32, 32) if axis.size % each == 0] or [1])
            parts = [
                (f"{sizes[i]} // {block}", Axis(f"({axis.label} // {block})", axis.size // block)),
                (str(block), Axis.constant(block)),
            ]
            sizes[i : i + 1], axes = zip(*(parts if self.chance(0.8) else parts[::-1]), strict=True)
            dropped = 1
        return x.with_axes(f"ny.reshape({x.text}, ({', '.join(sizes)},))", i, *axes, dropped=dropped)

    def some_slice(self, axis):
        ends = [None, None, None, 1, 2, 5, -1, -3]
        part = slice(
            self.pick(ends[:6]), self.pick([*ends[:3], *ends[5:], 40]), self.pick([None, None, 2, 3, -1, -2])
        )
        text = ":".join("" if end is None else str(end) for end in (part.start, part.stop, part.step))
        return text, Axis(f"{axis.label}[{text}]", len(range(axis.size)[part]))

    def slice(self, x):
        if x.rank == 0:
            return None
        i = self.axis_of(x)
        if self.chance(0.25):
            return replace(x, text=x.subscript(i, "::-1"))
        if x.shape[i].size > 1 and self.chance(0.3):
            return x.with_axes(x.subscript(i, self.pick([0, 1, -1])), i)
        text, axis = self.some_slice(x.shape[i])
        return x.with_axes(x.subscript(i, text), i, axis)

    def pad(self, x):
        if x.rank == 0 or x.dtype == "float8_e8m0fnu":
            return None
        widths = tuple((self.pick([0, 0, 1, 3]), self.pick([0, 0, 2, 17])) for _ in x.shape)
        shape = tuple(
            Axis(f"({axis.label} + {sum(w)})", axis.size + sum(w))
            for axis, w in zip(x.shape, widths, strict=True)
        )
        return Value(f"ny.pad({x.text}, {widths})", x.dtype, shape)

    def join(self, x):
        parts = [self.twin(x).to(x.dtype).text for _ in range(self.pick([1, 1, 2]))]
        items = ", ".join([x.text, *parts])
        if x.rank == 0 or self.chance(0.5):
            i = self.random.randint(0, x.rank)
            return x.with_axes(f"ny.stack(({items}), axis={i})", i, Axis.constant(len(parts) + 1), dropped=0)
        i = self.axis_of(x)
        text, extra = self.some_slice(x.shape[i])
        size = (len(parts) + 1) * x.shape[i].size + extra.size
        axis = Axis(f"({len(parts) + 1} * {x.shape[i].label} + {extra.label})", size)
        return x.with_axes(f"ny.concatenate(({items}, {x.subscript(i, text)}), axis={i})", i, axis)

    def repeat(self, x):
        if x.rank == 0:
            return None
        i, times = self.axis_of(x), self.pick([2, 3, 4, 16, 32])
        repeats = tuple(times if k == i else 1 for k in range(x.rank))
        text = self.pick([f"ny.repeat({x.text}, {times}, axis={i})", f"ny.tile({x.text}, {repeats})"])
        return x.with_axes(text, i, Axis(f"({x.shape[i].label} * {times})", x.shape[i].size * times))

    def roll(self, x):
        if x.rank == 0:
            return None
        return replace(x, text=f"ny.roll({x.text}, {self.pick([1, -1, 5])}, axis={self.axis_of(x)})")

    def look_up(self, x):
        """In a small constant table, as a codebook does."""
        size, dtype = self.pick([2, 4, 16, 32]), self.pick(["f32", "f32", "bf16", "f64", "i8", "i32"])
        table = f"ny.{dtype}(ny.array({[self.random.randint(-99, 99) for _ in range(size)]}))"
        indices = x.to(self.pick(["u8", "i32"])).text
        return Value(f"ny.take({table}, {indices} & {size - 1})", dtype, x.shape)

    def outer(self, x):
        """Every element of a row with every other."""
        if x.rank == 0:
            return None
        x, i = x.to(arithmetic_dtype(x.dtype)), self.axis_of(x)
        text = f"({x.subscript(i, 'None')} * {x.subscript(i + 1, 'None')})"
        return x.with_axes(text, i, x.shape[i], x.shape[i])

    def take(self, x):
        indices = self.pick(self.values)
        if x.rank == 0 or x.count == 0:
            return None
        i = self.axis_of(x)
        text = self.indices(indices, f"{x.text}.shape[{i}]")
        return x.with_axes(
            self.pick([f"ny.take({x.text}, {text}, axis={i})", x.subscript(i, text)]), i, *indices.shape
        )

    def take_along(self, x):
        """One element of each line, as in cross-entropy, or a shuffle of each."""
        if x.rank == 0 or x.count == 0:
            return None
        i, indices = self.axis_of(x), self.twin(x)
        if self.chance(0.5):
            indices = indices.with_axes(indices.subscript(i, "0, None"), i, UNIT)
        text = self.indices(indices, f"{x.text}.shape[{i}]")
        return Value(f"ny.take_along_axis({x.text}, {text}, axis={i})", x.dtype, indices.shape)

    def indices(self, x, size):
        return f"{x.to(self.pick(['i32', 'i64'])).text} % {size}" + self.pick(["", f" - {size}"])

    def pack(self, x):
        if x.rank == 0:
            return None
        dtype = x.dtype if x.dtype in PACKABLE else self.pick(list(PACKABLE))
        last, bits = x.shape[-1], PACKABLE[dtype]
        if x.dtype not in PACKABLE and last.size * 8 % bits == 0 and self.chance(0.5):
            axis = Axis(f"unpack{bits}({last.label})", last.size * 8 // bits)
            return Value(f"ny.unpack({x.to('u8').text}, ny.{dtype})", dtype, (*x.shape[:-1], axis))
        axis = Axis(f"pack{bits}({last.label})", -(-last.size * bits // 8))
        return Value(f"ny.pack({x.to(dtype).text})", "u8", (*x.shape[:-1], axis))

    def reduce(self, x, keepdims=False):
        if x.rank == 0:
            return None
        axes = sorted(self.random.sample(range(x.rank), min(x.rank, self.pick([1, 1, 1, 2, 4]))))
        names = ["sum", "sum", "sum", "prod", "any", "all"] + ["mean", "var"] * (x.dtype in FLOATS)
        if all(x.shape[i].size > 0 for i in axes):
            names += ["max", "max", "min"] + ["argmax", "argmin"] * (len(axes) == 1)
        name, keepdims = self.pick(names), keepdims or self.chance(0.5)
        dtype = {"any": "bool", "all": "bool", "argmax": "i64", "argmin": "i64"}.get(name)
        dtype = dtype or (x.dtype if name in ("max", "min") else self.sum_dtype(x))
        shape = tuple(
            UNIT if i in axes else axis for i, axis in enumerate(x.shape) if keepdims or i not in axes
        )
        return Value(
            f"ny.{name}({x.text}, axis={axes[0] if len(axes) == 1 else tuple(axes)}, keepdims={keepdims})",
            dtype,
            shape,
        )

    def sum_dtype(self, x):
        return arithmetic_dtype(x.dtype) if x.dtype in FLOATS else "u64" if x.dtype[0] == "u" else "i64"

    def normalise(self, x):
        """A reduction that comes back to each element, as in softmax."""
        x = x.to(arithmetic_dtype(x.dtype))
        total = self.reduce(x, keepdims=True)
        return total and replace(x, text=f"({x.text} {self.pick('-*')} {total.to(x.dtype).text})")

    def statistics(self, x):
        """Two reductions of one tensor, which can share a pass over it."""
        if x.rank == 0 or x.count == 0:
            return None
        x, i = self.as_float(x), self.axis_of(x)
        forms = ["ny.max(#", "ny.min(#", "ny.sum(#", "ny.mean(# * #", "ny.max(ny.abs(#)"]
        terms = [f"{form.replace('#', x.text)}, axis={i})" for form in self.random.sample(forms, 2)]
        return x.with_axes(f"({' - '.join(terms)})", i)

    def scan(self, x):
        if x.rank == 0:
            return None
        if self.chance(0.15):
            x = x.to(arithmetic_dtype(x.dtype))
            return replace(x, text=f"ny.scan(ny.maximum, ny.{x.dtype}(0), {x.text}, axis={self.axis_of(x)})")
        name = self.pick(["cumsum"] * 5 + ["cumprod"])
        return Value(f"ny.{name}({x.text}, axis={self.axis_of(x)})", self.sum_dtype(x), x.shape)

    def layer(self, x):
        if x.rank == 0 or x.count == 0:
            return None
        x, axis = self.as_float(x), self.pick([-1, self.axis_of(x)])
        forms = [f"softmax(#, axis={axis})", f"log_softmax(#, axis={axis})", "rms_norm(#)", "layer_norm(#)"]
        return replace(x, text="ny." + self.pick(forms).replace("#", x.text))

    def as_float(self, x):
        return x if x.dtype in WIDE_FLOATS else x.to("f32")

    def mask(self, x):
        """By position, as attention does, or by value."""
        if x.rank == 0:
            return None
        x = x.to(arithmetic_dtype(x.dtype))
        if self.chance(0.3):
            return replace(x, text=f"$ = {x.text}\n$[{self.twin(x).to('f32').text} > 0] = 1")
        first, second = (self.positions(x, self.axis_of(x)) for _ in range(2))
        test = self.pick([f"{first} >= {second}", f"{first} < 5", f"({first} + {second}) % 3 == 0"])
        return replace(x, text=f"ny.where({test}, {x.text}, ny.{x.dtype}({self.number(x.dtype)}))")

    def rotate(self, x):
        """As rotary embeddings do: neighbours or halves of the last axis change places."""
        if x.rank == 0 or x.shape[-1].size % 2:
            return None
        x = x.to(arithmetic_dtype(x.dtype))
        forms = [
            "ny.stack((-w[..., 1::2], w[..., ::2]), axis=-1)",
            "ny.concatenate((-w[..., h:], w[..., :h]), axis=-1)",
        ]
        lines = f"w = {x.text}\nassert w.shape[-1] % 2 == 0\nh = w.shape[-1] // 2\n"
        sines = self.partner(x, widens=False)
        return replace(x, text=f"{lines}$ = w + ny.reshape({self.pick(forms)}, w.shape) * {sines.text}")

    def quantiser(self, x):
        """The arguments of `ny.quantize`."""
        format = self.pick([*FORMATS, *OWN_FORMATS])
        is_tiled = format == "fp8_128x128"
        if x.rank < 1 + is_tiled:
            return None
        options = [self.as_float(x).text, format if format in OWN_FORMATS else repr(format)]
        if not is_tiled and self.chance(0.25):
            options.append(f"axis={self.axis_of(x)}")
        if format in POWER_OF_TWO_FORMATS and self.chance(0.3):
            options.append(f"scaling_mode={self.pick(['floor', 'rceil', 'ceil', 'even'])!r}")
        if format == "nvfp4" and self.chance(0.5):
            options.append("per_tensor_scale=0.03")
        if self.chance(0.15):
            options.append(self.rounding())
        return ", ".join(options)

    def quantise(self, x):
        if not (options := self.quantiser(x)):
            return None
        if self.chance(0.5):
            return Value(f"ny.dequantize(ny.quantize({options}))", "f32", x.shape)
        return replace(self.as_float(x), text=f"ny.fake_quantize({options})")

    def update(self, x):
        if x.rank == 0:
            return None
        i = self.axis_of(x)
        index = (
            self.pick([0, -1]) if x.shape[i].size > 0 and self.chance(0.3) else self.some_slice(x.shape[i])[0]
        )
        source = self.twin(x).to(x.dtype)
        patch = (
            replace(source, text=source.subscript(i, "::-1")).subscript(i, index)
            if self.chance(0.7)
            else f"ny.{x.dtype}(1)"
        )
        return replace(x, text=f"$ = {x.text}\n{replace(x, text='$').subscript(i, index)} = {patch}")

    def step(self, x):
        """An expression in `x`, of its type."""
        choices = [self.unary(x), self.binary(x, widens=False), self.cast(x), self.normalise(x), self.scan(x)]
        choices += [replace(x, text=x.subscript(self.axis_of(x), "::-1"))] if x.rank else []
        return self.pick([each for each in choices if each]).to(x.dtype).text

    def condition(self, guarded=""):
        y = self.pick(self.values)
        if y.rank == 0 or self.chance(0.6):
            return f"ny.sum({y.to('f32').text}) > 0"
        size = f"{y.text}.shape[{self.axis_of(y)}]"
        # The checker would take a bound as a fact, and rightly refuse guarded code whose sizes contradict it.
        needs_sizes = "keepdims" in guarded or len(names_in(guarded)) > ("$" not in guarded)
        return f"{f'ny.f32({size})' if needs_sizes else size} > {self.pick([1, 4, 30])}"

    def branch(self, x):
        first, second = self.step(x), self.step(x)
        condition = self.condition(f"{first} {second}")
        return replace(x, text=f"if {condition}:\n    $ = {first}\nelse:\n    $ = {second}")

    def loop(self, x):
        step = self.step(replace(x, text="$"))
        forms = [
            f"for i in range({self.pick([0, 1, 3])}):\n    $ = {step}",
            f"n = ny.i32(0)\nwhile n < 3 and {self.condition(step)}:\n    $ = {step}\n    n += 1",
        ]
        if x.rank and x.shape[0].size * x.count < 1_000_000 and x.shape[0].size <= 100:
            row = f"ny.{x.dtype}(ny.f32($[i - 1]) + ny.f32({x.text}[i]))"
            forms.append(f"for i in range(1, {x.text}.shape[0]):\n    $[i] = {row}")
        return replace(x, text=f"$ = {x.text}\n{self.pick(forms)}")

    def dynamic_size(self, x):
        """An axis whose size depends on the data, which a sum then takes away."""
        if x.rank == 0:
            return None
        i = self.axis_of(x)
        state, truths = replace(x, text="w"), self.pick(self.values).to("bool")
        grown = f"ny.concatenate((w, {x.subscript(i, ':2')}), axis={i})"
        forms = [
            f"w = {x.subscript(i, f':ny.sum({truths.text}) % 50')}",
            f"w = {x.text}\nif {self.condition()}:\n    w = {state.subscript(i, '1::2')}",
            f"w = {x.text}\nfor i in range({x.text}.shape[0] % 4):\n    w = {grown}",
        ]
        total = x.with_axes(f"{self.pick(forms)}\n$ = ny.sum(w, axis={i})", i)
        return replace(total, dtype=self.sum_dtype(x))
