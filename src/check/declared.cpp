#include "check/declared.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/builtins.h"
#include "check/constants.h"
#include "check/movement.h"
#include "check/promote.h"
#include "check/quantized.h"
#include "syntax/parse.h"

namespace nybble::check {
namespace {

using Kind = Declared::Kind;
using AxisKind = DeclaredAxis::Kind;
using SizeNamed = std::function<Size(const std::string&)>;

constexpr int max_formula_depth = 64;

DeclaredAxis declared_axis(const Context& context, const Known& axis) {
  if (std::holds_alternative<None>(axis.value)) return {AxisKind::Any, "?"};
  if (std::holds_alternative<Ellipsis>(axis.value)) return {AxisKind::Run, "..."};
  if (const auto* text = std::get_if<std::string>(&axis.value)) {
    return {*text == "?" ? AxisKind::Any : text->starts_with('*') ? AxisKind::Run : AxisKind::Formula, *text};
  }
  const auto* number = std::get_if<Integer>(&axis.value);
  if (number == nullptr || *number < 0 || *number > INT64_MAX) {
    context.fail(ErrorCode::Annotation, "this is not the size of an axis",
                 R"(write a number that is not negative, a formula such as "k // 2", None or ...)");
  }
  return {AxisKind::Formula, to_string(*number)};
}

Declared declared_known(const Context& context, const Known& annotation);

Declared declared_quantized(const Context& context, const Tuple& fields) {
  Declared type{.kind = Kind::Tuple, .record = fields.record};
  for (const Known& field : fields.items) {
    const bool is_tensor =
        type.items.size() < quantized_field::format && !std::holds_alternative<None>(field.value);
    type.items.push_back(is_tensor ? declared_known(context, field)
                                   : Declared{.kind = Kind::Constant, .constant = field});
  }
  if (type.items[quantized_field::extent].kind != Kind::Tensor) {
    context.fail(ErrorCode::Annotation, "a quantised tensor is not a type",
                 R"(write one such as ny.Quantized["mxfp4", "m", "k"])");
  }
  return type;
}

/// `ny.Quantized` alone declares neither a format nor a shape.
bool is_indexed_quantized(const Declared& type) {
  return is_quantized(&type) && type.items[quantized_field::format].kind == Kind::Constant;
}

/// The type of `extent` has one more axis than the user wrote.
std::string quantized_text(const Declared& type) {
  std::string text = "Quantized[" + to_string(type.items[quantized_field::format]);
  const std::vector<DeclaredAxis>& axes = type.items[quantized_field::extent].axes;
  for (size_t i = 0; i + 1 < axes.size(); ++i) text += ", " + axes[i].text;
  return text + "]";
}

Declared declared_known(const Context& context, const Known& annotation) {
  Declared type;
  const auto set_items = [&](std::span<const Known> items) {
    type.kind = Kind::Tuple;
    for (const Known& item : items) type.items.push_back(declared_known(context, item));
  };
  std::visit(
      Overloaded{[&](DType dtype) { type = {Kind::Tensor, dtype}; },
                 [&](const DTypeVariable& variable) { type = {Kind::Tensor, std::nullopt, variable.name}; },
                 [&](const Annotation& tensor) {
                   type = declared_known(context, *tensor.element);
                   for (const Known& axis : tensor.axes) type.axes.push_back(declared_axis(context, axis));
                 },
                 [&](const Tuple& tuple) {
                   if (!is_quantized(&tuple)) return set_items(tuple.items);
                   type = declared_quantized(context, tuple);
                 },
                 [&](const std::shared_ptr<const RecordClass>& record) {
                   set_items(record->annotations);
                   type.record = record;
                 },
                 [&](const std::string& text) {
                   const BuiltinRow* python_type = find_python_builtin(text);
                   if (python_type == nullptr) {
                     context.fail(ErrorCode::Annotation, fmt::format("the string \"{}\" is not a type", text),
                                  R"(quote only the sizes, as in f32["n"])");
                   }
                   type = declared(context, Builtin{python_type});
                 },
                 [](const auto&) {}},
      annotation.value);
  if (std::ranges::count(type.axes, AxisKind::Run, &DeclaredAxis::kind) > 1) {
    context.fail(ErrorCode::Annotation, to_string(type) + " has more than one run of axes", "keep one `...`");
  }
  return type;
}

std::optional<Size> formula_value(const syntax::Expr& expr, const SizeNamed& size_named, int depth) {
  using syntax::Operator;
  if (const auto* name = expr.as<syntax::Name>()) return size_named(std::string(name->text));
  if (const auto* number = expr.as<syntax::IntegerLiteral>();
      number != nullptr && number->value <= INT64_MAX) {
    return static_cast<int64_t>(number->value);
  }
  const auto* binary = expr.as<syntax::Binary>();
  if (binary == nullptr || depth == max_formula_depth) return std::nullopt;
  const auto a = formula_value(*binary->left, size_named, depth + 1);
  const auto b = formula_value(*binary->right, size_named, depth + 1);
  if (!a || !b) return std::nullopt;
  if (binary->op == Operator::Add) return *a + *b;
  if (binary->op == Operator::Sub) return *a - *b;
  if (binary->op == Operator::Mul) return *a * *b;
  if (b->constant().value_or(1) <= 0) return std::nullopt;
  if (binary->op == Operator::FloorDiv) return floor_div(*a, *b);
  if (binary->op == Operator::Mod) return floor_mod(*a, *b);
  return std::nullopt;
}

class Matcher {
 public:
  Matcher(Context& context, TypeBindings& bindings) : context_(context), bindings_(bindings) {}

  /// Tensors choose the dtype variables before Python numbers can.
  void bind_dtypes(const Value& value, const Declared& type) {
    if (const auto* tensor = value.as<Tensor>();
        tensor != nullptr && !tensor->is_weak && !type.dtype_variable.empty()) {
      bindings_.dtypes.emplace(type.dtype_variable, context_.dtype(*tensor));
    }
    const TupleData* tuple = value.as_tuple();
    for (size_t i = 0; tuple != nullptr && i < std::min(type.items.size(), tuple->items.size()); ++i) {
      bind_dtypes(tuple->items[i], type.items[i]);
    }
  }

  Value match(const Value& value, const Declared& type, const std::string& subject) {
    if (type.kind == Kind::Anything) return value;
    if (type.kind == Kind::Tuple) return match_tuple(value, type, subject);
    if (!value.is_numeric()) mismatch(ErrorCode::WrongType, subject, "is " + context_.show(value), type, "");

    const Element element = element_of(context_, value);
    const DType dtype =
        type.dtype ? *type.dtype : bindings_.dtypes.emplace(type.dtype_variable, element.dtype).first->second;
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
    const auto is_known = [&](const Size& variable) {
      return std::ranges::none_of(unknowns_, [&](const auto& unknown) { return unknown.second == variable; });
    };
    while (const auto solution = solve_one(equations_, is_known)) {
      const auto& [position, variable, size] = *solution;
      const auto solved =
          std::ranges::find(unknowns_, variable, [](const auto& unknown) { return unknown.second; });
      bindings_.sizes.emplace(solved->first, context_.sizes.extent(size));
      unknowns_.erase(solved);
      for (Equation& equation : equations_)
        equation.pattern = equation.pattern.substitute({{variable.id(), size}});
    }
    for (size_t i = 0; i < equations_.size(); ++i) {
      const auto& [pattern, actual] = equations_[i];
      for (const auto& [name, variable] : unknowns_) {
        if (pattern.mentions(variable.id())) refuse_undetermined(context_, name);
      }
      context_.sizes.require_equal(actual, pattern, [&] { return complaints_[i](equations_[i]); });
    }
  }

 private:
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
      const std::string part =
          type.record ? fmt::format("field `{}`", type.record->fields[i]) : fmt::format("item {}", i);
      items.push_back(match(tuple->items[i], type.items[i], fmt::format("{} of {}", part, subject)));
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

  /// What an error shows: the tensor and its type, or what they are part of.
  struct Shown {
    Value value;
    const Declared* type;
  };

  Tensor match_shape(const Tensor& tensor, const Declared& type, const std::string& subject,
                     const Shown& shown) {
    Shape shape = context_.shape(tensor);
    size_t axis = 0;
    const auto expect = [&](const Size& pattern) {
      equations_.push_back({pattern, shape[axis]});
      complaints_.emplace_back([this, shown, subject, axis](const Equation& equation) {
        return Complaint{ErrorCode::ShapeMismatch,
                         fmt::format("{} is {}, but is declared {}", subject, context_.show(shown.value),
                                     to_string(*shown.type)),
                         {fmt::format("on axis {}, the sizes {{}} and {{}} must match", axis),
                          {equation.actual, equation.pattern}}};
      });
      ++axis;
    };
    for (const auto& [kind, text] : type.axes) {
      if (kind == AxisKind::Formula) {
        expect(evaluate_formula(context_, text, [&](const std::string& name) { return size_named(name); }));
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
        for (const Size& size : run) expect(size);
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
  std::map<std::string, Size> unknowns_;
  std::vector<Equation> equations_;
  std::vector<std::function<Complaint(const Equation&)>> complaints_;
};

}  // namespace

std::optional<size_t> Declared::run_length(size_t rank) const {
  if (std::ranges::count(axes, AxisKind::Run, &DeclaredAxis::kind) == 0) {
    return rank == axes.size() ? std::optional<size_t>(0) : std::nullopt;
  }
  return rank + 1 >= axes.size() ? std::optional(rank + 1 - axes.size()) : std::nullopt;
}

Declared declared(const Context& context, const Value& annotation) {
  if (const auto dtype = dtype_of_python_type(annotation)) return {Kind::Number, dtype};
  if (annotation.is_numeric()) {
    context.fail(ErrorCode::Annotation, context.show(annotation) + " is not a type",
                 R"(write one such as f32["n"])");
  }
  return declared_known(context, known_annotation(annotation));
}

Known known_annotation(const Value& annotation) {
  if (dtype_of_python_type(annotation)) return {std::string(annotation.as<Builtin>()->row->name)};
  const TupleData* tuple = annotation.as_tuple();
  if (tuple == nullptr || is_quantized(tuple)) return to_known(annotation).value_or(Known{});
  Tuple items;
  for (const Value& item : tuple->items) items.items.push_back(known_annotation(item));
  return {std::move(items)};
}

std::string to_string(const Known& constant) {
  return std::visit(Overloaded{[](const std::string& text) { return '"' + text + '"'; },
                               [](DType dtype) { return std::string(dtype.name()); },
                               [](Integer number) { return to_string(number); },
                               [](bool truth) { return std::string(truth ? "True" : "False"); },
                               [](const Tuple& tuple) {
                                 std::string inside;
                                 for (const Known& item : tuple.items)
                                   inside += (inside.empty() ? "" : ", ") + to_string(item);
                                 return (tuple.record ? tuple.record->name : "") + "(" + inside + ")";
                               },
                               [](const auto&) { return std::string("None"); }},
                    constant.value);
}

std::string to_string(const Declared& type) {
  if (is_indexed_quantized(type)) return quantized_text(type);
  std::string inside;
  for (const DeclaredAxis& axis : type.axes) inside += (inside.empty() ? "" : ", ") + axis.text;
  for (const Declared& item : type.items) inside += (inside.empty() ? "" : ", ") + to_string(item);
  switch (type.kind) {
    case Kind::Anything: return "_";
    case Kind::Number: return std::string(python_type_name(type.dtype.value()));
    case Kind::Tuple:
      return type.record ? type.record->name : "(" + inside + (type.items.size() == 1 ? ",)" : ")");
    case Kind::Constant: return to_string(type.constant);
    case Kind::Tensor: break;
  }
  return (type.dtype ? std::string(type.dtype->name()) : type.dtype_variable) +
         (inside.empty() ? "" : "[" + inside + "]");
}

Size evaluate_formula(const Context& context, const std::string& text, const SizeNamed& size_named) {
  std::shared_ptr<const syntax::Tree> tree;
  try {
    tree = syntax::parse_module({"", text});
  } catch (const Diagnostic&) {
    tree = nullptr;  // Reported below, at the annotation.
  }
  const auto* line = tree && tree->body.size() == 1 ? tree->body[0]->as<syntax::Evaluate>() : nullptr;
  if (const auto size = line != nullptr ? formula_value(*line->value, size_named, 0) : std::nullopt)
    return *size;
  context.fail(ErrorCode::Annotation, fmt::format("\"{}\" is not a size", text),
               "a size is made of names, integers, +, -, *, // and %");
}

void refuse_undetermined(const Context& context, const std::string& size) {
  context.fail(ErrorCode::Annotation, fmt::format("nothing determines the size `{}`", size),
               fmt::format("use it alone as an axis, or add a parameter `{}: int`", size));
}

void conform(Context& context, std::span<const Annotated> values, TypeBindings& bindings) {
  Matcher matcher(context, bindings);
  for (const Annotated& each : values) matcher.bind_dtypes(*each.value, each.type);
  for (const Annotated& each : values) *each.value = matcher.match(*each.value, each.type, each.subject);
  matcher.solve();
}

}  // namespace nybble::check
