#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "nybble/dtype.h"
#include "nybble/export.h"

namespace nybble {

/// DLPack's data type, laid out as `DLDataType`. It can describe more than kernels compute with, such as
/// `float128`; a kernel reads lanes as a trailing axis of `element()`. Whatever makes one throws `Error`
/// for an unknown code, or for bits or lanes that the code cannot have.
class NYBBLE_API DataType {
 public:
  /// The numbers of DLPack 1.3's `DLDataTypeCode`.
  enum Code : uint8_t {
    Int,
    UInt,
    Float,
    OpaqueHandle,
    BFloat,
    Complex,
    Bool,
    Float8E3M4,
    Float8E4M3,
    Float8E4M3B11Fnuz,
    Float8E4M3Fn,
    Float8E4M3Fnuz,
    Float8E5M2,
    Float8E5M2Fnuz,
    Float8E8M0Fnu,
    Float6E2M3Fn,
    Float6E3M2Fn,
    Float4E2M1Fn,
  };

  DataType(int64_t code, int64_t bits, int64_t lanes = 1);

  static DataType integer(int64_t bits, int64_t lanes = 1) { return {Int, bits, lanes}; }
  static DataType unsigned_integer(int64_t bits, int64_t lanes = 1) { return {UInt, bits, lanes}; }
  static DataType floating(int64_t bits, int64_t lanes = 1) { return {Float, bits, lanes}; }
  static DataType bfloat(int64_t bits = 16, int64_t lanes = 1) { return {BFloat, bits, lanes}; }
  /// `bits` counts both parts.
  static DataType complex(int64_t bits, int64_t lanes = 1) { return {Complex, bits, lanes}; }
  static DataType opaque_handle(int64_t bits = 64, int64_t lanes = 1) { return {OpaqueHandle, bits, lanes}; }

  /// DLPack has no code for user formats or the unsigned scale types, whose `dlpack_code` is negative.
  static DataType of(DType element, int64_t lanes = 1);
  /// Reads what `to_string` writes. As in TVM, "int", "uint" and "float" have 32 bits.
  static DataType parse(std::string_view spelling);

  /// The dtype of one lane. Throws `Error` if nybble has none.
  DType element() const;
  /// Such as "float32x4", "bfloat16", "float4_e2m1fnx2", "bool" or "handle".
  std::string to_string() const;

  bool operator==(const DataType&) const = default;

  Code code;
  uint8_t bits;
  uint16_t lanes;
};

static_assert(sizeof(DataType) == 4 && offsetof(DataType, bits) == 1 && offsetof(DataType, lanes) == 2);

}  // namespace nybble

template <>
struct std::hash<nybble::DataType> {
  size_t operator()(const nybble::DataType& type) const noexcept {
    return size_t{type.code} | size_t{type.bits} << 8 | size_t{type.lanes} << 16;
  }
};
