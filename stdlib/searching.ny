# Finding places by order. As in NumPy and PyTorch, NaN comes after every number.
import nybble as ny

_LONGEST_COUNTED = 256  # Up to here, comparing with every element beats halving.


def searchsorted(ordered, values, side="left"):
    """For each value, how many elements of a sorted vector are below it; with side="right", not above it."""
    assert side in ("left", "right"), f'there is no side "{side}"; use "left" or "right"'
    assert ordered.ndim == 1, f"this searches a vector, not {ordered}; flatten or index it"

    def precedes(element, value):
        if side == "left":
            return ~(element >= value) & ~ny.isnan(element)
        return (element <= value) | ny.isnan(value)

    size = len(ordered)
    if size <= _LONGEST_COUNTED:
        return ny.sum(precedes(ordered, ny.expand_dims(values, -1)), -1)
    # The answer is between `start` and `start + size`.
    start = ny.zeros(values.shape, ny.i64)
    while size > 1:
        middle = start + size // 2
        start = ny.where(precedes(ordered[middle], values), middle, start)
        size -= size // 2
    return start + precedes(ordered[start], values)
