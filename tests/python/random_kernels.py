"""Seeded random kernels, with arguments of random shapes and layouts."""

import math
from dataclasses import dataclass, replace

import numpy as np

import nybble as ny
from random_cases import LAYOUTS, Argument, Case, names_in
from random_operations import (
    DTYPES,
    FORMATS,
    PACKABLE,
    POWER_OF_TWO_FORMATS,
    UNIT,
    Axis,
    Operations,
    Value,
)

MAX_RANK = 4
SHORT_SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 32, 32, 33, 64, 64, 96, 100]
# On both sides of each boundary between size classes, and of a reduction's chunk.
LONG_SIZES = [128, 255, 256, 512, 513, 1000, 2048, 4096, 4097, 8192, 9000, 65_536, 70_001, 2**20 + 32]
# How many elements the first parameter may have, and how often. The interpreter's time follows this number.
# Short axes unroll from 16,384 elements, and threads start at a few times that.
VOLUMES = {3000: 7600, 40_000: 2000, 150_000: 370, 600_000: 29, 18_000_000: 1}


def probed_size(size):
    """A short stand-in, which blocks divide as they do the real size."""
    return size if size <= 100 else (size - 8) % 96 + 8


@dataclass
class Parameter:
    annotation: str
    axes: tuple
    argument: Argument

    def argument_for(self, sizes, **changes):
        return replace(self.argument, shape=tuple(map(sizes, self.axes)), **changes)


class Generator(Operations):
    def __init__(self, seed):
        super().__init__(seed)
        (self.volume,) = self.random.choices(list(VOLUMES), list(VOLUMES.values()))
        self.bare_share = self.pick([0, 0.5, 1])
        self.constant_share = self.pick([0, 0.2, 0.2, 1])
        self.axes = self.choose_axes()
        self.parameters = {}
        self.statements = {}
        self.probes = {}  # What each name holds in a small call.

    def case(self):
        self.add_inputs()
        arithmetic = [self.unary, self.binary, self.binary, self.binary, self.cast, self.select, self.bitcast]
        movement = [self.transpose, self.reshape, self.slice, self.pad, self.join, self.repeat, self.roll]
        movement += [self.take, self.take_along, self.look_up, self.pack, self.ramp, self.update]
        combining = [self.reduce, self.reduce, self.reduce, self.normalise, self.scan, self.outer]
        control = [self.branch, self.loop, self.dynamic_size]
        models = [self.layer, self.mask, self.rotate, self.quantise, self.embed, self.linear, self.product]
        models += [self.codebook, self.statistics]
        # A kernel that dwells on a few operations finds what an even mixture would not.
        operations = arithmetic * 2 + movement + combining + control + models
        operations = [*self.random.sample(operations, self.pick([5, 10, len(operations)])), self.binary]
        for _ in range(self.random.randint(1, 4 if self.volume > 1_000_000 else 10)):
            value = self.pick(operations)(self.recent())
            if value and value.rank <= MAX_RANK and value.count <= max(2 * self.volume, 20_000):
                self.add_statement(value)
        results = self.results()
        declarations = tuple(name + each.annotation for name, each in self.parameters.items())
        calls = [tuple(each.argument for each in self.parameters.values())]
        calls += [self.later_call() for _ in range(self.pick([0, 0, 1]))]
        out = self.pick(LAYOUTS) if self.chance(0.25) else None
        return Case(declarations, self.statements, (), tuple(calls), out).returning(*results)

    def results(self):
        results = [
            self.values[-1].text,
            *(self.pick(self.values).text for _ in range(self.pick([0, 0, 0, 1, 2]))),
        ]
        if self.chance(0.05) and (options := self.quantiser(self.values[-1])):
            results[:1] = [f"ny.quantize({options}).{part}" for part in ("qdata", "scale")]
        return results

    def recent(self):
        return self.values[-1] if self.chance(0.7) else self.pick(self.values)

    def add_statement(self, value):
        """Mostly drops one whose elements are nearly all alike, since it would hide faults before it."""
        name = f"v{len(self.statements)}"
        lines = (value.text if "$" in value.text else f"$ = {value.text}").replace("$", name)
        if "] = " in lines:  # Later statements may want only its shape, which would make the write an error.
            lines += f"\n{name} = {name}"
        operands = tuple(sorted(names_in(lines) - {name}))
        source = Case(operands, {name: lines}, (name,)).source()
        is_full_size = all(probed_size(axis.size) == axis.size for axis in self.axes)
        try:
            (probe,) = ny.compile(source).f.interpret(*map(self.probes.get, operands))
        except (ny.CallError, ny.CompileError):
            if is_full_size:
                raise
            return
        assert ny.dtype(probe.dtype).name == value.dtype, source
        assert probe.shape == tuple(axis.size for axis in value.shape) or not is_full_size, source
        with np.errstate(invalid="ignore"):
            _, counts = np.unique(probe.ravel()[:: 1 + probe.size // 499].astype(float), return_counts=True)
        if probe.size < 4 or counts.max() < 0.8 * counts.sum() or self.chance(0.1):
            self.statements[name], self.probes[name] = lines, probe
            self.values.append(replace(value, text=name))

    def later_call(self):
        """It differs a little, to meet code that was compiled for the first."""
        axis = self.pick(self.axes)
        less = 0 if axis.label.isdigit() else self.pick([1, 2, 4, 32, axis.size // 2])
        sizes = {axis: max(axis.size - less, 0) if less < axis.size or self.chance(0.1) else axis.size}
        return tuple(
            parameter.argument_for(
                lambda each: sizes.get(each, each.size),
                seed=self.random.randrange(1000),
                **({"layout": self.layout(parameter.argument.dtype)} if self.chance(0.04) else {}),
            )
            for parameter in self.parameters.values()
        )

    def choose_axes(self):
        sizes = [self.pick(SHORT_SIZES) for _ in range(self.pick([1, 2, 2, 2, 2, 3, 3, 4]))]
        if self.volume > min(VOLUMES) or self.chance(0.2):
            long = self.pick([size for size in LONG_SIZES if self.volume // 300 <= size <= self.volume])
            sizes = [max(long, self.volume // 2) if len(sizes) == 1 else long, *sizes[1:]]
        while math.prod(sizes) > self.volume:
            sizes[self.pick([i for i in range(1, len(sizes)) if sizes[i] > 1])] //= 2
        if self.volume > min(VOLUMES):
            filling = self.random.randint(self.volume // 2, self.volume) // max(math.prod(sizes), 1)
            sizes[self.pick([0, -1])] *= max(filling, 1) if all(sizes) else 1
        self.random.shuffle(sizes)
        return [self.new_axis(label, size) for label, size in zip("kmnr", sizes, strict=False)]

    def new_axis(self, label, size):
        return Axis.constant(size) if self.chance(self.constant_share) else Axis(label, size)

    def layout(self, dtype):
        return self.pick([*LAYOUTS, "broadcast"] + ["packed"] * 6 * (dtype in PACKABLE))

    def add_parameter(self, dtype, axes, **options):
        name = f"p{len(self.parameters)}"
        argument = Argument(dtype, (), self.layout(dtype), self.random.randrange(1000))
        argument = replace(argument, shape=tuple(axis.size for axis in axes), **options)
        labels = ", ".join(axis.label if axis.label.isdigit() else repr(axis.label) for axis in axes)
        annotation = f": ny.{dtype}" + (f"[{labels}]" if axes else "")
        if argument.format:
            annotation = f": ny.Quantized[{argument.format!r}, {labels}]"
        self.parameters[name] = Parameter("" if self.chance(self.bare_share) else annotation, axes, argument)
        self.probes[name] = self.parameters[name].argument_for(lambda axis: probed_size(axis.size)).make()
        return Value(name, dtype, axes)

    def add_inputs(self):
        self.values.append(self.add_parameter(self.pick(DTYPES), tuple(self.axes)))
        for _ in range(self.random.randint(0, 2)):
            axes = tuple(axis if self.chance(0.8) else UNIT for axis in self.axes)[self.pick([0, 0, 1]) :]
            if len(axes) >= 2 and self.chance(0.1):
                q = self.add_parameter("f32", axes, format=self.pick(FORMATS))
                self.add_statement(replace(q, text=f"ny.dequantize({q.text})"))
            else:
                self.values.append(self.add_parameter(self.pick(DTYPES), axes))

    def table_axis(self, sizes):
        self.axes.append(self.new_axis(f"t{len(self.axes)}", self.pick(sizes)))
        return self.axes[-1]

    def embed(self, x):
        """Rows of a packed or quantised table."""
        if x.count > self.volume // 8:
            return None
        axes = (self.table_axis([1, 5, 40]), self.table_axis([7, 16, 32, 33, 64, 96]))
        format = self.pick([None, self.pick([each for each in FORMATS if each != "fp8_128x128"])])
        table = self.add_parameter("f32" if format else self.pick(list(PACKABLE)), axes, format=format)
        rows = f"{table.text}[{self.indices(x, f'{table.text}.shape[0]')}]"
        return Value(f"ny.dequantize({rows})" if format else rows, table.dtype, (*x.shape, axes[1]))

    def codebook(self, x):
        """A table that is passed in: the entry for each code, or the code of the nearest entry."""
        axis = self.table_axis([4, 16, 16, 20, 64, 256])
        if self.chance(0.4) and x.rank < MAX_RANK and x.count * axis.size <= 4 * self.volume:
            table = self.add_parameter("f32", (axis,))
            distances = f"ny.abs({x.to('f32').text}[..., None] - {table.text})"
            return Value(f"ny.argmin({distances}, axis=-1)", "i64", x.shape)
        table = self.add_parameter(self.pick(DTYPES), (axis,))
        codes = x.to("u4" if axis.size < 256 else "u8").text + " & 3" * (axis.size == 4)
        return Value(f"ny.take({table.text}, {codes})", table.dtype, x.shape)

    # Products may sum in any order, so their factors are small whole numbers, whose sums are exact.

    def factor(self, x):
        whole = x.to("i4").to(self.pick(["f32", "f32", "f32", "bf16", "f16", "i8", "float8_e4m3fn"]))
        if whole.dtype == "f32" and self.chance(0.5):
            return replace(whole, text=f"ny.quantize({whole.text}, {self.pick(POWER_OF_TWO_FORMATS)!r})")
        return whole

    def multiplied(self, function, left, right, shape):
        depth = left.shape[-1].size
        if depth > 4096 or depth * math.prod(axis.size for axis in shape) > 20 * max(self.volume, 40_000):
            return None
        if left.dtype == right.dtype == "i8":
            return Value(f"ny.{function}({left.text}, {right.text})", "i32", shape)
        # The sign of a zero turns on the order too.
        return Value(f"(ny.{function}({left.text}, {right.text}, dtype=ny.f32) + 0.0)", "f32", shape)

    def linear(self, x):
        if x.rank == 0 or x.shape[-1] not in self.axes or x.shape[-1].size > 4096:
            return None
        axes = (self.table_axis([1, 3, 16, 17, 48, 70]), x.shape[-1])
        if self.chance(0.5):
            options = {"format": self.pick(POWER_OF_TWO_FORMATS), "layout": self.pick(["dense", "repacked"])}
            weights = self.add_parameter("f32", axes, whole=True, **options)
        else:
            weights = self.add_parameter(self.pick(["f32", "bf16", "i8", "float8_e4m3fn"]), axes, whole=True)
        return self.multiplied("linear", self.factor(x), weights, (*x.shape[:-1], axes[0]))

    def product(self, x):
        """Of two computed sides, as in attention scores."""
        if x.rank < 2:
            return None
        right = self.factor(self.twin(x))
        right = replace(right, text=f"{right.text}.mT")
        return self.multiplied("matmul", self.factor(x), right, (*x.shape[:-1], x.shape[-2]))


def generate(seed):
    return Generator(seed).case()
