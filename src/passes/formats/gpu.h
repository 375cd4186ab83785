// The instructions that a GPU has for formats. Each function is unset where they do not help.
//
// There `tile::Op::Convert` also goes between f32 and bf16, and the FP8, FP6 and FP4 of the MX formats, down
// to `Target::narrowest_float`. Under 16 bits it saturates, and NaN gives the largest code.
#pragma once

#include "passes/formats/formats.h"
#include "passes/formats/lookup.h"

namespace nybble::formats {

/// To nearest even.
Value encode_on_gpu(const Request& request, Value source);
Value decode_on_gpu(const Target& target, Value code);

/// As `look_up` and `look_up_nibbles`, four entries to a permutation of bytes.
Value look_up_on_gpu(const Table& table, Value index);
Value look_up_nibbles_on_gpu(const Table& table, Value address, int lanes);

}  // namespace nybble::formats
