// The machine code of one entry point.
//
// A built library cannot compile when it meets a new size class. So it holds the JIT's own code for some
// likely calls; then code for large calls, which also takes whatever else it is right for; the same for
// slices, whose rows lie apart, and for channels-last images; and last code that assumes nothing of the
// sizes. The runtime copies the arguments of a call whose strides none of these takes.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "aot/interface.h"
#include "codegen/objects.h"
#include "embedded/tables.h"
#include "nybble/build.h"

namespace nybble::aot {

struct Variant {
  std::string symbol;
  std::vector<std::string> failures;  // As in `nybble_variant`.
  bool is_for_strides = false;        // Likewise.
};

struct EntryCode {
  /// In the order that they are tried. A tier that the architecture lacks has none.
  std::array<std::vector<Variant>, NYBBLE_TIERS> tiers;
  /// For each of the graph's results that is given a destination.
  std::vector<std::optional<std::vector<int64_t>>> formulas;
};

/// Adds the code to `directives`, under names that start with `stem`.
EntryCode compile_entry(const CEntry& entry, const std::string& stem, const BuildOptions& options,
                        codegen::Directives& directives);

}  // namespace nybble::aot
