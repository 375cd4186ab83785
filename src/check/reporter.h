// Where in the user's source the checker is, and whom a fault is blamed on.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "nybble/span.h"
#include "nybble/type.h"
#include "syntax/diagnostic.h"

namespace nybble::check {

using syntax::Diagnostic;
using syntax::ErrorCode;

/// Gives a variable a value until the end of the C++ scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(saved_); }

 private:
  T& variable_;
  T saved_;
};

inline ErrorCode code_of(const types::TypeError& error) {
  using enum ErrorCode;
  constexpr ErrorCode codes[] = {WrongType, DTypeMismatch, ShapeMismatch, InfiniteType,
                                 WrongKind, Arguments,     Relation};
  return codes[static_cast<size_t>(error.code)];
}

struct Reporter {
  /// Stays at the user's call while the library runs. It has no file if the host called the library.
  Span span;
  /// The library function that the user called, while it runs.
  std::string_view library_call;
  /// The function that the host called, while its arguments are matched: a fault then is the caller's.
  std::string_view host_call;
  /// The source of the operation's integer tensor, if it has just one, to show a cast of it.
  std::string_view integer_operand;

  /// The message, with the library function that it is about.
  std::string attributed(std::string_view message) const {
    if (library_call.empty()) return std::string(message);
    return "ny." + std::string(library_call) + ": " + std::string(message);
  }

  [[noreturn]] void fail(ErrorCode code, std::string_view message, std::string_view way_out = {}) const {
    if (!host_call.empty()) {
      throw CallError(std::string(host_call) + "(): " + Diagnostic(code, {}, message, way_out).what());
    }
    throw Diagnostic(code, span, attributed(message), way_out);
  }

  /// Runs the action, and gives a place to errors from code that knows none, such as `DType::parse`.
  template <class Action>
  auto locating(const Action& action) const {
    try {
      return action();
    } catch (const Diagnostic&) {
      throw;
    } catch (const CallError&) {
      throw;
    } catch (const types::TypeError& error) {
      throw Diagnostic(code_of(error), error.span.file ? error.span : span, error.message);
    } catch (const CompileError& error) {
      fail(ErrorCode::Limit, error.what());
    } catch (const Error& error) {
      fail(ErrorCode::InvalidValue, error.what());
    }
  }
};

}  // namespace nybble::check
