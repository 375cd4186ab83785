// The types of AMD's rocRoller, under its own names. See docs/rocroller.md.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nybble/dtype.h"
#include "nybble/export.h"

namespace nybble::rocroller {

// clang-format off
enum class DataType : uint8_t {
  Float, Double, ComplexFloat, ComplexDouble, Half, Halfx2, BFloat16, BFloat16x2,
  FP8, FP8x4, BF8, BF8x4, FP6, FP6x16, BF6, BF6x16, FP4, FP4x8,
  Int8, Int8x4, Int16, Int32, Int64, UInt8, UInt8x4, UInt16, UInt32, UInt64,
  Raw32, Bool, Bool32, Bool64, E8M0, E8M0x4, E5M3, E5M3x4, E4M3, E4M3x4,
  None,
  Invalid,  // Of the null expression.
};

enum class RegisterType : uint8_t {
  Literal, SGPR, VGPR, ACCVGPR, LDS, Label, NullLiteral, Constant, M0, SCC, VCC, VCC_LO, VCC_HI,
  EXEC, EXEC_LO, EXEC_HI, TTMP7, TTMP9,
  Count,  // Of the null expression.
};
// clang-format on

enum class PointerType : uint8_t { Value, PointerLocal, PointerGlobal, Buffer, TDM };
enum class Direction : uint8_t { ReadOnly, WriteOnly, ReadWrite };
enum class Layout : uint8_t { Scratch, MatrixA, MatrixB, MatrixAccumulator, None, RowMajor, ColumnMajor };

/// What FP8 and BF8 mean. rocRoller sets it for the whole process, and does not write it down.
enum class F8Mode : uint8_t { Ocp, NaNoo };

/// As rocRoller's files spell them, in the order of the enumerators.
NYBBLE_API std::span<const std::string_view> names_of(DataType);
NYBBLE_API std::span<const std::string_view> names_of(RegisterType);
NYBBLE_API std::span<const std::string_view> names_of(PointerType);
NYBBLE_API std::span<const std::string_view> names_of(Direction);
NYBBLE_API std::span<const std::string_view> names_of(Layout);
NYBBLE_API std::span<const std::string_view> names_of(F8Mode);

template <class Enum>
  requires requires(Enum value) { names_of(value); }
std::string_view name_of(Enum value) {
  return names_of(value)[static_cast<size_t>(value)];
}

/// Ignores case. Throws `Error`, listing the names.
NYBBLE_API size_t find_name(std::string_view name, std::span<const std::string_view> names);

template <class Enum>
Enum parse(std::string_view name) {
  return static_cast<Enum>(find_name(name, names_of(Enum())));
}
/// Also takes "fp16" and "bf16".
template <>
NYBBLE_API DataType parse<DataType>(std::string_view name);

struct NYBBLE_API VariableType {
  VariableType(DataType data = DataType::None, PointerType pointer = PointerType::Value)  // NOLINT: converts.
      : data(data), pointer(pointer) {}

  /// Reads what `to_string` writes.
  static VariableType parse(std::string_view text);
  /// The type that holds this dtype's values. Throws `Error` if there is none in this mode.
  static VariableType of(DType dtype, F8Mode mode = F8Mode::Ocp);

  bool is_pointer() const { return pointer != PointerType::Value; }
  /// What a value takes in an argument block; 0 for `None`.
  int bytes() const;
  /// How nybble holds a value: as elements of this dtype, along a last axis if `element_count` is not 1.
  /// A pointer is its address, a descriptor its words, and a mask one bool for each lane.
  /// Throws `Error` for `None`.
  DType dtype(F8Mode mode = F8Mode::Ocp) const;
  int element_count() const;
  /// Such as "Int32", "FP4*", "Float* local", "Buffer" or "TDM".
  std::string to_string() const;

  bool operator==(const VariableType&) const = default;

  DataType data;
  PointerType pointer;
};

/// rocRoller's rules for two operands. They throw `CompileError` where it has no answer.
NYBBLE_API VariableType promote(VariableType left, VariableType right);
NYBBLE_API RegisterType promote(RegisterType left, RegisterType right);

}  // namespace nybble::rocroller
