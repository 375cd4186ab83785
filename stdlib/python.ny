# Python's built-in functions, as `_python_NAME`, and its `math` module, as `_math_NAME`.
import nybble as ny


def _python_abs(x):
    return ny.maximum(x, -x) if isinstance(x, int) else ny.abs(x)


def _chosen(values, of_integers, is_better):
    items = tuple(values[0]) if len(values) == 1 else values
    assert len(items) > 0, "an empty sequence has no extreme; give at least one value"
    best = items[0]
    for item in items[1:]:
        if isinstance(best, int) and isinstance(item, int):
            best = of_integers(best, item)  # A size stays a size.
        else:
            assert item.ndim == 0 and best.ndim == 0, (
                "`min` and `max` take scalars; use ny.minimum or ny.maximum"
            )
            best = ny.where(is_better(item, best), item, best)
    return best


def _python_min(*values):
    return _chosen(values, ny.minimum, ny.less)


def _python_max(*values):
    return _chosen(values, ny.maximum, ny.greater)


def _python_sum(items, start=0):
    for item in items:
        start = start + item
    return start


def _python_any(items):
    for item in items:
        if item:
            return True
    return False


def _python_all(items):
    for item in items:
        if not item:
            return False
    return True


def _python_zip(*sequences, strict=False):
    sequences = [tuple(items) for items in sequences]
    lengths = [len(items) for items in sequences] or (0,)
    assert not strict or min(lengths) == max(lengths), f"the lengths {lengths} differ; drop `strict`"
    return [[items[i] for items in sequences] for i in range(min(lengths))]


def _python_enumerate(items, start=0):
    items = tuple(items)
    return [(start + i, items[i]) for i in range(len(items))]


def _python_reversed(items):
    return items[::-1]


def _python_map(function, *sequences):
    return [function(*items) for items in zip(*sequences)]


def _python_divmod(x, y):
    return x // y, x % y


def _python_round(x):
    return int(ny.rint(x))


def _math_floor(x):
    return int(ny.floor(x))


def _math_ceil(x):
    return int(ny.ceil(x))


def _math_trunc(x):
    return int(x)


def _math_prod(items, *, start=1):
    for item in items:
        start = start * item
    return start


_python_pow = ny.power

_math_e, _math_inf, _math_nan, _math_pi, _math_tau = ny.e, ny.inf, ny.nan, ny.pi, 2 * ny.pi
_math_sqrt, _math_exp, _math_expm1, _math_pow = ny.sqrt, ny.exp, ny.expm1, ny.pow
_math_log, _math_log2, _math_log1p, _math_erf = ny.log, ny.log2, ny.log1p, ny.erf
_math_log10 = ny.log10
_math_sin, _math_cos, _math_tanh, _math_hypot = ny.sin, ny.cos, ny.tanh, ny.hypot
_math_fabs, _math_fmod, _math_copysign, _math_ldexp = ny.abs, ny.fmod, ny.copysign, ny.ldexp
_math_isnan, _math_isinf, _math_isfinite = ny.isnan, ny.isinf, ny.isfinite
