#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nybble/export.h"

namespace nybble {

enum class DTypeKind : uint8_t { Bool, Int, UInt, Float, Complex, Handle };

/// Which codes of a float format are not finite numbers.
enum class Specials : uint8_t {
  Ieee,             // The top exponent holds the infinities and NaNs.
  NanAllOnes,       // No infinity; the largest magnitude code is NaN ("fn").
  NanNegativeZero,  // No infinity; the code of -0 is NaN ("fnuz").
  None,             // Every code is a number.
};

/// A binary float: sign, exponent and mantissa, from the high bit down.
struct NYBBLE_API FloatFormat {
  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::Ieee;
  bool is_signed = true;
  bool has_zero = true;  // Without it exponent code 0 is an ordinary binade, as in E8M0.

  int magnitude_bits() const { return exponent_bits + mantissa_bits; }
  int min_exponent() const { return (has_zero ? 1 : 0) - bias; }  // Of the smallest normal value.
  int max_exponent() const;                                       // Of the largest finite value.
  uint64_t max_code() const;                                      // Of the largest finite value.
  uint64_t infinity_code() const;                                 // Only for `Specials::Ieee`.
  uint64_t nan_code() const;  // The one code that casts write for NaN; `max_code()` if there is no NaN.
  double max_value() const;

  bool operator==(const FloatFormat&) const = default;
};

/// What other systems call a dtype; empty where they lack it. Futhark's names are nybble's own.
struct Spellings {
  std::string_view numpy;  // With ml_dtypes. Also PyTorch's, JAX's and DLPack's.
  std::string_view safetensors;
  std::string_view onnx;
  std::string_view rocroller;
  std::string_view others;  // Separated by spaces. A spelling that several rows share is ambiguous.
};

/// One row of the table of element types.
struct DTypeRow {
  std::string_view name;
  DTypeKind kind;
  int bits;
  FloatFormat format = {};
  int dlpack_code = -1;  // Negative if DLPack has none.
  Spellings spellings = {};
};

/// An element type. Rows are unique and live for ever, so a dtype is a pointer.
class NYBBLE_API DType {
 public:
  constexpr explicit DType(const DTypeRow& row) : row_(&row) {}

  /// From nybble's, NumPy's, torch's, DLPack's, safetensors', Futhark's or rocRoller's spelling.
  /// Throws `Error` for an unknown or ambiguous one.
  static DType parse(std::string_view spelling);
  /// The built-in dtype with this format, or else a new one. Throws `Error` unless f32 holds all its values.
  /// A new one is named like `float7_e3m3b3fn`: see docs/numerics.md.
  static DType from_format(const FloatFormat& format);
  /// 4, 8, 16, 32 or 64 bits.
  static DType integer(int bits, bool is_signed);
  static std::span<const DType> built_in();

  std::string_view name() const { return row_->name; }
  DTypeKind kind() const { return row_->kind; }
  int bits() const { return row_->bits; }
  /// What one unpacked element takes in memory: a power of two, with the code in the low bits.
  int bytes() const;
  const FloatFormat& format() const { return row_->format; }
  const DTypeRow* row() const { return row_; }

  bool is_bool() const { return kind() == DTypeKind::Bool; }
  bool is_float() const { return kind() == DTypeKind::Float; }
  bool is_integer() const { return kind() == DTypeKind::Int || kind() == DTypeKind::UInt; }
  bool is_signed_integer() const { return kind() == DTypeKind::Int; }
  /// Whether processors compute in it: bool, integers of 8 bits or more, f32 and f64.
  bool is_native() const;
  /// Whether every value of `other` is a value of this dtype, infinities, NaN and -0 included.
  bool holds(DType other) const;

  bool operator==(const DType&) const = default;

 private:
  const DTypeRow* row_;
};

NYBBLE_API extern const DType boolean;  // 8 bits; any byte but 0 reads as true.
NYBBLE_API extern const DType i4, i8, i16, i32, i64, u4, u8, u16, u32, u64;
NYBBLE_API extern const DType f16, bf16, f32, f64, complex64, complex128, handle;

enum class Rounding : uint8_t { NearestEven, NearestAway, TowardZero, Up, Down, Odd, Stochastic };

/// As users spell it: "nearest_even", and so on.
NYBBLE_API std::string_view name_of(Rounding rounding);
/// Throws `Error`, listing the modes.
NYBBLE_API Rounding parse_rounding(std::string_view name);

struct CastMode {
  Rounding rounding = Rounding::NearestEven;
  bool saturate = false;

  bool operator==(const CastMode&) const = default;
};

}  // namespace nybble
