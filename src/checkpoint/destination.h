// A checkpoint that appears whole or not at all.
#pragma once

#include <filesystem>

#include "checkpoint/plan.h"

namespace nybble::checkpoint {

/// Its files gather in a hidden folder beside the destination, which takes that name when it is finished.
class Destination {
 public:
  /// Refuses a path that exists, unless it is a checkpoint and `force` is given, and one that would change
  /// the source.
  Destination(const Plan& plan, const std::filesystem::path& path, bool force);
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination();

  const std::filesystem::path& staging() const { return staging_; }
  /// Once the shards are written: adds the other files and puts all in place. Gives the bytes of the shards.
  int64_t finish(std::vector<std::string>& notes);

 private:
  void carry_files(const std::filesystem::path& relative, std::vector<std::string>& skipped) const;
  void write_index() const;
  void move_into_place(std::vector<std::string>& notes) const;

  const Plan& plan_;
  std::filesystem::path path_;
  bool force_;
  std::map<std::string, std::string> configs_;
  std::filesystem::path staging_;
};

}  // namespace nybble::checkpoint
