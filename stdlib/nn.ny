# Activations and normalisations. Each computes in f32 or f64, and rounds to its argument's dtype once.
import nybble as ny

# The exponent of 2 in tanh-gelu's logistic form is x (_GELU_LINEAR + _GELU_CUBIC x^2).
_GELU_LINEAR = -2.302208198144325  # -sqrt(8 / pi) / ln(2)
_GELU_CUBIC = -0.1029432395800235  # 0.044715 times that.


def _softmax_terms(shifted):
    """e^shifted * 2^64, for shifted <= 0.

    The factor keeps every term that matters normal, so one power of two is enough; at the clamp that power
    is exactly 0. ln(2) needs no second part, whose effect is far below the rounding of `shifted` itself.
    """
    v = ny.maximum(shifted, -(_exponent_bias(shifted) + 64) / _LOG2_E)
    n, power = _nearest_power(v, _LOG2_E, 64)
    return _exp_near_zero(ny.fma(n, -1 / _LOG2_E, v), _EXP) * power


def softmax(x, axis=-1):
    """exp(x) / sum(exp(x)) along an axis, without overflow. An element of -inf gives exactly 0."""
    v = _widened(x)
    terms = _softmax_terms(v - ny.max(v, axis=axis, keepdims=True))
    return _narrowed(terms * (1 / ny.sum(terms, axis=axis, keepdims=True)), x.dtype)


def log_softmax(x, axis=-1):
    """log(softmax(x)) along an axis, finite even where the softmax underflows."""
    v = _widened(x)
    shifted = v - ny.max(v, axis=axis, keepdims=True)
    total = ny.sum(_softmax_terms(shifted), axis=axis, keepdims=True)
    return _narrowed(shifted - ny.log(total * 2.0**-64), x.dtype)


def logsumexp(x, axis=None, keepdims=False):
    """log(sum(exp(x))) along these axes or all, without overflow. An empty axis gives -inf."""
    v = _widened(x)
    axes = _axes(axis, x.ndim)
    top = _reduce_axes("max", v, axes)
    total = ny.sum(_softmax_terms(v - ny.expand_dims(top, axes)), axes)
    result = ny.where(ny.isfinite(top), top + ny.log(total * 2.0**-64), top)
    return _kept(_narrowed(result, x.dtype), axes, keepdims)


def _normalized(v, weight, bias, eps):
    y = v * ny.rsqrt(ny.mean(v * v, axis=-1, keepdims=True) + eps)
    if weight is None:
        if bias is None:
            return y
        return y + bias
    if bias is None:
        return y * weight
    return ny.fma(y, weight, bias)


def layer_norm(x, weight=None, bias=None, eps=1e-5):
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias along the last axis, in x's dtype."""
    v = _widened(x)
    return _narrowed(_normalized(v - ny.mean(v, axis=-1, keepdims=True), weight, bias, eps), x.dtype)


def rms_norm(x, weight=None, eps=1e-6):
    """x / sqrt(mean(x * x) + eps) * weight along the last axis, in x's dtype."""
    return _narrowed(_normalized(_widened(x), weight, None, eps), x.dtype)


def relu(x):
    """maximum(x, 0). NaN stays NaN."""
    return ny.maximum(x, x.dtype(0))


def silu(x):
    """x * sigmoid(x)."""
    v = _widened(x)
    v = ny.maximum(v, _pick(v, (-89.0, -710.0)))  # Here the denominator is infinite, so -inf too gives -0.
    return _narrowed(v / _logistic_denominator(v, 0), x.dtype)


def _gelu_tanh(x):
    """x (1 + tanh(u)) / 2 is x / (1 + e^(-2 u)), which is shorter and does not cancel for negative x."""
    v = ny.maximum(x, _pick(x, (-10.06, -21.16)))  # Here the power of two is infinite.
    bounded = ny.minimum(v, 8.0)
    slope = ny.fma(bounded * bounded, _GELU_CUBIC, _GELU_LINEAR)
    n, power = _nearest_power(bounded, slope, 0)
    return v / ny.fma(_exp_near_zero(ny.fma(bounded, slope, -n), _EXP2), power, 1.0)


def _gelu_erf(x):
    """From a Phi(-a) for a = |x|, since 1 + erf(x / sqrt(2)) would cancel for negative x."""
    a = ny.minimum(ny.abs(x), _pick(x, (15.0, 39.0)))
    ratio = a / (a + 4)
    square, lost = _two_product(a, -0.5 * a)
    factor = ratio * _polynomial(1 - ratio, _NORMAL_TAIL)
    tail = ny.fma(factor, lost, factor) * ny.exp(square)
    return ny.where(x < 0, -tail, x - tail)


def gelu(x, approximate="none"):
    """x times the normal distribution function of x, or with approximate="tanh" its usual estimate."""
    assert approximate == "none" or approximate == "tanh", 'approximate must be "none" or "tanh"'
    if approximate == "tanh":
        return _narrowed(_gelu_tanh(_widened(x)), x.dtype)
    return _narrowed(_gelu_erf(_widened(x)), x.dtype)
