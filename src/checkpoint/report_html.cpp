// A comparison as one page, with its plots in SVG. All text goes through `escaped`.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "checkpoint/file.h"
#include "checkpoint/report.h"

namespace nybble::checkpoint {
namespace {

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>nybble compare</title>
<style>
:root { color-scheme: light dark; --line: #8884; --faint: #777; --bad: #d23b32; --good: #23864a }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin: 1.8em 0 .3em }
p, li, td { overflow-wrap: anywhere }
.failed { color: var(--bad) } .passed { color: var(--good) } .note { color: var(--faint); margin: 0 }
svg { width: 100%; height: auto; font-size: 12px } svg text { fill: var(--faint) } svg line { stroke: var(--line) }
svg .threshold { stroke: var(--bad); stroke-dasharray: 5 4 } svg .ring { fill: none; stroke: var(--bad) }
.legend { display: flex; flex-wrap: wrap; gap: 0 1.2em; list-style: none; padding: 0; margin: 0; font-size: 13px }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 420px), 1fr)); gap: 1em }
figure { margin: .6em 0 } table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { text-align: left; padding: .2em .6em; border-bottom: 1px solid var(--line) }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums } .format { white-space: nowrap }
</style>
)";

constexpr std::string_view colours[] = {"#3b74c4", "#e08a1e", "#2f9e63", "#9560c9", "#17a2b2",
                                        "#a0694b", "#d465a8", "#9a9a20", "#888888"};

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char each : text) {
    const bool is_markup = std::string_view("&<>\"'").find(each) != std::string_view::npos;
    safe += is_markup ? fmt::format("&#{};", int{each}) : std::string(1, each);
  }
  return safe;
}

std::string name_text(std::string_view name) { return escaped(printable(name)); }

/// A plot's area, with x from 0 to 1 and y in the data's units.
struct Frame {
  static constexpr double left = 60, top = 10, bottom = 36, right = 12;

  double width;
  double height;
  double low;
  double high;

  double x(double share) const { return left + share * (width - left - right); }
  double y(double value) const {
    return top + (high - std::clamp(value, low, high)) / (high - low) * (height - top - bottom);
  }

  std::string rule(double value, std::string_view attributes = "") const {
    return fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}" {3}/>)", x(0), x(1), y(value),
                       attributes);
  }

  std::string label(double share, std::string_view text, double drop = 15) const {
    return fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(share), y(low) + drop,
                       text);
  }

  /// The opening tag, the grid and the axis's title.
  std::string start(std::string_view description, std::string_view unit, std::string_view title) const {
    const double least_step = (high - low) / 6;
    double step = std::pow(10, std::floor(std::log10(least_step)));
    step *= least_step > 5 * step ? 10 : least_step > 2 * step ? 5 : 2;
    std::string svg =
        fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)", width, height, description);
    for (auto i = static_cast<int>(std::ceil(low / step)); i * step <= high; i++) {
      svg += rule(i * step) + fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:g}{}</text>)",
                                          left - 6, y(i * step) + 4, i * step, unit);
    }
    return svg + label(0.5, title, bottom - 4);
  }
};

/// The first number in a name. -1 if it has none.
int layer_of(std::string_view name) {
  const std::string kind = kind_of(name);
  const size_t start = std::ranges::mismatch(name, kind).in1 - name.begin();
  constexpr size_t most_digits = 6;
  return start == name.size() ? -1 : std::stoi(std::string(name.substr(start, most_digits)));
}

std::string error_plot(const Comparison& comparison) {
  std::map<std::string, std::vector<const ComparedTensor*>> kinds;
  Frame frame{1000, 320, 1e9, -1e9};
  int first = 1 << 30;
  int last = -1;
  for (const ComparedTensor& tensor : comparison.tensors) {
    if (!tensor.deviation || tensor.deviation->worst == 0) continue;
    kinds[kind_of(tensor.name)].push_back(&tensor);
    const double snr = std::max(tensor.deviation->snr(), -20.0);
    frame.low = std::min(frame.low, snr - 1);
    frame.high = std::max(frame.high, snr + 1);
    first = std::min(first, layer_of(tensor.name));
    last = std::max(last, layer_of(tensor.name));
  }
  if (kinds.empty()) return "<p>No tensor that both sides hold differs.</p>";
  const bool shows_threshold = !comparison.passed && std::abs(comparison.threshold) < 200;
  if (shows_threshold) {
    frame.low = std::min(frame.low, comparison.threshold - 1);
    frame.high = std::max(frame.high, comparison.threshold + 1);
  }
  const auto share = [&](int layer) { return (layer - first + 0.5) / (last - first + 1); };

  std::string svg = frame.start("Signal-to-noise ratio by layer", " dB", "layer");
  for (int layer = first; layer <= last; layer += (last - first) / 32 + 1)
    svg += frame.label(share(layer), layer < 0 ? "other" : std::to_string(layer));
  if (shows_threshold) svg += frame.rule(comparison.threshold, R"(class="threshold")");
  std::string legend;
  size_t index = 0;
  for (const auto& [kind, tensors] : kinds) {
    const size_t last_colour = std::size(colours) - 1;
    const std::string_view colour = colours[std::min(index, last_colour)];
    const bool is_rest = index == last_colour && kinds.size() > std::size(colours);
    if (index <= last_colour)
      legend += fmt::format(R"(<li><span style="color: {}">&#9679;</span> {}</li>)", colour,
                            is_rest ? "the rest" : name_text(kind));
    // Within a layer the kinds stand side by side, so that equal errors do not hide each other.
    const double place = (static_cast<double>(index++) + 0.5) / static_cast<double>(kinds.size()) - 0.5;
    for (const ComparedTensor* tensor : tensors) {
      const std::string centre =
          fmt::format(R"(cx="{:.1f}" cy="{:.1f}")",
                      frame.x(share(layer_of(tensor->name)) + 0.6 * place / (last - first + 1)),
                      frame.y(tensor->deviation->snr()));
      if (!tensor->passed) svg += fmt::format(R"(<circle class="ring" {} r="7"/>)", centre);
      svg += fmt::format(R"(<circle {} r="3.5" fill="{}"><title>{}: {}</title></circle>)", centre, colour,
                         name_text(tensor->name), snr_text(*tensor->deviation));
    }
  }
  return fmt::format(
      R"(<p class="note">Signal-to-noise ratio of each tensor that differs: higher is closer.{}</p>)"
      R"({}</svg><ul class="legend">{}</ul>)",
      comparison.passed ? "" : " A ring marks a failure, and the dashed line is the threshold.", svg, legend);
}

std::string code_plot(const CodeUse& use) {
  const auto total =
      static_cast<double>(std::max<int64_t>(std::reduce(use.counts.begin(), use.counts.end()), 1));
  const auto percent = [&](int64_t count) { return 100 * static_cast<double>(count) / total; };
  const Frame frame{490, 230, 0, std::max(1.05 * percent(std::ranges::max(use.counts)), 0.1)};
  const size_t count = use.values.size();
  const double width = 1 / static_cast<double>(count);
  const size_t middle = std::ranges::lower_bound(use.values, 0) - use.values.begin();
  const size_t labelled = count <= 17 ? 1 : count / 6;
  std::string svg = frame.start("Share of each code", "%", "element");
  for (size_t i = 0; i < count; i++) {
    const double start = static_cast<double>(i) * width;
    const double top = frame.y(percent(use.counts[i]));
    svg += fmt::format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}">)"
                       "<title>{:g}: {:.3g}%</title></rect>",
                       frame.x(start + 0.1 * width), top, frame.x(0.8 * width) - frame.x(0), frame.y(0) - top,
                       colours[use.side == "A" ? 0 : 1], use.values[i], percent(use.counts[i]));
    if (i % labelled == middle % labelled)
      svg += frame.label(start + width / 2, fmt::format("{:.3g}", use.values[i]));
  }
  return fmt::format("<figure><figcaption>{}: {}</figcaption>{}</svg></figure>", use.side,
                     escaped(use.format), svg);
}

/// Failures come first.
std::string tensor_table(const Comparison& comparison) {
  std::string html =
      R"(<table><tr><th>Tensor<th>A<th>B<th class="number">SNR<th class="number">Worst error<th>Notes)";
  for (const bool passed : {false, true}) {
    for (const ComparedTensor& tensor : comparison.tensors) {
      if (tensor.passed != passed) continue;
      const auto& deviation = tensor.deviation;
      html += fmt::format(
          "\n"
          R"(<tr{}><td>{}<td class="format">{}<td class="format">{}<td class="number">{})"
          R"(<td class="number">{}<td>{})",
          passed ? "" : R"( class="failed")", name_text(tensor.name), escaped(tensor.format_a),
          escaped(tensor.format_b), deviation ? snr_text(*deviation) : "",
          deviation ? fmt::format("{:.3g}", deviation->worst) : "",
          escaped(tensor.cause.substr(0, tensor.cause.find(':')) + tensor.scale_rule));
    }
  }
  return html + "</table>";
}

}  // namespace

std::string Comparison::html() const {
  const std::vector<std::string> summary = summary_of(*this);
  std::string page = fmt::format(R"({}<h1 class="{}">{}</h1><p><b>A</b> {} ({})<br><b>B</b> {} ({})</p><ul>)",
                                 head, passed ? "passed" : "failed", escaped(summary[0]), name_text(path_a),
                                 layout_a, name_text(path_b), layout_b);
  for (const std::string& line : std::span(summary).subspan(1)) page += "\n<li>" + escaped(line);
  page += "</ul>\n<h2>Error by layer</h2>" + error_plot(*this);
  if (!code_use.empty()) {
    page +=
        "\n<h2>Code use</h2><p class=\"note\">The share of the elements that have each value, before "
        "scaling. "
        "A spike in the outermost bars means clipping, and one at zero that the scales are too "
        "large.</p><div "
        "class=\"plots\">";
    for (const CodeUse& use : code_use) page += code_plot(use);
    page += "</div>";
  }
  return page + "\n<h2>Tensors</h2>" + tensor_table(*this) + "\n</html>\n";
}

}  // namespace nybble::checkpoint
