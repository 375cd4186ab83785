// Futhark's JSON manifest, which describes a library's C API. See docs/futhark.md.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nybble/export.h"

namespace nybble::futhark {

// A type is named by one of Futhark's twelve primitives, or by a key of `Manifest::types`. The name of a
// function that a generation lacks is empty.

/// What a scalar or an array of nybble's really holds, where Futhark's type gives only its storage.
struct TrueType {
  std::string dtype;               // Empty for an opaque value.
  std::vector<std::string> shape;  // Formulas such as "k // 2", or "?". Empty where it is not recorded.

  bool operator==(const TrueType&) const = default;
};

struct Port {
  std::string name;  // Empty for an output. Inputs may share one.
  std::string type;
  bool unique = false;  // An input is consumed; an output has no alias.

  bool operator==(const Port&) const = default;
};

struct EntryPoint {
  /// Only in the libraries that nybble builds.
  struct Notes {
    std::string prefix;
    std::string signature;
    std::vector<TrueType> inputs;
    std::vector<TrueType> outputs;

    bool operator==(const Notes&) const = default;
  };

  std::string cfun;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> tuning_params;
  std::vector<std::string> attributes;
  std::string doc;
  std::optional<Notes> nybble;

  bool operator==(const EntryPoint&) const = default;
};

struct ArrayType {
  std::string ctype;
  std::string elemtype;
  int rank = 1;
  /// `make` is the manifest's `new`.
  std::string make, free, values, shape, new_raw, values_raw, index;

  bool operator==(const ArrayType&) const = default;
};

struct Field {
  std::string name;
  std::string type;
  std::string project;

  bool operator==(const Field&) const = default;
};

struct RecordForm {
  std::string make;
  std::vector<Field> fields;

  bool operator==(const RecordForm&) const = default;
};

struct Constructor {
  std::string name;
  std::vector<std::string> payload;
  std::string construct, destruct;

  bool operator==(const Constructor&) const = default;
};

struct SumForm {
  std::string variant;
  std::vector<Constructor> variants;  // The position is the tag.

  bool operator==(const SumForm&) const = default;
};

/// An `opaque_array`; or a `record_array`, which also has `zip` and `fields`.
struct ArrayForm {
  std::string elemtype;
  int rank = 1;
  std::string index, shape, make, set, zip;
  std::vector<Field> fields;

  bool operator==(const ArrayForm&) const = default;
};

struct OpaqueType {
  /// Only in the libraries that nybble builds.
  struct Notes {
    std::string name;                          // Of the class.
    std::vector<std::vector<TrueType>> parts;  // A record's fields; or each constructor's payload.
    std::string format, layout;                // Of a `Quantized`, as the language writes them.

    bool operator==(const Notes&) const = default;
  };

  std::string ctype;
  std::string free, store, restore;
  std::optional<RecordForm> record;
  std::optional<SumForm> sum;
  std::optional<ArrayForm> array;
  std::string doc;
  std::optional<Notes> nybble;

  bool operator==(const OpaqueType&) const = default;
};

using TypeDefinition = std::variant<ArrayType, OpaqueType>;

enum class Generation : uint8_t {
  /// Futhark 0.25.36, the last that binding generators read: an entry has a list of `outputs`.
  Compatible = 8,
  /// Futhark 0.26.4: an entry has one `output`, and may have a `doc`.
  Newest = 10,
};

struct NYBBLE_API Manifest {
  static constexpr int max_type_depth = 64;

  std::string backend;
  std::string version;  // Free text, which does not tell the generation.
  std::map<std::string, EntryPoint> entry_points;
  std::map<std::string, TypeDefinition> types;
  /// From 1 to 10: the least that has every key that was read.
  int generation = 1;

  /// `path` is the manifest's, or that of a file beside it with the same stem. Throws `FileError`.
  static Manifest read(const std::string& path);
  /// `name` is what errors call the file.
  static Manifest parse(std::string_view json, const std::string& name = "<manifest>");
  /// Throws `Error` if an entry has several outputs and the generation has no way to say so.
  std::string to_json(Generation written = Generation::Compatible) const;

  /// The keys of `types`, each after those that it mentions. Throws `Error` for an unknown or recursive type.
  std::vector<std::string> types_in_order() const;
  /// Null if the type is of another kind.
  const ArrayType* array(const std::string& type) const;
  const OpaqueType* opaque(const std::string& type) const;
  bool is_built_by_nybble() const;
  /// What the names of the fixed functions start with, less the underscore: "futhark", unless nybble changed
  /// it.
  std::string prefix() const;
};

}  // namespace nybble::futhark
