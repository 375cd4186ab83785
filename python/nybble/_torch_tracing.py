"""Kernels inside torch.compile. Each call becomes one opaque operator, with a key that says which call it is.

torch.compile traces `call` itself, and takes the results of the functions marked constant as they come.
"""

import itertools
import types
import uuid
from collections.abc import Callable
from typing import Any

import torch

from . import _hooks, _native
from ._native import CallError, DType, Error, Tensor
from ._tracing import Abstract, Call, TracedTensor, codes_dtype, flatten, unflatten

# Compiled graphs are cached on disk, where another process's key must not find them.
_PROCESS = uuid.uuid4().hex
_COUNTER = itertools.count()


class _TorchCall(Call):
    kinds: str  # For each leaf: "t" for a tensor, "f" for a float that travels as one, "i" for an integer.
    foreign_dtypes: tuple[DType | None, ...]  # For each result that travels as its codes.

    def leaves(self, tensors: list[Any], integers: list[Any], floats: list[Any]) -> list[Any]:
        sources = {"t": iter(tensors), "i": iter(integers), "f": iter(floats)}
        return [next(sources[kind]) for kind in self.kinds]


_calls: dict[str, _TorchCall] = {}
# torch.compile can guard an object that it reads from here, but not one that a constant function returns.
_structures = types.ModuleType("structures")


def _abstract(tensor: torch.Tensor) -> Abstract:
    dtype, shape = _hooks.element_dtype(tensor.dtype), tuple(tensor.shape)
    if str(tensor.dtype).endswith("_x2"):
        shape = (*shape[:-1], 2 * shape[-1])
    return Abstract(dtype, shape)


def _empty(result: Abstract, device: torch.device) -> tuple[torch.Tensor, DType | None]:
    """The tensor that a direct call would give, or else one of codes and the dtype that they have."""
    dtype, shape = result
    if not _hooks.torch_holds(dtype) or (dtype.bits < 8 and (not shape or shape[-1] % 2 != 0)):
        return _empty(Abstract(codes_dtype(dtype), shape), device)[0], dtype
    name = dtype._numpy_name
    if dtype.bits < 8:
        name, shape = name + "_x2", (*shape[:-1], shape[-1] // 2)
    return torch.empty(shape, dtype=getattr(torch, name), device=device), None


def _known_integers(
    call: _TorchCall, tensors: list[Abstract], integers: list[Any], floats: list[float]
) -> list[int]:
    """Examples of the integers. A symbol is fixed to its value only if the results' types depend on that."""

    def formulas(numbers: list[int]) -> object:
        try:
            return call.formulas(call.leaves(tensors, numbers, floats))[1]
        except Error:
            return None

    known = [each if isinstance(each, int) else int(each.node.hint) for each in integers]
    for i, each in enumerate(integers):
        if not isinstance(each, int) and formulas(known) != formulas(
            [*known[:i], known[i] + 1, *known[i + 1 :]]
        ):
            _fix(each)
    return known


def _fix(symbol: Any) -> None:
    """Reading a symbol's value makes the graph serve only that value."""
    int(symbol)


def _fake(key: str, tensors: list[torch.Tensor], integers: list[Any], floats: list[Any]) -> Any:
    call = _calls[key]
    arrays, examples = [_abstract(each) for each in tensors], [1.0] * len(floats)
    leaves = call.leaves(arrays, _known_integers(call, arrays, integers, examples), examples)
    device = max(
        (each.device for each in tensors), key=lambda each: each.type != "cpu", default=torch.device("cpu")
    )
    made = [_empty(result, device) for result in call.results(leaves, torch.sym_min, torch.sym_max)]
    for each in integers if call.sizes_need_integers else ():
        _fix(each)
    call.foreign_dtypes = tuple(dtype for _, dtype in made)
    return [tensor for tensor, _ in made]


def _run(key: str, tensors: list[torch.Tensor], integers: list[int], floats: list[Any]) -> Any:
    call = _calls[key]
    leaves = call.leaves([each.detach() for each in tensors], integers, [each.item() for each in floats])
    results = []
    for result, foreign in zip(call.run(leaves), call.foreign_dtypes, strict=True):
        if foreign is not None:
            result = Tensor(Tensor(result).copy(), codes_dtype(foreign))
        if not isinstance(result, torch.Tensor):
            result = _native.to_torch(result)
        results.append(result.contiguous())
    return results


torch.library.define(
    "nybble::call", "(str key, Tensor[] tensors, SymInt[] integers, Tensor[] floats) -> Tensor[]"
)
torch.library.impl("nybble::call", "default", _run)
torch.library.register_fake("nybble::call", _fake)

_constant: Callable[[Callable[..., Any]], Callable[..., Any]] = torch.compiler.assume_constant_result


@_constant
def _takes_out(kernel: Any) -> bool:
    return "out" in kernel.parameters


@_constant
def _register(kernel: Any, keywords: tuple[str, ...], tree: Any, kinds: str, *constants: Any) -> str:
    key = f"{kernel.__name__}_{_PROCESS}_{next(_COUNTER)}"
    _calls[key] = _TorchCall(kernel, keywords, tree, constants)
    _calls[key].kinds = kinds
    return key


@_constant
def _publish_structure(key: str) -> None:
    """It is known once the operator has been traced."""
    call = _calls[key]
    setattr(_structures, key, (call.result_tree, tuple(call.result_constants), call.foreign_dtypes))


def _is_leaf(value: object) -> bool:
    if isinstance(value, int):
        return not isinstance(value, bool) and -(2**63) <= value < 2**63
    return isinstance(value, (torch.Tensor, float))


def _assigned(out: Any, result: Any) -> Any:
    if out is None:
        return result
    if isinstance(out, (tuple, list)):
        return tuple([_assigned(*pair) for pair in zip(out, result, strict=True)])
    if out.shape != result.shape or out.dtype != result.dtype:
        raise CallError("`out` must have the dtype and the shape of the result")
    return out.copy_(result)


def call(kernel: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    out = keywords.pop("out") if "out" in keywords and not _takes_out(kernel) else None
    leaves: list[Any] = []
    constants: list[Any] = []
    tree = flatten((arguments, tuple(keywords.values())), _is_leaf, leaves, constants, as_torch=True)
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors]):  # noqa: C419
        raise CallError(_hooks.LOST_GRADIENT)
    kinds = [
        "t" if isinstance(leaf, torch.Tensor) else "i" if isinstance(leaf, int) else "f" for leaf in leaves
    ]
    key = _register(kernel, tuple(keywords), tree, "".join(kinds), *constants)
    results = torch.ops.nybble.call(
        key,
        tensors,
        [leaf for leaf in leaves if isinstance(leaf, int)],
        [torch.ones((), dtype=torch.float64) * leaf for leaf in leaves if isinstance(leaf, float)],
    )
    _publish_structure(key)
    result_tree, result_constants, foreign = getattr(_structures, key)
    held = [
        each if dtype is None else TracedTensor(each, dtype)
        for each, dtype in zip(results, foreign, strict=True)
    ]
    return _assigned(out, unflatten(result_tree, iter(held), result_constants))
