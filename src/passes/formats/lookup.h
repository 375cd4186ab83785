// Tables that are held in registers.
#pragma once

#include <vector>

#include "ir/tile_builder.h"

namespace nybble::formats {

struct Table {
  DType dtype;  // Of at most four bytes.
  std::vector<int64_t> codes;
};

/// `index` is an integer or a code, and is in range.
tile::Value look_up(const Target& target, const Table& table, tile::Value index);

/// Whether a table in memory is quicker to load and look up in registers than to gather from.
bool fits_registers(const Target& target, DType dtype, int64_t entries);
tile::Value look_up_in_memory(const Target& target, tile::Type table, tile::Value address, tile::Value index);

/// The entries that `lanes` consecutive nibbles in memory name.
tile::Value look_up_nibbles(const Target& target, const Table& table, tile::Value address, int lanes);

/// Likewise for one register of bytes, but in whatever order is quickest: lane i takes nibble number
/// `scrambled_order(...)[i]`. Each four bytes of the result come from the same eight nibbles.
tile::Value look_up_scrambled(const Target& target, const Table& table, tile::Value bytes);
std::vector<int64_t> scrambled_order(const Target& target, const Table& table);

/// Decodes whole registers of a float's codes, whose values fit bf16, with a table for each byte of those.
/// Unset if the target cannot.
tile::Value decode_by_tables(const Target& target, tile::Value codes);

}  // namespace nybble::formats
