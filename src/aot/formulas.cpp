#include "aot/formulas.h"

#include "embedded/tables.h"

namespace nybble::aot {
namespace {

Shape in_extents(const graph::Function& function, size_t result) {
  Substitution values;
  for (const graph::Node& node : function.body.nodes) {
    if (const auto* let = std::get_if<graph::LetSize>(&node.operation))
      values[let->variable.id()] = let->value.substitute(values);
  }
  return substitute(function.type(function.body.results[result]).shape, values);
}

class Writer {
 public:
  explicit Writer(const graph::Function& function) : function_(function) {}

  void write(const Size& size) {
    for (const Term& term : size.terms()) {
      words.push_back(NYBBLE_ADD);
      for (const AtomPtr& factor : term.factors) {
        words.push_back(NYBBLE_MULTIPLY);
        write(*factor);
      }
      words.insert(words.end(), {NYBBLE_NUMBER, term.coefficient});
    }
    words.insert(words.end(), {NYBBLE_NUMBER, 0});
  }

  std::vector<int64_t> words;
  bool is_known = true;

 private:
  void write(const Atom& atom) {
    switch (atom.kind) {
      case Atom::Kind::Variable: return write_extent(atom.id);
      case Atom::Kind::FloorDiv: words.push_back(NYBBLE_DIVIDE); break;
      case Atom::Kind::Min: words.push_back(NYBBLE_MIN); break;
      case Atom::Kind::Max: words.push_back(NYBBLE_MAX); break;
    }
    write(atom.left);
    write(atom.right);
  }

  void write_extent(VariableId variable) {
    for (int64_t slot = 0; slot < std::ssize(function_.extents); ++slot) {
      for (int64_t axis = 0; axis < std::ssize(function_.extents[slot]); ++axis) {
        if (function_.extents[slot][axis].id() != variable) continue;
        words.insert(words.end(), {NYBBLE_EXTENT, slot, axis});
        return;
      }
    }
    is_known = false;
  }

  const graph::Function& function_;
};

}  // namespace

std::vector<std::string> shape_text(const graph::Function& function, size_t result) {
  std::vector<std::string> texts;
  const Shape& declared = function.type(function.body.results[result]).shape;
  for (const Size& size : in_extents(function, result)) {
    Writer writer(function);
    writer.write(size);
    texts.push_back(writer.is_known ? declared[texts.size()].to_string() : "?");
  }
  return texts;
}

std::optional<std::vector<int64_t>> shape_formulas(const graph::Function& function, size_t result) {
  if (function.type(function.body.results[result]).dtype == graph::object) return std::nullopt;
  Writer writer(function);
  for (const Size& size : in_extents(function, result)) writer.write(size);
  return writer.is_known ? std::optional(std::move(writer.words)) : std::nullopt;
}

}  // namespace nybble::aot
