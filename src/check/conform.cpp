// Matching values against annotations, which binds the names in those.
#include <fmt/core.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/constants.h"
#include "check/declared.h"
#include "check/movement.h"
#include "check/promote.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

using Kind = Declared::Kind;
using AxisKind = DeclaredAxis::Kind;

class Matcher {
 public:
  Matcher(Context& context, TypeBindings& bindings) : context_(context), bindings_(bindings) {}

  /// Tensors choose the dtype variables before Python numbers can.
  void bind_dtypes(const Value& value, const Declared& type) {
    if (type.kind == Kind::Tensor && !type.dtype_variable.empty()) dtype_names_.insert(type.dtype_variable);
    const auto* tensor = value.as<Tensor>();
    if (tensor != nullptr && !tensor->is_weak && type.kind == Kind::Tensor && !type.dtype_variable.empty() &&
        !bindings_.dtype_of(context_, type.dtype_variable)) {
      bindings_.dtypes.emplace(type.dtype_variable, context_.dtype(*tensor));
    }
    const TupleData* tuple = value.as_tuple();
    for (size_t i = 0; tuple != nullptr && i < std::min(type.items.size(), tuple->items.size()); ++i) {
      bind_dtypes(tuple->items[i], type.items[i]);
    }
  }

  Value match(const Value& value, const Declared& type, const std::string& subject) {
    if (type.kind == Kind::Anything) return value;
    if (type.kind == Kind::Variable && is_dtype(type.dtype_variable))
      return match(value, {Kind::Tensor, std::nullopt, type.dtype_variable}, subject);
    if (is_of_objects(type)) {
      if (const auto* boxed = value.as<Boxed>()) gather(boxed->type, type, subject, {value, &type});
      return value;
    }
    if (value.is<Boxed>() && context_.is_definition) {
      if (context_.typing.is_hole(value.as<Boxed>()->type)) return value;  // It takes the declared type.
      if (const Value known = refreshed(context_, value); !known.is<Boxed>())
        return match(known, type, subject);
    }
    if (type.kind == Kind::Tuple) return match_tuple(value, type, subject);
    if (!value.is_numeric()) mismatch(ErrorCode::WrongType, subject, "is " + context_.show(value), type, "");

    const Element element = element_of(context_, value);
    const DType dtype =
        type.dtype ? *type.dtype
                   : bindings_.dtypes
                         .emplace(type.dtype_variable,
                                  bindings_.dtype_of(context_, type.dtype_variable).value_or(element.dtype))
                         .first->second;
    const Element wanted{dtype, type.kind == Kind::Number && !dtype.is_bool()};
    const bool adapts = element.is_weak || (value.is<bool>() && wanted.is_weak);
    if (adapts ? common_element(element, wanted) != wanted : element.dtype != dtype) {
      const std::string chosen =
          type.dtype ? "" : fmt::format("{} is {} here; ", type.dtype_variable, dtype.name());
      mismatch(ErrorCode::DTypeMismatch, subject,
               element.is_weak ? fmt::format("is a Python {}", python_type_name(element.dtype))
                               : fmt::format("has dtype {}", element.dtype.name()),
               type, fmt::format("{}cast it to {}", chosen, dtype.name()));
    }
    const size_t rank = shape_of(context_, value).size();
    if (!type.run_length(rank)) {
      mismatch(ErrorCode::ShapeMismatch, subject, fmt::format("has rank {}", rank), type,
               "reshape it, or use `...` for any number of axes");
    }
    if (type.kind == Kind::Number && element == wanted) return value;
    Tensor tensor = convert(context_, value, dtype);
    tensor.is_weak = wanted.is_weak;
    return match_shape(tensor, type, subject, {tensor, &type});
  }

  void solve() {
    std::map<VariableId, std::string> unsolved;
    for (const auto& [name, variable] : unknowns_) unsolved.emplace(variable.id(), name);
    Substitution solved;
    const auto is_known = [&](const Size& variable) { return !unsolved.contains(variable.id()); };
    solve_equations(equations_, is_known, [&](const Solution& solution) {
      const VariableId id = solution.variable.id();
      const Size size = context_.sizes.extent(solution.value.substitute(solved));
      bindings_.sizes.emplace(unsolved.extract(id).mapped(), size);
      solved.emplace(id, size);
    });
    for (size_t i = 0; i < equations_.size(); ++i) {
      auto& [pattern, actual] = equations_[i];
      pattern = pattern.substitute(solved);
      for (const Size& variable : unsolved.empty() ? Shape{} : pattern.variables()) {
        if (!is_known(variable)) refuse_undetermined(context_, unsolved.at(variable.id()));
      }
      context_.sizes.require_equal(actual, pattern, [&] { return complaints_[i](equations_[i]); });
    }
  }

  /// Once the sizes are solved: checks what lives in objects, and gives each `?` the size that it was found
  /// to be.
  Value finish(const Value& value, const Declared& type, const std::string& subject) {
    if (type.kind == Kind::Anything || is_quantized(&type)) return value;
    const bool is_variable = type.kind == Kind::Variable && !is_dtype(type.dtype_variable);
    if (is_variable || is_of_objects(type) || value.is<Boxed>()) {
      const Type wanted = instantiate(context_, type, bindings_);
      if (!is_variable && !is_of_objects(type) && wanted.node().has_holes) throw NeedsCall{};
      return coerce(context_, value, wanted, [&] { return subject; });
    }
    if (const TupleData* tuple = value.as_tuple()) {
      std::vector<Value> items;
      for (size_t i = 0; i < type.items.size(); ++i)
        items.push_back(finish(tuple->items[i], type.items[i], part_of(type, i, subject)));
      return tuple_of(std::move(items), tuple->record);
    }
    const auto* tensor = value.as<Tensor>();
    if (tensor == nullptr || type.axes.size() != context_.shape(*tensor).size()) return value;
    Shape shape = context_.shape(*tensor);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (type.axes[axis].kind == AxisKind::Formula &&
          context_.assumptions.mentions(shape[axis], SizeKind::Hidden))
        shape[axis] = evaluate_formula(context_, type.axes[axis].text,
                                       [&](const std::string& name) { return size_named(name); });
    }
    return with_shape(context_, *tensor, shape);
  }

 private:
  /// What an error shows: the tensor and its type, or what they are part of.
  struct Shown {
    Value value;
    const Declared* type;
  };

  bool is_dtype(const std::string& name) const {
    return bindings_.dtypes.contains(name) || dtype_names_.contains(name);
  }

  bool is_of_objects(const Declared& type) const {
    return type.kind > Kind::Variable || (type.kind == Kind::Variable && !is_dtype(type.dtype_variable));
  }

  static std::string part_of(const Declared& type, size_t i, const std::string& subject) {
    return type.record ? fmt::format("field `{}` of {}", type.record->fields[i], subject)
                       : fmt::format("item {} of {}", i, subject);
  }

  /// Learns sizes and dtypes from inside the type of an object. What does not fit is left for `finish`.
  void gather(const Type& given, const Declared& type, const std::string& subject, const Shown& shown) {
    const Type actual = context_.typing.head(given);
    if (const auto* tensor = actual.as<types::Tensor>(); tensor != nullptr && type.kind == Kind::Tensor) {
      if (!type.dtype_variable.empty())
        bindings_.dtypes.emplace(type.dtype_variable, tensor->element.as<types::Prim>()->dtype);
      const std::optional<size_t> run = type.run_length(tensor->axes.size());
      size_t axis = 0;
      for (const auto& [kind, text] : run ? type.axes : std::vector<DeclaredAxis>{}) {
        const auto* size = kind == AxisKind::Formula ? std::get_if<Size>(&tensor->axes[axis]) : nullptr;
        if (size != nullptr)
          expect(evaluate_formula(context_, text, [&](const std::string& name) { return size_named(name); }),
                 *size, axis, subject, shown);
        axis += kind == AxisKind::Run ? *run : 1;
      }
      return;
    }
    std::vector<Type> parts;
    types::for_each_part(actual, [&](const Type& part) { parts.push_back(part); });
    if (actual.as<types::Call>() != nullptr) parts.erase(parts.begin());
    for (size_t i = 0; parts.size() == type.items.size() && i < parts.size(); ++i)
      gather(parts[i], type.items[i], subject, shown);
  }

  void expect(const Size& pattern, const Size& actual, size_t axis, const std::string& subject,
              const Shown& shown) {
    equations_.push_back({pattern, actual});
    complaints_.emplace_back([this, shown, subject, axis](const Equation& equation) {
      return Complaint{ErrorCode::ShapeMismatch,
                       fmt::format("{} is {}, but is declared {}", subject, context_.show(shown.value),
                                   to_string(*shown.type)),
                       {fmt::format("on axis {}, the sizes {{}} and {{}} must match", axis),
                        {equation.actual, equation.pattern}}};
    });
  }

  [[noreturn]] void mismatch(ErrorCode code, const std::string& subject, const std::string& found,
                             const Declared& type, std::string_view way_out) const {
    context_.fail(code, fmt::format("{} {}, but is declared {}", subject, found, to_string(type)), way_out);
  }

  Value match_tuple(const Value& value, const Declared& type, const std::string& subject) {
    const TupleData* tuple = value.as_tuple();
    if (tuple == nullptr || tuple->items.size() != type.items.size() ||
        (type.record && !same_record(type.record.get(), tuple->record.get()))) {
      mismatch(ErrorCode::WrongType, subject, "is " + context_.show(value), type, "");
    }
    if (is_indexed_quantized(type)) return match_quantized(value, type, subject);
    std::vector<Value> items;
    for (size_t i = 0; i < type.items.size(); ++i) {
      items.push_back(match(tuple->items[i], type.items[i], part_of(type, i, subject)));
    }
    return tuple_of(std::move(items), tuple->record);
  }

  /// The type declares the format and the logical shape. The blocks may run along any axis.
  Value match_quantized(const Value& value, const Declared& type, const std::string& subject) {
    std::vector<Value> items = value.as_tuple()->items;
    const Declared& extent = type.items[quantized_field::extent];
    const Tensor own = to_tensor(context_, items[quantized_field::extent]);
    const Value format = from_known(context_, type.items[quantized_field::format].constant, "");
    if (!same(items[quantized_field::format], format))
      mismatch(ErrorCode::DTypeMismatch, subject, "is " + context_.show(value), type,
               "quantise to that format");
    if (!extent.run_length(context_.shape(own).size()))
      mismatch(ErrorCode::ShapeMismatch, subject, "is " + context_.show(value), type, "the ranks must match");
    items[quantized_field::extent] = match_shape(own, extent, subject, {value, &type});
    return tuple_of(std::move(items), type.record);
  }

  Tensor match_shape(const Tensor& tensor, const Declared& type, const std::string& subject,
                     const Shown& shown) {
    Shape shape = context_.shape(tensor);
    size_t axis = 0;
    const auto expect_next = [&](const Size& pattern) {
      expect(pattern, shape[axis], axis, subject, shown);
      ++axis;
    };
    for (const auto& [kind, text] : type.axes) {
      if (kind == AxisKind::Formula) {
        expect_next(
            evaluate_formula(context_, text, [&](const std::string& name) { return size_named(name); }));
      } else if (kind == AxisKind::Any) {
        // Only a name can make a size stricter than `?`.
        if (context_.assumptions.mentions(shape[axis], SizeKind::Named))
          shape[axis] = context_.sizes.forget(shape[axis]);
        ++axis;
      } else if (const size_t length = type.run_length(shape.size()).value(); text == "...") {
        axis += length;
      } else {
        const std::span<const Size> own = std::span(shape).subspan(axis, length);
        const Shape& run = bindings_.runs.try_emplace(text, own.begin(), own.end()).first->second;
        if (run.size() != length) {
          mismatch(ErrorCode::ShapeMismatch, subject, fmt::format("has rank {}", shape.size()), type,
                   fmt::format("{} stands for {} axes here", text, run.size()));
        }
        for (const Size& size : run) expect_next(size);
      }
    }
    return with_shape(context_, tensor, shape);
  }

  Size size_named(const std::string& name) {
    if (const auto found = bindings_.sizes.find(name); found != bindings_.sizes.end()) return found->second;
    return unknowns_.try_emplace(name, Size::variable(name)).first->second;
  }

  Context& context_;
  TypeBindings& bindings_;
  std::set<std::string> dtype_names_;
  std::map<std::string, Size> unknowns_;
  std::vector<Equation> equations_;
  std::vector<std::function<Complaint(const Equation&)>> complaints_;
};

}  // namespace

void conform(Context& context, std::span<const Annotated> values, TypeBindings& bindings) {
  Matcher matcher(context, bindings);
  for (const Annotated& each : values) matcher.bind_dtypes(*each.value, each.type);
  for (const Annotated& each : values) *each.value = matcher.match(*each.value, each.type, each.subject);
  matcher.solve();
  for (const Annotated& each : values) *each.value = matcher.finish(*each.value, each.type, each.subject);
}

}  // namespace nybble::check
