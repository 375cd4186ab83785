// The reports as text for a terminal. Whatever came from a file goes through `printable`.
#include "checkpoint/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "checkpoint/file.h"

namespace nybble::checkpoint {
namespace {

using Row = std::vector<std::string>;

/// `alignments` has a '<' or a '>' for each column.
std::string table(const std::vector<Row>& rows, std::string_view alignments) {
  constexpr size_t widest = 80;  // One long name must not push the rest off the screen.
  std::vector<size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); i++) widths[i] = std::max(widths[i], std::min(row[i].size(), widest));
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); i++) {
      text += alignments[i] == '<' ? fmt::format("{:<{}}  ", row[i], widths[i])
                                   : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string scaled(int64_t count, std::initializer_list<std::string_view> units) {
  auto value = static_cast<double>(count);
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); unit++) value /= 1000;
  return fmt::format("{:.3g}{}", value, *unit);
}

std::string size_text(int64_t bytes) { return scaled(bytes, {" B", " kB", " MB", " GB", " TB"}); }

std::string error_text(const Deviation& deviation) {
  if (deviation.worst == 0) return "exact";
  return fmt::format("SNR {}, worst {:.3g}", snr_text(deviation), deviation.worst);
}

/// The kinds of these names, with "..." after the first few.
std::string kinds_text(const std::vector<std::string>& names) {
  constexpr size_t most = 4;
  if (names.size() == 1) return printable(names[0]);
  std::vector<std::string> kinds;
  for (const std::string& name : names) {
    const std::string kind = printable(names.size() <= most ? name : kind_of(name));
    if (kinds.size() <= most && std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
  }
  if (kinds.size() > most) kinds.back() = "...";
  return fmt::format("{}", fmt::join(kinds, ", "));
}

}  // namespace

std::string snr_text(const Deviation& deviation) {
  return deviation.worst == 0 ? "exact" : fmt::format("{:.1f} dB", deviation.snr());
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string kind_of(std::string_view name) {
  std::string kind;
  for (size_t start = 0; start <= name.size();) {
    const std::string_view word = name.substr(start, name.find('.', start) - start);
    const bool is_number = !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
    kind.append(start == 0 ? "" : ".").append(is_number ? "*" : word);
    start += word.size() + 1;
  }
  return kind;
}

std::vector<std::string> summary_of(const Comparison& comparison) {
  std::map<std::string, std::vector<std::string>> causes;
  std::map<std::string, size_t> rules;
  size_t failed = 0;
  size_t exact = 0;
  for (const ComparedTensor& tensor : comparison.tensors) {
    failed += tensor.passed ? 0 : 1;
    exact += tensor.deviation && tensor.deviation->worst == 0 ? 1 : 0;
    if (!tensor.cause.empty()) causes[tensor.cause].push_back(tensor.name);
    if (!tensor.scale_rule.empty()) rules[tensor.scale_rule]++;
  }
  const std::string all = counted(comparison.tensors.size(), "tensor");
  std::vector<std::string> lines{
      failed == 0 ? fmt::format("They agree: {} at {:g} dB or better, {} of them exact.", all,
                                comparison.threshold, exact)
                  : fmt::format("They disagree: {} of {} failed, at a threshold of {:g} dB.", failed, all,
                                comparison.threshold)};
  if (comparison.deviation.worst > 0)
    lines.push_back(fmt::format("Where they differ: {}.", error_text(comparison.deviation)));
  for (const auto& [cause, names] : causes)
    lines.push_back(fmt::format("Likely cause, for {}: {} ({}).", counted(names.size(), "tensor"), cause,
                                kinds_text(names)));
  for (const auto& [rule, count] : rules)
    lines.push_back(fmt::format("Scale rule, for {}: {}.", counted(count, "tensor"), rule));
  return lines;
}

std::string Inspection::text() const {
  std::vector<Row> rows{{"tensor", "format", "shape", "bits/weight"}};
  std::map<std::string, std::pair<size_t, int64_t>> formats;
  std::string problems;
  for (const InspectedTensor& tensor : tensors) {
    rows.push_back({printable(tensor.name), tensor.format, fmt::format("[{}]", fmt::join(tensor.shape, ", ")),
                    fmt::format("{:.2f}", tensor.bits_per_weight)});
    formats[tensor.format].first++;
    formats[tensor.format].second += tensor.bytes;
    for (const std::string& finding : tensor.findings)
      problems += fmt::format("  {}: {}\n", printable(tensor.name), finding);
  }
  std::vector<Row> totals;
  for (const auto& [format, total] : formats)
    totals.push_back({"  " + format, counted(total.first, "tensor"), size_text(total.second)});
  return fmt::format("{}\n{}: {} layout, {}, {} weights in {}, {:.2f} bits per weight\n{}\n{}",
                     table(rows, "<<<>"), printable(path), layout, counted(files.size(), "file"),
                     scaled(weights, {"", "k", "M", "B", "T"}), size_text(bytes), bits_per_weight,
                     table(totals, "<>>"),
                     problems.empty() ? "Nothing looks wrong.\n" : "What looks wrong:\n" + problems);
}

std::string Conversion::text() const {
  std::string text = fmt::format("Converted {} to {}, in the {} layout.\n",
                                 counted(converted.size(), "tensor"), format, layout);
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const LeftTensor& tensor : left) by_reason[tensor.reason].push_back(tensor.name);
  for (const auto& [reason, names] : by_reason)
    text += fmt::format("Left {} ({}): {}\n", counted(names.size(), "tensor"), reason, kinds_text(names));
  for (const std::string& note : notes) text += note + "\n";
  text += fmt::format("Wrote {}: {}, from {}.\nAgainst the source: {}", printable(path), size_text(bytes),
                      size_text(source_bytes), error_text(deviation));
  if (deviation.worst > 0 && converted.size() > 1) {
    const auto lowest = std::ranges::min_element(
        converted, {}, [](const ConvertedTensor& each) { return each.deviation.snr(); });
    text += fmt::format("; the lowest is {} in {}", snr_text(lowest->deviation), printable(lowest->name));
  }
  return text + ".\n";
}

std::string Comparison::text() const {
  std::vector<Row> rows{{"tensor", "A", "B", "SNR", "worst error"}};
  for (const ComparedTensor& tensor : tensors) {
    const auto& deviation = tensor.deviation;
    const std::string cause = tensor.cause.substr(0, tensor.cause.find(':'));
    rows.push_back({printable(tensor.name), tensor.format_a, tensor.format_b,
                    deviation ? snr_text(*deviation) : "-",
                    deviation ? fmt::format("{:.3g}", deviation->worst) : "-",
                    tensor.passed ? cause : "FAILED " + cause});
  }
  return fmt::format("{}\nA: {} ({})\nB: {} ({})\n{}\n", table(rows, "<<<>><"), printable(path_a), layout_a,
                     printable(path_b), layout_b, fmt::join(summary_of(*this), "\n"));
}

}  // namespace nybble::checkpoint
