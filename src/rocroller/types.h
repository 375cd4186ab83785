#pragma once

#include <span>
#include <string_view>

#include "nybble/rocroller.h"

namespace nybble::rocroller {

/// What rocRoller's promotion knows of a type. Some of it is surprising: E8M0 is integral, and masks are not.
struct TypeRow {
  std::string_view name;
  DataType element;
  int packing;
  int bits;  // Of the whole pack.
  bool is_integral;
  bool is_signed;
  std::string_view dtype = {};  // Of an unpacked type, in OCP mode.
  bool has_literals = false;
};

const TypeRow& row_of(DataType type);

inline bool is_mask(VariableType type) { return type == DataType::Bool32 || type == DataType::Bool64; }
inline bool is_descriptor(VariableType type) { return type.pointer >= PointerType::Buffer; }
inline bool is_unknown(VariableType type) { return !type.is_pointer() && type.data >= DataType::None; }
/// E8M0, E5M3 and E4M3.
inline bool is_scale(DataType type) { return type >= DataType::E8M0 && type < DataType::None; }
/// A packed type's element; any other type itself.
inline VariableType unpacked(VariableType type) {
  return type.is_pointer() ? type : row_of(type.data).element;
}

/// The type of one node, from those of its operands. Throws `CompileError`.
ResultType type_of_node(const Expression& node, std::span<const ResultType> operands, int wavefront_size);
/// That of a placeholder or a command argument, where `type` is its `Input`'s.
ResultType type_of_input(const Expression& leaf, VariableType type);
bool is_input(const Expression& node);

/// Throws a `CompileError` that shows the node's formula.
[[noreturn]] void refuse(const Expression& node, std::string_view cause);

}  // namespace nybble::rocroller
