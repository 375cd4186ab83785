#pragma once

#include <CLI/CLI.hpp>

namespace nybble::cli {

/// Adds `inspect`, `convert` and `compare`. The last sets `status` to 1 if the checkpoints disagree.
void add_checkpoint_commands(CLI::App& app, int& status);

}  // namespace nybble::cli
