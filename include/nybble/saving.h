// Saving and loading modules, kernels, types and formats. docs/saving.md specifies the files.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "nybble/data_type.h"
#include "nybble/export.h"
#include "nybble/kernel.h"
#include "nybble/type.h"
#include "nybble/value.h"

namespace nybble {

/// What this release writes. It reads this and every earlier one.
constexpr int format_version = 1;

/// A `Value` is a dtype, a block format, an annotation, or anything else that a kernel can capture.
using Saved = std::variant<Value, Module, Kernel, Type, DataType>;

enum class SavedAs : uint8_t {
  Yaml,
  Json,
  Source,  // One self-contained source file, for a module or a kernel.
};

/// A kernel takes along all that it captures and calls. Throws `FileError` for what cannot be saved.
NYBBLE_API std::string dumps(const Saved& object, SavedAs form = SavedAs::Yaml);
/// Of YAML, or of JSON if it starts with a brace. `name` is for errors. Throws `FileError`; and
/// `CompileError`, since all source is checked again.
NYBBLE_API Saved loads(std::string_view text, const std::string& name = "<text>");

/// Whether the path ends in `.yaml`, `.yml` or `.json`, as that of a saved file must.
NYBBLE_API bool is_saved_path(const std::string& path);
/// The file appears whole or not at all.
NYBBLE_API void save(const Saved& object, const std::string& path);
NYBBLE_API Saved load(const std::string& path);

/// The functions of a source file, of a saved module, or the one of a saved kernel.
NYBBLE_API Module load_module(const std::string& path);

/// A constant taken apart, for a host language to rebuild as its own. The first item says what it is:
/// ("ellipsis"), ("type_var", name, kind's number), ("tensor", element, axes), ("quantized", format, axes),
/// ("import", name), ("class", an empty tuple of the record, annotations), ("generic", name,
/// arguments), ("data", its class, constructor, arguments), ("function"), or ("opaque"). What is absent is
/// `None`.
NYBBLE_API Tuple parts_of(const Constant& constant);
NYBBLE_API std::optional<Kernel> kernel_of(const Constant& constant);

}  // namespace nybble
