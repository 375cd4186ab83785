#include "syntax/diagnostic.h"

#include <fmt/core.h>

#include <algorithm>

namespace nybble::syntax {
namespace {

/// How many bytes of a long line to show on each side of the fault's start.
constexpr size_t context_bytes = 120;

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

size_t count_characters(std::string_view text) {
  return text.size() - static_cast<size_t>(std::ranges::count_if(text, is_continuation));
}

/// The span's first line, and under it a caret with the way out.
std::string excerpt(const Span& span, std::string_view way_out) {
  const std::string_view text = span.file->text;
  const size_t at = std::min<size_t>(span.begin, text.size());
  size_t begin = text.substr(0, at).find_last_of("\r\n") + 1;
  if (begin == 0 && at >= 3 && text.starts_with("\xEF\xBB\xBF")) begin = 3;
  begin = std::min(at, text.find_first_not_of(" \t", std::max(begin, at - std::min(at, context_bytes))));
  size_t end = std::min({text.find_first_of("\r\n", at), text.size(), at + context_bytes});
  while (begin < at && is_continuation(text[begin])) ++begin;
  while (end > at && end < text.size() && is_continuation(text[end])) --end;

  std::string line(text.substr(begin, end - begin));
  std::ranges::replace(line, '\t', ' ');
  const size_t width = count_characters(text.substr(at, std::clamp<size_t>(span.end, at, end) - at));
  return fmt::format("\n    {}\n    {}^{}{}{}", line,
                     std::string(count_characters(text.substr(begin, at - begin)), ' '),
                     std::string(std::max<size_t>(width, 1) - 1, '~'), way_out.empty() ? "" : " ", way_out);
}

std::string render(ErrorCode code, const Span& span, std::string_view message, std::string_view way_out) {
  if (!span.file) return fmt::format("{}{}{}", message, way_out.empty() ? "" : ": ", way_out);
  return fmt::format("{}: {}[{}]: {}{}", span.location(), code == ErrorCode::DeadCase ? "warning" : "error",
                     name_of(code), message, excerpt(span, way_out));
}

}  // namespace

std::string_view name_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::Syntax: return "syntax";
    case ErrorCode::Unsupported: return "unsupported";
    case ErrorCode::Limit: return "limit";
    case ErrorCode::UnknownName: return "unknown-name";
    case ErrorCode::Annotation: return "annotation";
    case ErrorCode::Arguments: return "arguments";
    case ErrorCode::WrongType: return "wrong-type";
    case ErrorCode::InvalidValue: return "invalid-value";
    case ErrorCode::DTypeMismatch: return "dtype-mismatch";
    case ErrorCode::ShapeMismatch: return "shape-mismatch";
    case ErrorCode::OutOfRange: return "out-of-range";
    case ErrorCode::NotConstant: return "not-constant";
    case ErrorCode::PathMismatch: return "path-mismatch";
    case ErrorCode::Assertion: return "assertion";
    case ErrorCode::LostWrite: return "lost-write";
    case ErrorCode::WrongKind: return "wrong-kind";
    case ErrorCode::InfiniteType: return "infinite-type";
    case ErrorCode::MissingCase: return "missing-case";
    case ErrorCode::Pattern: return "pattern";
    case ErrorCode::Instantiation: return "instantiation";
    case ErrorCode::Relation: return "relation";
    case ErrorCode::DeadCase: return "dead-case";
  }
  throw InternalError("unknown error code");
}

Diagnostic::Diagnostic(ErrorCode code, const Span& span, std::string_view message, std::string_view way_out)
    : CompileError(render(code, span, message, way_out)), code_(code), offset_(span.begin) {}

bool ends_the_search(std::span<const Diagnostic> faults) {
  return faults.size() >= max_faults || (!faults.empty() && faults.back().code() == ErrorCode::Limit);
}

}  // namespace nybble::syntax
