// The commands for checkpoints.
#include "cli/checkpoints.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <memory>

#include "cli/signals.h"
#include "nybble/checkpoint.h"
#include "nybble/checkpoint_tools.h"
#include "nybble/error.h"

namespace nybble::cli {
namespace {

/// Draws on a terminal's standard error. Elsewhere, as in a log, it prints a line every ten seconds.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

  checkpoint::Progress callback() {
    return [this](int64_t done, int64_t total) { draw(done, total); };
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  void draw(int64_t done, int64_t total) {
    const double elapsed = Seconds(Clock::now() - start_).count();
    if (elapsed < next_draw_ || total == 0) return;
    next_draw_ = elapsed + (is_terminal_ ? 0.1 : log_interval);
    constexpr int width = 30;
    const double share = static_cast<double>(done) / static_cast<double>(total);
    const std::string left = share > 0.01 ? fmt::format(", {:.0f} s left", elapsed / share - elapsed) : "";
    fmt::print(stderr, "{}[{:<{}}] {:3.0f}% of {:.2f} GB{}{}", is_terminal_ ? "\r" : "",
               std::string(static_cast<size_t>(share * width), '#'), width, 100 * share,
               static_cast<double>(total) / 1e9, left, is_terminal_ ? "\033[K" : "\n");
  }

  static constexpr double log_interval = 10;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  double next_draw_ = is_terminal_ ? 0 : log_interval;
};

struct Request {
  std::string first;
  std::string second;
  bool as_json = false;
  std::string html;
  checkpoint::ConvertOptions convert;
  checkpoint::CompareOptions compare;

  template <class Report>
  void print(const Report& report) const {
    fmt::print("{}", as_json ? report.json() : report.text());
  }
};

checkpoint::Conversion convert(Request& request) {
  const CleanStop clean_stop;
  ProgressBar bar;
  request.convert.progress = bar.callback();
  return checkpoint::convert(request.first, request.second, request.convert);
}

checkpoint::Comparison compare(Request& request) {
  const CleanStop clean_stop;
  std::optional<OutputFile> page;
  if (!request.html.empty()) {
    const auto extension = std::filesystem::path(request.html).extension();
    if (extension == ".safetensors" || extension == ".gguf" || extension == ".npy" || extension == ".json")
      throw Error("--html would overwrite a checkpoint's file; name a .html file");
    page.emplace(request.html);
  }
  ProgressBar bar;
  request.compare.progress = bar.callback();
  checkpoint::Comparison report = checkpoint::compare(request.first, request.second, request.compare);
  if (page) {
    const std::string html = report.html();
    page->write(std::as_bytes(std::span(html)));
    page->commit();
  }
  return report;
}

}  // namespace

void add_checkpoint_commands(CLI::App& app, int& status) {
  const auto request = std::make_shared<Request>();
  const auto add = [&](const char* name, const char* description, const char* first) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, description);
    command.add_option(first, request->first, "A folder, an index, or a .safetensors, .gguf or .npy file")
        ->required();
    command.add_flag("--json", request->as_json, "Print the report as JSON");
    return command;
  };

  add("inspect", "Show what a checkpoint holds, and what looks wrong", "PATH").callback([=] {
    const checkpoint::Inspection report = checkpoint::inspect(request->first, ProgressBar().callback());
    request->print(report);
  });

  CLI::App& converter = add("convert", "Write a checkpoint in another format or layout", "SRC");
  checkpoint::ConvertOptions& options = request->convert;
  converter.add_option("DST", request->second, "A folder, or one .safetensors file")->required();
  converter
      .add_option("--to", options.format,
                  "bf16, f16, f32, a block format such as nvfp4, mxfp4 or fp8_row, or ELEMENT:SCALE:BLOCK")
      ->required();
  converter.add_option("--layout", options.layout,
                       "compressed-tensors (the default), modelopt, gpt-oss, deepseek or nybble");
  converter
      .add_option("--include", options.include,
                  "Convert the tensors that match, in place of the linear weights")
      ->allow_extra_args(false);
  converter.add_option("--exclude", options.exclude, "Leave the tensors that match, such as '*.down_proj'")
      ->allow_extra_args(false);
  converter.add_option("--scaling-mode", options.scaling_mode,
                       "For MX formats: fit (the default), floor, rceil, ceil or even");
  converter.add_flag("--force", options.force,
                     "Replace the checkpoint at DST, and keep any other files there");
  converter.callback([=] { request->print(convert(*request)); });

  CLI::App& comparer = add("compare", "Measure how two checkpoints differ, and say why", "A");
  comparer.add_option("B", request->second, "The checkpoint to measure against A")->required();
  comparer.add_option("--threshold", request->compare.threshold,
                      "The least SNR that passes, in dB (default: 12)");
  comparer.add_option("--html", request->html, "Also write a report with plots to this file");
  comparer.callback([request, &status] {
    const checkpoint::Comparison report = compare(*request);
    request->print(report);
    status = report.passed ? 0 : 1;
  });
}

}  // namespace nybble::cli
