// Numbers and strings.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <limits>
#include <utility>

#include "syntax/parser.h"

namespace nybble::syntax {
namespace {

int digit_value(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : 16;
}

int base_of(std::string_view number) {
  if (number.size() < 3 || number[0] != '0') return 10;
  const int letter = number[1] | 32;
  return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
}

void append_utf8(uint32_t code, std::string& out) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(leads[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

}  // namespace

const Expr* Parser::number() {
  const std::string_view text = tokens_[at_++].text;
  const Range range = range_of(text);
  const auto refuse = [&] { fail(range, "this is not a number", "write one such as 12, 0x1F or 1.5e-3"); };
  std::string digits;
  std::ranges::remove_copy(text, std::back_inserter(digits), '_');
  if (text.ends_with('_')) refuse();
  const int base = base_of(digits);

  if (base == 10 && digits.find_first_of(".eEjJ") != std::string::npos) {
    const bool is_imaginary = (digits.back() | 32) == 'j';
    const char* end = digits.data() + digits.size() - (is_imaginary ? 1 : 0);
    double value = 0;
    const auto [stop, error] = std::from_chars(digits.data(), end, value);
    if (stop != end) refuse();
    const bool overflows = error == std::errc::result_out_of_range && digits.find('-') == std::string::npos;
    return make(FloatLiteral{overflows ? std::numeric_limits<double>::infinity() : value, is_imaginary},
                range.begin);
  }

  __int128 value = 0;
  for (const char c : std::string_view(digits).substr(base == 10 ? 0 : 2)) {
    if (digit_value(c) >= base) refuse();
    if (__builtin_mul_overflow(value, base, &value) ||
        __builtin_add_overflow(value, digit_value(c), &value)) {
      throw Diagnostic(ErrorCode::Limit, tree_.span(range), "this integer needs more than 128 bits",
                       "write it as a float");
    }
  }
  if (base == 10 && digits[0] == '0' && value != 0) refuse();
  return make(IntegerLiteral{value}, range.begin);
}

/// Decodes the escape that follows the backslash at `at`, and returns where it ends.
size_t Parser::unescape(std::string_view body, size_t at, std::string& out) const {
  constexpr std::string_view letters = "\\'\"abfnrtv";
  constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
  const char c = body[at + 1];
  if (c == '\n' || c == '\r') return at + (body.substr(at + 1, 2) == "\r\n" ? 3 : 2);
  if (const size_t found = letters.find(c); found != std::string_view::npos) {
    out += meanings[found];
    return at + 2;
  }
  const size_t length = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
  if (length == 0) {
    out += '\\';
    return at + 1;
  }
  const std::string_view digits = body.substr(at + 2, length);
  uint32_t code = 0;
  const char* stop = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
  if (static_cast<size_t>(stop - digits.data()) != length || code > 0x10FFFF || (code >> 11) == 0x1B) {
    fail(range_of(body.substr(at, 2)), "this escape is not a character", "double the backslash");
  }
  append_utf8(code, out);
  return at + 2 + length;
}

const Expr* Parser::format_field(std::string_view field) {
  std::vector<Token> outer_tokens = std::exchange(tokens_, tokenize(tree_, range_of(field)));
  const size_t outer_at = std::exchange(at_, 0);
  // After a fault too, since parsing goes on with the next statement.
  const auto restore = [&](void*) {
    tokens_ = std::move(outer_tokens);
    at_ = outer_at;
  };
  const std::unique_ptr<void, decltype(restore)> until_the_end(this, restore);
  const Expr* value = expression();
  if (!at(TokenKind::Newline)) {
    unsupported(range_of(field), "a format specification", "leave only an expression in the braces");
  }
  return value;
}

const Expr* Parser::strings() {
  const uint32_t begin = here();
  ExprList parts;
  std::string text;
  const auto take_text = [&] { return make(StringLiteral{keep_text(std::exchange(text, {}))}, begin); };
  while (at(TokenKind::String)) {
    const std::string_view token = tokens_[at_++].text;
    const std::string_view prefix = token.substr(0, token.find_first_of("\"'"));
    const auto has = [&](const char* letters) {
      return prefix.find_first_of(letters) != std::string_view::npos;
    };
    if (has("bB")) unsupported(range_of(token), "a bytes literal", "use `ny.array` with `ny.u8`");
    const bool is_raw = has("rR");
    const bool is_format = has("fF");
    std::string_view body = token.substr(prefix.size());
    const size_t quotes = body.size() >= 6 && body[0] == body[1] ? 3 : 1;
    body = body.substr(quotes, body.size() - 2 * quotes);

    for (size_t i = 0; i < body.size();) {
      const char c = body[i];
      const bool is_brace = is_format && (c == '{' || c == '}');
      if (c == '\\' && !is_raw) {
        i = unescape(body, i, text);
      } else if (is_brace && (i + 1 == body.size() || body[i + 1] != c)) {
        const size_t close = body.find('}', i);
        if (close == i || close == std::string_view::npos) {
          fail(range_of(body.substr(i, 1)), "this brace has no partner", "double it to show it as text");
        }
        parts.push_back(take_text());
        parts.push_back(format_field(body.substr(i + 1, close - i - 1)));
        i = close + 1;
      } else {
        if (c != '\r') text += c;
        i += is_brace ? 2 : 1;
      }
    }
  }
  parts.push_back(take_text());
  return parts.size() == 1 ? parts[0] : make(FormatString{keep_all(parts)}, begin);
}

}  // namespace nybble::syntax
