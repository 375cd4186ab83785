# Choosing scales.
#
# A recipe takes the blocks and their largest magnitudes, and gives the scales and the blocks over those.
# `spread` repeats a value of each block for its elements. What a recipe gives for a block that holds a NaN or
# an infinity is discarded.
import nybble as ny

_SCALING_MODES = ("fit", "floor", "rceil", "ceil", "even")


def _default_recipe(blocks, amax, spread, format, scaling_mode, tensor_scale):
    if _has_power_of_two_scales(format):
        if tensor_scale is not None:
            blocks, amax = blocks / tensor_scale, amax / tensor_scale
        exponent = _scale_exponent(amax, format, scaling_mode or "fit")
        return _power_of_two_scale(exponent, format), _over_power_of_two(blocks, exponent, spread, format)

    assert scaling_mode in (None, "fit"), (
        f"the scales of {_label(format)} are not powers of two; leave `scaling_mode` out"
    )
    largest, wide = _element_limits(format)[0], amax.dtype
    ideal = amax / (largest if tensor_scale is None else largest * wide(tensor_scale))
    scale = ny.cast(ideal, format.scale, saturate=True)
    divisor = wide(scale) if tensor_scale is None else wide(scale) * tensor_scale
    return scale, blocks / spread(ny.where(divisor > 0, divisor, ny.inf))


def _fitted_tensor_scale(amax, format):
    """One that puts the largest block scale at the top of its range, if that range is narrow."""
    top = ny.finfo(format.scale).max
    scale = ny.cast(
        amax / (_element_limits(format)[0] * (top if top < 2.0**20 else 1)), ny.f32, saturate=True
    )
    return ny.where(scale > 0, scale, 1)


def _step_carry(format, scaling_mode, fraction_bits):
    """What, added to the bits of a magnitude, carries into its exponent just when the rule steps up."""
    assert scaling_mode in _SCALING_MODES, (
        f'there is no scaling mode "{scaling_mode}"; use one of {_SCALING_MODES}'
    )
    largest, exponent, precision = _element_limits(format)
    one, step = 1 << fraction_bits, 1 << (fraction_bits - precision)
    steps = int(largest * 2.0 ** (precision - exponent))
    rceil = 2 * one - steps * step - 1
    # A tie above the largest element rounds away from it if its code is odd.
    is_odd = (steps if precision > 0 else exponent + ny.finfo(format.element).bias) % 2
    fit = rceil - step // 2 + is_odd
    for name, carry in zip(_SCALING_MODES, (fit, 0, rceil, one - 1, step // 2)):
        if name == scaling_mode:
            return carry


def _scale_exponent(amax, format, scaling_mode):
    """floor(log2(amax)) less the largest element's exponent, plus the rule's step, in the scale's range."""
    scales, top = ny.finfo(format.scale), _element_limits(format)[1]
    width, bias = _mantissa_bits(amax), _exponent_bias(amax)
    bits = _bits(amax)
    if amax.dtype == ny.f32 and scales.min_exponent + top < -126:  # Subnormals have scales of their own.
        bits = ny.where(amax < 2.0**-126, _bits(amax * 2.0**64) - (64 << width), bits)
    carry = _step_carry(format, scaling_mode, width)
    exponent = ((bits + carry) >> width) - bias
    if scaling_mode == "fit":
        # A finite f32 must not round up to 2**128.
        rounds_past_f32 = ((bits + _step_carry(format, "even", width)) >> width) - bias == 128
        if amax.dtype == ny.f64:
            rounds_past_f32 &= amax < 2.0**128
        exponent = ny.where(rounds_past_f32, 127, exponent)
    return _clamped_exponent(exponent - top, format)


def _clamped_exponent(exponent, format):
    scales = ny.finfo(format.scale)
    return ny.clip(exponent, scales.min_exponent, scales.max_exponent)


def _power_of_two_scale(exponent, format):
    code = _unsigned(8 * format.scale.itemsize)(exponent + ny.finfo(format.scale).bias)
    return ny.bitcast(code, format.scale)


def _over_power_of_two(blocks, exponent, spread, format):
    scales = ny.finfo(format.scale)
    greatest = min(scales.max_exponent, 128 - _element_limits(format)[1])
    if blocks.dtype == ny.f64 or (
        scales.min_exponent >= -127 and greatest <= 126
    ):  # The reciprocal is normal.
        return blocks * spread(_power_of_two(-exponent, blocks))
    return blocks / spread(ny.f32(_power_of_two_scale(exponent, format)))
