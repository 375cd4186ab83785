// Block formats as the standard library describes them, and their spelling as text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/value.h"

namespace nybble::checkpoint {

inline constexpr std::string_view scaling_modes[] = {"fit", "floor", "rceil", "ceil", "even"};

struct Block {
  static constexpr int64_t whole = 0;

  int64_t rows = 1;
  int64_t length = whole;

  /// How many blocks cover that many rows, and a row of that length.
  int64_t down(int64_t size) const { return rows == whole ? 1 : (size + rows - 1) / rows; }
  int64_t across(int64_t size) const { return length == whole ? 1 : (size + length - 1) / length; }
};

/// Formats are unique and live for ever, so they compare by address.
struct Format {
  /// A name, or ELEMENT:SCALE:BLOCK with ":tensor_scale" and ":fraction_bits=N" where they apply.
  std::string spelling;
  Value value;  // What `quantize` takes.
  DType element;
  DType scale;
  Block block;
  bool has_tensor_scale;
  int fraction_bits;

  /// These throw `Error` for what is no format.
  static const Format& parse(std::string_view spelling);
  static const Format& of(const Value& format);
  static const Format& of(DType element, DType scale, Block block);
  static std::vector<std::string> names();

  DType qdata_dtype() const { return element.bits() <= 8 ? u8 : element; }
  int64_t qdata_length(int64_t size) const {
    return element.bits() < 8 ? (size * element.bits() + 7) / 8 : size;
  }
  bool has_power_of_two_scales() const { return scale.format().mantissa_bits == 0; }
  /// The value of the largest element as it is stored, without its fraction bits.
  double largest_element() const;
};

}  // namespace nybble::checkpoint
