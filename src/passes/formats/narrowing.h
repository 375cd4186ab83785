#pragma once

#include "ir/tile_builder.h"

namespace nybble::formats {

/// Clamps signed lanes to a narrower type, a half at a time. x86 narrows two registers in one instruction but
/// mixes their lanes, so work between the steps runs in that order, and one permutation ends it all.
class Narrowing {
 public:
  Narrowing(const Target& target, tile::Type from, DType to);

  tile::Value halve(tile::Value value) const;
  /// All the halvings that are left.
  tile::Value narrow(tile::Value value) const;
  tile::Value in_order(tile::Value narrowed) const;

 private:
  int register_bytes_;
  int from_bytes_;
  int to_bytes_;
  bool mixes_;
};

/// A signed integer, clamped to a signed type of any width.
tile::Value saturate(const Target& target, tile::Value value, DType to);

}  // namespace nybble::formats
