// The `nybble` program: its options, and how failures become messages and exit statuses.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <iostream>

#include "cli/checkpoints.h"
#include "cli/commands.h"
#include "cli/expr.h"
#include "cli/libraries.h"
#include "nybble/error.h"

namespace {

using namespace nybble::cli;

constexpr int failure_status = 1;
constexpr int usage_status = 2;

void add_call_options(CLI::App& command, Call& call) {
  command.add_option("FILE", call.file, "A source file, or a saved .yaml or .json one")->required();
  command.add_option("ENTRY", call.entry, "One of its functions")->required();
  command.add_option(
      "INPUT", call.inputs,
      "[PARAMETER=]VALUE, where VALUE is FILE.npy[:DTYPE], FILE.safetensors[:TENSOR][:FORMAT], "
      "CHECKPOINT:TENSOR, a number, a dtype or a word");
}

void add_build_options(CLI::App& command, BuildCommand& own) {
  command.add_option("FILE", own.file, "A source file, or a saved one")->required();
  command.add_option("-o,--output", own.output, "DIR/STEM (default: FILE without its extension)");
  command
      .add_option("--entry", own.options.entries,
                  "A function to export (default: each that is fully annotated)")
      ->allow_extra_args(false);
  command.add_option("--target", own.options.target, "x86_64 or aarch64 (default: this machine's)");
  command.add_option("--prefix", own.options.prefix, "What every C name starts with")->capture_default_str();
  command.add_option("--sizes", own.sizes, "A call to specialise for, such as m=8,k=4096")
      ->allow_extra_args(false);
  command.add_flag("--newest-manifest", own.newest_manifest,
                   "Follow Futhark 0.26, where an entry has one output");
}

void add_library_commands(CLI::App& app, BuildCommand& build_options, BindgenCommand& bindgen_options) {
  CLI::App& build_command = *app.add_subcommand("build", "Make a C library with Futhark's API");
  add_build_options(build_command, build_options);
  build_command.add_option("--cc", build_options.options.compiler, "The C compiler (default: CC, or cc)");
  build_command.add_flag("--sources-only", build_options.options.sources_only, "Write no .so and no .a");
  build_command.callback([&] { build(build_options); });

  CLI::App& c_command =
      *app.add_subcommand("c", "Stand in for `futhark c --library`, for binding generators");
  add_build_options(c_command, build_options);
  c_command.add_flag("--library,--lib", build_options.options.sources_only, "As in Futhark")->required();
  c_command.callback([&] {
    build_options.is_quiet = true;
    build(build_options);
  });

  CLI::App& bindgen_command = *app.add_subcommand("bindgen", "Write C++ bindings for a Futhark manifest");
  bindgen_command.add_option("MANIFEST", bindgen_options.manifest, "A manifest, or the source beside it")
      ->required();
  bindgen_command.add_option("-o,--output", bindgen_options.output, "The header (default: standard output)");
  bindgen_command.add_option("--namespace", bindgen_options.name,
                             "Inside futhark:: (default: the manifest's stem)");
  bindgen_command.callback([&] { bindgen(bindgen_options); });
}

int dispatch(int argc, char** argv) {
  CLI::App app("A compiler for tensor kernels in which narrow floats are real types.", "nybble");
  app.set_version_flag("--version", "nybble " NYBBLE_VERSION);
  app.require_subcommand(0, 1);
  Call call;

  CheckOptions check_options;
  CLI::App& check_command = *app.add_subcommand("check", "Print each function's signature, or what is wrong");
  check_command.add_option("FILE", call.file, "A source file, or a saved .yaml or .json one")->required();
  check_command.add_option("--emit", check_options.emit, "Print it in this form instead")
      ->check(CLI::IsMember({"yaml", "json", "source"}));
  check_command.add_option("-o,--output", check_options.output, "Write to this file, whole or not at all");
  check_command.callback([&] { check(call.file, check_options); });

  RunOptions run_options;
  CLI::App& run_command = *app.add_subcommand("run", "Run a function on tensors in files");
  add_call_options(run_command, call);
  run_command
      .add_option("-o,--output", run_options.outputs, "One .safetensors file, or a .npy file for each result")
      ->required()
      ->allow_extra_args(false);
  run_command.add_flag("--interpret", run_options.interpret, "Use the reference interpreter");
  run_command.callback([&] { run(call, run_options); });

  ExplainOptions explain_options;
  CLI::App& explain_command = *app.add_subcommand("explain", "Show what a function compiles to");
  add_call_options(explain_command, call);
  explain_command.add_option("--stage", explain_options.stage,
                             "graph, plan, tile, llvm or asm (default: plan and asm)");
  explain_command.add_option("--target", explain_options.target,
                             "A CPU by its LLVM name, such as x86-64-v3, or a GPU such as cuda:sm_90");
  explain_command.add_option("--size", explain_options.size, "Without inputs, the value of every free size")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  explain_command.callback([&] { explain(call, explain_options); });

  ExprOptions expr_options;
  CLI::App& expr_command = *app.add_subcommand("expr", "Print or evaluate rocRoller's expressions");
  expr_command
      .add_option("FILE", expr_options.file, "One expression, a kernel's metadata or a whole .s file")
      ->required();
  expr_command
      .add_option("--arg", expr_options.arguments,
                  "NAME=VALUE[:TYPE], for a command argument or a placeholder")
      ->allow_extra_args(false);
  expr_command.add_option("--f8-mode", expr_options.f8_mode, "What FP8 and BF8 mean: ocp or nanoo")
      ->capture_default_str();
  expr_command.callback([&] { expr(expr_options); });

  BuildCommand build_options;
  BindgenCommand bindgen_options;
  add_library_commands(app, build_options, bindgen_options);

  app.add_subcommand("formats", "List the dtypes")->callback(list_formats);
  int status = 0;
  add_checkpoint_commands(app, status);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return usage_status;
  }
  if (std::fflush(stdout) != 0) throw nybble::FileError("cannot write to standard output");
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const nybble::CompileError& error) {
    std::cerr << error.what() << '\n';  // It starts with its place, where editors look for that.
  } catch (const std::exception& error) {
    std::cerr << "nybble: " << error.what() << '\n';
  }
  return failure_status;
}
