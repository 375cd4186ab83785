#pragma once

#include <map>
#include <memory>
#include <typeindex>
#include <utility>
#include <vector>

#include "serial/document.h"

namespace nybble::serial {

struct Io::State {
  /// A node that a mapping is at. Frames are not unwound by an exception, so its place can still be told.
  struct Frame {
    NodeId node;
    size_t first_asked;  // Where its keys start in `asked`.
    bool ignores_unknown_keys = false;
  };
  struct Shared {
    NodeId node;
    std::shared_ptr<void> handle;
  };

  Node& node() { return document.nodes[frames.back().node]; }
  /// Throws unless the node that is being read is of this kind.
  Node& expect(Kind kind);
  [[noreturn]] void refuse_kind(std::string_view expected);
  [[noreturn]] void fail(std::string_view cause);
  void write_scalar(Kind kind, std::string text);

  Document document;
  std::vector<Frame> frames{};
  std::vector<Step> path{};
  std::vector<uint32_t> asked{};  // The entries that mappings have read, of each open map.
  std::vector<std::pair<std::type_index, void*>> contexts{};
  /// By the object's address while writing, and by the node's while reading.
  std::map<std::pair<const void*, std::type_index>, Shared> shared{};
};

}  // namespace nybble::serial
