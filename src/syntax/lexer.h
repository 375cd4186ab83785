// Text to tokens. It knows all of Python's, so that the parser can skip or name what is outside the subset.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "syntax/tree.h"

namespace nybble::syntax {

enum class TokenKind : uint8_t { Name, Keyword, Number, String, Symbol, Newline, Indent, Dedent, End };

struct Token {
  TokenKind kind;
  std::string_view text;  // Empty for the last four kinds, but still placed in the source.
};

/// The first line's indentation counts as none. The last token is `End`. Throws `Diagnostic`.
std::vector<Token> tokenize(const Tree& tree, Range range);

}  // namespace nybble::syntax
