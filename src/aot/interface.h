// What a built library shows to C: its types, and the inputs and outputs of its entry points.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "aot/signature.h"
#include "nybble/futhark_manifest.h"

namespace nybble::aot {

struct CType;

/// As in `embedded/tables.h`.
struct Leaf {
  DType dtype;            // The true one.
  size_t rank;            // With the last axis of a complex tensor.
  bool is_shape = false;  // The `extent` of a `Quantized`.
  const CType* data = nullptr;
  std::vector<int64_t> extents{};  // That an object must have here; negative for any.
};

struct CField {
  std::string name;
  const CType* type;
  size_t first_leaf;
  int axis = -1;
};

struct CType {
  /// A `Payload` is the record of one constructor's fields, which has no handle of its own.
  enum class Kind : uint8_t { Scalar, Array, Record, Data, Payload };

  Kind kind;
  std::string key{};   // In the manifest.
  std::string name{};  // In C, after the prefix and the operation: "f32_2d" or "opaque_range".
  std::vector<Leaf> leaves{};
  std::vector<CField> fields{};  // For a data type, the payload of each constructor.
  futhark::OpaqueType::Notes notes{};
  std::optional<Type> source{};  // Of a data type.
  /// A manifest cannot show such a type's constructors, as Futhark has no recursion.
  bool is_recursive = false;

  bool has_handle() const { return kind != Kind::Scalar && kind != Kind::Payload; }
};

struct Operand {
  std::string name;  // Such as "w.scale".
  Leaf leaf;
  int slot = -1;  // Among the graph's parameters or results.
  uint64_t constant = 0;
  bool is_consumed = false;
  std::vector<std::string> shape{};
  std::vector<int64_t> companions{};  // Of a data value that is passed: see `nybble_operand::formulas`.
};

struct CPort {
  std::string name;
  const CType* type;
  std::vector<Operand> operands;  // One for each leaf.
};

struct CEntry {
  Signature signature;
  std::vector<CPort> inputs;
  std::vector<CPort> outputs;
};

class Interface {
 public:
  Interface(std::string c_prefix, futhark::Generation written)
      : prefix(std::move(c_prefix)), generation(written) {}

  /// Throws `Unexportable`, and then adds nothing.
  void add(Signature signature);
  /// The type of this form, which is added if it is new. A record's `key` is only a wish.
  CType* intern(CType type);

  /// Such as "futhark_new_f32_2d".
  std::string symbol(std::string_view operation, const CType& type, std::string_view part = {}) const;
  futhark::Manifest manifest() const;

  const std::string prefix;
  const futhark::Generation generation;
  std::deque<CType> types;  // Each but a data type comes after its parts.
  std::vector<CEntry> entries;
};

}  // namespace nybble::aot
