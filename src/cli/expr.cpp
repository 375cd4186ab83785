#include "cli/expr.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "formats/text.h"
#include "nybble/error.h"
#include "nybble/mapping.h"
#include "nybble/rocroller.h"

namespace nybble::cli {
namespace {

using namespace rocroller;

Value parse_value(std::string_view word) {
  if (word == "true" || word == "false") return word == "true";
  if (auto number = word.starts_with("0x") ? text::number<uint64_t>(word.substr(2), 16) : std::nullopt)
    return *number;
  if (auto number = text::number<int64_t>(word)) return *number;
  if (auto number = text::number<uint64_t>(word)) return *number;
  if (auto number = text::number<double>(word)) return *number;
  throw Error(fmt::format("--arg: {:?} is not a number, true or false", word));
}

/// Names come from the file, and must not reach the terminal as control codes.
std::string shown(const std::string& name) {
  const bool is_plain = std::ranges::all_of(name, [](unsigned char c) { return c >= ' ' && c < 0x7F; });
  return is_plain ? name : fmt::format("{:?}", name);
}

class Report {
 public:
  explicit Report(const ExprOptions& options) : settings_{.f8_mode = parse<F8Mode>(options.f8_mode)} {
    for (const std::string& word : options.arguments) {
      const size_t equals = word.find('=');
      if (equals == std::string::npos) throw Error(fmt::format("--arg takes NAME=VALUE, not {:?}", word));
      const std::string name = word.substr(0, equals);
      const size_t colon = std::min(word.find(':', equals), word.size());
      if (colon < word.size()) settings_.types[name] = VariableType::parse(word.substr(colon + 1));
      if (!values_.emplace(name, parse_value(word.substr(equals + 1, colon - equals - 1))).second) {
        throw Error(fmt::format("--arg: {} is given twice", name));
      }
    }
  }

  F8Mode f8_mode() const { return settings_.f8_mode; }

  void add(const Expression& expression) {
    text_ += to_formula(expression, f8_mode()) + "\n";
    if (!expression || (values_.empty() && !inputs_of(expression).empty())) return;
    const Outcome outcome = evaluate(expression);
    text_ += fmt::format("= {}\n", outcome.text);
    lacks_ = outcome.lacks;
  }

  void add(const KernelMetadata& kernel) {
    settings_.wavefront_size = kernel.wavefront_size;
    for (const CommandArgument& argument : kernel.command_arguments) known_.insert(argument.name);
    if (!kernel.name.empty()) text_ += fmt::format("kernel {}\n", shown(kernel.name));
    if (!kernel.workgroup_size.empty())
      row("workgroup size", fmt::format("{}", fmt::join(kernel.workgroup_size, " x ")));
    add_launch(kernel);
    if (kernel.dynamic_shared_memory) row("dynamic shared memory", describe(kernel.dynamic_shared_memory));
    if (!kernel.arguments.empty()) text_ += "  arguments, by offset:\n";
    for (const ArgumentMetadata& argument : kernel.arguments) {
      text_ +=
          fmt::format("  {:>5}  {} = {}\n", argument.offset, shown(argument.name),
                      argument.expression ? describe(argument.expression) : "(the file has no expression)");
    }
    if (!values_.empty()) return;
    if (!kernel.command_arguments.empty()) text_ += "  command arguments, by offset:\n";
    for (const CommandArgument& argument : kernel.command_arguments) {
      text_ +=
          fmt::format("  {:>5}  {}: {}\n", argument.offset, shown(argument.name), argument.type.to_string());
    }
    if (!kernel.graph_expressions.empty()) text_ += "  graph:\n";
    for (const auto& [path, expression] : kernel.graph_expressions) {
      text_ += fmt::format("    {} = {}\n", shown(path), to_formula(expression, f8_mode()));
    }
  }

  void print() const {
    for (const auto& [name, value] : values_) {
      if (known_.contains(name)) continue;
      throw Error(fmt::format("--arg: the file has no argument {:?}; it has {}", name, known_));
    }
    if (!lacks_.empty())
      throw Error(fmt::format("the expression needs --arg for {}", fmt::join(lacks_, ", ")));
    fmt::print("{}", text_);
  }

 private:
  struct Outcome {
    std::string text;
    std::vector<std::string> lacks{};
    std::optional<uint64_t> count{};  // If the value is an unsigned or a non-negative integer.
  };

  void row(std::string_view label, std::string_view text) { text_ += fmt::format("  {}: {}\n", label, text); }

  std::string describe(const Expression& expression) {
    return values_.empty() ? to_formula(expression, f8_mode()) : evaluate(expression).text;
  }

  void add_launch(const KernelMetadata& kernel) {
    constexpr std::string_view axes = "xyz";
    std::vector<std::string> items, groups;
    for (size_t i = 0; i < std::min(kernel.workitem_count.size(), axes.size()); i++) {
      const Expression& count = kernel.workitem_count[i];
      if (values_.empty()) {
        if (count) row(fmt::format("work-items {}", axes[i]), describe(count));
        continue;
      }
      const Outcome outcome = count ? evaluate(count) : Outcome{.text = "1", .count = 1};
      items.push_back(outcome.text);
      const uint64_t size = i < kernel.workgroup_size.size() ? kernel.workgroup_size[i] : 0;
      groups.push_back(outcome.count && size > 0 ? std::to_string((*outcome.count + size - 1) / size) : "?");
    }
    if (items.empty()) return;
    row("work-items", fmt::format("{}", fmt::join(items, " x ")));
    row("workgroups", fmt::format("{}", fmt::join(groups, " x ")));
  }

  Outcome evaluate(const Expression& expression) {
    Outcome outcome;
    Kernel::Bindings bound;
    for (const Input& input : inputs_of(expression)) {
      const auto* argument = input.leaf.as<CommandArgument>();
      const std::string& name = argument != nullptr ? argument->name : input.name;
      known_.insert(name);
      if (const auto given = values_.find(name); given != values_.end()) {
        bound.emplace(input.name, given->second);
      } else {
        outcome.lacks.push_back(shown(name));
      }
    }
    if (!outcome.lacks.empty())
      return {fmt::format("(needs {})", fmt::join(outcome.lacks, ", ")), outcome.lacks};

    const Program program(expression, settings_);
    const Tensor value = program.evaluate({}, bound);
    outcome.text = to_text(value, program.type());
    if (const auto count = text::number<int64_t>(outcome.text); count && *count >= 0) outcome.count = *count;
    return outcome;
  }

  Settings settings_;
  Kernel::Bindings values_;
  std::set<std::string> known_;
  std::vector<std::string> lacks_;
  std::string text_;
};

}  // namespace

void expr(const ExprOptions& options) {
  Report report(options);
  const File file = parse_file(serial::read_text(options.file), report.f8_mode(), options.file);
  if (const auto* expression = std::get_if<Expression>(&file)) {
    report.add(*expression);
  } else {
    for (const KernelMetadata& kernel : std::get<1>(file)) report.add(kernel);
  }
  report.print();
}

}  // namespace nybble::cli
