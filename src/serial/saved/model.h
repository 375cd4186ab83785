// A saved file of format version 1, as docs/saving.md specifies it.
//
// These structs are the contract, and the checker's are not. A function is kept as its source text, beside
// the values that its names stood for. So the syntax tree and the IR can change freely, and no file changes
// with them. A key or a form may be added, but none may be removed or given another meaning.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "nybble/mapping.h"
#include "nybble/saving.h"

namespace nybble::saved {

/// Of values within values, and through the functions and classes that they name.
constexpr int max_depth = 512;

struct Item;
using Items = std::vector<Item>;
using ItemPtr = std::unique_ptr<Item>;  // Null is `None`.
using NamedItems = std::map<std::string, Item>;
template <class T>
using Table = std::vector<std::pair<std::string, T>>;

/// A built-in dtype by name, and any other by its fields.
struct Element {
  DType dtype = f32;
};

struct Array {
  Element element;
  std::vector<int64_t> shape;
  std::shared_ptr<const std::vector<std::byte>> bytes;
};

// The forms of a value that is a map. Each is known by its first key.

struct NotFinite {
  double value = 0;
};
struct Complex {
  std::array<double, 2> parts{};
};
struct Scalar {
  Array array;  // Of rank 0.
};
struct DTypeItem {
  Element element;
};
struct Ellipsis {};
struct TypeVariable {
  std::string name;
  std::optional<types::Kind> kind{};
};
struct TensorType {
  ItemPtr element;
  Items axes;
};
struct BlockFormat {
  Element element, scale;
  ItemPtr block;
  bool has_tensor_scale = false;
  int fraction_bits = 0;
};
struct QuantizedType {
  ItemPtr format;
  Items axes;
};
struct QuantizedTensor {
  ItemPtr format;
  std::vector<int64_t> shape;
  int64_t axis = -1;
  ItemPtr qdata, scale, per_tensor_scale;
};
struct Record {
  std::string class_name;
  Items fields;
};
struct ArrayName {
  std::string name;
};
struct ClassName {
  std::string name;
};
/// `Data`, `Ref`, `Callable`, `ForAll` or `Unique`.
struct Generic {
  std::string name;
  Items arguments;
};
/// A data type or one of its constructors. One that a module declares is named as its member.
struct DataName {
  std::optional<Type> name{};
  std::string member{}, module{}, constructor{};
  Items arguments;
};
/// A function that is still being defined when one that it calls captures it.
struct CallerName {
  std::string name;
};
/// A whole module, or one of its functions.
struct ModuleName {
  std::string name;
  std::string member{};
};
struct FunctionName {
  std::string name;
};
struct LibraryName {
  std::string name;
};
struct Import {
  std::string module;
};
/// A Python object that was named only on the way to its attributes.
struct Opaque {
  std::string description;
};

struct Item {
  std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, Items, NotFinite, Complex,
               Scalar, DTypeItem, Ellipsis, TypeVariable, TensorType, BlockFormat, QuantizedType,
               QuantizedTensor, Record, ArrayName, ClassName, Generic, DataName, CallerName, ModuleName,
               FunctionName, LibraryName, Import, Opaque>
      form;
  std::string place{};  // In the file that it was read from, if it is a map.
};

struct Text {
  std::string file;
  int first_line = 1;
  std::string source;
  std::string place{};
};

/// A decorated function, whose annotations, defaults and free names Python had evaluated.
struct Function {
  Text text;
  std::string signature;  // For people, and not read.
  NamedItems annotations, defaults, captures;
};

struct SourceModule {
  Text text;
  Table<std::string> signatures;  // Likewise.
};

struct Field {
  std::string name;
  ItemPtr type;
  std::optional<Item> default_value;
};

struct Class {
  std::string name;
  std::vector<Field> fields;
};

/// The tables are written with each entry after those that it uses, and are read in any order.
struct File {
  Item object;
  std::optional<Type> type;  // This and the next stand in place of all the rest.
  std::optional<DataType> data_type;
  Table<Function> functions;
  Table<SourceModule> modules;
  Table<Class> classes;
  Table<Array> arrays;
  std::vector<Type> data_names;  // Those that values mention, while writing.
};

void mapping(serial::Io& io, File& file);
void mapping(serial::Io& io, Element& element);

/// Maps the tables of what types mention, and runs `body`, which may call the functions below. While writing,
/// `roots` are all the types that it will map.
void map_type_tables(serial::Io& io, std::span<const Type> roots, serial::Callback<> body);
void map_type(serial::Io& io, std::optional<Type>& type);
void map_data_key(serial::Io& io, std::optional<Type>& name);
void map_kind(serial::Io& io, types::Kind& kind);
/// Whether it is one of the library's data types, such as `List`.
bool is_library_data(const Type& name);

/// These throw `FileError`.
File to_file(const Saved& object);
Saved from_file(const File& file);
std::string to_source(const File& file);

/// "List.map" for the library's `_List_map`, and empty for its other names.
std::optional<std::string> owner_and_member(const std::string& name);

/// `wanted`, or if that is taken `wanted_2`, and so on. `counts` keeps what is taken.
std::string unique_name(const std::string& wanted, std::map<std::string, int>& counts);

/// The first of `keys` that the map has, while reading.
size_t form_here(serial::Io& io, std::span<const std::string_view> keys);

}  // namespace nybble::saved
