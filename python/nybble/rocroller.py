"""The expressions of AMD's rocRoller: build, read, write, type and run them, with no GPU.

Types have rocRoller's names, such as "Int32" or "FP4x8". "Float*" is a global pointer and "Float* local" one
into LDS; "Buffer" and "TDM" are descriptors.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _kernel, _native
from ._native import Error, FileError
from ._native import RocRollerNode as _Node

__all__ = [
    "ArgumentMetadata",
    "Expression",
    "KernelMetadata",
    "ResultType",
    "command_argument",
    "convert",
    "data_flow_tag",
    "export",
    "kernel_argument",
    "literal",
    "load",
    "loads",
    "node",
    "null",
    "positional_argument",
    "wave_tile",
]

Operand: TypeAlias = "Expression | bool | int | float | np.generic"
Types: TypeAlias = Mapping[str, str] | None


class ResultType(NamedTuple):
    """An expression's type, in rocRoller's names."""

    register_type: str
    data_type: str
    pointer_type: str


def _operator(tag: str, is_reflected: bool = False) -> Callable[[Expression, Operand], Expression]:
    return lambda self, other: node(tag, other, self) if is_reflected else node(tag, self, other)


class Expression:
    """An immutable tree. `==` compares structure and bits; the other operators build nodes."""

    def __init__(self, native: _Node, f8_mode: str | None = None) -> None:
        self._node = native
        self._f8_mode = f8_mode  # None until something fixes it.
        self._programs: dict[object, _native.RocRollerProgram] = {}

    @property
    def f8_mode(self) -> str:
        """What FP8 and BF8 mean here: "ocp" or "nanoo"."""
        return self._f8_mode or "ocp"

    def with_f8_mode(self, f8_mode: str) -> Expression:
        """The same tree, with FP8 and BF8 read in this mode."""
        return Expression(self._node, _checked_mode(f8_mode))

    @property
    def tag(self) -> str | None:
        """rocRoller's name for the node, such as "Add" or "LiteralValue". The null expression has none."""
        return self._node.tag

    @property
    def operands(self) -> tuple[Expression, ...]:
        """In order; empty for a leaf."""
        return tuple(map(self._part, self._node.operands))

    @property
    def attributes(self) -> dict[str, Any]:
        """What `node` takes as keywords to make this node again."""
        found = self._node.attributes
        return {key: self._part(each) if isinstance(each, _Node) else each for key, each in found.items()}

    @property
    def inputs(self) -> dict[str, Expression]:
        """Command arguments by offset, then placeholders, under the names that bind them."""
        return {name: self._part(leaf) for name, (leaf, _) in self._node.inputs().items()}

    def walk(self) -> list[Expression]:
        """Each distinct node once, with operands before what uses them."""
        return list(map(self._part, self._node.walk()))

    def transform(self, replace: Callable[[Expression], Operand]) -> Expression:
        """Rebuilds the tree from its leaves up. `replace` gets each node, with its new operands."""
        return self._part(self._node.transform(lambda each: _operand(replace(self._part(each)))._node))

    def result_type(self, wavefront_size: int = 0, types: Types = None) -> ResultType:
        """By rocRoller's rules. `types` is for placeholders that have none."""
        return ResultType(*self._node.result_type(self._settings(wavefront_size, types)))

    def dumps(self) -> str:
        """YAML that both rocRoller and nybble read back exactly."""
        return self._node.to_yaml()

    def evaluate(
        self,
        argument_bytes: bytes | bytearray | memoryview = b"",
        values: Mapping[str, Any] | None = None,
        *,
        wavefront_size: int = 0,
        types: Types = None,
    ) -> Any:
        """The value, as a NumPy scalar or array.

        `values` binds inputs by name, and the argument block gives the other command arguments. A placeholder
        with no type takes that of its value.
        """
        values = dict(values or {})
        if values:
            untyped = [name for name, (_, type) in self._node.inputs().items() if type == "None"]
            wanted = [name for name in untyped if name in values and name not in (types or {})]
            types = {**{name: _type_of(values[name], self.f8_mode) for name in wanted}, **(types or {})}
        result = self._program(wavefront_size, types).evaluate(memoryview(argument_bytes).tobytes(), values)
        return result[()] if isinstance(result, np.ndarray) else result

    def compile(self, wavefront_size: int = 0, types: Types = None) -> _kernel.Kernel:
        """A kernel that takes an array or a number for each of `inputs`, and broadcasts them."""
        return _kernel._kernel_of(self._program(wavefront_size, types).kernel, "expression")

    def source(self, wavefront_size: int = 0, types: Types = None) -> str:
        """The module in nybble's language that `evaluate` and `compile` run."""
        return self._program(wavefront_size, types).source

    def _part(self, native: _Node) -> Expression:
        return Expression(native, self._f8_mode)

    def _settings(self, wavefront_size: int, types: Types) -> _native.RocRollerSettings:
        if wavefront_size not in (0, 32, 64):
            raise Error(f"a wavefront has 32 or 64 lanes, not {wavefront_size}")
        return _native.RocRollerSettings(self.f8_mode, wavefront_size, dict(types or {}))

    def _program(self, wavefront_size: int, types: Types) -> _native.RocRollerProgram:
        key = (wavefront_size, frozenset(types.items()) if types else None)
        if key not in self._programs:
            self._programs[key] = _native.RocRollerProgram(self._node, self._settings(wavefront_size, types))
        return self._programs[key]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._node == other._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __bool__(self) -> bool:
        """Whether it is not null."""
        if self.tag and "Than" in self.tag:
            raise Error(f"`{self}` is a node, and Python cannot branch on it; use .evaluate()")
        return self.tag is not None

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (self.dumps(), self._f8_mode)

    def __str__(self) -> str:
        return self._node.formula(self.f8_mode)

    def __repr__(self) -> str:
        return f"<rocRoller expression {self}>"

    def __neg__(self) -> Expression:
        return node("Negate", self)

    def __invert__(self) -> Expression:
        return node("BitwiseNegate", self)

    __array_ufunc__ = None  # So that a NumPy scalar on the left defers to this class.
    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Subtract"), _operator("Subtract", True)
    __mul__, __rmul__ = _operator("Multiply"), _operator("Multiply", True)
    __truediv__, __rtruediv__ = _operator("Divide"), _operator("Divide", True)
    __mod__, __rmod__ = _operator("Modulo"), _operator("Modulo", True)
    __lshift__, __rlshift__ = _operator("ShiftL"), _operator("ShiftL", True)
    __rshift__, __rrshift__ = _operator("ArithmeticShiftR"), _operator("ArithmeticShiftR", True)
    __and__, __rand__ = _operator("BitwiseAnd"), _operator("BitwiseAnd", True)
    __or__, __ror__ = _operator("BitwiseOr"), _operator("BitwiseOr", True)
    __xor__, __rxor__ = _operator("BitwiseXor"), _operator("BitwiseXor", True)
    __lt__, __le__ = _operator("LessThan"), _operator("LessThanEqual")
    __gt__, __ge__ = _operator("GreaterThan"), _operator("GreaterThanEqual")


null = Expression(_Node())


def _unpickled(text: str, f8_mode: str | None) -> Expression:
    return Expression(loads(text)._node, f8_mode)


def _checked_mode(f8_mode: str) -> str:
    _Node.dtype_of("FP8", f8_mode)
    return f8_mode.lower()


def _type_of(value: Any, f8_mode: str) -> str:
    """Python's numbers are typed as C++'s literals are."""
    if isinstance(value, bool):
        return "Bool"
    if isinstance(value, int):
        return "Int32" if -(2**31) <= value < 2**31 else "Int64" if value < 2**63 else "UInt64"
    return "Double" if isinstance(value, float) else _Node.type_of(_native.Tensor(value).dtype, f8_mode)


def _operand(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else literal(value)


def node(tag: str, /, *operands: Operand, **attributes: Any) -> Expression:
    """Any node, by rocRoller's tag: `node("BitFieldExtract", x, type="UInt32", offset=4, width=8)`."""
    parts = list(map(_operand, operands))
    modes = {part._f8_mode for part in parts} - {None}
    if len(modes) > 1:
        raise Error("the operands are in different FP8 modes; use .with_f8_mode() on one")
    plain = {key: each._node if isinstance(each, Expression) else each for key, each in attributes.items()}
    return Expression(_Node.make(tag, [part._node for part in parts], plain), next(iter(modes), None))


def literal(
    value: bool | int | float | np.generic, type: str | None = None, f8_mode: str | None = None
) -> Expression:
    """The nearest value of the type. A NumPy scalar keeps its own type and bits.

    `node("LiteralValue", type=..., bits=...)` gives any code, and a Buffer or a TDM.
    """
    if not isinstance(value, int | float | np.generic):
        raise Error(f"a literal is a number, not {value!r}")
    if isinstance(value, np.generic) and type is None:
        f8_mode = f8_mode or ("nanoo" if value.dtype.name.endswith("fnuz") else None)
        type = _Node.type_of(_native.Tensor(value).dtype, f8_mode or "ocp")
        made = node("LiteralValue", type=type, bits=int.from_bytes(value.tobytes(), "little"))
    else:
        type = type or _type_of(value, "ocp")
        dtype = _Node.dtype_of(type, f8_mode or "ocp")
        if dtype.kind in ("int", "uint") and isinstance(value, int | np.integer):
            least = -(2 ** (dtype.bits - 1)) if dtype.kind == "int" else 0
            if not least <= int(value) < least + 2**dtype.bits:
                raise Error(f"{type} cannot hold {value}")
            made = node("LiteralValue", type=type, bits=int(value) % 2**dtype.bits)
        else:
            made = Expression(_Node.nearest(type, float(value), f8_mode or "ocp"))
    is_modal = made.attributes["type"] in ("FP8", "BF8")
    return made.with_f8_mode(f8_mode or "ocp") if f8_mode or is_modal else made


def convert(value: Operand, type: str) -> Expression:
    """The value in another of rocRoller's types, such as "Half"."""
    return node("Convert", value, type=type)


def command_argument(name: str, type: str, offset: int, direction: str = "read_only") -> Expression:
    """The value at `offset` in the host's argument block."""
    return node("CommandArgument", name=name, type=type, offset=offset, direction=direction)


def kernel_argument(name: str, value: Operand, offset: int = -1, size: int = -1) -> Expression:
    """A value that the host computes and passes to the kernel."""
    _, data, pointer = _operand(value).result_type()
    suffixes = {"Value": "", "PointerGlobal": "*", "PointerLocal": "* local"}
    type = data + suffixes.get(pointer, f"* {pointer}")
    return node("Kernel Argument", value, name=name, type=type, offset=offset, size=size)


def data_flow_tag(tag: int, type: str = "None", register_type: str = "VGPR") -> Expression:
    """A placeholder for a value of the kernel's graph."""
    return node("DataFlowTag", tag=tag, type=type, register_type=register_type)


def positional_argument(slot: int) -> Expression:
    """A placeholder for the argument in this slot."""
    return node("PositionalArgument", slot=slot)


def wave_tile(sizes: Sequence[int], layout: str) -> Expression:
    """The tile that a wavefront holds of a matrix product's operand."""
    size, stride = literal(int(np.prod(sizes)), "UInt32"), literal(1, "UInt32")
    return node("WaveTile", size, stride, rank=len(sizes), sizes=list(sizes), layout=layout)


def export(function: _kernel.Kernel) -> Expression:
    """A kernel of annotated scalars, as an expression with the same bits.

    Its parameters become command arguments, laid out as in a C struct.
    """
    native, f8_mode = _Node.export(function)
    return Expression(native, f8_mode)


def _bytes_of(data: str | bytes) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else memoryview(data).tobytes()


def loads(data: str | bytes, f8_mode: str = "ocp") -> Expression:
    """One expression from YAML. Pass bytes where you can: rocRoller's output is not always UTF-8."""
    return Expression(_Node.from_yaml(_bytes_of(data), f8_mode), _checked_mode(f8_mode))


class ArgumentMetadata(NamedTuple):
    """One argument of a kernel, and its place in the argument block."""

    name: str
    offset: int
    size: int
    expression: Expression


class KernelMetadata(NamedTuple):
    """What rocRoller records of a kernel, with its launch sizes as expressions."""

    name: str
    wavefront_size: int
    workgroup_size: list[int]
    workitem_count: list[Expression]
    dynamic_shared_memory: Expression
    arguments: list[ArgumentMetadata]
    command_arguments: list[Expression]
    graph_expressions: dict[str, Expression]


def load(path: str | os.PathLike[str], f8_mode: str = "ocp") -> Expression | list[KernelMetadata]:
    """The expression in a file, or the kernels of a metadata document or a whole `.s` file."""
    try:
        with open(path, "rb") as file:
            found = _Node.parse_file(file.read(), f8_mode, os.fspath(path))
    except OSError as error:
        raise FileError(f"{os.fspath(path)}: cannot read it: {error.strerror}") from None

    def wrap(native: _Node) -> Expression:
        return Expression(native, f8_mode.lower())

    if isinstance(found, _Node):
        return wrap(found)
    return [
        KernelMetadata(
            name,
            wavefront_size,
            workgroup_size,
            list(map(wrap, counts)),
            wrap(shared_memory),
            [ArgumentMetadata(each, offset, size, wrap(value)) for each, offset, size, value in arguments],
            list(map(wrap, command)),
            {place: wrap(value) for place, value in graph},
        )
        for name, wavefront_size, workgroup_size, counts, shared_memory, arguments, command, graph in found
    ]
