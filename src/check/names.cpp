// From a name to its value: locals, globals, imports and the library.
#include <fmt/core.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/builtins.h"
#include "check/constants.h"
#include "check/evaluator.h"
#include "check/merge.h"
#include "check/suggestions.h"

namespace nybble::check {
namespace {

bool is_usable_module(std::string_view module) {
  return module == "nybble" || module == "math" || module == "typing";
}

}  // namespace

void Evaluator::point_at(const Scope& scope, syntax::Range range) {
  if (scope.is_library || is_in_quotes_) return;
  Span& span = context.reporter.span;
  if (span.file != scope.tree->file) span.file = scope.tree->file;
  span.begin = range.begin;
  span.end = range.end;
}

Value Evaluator::require_bound(Value value, std::string_view subject) {
  if (!value.is<Unbound>() && !value.is<Absent>()) return value;
  const Conflict* conflict = value.is<Unbound>() ? value.as<Unbound>()->conflict.get() : nullptr;
  if (conflict == nullptr) {
    context.fail(ErrorCode::UnknownName, fmt::format("{} may have no value here", subject),
                 "assign it earlier, on every path");
  }
  if (conflict->is_poison) throw Poisoned{};
  context.assumptions.restart_if_stale();
  if (conflict->condition) context.want_constant(Tensor{*conflict->condition});
  if (conflict->is_of_functions && !std::exchange(context.assumptions.boxes_functions, true)) throw Restart{};
  context.fail(
      ErrorCode::PathMismatch, fmt::format("{} is {}", subject, conflict->description),
      "where a branch or a loop is decided as the kernel runs, every path must give one dtype and rank");
}

Value Evaluator::read(const syntax::Name& name) {
  if (name.slot != syntax::Name::global) {
    const Frame* frame = frame_;
    for (int hop = 0; hop < name.hops; ++hop) frame = frame->closure.outer;
    const Value& value = frame->slots[static_cast<size_t>(name.slot)];
    return value.is<Unbound>() || value.is<Absent>() ? require_bound(value, fmt::format("`{}`", name.text))
                                                     : value;
  }
  const Scope& scope = *frame_->closure.scope;
  std::optional<Value> value = find_global(scope, name.text);
  if (!value) unknown_name(scope, name.text, frame_->closure.function);
  if (const auto* variable = value->as<DTypeVariable>()) {
    for (const Frame* frame = frame_; frame != nullptr; frame = frame->closure.outer) {
      if (const std::optional<DType> dtype = frame->types.dtype_of(context, variable->name)) return *dtype;
    }
  }
  return std::move(*value);
}

void Evaluator::unknown_name(const Scope& scope, std::string_view name, const syntax::Function* function) {
  if (std::ranges::count(scope.tree->broken_names, name) > 0) throw Poisoned{};
  if (is_other_python_builtin(name)) {
    context.fail(ErrorCode::Unsupported, fmt::format("`{}` is outside nybble's subset of Python", name),
                 "move it out of the kernel");
  }
  std::vector<std::string> candidates;
  if (function != nullptr) {
    for (const syntax::Parameter& parameter : function->parameters) candidates.emplace_back(parameter.name);
  }
  for (const auto& binding : scope.bindings) candidates.emplace_back(binding.first);
  std::string way_out = suggestion(name, candidates, "define it, or pass it as an argument");
  if (module_member("nybble", name)) way_out = fmt::format("did you mean `ny.{}`?", name);
  if (name == "ny") way_out = "add `import nybble as ny`";
  context.fail(ErrorCode::UnknownName, fmt::format("`{}` is not defined", name), way_out);
}

std::optional<Value> Evaluator::find_global(const Scope& scope, std::string_view name) {
  if (scope.evaluated) {
    if (const auto found = scope.evaluated->captured.find(name); found != scope.evaluated->captured.end()) {
      return from_known(context, found->second, found->first);
    }
  }
  if (const syntax::Stmt* statement =
          scope.find(name, horizon_.first == &scope ? horizon_.second : UINT32_MAX)) {
    return evaluate_global(scope, *statement, name);
  }
  for (const std::string_view module : scope.star_imports) {
    if (auto member = module_member(module, name)) return member;
  }
  if (scope.is_library && name.starts_with('_')) {
    if (const BuiltinRow* intrinsic = find_intrinsic(name)) return Builtin{intrinsic};
    return library_member(name);
  }
  if (const BuiltinRow* builtin = find_python_builtin(name)) return Builtin{builtin};
  const std::optional<Value> builtin = library_member(fmt::format("_python_{}", name));
  return !builtin && scope.is_library ? library_member(name) : builtin;
}

std::optional<Value> Evaluator::library_member(std::string_view name) {
  const std::shared_ptr<const Scope> owner = Library::get().owner_of(name);
  if (!owner) return std::nullopt;
  return evaluate_global(*owner, *owner->find(name), name);
}

std::optional<Value> Evaluator::module_member(std::string_view module, std::string_view name) {
  if (name.starts_with('_') || !is_usable_module(module)) return std::nullopt;
  if (module == "math") return library_member(fmt::format("_math_{}", name));
  if (module == "typing") {
    if (name == "Tuple") return Builtin{find_python_builtin("tuple")};
    if (name == "Callable") return former({Former::Kind::Callable});
    return name == "TypeVar" ? library_member(name) : foreign_object(fmt::format("typing.{}", name));
  }
  for (const DType dtype : DType::built_in()) {
    if (dtype.name() == name || dtype.row()->spellings.numpy == name) return dtype;
  }
  if (name == "Data") return former({Former::Kind::DataBase});
  if (name == "Ref") return former({Former::Kind::Ref});
  if (name == "ForAll") return former({Former::Kind::ForAll});
  if (name == "Unique") return former({Former::Kind::Unique});
  return name == "kernel" || name == "ops" ? foreign_object(fmt::format("nybble.{}", name))
                                           : library_member(name);
}

Value Evaluator::foreign_member(const std::string& path) {
  constexpr std::string_view numpy = "numpy.";
  // As an annotation, `np.float32` says nothing of the rank.
  if (!path.starts_with(numpy) || is_in_annotation_) return foreign_object(path);
  const std::string_view name = std::string_view(path).substr(numpy.size());
  if (name == "bool_") return boolean;
  return module_member("nybble", name).value_or(foreign_object(path));
}

Value Evaluator::evaluate_global(const Scope& scope, const syntax::Stmt& statement, std::string_view name) {
  if (const auto* definition = statement.as<syntax::Define>()) return Closure{&scope, definition->function};
  if (const auto* import = statement.as<syntax::Import>()) {
    const std::string module(import->module);
    if (import->member.empty()) return is_usable_module(module) ? Import{module} : foreign_object(module);
    if (!is_usable_module(module)) return foreign_member(fmt::format("{}.{}", module, import->member));
    if (auto member = module_member(module, import->member)) return std::move(*member);
    point_at(scope, statement.range);
    return attribute(Import{module}, import->member);
  }

  // A tensor belongs to the region that it was made in, so another region makes its own.
  const auto cached = globals_.find({&statement, name});
  if (cached != globals_.end() && is_visible(context, cached->second)) return cached->second;
  if (const auto open = open_classes_.find(&statement); open != open_classes_.end())
    return former({Former::Kind::Data, open->second});
  const Step step(*this);
  const Override unquoted_again(is_in_quotes_, false);
  const Override for_any_use(is_in_annotation_, false);
  const Span use = context.reporter.span;
  Frame& frame = new_frame(Closure{&scope, nullptr});
  frame.global_statement = &statement;
  const Override in_frame(frame_, &frame);
  const Override before_it(horizon_, {&scope, statement.range.begin});
  if (const auto* record = statement.as<syntax::Class>()) {
    point_at(statement.range);
    globals_[{&statement, record->name}] = define_class(scope, statement);
  } else {
    execute_simple(statement);
  }
  release(frame);
  context.reporter.span = use;
  return globals_.at({&statement, name});
}

Value Evaluator::evaluate_outside(const Closure& closure, const syntax::Expr& expr) {
  if (closure.outer != nullptr) {
    const Override in_frame(frame_, closure.outer);
    return evaluate(expr);
  }
  Frame& frame = new_frame(Closure{closure.scope, nullptr});
  const Override in_frame(frame_, &frame);
  Value value = evaluate(expr);
  release(frame);
  return value;
}

}  // namespace nybble::check
