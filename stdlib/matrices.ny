# Triangles, diagonals and norms.
from typing import Any, NamedTuple

import nybble as ny


def _diagonal_numbers(x):
    """For each place of the last two axes, how far it is above the main diagonal. A vector is each row."""
    assert x.ndim > 0, f"{x} has no diagonal; pass a matrix"
    return ny.arange(x.shape[-1]) - ny.arange(x.shape[max(-2, -x.ndim)])[:, None]


def triu(x, k=0):
    """Each matrix with zeros below a diagonal: the main one, or the one k places above it."""
    return _where(_diagonal_numbers(x) >= k, x, x.dtype(0))


def tril(x, k=0):
    """Each matrix with zeros above a diagonal: the main one, or the one k places above it."""
    return _where(_diagonal_numbers(x) <= k, x, x.dtype(0))


def diagonal(x, offset=0, axis1=0, axis2=1):
    """The elements at i on one axis and i + offset on another, on a new last axis in place of those."""
    assert x.ndim > 1, f"{x} has no diagonal; it needs two axes"
    x, offset = ny.moveaxis(x, (axis1, axis2), (-2, -1)), _constant(offset, "the offset")
    row, column = max(-offset, 0), max(offset, 0)
    places = ny.arange(min(x.shape[-2] - row, x.shape[-1] - column))
    return _take(_merged(x, 2), (places + row) * x.shape[-1] + places + column, -1)


def diag(x, k=0):
    """The diagonal of a matrix that is k places above the main one, or the matrix with a vector there."""
    assert x.ndim in (1, 2), f"this takes a vector or a matrix, not {x}; ny.diagonal takes more axes"
    if x.ndim == 2:
        return diagonal(x, k)
    k = _constant(k, "`k`")
    padded = ny.pad(x, (0, abs(k)))
    return _where(_diagonal_numbers(padded) == k, padded[:, None] if k > 0 else padded, x.dtype(0))


def trace(x, offset=0, axis1=0, axis2=1, dtype=None):
    """The sum of a `diagonal`."""
    return ny.sum(diagonal(x, offset, axis1, axis2), -1, dtype)


def _vector_norm(x, order, axes):
    if order == 2:
        return ny.sqrt(ny.sum(x.real * x.real + x.imag * x.imag if _is_complex(x) else x * x, axes))
    sizes = ny.abs(x)
    if order == ny.inf:
        return _largest(sizes, axes)
    if order == -ny.inf:
        return ny.min(sizes, axes)
    if order == 0:
        return sizes.dtype(ny.count_nonzero(sizes, axes))
    return ny.sum(sizes, axes) if order == 1 else ny.sum(sizes**order, axes) ** (1 / order)


def _matrix_norm(x, order, axes):
    assert order in (1, -1, ny.inf, -ny.inf), (
        f'there is no matrix norm of order {order} here; use "fro", 1, -1, inf or -inf'
    )
    sums = ny.sum(ny.abs(x), axes[0 if abs(order) == 1 else 1], keepdims=True)
    return _vector_norm(sums, ny.inf if order > 0 else -ny.inf, axes)


def norm(x, ord=None, axis=None, keepdims=False):
    """NumPy's `linalg.norm`: by default the root of the sum of squares, along these axes or all.

    Along one axis `ord` may be any number. Over two it is "fro", 1, -1, inf or -inf. Integers give f64.
    """
    axes, order = _axes(axis, x.ndim), _constant(ord, "`ord`")
    dtype = _average_dtype(x, None)
    wide = _native(dtype)(x)
    if order is None or (order == "fro" and len(axes) == 2):
        result = _vector_norm(wide, 2, axes)
    elif len(axes) == 2:
        result = _matrix_norm(wide, order, axes)
    else:
        assert len(axes) == 1, f"a norm with an order takes one axis or two, not {len(axes)}; give `axis`"
        assert not isinstance(order, str), f'a vector has no norm "{order}"; give a number'
        result = _vector_norm(wide, order, axes)
    return _kept(result if dtype.kind == "complex" else dtype(result), axes, keepdims)


class _Linalg(NamedTuple):
    norm: Any


linalg = _Linalg(norm)

_method_diagonal, _method_trace = diagonal, trace
