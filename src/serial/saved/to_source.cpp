// A saved kernel as one source file. What its functions captured becomes constants at the top level.
//
// The functions came from different namespaces, so a name that two of them use for different things is
// renamed.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>

#include "check/scope.h"
#include "formats/complex.h"
#include "formats/scalar.h"
#include "formats/text.h"
#include "serial/document.h"
#include "serial/saved/model.h"
#include "syntax/parse.h"

namespace nybble::saved {
namespace {

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    literal += c == '"' || c == '\\'  ? fmt::format("\\{:c}", c)
               : c < ' ' || c == 0x7F ? fmt::format("\\x{:02x}", c)
                                      : std::string(1, c);
  }
  return literal + '"';
}

/// A name from a file must not become code.
std::string identifier(const std::string& name) {
  if (text::is_word(name)) return name;
  throw FileError(fmt::format("cannot write {} as source, since it is not a name", serial::quote(name)));
}

std::string float_literal(double number) { return text::as_float(fmt::to_string(number)); }

std::string tuple_literal(const std::vector<std::string>& items) {
  return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
}

/// `a.b.c` as "a", "a.b" and "a.b.c", each with its place.
std::vector<std::pair<std::string, syntax::Range>> prefixes_of(const syntax::Expr& path) {
  const auto* attribute = path.as<syntax::Attribute>();
  if (attribute == nullptr) return {{std::string(path.as<syntax::Name>()->text), path.range}};
  auto prefixes = prefixes_of(*attribute->object);
  prefixes.emplace_back(fmt::format("{}.{}", prefixes.back().first, attribute->name), path.range);
  return prefixes;
}

class Writer {
 public:
  explicit Writer(const File& file) : file_(file) {
    for (const auto& [key, module] : file.modules) include(module.text);
    for (const char* builtin : {"bool", "int", "float", "complex", "tuple"}) meanings_.emplace(builtin, "");
    for (const auto& [key, function] : file.functions) {
      texts_ += function.text.source;
      trees_[key] = syntax::parse_evaluated_function({function.text.file, function.text.source});
      for (const syntax::Expr* path : syntax_of(key).globals) {
        const std::string root = prefixes_of(*path)[0].first;
        if (function.captures.contains(root) || root == syntax_of(key).name) continue;
        if (!meanings_.emplace(root, "").first->second.empty()) refuse_clash(root);
      }
    }
    ny_ = import("nybble", "ny");
  }

  std::string write() {
    // The saved kernel has the first claim on its name.
    for (const auto& function : std::views::reverse(file_.functions)) {
      functions_[function.first] =
          claim(std::string(syntax_of(function.first).name), "def " + function.first).first;
    }
    for (const auto& [key, function] : file_.functions) write_function(key, function);
    return imports_ + body_;
  }

 private:
  [[noreturn]] static void refuse_clash(std::string_view name) {
    throw FileError(fmt::format(
        "cannot write one source file: a module that the kernel calls gives `{}` another meaning", name));
  }

  const syntax::Function& syntax_of(const std::string& key) const {
    return *trees_.at(key)->body[0]->as<syntax::Define>()->function;
  }

  /// A module's text is kept whole, so its names cannot move.
  void include(const Text& text) {
    const check::Scope scope(syntax::parse_module({text.file, text.source}), false);
    for (const auto& [name, statements] : scope.bindings) {
      const auto* import = statements.back()->as<syntax::Import>();
      const std::string meaning = import == nullptr ? fmt::format("module {}", body_.size())
                                  : import->member.empty()
                                      ? fmt::format("import {}", import->module)
                                      : fmt::format("from {} {}", import->module, import->member);
      if (meanings_.emplace(name, meaning).first->second != meaning) refuse_clash(name);
    }
    texts_ += text.source;
    append(text.source, true);
  }

  /// A top-level name with this meaning, and whether it is new. One that is made up occurs in no source, so
  /// no local hides it.
  std::pair<std::string, bool> claim(const std::string& wanted, const std::string& meaning) {
    std::string stem = wanted;
    std::ranges::replace(stem, '.', '_');
    identifier(stem);
    for (int count = 1;; count++) {
      const std::string name = count == 1 ? stem : fmt::format("{}_{}", stem, count);
      if (name != wanted && texts_.find(name) != std::string::npos) continue;
      const auto [found, is_new] = meanings_.emplace(name, meaning);
      if (found->second == meaning) return {name, is_new};
    }
  }

  std::string import(const std::string& module, const std::string& wanted) {
    const auto [name, is_new] = claim(wanted, "import " + module);
    if (is_new) imports_ += fmt::format("import {}{}\n", module, name == module ? "" : " as " + name);
    return name;
  }

  void append(const std::string& text, bool is_block) {
    body_ += std::string(is_block || std::exchange(follows_block_, false) ? "\n\n"
                         : body_.empty()                                  ? "\n"
                                                                          : "") +
             text;
    follows_block_ = is_block;
  }

  std::string constant(const std::string& wanted, const std::string& value) {
    const auto [name, is_new] = claim(wanted, "= " + value);
    if (is_new) append(fmt::format("{} = {}\n", name, value), false);
    return name;
  }

  std::string name_for(const std::string& path, const Item& item) {
    if (const auto* module = std::get_if<Import>(&item.form)) return import(module->module, path);
    const std::string value = expression(item);
    return value == path ? path : constant(path, value);
  }

  void write_function(const std::string& key, const Function& function) {
    const syntax::Function& syntax = syntax_of(key);
    std::map<uint32_t, std::pair<uint32_t, std::string>, std::greater<>> edits;
    const auto edit = [&](syntax::Range range, std::string text) {
      edits[range.begin] = {range.end, std::move(text)};
    };
    const auto evaluated = [&](const syntax::Expr* written, const NamedItems& values, std::string_view name,
                               bool is_type) {
      if (written == nullptr) return;
      const auto found = values.find(std::string(name));
      edit(written->range, found == values.end() ? "None"
                           : is_type             ? annotation(found->second)
                                                 : expression(found->second));
    };
    edit(syntax.range, functions_.at(key));
    for (const syntax::Parameter& parameter : syntax.parameters) {
      evaluated(parameter.annotation, function.annotations, parameter.name, true);
      evaluated(parameter.default_value, function.defaults, parameter.name, false);
    }
    evaluated(syntax.returns, function.annotations, "return", true);
    for (const syntax::Expr* path : syntax.globals) {
      for (const auto& [prefix, range] : prefixes_of(*path)) {
        const auto found = function.captures.find(prefix);
        if (found == function.captures.end()) {
          if (prefix == syntax.name) edit(range, functions_.at(key));
          break;
        }
        if (std::holds_alternative<Opaque>(found->second.form)) continue;
        edit(range, name_for(prefix, found->second));
        break;
      }
    }

    std::string text = function.text.source;
    for (const auto& [begin, change] : edits) text.replace(begin, change.first - begin, change.second);
    const size_t start = text.rfind("def", syntax.range.begin - 1);
    const size_t line = text.rfind('\n', start) + 1;
    const std::string indented = "\n" + text.substr(line, start - line);
    text.erase(0, start);
    for (size_t at = 0; (at = text.find(indented, at)) != std::string::npos; at++)
      text.replace(at, indented.size(), "\n");
    append(text, true);
  }

  std::vector<std::string> expressions(const Items& items) {
    std::vector<std::string> texts;
    for (const Item& item : items) texts.push_back(expression(item));
    return texts;
  }
  std::string expression(const ItemPtr& item) { return item ? expression(*item) : "None"; }
  std::string expression(const Item& item) {
    return std::visit([&](const auto& form) { return of(form); }, item.form);
  }

  /// There `int` is kept as a string, and `tuple[A, B]` as a tuple.
  std::string annotation(const Item& item) {
    if (const auto* name = std::get_if<std::string>(&item.form)) return identifier(*name);
    if (std::holds_alternative<Opaque>(item.form)) return "None";
    const auto* items = std::get_if<Items>(&item.form);
    if (items == nullptr) return expression(item);
    return items->empty() ? "tuple[()]" : "tuple[" + annotations(*items) + "]";
  }

  static std::string of(std::monostate /*none*/) { return "None"; }
  static std::string of(bool truth) { return truth ? "True" : "False"; }
  static std::string of(int64_t number) { return std::to_string(number); }
  static std::string of(uint64_t number) { return std::to_string(number); }
  static std::string of(const std::string& text) { return string_literal(text); }
  static std::string of(Ellipsis /*dots*/) { return "..."; }
  static std::string of(const ModuleName& name) { return name.member; }
  static std::string of(const Opaque& object) {
    throw FileError(fmt::format("cannot write {} as source", object.description));
  }
  std::string of(const Items& items) { return tuple_literal(expressions(items)); }
  std::string of(NotFinite number) const { return of(number.value); }
  std::string of(const Complex& z) const {
    return fmt::format("complex({}, {})", of(z.parts[0]), of(z.parts[1]));
  }
  std::string of(const Scalar& scalar) const { return of(scalar.array); }
  std::string of(DTypeItem item) const { return of(item.element.dtype); }
  std::string of(const FunctionName& name) const { return functions_.at(name.name); }
  std::string of(const LibraryName& library) const {
    return fmt::format("{}.{}", ny_, owner_and_member(library.name).value_or(library.name));
  }
  std::string of(const Import& module) { return import(module.module, module.module); }
  std::string of(const ClassName& name) { return class_named(name.name); }
  std::string of(const Record& record) {
    return class_named(record.class_name) + tuple_literal(expressions(record.fields));
  }

  std::string of(const TypeVariable& variable) {
    constexpr std::string_view kinds[] = {"type", "size", "dtype", "shape"};
    const std::string kind =
        variable.kind ? fmt::format(R"(, kind="{}")", kinds[static_cast<size_t>(*variable.kind)]) : "";
    return constant(variable.name, fmt::format("{}.TypeVar({}{})", ny_, string_literal(variable.name), kind));
  }

  std::string of(const CallerName& name) const { return functions_.at(name.name); }

  std::string of(const Generic& generic) {
    if (generic.name != "Callable")
      return fmt::format("{}.{}{}", ny_, generic.name, subscript(generic.arguments));
    std::string name = import("typing", "typing") + ".Callable";
    if (generic.arguments.size() != 2) return name + subscript(generic.arguments);
    const auto* parameters = std::get_if<Items>(&generic.arguments.front().form);
    return fmt::format("{}[{}, {}]", name,
                       parameters != nullptr ? "[" + annotations(*parameters) + "]" : "...",
                       annotation(generic.arguments.back()));
  }

  std::string of(const DataName& data) {
    return (data.name ? data_named(*data.name) : data.member) + subscript(data.arguments) +
           (data.constructor.empty() ? "" : "." + identifier(data.constructor));
  }

  std::string subscript(const auto& arguments) {
    return arguments.empty() ? "" : "[" + annotations(arguments) + "]";
  }

  /// The annotations of fields are quoted, since they may name classes that come later.
  std::string data_named(const Type& name) {
    const std::string& own = name.as<types::GlobalVar>()->name;
    if (is_library_data(name)) return fmt::format("{}.{}", ny_, own);
    const auto [claimed, is_new] = claim(own, fmt::format("data {}", fmt::ptr(&name.node())));
    if (!is_new) return claimed;
    const types::Data& data = *types::definition_of(name)->as<types::Data>();
    std::string text = fmt::format("class {}({}.Data{}):\n", claimed, ny_, subscript(data.parameters));
    for (const types::Constructor& constructor : data.constructors) {
      text += fmt::format("    class {}:\n{}", identifier(constructor.name),
                          fields(constructor.fields, constructor.items, 8));
    }
    append(text, true);
    return claimed;
  }

  std::string fields(std::span<const std::string> names, std::span<const Type> items, size_t indent) {
    std::string text = names.empty() ? std::string(indent, ' ') + "pass\n" : "";
    for (size_t i = 0; i < names.size(); i++)
      text += fmt::format("{:{}}{}: {}\n", "", indent, identifier(names[i]),
                          string_literal(annotation(items[i])));
    return text;
  }

  std::string annotations(const auto& all) {
    std::vector<std::string> texts;
    for (const auto& each : all) texts.push_back(annotation(each));
    return fmt::to_string(fmt::join(texts, ", "));
  }

  /// Of a field of a data type.
  std::string annotation(const Type& type) {
    if (const auto* number = type.as<types::Prim>())
      return number->dtype.is_integer() ? "int" : number->dtype.is_float() ? "float" : "complex";
    if (const auto* variable = type.as<types::Var>()) return of(TypeVariable{variable->name});
    if (const auto* tuple = type.as<types::Tuple>())
      return tuple->items.empty() ? "tuple[()]" : "tuple" + subscript(tuple->items);
    if (const auto* ref = type.as<types::Ref>())
      return fmt::format("{}.Ref[{}]", ny_, annotation(ref->content));
    if (const auto* call = type.as<types::Call>(); call && types::definition_of(call->callee) != nullptr)
      return data_named(call->callee) + subscript(call->arguments);
    if (const auto* function = type.as<types::Function>(); function && function->type_parameters.empty()) {
      return fmt::format("{}.Callable[[{}], {}]", import("typing", "typing"),
                         annotations(function->parameters), annotation(function->result));
    }
    if (const auto* record = type.as<types::Record>()) {
      if (record->name == "None") return "None";
      const auto [name, is_new] = claim(record->name, "class " + record->name);
      if (is_new)
        append(fmt::format("class {}({}.NamedTuple):\n{}", name, import("typing", "typing"),
                           fields(record->fields, record->items, 4)),
               true);
      return name;
    }
    const auto* tensor = type.as<types::Tensor>();
    if (tensor == nullptr || tensor->element.as<types::Prim>() == nullptr)
      throw FileError(fmt::format("cannot write the type {} as source", type.to_string()));
    std::vector<std::string> axes;
    for (const types::Axis& axis : tensor->axes) {
      const auto* size = std::get_if<Size>(&axis);
      axes.push_back(size == nullptr    ? "None"
                     : size->constant() ? size->to_string()
                                        : string_literal(size->to_string()));
    }
    return of(tensor->element.as<types::Prim>()->dtype) +
           (axes.empty() ? "" : fmt::format("[{}]", fmt::join(axes, ", ")));
  }

  std::string of(const ArrayName& name) const {
    return of(std::ranges::find(file_.arrays, name.name, &Table<Array>::value_type::first)->second);
  }

  std::string of(double number) const {
    if (std::isfinite(number)) return float_literal(number);
    if (std::isnan(number) && std::bit_cast<uint64_t>(std::abs(number)) != f64.format().nan_code()) {
      throw FileError(
          "source cannot spell a Python float that is a NaN with a payload; make it a NumPy scalar");
    }
    return fmt::format("{}{}.{}", std::signbit(number) ? "-" : "", ny_, std::isnan(number) ? "nan" : "inf");
  }

  std::string of(DType dtype) const {
    if (std::ranges::count(DType::built_in(), dtype) > 0) return fmt::format("{}.{}", ny_, dtype.name());
    constexpr std::string_view specials[] = {"ieee", "fn", "fnuz", "none"};
    const FloatFormat& format = dtype.format();
    return fmt::format(R"({}.float_format({}, {}, {}, specials="{}", signed={}, has_zero={}))", ny_,
                       format.exponent_bits, format.mantissa_bits, format.bias,
                       specials[static_cast<size_t>(format.specials)], of(format.is_signed),
                       of(format.has_zero));
  }

  std::string of(const TensorType& type) {
    return fmt::format("{}[{}]", expression(type.element),
                       type.axes.empty() ? "()" : fmt::to_string(fmt::join(expressions(type.axes), ", ")));
  }

  std::string of(const BlockFormat& format) {
    return fmt::format("{}.block_format({}, {}, {}, {}, {})", ny_, of(format.element.dtype),
                       of(format.scale.dtype), expression(format.block), of(format.has_tensor_scale),
                       format.fraction_bits);
  }

  std::string of(const QuantizedType& type) {
    return fmt::format("{}.Quantized[{}, {}]", ny_, expression(type.format),
                       fmt::join(expressions(type.axes), ", "));
  }

  std::string of(const QuantizedTensor& q) {
    return fmt::format("{}.Quantized({}, {}, {}, {}, ({},), {})", ny_, expression(q.qdata),
                       expression(q.scale), expression(q.format), expression(q.per_tensor_scale),
                       fmt::join(q.shape, ", "), q.axis);
  }

  /// Floats are written as their codes if one of them is not finite.
  std::string of(const Array& array) const {
    const DType dtype = array.element.dtype;
    const DType part = part_dtype(dtype);
    std::vector<uint64_t> codes(array.bytes->size() / part.bytes());
    for (size_t i = 0; i < codes.size(); i++)
      std::memcpy(&codes[i], &(*array.bytes)[i * part.bytes()], part.bytes());
    const bool needs_codes = part.is_float() && !std::ranges::all_of(codes, [&](uint64_t code) {
                               return std::isfinite(to_double(code, part));
                             });
    std::vector<std::string> numbers;
    for (uint64_t code : codes) {
      code &= low_bits(part.bits());
      numbers.push_back(needs_codes       ? fmt::format("{:#x}", code)
                        : part.is_bool()  ? of(code != 0)
                        : part.is_float() ? float_literal(to_double(code, part))
                                          : code_to_string(code, part));
    }
    const std::string stored = of(needs_codes ? DType::integer(8 * part.bytes(), false) : part);
    std::string text = array.shape.empty() && part == dtype
                           ? fmt::format("{}({})", stored, numbers[0])
                           : fmt::format("{}.array([{}], {})", ny_, fmt::join(numbers, ", "), stored);
    if (needs_codes) text = fmt::format("{}.bitcast({}, {})", ny_, text, of(part));
    if (part != dtype) text = fmt::format("{0}.complex({1}[0::2], {1}[1::2])", ny_, text);
    if (array.shape.size() == 1 || (array.shape.empty() && part == dtype)) return text;
    return fmt::format("{}.reshape(({}))", text, fmt::join(array.shape, ", "));
  }

  std::string class_named(const std::string& key) {
    const Class& record = std::ranges::find(file_.classes, key, &Table<Class>::value_type::first)->second;
    const auto [name, is_new] = claim(record.name, "class " + key);
    if (!is_new) return name;
    std::string text = fmt::format("class {}({}.NamedTuple):\n", name, import("typing", "typing"));
    for (const Field& field : record.fields) {
      text +=
          fmt::format("    {}: {}{}\n", identifier(field.name), field.type ? annotation(*field.type) : "None",
                      field.default_value ? " = " + expression(*field.default_value) : "");
    }
    append(record.fields.empty() ? text + "    pass\n" : text, true);
    return name;
  }

  const File& file_;
  std::map<std::string, std::shared_ptr<const syntax::Tree>> trees_;
  std::map<std::string, std::string> meanings_;  // Of each top-level name. A built-in's is empty.
  std::map<std::string, std::string> functions_;
  std::string texts_, ny_, imports_, body_;
  bool follows_block_ = false;
};

}  // namespace

std::string to_source(const File& file) {
  if (std::holds_alternative<ModuleName>(file.object.form)) return file.modules[0].second.text.source;
  if (!std::holds_alternative<FunctionName>(file.object.form)) {
    throw FileError("only a module or a kernel of your own can be written as source");
  }
  std::string source = Writer(file).write();
  Module::compile({source, "<the kernel as source>"});
  return source;
}

}  // namespace nybble::saved
