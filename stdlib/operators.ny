# The operators under NumPy's names, to pass as functions or to call on arrays whose library lacks a dtype.


def add(x, y):
    """x + y."""
    return x + y


def subtract(x, y):
    """x - y."""
    return x - y


def multiply(x, y):
    """x * y."""
    return x * y


def divide(x, y):
    """x / y."""
    return x / y


def floor_divide(x, y):
    """x // y."""
    return x // y


def remainder(x, y):
    """x % y."""
    return x % y


def power(x, y):
    """x**y."""
    return x**y


def equal(x, y):
    """x == y."""
    return x == y


def not_equal(x, y):
    """x != y."""
    return x != y


def less(x, y):
    """x < y."""
    return x < y


def less_equal(x, y):
    """x <= y."""
    return x <= y


def greater(x, y):
    """x > y."""
    return x > y


def greater_equal(x, y):
    """x >= y."""
    return x >= y


def bitwise_and(x, y):
    """x & y."""
    return x & y


def bitwise_or(x, y):
    """x | y."""
    return x | y


def bitwise_xor(x, y):
    """x ^ y."""
    return x ^ y


def left_shift(x, y):
    """x << y."""
    return x << y


def right_shift(x, y):
    """x >> y."""
    return x >> y


def negative(x):
    """-x."""
    return -x


def invert(x):
    """~x."""
    return ~x
