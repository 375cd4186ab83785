// What the reports in text and in HTML share.
#pragma once

#include <string>
#include <vector>

#include "nybble/checkpoint_tools.h"

namespace nybble::checkpoint {

/// Such as "18.7 dB" or "exact".
std::string snr_text(const Deviation& deviation);
/// Such as "1 tensor" or "3 tensors".
std::string counted(size_t count, std::string_view noun);
/// The name with `*` for each number, which is the same in every layer.
std::string kind_of(std::string_view name);
/// Sentences: the verdict, and then each cause and scale rule with how many tensors show it.
std::vector<std::string> summary_of(const Comparison& comparison);

}  // namespace nybble::checkpoint
