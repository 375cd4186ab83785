#include "syntax/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "syntax/diagnostic.h"

namespace nybble::syntax {
namespace {

constexpr std::string_view keywords[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
constexpr std::string_view long_symbols[] = {"**=", "//=", ">>=", "<<=", "...", "**", "//", ">>",
                                             "<<",  "<=",  ">=",  "==",  "!=",  "->", ":=", "+=",
                                             "-=",  "*=",  "/=",  "%=",  "&=",  "|=", "^=", "@="};
constexpr std::string_view short_symbols = "()[]{},:.;=+-*/%&|^~<>@";

bool is_keyword(std::string_view word) {
  return word.size() > 1 && std::ranges::any_of(keywords, [&](std::string_view keyword) {
           return keyword[0] == word[0] && keyword == word;
         });
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }
bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\f'; }
bool is_quote(char c) { return c == '"' || c == '\''; }
bool is_word_part(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || is_digit(c) || c == '_'; }

/// The blocks of spaces, quotes, dashes, operators and pictures that pasted text brings along.
bool is_punctuation(uint32_t c) {
  return (c <= 0xBF && c != 0xAA && c != 0xB5 && c != 0xBA) || c == 0xD7 || c == 0xF7 ||
         (c >= 0x2000 && c <= 0x206F) || (c >= 0x2190 && c <= 0x2BFF) || (c >= 0x3000 && c <= 0x3004) ||
         c == 0xFEFF || (c >= 0xFF00 && c <= 0xFF0F) || (c >= 0x1F000 && c <= 0x1FAFF);
}

struct Character {
  uint32_t code = 0;
  size_t bytes = 0;  // Zero if the text does not start with well-formed UTF-8.
};

Character decode_multibyte(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return {};
  uint32_t code = lead & (0x7FU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) return {};
    code = code << 6 | (byte & 0x3F);
  }
  constexpr uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  if (code < least[bytes] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return {};
  return {code, bytes};
}

class Lexer {
 public:
  Lexer(const Tree& tree, Range range)
      : tree_(tree), text_(std::string_view(tree.file->text).substr(0, range.end)), at_(range.begin) {}

  std::vector<Token> run() {
    check_encoding();
    if (text_.substr(at_).starts_with("\xEF\xBB\xBF")) at_ += 3;
    tokens_.reserve((text_.size() - at_) / 3 + 4);
    while (at_ < text_.size()) logical_line();
    for (size_t level = 1; level < indents_.size(); ++level) add(TokenKind::Dedent, at_);
    add(TokenKind::End, at_);
    return std::move(tokens_);
  }

 private:
  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  void add(TokenKind kind, size_t begin) { tokens_.push_back({kind, text_.substr(begin, at_ - begin)}); }

  [[noreturn]] void fail(size_t at, std::string_view message, std::string_view way_out) const {
    const auto begin = static_cast<uint32_t>(at);
    throw Diagnostic(ErrorCode::Syntax, tree_.span({begin, begin + 1}), message, way_out);
  }

  void check_encoding() const {
    for (size_t i = at_; i < text_.size();) {
      const size_t bytes =
          is_ascii(text_[i]) ? (text_[i] != '\0' ? 1 : 0) : decode_multibyte(text_.substr(i)).bytes;
      if (bytes == 0) {
        // The message quotes only the part that is text.
        const auto valid = std::make_shared<SourceFile>(*tree_.file);
        valid->text.resize(i);
        const auto end = static_cast<uint32_t>(i);
        throw Diagnostic(ErrorCode::Syntax, {valid, end, end}, "the source is not UTF-8 text",
                         "save it as UTF-8");
      }
      i += bytes;
    }
  }

  void skip_blanks() {
    while (is_blank(peek())) ++at_;
  }
  void skip_comment() {
    if (peek() != '#') return;
    while (at_ < text_.size() && !is_line_end(peek())) ++at_;
  }
  void skip_line_end() { at_ = std::min(text_.size(), at_ + (peek() == '\r' && peek(1) == '\n' ? 2 : 1)); }

  void logical_line() {
    const size_t begin = at_;
    skip_blanks();
    const std::string_view indent = text_.substr(begin, at_ - begin);
    skip_comment();
    if (at_ == text_.size() || is_line_end(peek())) return skip_line_end();
    change_indentation(indent);
    while (at_ < text_.size()) {
      if (peek() == '\\' && is_line_end(peek(1))) {
        ++at_;
        skip_line_end();
      } else if (!is_line_end(peek())) {
        token();
      } else if (brackets_.empty()) {
        break;
      } else {
        skip_line_end();
      }
      skip_blanks();
      skip_comment();
    }
    if (!brackets_.empty()) {
      fail(brackets_.back(), fmt::format("`{}` is never closed", text_[brackets_.back()]), "close it");
    }
    add(TokenKind::Newline, at_);
    skip_line_end();
  }

  void change_indentation(std::string_view indent) {
    if (indents_.empty()) indents_.push_back(indent);
    if (indent.size() > indents_.back().size() && indent.starts_with(indents_.back())) {
      indents_.push_back(indent);
      return add(TokenKind::Indent, at_);
    }
    while (indents_.size() > 1 && indent.size() < indents_.back().size()) {
      indents_.pop_back();
      add(TokenKind::Dedent, at_);
    }
    if (indent != indents_.back()) {
      fail(at_, "this indentation matches no enclosing block", "line it up, with the same tabs and spaces");
    }
  }

  void token() {
    const char c = peek();
    if (is_digit(c) || (c == '.' && is_digit(peek(1)))) return number();
    if (is_quote(c)) return string(at_);
    if (is_word_part(c) || !is_ascii(c)) return word();
    symbol();
  }

  void word() {
    const size_t begin = at_;
    while (is_word_part(peek()) || !is_ascii(peek())) {
      if (is_ascii(peek())) {
        ++at_;
        continue;
      }
      const Character character = decode_multibyte(text_.substr(at_));
      if (is_punctuation(character.code)) {
        fail(at_, fmt::format("unexpected character U+{:04X}", character.code), "retype it in ASCII");
      }
      at_ += character.bytes;
    }
    const std::string_view text = text_.substr(begin, at_ - begin);
    if (is_quote(peek()) && text.size() <= 2 &&
        text.find_first_not_of("rbfuRBFU") == std::string_view::npos) {
      return string(begin);
    }
    add(is_keyword(text) ? TokenKind::Keyword : TokenKind::Name, begin);
  }

  /// Takes everything that could belong to a number, and leaves judging it to the parser.
  void number() {
    const size_t begin = at_;
    const bool is_hexadecimal = peek() == '0' && (peek(1) | 32) == 'x';
    while (is_word_part(peek()) || peek() == '.') {
      const bool signed_exponent =
          !is_hexadecimal && (peek() | 32) == 'e' && (peek(1) == '+' || peek(1) == '-');
      at_ += signed_exponent ? 2 : 1;
    }
    add(TokenKind::Number, begin);
  }

  void string(size_t begin) {
    const bool is_triple = peek(1) == peek() && peek(2) == peek();
    const std::string_view quote = text_.substr(at_, is_triple ? 3 : 1);
    at_ += quote.size();
    while (peek() != quote[0] || !text_.substr(at_).starts_with(quote)) {
      if (at_ == text_.size() || (!is_triple && is_line_end(peek()))) {
        fail(begin, "this string is never closed", fmt::format("end it with {}", quote));
      }
      if (text_[at_++] == '\\') skip_line_end();  // Or whatever else is escaped.
    }
    at_ += quote.size();
    add(TokenKind::String, begin);
  }

  void symbol() {
    const size_t begin = at_;
    const char c = peek();
    if (c == '(' || c == '[' || c == '{') {
      brackets_.push_back(at_);
    } else if (c == ')' || c == ']' || c == '}') {
      const char opener = c == ')' ? '(' : static_cast<char>(c - 2);
      if (brackets_.empty() || text_[brackets_.back()] != opener) {
        fail(at_, fmt::format("`{}` has no matching `{}`", c, opener), "check the brackets before it");
      }
      brackets_.pop_back();
    } else if (peek(1) == c || peek(1) == '=' || peek(1) == '>') {
      for (const std::string_view symbol : long_symbols) {
        if (symbol[0] != c || !text_.substr(at_).starts_with(symbol)) continue;
        at_ += symbol.size();
        return add(TokenKind::Symbol, begin);
      }
    }
    if (short_symbols.find(c) == std::string_view::npos) {
      fail(at_, fmt::format("unexpected character U+{:04X}", static_cast<int>(c)), "remove it");
    }
    ++at_;
    add(TokenKind::Symbol, begin);
  }

  const Tree& tree_;
  std::string_view text_;
  size_t at_;
  std::vector<Token> tokens_;
  std::vector<std::string_view> indents_;
  std::vector<size_t> brackets_;
};

}  // namespace

std::vector<Token> tokenize(const Tree& tree, Range range) { return Lexer(tree, range).run(); }

}  // namespace nybble::syntax
