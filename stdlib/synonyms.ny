# NumPy's other names for functions of the library.
import nybble as ny


def absolute(x):
    """`abs`."""
    return ny.abs(x)


def mod(x, y):
    """x % y."""
    return x % y


def amax(x, axis=None, keepdims=False):
    """`max`."""
    return ny.max(x, axis, keepdims)


def amin(x, axis=None, keepdims=False):
    """`min`."""
    return ny.min(x, axis, keepdims)


def concat(tensors, axis=0):
    """`concatenate`."""
    return ny.concatenate(tensors, axis)


def asarray(items, dtype=None):
    """`array`. Tensors are values, so no copy is made."""
    return ny.array(items, dtype)
