#include <fmt/core.h>

#include <algorithm>

#include "check/batch.h"
#include "check/builtins.h"
#include "check/constants.h"
#include "check/elementwise.h"
#include "check/evaluator.h"
#include "check/indexing.h"
#include "check/movement.h"
#include "check/promote.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

constexpr std::string_view specials_names[] = {"ieee", "fn", "fnuz", "none"};

Primitive primitive_named(const Context& context, const Value& name) {
  for (auto i = uint8_t{0}; i <= static_cast<uint8_t>(Primitive::Select); ++i) {
    if (row_of(static_cast<Primitive>(i)).name == context.string(name, "a primitive"))
      return static_cast<Primitive>(i);
  }
  throw InternalError("the library names no primitive: " + context.show(name));
}

/// One size stands for a tuple of it.
std::vector<Value> items_or_self(const Value& value) {
  return value.is<TuplePtr>() ? value.as_tuple()->items : std::vector{value};
}

Size extent_of(Context& context, const Value& value) {
  return context.sizes.extent(context.size(value, "a size"));
}

Shape shape_from(Context& context, const Value& value) {
  Shape shape;
  for (const Value& size : items_or_self(value)) shape.push_back(extent_of(context, size));
  check_rank(context, shape.size());
  return shape;
}

/// `_map(primitive, *operands)`
Value map(Context& context, Values arguments) {
  const Primitive primitive = primitive_named(context, arguments[0]);
  const Values operands = arguments.subspan(1);
  const auto is_size = [](const Value& value) {
    return value.is<Size>() || (value.is<Integer>() && fits(*value.as<Integer>(), i32));
  };
  if ((primitive == Primitive::Min || primitive == Primitive::Max) &&
      std::ranges::all_of(operands, is_size)) {
    const Size a = context.size(operands[0], "a size");
    const Size b = context.size(operands[1], "a size");
    return primitive == Primitive::Min ? context.sizes.least(a, b) : context.sizes.greatest(a, b);
  }
  return apply(context, primitive, operands, "apply it to");
}

/// `_cast(x, dtype, rounding, saturate, random_bits)`
Value cast_with_mode(Context& context, Values arguments) {
  std::optional<Rounding> rounding;
  if (!arguments[2].is<None>()) rounding = parse_rounding(context.string(arguments[2], "the rounding mode"));
  const bool saturate = *context.constant(context.truth(arguments[3]), "`saturate`").as<bool>();
  const auto* random = arguments[4].as<Tensor>();
  return cast(context, arguments[0], context.dtype_named(arguments[1]), rounding, saturate,
              random != nullptr ? std::optional(*random) : std::nullopt);
}

/// `_reduce(primitive, x, axis)` and `_scan`, in the operand's dtype, which is native.
template <class Operation>
Value combine(Context& context, Values arguments) {
  const Tensor tensor = to_tensor(context, arguments[1]);
  graph::TensorType type = context.builder.type(tensor.id);
  const size_t axis = context.axis(arguments[2], type.rank());
  if (std::is_same_v<Operation, graph::Reduce>)
    type.shape.erase(type.shape.begin() + static_cast<ptrdiff_t>(axis));
  return Tensor{context.builder.emit(Operation{primitive_named(context, arguments[0]), axis}, {tensor.id},
                                     std::move(type))};
}

/// `_axes(axis, rank)`: a tuple of distinct axes that are not negative. `None` is all of them.
Value axes(Context& context, Values arguments) {
  const int64_t rank = context.constant_integer(arguments[1], "a rank");
  std::vector<Value> result;
  for (int64_t axis = 0; arguments[0].is<None>() && axis < rank; ++axis) result.emplace_back(Integer{axis});
  for (const Value& given : arguments[0].is<None>() ? std::vector<Value>{} : items_or_self(arguments[0])) {
    const Value axis = Integer{context.axis(given, static_cast<size_t>(rank))};
    if (std::ranges::any_of(result, [&](const Value& other) { return same(other, axis); })) {
      context.fail(ErrorCode::InvalidValue, fmt::format("axis {} is repeated", context.show(axis)),
                   "name each axis once");
    }
    result.push_back(axis);
  }
  return tuple_of(std::move(result));
}

Value reshape_to(Context& context, Values arguments) {
  std::vector<std::optional<Size>> sizes;
  for (const Value& size : items_or_self(arguments[1])) {
    // A passed number may be -1, and a constant block size makes far better code.
    if (size.is<Tensor>()) context.want_constant(size);
    const bool is_inferred = context.size(size, "a size") == -1;
    if (is_inferred && !std::ranges::all_of(sizes, &std::optional<Size>::has_value)) {
      context.fail(ErrorCode::InvalidValue, "only one size can be -1", "give the others");
    }
    sizes.push_back(is_inferred ? std::nullopt : std::optional(extent_of(context, size)));
  }
  return reshape(context, to_tensor(context, arguments[0]), sizes);
}

Value permute(Context& context, Values arguments) {
  std::vector<size_t> order;
  for (const Value& axis : arguments[1].as_tuple()->items)
    order.push_back(static_cast<size_t>(*axis.as<Integer>()));
  return transpose(context, to_tensor(context, arguments[0]), order);
}

Value broadcast(Context& context, Values arguments) {
  const Shape shape = shape_from(context, arguments[1]);
  const Tensor result = broadcast_to(context, to_tensor(context, arguments[0]), shape, [&] {
    return fmt::format("cannot broadcast {} to {}", context.show(arguments[0]),
                       context.show(tuple_of(shape)));
  });
  return Tensor{result.id, result.imaginary};
}

/// `_positions(shape, dtype)`: each element's place in row-major order, wrapped into the dtype.
Value positions(Context& context, Values arguments) {
  const Shape shape = shape_from(context, arguments[0]);
  return Tensor{context.builder.index(context.dtype_named(arguments[1]), shape, [&](const Shape& axes) {
    Size place;
    for (size_t axis = 0; axis < axes.size(); ++axis) place = place * shape[axis] + axes[axis];
    return place;
  })};
}

/// `_arange(range)`
Value arange(Context& context, Values arguments) {
  const Progression numbers = range_of(context, *arguments[0].as<Stride>());
  return Tensor{
      context.builder.index(i64, {context.sizes.greatest(numbers.length, 0)},
                            [&](const Shape& axes) { return numbers.start + axes[0] * numbers.step; })};
}

/// `_float_format(exponent_bits, mantissa_bits, bias, specials, signed, has_zero)`
Value float_format(Context& context, Values arguments) {
  const auto field = [&](size_t i) {
    return static_cast<int>(
        std::clamp<int64_t>(context.constant_integer(arguments[i], "a format's field"), -4096, 4096));
  };
  const auto* specials = std::ranges::find(specials_names, context.string(arguments[3], "`specials`"));
  if (specials == std::end(specials_names))
    context.expected(R"("ieee", "fn", "fnuz" or "none")", arguments[3]);
  return DType::from_format({field(0), field(1), field(2), static_cast<Specials>(specials - specials_names),
                             field(4) != 0, field(5) != 0});
}

/// The arguments of `_float_format` that give a dtype, then its least and greatest exponents and its largest
/// value.
Value format_of(Context& context, Values arguments) {
  const FloatFormat& format = context.dtype_named(arguments[0]).format();
  return tuple_of({Integer{format.exponent_bits}, Integer{format.mantissa_bits}, Integer{format.bias},
                   std::string(specials_names[static_cast<size_t>(format.specials)]), format.is_signed,
                   format.has_zero, Integer{format.min_exponent()}, Integer{format.max_exponent()},
                   format.max_value()});
}

bool is_constant(const Context& context, const Value& value) {
  if (const auto* tensor = value.as<Tensor>())
    return !tensor->imaginary && context.builder.constant_code(tensor->id);
  const TupleData* tuple = value.as_tuple();
  return tuple == nullptr ? !value.is<Size>() : std::ranges::all_of(tuple->items, [&](const Value& item) {
    return is_constant(context, item);
  });
}

void collect_leaves(const Value& value, std::vector<Value>& leaves) {
  if (!value.is<TuplePtr>() || is_quantized(value.as_tuple())) return leaves.push_back(value);
  for (const Value& item : value.as_tuple()->items) collect_leaves(item, leaves);
}

/// Of tensors, numbers and dtypes, in tuples of any depth.
Value result_type(Context& context, Values arguments) {
  std::vector<Value> leaves;
  collect_leaves(arguments[0], leaves);
  for (Value& leaf : leaves) {
    if (!leaf.is<DType>()) continue;
    const graph::Value zero = context.builder.constant(part_dtype(*leaf.as<DType>()), 0);
    leaf = convert(context, Tensor{zero}, *leaf.as<DType>());
  }
  return leaves.empty() ? f64 : promote(context, leaves, "combine").dtype;
}

template <Value (*Function)(Context&, Values)>
constexpr BuiltinRow row(std::string_view name, size_t arguments, size_t optional_arguments = 0) {
  return {name, arguments, arguments + optional_arguments,
          [](Evaluator& evaluator, Values values) { return Function(evaluator.context, values); }};
}

Value where(Context& context, Values arguments) { return select(context, arguments); }
Value pair(Context& context, Values arguments) { return make_complex(context, arguments); }
Value promoted(Context& context, Values arguments) {
  return convert(context, arguments[0], context.dtype_named(arguments[1]));
}
Value reinterpret(Context& context, Values arguments) {
  return bitcast(context, arguments[0], context.dtype_named(arguments[1]));
}
Value constant_table(Context& context, Values arguments) {
  return table(context, arguments[0], context.dtype_named(arguments[1]));
}
Value is_known(Context& context, Values arguments) { return is_constant(context, arguments[0]); }
Value known(Context& context, Values arguments) {
  return context.constant(arguments[0], context.string(arguments[1], "a role"));
}
Value dtype(Context& context, Values arguments) { return context.dtype_named(arguments[0]); }
Value dtype_variable(Context& context, Values arguments) {
  DTypeVariable variable{context.string(arguments[0], "the name")};
  if (!arguments[1].is<None>())
    variable.kind = static_cast<types::Kind>(context.constant_integer(arguments[1], "a kind"));
  return variable;
}
Value pack_bits(Context& context, Values arguments) {
  return pack(context, to_tensor(context, arguments[0]));
}

Value unpack_bits(Context& context, Values arguments) {
  const auto count = arguments[2].is<None>() ? std::nullopt : std::optional(extent_of(context, arguments[2]));
  return unpack(context, to_tensor(context, arguments[0]), context.dtype_named(arguments[1]), count);
}

Value join(Context& context, Values arguments) {
  const std::vector<Value>& pieces = arguments[0].as_tuple()->items;
  for (const Value& piece : pieces) element_of(context, piece);  // Before its rank is taken for 0.
  return concatenate(context, pieces, context.axis(arguments[1], shape_of(context, pieces[0]).size()));
}

Value gather(Context& context, Values arguments) {
  const Tensor tensor = to_tensor(context, arguments[0]);
  return take(context, tensor, arguments[1], context.axis(arguments[2], context.shape(tensor).size()));
}

/// `_contract(dtype, a, a_scales, a_block, b, b_scales, b_block)`. The library has matched the shapes.
Value contract(Context& context, Values arguments) {
  graph::Contract operation{};
  Builder::Ids operands;
  Builder::Ids scales;
  for (size_t side = 0; side < 2; ++side) {
    const Values factor = arguments.subspan(1 + 3 * side, 3);
    operands.push_back(to_tensor(context, factor[0]).id);
    if (factor[1].is<None>()) continue;
    scales.push_back(to_tensor(context, factor[1]).id);
    operation.blocks[side] = context.constant_integer(factor[2], "a block's length");
  }
  Shape shape = shape_of(context, arguments[1]);
  shape.back() = shape_of(context, arguments[4]).end()[-2];
  operands.insert(operands.end(), scales.begin(), scales.end());
  return Tensor{context.builder.emit(operation, operands, {context.dtype_named(arguments[0]), shape})};
}

/// `_require_equal(a, b, what, detail)`: as an operation requires it of two sizes, which `detail` shows at
/// its two `{}`.
Value require_equal(Context& context, Values arguments) {
  const Size a = context.size(arguments[0], "a size");
  const Size b = context.size(arguments[1], "a size");
  context.sizes.require_equal(a, b, [&] {
    return Complaint{ErrorCode::ShapeMismatch,
                     context.string(arguments[2], "a message"),
                     {context.string(arguments[3], "a message"), {a, b}}};
  });
  return None{};
}

/// `_stepped(x, axis, first, step, count)`: a slice that the library knows to be in range.
Value stepped(Context& context, Values arguments) {
  const Tensor tensor = to_tensor(context, arguments[0]);
  Shape shape = context.shape(tensor);
  const size_t axis = context.axis(arguments[1], shape.size());
  const Size first = context.size(arguments[2], "a position");
  const int64_t step = context.constant_integer(arguments[3], "a step");
  shape[axis] = context.size(arguments[4], "a size");
  return reindex(context, tensor, shape, [&](Shape axes) {
    axes[axis] = first + step * axes[axis];
    return axes;
  });
}

/// `_letters(text, role)`: a tuple with a string for each byte.
Value letters(Context& context, Values arguments) {
  std::vector<Value> items;
  for (const char letter : context.string(arguments[0], context.string(arguments[1], "a role")))
    items.emplace_back(std::string(1, letter));
  return tuple_of(std::move(items));
}

Value class_of_quantized(Context&, Values) { return quantized_class(); }
/// `_new_quantized(*fields)`, which checks nothing.
Value new_quantized(Context&, Values arguments) {
  return tuple_of({arguments.begin(), arguments.end()}, quantized_class());
}

constexpr BuiltinRow intrinsics[] = {
    row<arange>("_arange", 1),
    {"_as_primitive", 3, 3, as_primitive},
    row<axes>("_axes", 2),
    row<reinterpret>("_bitcast", 2),
    row<broadcast>("_broadcast", 2),
    row<cast_with_mode>("_cast", 5),
    row<pair>("_complex", 2),
    row<join>("_concatenate", 2),
    row<known>("_constant", 2),
    row<contract>("_contract", 7),
    row<promoted>("_convert", 2),
    row<dtype>("_dtype", 1),
    row<dtype_variable>("_dtype_variable", 2),
    {"_each", 2, 3, apply_to_each},
    row<float_format>("_float_format", 6),
    row<format_of>("_format_of", 1),
    row<is_known>("_is_constant", 1),
    row<letters>("_letters", 2),
    row<map>("_map", 2, 2),
    row<new_quantized>("_new_quantized", quantized_field::count),
    row<pack_bits>("_pack", 1),
    row<positions>("_positions", 2),
    row<class_of_quantized>("_quantized_class", 0),
    row<combine<graph::Reduce>>("_reduce", 3),
    row<require_equal>("_require_equal", 4),
    row<reshape_to>("_reshape", 2),
    row<result_type>("_result_type", 1),
    row<combine<graph::Scan>>("_scan", 3),
    row<stepped>("_stepped", 5),
    row<constant_table>("_table", 2),
    {"_tabulate", 2, 2, tabulate},
    row<gather>("_take", 3),
    row<permute>("_transpose", 2),
    row<unpack_bits>("_unpack", 3),
    row<where>("_where", 3),
};

}  // namespace

const BuiltinRow* find_intrinsic(std::string_view name) {
  const BuiltinRow* found = std::ranges::find(intrinsics, name, &BuiltinRow::name);
  return found != std::end(intrinsics) ? found : nullptr;
}

}  // namespace nybble::check
