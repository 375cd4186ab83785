// Runs the syntax tree on `Value`s, inlining every call that it can. The typing rules live elsewhere: this is
// Python's part.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "check/context.h"
#include "check/coverage.h"
#include "check/declared.h"
#include "check/routines.h"
#include "check/scope.h"
#include "syntax/tree.h"

namespace nybble::check {

constexpr int64_t max_steps = 10'000'000;
constexpr int64_t max_steps_of_all_attempts = 4 * max_steps;
constexpr int max_call_depth = 64;
constexpr int max_evaluation_depth = 1000;
constexpr int64_t max_unrolled = 4096;

/// The variables of one call.
struct Frame {
  /// Leaving early sets these, which follow the variables and join after a branch as they do. Each of the
  /// first three is a truth, and implies those before it.
  enum Exit : uint8_t { SkipsRest, LeavesLoop, Returns, Result, ExitCount };

  Closure closure;  // Its function is null while a global is evaluated.
  std::vector<Value> slots;
  TypeBindings types{};
  const syntax::Loop* loop = nullptr;
  const syntax::Stmt* global_statement = nullptr;
  bool is_captured = false;

  Value& operator[](Exit exit) { return slots[slots.size() - ExitCount + exit]; }
};

class Evaluator {
 public:
  struct Argument {
    std::string_view keyword;
    Value value;
  };
  using Arguments = std::vector<Argument>;

  explicit Evaluator(Context& checking) : context(checking) {
    context.routines = &routines_;
    context.typing.boxes_functions = context.assumptions.boxes_functions;
  }

  Context& context;

  int64_t steps() const { return steps_; }

  // calls.cpp
  Value call(const Value& callee, Arguments arguments);
  /// A function of the library's, public or private.
  Value call_library(std::string_view name, std::initializer_list<Value> arguments);
  /// The two halves of a call: binding the arguments, and running the body.
  Frame& enter(const Closure& closure, Arguments arguments);
  Value invoke(Frame& frame);
  Declared parameter_type(const Closure& closure, const syntax::Parameter& parameter);
  Declared result_type(const Closure& closure);

  // names.cpp
  std::optional<Value> find_global(const Scope& scope, std::string_view name);
  [[noreturn]] void unknown_name(const Scope& scope, std::string_view name, const syntax::Function* function);
  /// Evaluates part of a function's header.
  Value evaluate_outside(const Closure& closure, const syntax::Expr& expr);
  void point_at(const Scope& scope, syntax::Range range);

  // routines.cpp
  /// Gives code to the closure objects whose parameters' types are known by now.
  void build_closures();

  // match.cpp
  /// From the patterns alone. Throws a fault, and returns warnings.
  std::vector<Diagnostic> check_match(const Closure& closure, const syntax::Stmt& statement);

  // custom.cpp
  /// Runs the relations that have news, and requires what they find of sizes.
  void solve_relations();

  // operators.cpp
  Value binary(syntax::Operator op, const Value& a, const Value& b);
  Value unary(syntax::Operator op, const Value& value);

  // members.cpp
  Value attribute(const Value& object, std::string_view name);
  Value element(const Value& object, const Value& index);
  /// Of something whose length is known now.
  std::vector<Value> items_of(const Value& iterable);

 private:
  /// Counts a step, and a level of the C++ stack while it lives.
  class Step {
   public:
    explicit Step(Evaluator& evaluator);
    ~Step() { --evaluator_.depth_; }

   private:
    Evaluator& evaluator_;
  };
  struct Iteration;
  struct Selection;
  /// A call that is being inlined.
  struct Activation {
    const syntax::Function* function;
    size_t regions;       // How many were open.
    uintptr_t functions;  // A hash of those that it was passed.
  };
  struct Facing {
    std::vector<const syntax::Expr*> patterns;
    std::vector<Value> values;
  };

  // expressions.cpp
  Value evaluate(const syntax::Expr& expr);
  Value evaluate_node(const syntax::Expr& expr);
  Value evaluate_call(const syntax::Expr& expr);
  Value evaluate_index(const Value& object, const syntax::Expr& index);
  Value binary_as_written(const syntax::Binary& node, const Value& left, const Value& right);
  Value evaluate_truth(const syntax::Expr& expr);
  Value evaluate_logical(const syntax::Logical& node, syntax::Range range, bool wants_truth);
  /// Copying values is work too.
  void count_copies(size_t values) { steps_ += static_cast<int64_t>(values / 4); }
  void append_item(const syntax::Expr& item, std::vector<Value>& items);
  void comprehend(const syntax::Comprehension& node, size_t clause, std::vector<Value>& items);
  Value make_closure(const syntax::Function& function);
  void point_at(syntax::Range range) { point_at(*frame_->closure.scope, range); }

  // calls.cpp
  Frame& new_frame(const Closure& closure);
  void release(const Frame& frame);
  void conform_parameters(Frame& frame);
  Value run(Frame& frame);
  std::optional<Value> call_by_signature(Frame& frame);
  Value call_typed(const Closure& closure, Arguments arguments);
  Value call_former(const Former& former, Arguments arguments);
  Value call_closure(const Closure& closure, Arguments arguments);
  Value construct(const std::shared_ptr<const RecordClass>& record, const Arguments& arguments);
  std::optional<Value> default_value(const Closure& closure, size_t position);
  Declared annotation_type(const Closure& closure, const syntax::Expr* annotation, std::string_view name);

  // routines.cpp
  Value call_routine(Frame& frame);
  Value call_object(const Boxed& callee, const Arguments& arguments);
  Routine& choose_routine(const syntax::Function& function, const Value& arguments);
  void build_routine(Routine& routine);
  bool build_recursive_body(Routine& routine);
  void build_closure_body(Routine& routine);

  // custom.cpp
  Value call_operator(const std::string& name, const Arguments& arguments);

  // classes.cpp
  Value define_class(const Scope& scope, const syntax::Stmt& statement);
  Value define_record(const syntax::Class& node);
  DataClass read_data_class(const syntax::Class& node, const Former& base, const Type& name);
  Value evaluate_annotation(const syntax::Expr& expr);
  /// The value, unless it is an annotation in quotes: then what that stands for.
  Value unquoted(const Value& annotation);
  Value former_attribute(const Former& owner, std::string_view name);
  std::optional<Value> index_type(const Value& object, Values parts);

  // match.cpp
  void execute_match(const syntax::Stmt& statement, syntax::Block& rest);
  const Coverage& coverage_of(const syntax::Stmt& statement);
  Pattern read_pattern(const syntax::Expr* pattern);
  std::vector<const syntax::Expr*> field_patterns(const syntax::Call& pattern, const Value& of_class);
  std::optional<Facing> face_product(const syntax::Expr& pattern, const Value& given);
  Value test_pattern(const syntax::Expr& pattern, const Value& given);
  Value test_parts(const Facing& facing, size_t first);
  void bind_pattern(const syntax::Expr& pattern, const Value& given);

  // names.cpp
  Value read(const syntax::Name& name);
  Value require_bound(Value value, std::string_view subject);
  Value evaluate_global(const Scope& scope, const syntax::Stmt& statement, std::string_view name);
  std::optional<Value> module_member(std::string_view module, std::string_view name);
  std::optional<Value> library_member(std::string_view name);
  /// What a file imports from a module other than nybble. Of NumPy's, that is nybble's of the same name.
  Value foreign_member(const std::string& path);

  // selection.cpp
  /// Does nothing, and says so, unless the value reads through the mask that the target has.
  bool assign_selected(const syntax::Assign& node);
  Value evaluate_selected(const syntax::Expr& expr, const Selection& selection);

  // statements.cpp
  void execute(syntax::Block block);
  void execute_one(const syntax::Stmt& statement, syntax::Block& rest);
  void execute_or_recover(const syntax::Stmt& statement, syntax::Block& rest);
  void execute_assign(const syntax::Assign& node, syntax::Range range);
  /// A value of unknown type that is taken apart as a tuple becomes one.
  Value as_tuple_like(const syntax::Sequence& targets, const Value& value);
  void execute_simple(const syntax::Stmt& statement);
  void execute_for_effect(const syntax::Expr& expr);
  void execute_if(const syntax::If& node, syntax::Range range, syntax::Block& rest);
  void execute_assert(const syntax::Assert& node, syntax::Range range);
  /// `is_inner` is for the `x[i]` of `x[i][j] = v`.
  void assign(const syntax::Expr& target, Value value, bool is_inner = false);
  Value with_part(const Tensor& whole, const Value& index, const Value& value, bool is_inner);
  void exit_by(Frame::Exit exit);
  void unless_skipping(const std::function<void()>& action);
  /// Runs whichever side the truth takes, or both if that is not known yet, and joins the variables.
  Value branch(const Value& truth, syntax::Range range, const std::function<Value()>& if_true,
               const std::function<Value()>& if_false);

  // loops.cpp
  void execute_loop(const syntax::Loop& node, syntax::Range range);
  bool unroll(const Iteration& iteration, bool only_if_short);
  /// The variables that hold run-time tensors, and that this loop was seen to change when it was last
  /// checked.
  std::vector<size_t> changing_tensors(const Iteration& iteration) const;
  void emit_loop(const Iteration& iteration);
  void run_body(const Iteration& iteration, const Size& count);

  std::deque<Frame> frames_;
  Routines routines_;
  std::vector<Activation> activations_;
  std::map<const syntax::Stmt*, Coverage> coverages_;
  /// The variables that each loop changes, by its site. A loop's body is checked again until its types
  /// settle, so without this each level of nesting would double the time.
  std::map<uint64_t, std::set<size_t>> changed_by_loops_;
  /// The data types that are being defined, which may mention each other.
  std::map<const syntax::Stmt*, Type> open_classes_;
  std::vector<DataClass> read_classes_;
  bool is_in_quotes_ = false;
  bool is_in_annotation_ = false;
  Frame* frame_ = nullptr;
  std::map<std::pair<const syntax::Stmt*, std::string_view>, Value> globals_;
  /// While a global is evaluated, its scope shows only the statements before it.
  std::pair<const Scope*, uint32_t> horizon_{};
  int64_t steps_ = 0;
  int depth_ = 0;
  int call_depth_ = 0;
  int64_t unrolled_copies_ = 1;
};

/// Whether every path through the block returns, breaks, continues or fails.
bool always_exits(syntax::Block block);

}  // namespace nybble::check
