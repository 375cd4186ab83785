// A function whose annotations fix its types, checked once for all sizes.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "check/check.h"
#include "check/declared.h"
#include "nybble/error.h"

namespace nybble::aot {

/// The function has no one C type. The message says why.
class Unexportable : public Error {
 public:
  using Error::Error;
};

struct Parameter {
  std::string name;
  check::Declared type;
  check::Known stand_in;
};

/// One of the graph's parameters.
struct Slot {
  check::Declared type;         // A tensor, a number or a constant.
  bool is_quantized;            // Whether it is part of a `Quantized`.
  bool is_inside_data = false;  // Then it has no elements, and gives the sizes in a data value's type.
};

class Signature {
 public:
  /// Throws `Unexportable`, or `CompileError`.
  explicit Signature(const check::Callable& function);

  /// The shape of each slot. A size becomes the next multiple that the function needs.
  std::vector<std::vector<int64_t>> shapes_for(
      const std::function<int64_t(const std::string& size)>& value_of) const;
  /// What `shapes_for` asks about, with the likeliest to be small first.
  std::vector<std::string> sizes() const;

  check::Description description;
  std::vector<Parameter> parameters;
  std::vector<Slot> slots;
  /// It takes no `?` axis to be 1.
  check::Instance instance;
  /// The same graph, or one in which such an axis stretches if it is 1.
  std::shared_ptr<const graph::Function> general;

 private:
  void add_slots(const check::Declared& type, const check::Known& stand_in, bool is_quantized);

  void add_inner_slots(const check::Declared& type);

  std::shared_ptr<check::Assumptions> assumptions_ = std::make_shared<check::Assumptions>();
};

}  // namespace nybble::aot
