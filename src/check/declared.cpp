#include "check/declared.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/builtins.h"
#include "check/constants.h"
#include "check/quantized.h"
#include "syntax/parse.h"

namespace nybble::check {
namespace {

using Kind = Declared::Kind;
using AxisKind = DeclaredAxis::Kind;
using SizeNamed = std::function<Size(const std::string&)>;

constexpr int max_formula_depth = 64;

[[noreturn]] void refuse_kind(const Context& context, std::string_view position, std::string_view wanted,
                              const DTypeVariable& variable) {
  context.fail(ErrorCode::WrongKind,
               fmt::format("{} must have the kind {}, but {} has the kind {}", position, wanted,
                           variable.name, name_of(variable.kind.value_or(types::Kind::Type))),
               R"(the `kind` of a ny.TypeVar is "type", "dtype", "size" or "shape")");
}

DeclaredAxis declared_axis(const Context& context, const Known& axis) {
  if (std::holds_alternative<None>(axis.value)) return {AxisKind::Any, "?"};
  if (std::holds_alternative<Ellipsis>(axis.value)) return {AxisKind::Run, "..."};
  if (const auto* text = std::get_if<std::string>(&axis.value)) {
    return {*text == "?" ? AxisKind::Any : text->starts_with('*') ? AxisKind::Run : AxisKind::Formula, *text};
  }
  if (const auto* variable = std::get_if<DTypeVariable>(&axis.value)) {
    if (variable->kind == types::Kind::ShapeVar) return {AxisKind::Formula, variable->name};
    if (variable->kind == types::Kind::Shape) return {AxisKind::Run, "*" + variable->name};
    refuse_kind(context, "an axis", "ShapeVar or Shape", *variable);
  }
  const auto* number = std::get_if<Integer>(&axis.value);
  if (number == nullptr || *number < 0 || *number > INT64_MAX) {
    context.fail(ErrorCode::Annotation, "this is not the size of an axis",
                 R"(write a number that is not negative, a formula such as "k // 2", None or ...)");
  }
  return {AxisKind::Formula, to_string(*number)};
}

/// Aliases and classes share their parts, and a `Declared` does not, so a few lines could make a vast one.
struct Extent {
  size_t parts = 0;
  size_t depth = 0;
};

Declared declared_known(const Context& context, const Known& annotation, Extent& extent,
                        std::string_view position = "an annotation");

Declared declared_quantized(const Context& context, const Tuple& fields, Extent& extent) {
  Declared type{.kind = Kind::Tuple, .record = fields.record};
  for (const Known& field : fields.items) {
    const bool is_tensor =
        type.items.size() < quantized_field::format && !std::holds_alternative<None>(field.value);
    type.items.push_back(is_tensor ? declared_known(context, field, extent)
                                   : Declared{.kind = Kind::Constant, .constant = field});
  }
  if (type.items[quantized_field::extent].kind != Kind::Tensor) {
    context.fail(ErrorCode::Annotation, "a quantised tensor is not a type",
                 R"(write one such as ny.Quantized["mxfp4", "m", "k"])");
  }
  return type;
}

/// The type of `extent` has one more axis than the user wrote.
std::string quantized_text(const Declared& type) {
  std::string text = "Quantized[" + to_string(type.items[quantized_field::format]);
  const std::vector<DeclaredAxis>& axes = type.items[quantized_field::extent].axes;
  for (size_t i = 0; i + 1 < axes.size(); ++i) text += ", " + axes[i].text;
  return text + "]";
}

Declared declared_former(const Context& context, const Former& former, Extent& extent) {
  using enum Former::Kind;
  const std::string name = to_string(Former{former.kind, former.name, former.tag});
  if (former.kind == Constructor || former.kind == DataBase) {
    context.fail(
        ErrorCode::WrongKind, name + " is not a type",
        former.kind == Constructor ? "it is a constructor; name its data type" : "derive a class from it");
  }
  const Type* definition = former.name ? types::definition_of(*former.name) : nullptr;
  const size_t given = former.arguments ? former.arguments->size() : 0;
  // A data type that is still being defined is checked with the rest of its group.
  const size_t count = definition != nullptr     ? former.data().parameters.size()
                       : former.kind == Data     ? given
                       : former.kind == ForAll   ? std::max<size_t>(given, 2)
                       : former.kind == Callable ? 2
                                                 : 1;
  if (former.arguments && given != count) {
    context.fail(ErrorCode::Arguments, fmt::format("{} takes {} type argument{}, but got {}", name, count,
                                                   count == 1 ? "" : "s", given));
  }
  Declared type{.kind = former.kind == Data  ? Kind::Data
                        : former.kind == Ref ? Kind::Ref
                                             : Kind::ForAll,
                .data = former.name};
  type.items.resize(count);
  for (size_t i = 0; i < given; ++i) {
    const Known& argument = (*former.arguments)[i];
    const auto* parameters =
        former.kind == Callable && i == 0 ? std::get_if<Tuple>(&argument.value) : nullptr;
    if (parameters != nullptr) {
      type.items[i].kind = Kind::Tuple;
      for (const Known& each : parameters->items)
        type.items[i].items.push_back(declared_known(
            context, each, extent, fmt::format("parameter {} of a function", type.items[i].items.size())));
      continue;
    }
    type.items[i] =
        declared_known(context, argument, extent,
                       former.kind == Ref        ? "the content of a reference"
                       : former.kind == Callable ? "the result of a function"
                                                 : fmt::format("type argument {} of {}", i, name));
  }
  if (former.kind == Unique) {
    type.items[0].is_consumed = true;
    return type.items[0];
  }
  if (former.kind == Callable) {
    if (type.items[0].kind != Kind::Tuple) return {};
    Declared function{.kind = Kind::Function, .items = type.items[0].items};
    function.items.push_back(type.items[1]);
    return function;
  }
  if (former.kind == ForAll &&
      (type.items.back().kind != Kind::Function ||
       std::ranges::count(type.items, Kind::Variable, &Declared::kind) + 1 != std::ssize(type.items))) {
    context.fail(ErrorCode::WrongKind, "ny.ForAll takes type variables, and then a function's type",
                 "write ny.ForAll[T, Callable[[T], T]]");
  }
  return type;
}

Declared declared_known(const Context& context, const Known& annotation, Extent& extent,
                        std::string_view position) {
  const Override deeper(extent.depth, extent.depth + 1);
  if (++extent.parts > types::max_weight || extent.depth > types::max_depth) {
    context.fail(
        ErrorCode::Limit,
        fmt::format("a type may have {} parts, nested at most {} deep", types::max_weight, types::max_depth),
        "keep the parts in a tensor or a ny.List");
  }
  Declared type;
  const auto set_items = [&](std::span<const Known> items) {
    type.kind = Kind::Tuple;
    for (const Known& item : items)
      type.items.push_back(
          declared_known(context, item, extent, fmt::format("item {} of a tuple", type.items.size())));
  };
  std::visit(Overloaded{[&](DType dtype) { type = {Kind::Tensor, dtype}; },
                        [&](const DTypeVariable& variable) {
                          if (variable.kind == types::Kind::ShapeVar || variable.kind == types::Kind::Shape)
                            refuse_kind(context, position, "Type", variable);
                          type = {variable.kind == types::Kind::BaseType ? Kind::Tensor : Kind::Variable,
                                  std::nullopt, variable.name};
                        },
                        [&](const FormerPtr& former) { type = declared_former(context, *former, extent); },
                        [&](Integer number) {
                          context.fail(ErrorCode::WrongKind,
                                       fmt::format("{} must have the kind Type, but {} is a size", position,
                                                   to_string(number)));
                        },
                        [&](const Annotation& tensor) {
                          const auto* variable = std::get_if<DTypeVariable>(&tensor.element->value);
                          if (variable != nullptr &&
                              variable->kind.value_or(types::Kind::BaseType) != types::Kind::BaseType)
                            refuse_kind(context, "the dtype of a tensor", "BaseType", *variable);
                          type = declared_known(context, *tensor.element, extent);
                          if (variable == nullptr && (type.kind != Kind::Tensor || !type.axes.empty()))
                            context.fail(ErrorCode::WrongKind,
                                         fmt::format("the dtype of a tensor cannot be {}", to_string(type)));
                          type.kind = Kind::Tensor;
                          for (const Known& axis : tensor.axes)
                            type.axes.push_back(declared_axis(context, axis));
                        },
                        [&](const Tuple& tuple) {
                          if (!is_quantized(&tuple)) return set_items(tuple.items);
                          type = declared_quantized(context, tuple, extent);
                        },
                        [&](const std::shared_ptr<const RecordClass>& record) {
                          set_items(record->annotations);
                          type.record = record;
                        },
                        [&](const std::string& text) {
                          const BuiltinRow* python_type = find_python_builtin(text);
                          if (python_type == nullptr) {
                            context.fail(ErrorCode::Annotation,
                                         fmt::format("the string \"{}\" is not a type", text),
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
  Extent extent;
  return declared_known(context, known_annotation(annotation), extent);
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

/// `ny.Quantized` alone declares neither a format nor a shape.
bool is_indexed_quantized(const Declared& type) {
  return is_quantized(&type) && type.items[quantized_field::format].kind == Kind::Constant;
}

std::string to_string(const Former& former) {
  constexpr std::string_view names[] = {"", "", "ny.Ref", "Callable", "ny.ForAll", "ny.Unique", "ny.Data"};
  if (!former.name) return std::string(names[static_cast<size_t>(former.kind)]);
  return former.name->to_string() +
         (former.kind == Former::Kind::Constructor ? "." + former.constructor().name : "");
}

std::string to_string(const Declared& type) {
  if (type.is_consumed) {
    Declared plain = type;
    plain.is_consumed = false;
    return "Unique[" + to_string(plain) + "]";
  }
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
    case Kind::Data: return type.data.value().to_string() + (inside.empty() ? "" : "[" + inside + "]");
    case Kind::Ref: return "Ref[" + inside + "]";
    case Kind::ForAll: return "ForAll[" + inside + "]";
    case Kind::Function: {
      const std::string result = to_string(type.items.back());
      inside.resize(inside.size() - result.size() - (type.items.size() > 1 ? 2 : 0));
      return "(" + inside + ") -> " + result;
    }
    case Kind::Variable:
    case Kind::Tensor: break;
  }
  return (type.dtype ? std::string(type.dtype->name()) : type.dtype_variable) +
         (inside.empty() ? "" : "[" + inside + "]");
}

Size evaluate_formula(const Context& context, const std::string& text, const SizeNamed& size_named) {
  // Most are one name or one number, which need no parser.
  constexpr size_t safe_digits = 18;
  if (!text.empty() && text.size() <= safe_digits &&
      std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; }))
    return std::stoll(text);
  if (text.size() == 1 && (text[0] | 32) >= 'a' && (text[0] | 32) <= 'z') return size_named(text);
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

}  // namespace nybble::check
