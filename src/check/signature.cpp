// A function is checked on stand-ins for its arguments. That of a type variable is opaque, and that of a bare
// parameter has a hole for its type, which the body fills; holes that are left become type parameters. If the
// body needs more than types can say, the function is a template, and waits for its calls. For dtype
// variables and runs of axes the stand-ins are a few likely choices, and a fault counts only if it is the
// same for all.
#include "check/signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/entry.h"
#include "check/evaluator.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

using Kind = Declared::Kind;
using Example = std::function<Known(const Declared&)>;

/// What to put for each dtype variable, and how many axes for each run.
struct Choice {
  DType dtype;
  size_t run_length;
};

/// Binds each name to a variable, and lists those.
TypeBindings bind_variables(Context& context, const FreeNames& names, std::vector<Type>& variables) {
  TypeBindings bindings;
  const auto add = [&](const std::string& name, Type variable) {
    bindings.types.emplace(name, variables.emplace_back(std::move(variable)));
  };
  for (const std::string& name : names.types) add(name, context.assumptions.type_variable(name));
  for (const std::string& name : names.dtypes) add(name, types::variable(name, types::Kind::BaseType));
  for (const std::string& name : names.runs)
    add(name, types::variable(name.substr(name == "..." ? 0 : 1), types::Kind::Shape));
  for (const std::string& name : names.sizes) {
    const Size size = context.assumptions.variable(name, name, SizeKind::Named);
    bindings.sizes.emplace(name, size);
    variables.emplace_back(types::Var{name, types::Kind::ShapeVar, size});
  }
  return bindings;
}

/// The result for f32, with the variable where the result for f64 differs, and the runs where they show.
Type generalise_result(const Type& with_f32, const std::optional<Type>& with_f64,
                       const TypeBindings& bindings, const std::string& dtype) {
  std::vector<Type> others;
  if (with_f64) types::for_each_part(*with_f64, [&](const Type& part) { others.push_back(part); });
  if (with_f32.as<types::Prim>() != nullptr && with_f64 && with_f32 != *with_f64)
    return bindings.types.at(dtype);
  size_t next = 0;
  return types::map_parts(
      with_f32,
      [&](const Type& part) {
        const std::optional<Type> other = next < others.size() ? std::optional(others[next++]) : std::nullopt;
        return generalise_result(part, other, bindings, dtype);
      },
      [&](const Size& size) -> types::Axis {
        const auto is_named = [&](const Size& variable) {
          return bindings.sizes.contains(variable.to_string());
        };
        if (std::ranges::all_of(size.variables(), is_named)) return size;
        const auto run = bindings.types.find(size.to_string());
        return run != bindings.types.end() ? types::Axis(run->second) : types::AnySize{};
      });
}

int64_t not_a_unit(const DeclaredAxis&) { return 2; }

/// Puts the variable where a result's dtype follows it, given the types for f32 and for f64.
std::string generalize(std::string with_f32, const std::string& with_f64, const std::string& variable) {
  if (with_f32.size() != with_f64.size()) return {};
  for (size_t at = with_f32.size(); at > 0 && (at = with_f32.rfind("f32", at - 1)) != std::string::npos;) {
    if (with_f64.compare(at, 3, "f64") == 0) with_f32.replace(at, 3, variable);
  }
  return with_f32;
}

class Header {
 public:
  explicit Header(const Definition& definition) : definition_(definition) {
    evaluate_once(context_, [&] {
      for (const syntax::Parameter& parameter : parameters())
        names_.add(context_, types_.emplace_back(evaluator_.parameter_type(closure_, parameter)));
      has_dtype_variable = !names_.dtypes.empty();
      has_run = !names_.runs.empty();
      if (names_.dtypes.size() == 1) only_dtype_variable = names_.dtypes[0];
      result_ = evaluator_.result_type(closure_);
      names_.add(context_, result_);
    });
  }

  bool has_dtype_variable = false;
  bool has_run = false;
  std::string only_dtype_variable;  // Empty if the parameters have none or several.
  std::vector<std::string> warnings;

  /// Every global must exist, even on a path that no call has taken yet.
  void check_names(std::vector<Diagnostic>& faults) {
    const Scope& scope = *definition_.scope;
    const auto collect = [&](const auto& items, const auto& check) {
      for (const auto* item : items) {
        if (syntax::ends_the_search(faults)) return;
        try {
          evaluate_once(context_, [&] { check(item); });
        } catch (const Diagnostic& fault) {
          faults.push_back(fault);
        } catch (const NeedsCall&) {  // NOLINT(bugprone-empty-catch): a caller that is still being defined.
        }
      }
    };
    collect(definition_.syntax->decorators, [&](const syntax::Expr* decorator) {
      const Value value = evaluator_.evaluate_outside(closure_, *decorator);
      const auto* object = value.as<std::shared_ptr<const Foreign>>();
      if (object != nullptr && (*object)->path == "nybble.kernel") return;
      context_.fail(ErrorCode::Unsupported, "this decorator is outside nybble's subset of Python",
                    "only `@ny.kernel` is allowed");
    });
    collect(definition_.syntax->globals, [&](const syntax::Expr* path) {
      const syntax::Expr* first = path;
      while (const auto* attribute = first->as<syntax::Attribute>()) {
        path = first;
        first = attribute->object;
      }
      evaluator_.point_at(scope, first->range);
      const std::string_view name = first->as<syntax::Name>()->text;
      const syntax::Stmt* binding = scope.find(name);
      if (binding != nullptr && binding->as<syntax::Import>() == nullptr) return;
      const std::optional<Value> value = evaluator_.find_global(scope, name);
      if (!value) evaluator_.unknown_name(scope, name, definition_.syntax);
      evaluator_.point_at(scope, path->range);
      if (value->is<Import>() && path != first)
        evaluator_.attribute(*value, path->as<syntax::Attribute>()->name);
    });
    collect(definition_.syntax->matches, [&](const syntax::Stmt* statement) {
      if (std::ranges::any_of(statement->as<syntax::Match>()->cases,
                              [](const syntax::Case& each) { return names_a_local(each.pattern); }))
        return;
      for (const Diagnostic& warning : evaluator_.check_match(closure_, *statement))
        warnings.emplace_back(warning.what());
    });
  }

  bool has_variadic() const {
    return std::ranges::count(parameters(), syntax::Parameter::Kind::Variadic, &syntax::Parameter::kind) > 0;
  }
  /// Whether every parameter is annotated, with no function or reference among them.
  bool is_first_order() const {
    return std::ranges::all_of(
        types_, [](const Declared& type) { return is_complete(type) && !has_functions(type); });
  }

  /// A parameter whose annotation says too little, and that has no default to fall back on.
  const syntax::Parameter* first_bare() const {
    for (size_t i = 0; i < types_.size(); ++i) {
      if (!is_complete(types_[i]) && parameters()[i].default_value == nullptr) return &parameters()[i];
    }
    return nullptr;
  }

  std::vector<Argument> stand_ins(const Choice& choice,
                                  const std::function<int64_t(const DeclaredAxis&)>& extent,
                                  const Example& example = {}) const {
    std::vector<Argument> arguments;
    for (size_t i = 0; i < types_.size(); ++i) {
      if (!has_stand_in(i)) continue;
      const bool is_named =
          arguments.size() < i || parameters()[i].kind == syntax::Parameter::Kind::KeywordOnly;
      arguments.push_back(
          {is_named ? std::string(parameters()[i].name) : "", stand_in(types_[i], choice, extent, example)});
    }
    return arguments;
  }

  int64_t evaluate(const DeclaredAxis& axis,
                   const std::function<Size(const std::string&)>& size_named) const {
    return evaluate_formula(context_, axis.text, size_named).constant().value_or(0);
  }

  /// A data value or a scalar, where a check without a call would have a `StandIn`.
  Known example(const Declared& declared, const std::function<Size(const std::string&)>& size_named) {
    TypeBindings bindings;
    for (const std::string& name : names_.sizes) bindings.sizes.emplace(name, size_named(name));
    for (const std::string& name : names_.dtypes) bindings.dtypes.emplace(name, f32);
    for (const std::string& name : names_.types) bindings.dtypes.emplace(name, f32);
    const Type type = instantiate(context_, declared, bindings);
    if (holds_function_or_reference(type))
      context_.fail(ErrorCode::WrongType, fmt::format("{} cannot enter a kernel", to_string(declared)),
                    "call it from another function");
    return declared.kind == Kind::Data ? Known{DataArgument{type}} : Known{TensorArgument{f32, {}}};
  }

  bool has_stand_in(size_t i) const {
    return is_complete(types_[i]) || parameters()[i].default_value == nullptr;
  }

  /// With what a check has found, if there was one. `wider` is the same check with f64 for f32.
  Description describe(Assumptions& assumptions, const CheckedCall* checked = nullptr,
                       const CheckedCall* wider = nullptr) const {
    Context context(assumptions);
    const types::Function* found = checked != nullptr ? checked->type.value().as<types::Function>() : nullptr;
    types::Function function{{}, types::hole()};
    TypeBindings bindings = bind_variables(context, names_, function.type_parameters);
    const auto declared_type = [&](const Declared& type, const syntax::Expr* annotation) {
      if (annotation != nullptr) context.reporter.span = definition_.scope->tree->span(annotation->range);
      return instantiate(context, type, bindings);
    };
    Description description{std::string(definition_.syntax->name),
                            std::string(definition_.syntax->docstring),
                            {},
                            {},
                            {},
                            warnings};
    std::vector<std::string> parts;
    for (size_t i = 0, argument = 0; i < types_.size(); argument += has_stand_in(i++) ? 1 : 0) {
      const syntax::Parameter& parameter = parameters()[i];
      const bool is_inferred = found != nullptr && has_stand_in(i) && !is_complete(types_[i]);
      const bool is_bare = types_[i].kind == Kind::Anything && !is_inferred;
      function.parameters.push_back(is_inferred ? found->parameters[argument]
                                                : declared_type(types_[i], parameter.annotation));
      description.parameters.emplace_back(parameter.name);
      if (types_[i].is_consumed) description.consumed.emplace_back(parameter.name);
      std::string& part = parts.emplace_back(parameter.kind == syntax::Parameter::Kind::Variadic ? "*" : "");
      part.append(parameter.name)
          .append(is_bare ? ""
                          : ": " + (is_inferred ? function.parameters[i].to_string() : to_string(types_[i])));
      if (is_bare && parameter.default_value != nullptr)
        part.append("=").append(definition_.scope->tree->text(parameter.default_value->range));
    }

    std::string result = result_.kind != Kind::Anything ? to_string(result_) : "";
    function.result = declared_type(result_, definition_.syntax->returns);
    if (found != nullptr && (!has_dtype_variable || wider != nullptr)) {
      const std::optional<Type> other =
          wider != nullptr ? std::optional(wider->type.value().as<types::Function>()->result) : std::nullopt;
      if (!is_complete(result_))
        function.result = generalise_result(found->result, other, bindings, only_dtype_variable);
      if (result.empty())
        result = wider != nullptr ? generalize(checked->result_type, wider->result_type, only_dtype_variable)
                                  : checked->result_type;
    }
    if (found != nullptr) {
      function.type_parameters.insert(function.type_parameters.end(), found->type_parameters.begin(),
                                      found->type_parameters.end());
      function.constraints = found->constraints;
    }
    description.signature = fmt::format("({}){}{}{}", fmt::join(parts, ", "), result.empty() ? "" : " -> ",
                                        result, checked != nullptr ? checked->conditions : "");
    description.type.emplace(std::move(function), definition_.scope->tree->span(definition_.syntax->range));
    return description;
  }

 private:
  std::span<const syntax::Parameter> parameters() const { return definition_.syntax->parameters; }

  /// Such a pattern cannot be read without running the function.
  static bool names_a_local(const syntax::Expr* pattern, bool is_path = false) {
    const auto in_part = [](const syntax::Expr* part) { return names_a_local(part); };
    if (const auto* name = pattern->as<syntax::Name>()) return is_path && name->slot != syntax::Name::global;
    if (const auto* attribute = pattern->as<syntax::Attribute>())
      return names_a_local(attribute->object, true);
    if (const auto* binary = pattern->as<syntax::Binary>())
      return in_part(binary->left) || in_part(binary->right);
    if (const auto* sequence = pattern->as<syntax::Sequence>())
      return std::ranges::any_of(sequence->items, in_part);
    const auto* call = pattern->as<syntax::Call>();
    return call != nullptr && (names_a_local(call->callee, true) ||
                               std::ranges::any_of(call->arguments, in_part, &syntax::Argument::value));
  }

  static bool has_functions(const Declared& type) {
    return type.kind > Kind::Data || std::ranges::any_of(type.items, has_functions);
  }

  static bool is_complete(const Declared& type) {
    return type.kind != Kind::Anything && std::ranges::all_of(type.items, is_complete);
  }

  Known stand_in(const Declared& type, const Choice& choice,
                 const std::function<int64_t(const DeclaredAxis&)>& extent, const Example& example) const {
    if (type.kind == Kind::Constant) return type.constant;
    const bool is_dtype =
        type.kind == Kind::Variable && std::ranges::count(names_.dtypes, type.dtype_variable) > 0;
    if (type.kind == Kind::Anything || (type.kind >= Kind::Variable && !is_dtype))
      return example ? example(type) : Known{StandIn{choice.dtype}};
    if (is_quantized(&type) && !is_complete(type)) throw NeedsCall{};
    if (type.kind == Kind::Number) {
      if (type.dtype == boolean) return {true};
      return type.dtype == i64   ? Known{Integer{1}}
             : type.dtype == f64 ? Known{1.0}
                                 : Known{std::complex<double>(1)};
    }
    if (type.kind == Kind::Tuple) {
      Tuple tuple{{}, type.record};
      for (const Declared& item : type.items) tuple.items.push_back(stand_in(item, choice, extent, example));
      return {std::move(tuple)};
    }
    TensorArgument tensor{type.dtype.value_or(choice.dtype), {}};
    for (const DeclaredAxis& axis : type.axes) {
      tensor.shape.insert(tensor.shape.end(), axis.kind == DeclaredAxis::Kind::Run ? choice.run_length : 1,
                          extent(axis));
    }
    return {std::move(tensor)};
  }

  const Definition& definition_;
  const Closure closure_{definition_.scope.get(), definition_.syntax};
  Assumptions assumptions_;
  Context context_{assumptions_};
  Evaluator evaluator_{context_};
  std::vector<Declared> types_;
  Declared result_;
  FreeNames names_;
};

/// Whether a fault that was met on stand-ins would also be met by every call.
bool is_certain(const Diagnostic& fault, const Assumptions& assumptions) {
  // The stand-in for a number that is needed at compile time may itself be the cause.
  if (!std::ranges::includes(assumptions.flag_leaves, assumptions.fixed_leaves)) return false;
  if (fault.code() == ErrorCode::InfiniteType && assumptions.is_surely_infinite)
    return !assumptions.has_guessed_truth;
  return !assumptions.has_guessed && fault.code() != ErrorCode::InfiniteType;
}

/// Checks the body again, going on past each statement that has a fault.
void find_other_faults(const Definition& definition, std::span<const Argument> arguments,
                       Assumptions& assumptions, std::vector<Diagnostic>& faults) {
  assumptions.forgive_routines();
  try {
    check_call(definition, arguments, Purpose::Definition, assumptions, &faults);
  } catch (const Diagnostic&) {  // NOLINT(bugprone-empty-catch): it may follow from those that were found.
  } catch (const NeedsCall&) {   // NOLINT(bugprone-empty-catch)
  } catch (const Poisoned&) {    // NOLINT(bugprone-empty-catch)
  }
}

Signature check_body(const Definition& definition, Header& header, std::vector<Diagnostic>& faults) {
  std::vector<Choice> choices;
  for (const size_t run_length :
       header.has_run ? std::vector<size_t>{1, 2, 0, 3, 4} : std::vector<size_t>{1}) {
    for (const DType dtype :
         header.has_dtype_variable ? std::vector{f32, i32, boolean, complex64, u4} : std::vector{f32}) {
      choices.push_back({dtype, run_length});
    }
  }
  std::optional<Diagnostic> first_fault;
  for (const Choice& choice : choices) {
    Assumptions assumptions;
    const std::vector<Argument> arguments = header.stand_ins(choice, not_a_unit);
    try {
      const CheckedCall checked = check_call(definition, arguments, Purpose::Definition, assumptions);
      if (!assumptions.fixed_leaves.empty() || &choice != choices.data()) throw NeedsCall{};
      if (header.only_dtype_variable.empty()) {
        return {header.describe(assumptions, &checked),
                choices.size() == 1 && header.is_first_order() && checked.is_result_plain};
      }
      Assumptions others;
      const CheckedCall wider =
          check_call(definition, header.stand_ins({f64, 1}, not_a_unit), Purpose::Definition, others);
      return {header.describe(assumptions, &checked, &wider)};
    } catch (const Poisoned&) {
      find_other_faults(definition, arguments, assumptions, faults);
      throw;
    } catch (const Diagnostic& fault) {
      const bool is_annotated = header.first_bare() == nullptr;
      if (!is_certain(fault, assumptions) && !(is_annotated && fault.code() == ErrorCode::InfiniteType))
        throw NeedsCall{};
      if (fault.code() == ErrorCode::Limit) throw;
      if (choices.size() == 1 && is_annotated) find_other_faults(definition, arguments, assumptions, faults);
      if (!first_fault) first_fault = fault;
    }
  }
  const ErrorCode code = first_fault.value().code();
  const bool may_be_the_choice = code == ErrorCode::Assertion || code == ErrorCode::InvalidValue ||
                                 code == ErrorCode::OutOfRange ||
                                 (header.has_dtype_variable && code == ErrorCode::DTypeMismatch);
  if (choices.size() > 1 && may_be_the_choice) throw NeedsCall{};
  throw Diagnostic(*first_fault);
}

}  // namespace

void evaluate_once(Context& context, const std::function<void()>& action) {
  try {
    context.reporter.locating(action);
  } catch (const Restart&) {
    context.fail(ErrorCode::NotConstant,
                 "this needs inference or a recursion at run time, which only a body can have",
                 "compute it inside a function");
  } catch (const Unreachable&) {
    refuse_endless(context);
  }
}

Type type_with_free_names(Context& context, const Declared& type, std::vector<Type>& variables) {
  FreeNames names;
  names.add(context, type);
  TypeBindings bindings = bind_variables(context, names, variables);
  return instantiate(context, type, bindings);
}

Description describe_declared(const Definition& definition) {
  Assumptions none;
  return Header(definition).describe(none);
}

std::optional<Signature> check_definition(const Definition& definition, std::vector<Diagnostic>& faults) {
  const size_t earlier_faults = faults.size();
  std::optional<Signature> signature;
  try {
    Header header(definition);
    header.check_names(faults);
    try {
      if (header.has_variadic()) throw NeedsCall{};
      signature = check_body(definition, header, faults);
    } catch (const NeedsCall&) {
      Assumptions none;
      signature = {header.describe(none)};
    }
  } catch (const Diagnostic& fault) {
    faults.push_back(fault);
  } catch (const NeedsCall&) {
    faults.emplace_back(ErrorCode::Annotation, definition.scope->tree->span(definition.syntax->range),
                        "an annotation of this function is not a type", R"(write one such as f32["n"])");
  } catch (const Poisoned&) {
    return std::nullopt;
  }
  return faults.size() == earlier_faults ? signature : std::nullopt;
}

std::vector<Argument> example_arguments(const Callable& function, int64_t size) {
  Header header(*function);
  if (const syntax::Parameter* bare = header.first_bare()) {
    throw Diagnostic(ErrorCode::Annotation, function->scope->tree->span(bare->range),
                     fmt::format("parameter `{}` has no full annotation", bare->name),
                     R"(give it a type such as f32["n"])");
  }
  const Choice choice{f32, 1};
  Assumptions assumptions;
  try {
    check_call(*function, header.stand_ins(choice, not_a_unit), Purpose::Definition, assumptions);
  } catch (const NeedsCall&) {  // NOLINT(bugprone-empty-catch): the example's own check says the rest.
  }
  const auto size_named = [&](const std::string& name) {
    return assumptions.example(assumptions.variable(name, name, SizeKind::Named), size);
  };
  const auto extent = [&](const DeclaredAxis& axis) {
    return axis.kind == DeclaredAxis::Kind::Formula ? header.evaluate(axis, size_named) : size;
  };
  return header.stand_ins(choice, extent,
                          [&](const Declared& type) { return header.example(type, size_named); });
}

}  // namespace nybble::check
