#include "check/context.h"

#include <fmt/format.h>

#include "check/boxes.h"
#include "check/builtins.h"
#include "check/constants.h"
#include "check/declared.h"
#include "check/quantized.h"
#include "check/scope.h"
#include "formats/scalar.h"
#include "formats/text.h"
#include "syntax/tree.h"

namespace nybble::check {
namespace {

constexpr size_t max_shown_items = 24;

std::string show_float(double value) { return text::as_float(fmt::to_string(value)); }

std::string show_tensor(const Context& context, const Tensor& tensor) {
  const DType dtype = context.dtype(tensor);
  std::string text(tensor.is_weak ? python_type_name(dtype) : dtype.name());
  const Shape& shape = context.shape(tensor);
  for (const Size& size : shape) text += (&size == shape.data() ? "[" : ", ") + context.sizes.show(size);
  return shape.empty() ? text : text + "]";
}

std::string show_quantized(const Context& context, const Tensor& extent, const Value& format) {
  std::string text = "Quantized[" + to_string(to_known(format).value_or(Known{}));
  const Shape& shape = context.shape(extent);
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) text += ", " + context.sizes.show(shape[axis]);
  return text + "]";
}

std::string show_tuple(const Context& context, const TupleData& tuple) {
  if (const auto* extent = is_quantized(&tuple) ? tuple.items[quantized_field::extent].as<Tensor>() : nullptr)
    return show_quantized(context, *extent, tuple.items[quantized_field::format]);
  if (!tuple.record) return "(" + context.show(tuple.items, ", ") + (tuple.items.size() == 1 ? ",)" : ")");
  std::string text = tuple.record->name + "(";
  for (size_t i = 0; i < tuple.items.size(); ++i) {
    text += fmt::format("{}{}: {}", i > 0 ? ", " : "", tuple.record->fields[i], context.show(tuple.items[i]));
  }
  return text + ")";
}

void fix_leaves(Context& context, const Value& value, const std::set<size_t>& candidates) {
  if (!value.is<Tensor>() && !value.is<Size>()) return;
  const graph::Value id =
      value.is<Size>() ? context.builder.scalar(*value.as<Size>()) : value.as<Tensor>()->id;
  bool has_learned = false;
  for (const size_t leaf : context.builder.parameters_behind(id)) {
    if (!candidates.contains(leaf)) continue;
    context.assumptions.restart_if_stale();
    has_learned |= context.assumptions.fixed_leaves.insert(leaf).second;
  }
  if (has_learned) throw Restart{};
}

}  // namespace

std::string to_string(Integer value) { return fmt::format("{}", value); }

std::string_view python_type_name(DType dtype) {
  return dtype.is_bool() ? "bool" : dtype.is_integer() ? "int" : dtype.is_float() ? "float" : "complex";
}

void Context::expected(std::string_view what, const Value& value, std::string_view way_out) const {
  if (is_opaque(*this, value)) throw NeedsCall{};
  fail(ErrorCode::WrongType, fmt::format("expected {}, but got {}", what, show(value)), way_out);
}

void Context::end_path() {
  builder.effect(graph::Assert{{"this was taken to be unreachable", {}}}, {builder.boolean_constant(false)});
}

DType Context::dtype(const Tensor& tensor) const {
  const DType part = builder.type(tensor.id).dtype;
  if (!tensor.imaginary) return part;
  return part == f64 ? complex128 : complex64;
}

std::string Context::show(const Value& value) const {
  using std::string;
  return std::visit(
      Overloaded{
          [](const Unbound&) -> string { return "nothing"; },
          [](const Absent&) -> string { return "nothing"; },
          [](const None&) -> string { return "None"; },
          [](const Ellipsis&) -> string { return "..."; },
          [](bool truth) -> string { return truth ? "True" : "False"; },
          [](Integer number) { return to_string(number); },
          [](double number) { return show_float(number); },
          [](std::complex<double> number) { return fmt::format("({}{:+}j)", number.real(), number.imag()); },
          [&](const Size& size) { return sizes.show(size); },
          [](const string& text) { return '"' + text + '"'; },
          [&](const Tensor& tensor) { return show_tensor(*this, tensor); },
          [&](const TuplePtr& tuple) { return show_tuple(*this, *tuple); },
          [&](const Stride& stride) { return (stride.is_range ? "range" : "slice") + show(stride.bounds); },
          [](DType dtype) { return string(dtype.name()); },
          [](const DTypeVariable& variable) { return variable.name; },
          [&](const Annotation& annotation) { return "the type " + to_string(declared(*this, annotation)); },
          [](const std::shared_ptr<const RecordClass>& record) { return "the class " + record->name; },
          [](const Closure& closure) {
            return fmt::format("the function `{}`", written_name(*closure.scope, *closure.function));
          },
          [](const PackedPtr& packed) {
            return fmt::format("the function `{}`", packed->closure.function->name);
          },
          [](const Recur&) -> string { return "a function"; },
          [&](const Boxed& boxed) { return typing.show(boxed.type); },
          [](const FormerPtr& former) { return to_string(*former); },
          [](const Builtin& builtin) { return fmt::format("the function `{}`", builtin.row->name); },
          [](const Method&) -> string { return "a method"; },
          [](const Import& import) { return "the module " + import.module; },
          [](const std::shared_ptr<const Foreign>& foreign) {
            return foreign->path.empty() ? foreign->description
                                         : fmt::format("`{}` ({})", foreign->path, foreign->description);
          }},
      value.variant);
}

std::string Context::show(Values values, std::string_view separator) const {
  std::string text;
  for (size_t i = 0; i < values.size() && i <= max_shown_items; ++i) {
    text.append(i > 0 ? separator : "").append(i < max_shown_items ? show(values[i]) : "...");
  }
  return text;
}

void Context::want_constant(const Value& value) { fix_leaves(*this, value, assumptions.number_leaves); }

void Context::want_flag(const Value& value) { fix_leaves(*this, value, assumptions.flag_leaves); }

Value Context::constant(const Value& value, std::string_view what) {
  const auto* tensor = value.as<Tensor>();
  if (tensor == nullptr && !value.is<Size>()) return value;
  if (const auto code =
          tensor != nullptr && !tensor->imaginary ? builder.constant_code(tensor->id) : std::nullopt) {
    const DType type = dtype(*tensor);
    if (type.is_bool()) return *code != 0;
    if (type.is_float()) return to_double(*code, type);
    return type.is_signed_integer() ? Integer{to_integer(*code, type)} : Integer{*code};
  }
  want_constant(value);
  fail(ErrorCode::NotConstant,
       fmt::format("{} must be known at compile time, but this {} is known only when the kernel runs", what,
                   tensor != nullptr ? show(value) : fmt::format("size, {},", show(value))),
       "use a literal, a captured constant or a passed Python number");
}

int64_t Context::constant_integer(const Value& value, std::string_view what) {
  const Value known = constant(value, what);
  if (const auto* truth = known.as<bool>()) return *truth ? 1 : 0;
  const auto* number = known.as<Integer>();
  if (number == nullptr) expected(fmt::format("an integer as {}", what), known);
  if (*number != static_cast<int64_t>(*number) || *number == INT64_MIN) {
    fail(ErrorCode::OutOfRange, fmt::format("{} is too large for {}", show(known), what),
         "it must fit in 64 bits");
  }
  return static_cast<int64_t>(*number);
}

size_t Context::axis(const Value& value, size_t rank) {
  const int64_t given = constant_integer(value, "an axis");
  const auto count = static_cast<int64_t>(rank);
  if (given < -count || given >= count) {
    fail(ErrorCode::OutOfRange, fmt::format("axis {} is out of range for a tensor of rank {}", given, rank),
         rank == 0 ? "a scalar has no axes" : fmt::format("use an axis from {} to {}", -count, count - 1));
  }
  return static_cast<size_t>(given < 0 ? given + count : given);
}

Size Context::size(const Value& value, std::string_view what) {
  if (const auto* known = value.as<Size>()) return *known;
  const auto* tensor = value.as<Tensor>();
  if (tensor == nullptr) return constant_integer(value, what);
  if (!dtype(*tensor).is_integer() || !shape(*tensor).empty())
    expected(fmt::format("an integer as {}", what), value);
  const CastMode clamp{.saturate = dtype(*tensor) == u64};
  return builder.bind_size(Size::signed_variable("?"), builder.cast(tensor->id, i64, clamp));
}

DType Context::dtype_named(const Value& value) const {
  if (const auto* known = value.as<DType>()) return *known;
  if (const auto* spelling = value.as<std::string>()) return DType::parse(*spelling);
  if (const auto python_type = dtype_of_python_type(value)) return *python_type;
  if (const auto* variable = value.as<DTypeVariable>()) {
    if (is_definition && !variable->kind) throw NeedsCall{};
    fail(ErrorCode::Annotation, fmt::format("nothing here says which dtype `{}` is", variable->name),
         "use it in a parameter's annotation");
  }
  expected("a dtype", value, "use one such as ny.f32");
}

const std::string& Context::string(const Value& value, std::string_view what) const {
  if (!value.is<std::string>()) expected(fmt::format("a string as {}", what), value);
  return *value.as<std::string>();
}

Value Context::truth(const Value& value) {
  const auto of_tensor = [&](const Tensor& tensor) -> Value {
    if (!shape(tensor).empty() || tensor.imaginary || dtype(tensor) == handle) {
      expected("one bool as a condition", value,
               "reduce it with ny.any or ny.all, or use `&`, `|` and ny.where");
    }
    const graph::Value result = builder.cast(tensor.id, boolean);
    if (const auto code = builder.constant_code(result)) return *code != 0;
    return Tensor{result};
  };
  return std::visit(
      Overloaded{[](const None&) -> Value { return false; }, [](bool known) -> Value { return known; },
                 [](Integer number) -> Value { return number != 0; },
                 [](double number) -> Value { return number != 0; },
                 [](std::complex<double> number) -> Value { return number != 0.0; },
                 [&](const Size& size) { return test(SizeFact::differ(size, 0)); },
                 [](const std::string& text) -> Value { return !text.empty(); },
                 [](const TuplePtr& tuple) -> Value { return !tuple->items.empty(); },
                 [&](const Stride&) -> Value { expected("a condition", value); }, of_tensor,
                 [&](const Boxed& boxed) -> Value {
                   if (typing.is_hole(boxed.type)) {
                     assumptions.has_guessed_truth = true;
                     typing.relate(boxed.type, types::tensor(boolean), Way::Exact);
                   }
                   const Value known = refreshed(*this, value);
                   if (known.is<Boxed>())
                     expected("a condition", value, "use `match`, or a reference's `.value`");
                   return truth(known);
                 },
                 [](const auto&) -> Value { return true; }},
      value.variant);
}

Value Context::test(const SizeFact& fact) {
  const Verdict verdict = sizes.decide(fact);
  if (verdict == Verdict::Open) return Tensor{builder.test(fact)};
  return verdict == Verdict::Proved;
}

graph::Value Context::condition(const Value& truth) {
  return truth.is<bool>() ? builder.boolean_constant(*truth.as<bool>()) : truth.as<Tensor>()->id;
}

}  // namespace nybble::check
