#include "api/known.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "nybble/error.h"
#include "types/overloaded.h"

namespace nybble {
namespace {

using check::Known;

Known known_of(const Value& value, Known (*of_tensor)(const Tensor&)) {
  return std::visit(Overloaded{
                        [](std::monostate) { return Known{check::None{}}; },
                        [](int64_t number) { return Known{check::Integer{number}}; },
                        [](uint64_t number) { return Known{check::Integer{number}}; },
                        [&](const Tensor& tensor) { return of_tensor(tensor); },
                        [&](const Tuple& tuple) {
                          check::Tuple known{.record = tuple.record.get()};
                          for (const Value& item : tuple.items)
                            known.items.push_back(known_of(item, of_tensor));
                          return Known{std::move(known)};
                        },
                        [](const Data& data) { return Known{check::DataArgument{data.type()}}; },
                        [](const Constant& constant) { return constant.known(); },
                        [](const auto& plain) { return Known{plain}; },
                    },
                    value.variant());
}

std::vector<int64_t> shape_of(const Tensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

Value integer_value(check::Integer number) {
  if (number >= INT64_MIN && number <= INT64_MAX) return static_cast<int64_t>(number);
  if (number > 0 && number <= UINT64_MAX) return static_cast<uint64_t>(number);
  throw CallError("the result is an integer that does not fit in 64 bits");
}

// `same` compares two alternatives of one type. Numbers compare by their bits, so that NaN matches itself and
// -0 does not match +0.
template <class T>
bool same(const T& a, const T& b) {
  if constexpr (std::is_empty_v<T>) {
    return true;
  } else {
    return a == b;
  }
}
bool same(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }
bool same(std::complex<double> a, std::complex<double> b) {
  return same(a.real(), b.real()) && same(a.imag(), b.imag());
}
bool same(const check::DTypeVariable& a, const check::DTypeVariable& b) {
  return a.name == b.name && a.kind == b.kind;
}
bool same(const check::FormerPtr& a, const check::FormerPtr& b) {
  return a->kind == b->kind && a->name == b->name && a->tag == b->tag &&
         a->arguments.has_value() == b->arguments.has_value() &&
         (!a->arguments || std::ranges::equal(*a->arguments, *b->arguments, is_same));
}
bool same(const check::DataArgument& a, const check::DataArgument& b) { return a.type == b.type; }
bool same(const check::StandIn& a, const check::StandIn& b) { return a.dtype == b.dtype; }
bool same(const check::Caller& a, const check::Caller& b) {
  return a.file == b.file && a.first_line == b.first_line;
}
bool same(const check::Annotation& a, const check::Annotation& b) {
  return is_same(*a.element, *b.element) && std::ranges::equal(a.axes, b.axes, is_same);
}
bool same(const check::Tuple& a, const check::Tuple& b) {
  return a.record == b.record && std::ranges::equal(a.items, b.items, is_same);
}
bool same(const check::ConstantArray& a, const check::ConstantArray& b) {
  return a.dtype == b.dtype && a.shape == b.shape && *a.bytes == *b.bytes;
}
bool same(const check::Import& a, const check::Import& b) { return a.module == b.module; }
bool same(const check::Unusable& a, const check::Unusable& b) { return a.description == b.description; }
bool same(const check::TensorArgument& a, const check::TensorArgument& b) {
  return a.dtype == b.dtype && a.shape == b.shape;
}

}  // namespace

Known known_argument(const Value& value) {
  return known_of(value, [](const Tensor& tensor) {
    return Known{check::TensorArgument{tensor.dtype(), shape_of(tensor)}};
  });
}

Known known_constant(const Value& value) {
  return known_of(value, [](const Tensor& tensor) {
    Tensor dense = tensor.contiguous();
    std::span<std::byte> bytes = dense.bytes();
    auto copy = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
    return Known{check::ConstantArray{tensor.dtype(), shape_of(tensor), std::move(copy)}};
  });
}

Value value_of(const Known& known, const std::function<Tensor(const check::TensorArgument&)>& tensor,
               const std::function<Data(const Type&)>& data) {
  return std::visit(
      Overloaded{
          [](check::None) { return Value(); },
          [](check::Integer number) { return integer_value(number); },
          [&](const check::TensorArgument& argument) { return Value(tensor(argument)); },
          [&](const check::DataArgument& own) {
            return Value(data ? data(own.type) : Data(own.type, std::shared_ptr<void>()));
          },
          [](const check::ConstantArray& array) {
            return Value(
                Tensor(array.dtype, const_cast<std::byte*>(array.bytes->data()), array.shape).copy());
          },
          [&](const check::Tuple& tuple) {
            Tuple value{.record = RecordType(tuple.record)};
            value.items.reserve(tuple.items.size());
            for (const Known& item : tuple.items) value.items.push_back(value_of(item, tensor, data));
            return Value(std::move(value));
          },
          [&]<class T>(const T& other) {
            if constexpr (std::constructible_from<Value, T>) {
              return Value(other);
            } else {
              return Value(Constant(std::make_shared<const Known>(known)));
            }
          },
      },
      known.value);
}

bool is_same(const Known& a, const Known& b) {
  return a.value.index() == b.value.index() &&
         std::visit([&]<class T>(const T& first) { return same(first, std::get<T>(b.value)); }, a.value);
}

}  // namespace nybble
