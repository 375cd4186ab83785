"""What users attach to a layer: hooks, and the attributes that those read. A packed layer takes them over."""

from typing import Any

from torch import nn

from ._native import Error

_OF_EVERY_MODULE = vars(nn.Module())
_HOOKS = [name for name, value in _OF_EVERY_MODULE.items() if "hook" in name and isinstance(value, dict)]
# The packed layer has its own, or has no use for them.
_REPLACED = {"in_features", "out_features", "weight", "bias", "parametrizations", "_compiled_call_impl"}


def require_replaceable(linear: nn.Module) -> None:
    if "forward" in vars(linear):
        raise Error("its `forward` has been replaced, as offloading does; restore that first")
    for name in "weight", "bias":
        if vars(linear).get(name) is not None and linear._forward_pre_hooks:
            raise Error(
                f"a hook computes its {name}, as those of weight_norm, spectral_norm and prune do; "
                "remove it first, with torch.nn.utils.remove_weight_norm or its like"
            )


def copy_attachments(linear: nn.Module, packed: nn.Module) -> None:
    plain = [name for name in vars(linear) if name not in _OF_EVERY_MODULE]
    for name in *linear._parameters, *linear._buffers, *linear._modules, *plain:
        if name in _REPLACED:
            continue
        if name in dir(packed):
            raise Error(f"it has an attribute `{name}`, and a packed layer needs that name; rename it")
        if name in linear._buffers:
            is_saved = name not in linear._non_persistent_buffers_set
            packed.register_buffer(name, linear._buffers[name], is_saved)
        else:
            setattr(packed, name, getattr(linear, name))

    for name in _HOOKS:
        for key, hook in getattr(linear, name).items():
            if not ("state_dict" in name and _is_of_weight_utility(hook)):
                getattr(packed, name)[key] = hook
    packed._is_full_backward_hook = linear._is_full_backward_hook
    wrapped: dict[int, Any] = packed._load_state_dict_pre_hooks
    for key, hook in wrapped.items():
        if getattr(hook, "with_module", False):  # Then it holds a weak reference to its layer.
            wrapped[key] = type(hook)(hook.hook, packed)


def _is_of_weight_utility(hook: Any) -> bool:
    """Such a hook saves or loads the parts of a dense weight, and stays after the utility is removed."""
    return str(getattr(getattr(hook, "hook", hook), "__module__", "")).startswith("torch.nn.utils.")


def keep_handles_working(linear: nn.Module, packed: nn.Module) -> None:
    """A hook's handle removes it from the very table that it was put in, so the new layer takes those."""
    for name in _HOOKS:
        table = getattr(linear, name)
        table.clear()
        table.update(getattr(packed, name))
        setattr(packed, name, table)
