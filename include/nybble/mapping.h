// One function for a C++ type both reads and writes it, in YAML and in JSON. See docs/mappings.md.
//
//     void mapping(serial::Io& io, Layer& layer) {
//       io.required("name", layer.name);
//       io.optional("shape", layer.shape, {}, serial::flow);
//     }
//     std::string text = serial::write(layer, {.syntax = serial::Syntax::Json});
//     Layer again = serial::read<Layer>(text);
//
// Declare it in the type's namespace, or in `nybble::serial`. Everything here throws `FileError`.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <variant>
#include <vector>

#include "nybble/dtype.h"
#include "nybble/error.h"
#include "nybble/export.h"

namespace nybble::serial {

enum class Syntax : uint8_t { Yaml, Json };
enum class Kind : uint8_t { Null, Bool, Integer, Float, String, Sequence, Map };

constexpr int max_nesting = 1024;
/// How many values a document's aliases may stand for in all. Sixteen bytes of text count as one more.
constexpr uint64_t max_alias_expansion = uint64_t{1} << 22;

struct Options {
  Syntax syntax = Syntax::Yaml;
  std::string name = "<text>";       // What errors call the file.
  int first_line = 1;                // For a document that starts in the middle of its file.
  bool ignore_unknown_keys = false;  // Otherwise a key that no mapping asks for is an error.
  bool mark_document = false;        // Write YAML between `---` and `...`.
};

/// A callable that is only borrowed.
template <class... Arguments>
class Callback {
 public:
  template <class F>
  Callback(const F& f)  // NOLINT: lambdas convert.
      : callable_(&f), call_([](const void* g, Arguments... all) { (*static_cast<const F*>(g))(all...); }) {}
  void operator()(Arguments... all) const { call_(callable_, all...); }

 private:
  const void* callable_;
  void (*call_)(const void*, Arguments...);
};

template <class... Ts>
void emplace_alternative(std::variant<Ts...>& value, size_t index) {
  [&]<size_t... i>(std::index_sequence<i...>) {
    ((index == i ? void(value.template emplace<i>()) : void()), ...);
  }(std::index_sequence_for<Ts...>());
}

class Io;

/// The `how` of a key unless another is given: the `mapping` of the value's type.
struct ByType {
  template <class T>
  void operator()(Io& io, T& value) const {
    mapping(io, value);
  }
};

/// A place in a document that is being read or written. A mapping must not change its value while writing.
/// Any `Error` that a mapping throws is given the place at which it was thrown.
class NYBBLE_API Io {
 public:
  static void read(std::string_view text, const Options& options, Callback<Io&> root);
  static std::string write(const Options& options, Callback<Io&> root);

  bool is_writing() const { return is_writing_; }
  bool is_reading() const { return !is_writing_; }
  Syntax syntax() const;
  /// "file:line:column: path", for an error that is found after reading.
  std::string place() const;
  /// Throws, with the line and the path of keys.
  [[noreturn]] void fail(std::string_view cause) const;

  // Maps.

  template <class T, class How = ByType>
  void required(std::string_view key, T& value, const How& how = {}) {
    at(key, [&] { how(*this, value); });
  }
  /// Left out when it equals `fallback`, and set to that when the key is missing.
  template <class T, class How = ByType>
  void optional(std::string_view key, T& value, const std::type_identity_t<T>& fallback = {},
                const How& how = {}) {
    if (is_writing() ? !is_fallback(value, fallback) : has(key)) {
      required(key, value, how);
    } else if (is_reading()) {
      value = fallback;
    }
  }
  /// Left out when empty. `T` is a `std::optional`, a pointer or a container, and need not be comparable.
  template <class T, class How = ByType>
  void unless_empty(std::string_view key, T& value, const How& how = {}) {
    if (is_writing() ? !is_empty(value) : has(key)) {
      required(key, value, how);
    } else if (is_reading()) {
      value = T();
    }
  }
  /// Runs `body` at a required key.
  void at(std::string_view key, Callback<> body);
  /// False while writing.
  bool has(std::string_view key) const;
  /// For this map alone.
  void ignore_unknown_keys();
  /// Makes this place a map. While reading, runs `body` at each of its keys in order.
  void each_key(Callback<std::string_view> body);
  /// A map with keys of the user's: any container of pairs that start with a string. A vector keeps the
  /// order.
  template <class Pairs, class How = ByType>
  void keyed(Pairs& pairs, const How& how = {}) {
    if (is_reading()) pairs.clear();
    each_key([&](std::string_view key) {
      typename Pairs::value_type::second_type value{};
      how(*this, value);
      pairs.insert(pairs.end(), {std::string(key), std::move(value)});
    });
    if (is_writing()) {
      for (auto& [key, value] : pairs) required(key, value, how);
    }
  }

  // Sequences.

  /// Runs `body` at each item: `count` of them while writing, and all that there are while reading.
  void each_item(size_t count, Callback<size_t> body);
  template <class T, class How = ByType>
  void sequence(std::vector<T>& items, const How& how = {}) {
    if (is_reading()) items.clear();
    each_item(items.size(), [&](size_t i) { how(*this, is_reading() ? items.emplace_back() : items[i]); });
  }
  /// Of exactly this many items.
  template <class T, size_t extent, class How = ByType>
  void sequence(std::span<T, extent> items, const How& how = {}) {
    expect_items(items.size());
    each_item(items.size(), [&](size_t i) { how(*this, items[i]); });
  }

  // Choices.

  /// One of `names`, as its position.
  void choice(size_t& index, std::span<const std::string_view> names);
  template <class E>
  void enumeration(E& value,
                   std::initializer_list<std::pair<std::string_view, std::type_identity_t<E>>> rows) {
    std::vector<std::string_view> names;
    size_t index = rows.size();
    for (const auto& [name, each] : rows) {
      if (is_writing() && index == rows.size() && each == value) index = names.size();
      names.push_back(name);
    }
    choice(index, names);
    if (is_reading()) value = rows.begin()[index].second;
  }
  /// A map whose `key` names the alternative, beside that alternative's own keys.
  template <class... Ts>
  void variant(std::string_view key, std::variant<Ts...>& value,
               const std::array<std::string_view, sizeof...(Ts)>& tags) {
    size_t index = value.index();
    at(key, [&] { choice(index, tags); });
    if (is_reading()) emplace_alternative(value, index);
    std::visit([&](auto& alternative) { ByType()(*this, alternative); }, value);
  }

  // Scalars.

  /// A custom scalar, or any value that travels as a `Stored` one: `store(value)` and `restore(stored)`
  /// convert.
  template <class Stored = std::string, class T, class Store, class Restore>
  void as(T& value, const Store& store, const Restore& restore) {
    Stored stored = is_writing() ? Stored(store(value)) : Stored();
    ByType()(*this, stored);
    if (is_reading()) value = restore(std::move(stored));
  }
  /// Whether this place is null: it is made so while writing if `is_null`.
  bool null(bool is_null);
  void boolean(bool& value);
  void string(std::string& value);
  void integer(int64_t& value, int64_t least, int64_t most);
  void unsigned_integer(uint64_t& value, uint64_t most);
  /// One element of a real dtype, by its bits. Every code survives, NaN payloads included.
  void element(uint64_t& code, DType dtype);
  /// A scalar's text as it stands, written without quotes where the syntax allows.
  void verbatim(std::string& text);
  /// What is here. Only while reading.
  Kind kind() const;

  // The rest.

  /// Writes this place and all within it on one line of YAML. The default is block style.
  void flow();
  /// Keeps an object that is met twice one object: an alias in YAML, a `$ref` in JSON. `identity` is its
  /// address while writing. `body` runs the first time; later, reading copies the handle that it made.
  template <class Handle>
  void shared(Handle& handle, const void* identity, Callback<> body) {
    if (const void* known = recall(identity, typeid(Handle))) {
      if (is_reading()) handle = *static_cast<const Handle*>(known);
      return;
    }
    body();
    if (is_writing() || is_aliased()) remember(identity, typeid(Handle), std::make_shared<Handle>(handle));
  }
  /// While reading: objects that are met from now on are made anew, as when a part is read a second time.
  void forget_shared();
  /// Runs `body`, in which mappings at any depth can ask for `context<T>()`.
  template <class T>
  void with(T& context, Callback<> body) {
    provide(typeid(T), const_cast<std::remove_const_t<T>*>(&context), body);
  }
  template <class T>
  T& context() const {
    return *static_cast<T*>(find_context(typeid(T)));
  }

 private:
  struct State;
  Io(State& state, bool is_writing) : state_(state), is_writing_(is_writing) {}

  template <class T>
  static bool is_empty(const T& value) {
    if constexpr (requires { value.empty(); }) {
      return value.empty();
    } else {
      return !value;
    }
  }
  template <class T>
  static bool is_fallback(const T& value, const T& fallback) {
    if constexpr (std::floating_point<T>) {  // -0 is not 0.
      return value == fallback && __builtin_signbit(value) == __builtin_signbit(fallback);
    } else {
      return value == fallback;
    }
  }

  void run(Callback<Io&> root);
  void visit(uint32_t id, Callback<> body);
  void expect_items(size_t count) const;
  bool is_aliased() const;
  const void* recall(const void* identity, const std::type_info& type);
  void remember(const void* identity, const std::type_info& type, std::shared_ptr<void> handle);
  void provide(const std::type_info& type, void* context, Callback<> body);
  void* find_context(const std::type_info& type) const;

  State& state_;
  bool is_writing_;
};

/// A `how` that writes the value in flow style.
inline constexpr auto flow = [](Io& io, auto& value) {
  io.flow();
  ByType()(io, value);
};
/// A `how` for a vector of pairs that is a map in the file.
inline constexpr auto keyed = [](Io& io, auto& pairs) { io.keyed(pairs); };

inline void mapping(Io& io, bool& value) { io.boolean(value); }
inline void mapping(Io& io, std::string& value) { io.string(value); }
NYBBLE_API void mapping(Io& io, float& value);
NYBBLE_API void mapping(Io& io, double& value);

template <std::integral T>
void mapping(Io& io, T& value) {
  std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> wide = io.is_writing() ? value : 0;
  if constexpr (std::is_signed_v<T>) {
    io.integer(wide, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  } else {
    io.unsigned_integer(wide, std::numeric_limits<T>::max());
  }
  if (io.is_reading()) value = static_cast<T>(wide);
}

template <class T>
void mapping(Io& io, std::vector<T>& items) {
  io.sequence(items);
}

template <class T, size_t count>
void mapping(Io& io, std::array<T, count>& items) {
  io.sequence(std::span(items));
}

/// `std::map` and its like.
template <class Map>
  requires std::same_as<typename Map::key_type, std::string> && requires { typename Map::mapped_type; }
void mapping(Io& io, Map& map) {
  io.keyed(map);
}

template <class T>
void mapping(Io& io, std::optional<T>& value) {
  if (io.is_reading()) value.reset();
  if (!io.null(!value)) ByType()(io, io.is_reading() ? value.emplace() : *value);
}

template <class T>
void mapping(Io& io, std::unique_ptr<T>& pointer) {
  if (io.is_reading()) pointer.reset();
  if (io.null(!pointer)) return;
  if (io.is_reading()) pointer = std::make_unique<T>();
  ByType()(io, *pointer);
}

template <class T>
void mapping(Io& io, std::shared_ptr<T>& pointer) {
  if (io.is_reading()) pointer.reset();
  if (io.null(!pointer)) return;
  io.shared(pointer, pointer.get(), [&] {
    if (io.is_reading()) pointer = std::make_shared<std::remove_const_t<T>>();
    ByType()(io, const_cast<std::remove_const_t<T>&>(*pointer));
  });
}

/// JSON for a path that ends in `.json`, and YAML for any other.
NYBBLE_API Options options_for(const std::string& path);
NYBBLE_API std::string read_text(const std::string& path);
/// The file appears whole or not at all.
NYBBLE_API void write_text(const std::string& path, std::string_view text);

namespace detail {

inline void map_root(Io& io, auto& value) { ByType()(io, value); }
void map_root(Io& io, auto& value, auto& context, auto&... others) {
  io.with(context, [&] { map_root(io, value, others...); });
}

}  // namespace detail

/// Mappings can ask for each of `contexts` by its type.
template <class T>
T read(std::string_view text, const Options& options = {}, auto&... contexts) {
  T value{};
  Io::read(text, options, [&](Io& io) { detail::map_root(io, value, contexts...); });
  return value;
}

template <class T>
std::string write(const T& value, const Options& options = {}, auto&... contexts) {
  return Io::write(options, [&](Io& io) { detail::map_root(io, const_cast<T&>(value), contexts...); });
}

template <class T>
T read_file(const std::string& path, auto&... contexts) {
  return serial::read<T>(read_text(path), options_for(path), contexts...);
}

template <class T>
void write_file(const T& value, const std::string& path, auto&... contexts) {
  write_text(path, serial::write(value, options_for(path), contexts...));
}

}  // namespace nybble::serial
