#include "check/entry.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/constants.h"
#include "check/evaluator.h"
#include "check/movement.h"
#include "check/prologue.h"
#include "check/promote.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

using Kind = syntax::Parameter::Kind;

/// The host calls some private functions of the library's, for the methods of its own classes.
std::string_view public_name(std::string_view name) {
  return name.starts_with("_quantized") ? "Quantized" : name;
}

/// One attempt at checking a call.
class Entry {
 public:
  Entry(const Definition& definition, Purpose purpose, Context& context)
      : closure_{definition.scope.get(), definition.syntax}, purpose_(purpose), context_(context) {}

  CheckedCall check(std::span<const Argument> arguments) {
    const syntax::Function& function = *closure_.function;
    evaluator_.point_at(*closure_.scope, function.range);
    Frame& frame = enter(arguments);
    CheckedCall checked;
    for (size_t i = 0; i < function.parameters.size(); ++i) {
      checked.parameters += fmt::format("{}{}: {}", i > 0 ? ", " : "", function.parameters[i].name,
                                        context_.show(frame.slots[i]));
    }
    if (closure_.scope->is_library) context_.reporter.library_call = public_name(function.name);
    const Value result = evaluator_.run(frame);
    Builder::Ids results;
    checked.result = flatten(result, results);
    checked.result_type = context_.show(result);
    context_.builder.set_results(std::move(results));

    checked.function = context_.builder.finish();
    checked.function.name = function.name;
    checked.function.parameter_names = std::move(leaf_names_);
    const std::vector<std::string> conditions = add_prologue(context_, axes_, checked.function);
    if (!conditions.empty()) checked.conditions = fmt::format(" where {}", fmt::join(conditions, ", "));
    return checked;
  }

 private:
  Frame& enter(std::span<const Argument> arguments) {
    const auto parameters = closure_.function->parameters;
    std::vector<const syntax::Parameter*> owners;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto owner = std::ranges::find_if(parameters, [&](const syntax::Parameter& parameter) {
        return arguments[i].keyword.empty() ? parameter.kind == Kind::Variadic ||
                                                  (&parameter - parameters.data()) == std::ssize(owners)
                                            : parameter.name == arguments[i].keyword;
      });
      owners.push_back(owner != parameters.end() ? &*owner : nullptr);
    }
    // Numbers come first, as one of them may be a size in another's annotation.
    for (size_t i = 0, leaf = 0; i < arguments.size(); leaf += count_leaves(arguments[i++].value)) {
      const auto* number = std::get_if<Integer>(&arguments[i].value.value);
      if (number != nullptr && owners[i] != nullptr &&
          evaluator_.parameter_type(closure_, *owners[i]).kind == Declared::Kind::Number) {
        passed_sizes_.emplace(owners[i]->name, std::pair(leaf, *number));
      }
    }
    Evaluator::Arguments values;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const syntax::Parameter* owner = owners[i];
      if (owner != nullptr)
        evaluator_.point_at(*closure_.scope,
                            owner->annotation != nullptr ? owner->annotation->range : owner->range);
      const std::string name = owner != nullptr && owner->kind != Kind::Variadic ? std::string(owner->name)
                                                                                 : fmt::format("#{}", i + 1);
      values.push_back(
          {arguments[i].keyword,
           admit(arguments[i].value,
                 owner != nullptr ? evaluator_.parameter_type(closure_, *owner) : Declared{}, name)});
    }
    evaluator_.point_at(*closure_.scope, closure_.function->range);
    const Override blame(context_.reporter.host_call,
                         purpose_ != Purpose::Definition ? closure_.function->name : "");
    return evaluator_.enter(closure_, std::move(values));
  }

  static size_t count_leaves(const Known& known) {
    const auto* tuple = std::get_if<Tuple>(&known.value);
    if (tuple == nullptr)
      return is_number(known) || std::holds_alternative<TensorArgument>(known.value) ? 1 : 0;
    size_t count = 0;
    for (const Known& item : tuple->items) count += count_leaves(item);
    return count;
  }

  static bool is_number(const Known& known) {
    return std::visit(
        []<class T>(const T&) {
          return std::is_same_v<T, bool> || std::is_same_v<T, Integer> || std::is_same_v<T, double> ||
                 std::is_same_v<T, std::complex<double>>;
        },
        known.value);
  }

  Value admit(const Known& known, const Declared& type, const std::string& name) {
    if (const auto* tuple = std::get_if<Tuple>(&known.value)) {
      std::vector<Value> items;
      // The other parts of a quantised tensor follow from its extent, in a way that depends on its layout.
      const size_t declared_items = std::min(type.items.size(), is_quantized(tuple) ? 1 : SIZE_MAX);
      for (size_t i = 0; i < tuple->items.size(); ++i) {
        if (is_quantized(tuple) && i >= quantized_field::format)
          fix_next_leaves(count_leaves(tuple->items[i]));
        const std::string step = tuple->record ? "." + tuple->record->fields[i] : fmt::format("[{}]", i);
        const bool is_shape = is_quantized(tuple) && i == quantized_field::extent;
        items.push_back(admit(tuple->items[i], i < declared_items ? type.items[i] : Declared{},
                              is_shape ? name : name + step));
      }
      return tuple_of(std::move(items), tuple->record);
    }
    if (const auto* tensor = std::get_if<TensorArgument>(&known.value)) {
      return add_leaf(name, tensor->dtype, shape_for(*tensor, type, name));
    }
    const Value value = from_known(context_, known, "");
    if (!is_number(known)) return value;
    const size_t leaf = leaf_names_.size();
    const auto [dtype, is_weak] = element_of(context_, value);
    Tensor number = add_leaf(name, dtype, {});
    number.is_weak = is_weak;
    context_.assumptions.number_leaves.insert(leaf);
    if (dtype.is_bool()) context_.assumptions.flag_leaves.insert(leaf);
    return context_.assumptions.fixed_leaves.contains(leaf) ? value : number;
  }

  void fix_next_leaves(size_t count) {
    for (size_t i = 0; i < count; ++i) context_.assumptions.fixed_leaves.insert(leaf_names_.size() + i);
  }

  Tensor add_leaf(const std::string& name, DType dtype, Shape shape) {
    leaf_names_.push_back(name);
    const DType part = part_dtype(dtype);
    if (part != dtype) shape.emplace_back(2);
    check_rank(context_, shape.size());
    const graph::Value id = context_.builder.add_parameter({part, std::move(shape)});
    return part != dtype ? deinterleave(context_, id) : Tensor{id};
  }

  Size size_named(const std::string& name) {
    const auto passed = passed_sizes_.find(name);
    if (passed == passed_sizes_.end()) return context_.assumptions.variable(name, name, SizeKind::Named);
    const auto [leaf, number] = passed->second;
    if (context_.assumptions.fixed_leaves.insert(leaf).second) throw Restart{};
    return context_.size(number, "a size");
  }

  Shape shape_for(const TensorArgument& tensor, const Declared& type, const std::string& name) {
    Assumptions& assumptions = context_.assumptions;
    Shape shape;
    const auto add = [&](const Size& size) {
      axes_.push_back({leaf_names_.size(), shape.size(), size, context_.reporter.span});
      shape.push_back(assumptions.resolve(size));
    };
    const auto from_call = [&](std::string_view label, SizeKind kind) {
      const std::string key = fmt::format("{}.shape[{}]", name, shape.size());
      if (tensor.shape[shape.size()] == 1) return Size(1);
      return assumptions.variable(key, purpose_ == Purpose::Definition ? std::string(label) : key, kind);
    };
    const auto add_from_call = [&](std::string_view label, SizeKind kind) {
      const Size size = from_call(label, kind);
      assumptions.has_unit_axis |= size == 1;
      size == 1 ? shape.push_back(size) : add(size);
    };

    const auto run =
        type.kind == Declared::Kind::Tensor ? type.run_length(tensor.shape.size()) : std::nullopt;
    for (const auto& [kind, text] : run ? type.axes : std::vector<DeclaredAxis>{}) {
      if (kind == DeclaredAxis::Kind::Formula) {
        add(evaluate_formula(context_, text, [&](const std::string& size) { return size_named(size); }));
      } else if (kind == DeclaredAxis::Kind::Any) {
        // A call says whether it is 1, which spares the kernel the run-time rule.
        add_from_call(text, purpose_ == Purpose::Call ? SizeKind::Inferred : SizeKind::Hidden);
      } else {
        for (size_t i = 0; i < run; ++i) add_from_call(text, SizeKind::Inferred);
      }
    }
    while (shape.size() < tensor.shape.size()) add_from_call("?", SizeKind::Inferred);
    return shape;
  }

  Known flatten(const Value& value, Builder::Ids& results) {
    if (const TupleData* tuple = value.as_tuple()) {
      Tuple known{{}, tuple->record};
      for (const Value& item : tuple->items) known.items.push_back(flatten(item, results));
      return {std::move(known)};
    }
    if (value.is<Tensor>() || value.is<Size>()) {
      const Tensor tensor = to_tensor(context_, value);
      results.push_back(tensor.imaginary ? interleave(context_, tensor) : tensor.id);
      return {TensorArgument{context_.dtype(tensor), {}}};
    }
    if (std::optional<Known> known = to_known(value)) return std::move(*known);
    if (purpose_ == Purpose::Definition) return {};  // Another kernel may call it.
    context_.fail(ErrorCode::WrongType, fmt::format("{} cannot leave a kernel", context_.show(value)),
                  "return tensors, numbers or tuples");
  }

  const Closure closure_;
  const Purpose purpose_;
  Context& context_;
  Evaluator evaluator_{context_};
  std::vector<std::string> leaf_names_;
  std::vector<ArgumentAxis> axes_;
  /// The leaf and the value of each parameter that is declared `int`.
  std::map<std::string, std::pair<size_t, Integer>, std::less<>> passed_sizes_;
};

}  // namespace

CheckedCall check_call(const Definition& definition, std::span<const Argument> arguments, Purpose purpose,
                       Assumptions& assumptions) {
  while (true) {
    Context context(assumptions);
    try {
      return context.reporter.locating([&] { return Entry(definition, purpose, context).check(arguments); });
    } catch (const Restart&) {
      continue;
    }
  }
}

}  // namespace nybble::check
