"""A packed layer's `weight`: a copy that refuses writes, since they would never reach the layer."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from ._native import CallError

_LOST_WRITE = (
    "a packed layer's `weight` is a decoded copy, so writing to it would not change the layer; change a "
    ".clone(), and make a new layer of that with ny.torch.Linear.from_quantized(ny.quantize(...))"
)


class DecodedWeight(torch.Tensor):
    """Its views and its `.data` refuse writes too. Whatever is computed from it is a plain tensor."""

    _refuses_writes = True  # For `out=`, which PyTorch does not see.

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        guarded = [each for each in _leaves([args, list(kwargs.values())]) if isinstance(each, cls)]
        if func == _SET_DATA and guarded and guarded[0] is args[0]:
            raise CallError(_LOST_WRITE)
        with torch._C.DisableTorchFunctionSubclass():
            versions = [each._version for each in guarded]
            result = func(*args, **kwargs)
            if versions != [each._version for each in guarded]:
                raise CallError(_LOST_WRITE)
            return _guarding_views(result, guarded)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_is_param":  # The mark of nn.Parameter(...), whose result is another layer's own weight.
            name, value = "__class__", nn.Parameter
        super().__setattr__(name, value)

    def __format__(self, spec: str) -> str:
        return format(self.as_subclass(torch.Tensor), spec)

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return copy.deepcopy(self.as_subclass(torch.Tensor), memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]


_is_alias = vars(torch._C)["_is_alias_of"]
_SET_DATA = vars(torch._C.TensorBase)["data"].__set__


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for each in value:
            yield from _leaves(each)
    else:
        yield value


def _guarding_views(result: Any, guarded: list[DecodedWeight]) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_guarding_views(each, guarded) for each in result)
    if isinstance(result, np.ndarray) and guarded and not result.flags.owndata:
        result.flags.writeable = False
    is_view = type(result) is torch.Tensor and any(_is_alias(result, each) for each in guarded)
    return _counting_writes(result).as_subclass(DecodedWeight) if is_view else result


def _counting_writes(view: torch.Tensor) -> torch.Tensor:
    """In inference mode, a view as another dtype keeps no count."""
    if not view.is_inference():
        return view
    with torch.inference_mode(False):
        blank = torch.empty(0, dtype=view.dtype, device=view.device)
        return blank.set_(view.untyped_storage(), view.storage_offset(), view.shape, view.stride())
