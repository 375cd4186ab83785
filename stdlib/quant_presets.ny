# Recipes that give other tools' bytes, for blocks that are finite. quant_scales.ny says what a recipe is.
import nybble as ny

_MX_FLOATS = ("mxfp8", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4")


def _preset_recipe(preset, format, rounding):
    presets = (
        ("torchao", _MX_FLOATS + ("nvfp4",), _torchao_nvfp4 if format.tensor_scale else _torchao_mx),
        ("microxcaling", _MX_FLOATS + ("mxint8",), _microxcaling),
        ("ggml", ("mxfp4",), _ggml),
        ("deepseek", ("fp8_1x128", "fp8_128x128"), _deepseek),
    )
    assert rounding is None, "a preset has its own rounding; leave `rounding` out"
    for name, formats, recipe in presets:
        if name == preset:
            assert _label(format) in formats, f'"{preset}" has no {_label(format)}; it has {formats}'
            return recipe
    assert False, f'there is no preset "{preset}"; use one of {[row[0] for row in presets]}'


def _preset_rounding(preset):
    return "nearest_away" if preset in ("microxcaling", "ggml") else None


def _require_mode(scaling_mode, modes):
    assert scaling_mode is None or scaling_mode in modes, (
        f'this preset has no scaling mode "{scaling_mode}" for this format; leave it out'
    )


def _rounded_log2(x):
    """log2 rounded to f32, as these tools take it: a value very near a power of two gives an integer."""
    return ny.f32(ny.log2(ny.f64(x)))


def _logarithmic_floor(amax, format):
    logarithm = ny.maximum(ny.floor(_rounded_log2(amax)), -256)
    return _clamped_exponent(ny.i32(ny.minimum(logarithm, 128)) - _element_limits(format)[1], format)


def _torchao_mx(blocks, amax, spread, format, scaling_mode, tensor_scale):
    _require_mode(scaling_mode, ("floor", "rceil", "ceil", "even"))
    blocks, amax = ny.f32(blocks), ny.f32(amax)
    if scaling_mode == "rceil":
        exponent = _clamped_exponent(
            ny.i32(ny.ceil(_rounded_log2(amax / _element_limits(format)[0]))), format
        )
    else:
        exponent = _scale_exponent(amax, format, scaling_mode or "floor")
    # It avoids the subnormal scale 2**-127, in one way for "rceil" and in another for the rest.
    used = ny.where(exponent == -127, 0 if scaling_mode == "rceil" else -126, exponent)
    return _power_of_two_scale(exponent, format), _over_power_of_two(blocks, used, spread, format)


def _torchao_nvfp4(blocks, amax, spread, format, scaling_mode, tensor_scale):
    _require_mode(scaling_mode, ())
    scale = format.scale(ny.clip(ny.f32(amax) / 6 / tensor_scale, 2.0**-6, 448))
    return scale, ny.f32(blocks) * spread(1 / tensor_scale / ny.f32(scale))


def _microxcaling(blocks, amax, spread, format, scaling_mode, tensor_scale):
    _require_mode(scaling_mode, ("floor",))
    exponent = _logarithmic_floor(ny.f32(amax), format)
    scaled = _over_power_of_two(ny.f32(blocks), exponent, spread, format)
    # It rounds by floor(abs(x) + 0.5) in f32, where the float just under a half also reaches 1.
    _, _, precision = _element_limits(format)
    least = ny.finfo(format.element).smallest_subnormal if format.element.kind == "float" else 2.0**-precision
    scaled = ny.where(ny.abs(scaled) == least * (0.5 - 2.0**-25), 2 * scaled, scaled)
    return _power_of_two_scale(exponent, format), scaled


def _ggml(blocks, amax, spread, format, scaling_mode, tensor_scale):
    _require_mode(scaling_mode, ("floor",))
    exponent = _logarithmic_floor(ny.f32(amax), format)
    scaled = _over_power_of_two(ny.f32(blocks), exponent, spread, format)
    # Its ties go toward zero, as those of the next float down go away from it. It never writes -0.
    lowered = ny.bitcast(_bits(scaled) - 1, ny.f32)
    return _power_of_two_scale(exponent, format), ny.where(ny.abs(scaled) > 0.25, lowered, 0)


def _deepseek(blocks, amax, spread, format, scaling_mode, tensor_scale):
    _require_mode(scaling_mode, ("rceil",))
    scale = ny.maximum(ny.f32(amax), 1e-4) / 448
    if scaling_mode == "rceil":  # Its scale_fmt="ue8m0".
        scale = _power_of_two(ny.i32(ny.ceil(_rounded_log2(scale))), scale)
    return scale, ny.f32(blocks) / spread(scale)
