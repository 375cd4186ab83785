/// `code` is Futhark's: 2 for a fault in the program or its arguments, and 3 if memory ran out.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int status = 2) : std::runtime_error(message), code(status) {}
  int code;
};

/// The bits of an IEEE binary16.
struct f16 {
  std::uint16_t bits;
};

struct Options {
  int threads = 0;       // For the backends that have threads. 0 is the library's default.
  std::string device{};  // For those that have a GPU: part of a name, or "#k".
  std::string cache_file{};
  std::vector<std::pair<std::string, std::size_t>> tuning{};
};

namespace detail {

using Function = void (*)();
/// A place in the table of functions, which starts with these.
enum Slot : std::size_t {
  none,
  config_new,
  config_free,
  context_new,
  context_free,
  context_sync,
  get_error,
  set_num_threads,
  set_thread_pool,
  set_device,
  set_cache_file,
  set_tuning_param,
};

/// One context. Every value keeps it alive.
class Session {
 public:
  Session(std::vector<Function> functions, std::shared_ptr<void> library, Options options)
      : functions_(std::move(functions)), library_(std::move(library)), options_(std::move(options)) {
    config_ = {call<void*>(config_new), [this](void* config) { call<void>(config_free, config); }};
    void* const config = config_.get();
    const bool has_pool = functions_[set_thread_pool] != nullptr;
    if (options_.threads != 0 && !has_pool) call<void>(set_num_threads, config, options_.threads);
    if (!options_.device.empty()) call<void>(set_device, config, options_.device.c_str());
    if (!options_.cache_file.empty()) call<void>(set_cache_file, config, options_.cache_file.c_str());
    for (const auto& [name, value] : options_.tuning) {
      if (call<int>(set_tuning_param, config, name.c_str(), value) != 0)
        throw Error("there is no tuning parameter " + name);
    }
    void* const context = call<void*>(context_new, config);
    if (context == nullptr) throw Error("out of memory", 3);
    context_ = {context, [this](void* own) { call<void>(context_free, own); }};
    // A start that fails still gives a context.
    if (const std::string error = take_error(); !error.empty()) throw Error(error);
    if (options_.threads != 0 && has_pool)
      ask<void>(set_thread_pool, options_.threads, Function(), static_cast<void*>(nullptr));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  void* context() const { return context_.get(); }

  template <class Result, class... Arguments>
  Result ask(std::size_t slot, Arguments... arguments) {
    return call<Result>(slot, context(), arguments...);
  }

  /// For a function that gives a status. It waits for the work.
  template <class... Arguments>
  void run(std::size_t slot, Arguments... arguments) {
    const std::scoped_lock lock(mutex_);
    check(ask<int>(slot, arguments...));
    check(ask<int>(context_sync));
  }

  /// For one that gives a new handle.
  template <class... Arguments>
  void* make(std::size_t slot, Arguments... arguments) {
    const std::scoped_lock lock(mutex_);
    void* const result = ask<void*>(slot, arguments...);
    check(result != nullptr ? ask<int>(context_sync) : 2);
    return result;
  }

 private:
  template <class Result, class... Arguments>
  Result call(std::size_t slot, Arguments... arguments) {
    if (functions_[slot] == nullptr)
      throw Error("this library's backend or release lacks the operation or the option");
    return reinterpret_cast<Result (*)(Arguments...)>(functions_[slot])(arguments...);
  }

  std::string take_error() {
    const std::unique_ptr<char, void (*)(void*)> text(ask<char*>(get_error), std::free);
    return text ? text.get() : "";
  }

  void check(int status) {
    if (status == 0) return;
    const std::string error = take_error();
    throw Error(error.empty() ? "the library refused the call" : error, status);
  }

  std::vector<Function> functions_;
  std::shared_ptr<void> library_;
  Options options_;
  std::shared_ptr<void> config_;
  std::shared_ptr<void> context_;
  std::mutex mutex_;
};
using SessionPtr = std::shared_ptr<Session>;

class Handle {
 public:
  Handle() = default;
  Handle(const SessionPtr& owner, void* pointer, std::size_t free) : pointer_(pointer, {owner, free}) {}

  const SessionPtr& session() const { return get(), pointer_.get_deleter().session; }
  void* get() const {
    if (!pointer_) throw Error("this value is empty: it has been consumed or moved, or was never set");
    return pointer_.get();
  }
  void* in(const SessionPtr& user) const {
    if (session() != user) throw Error("this value belongs to another context");
    return get();
  }

  /// Futhark does not count the references to such an array, so it must not get into an opaque value.
  bool is_borrowed = false;

 private:
  struct Free {
    void operator()(void* pointer) const { session->ask<int>(slot, pointer); }
    SessionPtr session;
    std::size_t slot;
  };
  std::unique_ptr<void, Free> pointer_;
};

/// A value as a C function takes it, and what had to be made for that.
template <class Raw>
struct Packed {
  Raw raw;
  Handle made{};
  bool is_borrowed = false;
};

inline Packed<void*> packed(Handle made) { return {made.get(), std::move(made)}; }

// A codec stands for one of the manifest's types. `pack` makes an argument. `own` takes a result, and
// `unpack` then gives its value.

template <class T>
struct Scalar {
  using Value = T;
  using Raw = std::conditional_t<std::is_same_v<T, f16>, std::uint16_t, T>;

  static Packed<Raw> pack(const SessionPtr&, T value, bool) { return {std::bit_cast<Raw>(value)}; }
  static T own(const SessionPtr&, Raw raw, bool) { return std::bit_cast<T>(raw); }
  static T unpack(T value) { return value; }
};

template <std::size_t free_slot, std::size_t store_slot = none, std::size_t restore_slot = none>
struct Pointer {
  using Raw = void*;
  static constexpr std::size_t store = store_slot;
  static constexpr std::size_t restore = restore_slot;

  static Handle own(const SessionPtr& session, void* raw, bool may_be_borrowed = false) {
    Handle handle(session, raw, free_slot);
    handle.is_borrowed = may_be_borrowed && store == none;
    return handle;
  }
};

/// Calls a function that takes a place for each output, and then the inputs.
template <class... Outputs, class... Inputs>
auto fetch(const SessionPtr& session, std::size_t slot, const Packed<Inputs>&... inputs) {
  [[maybe_unused]] const bool has_borrowed = (inputs.is_borrowed || ...);
  std::tuple<typename Outputs::Raw...> places{};
  auto owned = std::apply(
      [&](auto&... place) {
        session->run(slot, &place..., inputs.raw...);
        return std::make_tuple(Outputs::own(session, place, has_borrowed)...);
      },
      places);
  return std::apply(
      [](auto&... each) {
        return std::tuple<typename Outputs::Value...>{Outputs::unpack(std::move(each))...};
      },
      owned);
}

template <class Output, class... Inputs>
typename Output::Value fetch_one(const SessionPtr& session, std::size_t slot,
                                 const Packed<Inputs>&... inputs) {
  return std::get<0>(fetch<Output>(session, slot, inputs...));
}

/// Calls a function that makes a value of `Whole` from the items of a tuple.
template <class Whole, class... Parts, class Tuple>
Packed<void*> construct(const SessionPtr& session, std::size_t slot, const Tuple& items, bool must_own) {
  void* result = nullptr;
  [[maybe_unused]] const bool parts_must_own = must_own || !counts_borrowed_arrays;
  std::apply(
      [&](const auto&... item) {
        session->run(slot, &result, Parts::pack(session, item, parts_must_own).raw...);
      },
      items);
  return packed(Whole::own(session, result));
}

template <class T>
decltype(auto) items_of(const T& value) {
  if constexpr (requires { parts_of(value); }) {
    return parts_of(value);
  } else {
    return (value);
  }
}

template <class Codec, std::size_t project>
struct Field : Codec {
  static typename Codec::Value of(const Handle& whole) {
    return fetch_one<Codec>(whole.session(), project, Packed<void*>{whole.get()});
  }
};

template <class T, class Base, std::size_t make, class... Fields>
struct Record : Base {
  using Value = T;

  static Packed<void*> pack(const SessionPtr& session, const T& value, bool must_own) {
    return construct<Base, Fields...>(session, make, items_of(value), must_own);
  }
  static T unpack([[maybe_unused]] const Handle& handle) { return T{Fields::of(handle)...}; }
};

template <class T, std::size_t construct_slot, std::size_t destruct_slot, class... Payload>
struct Case {
  using Value = T;

  template <class Base>
  static Packed<void*> pack(const SessionPtr& session, const T& value, bool must_own) {
    return construct<Base, Payload...>(session, construct_slot, parts_of(value), must_own);
  }
  static T unpack(const Handle& handle) {
    auto payload = fetch<Payload...>(handle.session(), destruct_slot, Packed<void*>{handle.get()});
    return std::apply([](auto&... item) { return T{std::move(item)...}; }, payload);
  }
};

template <class Base, std::size_t variant_slot, class... Cases>
struct Sum : Base {
  using Value = std::variant<typename Cases::Value...>;

  static Packed<void*> pack(const SessionPtr& session, const Value& value, bool must_own) {
    Packed<void*> result{};
    ((std::holds_alternative<typename Cases::Value>(value)
          ? void(result =
                     Cases::template pack<Base>(session, std::get<typename Cases::Value>(value), must_own))
          : void()),
     ...);
    return result;
  }
  static Value unpack(const Handle& handle) {
    using Unpack = Value (*)(const Handle&);
    constexpr std::array<Unpack, sizeof...(Cases)> by_tag{
        [](const Handle& own) { return Value(Cases::unpack(own)); }...};
    return by_tag.at(static_cast<std::size_t>(handle.session()->ask<int>(variant_slot, handle.get())))(
        handle);
  }
};

/// The base of the values that stay in the library. They move, and do not copy.
class Held {
 public:
  Held() = default;
  explicit Held(Handle handle) : handle_(std::move(handle)) {}
  const Handle& handle() const { return handle_; }
  Handle release() { return std::move(handle_); }

 private:
  Handle handle_;
};

template <class T, class Base>
struct ByHandle : Base {
  using Value = T;

  static Packed<void*> pack(const SessionPtr& session, const T& value, [[maybe_unused]] bool must_own) {
    void* const raw = value.handle().in(session);
    if constexpr (Base::store == none) {
      if (must_own && value.handle().is_borrowed) return packed(value.copy().release());
    }
    return {raw, {}, value.handle().is_borrowed};
  }
  static T unpack(Handle handle) { return T(std::move(handle)); }
};

template <std::size_t rank>
std::array<std::int64_t, rank> shape_of(const Handle& handle, std::size_t slot) {
  std::array<std::int64_t, rank> shape{};
  std::memcpy(shape.data(), handle.session()->ask<const std::int64_t*>(slot, handle.get()), sizeof shape);
  return shape;
}

template <std::size_t rank>
std::size_t count_of(const std::array<std::int64_t, rank>& shape) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) throw Error("no array has this shape");
  }
  return count;
}

template <std::size_t rank>
void check_count(std::size_t count, const std::array<std::int64_t, rank>& shape) {
  if (count != count_of(shape))
    throw Error("the shape has " + std::to_string(count_of(shape)) + " elements, but the data has " +
                std::to_string(count));
}

template <class T>
struct CodecOf;
template <class T, std::size_t rank>
struct ArraySlots;

/// All of a `Context` but its entry points. Copies share it, and threads that share it take turns.
class Connection {
 public:
  const SessionPtr& session() const { return session_; }
  /// The `struct futhark_context *`, for the C API.
  void* native_handle() const { return session_->context(); }

  /// A record, a sum or an opaque value as bytes, for the same program to restore.
  template <class T>
  std::string store(const T& value) const {
    const Packed<void*> own = CodecOf<T>::pack(session_, value, false);
    std::size_t size = 0;
    session_->run(CodecOf<T>::store, own.raw, static_cast<void**>(nullptr), &size);
    std::string bytes(size, '\0');
    void* place = bytes.data();
    session_->run(CodecOf<T>::store, own.raw, &place, &size);
    return bytes;
  }

  template <class T>
  T restore(std::string_view bytes) const {
    const std::string padded = padded_for_restore(bytes);
    if (padded.empty()) throw Error("the stored bytes are cut short or malformed");
    return CodecOf<T>::unpack(CodecOf<T>::own(session_, session_->make(CodecOf<T>::restore, padded.data())));
  }

 protected:
  Connection(std::vector<Function> functions, Options options)
      : session_(std::make_shared<Session>(std::move(functions), nullptr, std::move(options))) {}

  Connection(const std::string& path, std::span<const char* const> names, Options options) {
    void* const opened = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (opened == nullptr) throw Error(dlerror());
    const std::shared_ptr<void> library(opened, dlclose);
    std::vector<Function> functions;
    for (const char* name : names) {
      functions.push_back(name != nullptr ? reinterpret_cast<Function>(dlsym(opened, name)) : nullptr);
      if (name != nullptr && functions.back() == nullptr) throw Error(path + " lacks the function " + name);
    }
    session_ = std::make_shared<Session>(std::move(functions), library, std::move(options));
  }

 private:
  SessionPtr session_;
};

}  // namespace detail

/// A dense row-major array in the library.
template <class T, std::size_t rank>
class Array : public detail::Held {
  using Slots = detail::ArraySlots<T, rank>;

 public:
  using Shape = std::array<std::int64_t, rank>;
  using Held::Held;

  /// Copies the data.
  Array(const detail::Connection& context, std::span<const T> data, const Shape& shape)
      : Held(make(context.session(), Slots::make, data, shape)) {}

  /// Shares the data where the library can. It must outlive this array and every result computed from it, and
  /// an entry that consumes the array overwrites it.
  static Array borrow(const detail::Connection& context, std::span<T> data, const Shape& shape) {
    constexpr bool can_borrow = detail::is_on_host && Slots::new_raw != detail::none;
    return Array(make(context.session(), can_borrow ? Slots::new_raw : Slots::make, data, shape));
  }

  Shape shape() const { return detail::shape_of<rank>(handle(), Slots::shape); }
  std::size_t size() const { return detail::count_of(shape()); }

  void copy_to(std::span<T> data) const {
    detail::check_count(data.size(), shape());
    handle().session()->run(Slots::values, handle().get(), data.data());
  }
  /// A `bool` comes as a byte.
  auto values() const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>> data(size());
    handle().session()->run(Slots::values, handle().get(), data.data());
    return data;
  }
  Array copy() const {
    const auto data = values();
    return Array(make(handle().session(), Slots::make, {reinterpret_cast<const T*>(data.data()), data.size()},
                      shape()));
  }
  /// The library's own memory, for as long as the array lives.
  std::span<const T> view() const
    requires(detail::is_on_host && Slots::values_raw != detail::none)
  {
    return {handle().session()->template ask<const T*>(Slots::values_raw, handle().get()), size()};
  }
  T at(const Shape& index) const
    requires(Slots::index != detail::none)
  {
    T element{};
    std::apply(
        [&](auto... place) { handle().session()->run(Slots::index, &element, handle().get(), place...); },
        index);
    return element;
  }

 private:
  static detail::Handle make(const detail::SessionPtr& session, std::size_t slot, std::span<const T> data,
                             const Shape& shape) {
    detail::check_count(data.size(), shape);
    void* const raw =
        std::apply([&](auto... size) { return session->make(slot, data.data(), size...); }, shape);
    return Slots::own(session, raw, slot != Slots::make);
  }
};

/// An array of opaque values or of records.
template <class Slots>
class OpaqueArray : public detail::Held {
  using Element = typename Slots::Element;

 public:
  using Shape = std::array<std::int64_t, Slots::rank>;
  using Held::Held;

  /// Copies the elements, which are in row-major order.
  OpaqueArray(const detail::Connection& context, std::span<const typename Element::Value> elements,
              const Shape& shape)
    requires(Slots::make != detail::none)
      : Held(make(context.session(), elements, shape)) {}

  /// From the array of each field.
  template <class... Arrays>
  static OpaqueArray zip(const detail::Connection& context, const Arrays&... fields) {
    return OpaqueArray(std::move(Slots::Fields::pack(context.session(), std::tie(fields...)).made));
  }
  auto unzip() const { return Slots::Fields::unpack(handle()); }

  Shape shape() const { return detail::shape_of<Slots::rank>(handle(), Slots::shape); }

  typename Element::Value at(const Shape& index) const {
    const auto get = [&](auto... place) {
      return detail::fetch_one<Element>(handle().session(), Slots::index,
                                        detail::Packed<void*>{handle().get()},
                                        detail::Packed<std::int64_t>{place}...);
    };
    return std::apply(get, index);
  }
  void set(const Shape& index, const typename Element::Value& element)
    requires(Slots::set != detail::none)
  {
    const detail::SessionPtr& session = handle().session();
    const auto own = Element::pack(session, element, true);
    std::apply([&](auto... place) { session->run(Slots::set, handle().get(), own.raw, place...); }, index);
  }

 private:
  static detail::Handle make(const detail::SessionPtr& session,
                             std::span<const typename Element::Value> elements, const Shape& shape) {
    detail::check_count(elements.size(), shape);
    std::vector<detail::Packed<void*>> owners;
    std::vector<void*> raws;
    for (const auto& element : elements)
      raws.push_back(owners.emplace_back(Element::pack(session, element, true)).raw);
    void* result = nullptr;
    std::apply([&](auto... size) { session->run(Slots::make, &result, raws.data(), size...); }, shape);
    return Slots::own(session, result);
  }
};

namespace detail {

template <class Base, std::size_t zip, class... Fields>
struct Zipped {
  static Packed<void*> pack(const SessionPtr& session,
                            const std::tuple<const typename Fields::Value&...>& fields) {
    return construct<Base, Fields...>(session, zip, fields, true);
  }
  static std::tuple<typename Fields::Value...> unpack([[maybe_unused]] const Handle& handle) {
    return {Fields::of(handle)...};
  }
};

}  // namespace detail
