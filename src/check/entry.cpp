#include "check/entry.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/closures.h"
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
  return name.starts_with("_quantized") ? "Quantized"
                                        : name.substr(name.starts_with('_') ? name.rfind('_') + 1 : 0);
}

bool is_plain(const Context& context, const Value& value) {
  const TupleData* tuple = value.as_tuple();
  if (tuple == nullptr) {
    return value.is<Boxed>()
               ? !holds_function_or_reference(context.typing.solver.resolve(value.as<Boxed>()->type))
               : value.is<Tensor>() && !value.as<Tensor>()->is_weak;
  }
  return !is_quantized(tuple) &&
         std::ranges::all_of(tuple->items, [&](const Value& item) { return is_plain(context, item); });
}

/// How many leaves follow a data value of this type.
size_t count_tensors(const Type& type) {
  if (const auto* tensor = type.as<types::Tensor>()) return tensor->axes.empty() ? 0 : 1;
  size_t count = 0;
  types::for_each_part(type, [&](const Type& part) { count += count_tensors(part); });
  return count;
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
    if (purpose_ == Purpose::Definition) fix_result_variables(frame);
    for (size_t i = 0; i < function.parameters.size(); ++i) {
      checked.parameters += fmt::format("{}{}: {}", i > 0 ? ", " : "", function.parameters[i].name,
                                        context_.show(frame.slots[i]));
    }
    if (closure_.scope->is_library) context_.reporter.library_call = public_name(function.name);
    Value result = None{};
    try {
      result = evaluator_.invoke(frame);
    } catch (const Unreachable&) {
      context_.end_path();
      if (purpose_ == Purpose::Definition) result = stand_in_for(context_, types::hole());
    }
    evaluator_.point_at(*closure_.scope, function.range);
    const std::optional<Type> result_type =
        purpose_ == Purpose::Definition ? std::optional(infer(result)) : std::nullopt;
    evaluator_.build_closures();
    evaluator_.solve_relations();
    context_.assumptions.restart_if_stale();
    context_.typing.confirm_empty();
    if (result_type) {
      checked.is_result_plain = is_plain(context_, result);
      checked.type = generalise(*result_type);
    } else {
      Builder::Ids results;
      checked.result = flatten(result, results);
      context_.builder.set_results(std::move(results));
    }
    checked.result_type = context_.show(result);
    for (const auto& [leaf, type] : data_leaves_)
      checked.data_leaves.emplace_back(leaf, context_.typing.solver.resolve(type));
    checked.consumed_leaves = std::move(consumed_leaves_);

    checked.function = context_.builder.finish();
    checked.function.name = function.name;
    checked.function.parameter_names = std::move(leaf_names_);
    const std::vector<Condition> conditions = add_prologue(context_, axes_, checked.function);
    std::vector<std::string> texts;
    for (const Condition& condition : conditions) texts.push_back(condition.text);
    if (checked.type) {
      types::Function type = *checked.type->as<types::Function>();
      for (const Type& relation : type.constraints) texts.push_back(relation.to_string());
      for (const Condition& condition : conditions)
        type.constraints.emplace_back(types::Fact{condition.fact});
      checked.type = std::move(type);
    }
    if (!texts.empty()) checked.conditions = fmt::format(" where {}", fmt::join(texts, ", "));
    return checked;
  }

  int64_t steps() const { return evaluator_.steps(); }
  bool has_guessed() const { return is_guessing_ && context_.typing.solver.mark() > known_bindings_; }

 private:
  /// The body must work for every choice of a type variable, even of one that only the result mentions.
  void fix_result_variables(Frame& frame) {
    FreeNames names;
    names.add(context_, evaluator_.result_type(closure_));
    for (const std::string& name : names.types)
      frame.types.types.try_emplace(name, context_.assumptions.type_variable(name));
    known_bindings_ = context_.typing.solver.mark();
  }

  /// The type of a definition's result. A function in it is checked too, and shows as its type.
  Type infer(Value& result) {
    if (const TupleData* tuple = result.as_tuple(); tuple != nullptr && !is_quantized(tuple)) {
      std::vector<Value> items = tuple->items;
      std::vector<Type> types;
      for (Value& item : items) types.push_back(infer(item));
      result = tuple_of(std::move(items), tuple->record);
      return record_type(result.as_tuple()->record, std::move(types));
    }
    const Closure* closure = closure_in(result);
    if (closure == nullptr && result.as_former(Former::Kind::Constructor) == nullptr) {
      const bool has_type = result.is_numeric() || result.is<Boxed>() || result.is<TuplePtr>() ||
                            result.is<None>() || result.is<std::string>() || result.is<DType>();
      return has_type ? type_of(context_, result) : types::hole();
    }
    if (!is_guessing_ && (closure == nullptr || closure->type == nullptr)) {
      is_guessing_ = true;
      known_bindings_ = context_.typing.solver.mark();
    }
    const Type type = function_type(context_, result);
    result = Boxed{box_function(context_, result, type), type};
    return type;
  }

  Type generalise(const Type& result) {
    Typing& typing = context_.typing;
    types::Function function{parameter_types_, result};
    FreeNames names;
    for (const syntax::Parameter& parameter : closure_.function->parameters) {
      if (is_guessing_ || result.node().has_holes)
        names.add(context_, evaluator_.parameter_type(closure_, parameter));
    }
    for (const std::string& name : names.types)
      function.type_parameters.push_back(context_.assumptions.type_variable(name));
    const size_t declared = function.type_parameters.size();
    if (!is_guessing_) typing.solver.require_solved();
    function = *typing.as_written(typing.solver.generalise(function)).as<types::Function>();
    function.type_parameters.erase(function.type_parameters.begin(),
                                   function.type_parameters.begin() + static_cast<ptrdiff_t>(declared));
    std::erase_if(function.constraints, [](const Type& each) { return each.as<types::Fact>() != nullptr; });
    return function;
  }

  Value admit_stand_in(const StandIn& choice, const Declared& type, const std::string& name) {
    FreeNames names;
    names.add(context_, type);
    TypeBindings bindings;
    for (const std::string& size : names.sizes)
      bindings.sizes.emplace(size, context_.assumptions.resolve(size_named(size)));
    for (const std::string& dtype : names.dtypes) bindings.dtypes.emplace(dtype, choice.dtype);
    for (const std::string& variable : names.types)
      bindings.types.emplace(variable, context_.assumptions.type_variable(variable));
    // The tensors in a data value define sizes, as those beside it do.
    const std::function<void(const Declared&)> add_tensors = [&](const Declared& part) {
      if (part.kind == Declared::Kind::Tensor && part.run_length(part.axes.size()) == 0)
        add_leaf(name, u8, shape_for({u8, std::vector<int64_t>(part.axes.size(), 2)}, part, name));
      std::ranges::for_each(part.items, add_tensors);
    };
    if (type.kind == Declared::Kind::Data) add_tensors(type);
    const Type own = instantiate(context_, type, bindings);
    is_guessing_ |= own.node().has_holes;
    return stand_in_for(context_, own);
  }

  /// With a leaf for each tensor, to give its sizes.
  Type admit_type(const Type& given, const Declared& type, const std::string& name) {
    if (given.as<types::Hole>() != nullptr) return types::hole();
    if (const auto* prim = given.as<types::Prim>()) return *prim;
    const auto* tensor = given.as<types::Tensor>();
    if (tensor == nullptr) {
      size_t next = 0;
      return types::map_parts(given, [&](const Type& part) {
        if (part.as<types::GlobalVar>() != nullptr) return part;
        const size_t i = next++;
        return admit_type(part, i < type.items.size() ? type.items[i] : Declared{},
                          i == 0 ? name : fmt::format("{}[{}]", name, i));
      });
    }
    if (tensor->axes.empty()) return given;
    Declared axes =
        type.kind == Declared::Kind::Tensor && type.axes.size() == tensor->axes.size() ? type : Declared{};
    TensorArgument sample{u8, {}};
    for (const types::Axis& axis : tensor->axes) {
      const auto* size = std::get_if<Size>(&axis);
      if (size == nullptr && !axes.axes.empty())
        axes.axes[sample.shape.size()] = {DeclaredAxis::Kind::Any, "?"};
      sample.shape.push_back(size != nullptr ? size->constant().value() : 0);
    }
    const Shape shape = shape_for(sample, axes, name);
    add_leaf(name, u8, shape);
    types::Tensor admitted = *tensor;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (std::holds_alternative<Size>(admitted.axes[axis])) admitted.axes[axis] = shape[axis];
    }
    return admitted;
  }

  Value admit_data(const Type& given, const Declared& type, const std::string& name) {
    const size_t leaf = leaf_names_.size();
    const graph::Value id = add_leaf(name, graph::object, {}).id;
    const Type own = admit_type(given, type, name);
    return Boxed{
        id,
        data_leaves_.emplace_back(leaf, context_.typing.at_site(context_.typing.site(~leaf), own)).second};
  }

  Frame& enter(std::span<const Argument> arguments) {
    const auto parameters = closure_.function->parameters;
    std::vector<const syntax::Parameter*> owners;
    const auto variadic = std::ranges::find(parameters, Kind::Variadic, &syntax::Parameter::kind);
    for (const auto& argument : arguments) {
      const auto owner =
          argument.keyword.empty()
              ? parameters.begin() + std::min(std::ssize(owners), variadic - parameters.begin())
              : std::ranges::find(parameters, argument.keyword, &syntax::Parameter::name);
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
      if (purpose_ == Purpose::Definition) parameter_types_.push_back(type_of(context_, values.back().value));
    }
    evaluator_.point_at(*closure_.scope, closure_.function->range);
    const Override blame(context_.reporter.host_call,
                         purpose_ != Purpose::Definition ? closure_.function->name : "");
    return evaluator_.enter(closure_, std::move(values));
  }

  static size_t count_leaves(const Known& known) {
    if (const auto* data = std::get_if<DataArgument>(&known.value)) return 1 + count_tensors(data->type);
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
      // A stand-in has the layout that its type describes.
      const bool has_own_layout = is_quantized(tuple) && purpose_ != Purpose::Definition;
      const size_t declared_items = std::min(type.items.size(), has_own_layout ? 1 : SIZE_MAX);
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
      const Tensor leaf = add_leaf(name, tensor->dtype, shape_for(*tensor, type, name));
      if (!type.is_consumed || leaf.imaginary || tensor->shape.empty()) return leaf;
      consumed_leaves_.push_back(leaf_names_.size() - 1);
      return Tensor{context_.builder.emit(graph::Consume{}, {leaf.id}, context_.builder.type(leaf.id))};
    }
    if (const auto* data = std::get_if<DataArgument>(&known.value)) return admit_data(data->type, type, name);
    if (const auto* choice = std::get_if<StandIn>(&known.value)) return admit_stand_in(*choice, type, name);
    Value value = from_known(context_, known, "");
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
    if (value.is<Boxed>() && is_plain(context_, value)) {
      results.push_back(value.as<Boxed>()->id);
      return {DataArgument{context_.typing.solver.resolve(value.as<Boxed>()->type)}};
    }
    if (std::optional<Known> known = to_known(value)) return std::move(*known);
    context_.fail(ErrorCode::WrongType, fmt::format("{} cannot leave a kernel", context_.show(value)),
                  "return tensors, numbers, tuples and data, without functions or references");
  }

  const Closure closure_;
  const Purpose purpose_;
  Context& context_;
  Evaluator evaluator_{context_};
  std::vector<std::string> leaf_names_;
  std::vector<ArgumentAxis> axes_;
  std::vector<std::pair<size_t, Type>> data_leaves_;
  std::vector<size_t> consumed_leaves_;
  std::vector<Type> parameter_types_;
  /// Whether some holes stand for what a call could make anything, and how many had been filled by then.
  bool is_guessing_ = false;
  size_t known_bindings_ = 0;
  /// The leaf and the value of each parameter that is declared `int`.
  std::map<std::string, std::pair<size_t, Integer>, std::less<>> passed_sizes_;
};

}  // namespace

void refuse_endless(const Context& context) {
  throw Diagnostic(ErrorCode::NotConstant, context.reporter.span, "this never returns, so it gives no value",
                   "let its loop or its recursion end");
}

CheckedCall check_call(const Definition& definition, std::span<const Argument> arguments, Purpose purpose,
                       Assumptions& assumptions, std::vector<Diagnostic>* faults) {
  const size_t earlier_faults = faults != nullptr ? faults->size() : 0;
  for (int64_t steps = 0;;) {
    assumptions.is_stale = false;
    Context context(assumptions);
    context.is_definition = purpose == Purpose::Definition;
    context.is_saved = definition.scope->is_saved;
    context.faults = faults;
    Entry entry(definition, purpose, context);
    try {
      return context.reporter.locating([&] { return entry.check(arguments); });
    } catch (const Restart&) {  // NOLINT(bugprone-empty-catch): the loop goes on.
    } catch (const Diagnostic&) {
      assumptions.has_guessed = entry.has_guessed();
      if (!assumptions.is_stale) throw;
    } catch (const Unreachable&) {
      if (!assumptions.is_stale) refuse_endless(context);
    } catch (...) {
      if (!assumptions.is_stale) throw;
    }
    while (faults != nullptr && faults->size() > earlier_faults) faults->pop_back();
    if (steps += entry.steps(); steps > max_steps_of_all_attempts) {
      throw Diagnostic(ErrorCode::Limit, definition.scope->tree->span(definition.syntax->range),
                       fmt::format("inferring this takes more than {} steps", max_steps_of_all_attempts),
                       "annotate its parameters, or do less at compile time");
    }
  }
}

}  // namespace nybble::check
