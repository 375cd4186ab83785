// A function whose parameters are all annotated is checked on stand-ins for its arguments. Where it is
// generic, the stand-ins are a few likely dtypes and ranks, and a fault counts only if it is the same for all
// of them.
#include "check/signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/entry.h"
#include "check/evaluator.h"

namespace nybble::check {
namespace {

using Kind = Declared::Kind;

/// What to put for each dtype variable, and how many axes for each run.
struct Choice {
  DType dtype;
  size_t run_length;
};

class Header {
 public:
  explicit Header(const Definition& definition) : definition_(definition) {
    context_.reporter.locating([&] {
      for (const syntax::Parameter& parameter : parameters())
        survey(types_.emplace_back(evaluator_.parameter_type(closure_, parameter)));
      result_ = evaluator_.result_type(closure_);
    });
  }

  bool has_dtype_variable = false;
  bool has_run = false;

  /// Every global must exist, even on a path that no call has taken yet.
  void check_names() {
    const Scope& scope = *definition_.scope;
    context_.reporter.locating([&] {
      for (const syntax::Expr* decorator : definition_.syntax->decorators) {
        const Value value = evaluator_.evaluate_outside(closure_, *decorator);
        const auto* object = value.as<std::shared_ptr<const Foreign>>();
        if (object != nullptr && (*object)->path == "nybble.kernel") continue;
        context_.fail(ErrorCode::Unsupported, "this decorator is outside nybble's subset of Python",
                      "only `@ny.kernel` is allowed");
      }
      for (const syntax::Expr* path : definition_.syntax->globals) {
        const syntax::Expr* first = path;
        while (const auto* attribute = first->as<syntax::Attribute>()) {
          path = first;
          first = attribute->object;
        }
        evaluator_.point_at(scope, first->range);
        const std::string_view name = first->as<syntax::Name>()->text;
        const syntax::Stmt* binding = scope.find(name);
        if (binding != nullptr && binding->as<syntax::Import>() == nullptr) continue;
        const std::optional<Value> value = evaluator_.find_global(scope, name);
        if (!value) evaluator_.unknown_name(scope, name, definition_.syntax);
        evaluator_.point_at(scope, path->range);
        if (value->is<Import>() && path != first)
          evaluator_.attribute(*value, path->as<syntax::Attribute>()->name);
      }
    });
  }

  /// A parameter whose annotation says too little, and that has no default to fall back on.
  const syntax::Parameter* first_bare() const {
    for (size_t i = 0; i < types_.size(); ++i) {
      if (!is_complete(types_[i]) && parameters()[i].default_value == nullptr) return &parameters()[i];
    }
    return nullptr;
  }

  std::vector<Argument> stand_ins(const Choice& choice,
                                  const std::function<int64_t(const DeclaredAxis&)>& extent) const {
    std::vector<Argument> arguments;
    for (size_t i = 0; i < types_.size(); ++i) {
      if (!is_complete(types_[i])) continue;
      const bool is_named =
          arguments.size() < i || parameters()[i].kind == syntax::Parameter::Kind::KeywordOnly;
      arguments.push_back(
          {is_named ? std::string(parameters()[i].name) : "", stand_in(types_[i], choice, extent)});
    }
    return arguments;
  }

  int64_t evaluate(const DeclaredAxis& axis,
                   const std::function<Size(const std::string&)>& size_named) const {
    return evaluate_formula(context_, axis.text, size_named).constant().value_or(0);
  }

  std::string signature(const std::string& inferred_result = {}) const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < types_.size(); ++i) {
      const syntax::Parameter& parameter = parameters()[i];
      const bool is_bare = types_[i].kind == Kind::Anything;
      std::string& part = parts.emplace_back(parameter.kind == syntax::Parameter::Kind::Variadic ? "*" : "");
      part.append(parameter.name).append(is_bare ? "" : ": " + to_string(types_[i]));
      if (is_bare && parameter.default_value != nullptr)
        part.append("=").append(definition_.scope->tree->text(parameter.default_value->range));
    }
    const std::string result = result_.kind != Kind::Anything ? to_string(result_) : inferred_result;
    return fmt::format("({}){}{}", fmt::join(parts, ", "), result.empty() ? "" : " -> ", result);
  }

  /// The one dtype variable of the parameters; empty if there are none or several.
  std::string only_dtype_variable() const {
    return dtype_variables_.size() == 1 ? *dtype_variables_.begin() : "";
  }

 private:
  std::span<const syntax::Parameter> parameters() const { return definition_.syntax->parameters; }

  void survey(const Declared& type) {
    if (!type.dtype_variable.empty()) dtype_variables_.insert(type.dtype_variable);
    has_dtype_variable = !dtype_variables_.empty();
    has_run |= std::ranges::count(type.axes, DeclaredAxis::Kind::Run, &DeclaredAxis::kind) > 0;
    for (const Declared& item : type.items) survey(item);
  }

  static bool is_complete(const Declared& type) {
    return type.kind != Kind::Anything && std::ranges::all_of(type.items, is_complete);
  }

  static Known stand_in(const Declared& type, const Choice& choice,
                        const std::function<int64_t(const DeclaredAxis&)>& extent) {
    if (type.kind == Kind::Constant) return type.constant;
    if (type.kind == Kind::Number) {
      if (type.dtype == boolean) return {true};
      return type.dtype == i64   ? Known{Integer{1}}
             : type.dtype == f64 ? Known{1.0}
                                 : Known{std::complex<double>(1)};
    }
    if (type.kind == Kind::Tuple) {
      Tuple tuple{{}, type.record};
      for (const Declared& item : type.items) tuple.items.push_back(stand_in(item, choice, extent));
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
  std::set<std::string> dtype_variables_;
};

int64_t not_a_unit(const DeclaredAxis&) { return 2; }

/// Puts the variable where a result's dtype follows it, given the types for f32 and for f64.
std::string generalize(std::string with_f32, const std::string& with_f64, const std::string& variable) {
  if (with_f32.size() != with_f64.size()) return {};
  for (size_t at = with_f32.size(); at > 0 && (at = with_f32.rfind("f32", at - 1)) != std::string::npos;) {
    if (with_f64.compare(at, 3, "f64") == 0) with_f32.replace(at, 3, variable);
  }
  return with_f32;
}

}  // namespace

std::string declared_signature(const Definition& definition) { return Header(definition).signature(); }

std::string check_definition(const Definition& definition) {
  Header header(definition);
  header.check_names();
  if (header.first_bare() != nullptr) return header.signature();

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
    try {
      const CheckedCall checked =
          check_call(definition, header.stand_ins(choice, not_a_unit), Purpose::Definition, assumptions);
      if (!assumptions.fixed_leaves.empty() || &choice != choices.data()) return header.signature();
      if (!header.has_dtype_variable) return header.signature(checked.result_type) + checked.conditions;
      if (header.only_dtype_variable().empty()) return header.signature() + checked.conditions;
      Assumptions others;
      const CheckedCall wider =
          check_call(definition, header.stand_ins({f64, 1}, not_a_unit), Purpose::Definition, others);
      return header.signature(
                 generalize(checked.result_type, wider.result_type, header.only_dtype_variable())) +
             checked.conditions;
    } catch (const Diagnostic& fault) {
      // The stand-in for a number that is needed at compile time may itself be the cause.
      if (!std::ranges::includes(assumptions.flag_leaves, assumptions.fixed_leaves))
        return header.signature();
      if (fault.code() == ErrorCode::Limit) throw;
      if (!first_fault) first_fault = fault;
    }
  }
  const ErrorCode code = first_fault.value().code();
  const bool may_be_the_choice = code == ErrorCode::Assertion || code == ErrorCode::InvalidValue ||
                                 code == ErrorCode::OutOfRange ||
                                 (header.has_dtype_variable && code == ErrorCode::DTypeMismatch);
  if (choices.size() > 1 && may_be_the_choice) return header.signature();
  throw Diagnostic(*first_fault);
}

std::vector<Argument> example_arguments(const Callable& function, int64_t size) {
  const Header header(*function);
  if (const syntax::Parameter* bare = header.first_bare()) {
    throw Diagnostic(ErrorCode::Annotation, function->scope->tree->span(bare->range),
                     fmt::format("parameter `{}` has no full annotation", bare->name),
                     R"(give it a type such as f32["n"])");
  }
  const Choice choice{f32, 1};
  Assumptions assumptions;
  check_call(*function, header.stand_ins(choice, not_a_unit), Purpose::Definition, assumptions);
  return header.stand_ins(choice, [&](const DeclaredAxis& axis) {
    if (axis.kind != DeclaredAxis::Kind::Formula) return size;
    return header.evaluate(axis, [&](const std::string& name) {
      return assumptions.example(assumptions.variable(name, name, SizeKind::Named), size);
    });
  });
}

}  // namespace nybble::check
