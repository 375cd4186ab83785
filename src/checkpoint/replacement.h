// One checkpoint in the place of another, in a folder that may hold other files too.
#pragma once

#include <filesystem>

#include "checkpoint/plan.h"

namespace nybble::checkpoint {

/// Throws `FileError` unless `path` is a checkpoint of the plan's kind: one file, or a folder.
void require_replaceable(const Plan& plan, const std::filesystem::path& path);

/// Moves all that `staging` holds into `folder`. The old weights, index and config go, as does any file whose
/// name a new one has. The rest is never touched, and gets a note. After a failure the folder is as it was.
void replace_checkpoint(const Plan& plan, const std::filesystem::path& staging,
                        const std::filesystem::path& folder, std::vector<std::string>& notes);

}  // namespace nybble::checkpoint
