# Assigning through tensors of indices.


def _assign_in_turn(x, index, varies, count, values):
    """x after one write for each position, so that of two with the same index the later stays, as in NumPy."""
    for turn in range(count):
        place = [item[turn] if is_tensor else item for item, is_tensor in zip(index, varies)]
        x[place] = values[turn] if values.ndim > 0 else values
    return x
