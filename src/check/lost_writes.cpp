// Liveness, backwards over the syntax tree. A write reads its own variable only for the sake of later reads,
// so it leaves that variable as live as it found it, and a loop of writes does not keep itself alive.
#include "check/lost_writes.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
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

void merge(Needs& into, const Needs& other) {
  std::ranges::transform(into, other, into.begin(), [](Need a, Need b) { return std::max(a, b); });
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

class Liveness {
 public:
  explicit Liveness(const syntax::Function& function)
      : function_(function),
        nothing_(static_cast<size_t>(function.slots)),
        needs_(nothing_),
        captured_(nothing_) {}

  std::vector<LostWrite> find() {
    visit(function_.body);
    // A closure reads its variables when it is called, which may be at any time.
    std::erase_if(unread_,
                  [&](const LostWrite& write) { return captured_[slot(*write.variable)] != Need::Nothing; });
    for (LostWrite& write : unread_) {
      if (slot(*write.variable) < function_.parameters.size()) write.origin = LostWrite::Origin::Caller;
      if (loop_variables_.contains(write.variable->slot)) write.origin = LostWrite::Origin::Loop;
    }
    for (const syntax::Function* inner : inner_functions_)
      std::ranges::copy(find_lost_writes(*inner), std::back_inserter(unread_));
    return std::move(unread_);
  }

  const Name* changed_parameter() {
    visit(function_.body);
    return changed_parameter_;
  }

 private:
  struct Exits {
    const Needs* on_break;
    const Needs* on_continue;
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
      if (const Name* name = local(*expr)) needs_[slot(*name)] = Need::Elements;
      if (const Name* name = measured(*expr)) {
        needs_[slot(*name)] = std::max(needs_[slot(*name)], Need::Layout);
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

  void note_write(const Stmt& statement, const Name& name, bool is_to_whole) {
    if (slot(name) < function_.parameters.size()) changed_parameter_ = &name;
    const bool is_read = needs_[slot(name)] >= (is_to_whole ? Need::Layout : Need::Elements);
    if (is_reporting_ && !is_read) unread_.push_back({&statement, &name, is_to_whole});
  }

  void assign(const Stmt& statement, const Expr& target) {
    if (const auto* sequence = target.as<syntax::Sequence>()) {
      for (const Expr* item : std::views::reverse(sequence->items)) assign(statement, *item);
    } else if (const auto* starred = target.as<syntax::Starred>()) {
      assign(statement, *starred->value);
    } else if (const Name* name = local(target)) {
      needs_[slot(*name)] = Need::Nothing;
      if (statement.as<syntax::Loop>() != nullptr) loop_variables_.insert(name->slot);
    } else if (const Name* whole = local(whole_of(target))) {
      note_write(statement, *whole, false);
      read_for(*whole, &target);
    } else {
      read(&target);
    }
  }

  /// For a write to the variable.
  void read_for(const Name& name, const Expr* expr) {
    const Need before = needs_[slot(name)];
    read(expr);
    needs_[slot(name)] = before;
  }

  void visit(const Stmt& statement, const syntax::Assign& node) {
    if (node.value == nullptr) return;
    const Expr& first = *node.targets[0];
    const Name* whole = node.targets.size() == 1 ? local(whole_of(first)) : nullptr;
    if (whole != nullptr && (is_augmented(node) || local(first) == nullptr)) {
      note_write(statement, *whole, local(first) != nullptr);
      read_for(*whole, &first);
      read_for(*whole, node.value);
    } else {
      for (const Expr* target : std::views::reverse(node.targets)) assign(statement, *target);
      read(node.value);
    }
    read(node.annotation);
  }

  void visit(const Stmt& statement, const syntax::Evaluate& node) {
    const Expr* list = appended_list(*node.value);
    if (list == nullptr) return read(node.value);
    const Name& name = *local(*list);
    if (is_reporting_ && needs_[slot(name)] == Need::Nothing) unread_.push_back({&statement, &name, false});
    read_for(name, node.value);
  }

  void visit(const Stmt& /*statement*/, const syntax::Return& node) {
    needs_ = nothing_;
    read(node.value);
  }

  void visit(const Stmt& /*statement*/, const syntax::Assert& node) {
    read(node.condition);
    read(node.message);
  }

  void visit(const Stmt& /*statement*/, syntax::Jump jump) {
    needs_ = *(jump == syntax::Jump::Break ? exits_.on_break : exits_.on_continue);
  }

  void visit(const Stmt& statement, const syntax::Define& node) {
    assign(statement, *node.target);
    capture(*node.function);
    if (is_reporting_) inner_functions_.push_back(node.function);
  }

  void visit(const Stmt& /*statement*/, const syntax::If& node) {
    Needs other = needs_;
    visit(node.then_block);
    std::swap(needs_, other);
    visit(node.else_block);
    merge(needs_, other);
    read(node.condition);
  }

  /// A pattern is taken to read the names that it binds, which can only hide a lost write.
  void visit(const Stmt& /*statement*/, const syntax::Match& node) {
    const Needs after = needs_;
    for (const syntax::Case& each : node.cases) {
      const Needs others = std::exchange(needs_, after);
      visit(each.body);
      read(each.guard);
      read(each.pattern);
      merge(needs_, others);
    }
    read(node.subject);
  }

  /// One turn shows all that the loop's head needs. Only then can its writes be judged, in a second.
  void visit(const Stmt& statement, const syntax::Loop& node) {
    const Needs after = needs_;
    if (node.target == nullptr) read(node.source);
    Needs head = needs_;
    const Override in_loop(exits_, {&after, &head});
    const auto turn = [&](bool reports) {
      const Override reporting(is_reporting_, reports);
      visit(node.body);
      if (node.target != nullptr) assign(statement, *node.target);
      merge(head, needs_);
      needs_ = head;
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

  const syntax::Function& function_;
  const Needs nothing_;
  Needs needs_;  // Just after the statement that is visited next.
  Needs captured_;
  Exits exits_{};
  bool is_reporting_ = true;
  const Name* changed_parameter_ = nullptr;
  std::vector<LostWrite> unread_;
  std::unordered_set<int> loop_variables_;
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

const Name* changed_parameter(const syntax::Function& function) {
  return Liveness(function).changed_parameter();
}

std::vector<LostWrite> find_lost_writes(const syntax::Function& function) {
  return Liveness(function).find();
}

}  // namespace nybble::check
