// Values on their way into a library, and out of it.
#pragma once

#include <string>
#include <vector>

#include "futhark/session.h"

namespace nybble::futhark {

/// A type of the manifest's, and the true dtype of a scalar or an array if that is known.
struct Typed {
  std::string key;
  std::string dtype{};

  /// Throws `CallError` if the manifest's true dtype is not stored as this primitive.
  DType true_dtype(DType primitive) const;
};

/// Of field `position` of a record, or of that part of constructor `tag`'s payload.
Typed part_type(const OpaqueType& whole, size_t tag, size_t position, const std::string& key);

/// What the library may do with the caller's memory.
struct Terms {
  bool may_borrow = false;
  bool may_take = false;  // Memory that is donated.
  bool consumes = false;
  bool may_alias = true;  // Whether the value may end up inside another.
};

/// It keeps what it made until it is destroyed. Everything throws `CallError`.
class Importer {
 public:
  explicit Importer(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  Word pass(const Datum& datum, const Typed& type, Terms terms);
  /// For a type that is not a primitive.
  HeldPtr hold(const Datum& datum, const Typed& type, Terms terms);
  /// Ends the handles that were passed to be consumed.
  void mark_consumed();

  struct Loan {
    Tensor tensor;
    bool is_donated;
  };
  std::vector<Loan> loans;
  bool has_handles = false;

 private:
  HeldPtr from_handle(const Handle& handle, const Typed& type, Terms terms);
  HeldPtr array(Tensor tensor, bool is_donated, const Typed& type, Terms terms);
  HeldPtr record(const Record& given, const Typed& type, const OpaqueType& form, Terms terms);
  HeldPtr variant(const Variant& given, const Typed& type, const OpaqueType& form, Terms terms);
  HeldPtr elements(const Datum& given, const Typed& type, const ArrayForm& form);
  void add_elements(const Datum& given, const ArrayForm& form, size_t axis, std::vector<int64_t>& shape,
                    std::vector<void*>& handles);
  HeldPtr construct(const std::string& symbol, const Typed& type, Words parts, Terms terms);
  Terms inside(Terms terms) const;

  std::shared_ptr<Session> session_;
  std::vector<HeldPtr> kept_;
  std::vector<Handle> consumed_;
};

class Exporter {
 public:
  /// Unless `is_alone`, what comes out may share memory with a handle of the user's, and is read-only.
  Exporter(std::shared_ptr<Session> session, Results results, bool is_alone,
           std::span<const Importer::Loan> loans = {})
      : session_(std::move(session)), results_(results), is_alone_(is_alone), loans_(loans) {}

  struct Output {
    Typed type;
    bool is_unique = false;
  };
  /// Calls a function that takes a place for each output, and then `inputs`.
  std::vector<Datum> fetch(const std::string& symbol, std::span<const Output> outputs, const Words& inputs);
  Datum unpack(const HeldPtr& held, const Typed& type);

 private:
  Tensor tensor(const HeldPtr& held, const Typed& type, const ArrayType& form);
  Datum record(const HeldPtr& held, const OpaqueType& form, const std::vector<Field>& fields);
  Datum variant(const HeldPtr& held, const OpaqueType& form);

  std::shared_ptr<Session> session_;
  Results results_;
  bool is_alone_;
  std::span<const Importer::Loan> loans_;
};

/// The fields of the record that stands for a `Quantized`. Throws `CallError` if it has another format.
Record quantized_fields(const Value& quantized, const OpaqueType::Notes& notes);
/// Empty for a format of the user's, which the manifest only names.
std::optional<Value> quantized_value(const Record& fields, const OpaqueType::Notes& notes);

}  // namespace nybble::futhark
