// Liveness, backwards over the syntax tree. A write reads its own variable only for the sake of later reads,
// so it leaves that variable as live as it found it, and a loop of writes does not keep itself alive.
// Each write is also carried back to the bindings of its variable, which show whether NumPy would share it.
#include "check/lost_writes.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "check/reporter.h"
#include "types/overloaded.h"

namespace nybble::check {
namespace {

using syntax::Expr;
using syntax::Name;
using syntax::Stmt;

/// How much of a variable something may still read. No write to a part changes its layout.
enum class Need : uint8_t { Nothing, Layout, Elements };
using Needs = std::vector<Need>;  // By slot.

/// What may follow a point of the function.
struct Future {
  Needs needs;
  /// By slot, the writes to the value that the variable has now. A write is known by its use of the name.
  std::map<int, std::set<const Name*>> writes{};
};

void merge(Future& into, const Future& other) {
  std::ranges::transform(into.needs, other.needs, into.needs.begin(),
                         [](Need a, Need b) { return std::max(a, b); });
  for (const auto& [slot, writes] : other.writes) into.writes[slot].insert(writes.begin(), writes.end());
}

const Name* local(const Expr& expr) {
  const auto* name = expr.as<Name>();
  return name != nullptr && name->slot != Name::global && name->hops == 0 ? name : nullptr;
}

/// The `x` of `x[i][j]`.
const Expr& whole_of(const Expr& target) {
  const Expr* whole = &target;
  while (const auto* part = whole->as<syntax::Subscript>()) whole = part->object;
  return *whole;
}

bool is_augmented(const syntax::Assign& node) {
  const auto* binary = node.value != nullptr ? node.value->as<syntax::Binary>() : nullptr;
  return binary != nullptr && binary->left == node.targets[0];
}

/// The `x` of `len(x)`, `x.shape` and the like.
const Name* measured(const Expr& expr) {
  constexpr std::string_view layout[] = {"dtype", "ndim", "shape", "size"};
  if (const auto* attribute = expr.as<syntax::Attribute>())
    return std::ranges::count(layout, attribute->name) > 0 ? local(*attribute->object) : nullptr;
  const auto* call = expr.as<syntax::Call>();
  const auto* callee = call != nullptr && call->arguments.size() == 1 ? call->callee->as<Name>() : nullptr;
  return callee != nullptr && callee->text == "len" && callee->slot == Name::global
             ? local(*call->arguments[0].value)
             : nullptr;
}

/// The operand of a call that in NumPy may give a view of it.
const Expr* viewed_by(const syntax::Call& call) {
  constexpr std::string_view views[] = {
      "array_split", "asarray",  "ascontiguousarray", "broadcast_to", "diag", "diagonal", "expand_dims",
      "flip",        "imag",     "moveaxis",          "ravel",        "real", "reshape",  "split",
      "squeeze",     "swapaxes", "transpose",         "view"};
  const auto* method = call.callee->as<syntax::Attribute>();
  const auto* head = (method != nullptr ? method->object : call.callee)->as<Name>();
  const std::string_view name = method != nullptr ? method->name : head != nullptr ? head->text : "";
  if (std::ranges::count(views, name) == 0) return nullptr;
  const bool is_of_module = head != nullptr && head->slot == Name::global && !call.arguments.empty();
  return is_of_module ? call.arguments[0].value : method != nullptr ? method->object : nullptr;
}

/// A variable whose memory a value would share in NumPy.
struct Source {
  const Expr* variable;
  bool is_item;  // The value is a new list, and only an item of it is shared.
};

std::vector<Source> sources_of(const Expr* value) {
  std::vector<Source> sources;
  for (std::vector<Source> pending{{value, false}}; !pending.empty();) {
    const Source next = pending.back();
    pending.pop_back();
    if (next.variable == nullptr || measured(*next.variable) != nullptr) continue;
    const auto add = [&](auto... parts) { (pending.push_back({parts, next.is_item}), ...); };
    std::visit(Overloaded{[&](const Name&) { sources.push_back(next); },
                          [&](const syntax::Subscript& node) { add(node.object); },
                          [&](const syntax::Attribute& node) { add(node.object); },
                          [&](const syntax::Starred& node) { add(node.value); },
                          [&](const syntax::Conditional& node) { add(node.if_true, node.if_false); },
                          [&](const syntax::Call& node) { add(viewed_by(node)); },
                          [&](const syntax::Comprehension& node) { pending.push_back({node.element, true}); },
                          [&](const syntax::Sequence& node) {
                            for (const Expr* item : node.items) pending.push_back({item, true});
                          },
                          [](const auto&) {}},
               next.variable->node);
  }
  return sources;
}

class Liveness {
 public:
  explicit Liveness(const syntax::Function& function)
      : nothing_{Needs(static_cast<size_t>(function.slots))}, future_(nothing_), captured_(nothing_.needs) {
    visit(function.body);
    for (size_t i = 0; i < function.parameters.size(); ++i) {
      for (const Name* name : future_.writes[static_cast<int>(i)]) share(*name, LostWrite::Origin::Caller);
    }
  }

  std::vector<LostWrite> lost_writes() const {
    std::vector<LostWrite> lost;
    for (const Name* name : order_) {
      const Write& write = writes_.at(name);
      // A closure reads its variables when it is called, which may be at any time.
      if (write.is_read || captured_[slot(*name)] != Need::Nothing) continue;
      const auto sees_it = [&](size_t view) {
        return std::max(write.needs[view], captured_[view]) == Need::Elements;
      };
      if (write.is_shared || std::ranges::any_of(write.views, sees_it)) lost.push_back(write.report);
    }
    for (const syntax::Function* inner : inner_functions_)
      std::ranges::copy(find_lost_writes(*inner), std::back_inserter(lost));
    return lost;
  }

  std::vector<LostWrite> writes_to_parameters() const {
    std::vector<LostWrite> found;
    for (const Name* name : order_) {
      const LostWrite& report = writes_.at(name).report;
      if (report.origin == LostWrite::Origin::Caller) found.push_back(report);
    }
    return found;
  }

 private:
  struct Exits {
    const Future* on_break;
    const Future* on_continue;
  };
  struct Write {
    LostWrite report{};
    bool reaches_items = false;  // On a list, it would change an item in place.
    bool is_read = false;
    bool is_shared = false;  // The variable may be a view.
    std::set<size_t> views;  // The variables that may be views of it.
    Needs needs;             // Just after it, if it is not read.
  };

  static size_t slot(const Name& name) { return static_cast<size_t>(name.slot); }

  void capture(const syntax::Function& function) {
    for (const auto& [name, depth] : function.captures) {
      if (name->slot != Name::global && name->hops == depth) captured_[slot(*name)] = Need::Elements;
    }
  }

  void read(const Expr* root) {
    std::unordered_set<const Expr*> seen;  // The comparisons in a chain share their operands.
    std::vector<const Expr*> pending{root};
    const auto add = [&](syntax::Exprs parts) { pending.insert(pending.end(), parts.begin(), parts.end()); };
    const auto add_all = [&](auto... parts) { (pending.push_back(parts), ...); };
    while (!pending.empty()) {
      const Expr* expr = pending.back();
      pending.pop_back();
      if (expr == nullptr || !seen.insert(expr).second) continue;
      if (const Name* name = local(*expr)) future_.needs[slot(*name)] = Need::Elements;
      if (const Name* name = measured(*expr)) {
        future_.needs[slot(*name)] = std::max(future_.needs[slot(*name)], Need::Layout);
        continue;
      }
      std::visit(
          Overloaded{
              [](const Name&) {}, [](syntax::Singleton) {}, [](const syntax::IntegerLiteral&) {},
              [](const syntax::FloatLiteral&) {}, [](const syntax::StringLiteral&) {},
              [&](const syntax::FormatString& node) { add(node.parts); },
              [&](const syntax::Sequence& node) { add(node.items); },
              [&](const syntax::Starred& node) { add_all(node.value); },
              [&](const syntax::Unary& node) { add_all(node.operand); },
              [&](const syntax::Binary& node) { add_all(node.left, node.right); },
              [&](const syntax::Logical& node) { add_all(node.left, node.right); },
              [&](const syntax::Conditional& node) { add_all(node.condition, node.if_true, node.if_false); },
              [&](const syntax::Lambda& node) { capture(*node.function); },
              [&](const syntax::Attribute& node) { add_all(node.object); },
              [&](const syntax::Subscript& node) { add_all(node.object, node.index); },
              [&](const syntax::Slice& node) { add_all(node.start, node.stop, node.step); },
              [&](const syntax::Call& node) {
                add_all(node.callee);
                for (const syntax::Argument& argument : node.arguments) add_all(argument.value);
              },
              [&](const syntax::Comprehension& node) {
                add_all(node.element);
                for (const syntax::Clause& clause : node.clauses) add_all(clause.source);
              }},
          expr->node);
    }
  }

  void note_write(const Stmt& statement, const Name& name, Need read_by, bool needs_tensor,
                  bool reaches_items) {
    future_.writes[name.slot].insert(&name);
    const auto [place, is_new] = writes_.try_emplace(&name);
    Write& write = place->second;
    if (is_new) {
      order_.push_back(&name);
      write.report = {&statement, &name, needs_tensor};
      write.reaches_items = reaches_items;
    }
    write.is_read = future_.needs[slot(name)] >= read_by;
    write.needs = write.is_read ? Needs{} : future_.needs;
  }

  void note_assignment(const Stmt& statement, const Expr& target, bool augments) {
    const auto* part = target.as<syntax::Subscript>();
    note_write(statement, *local(whole_of(target)), part != nullptr ? Need::Elements : Need::Layout,
               part == nullptr, part != nullptr && (augments || local(*part->object) == nullptr));
  }

  void share(const Name& written, LostWrite::Origin origin = LostWrite::Origin::Other) {
    Write& write = writes_.at(&written);
    write.is_shared = true;
    write.report.origin = std::max(write.report.origin, origin);
  }

  /// From here on, the variable would show the writes to its sources.
  void note_view(const Name& view, std::span<const Source> sources) {
    for (const Source& source : sources) {
      const Name* name = local(*source.variable);
      if (name == nullptr) continue;
      for (const Name* written : future_.writes[name->slot]) writes_.at(written).views.insert(slot(view));
    }
  }

  void bind(const Stmt& statement, const Name& name, std::span<const Source> sources) {
    future_.needs[slot(name)] = Need::Nothing;
    for (const Name* written : future_.writes[name.slot]) {
      const auto is_changed = [&](const Source& each) {
        return !each.is_item || writes_.at(written).reaches_items;
      };
      if (std::ranges::any_of(sources, is_changed)) share(*written);
      if (statement.as<syntax::Loop>() != nullptr) share(*written, LostWrite::Origin::Loop);
    }
    const auto is_itself = [&](const Source& each) {
      const Name* source = local(*each.variable);
      return source != nullptr && source->slot == name.slot && !each.is_item;
    };
    if (std::ranges::none_of(sources, is_itself)) future_.writes.erase(name.slot);
    note_view(name, sources);
  }

  /// The value is null where it is no expression. If it is unpacked, the target gets some item of it.
  void assign(const Stmt& statement, const Expr& target, const Expr* value = nullptr,
              bool is_unpacked = false) {
    if (const auto* sequence = target.as<syntax::Sequence>()) {
      const auto* values = value != nullptr && !is_unpacked ? value->as<syntax::Sequence>() : nullptr;
      const bool are_paired = values != nullptr && values->items.size() == sequence->items.size();
      for (size_t i = sequence->items.size(); i-- > 0;)
        assign(statement, *sequence->items[i], are_paired ? values->items[i] : value, !are_paired);
    } else if (const auto* starred = target.as<syntax::Starred>()) {
      assign(statement, *starred->value, value, is_unpacked);
    } else if (const Name* name = local(target)) {
      std::vector<Source> sources = sources_of(value);
      for (Source& source : sources) source.is_item &= !is_unpacked;
      bind(statement, *name, sources);
    } else if (const Name* whole = local(whole_of(target))) {
      note_assignment(statement, target, false);
      read_for(*whole, &target);
    } else {
      read(&target);
    }
  }

  /// For a write to the variable.
  void read_for(const Name& name, const Expr* expr) {
    const Need before = future_.needs[slot(name)];
    read(expr);
    future_.needs[slot(name)] = before;
  }

  void visit(const Stmt& statement, const syntax::Assign& node) {
    if (node.value == nullptr) return;
    const Expr& first = *node.targets[0];
    const Name* whole = node.targets.size() == 1 ? local(whole_of(first)) : nullptr;
    if (whole != nullptr && (is_augmented(node) || local(first) == nullptr)) {
      note_assignment(statement, first, is_augmented(node));
      read_for(*whole, &first);
      read_for(*whole, node.value);
    } else {
      // In `a = b = value`, each is a view of the other.
      for (const Expr* target : node.targets) {
        for (const Expr* other : node.targets) {
          if (other != target && local(*target) != nullptr) note_view(*local(*target), sources_of(other));
        }
      }
      for (const Expr* target : std::views::reverse(node.targets)) assign(statement, *target, node.value);
      read(node.value);
    }
    read(node.annotation);
  }

  void visit(const Stmt& statement, const syntax::Evaluate& node) {
    const Expr* list = appended_list(*node.value);
    if (list == nullptr) return read(node.value);
    const Name& name = *local(*list);
    note_write(statement, name, Need::Layout, false, false);
    note_view(name, sources_of(node.value->as<syntax::Call>()->arguments[0].value));
    read_for(name, node.value);
  }

  void visit(const Stmt& /*statement*/, const syntax::Return& node) {
    future_ = nothing_;
    read(node.value);
  }

  void visit(const Stmt& /*statement*/, const syntax::Assert& node) {
    read(node.condition);
    read(node.message);
  }

  void visit(const Stmt& /*statement*/, syntax::Jump jump) {
    future_ = *(jump == syntax::Jump::Break ? exits_.on_break : exits_.on_continue);
  }

  void visit(const Stmt& statement, const syntax::Define& node) {
    assign(statement, *node.target);
    capture(*node.function);
    if (is_reporting_) inner_functions_.push_back(node.function);
  }

  void visit(const Stmt& /*statement*/, const syntax::If& node) {
    Future other = future_;
    visit(node.then_block);
    std::swap(future_, other);
    visit(node.else_block);
    merge(future_, other);
    read(node.condition);
  }

  /// It is taken to read the names that it binds, which can only hide a lost write.
  void bind_pattern(const Expr& pattern) {
    const Needs after = std::exchange(future_.needs, nothing_.needs);
    read(&pattern);
    for (const auto& [variable, writes] : future_.writes) {
      if (future_.needs[static_cast<size_t>(variable)] == Need::Nothing) continue;
      for (const Name* written : writes) share(*written);
    }
    merge(future_, {after});
  }

  void visit(const Stmt& /*statement*/, const syntax::Match& node) {
    const Future after = future_;
    for (const syntax::Case& each : node.cases) {
      const Future others = std::exchange(future_, after);
      visit(each.body);
      read(each.guard);
      bind_pattern(*each.pattern);
      merge(future_, others);
    }
    read(node.subject);
  }

  /// One turn shows all that the loop's head needs. Only then can its writes be judged, in a second.
  void visit(const Stmt& statement, const syntax::Loop& node) {
    const Future after = future_;
    if (node.target == nullptr) read(node.source);
    Future head = future_;
    const Override in_loop(exits_, {&after, &head});
    const auto turn = [&](bool reports) {
      const Override reporting(is_reporting_, reports);
      visit(node.body);
      if (node.target != nullptr) assign(statement, *node.target);
      merge(head, future_);
      future_ = head;
    };
    turn(false);
    if (is_reporting_) turn(true);
    read(node.source);
  }

  /// Neither can stand in a function.
  static void visit(const Stmt& /*statement*/, const syntax::Class& /*node*/) {}
  static void visit(const Stmt& /*statement*/, const syntax::Import& /*node*/) {}

  void visit(syntax::Block block) {
    for (const Stmt* statement : std::views::reverse(block))
      std::visit([&](const auto& node) { visit(*statement, node); }, statement->node);
  }

  const Future nothing_;
  Future future_;  // Just after the statement that is visited next.
  Needs captured_;
  Exits exits_{};
  bool is_reporting_ = true;
  std::unordered_map<const Name*, Write> writes_;
  std::vector<const Name*> order_;
  std::vector<const syntax::Function*> inner_functions_;
};

}  // namespace

const Expr* appended_list(const Expr& expr) {
  const auto* call = expr.as<syntax::Call>();
  const auto* method =
      call != nullptr && call->arguments.size() == 1 ? call->callee->as<syntax::Attribute>() : nullptr;
  return method != nullptr && method->name == "append" && local(*method->object) != nullptr ? method->object
                                                                                            : nullptr;
}

Diagnostic LostWrite::fault(const syntax::Tree& tree) const {
  const std::string_view name = variable->text;
  return {ErrorCode::LostWrite, tree.span(statement->range),
          fmt::format("this changes only `{}`, which is never read again", name),
          origin == Origin::Caller
              ? fmt::format("the caller's value stays as it is; return `{}`, and use the result there", name)
          : origin == Origin::Loop
              ? "what the loop runs over stays as it is; loop over its positions, and assign to `x[i]`"
              : fmt::format("no other variable shares it, not even a view; read `{}` itself afterwards, or "
                            "assign to the tensor that you need",
                            name)};
}

std::vector<LostWrite> writes_to_parameters(const syntax::Function& function) {
  return Liveness(function).writes_to_parameters();
}

std::vector<LostWrite> find_lost_writes(const syntax::Function& function) {
  return Liveness(function).lost_writes();
}

}  // namespace nybble::check
