"""What a cast means, as a search among a format's values.

The arithmetic is in long doubles, whose 64 bits hold every f64 and every integer, so it is exact.
"""

from dataclasses import dataclass

import numpy as np

import nybble as ny

assert np.finfo(np.longdouble).nmant >= 63

MODES = ("nearest_even", "nearest_away", "toward_zero", "up", "down", "odd")


def rounds_away(mode, fraction, is_odd, is_negative, random=None):
    """Whether a magnitude moves up, from the given fraction of the way between two neighbours."""
    if mode == "stochastic":
        return np.floor(fraction * 2**32) + random >= 2**32
    return (fraction > 0) & {
        "nearest_even": (fraction > 0.5) | ((fraction == 0.5) & is_odd),
        "nearest_away": fraction >= 0.5,
        "toward_zero": False,
        "up": ~is_negative,
        "down": is_negative,
        "odd": ~is_odd,
    }[mode]


@dataclass(frozen=True)
class Float:
    name: str
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: str = "ieee"
    signed: bool = True
    has_zero: bool = True

    @property
    def dtype(self):
        return ny.dtype(self.name)

    @property
    def sign_bit(self):
        return 1 << (self.exponent_bits + self.mantissa_bits)

    @property
    def bits(self):
        return self.exponent_bits + self.mantissa_bits + self.signed

    @property
    def storage(self):
        return np.min_scalar_type(2**self.bits - 1)

    @property
    def largest(self):
        return self.sign_bit - 1 - {"ieee": 1 << self.mantissa_bits, "fn": 1}.get(self.specials, 0)

    @property
    def nan(self):
        if self.specials == "ieee":
            return self.largest + 1 + (1 << (self.mantissa_bits - 1))
        return self.largest + (self.specials != "none")

    def all_codes(self):
        return np.arange(2**self.bits).astype(self.storage)

    def magnitude(self, codes):
        """As if the exponent had no upper limit."""
        binade, mantissa = np.divmod(codes.astype(np.int64), 1 << self.mantissa_bits)
        is_normal = (binade > 0) | (not self.has_zero)
        significand = mantissa + is_normal * (1 << self.mantissa_bits)
        exponent = np.where(is_normal, binade, 1) - self.bias - self.mantissa_bits
        return np.ldexp(significand.astype(np.longdouble), exponent)

    def decode(self, codes):
        codes = codes.astype(np.uint64)
        magnitudes = codes & np.uint64(self.sign_bit - 1)
        values = np.where(magnitudes > self.largest, np.nan, self.magnitude(magnitudes))
        if self.specials == "ieee":
            values[magnitudes == self.largest + 1] = np.inf
        if self.specials == "fnuz":
            values[codes == self.sign_bit] = np.nan
        return np.where(codes >= self.sign_bit, -values, values)

    def encoder(self, values):
        """A function from the mode to the codes."""
        size = np.where(np.isfinite(values), abs(values), 0)
        below = np.zeros(values.shape, np.int64)
        for bit in reversed(range(self.exponent_bits + self.mantissa_bits)):
            step = np.minimum(below + (1 << bit), self.largest)
            below = np.where(self.magnitude(step) <= size, step, below)
        low, high = self.magnitude(below), self.magnitude(below + 1)
        fraction = (size - low) / (high - low)
        is_negative, is_infinite, is_nan = np.signbit(values), np.isinf(values), np.isnan(values)

        def encode(mode="nearest_even", saturate=False, random=None):
            moves = rounds_away(mode, fraction, below % 2 == 1, is_negative, random) | (fraction >= 1)
            codes = (below + moves).astype(np.uint64)
            overflows = (codes > self.largest) | is_infinite
            stays_finite = {"toward_zero": True, "odd": True, "up": is_negative, "down": ~is_negative}
            always_clamps = saturate or self.specials == "none"
            clamps = always_clamps | (stays_finite.get(mode, False) & ~is_infinite)
            codes[overflows] = self.largest + 1
            codes[overflows & clamps] = self.largest
            if self.signed:
                codes[is_negative & ((codes > 0) | (self.specials != "fnuz"))] |= np.uint64(self.sign_bit)
            codes[is_nan | (overflows & ~clamps & (self.specials != "ieee"))] = self.nan
            if not self.signed:
                codes[values < 0] = 0 if always_clamps else self.nan
            return codes.astype(self.storage)

        return encode

    def canonical(self, codes):
        """Into f32 and f64 a NaN may keep its payload."""
        if self.name not in ("f32", "f64"):
            return codes
        return np.where(np.isnan(codes.view(f"f{codes.itemsize}")), self.storage.type(self.nan), codes)


@dataclass(frozen=True)
class Integer:
    name: str
    bits: int
    signed: bool

    @property
    def dtype(self):
        return ny.dtype(self.name)

    @property
    def storage(self):
        return np.min_scalar_type(2**self.bits - 1)

    @property
    def least(self):
        return -(2 ** (self.bits - 1)) if self.signed else 0

    @property
    def most(self):
        return self.least + 2**self.bits - 1

    def wrap(self, numbers):
        return np.array([int(number) % 2**self.bits for number in numbers], self.storage)

    def decode(self, codes):
        values = codes.astype(np.longdouble)
        return np.where(codes > self.most, values - np.longdouble(2) ** self.bits, values)

    def encoder(self, values):
        """A function from the mode to the codes, for a cast that clamps."""
        size = abs(np.clip(np.where(np.isnan(values), 0, values), self.least, np.longdouble(self.most)))
        below = np.floor(size)

        def encode(mode="toward_zero", saturate=False, random=None):
            moves = rounds_away(mode, size - below, below % 2 == 1, values < 0, random)
            magnitudes = (below + moves).astype(np.uint64)
            codes = np.where(values < 0, -magnitudes, magnitudes) & np.uint64(2**self.bits - 1)
            return codes.astype(self.storage)

        return encode

    def canonical(self, codes):
        return codes


@dataclass(frozen=True)
class Bool:
    name = "bool"
    bits = 1
    storage = np.dtype(np.uint8)

    def encoder(self, values):
        return lambda mode, saturate: (values != 0).astype(self.storage)

    def canonical(self, codes):
        return codes


def cast_kernel(source, casts):
    """From the source's codes to those of each (target, mode, saturate)."""
    results = "".join(
        f"        ny.bitcast(ny.cast(x, ny.dtype({target.name!r}), rounding={mode!r}, saturate={saturate}),"
        f" ny.u{8 * target.storage.itemsize}),\n"
        for target, mode, saturate in casts
    )
    header = f"def casts(codes):\n    x = ny.bitcast(codes, ny.dtype({source.name!r}))\n"
    return ny.compile(f"import nybble as ny\n{header}    return (\n{results}    )\n").casts


F64 = Float("f64", 11, 52, 1023)
F32 = Float("f32", 8, 23, 127)
BUILT_IN_FLOATS = [
    Float("f16", 5, 10, 15),
    Float("bf16", 8, 7, 127),
    Float("float8_e3m4", 3, 4, 3),
    Float("float8_e4m3", 4, 3, 7),
    Float("float8_e4m3b11fnuz", 4, 3, 11, "fnuz"),
    Float("float8_e4m3fn", 4, 3, 7, "fn"),
    Float("float8_e4m3fnuz", 4, 3, 8, "fnuz"),
    Float("float8_e5m2", 5, 2, 15),
    Float("float8_e5m2fnuz", 5, 2, 16, "fnuz"),
    Float("float8_e8m0fnu", 8, 0, 127, "fn", signed=False, has_zero=False),
    Float("float8_e5m3fnu", 5, 3, 15, "fn", signed=False),
    Float("float8_ue4m3", 4, 3, 7, "fn", signed=False),
    Float("float6_e2m3fn", 2, 3, 1, "none"),
    Float("float6_e3m2fn", 3, 2, 3, "none"),
    Float("float4_e2m1fn", 2, 1, 1, "none"),
]
# Each is at some edge of what users may define.
USER_FLOATS = [
    Float("float2_e1m0b0_finite", 1, 0, 0, "none"),
    Float("float4_e3m0b4fnuz", 3, 0, 4, "fnuz"),
    Float("float5_e3m1bn2fn", 3, 1, -2, "fn"),
    Float("float5_e4m0b7fn", 4, 0, 7, "fn"),  # Its NaN has no mantissa to show it.
    Float("float5_ue3m2b3", 3, 2, 3, signed=False),
    Float("float6_ue4m2b7_finite_nozero", 4, 2, 7, "none", signed=False, has_zero=False),
    Float("float7_e4m2b148", 4, 2, 148),  # All its values are subnormal in f32.
    Float("float8_e4m3bn112_finite", 4, 3, -112, "none"),  # Its top binade is f32's.
    Float("float11_e8m2b130fn", 8, 2, 130, "fn"),
    Float("float12_e1m10b1fnuz", 1, 10, 1, "fnuz"),
]
WIDE_USER_FLOATS = [Float("float19_e8m10b127", 8, 10, 127), Float("float29_e5m23b15fn", 5, 23, 15, "fn")]
NARROW_FLOATS = BUILT_IN_FLOATS + USER_FLOATS
FLOATS = [*NARROW_FLOATS, *WIDE_USER_FLOATS, F32, F64]
INTEGERS = [Integer(f"{kind}{bits}", bits, kind == "i") for kind in "iu" for bits in (4, 8, 16, 32, 64)]
