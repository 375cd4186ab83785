"""Layers and gradients for PyTorch. docs/frameworks.md has the rules."""

import fnmatch
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import torch
from torch import nn

from ._kernel import compile, library_kernel
from ._native import CallError, Error, Quantized, Tensor, checkpoint
from ._native import to_torch as _to_torch
from ._torch_attachments import copy_attachments, keep_handles_working, require_replaceable
from ._torch_decoded import DecodedWeight
from ._tracing import codes_dtype

__all__ = ["Linear", "differentiable", "fake_quantize", "quantize_model"]

_Model = TypeVar("_Model", bound=nn.Module)

# A layer passes its buffers to each call, so it holds no view that moving or loading them could leave stale.
_LAYER = compile(
    """
import nybble as ny


def described(format):
    return ny.block_format(format) if isinstance(format, str) else ny.block_format(*format)


def typed(qdata, scale, format):
    element = format.element
    return ny.bitcast(qdata, element) if element.bits > 8 else qdata, ny.bitcast(scale, format.scale)


def repacked(qdata, scale, tensor_scale, format, rows, depth):
    format = described(format)
    q = ny.repack(ny.Quantized(*typed(qdata, scale, format), format, tensor_scale, (rows, depth)))
    return q.qdata, q.scale


def weights(qdata, scale, tensor_scale, format, rows, depth):
    # The zeros give only the type, and are never computed.
    format = described(format)
    qdata, scale = typed(qdata, scale, format)
    blank = ny.repack(ny.quantize(ny.zeros((rows, depth), ny.f32), format))
    return blank._replace(qdata=qdata, scale=scale, per_tensor_scale=tensor_scale)


def forward(x, bias, qdata, scale, tensor_scale, format, rows):
    return ny.linear(x, weights(qdata, scale, tensor_scale, format, rows, x.shape[-1]), bias, x.dtype)


def input_gradient(gradient, qdata, scale, tensor_scale, format, depth):
    w = weights(qdata, scale, tensor_scale, format, gradient.shape[-1], depth)
    return ny.matmul(gradient, w, dtype=gradient.dtype)
""",
    "<ny.torch>",
)
_forward, _input_gradient = _LAYER.forward, _LAYER.input_gradient
_rows_of = library_kernel("_rows_of")
_quantize, _dequantize, _fake_quantize = map(library_kernel, ("quantize", "dequantize", "fake_quantize"))

_BUFFERS = ("qdata", "scale", "per_tensor_scale")
_INTEGERS = {2: torch.int16, 4: torch.int32}


def differentiable(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """Joins a kernel and its backward kernel into a function that autograd and torch.compile both follow.

    `backward(gradient, *arguments)` gives a gradient, or None, for each argument from the first on. If
    `forward` gives a tuple, `gradient` is one too. Keywords go to both, and have no gradient.
    """

    class Joined(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, keywords: dict[str, Any], *arguments: Any) -> Any:
            context.save_for_backward(
                *[each if isinstance(each, torch.Tensor) else None for each in arguments]
            )
            context.others = [None if isinstance(each, torch.Tensor) else each for each in arguments]
            context.keywords = keywords
            result = forward(*arguments, **keywords)
            if not all([isinstance(each, torch.Tensor) for each in _as_tuple(result)]):  # noqa: C419
                raise CallError(
                    "only torch tensors can carry a gradient, and the kernel gives something else"
                )
            context.gives_tuple = isinstance(result, tuple)
            return result

        @staticmethod
        def backward(context: Any, *gradients: Any) -> Any:
            pairs = zip(context.saved_tensors, context.others, strict=True)
            arguments = [other if tensor is None else tensor for tensor, other in pairs]
            gradient = gradients if context.gives_tuple else gradients[0]
            found = _as_tuple(backward(gradient, *arguments, **context.keywords))
            if any(context.needs_input_grad[1 + len(found) :]):
                raise CallError("the backward kernel gives nothing for an argument that requires a gradient")
            return (None, *found, *[None] * (len(arguments) - len(found)))

    def call(*arguments: Any, **keywords: Any) -> Any:
        # Autograd sees only the tensors that are arguments themselves, and would lose the rest silently.
        nested = [each for each in arguments if not isinstance(each, torch.Tensor)]
        if torch.is_grad_enabled() and _requires_gradient([nested, list(keywords.values())]):
            raise CallError("a tensor that requires a gradient must be passed by position, outside any tuple")
        return Joined.apply(keywords, *arguments)

    return call


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _requires_gradient(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return any([_requires_gradient(each) for each in value])  # noqa: C419
    return isinstance(value, torch.Tensor) and value.requires_grad


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, format: Any, options: dict[str, Any]) -> Any:
        return _fake_quantize(x, format, **options)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        return gradient, None, None


def fake_quantize(x: torch.Tensor, format: Any, **options: Any) -> torch.Tensor:
    """`ny.fake_quantize`, with its keywords. The gradient passes straight through, as if it gave `x`."""
    if torch.is_grad_enabled() and _requires_gradient(list(options.values())):
        raise CallError("only `x` gets a gradient; detach the tensor scale")
    result: torch.Tensor = _StraightThrough.apply(x, format, options)
    return result


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, bias: Any, format: Any, rows: int, *buffers: Any) -> Any:
        context.save_for_backward(*buffers)
        context.format, context.depth = format, x.shape[-1]
        return _forward(x, bias, *buffers, format, rows)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        for_x = for_bias = None
        if context.needs_input_grad[0]:
            for_x = _input_gradient(gradient, *context.saved_tensors, context.format, context.depth)
        if context.needs_input_grad[1]:
            for_bias = gradient.reshape(-1, gradient.shape[-1]).sum(0)
        return for_x, for_bias, None, None, None, None, None


def _buffer(part: Any, device: Any = None) -> torch.Tensor:
    """Bytes for what is narrow or that torch lacks, which every device and file can hold."""
    tensor = Tensor(part) if not isinstance(part, torch.Tensor) else None
    if tensor is not None:
        part = _to_torch(tensor.copy())
        if not isinstance(part, torch.Tensor):
            part = _to_torch(Tensor(part, codes_dtype(tensor.dtype)))
    held: torch.Tensor = part.view(torch.uint8) if part.element_size() == 1 else part
    return held.to(device or held.device, copy=True, memory_format=torch.contiguous_format)


class Linear(nn.Module):
    """`nn.Linear` with frozen weights that stay packed. Gradients reach the input and the bias."""

    qdata: torch.Tensor
    scale: torch.Tensor
    per_tensor_scale: torch.Tensor | None
    bias: nn.Parameter | None
    _version = 2  # Of the `state_dict`. The first had no attachments.

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        format: Any = "mxfp4",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """A layer of zeros, to load a `state_dict` into."""
        super().__init__()
        zeros = torch.zeros((), device="cpu").expand(out_features, in_features)
        biases = torch.zeros(out_features, device=device, dtype=dtype) if bias else None
        self._hold(_quantize(zeros, format), biases, device or torch.get_default_device(), dtype)

    @classmethod
    def from_quantized(
        cls, weights: Quantized, bias: torch.Tensor | None = None, dtype: torch.dtype | None = None
    ) -> "Linear":
        """With a copy of [out_features, in_features] weights, such as `ny.checkpoint.load` gives."""
        layer = cls.__new__(cls)
        nn.Module.__init__(layer)
        layer._hold(weights, bias, None, dtype)
        return layer

    @classmethod
    def from_linear(cls, linear: nn.Linear, format: Any = "mxfp4", **options: Any) -> "Linear":
        """Quantises a layer, and shares its bias and its hooks. The keywords are those of `ny.quantize`."""
        require_replaceable(linear)
        weights = _quantize(linear.weight.detach(), format, **options)
        layer = cls.from_quantized(weights, linear.bias, linear.weight.dtype).train(linear.training)
        copy_attachments(linear, layer)
        return layer

    def _hold(self, weights: Quantized, bias: Any, device: Any, dtype: torch.dtype | None) -> None:
        if (
            not isinstance(weights, Quantized)
            or weights.ndim != 2
            or weights.axis != -1
            or weights.is_repacked
        ):
            raise Error("a layer needs a Quantized matrix, not repacked, with blocks along its last axis")
        self.out_features, self.in_features = weights.shape
        self.format = checkpoint.format_spelling(weights.format)
        # A plain tuple pickles, where the class of a format's record would not.
        self._format = weights.format if isinstance(weights.format, str) else tuple(weights.format)
        self._dtype = dtype or torch.get_default_dtype()
        tensor_scale = weights.per_tensor_scale
        parts = *self._repacked(weights.qdata, weights.scale, tensor_scale), tensor_scale
        for name, part in zip(_BUFFERS, parts, strict=True):
            self.register_buffer(name, None if part is None else _buffer(part, device))
        self.register_parameter("bias", bias if isinstance(bias, nn.Parameter | None) else nn.Parameter(bias))

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.shape[-1] != self.in_features:
            raise CallError(
                f"the input has {input.shape[-1]} features, and the layer takes {self.in_features}"
            )
        # Reading a buffer as an attribute takes a good part of the time of a small product.
        buffers, bias = self._buffers, self._parameters["bias"]
        parts = buffers["qdata"], buffers["scale"], buffers["per_tensor_scale"]
        is_tracked = torch.is_grad_enabled() and (
            input.requires_grad or (bias is not None and bias.requires_grad)
        )
        result: torch.Tensor = (
            _PackedProduct.apply(input, bias, self._format, self.out_features, *parts)
            if is_tracked
            else _forward(input, bias, *parts, self._format, self.out_features)
        )
        return result

    def _repacked(self, qdata: Any, scale: Any, tensor_scale: Any) -> list[torch.Tensor]:
        shape = self.out_features, self.in_features
        return [_buffer(part) for part in _LAYER.repacked(qdata, scale, tensor_scale, self._format, *shape)]

    def _weights(self) -> Any:
        parts = self.qdata, self.scale, self.per_tensor_scale
        return _LAYER.weights(*parts, self._format, self.out_features, self.in_features)

    def _portable(self) -> dict[str, torch.Tensor]:
        """The buffers are repacked, in a layout that a later release may not read. These are not."""
        return dict(zip(_BUFFERS, map(_buffer, _rows_of(self._weights())), strict=False))

    @property
    def quantized(self) -> Quantized:
        """A copy of the weights."""
        held = self._weights()
        qdata, scale = _rows_of(held)
        return Quantized(qdata, scale, held.format, held.per_tensor_scale, held.shape)

    @property
    def weight(self) -> torch.Tensor:
        """The weights, decoded anew, for code that reads a layer's `weight` in place of calling it."""
        if torch.compiler.is_compiling():
            return self._decoded()
        with torch.inference_mode(False):  # In that mode, the tensor would keep no count of its writes.
            return self._decoded().as_subclass(DecodedWeight)

    def _decoded(self) -> torch.Tensor:
        decoded: torch.Tensor = _dequantize(self._weights(), self._dtype)
        return decoded

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}, format={self.format}"

    def get_extra_state(self) -> torch.Tensor:
        """The format's name, as a tensor, since safetensors holds nothing else."""
        return torch.tensor(list(self.format.encode()), dtype=torch.uint8, device="cpu")

    def set_extra_state(self, state: torch.Tensor) -> None:
        """`_load_from_state_dict` has checked it."""

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *rest: Any) -> None:
        # Two formats can have buffers of the same shapes.
        saved = state.get(prefix + "_extra_state")
        if saved is not None and (format := bytes(saved.tolist()).decode(errors="replace")) != self.format:
            raise Error(
                f"the weights of '{prefix[:-1]}' were saved in {format}, and the layer is {self.format}"
            )
        keys = [prefix + name for name in _BUFFERS]
        if keys[0] in state or keys[1] in state:
            parts = [state.get(key) for key in keys]
            if parts[0] is None or parts[1] is None:
                raise Error(f"the weights of '{prefix[:-1]}' need both qdata and scale")
            if metadata.get("version", 1) < 2:
                state.update(self._attached_state(prefix) | state)  # In place, for the submodules to see.
            try:
                state = {**state, **dict(zip(keys, self._repacked(*parts), strict=False))}
            except CallError as error:
                raise Error(f"the weights of '{prefix[:-1]}' do not fit the layer: {error}") from None
        super()._load_from_state_dict(state, prefix, metadata, *rest)

    def _attached_state(self, prefix: str) -> dict[str, Any]:
        own = {prefix + name for name in (*_BUFFERS, "bias", "_extra_state")}
        state: dict[str, Any] = {}
        super()._save_to_state_dict(state, prefix, True)
        for name, child in self.named_children():
            child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=True)
        return {key: value for key, value in state.items() if key not in own}

    def _save_to_state_dict(self, state: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        state.update({prefix + name: part for name, part in self._portable().items()})

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return state | {"_buffers": self._buffers | self._portable()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self.qdata, self.scale = self._repacked(self.qdata, self.scale, self.per_tensor_scale)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> "Linear":
        """`.to(torch.bfloat16)` and its kin must move the scales without rounding them."""
        floats = {
            name: each
            for name, each in self._buffers.items()
            if each is not None and each.is_floating_point()
        }
        self._buffers.update(
            {name: each.view(_INTEGERS[each.element_size()]) for name, each in floats.items()}
        )
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._buffers.update(
                {name: getattr(self, name).view(each.dtype) for name, each in floats.items()}
            )
        self._dtype = fn(torch.empty(0, dtype=self._dtype, device=self.qdata.device)).dtype
        return self


def quantize_model(
    model: _Model,
    format: Any,
    *,
    include: str | Iterable[str] = "*",
    exclude: str | Iterable[str] = (),
    **options: Any,
) -> _Model | Linear:
    """Replaces each `nn.Linear` of the model with a packed `Linear`, in place, and returns the model.

    The patterns match a layer's name as in `ny.checkpoint.convert`. Other keywords go to `ny.quantize`.
    """
    if type(model) is nn.Linear:
        alone = Linear.from_linear(cast(nn.Linear, model), format, **options)
        keep_handles_working(model, alone)
        return alone
    included, excluded = ([each] if isinstance(each, str) else list(each) for each in (include, exclude))
    # A subclass may compute something else, or have its weight read by its parent.
    chosen = {
        name: layer
        for name, layer in model.named_modules(remove_duplicate=False)
        if type(layer) is nn.Linear and _matches(name, included) and not _matches(name, excluded)
    }
    if not chosen:
        raise Error("the model has no nn.Linear layer that the patterns choose")
    # All are made first, so that a failure leaves the model as it was.
    packed: dict[nn.Linear, Linear] = {}
    for name, layer in chosen.items():
        try:
            if layer not in packed:
                packed[layer] = Linear.from_linear(layer, format, **options)
        except Error as error:
            raise type(error)(f"the layer '{name}' cannot be packed: {error}") from None
    for name, layer in chosen.items():
        keep_handles_working(layer, packed[layer])
        model.set_submodule(name, packed[layer])
    return model


def _matches(name: str, patterns: list[str]) -> bool:
    forms = ("{}", "{}.*", "*.{}", "*.{}.*")
    return any(
        fnmatch.fnmatchcase(name + ".weight", form.format(each)) for each in patterns for form in forms
    )
