#include "check/coverage.h"

#include <fmt/format.h>

#include <algorithm>

namespace nybble::check {
namespace {

using Kind = Pattern::Kind;
/// The next pattern to test is the last.
using Row = std::vector<const Pattern*>;
using Rows = std::vector<Row>;
using Witness = std::vector<std::string>;

constexpr size_t max_witnesses = 9;
constexpr int64_t max_work = 4'000'000;
constexpr int max_columns = 1000;

const Pattern wildcard;

bool is_alike(const Pattern& a, const Pattern& b) {
  return a.kind == b.kind && a.data == b.data && a.tag == b.tag && a.name == b.name &&
         a.parts.size() == b.parts.size();
}

bool mentions_data(const Pattern& pattern) {
  return pattern.kind == Kind::Constructor || std::ranges::any_of(pattern.parts, mentions_data);
}

void add_row(Row row, Rows& rows) {
  const Pattern* first = row.empty() ? nullptr : row.back();
  if (first == nullptr || first->kind != Kind::Or) return rows.push_back(std::move(row));
  for (const Pattern& choice : first->parts) {
    row.back() = &choice;
    add_row(row, rows);
  }
}

/// The row for the parts of a value that has this head.
Row opened(Row row, const Pattern& head) {
  const Pattern* first = row.back();
  row.pop_back();
  for (size_t i = head.parts.size(); i-- > 0;)
    row.push_back(first->kind == Kind::Any ? &wildcard : &first->parts[i]);
  return row;
}

/// Every head that a value in the first column can have; none if there is no end of them.
std::vector<Pattern> family_of(const Rows& rows) {
  const Pattern* sample = nullptr;
  bool is_mixed = false;
  for (const Row& row : rows) {
    const Pattern& first = *row.back();
    if (first.kind == Kind::Constructor) {
      std::vector<Pattern> heads;
      for (const types::Constructor& each : first.data->constructors)
        heads.push_back(
            {Kind::Constructor, std::vector<Pattern>(each.items.size()), first.data, heads.size()});
      return heads;
    }
    if (first.kind == Kind::Any) continue;
    if (sample == nullptr) sample = &first;
    is_mixed |= first.kind == Kind::Truth ? sample->kind != Kind::Truth : !is_alike(*sample, first);
  }
  if (sample == nullptr || is_mixed || sample->kind == Kind::Other) return {};
  if (sample->kind == Kind::Truth) return {{.kind = Kind::Truth, .tag = 0}, {.kind = Kind::Truth, .tag = 1}};
  return {{.kind = Kind::Product, .parts = std::vector<Pattern>(sample->parts.size()), .name = sample->name}};
}

/// Replaces the texts of the head's parts with its own.
void close(Witness& witness, const Pattern& head) {
  const auto first = witness.rbegin();
  const std::string inside = fmt::to_string(fmt::join(first, first + std::ssize(head.parts), ", "));
  witness.resize(witness.size() - head.parts.size());
  if (head.kind == Kind::Constructor) {
    witness.push_back(fmt::format("{}.{}({})", head.data->name.to_string(),
                                  head.data->constructors[head.tag].name, inside));
  } else if (head.kind == Kind::Product) {
    witness.push_back(head.name + "(" + inside + (head.name.empty() && head.parts.size() == 1 ? ",)" : ")"));
  } else {
    witness.emplace_back(head.kind != Kind::Truth ? "_" : head.tag != 0 ? "True" : "False");
  }
}

class Search {
 public:
  /// Up to `wanted` values that the row takes and none of `rows` does.
  std::vector<Witness> escapes(const Rows& rows, const Row& row, size_t wanted, int depth = 0) {
    work_ += std::ssize(rows) * std::ssize(row) + 1;
    if (work_ > max_work || depth > max_columns)
      throw CompileError("these patterns are too intricate to check");
    if (rows.empty()) return {Witness(row.size(), "_")};
    if (row.empty()) return {};
    std::vector<Witness> found;
    const auto try_head = [&](const Pattern& head) {
      Rows inside;
      for (const Row& other : rows) {
        if (other.back()->kind == Kind::Any || is_alike(*other.back(), head))
          add_row(opened(other, head), inside);
      }
      for (Witness& witness : escapes(inside, opened(row, head), wanted - found.size(), depth + 1)) {
        close(witness, head);
        found.push_back(std::move(witness));
      }
    };
    const Pattern& first = *row.back();
    if (first.kind == Kind::Or) {
      Rows choices;
      add_row(row, choices);
      for (size_t i = 0; i < choices.size() && found.empty(); ++i)
        found = escapes(rows, choices[i], wanted, depth + 1);
      return found;
    }
    std::vector<Pattern> heads = first.kind == Kind::Any ? family_of(rows) : std::vector<Pattern>{};
    const auto is_named = [&](const Pattern& head) {
      return std::ranges::any_of(rows, [&](const Row& other) { return is_alike(*other.back(), head); });
    };
    // Whatever escapes under a head that some row names also escapes under one that none does.
    const auto unnamed = std::ranges::find_if_not(heads, is_named);
    if (unnamed != heads.end()) {
      try_head(*unnamed);
      if (found.empty() || wanted == 1) return found;
      found.clear();
    }
    if (heads.empty()) try_head(first.kind == Kind::Any ? Pattern{.kind = Kind::Other} : first);
    for (size_t i = 0; i < heads.size() && found.size() < wanted; ++i) try_head(heads[i]);
    return found;
  }

 private:
  int64_t work_ = 0;
};

}  // namespace

Coverage find_coverage(std::span<const Arm> arms) {
  Coverage coverage;
  Search search;
  Rows rows;
  for (size_t i = 0; i < arms.size(); ++i) {
    const Row row{&arms[i].pattern};
    coverage.has_data |= mentions_data(arms[i].pattern);
    if (search.escapes(rows, row, 1).empty()) coverage.dead.push_back(i);
    if (!arms[i].is_guarded) add_row(row, rows);
  }
  for (Witness& witness : search.escapes(rows, {&wildcard}, max_witnesses))
    coverage.missing.push_back(std::move(witness[0]));
  if (coverage.missing.size() == max_witnesses) coverage.missing.back() = "...";
  return coverage;
}

}  // namespace nybble::check
