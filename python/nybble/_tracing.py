"""What torch.compile and jax.jit share: a call taken apart into arrays and the rest, and its result's types.

torch.compile traces `flatten`, `unflatten` and the classes above them, so they keep to plain Python.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _kernel, _native
from ._native import CallError, DType, Quantized, Tensor


class TracedQuantized:
    """A `Quantized` whose parts belong to a trace. Kernels take it, there and afterwards."""

    def __init__(self, *parts: Any) -> None:
        self.extent, self.qdata, self.scale, self.per_tensor_scale, self.format, self.layout = parts

    @property
    def _parts(self) -> tuple[Any, ...]:
        return self.extent, self.qdata, self.scale, self.per_tensor_scale, self.format, self.layout

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self.extent.shape[:-1])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Any:
        return _kernel.library_kernel("_quantized_property_T")(self)

    def dequantize(self, dtype: object = "f32") -> Any:
        return _kernel.library_kernel("dequantize")(self, dtype)

    def __len__(self) -> int:
        return len(self.extent)

    def __matmul__(self, other: object) -> Any:
        return _kernel.library_kernel("matmul")(self, other)

    def __rmatmul__(self, other: object) -> Any:
        return _kernel.library_kernel("matmul")(other, self)

    def concrete(self) -> Quantized:
        """The `Quantized` itself, once the trace has run."""
        return _native.quantized_of(*self._parts)


class TracedTensor:
    """A tensor of a dtype that the tracing framework lacks, as its codes."""

    def __init__(self, codes: Any, dtype: DType) -> None:
        self.codes, self.dtype = codes, dtype

    @property
    def _parts(self) -> tuple[Any, ...]:
        return self.codes, self.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self.codes.shape)

    def concrete(self) -> Tensor:
        """The `ny.Tensor` itself, once the trace has run."""
        return Tensor(self.codes, self.dtype)


# None for an array, an index for a constant, or the index of a class and the trees of its parts.
Tree = Any


def flatten(
    value: Any,
    is_leaf: Callable[[Any], bool],
    leaves: list[Any],
    constants: list[Any],
    as_torch: bool = False,
) -> Tree:
    if is_leaf(value):
        leaves.append(value)
        return None
    if isinstance(value, Quantized):
        kind: Any = TracedQuantized
        parts = value._torch_parts if as_torch else value._parts
    elif isinstance(value, (TracedQuantized, TracedTensor)):
        kind, parts = type(value), value._parts
    elif isinstance(value, (tuple, list)):
        kind, parts = type(value) if hasattr(value, "_fields") else tuple, tuple(value)
    else:
        constants.append(value)
        return len(constants) - 1
    constants.append(kind)
    return len(constants) - 1, tuple([flatten(part, is_leaf, leaves, constants, as_torch) for part in parts])


def unflatten(tree: Tree, leaves: Iterator[Any], constants: Sequence[Any]) -> Any:
    if tree is None:
        return next(leaves)
    if isinstance(tree, int):
        return constants[tree]
    kind, parts = constants[tree[0]], [unflatten(part, leaves, constants) for part in tree[1]]
    return tuple(parts) if kind is tuple else kind(*parts)


class Abstract(NamedTuple):
    """An array without its data. A size may be one of the framework's symbols."""

    dtype: DType
    shape: tuple[Any, ...]


def codes_dtype(dtype: DType) -> DType:
    return _native.parse_dtype(f"u{8 * dtype.itemsize}")


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray | np.generic) or hasattr(value, "__dlpack__")


class Call:
    """One call of a kernel in a trace, less its arrays. `tree` is that of (arguments, keywords' values)."""

    def __init__(self, kernel: Any, keywords: tuple[str, ...], tree: Tree, constants: Sequence[Any]) -> None:
        self.kernel, self._keywords, self._tree, self._constants = kernel, keywords, tree, constants
        self.result_tree: Tree = None
        self.result_constants: list[Any] = []
        self.sizes_need_integers = False

    def run(self, leaves: Sequence[Any]) -> list[Any]:
        arguments, values = self._arguments(leaves)
        results: list[Any] = []
        flatten(
            self.kernel(*arguments, **dict(zip(self._keywords, values, strict=True))), is_tensor, results, []
        )
        return results

    def formulas(self, leaves: Sequence[Any], with_integers: bool = False) -> tuple[Any, list[list[str]]]:
        """The result with empty tensors, and their sizes as text."""
        arguments, values = self._arguments([_stand_in(leaf) for leaf in leaves])
        passed = [_spelled(each, f"arguments[{i}]", with_integers) for i, each in enumerate(arguments)]
        for i, keyword in enumerate(self._keywords):
            if not keyword.isidentifier():
                raise CallError(f"{self.kernel.__name__}(): the keyword {keyword!r} is not a name")
            passed.append(f"{keyword}={_spelled(values[i], f'values[{i}]', with_integers)}")
        return _native.outline(caller(", ".join(passed)), self.kernel, arguments, values)

    def results(self, leaves: Sequence[Any], least: Any = min, greatest: Any = max) -> list[Abstract]:
        """The types of the results, for leaves that are numbers or `Abstract`. It also finds their tree."""
        result, sizes = self.formulas(leaves)
        tensors: list[Tensor] = []
        self.result_constants = []
        self.result_tree = flatten(result, is_tensor, tensors, self.result_constants)
        arguments, values = self._arguments(leaves)
        names = {"arguments": arguments, "values": values, "min": least, "max": greatest, "__builtins__": {}}
        shapes = _evaluated(sizes, names)
        if shapes is None:  # A size such as that of x[:n] has a formula once n is a literal.
            self.sizes_need_integers = True
            shapes = _evaluated(self.formulas(leaves, with_integers=True)[1], names)
        if shapes is None:
            raise CallError(
                f"{self.kernel.__name__}(): a result's size depends on the data, so it cannot be traced"
            )
        return [Abstract(tensor.dtype, shapes.pop(0) if tensor.ndim else ()) for tensor in tensors]

    def _arguments(self, leaves: Sequence[Any]) -> Any:
        return unflatten(self._tree, iter(leaves), self._constants)


def _evaluated(sizes: list[list[str]], names: dict[str, Any]) -> list[tuple[Any, ...]] | None:
    """The shapes of those that are not scalars. None if a size is no formula of the arguments' sizes."""
    try:
        return [tuple(eval(size, names) for size in shape) for shape in sizes if shape]
    except (NameError, SyntaxError):
        return None


def _stand_in(leaf: Any) -> Any:
    """Its data is never read, and of a symbolic size it matters only that it is not 1."""
    if not isinstance(leaf, Abstract):
        return leaf
    shape = [size if isinstance(size, int) else 2 for size in leaf.shape]
    return Tensor(
        np.broadcast_to(np.zeros((), "c16" if leaf.dtype.itemsize > 8 else f"u{leaf.dtype.itemsize}"), shape),
        leaf.dtype,
    )


def _spelled(value: Any, path: str, with_integers: bool) -> str:
    if with_integers and type(value) is tuple:
        return f"({''.join(_spelled(each, f'{path}[{i}]', True) + ', ' for i, each in enumerate(value))})"
    return str(value) if with_integers and type(value) is int else path


@functools.lru_cache(maxsize=256)
def caller(passed: str) -> Any:
    """A kernel that calls another. Its parameters are bare, so sizes read as `arguments[0].shape[1]`."""
    source = f"import nybble as ny\ndef call(f, arguments, values):\n    return f({passed})"
    return _kernel.compile(source, "<trace>").call
