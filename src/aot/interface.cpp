#include "aot/interface.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <span>

#include "aot/formulas.h"
#include "check/boxes.h"
#include "check/quantized.h"
#include "futhark/text.h"

namespace nybble::aot {
namespace {

using check::Known;
using Kind = CType::Kind;
namespace quantized_field = check::quantized_field;

/// futhark-bindgen needs a record's key to sort after those of its arrays, which a capital would not.
std::string snake_case(std::string_view name) {
  std::string text;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && std::isupper(name[i]) != 0 && std::islower(name[i - 1]) != 0) text += '_';
    text += static_cast<char>(std::tolower(name[i]));
  }
  return text;
}

void require_identifier(std::string_view name) {
  if (!futhark::is_identifier(name)) throw Unexportable(fmt::format("`{}` is not a name in C", name));
}

futhark::TrueType true_type(const CType& type, const Leaf* leaf) {
  return {type.kind >= Kind::Record ? "" : std::string(leaf->dtype.name())};
}

/// A handle's type cannot speak of one call's sizes.
Type without_named_sizes(const Type& type) {
  return types::map_parts(type, without_named_sizes, [](const Size& size) {
    return size.constant() ? types::Axis(size) : types::AnySize{};
  });
}

/// Such as "list_f32" for `List[f32[?]]`.
std::string key_of(const Type& data) {
  std::string key;
  for (const char letter : snake_case(data.to_string())) {
    const bool is_plain = futhark::is_identifier(std::string("_") + letter);
    if (is_plain || !key.ends_with('_')) key += is_plain ? letter : '_';
  }
  return key.erase(key.find_last_not_of('_') + 1);
}

/// Walks the values of one side of an entry, in the order of the graph's parameters or results.
class PortMaker {
 public:
  PortMaker(Interface& interface, const Signature& signature, bool is_output)
      : interface_(interface), signature_(signature), is_output_(is_output) {}

  CPort make(const Known& value, const std::string& name) {
    if (const auto* tuple = std::get_if<check::Tuple>(&value.value))
      return check::is_quantized(tuple) ? quantized(*tuple, name) : record(*tuple, name);
    if (const auto* data = std::get_if<check::DataArgument>(&value.value)) return data_port(data->type, name);
    const Operand operand = is_output_ ? result(value, name) : argument(name);
    return {name, tensor_type(operand.leaf), {operand}};
  }

 private:
  static size_t rank_of(DType dtype, size_t axes) {
    return axes + (dtype.kind() == DTypeKind::Complex ? 1 : 0);
  }

  Operand argument(const std::string& name) {
    const check::Declared& type = signature_.slots[next_slot_].type;
    if (!type.dtype) throw Unexportable(fmt::format("C has no type for `{}`", name));
    Operand operand{name, {*type.dtype, rank_of(*type.dtype, type.axes.size())}, next_slot_++};
    for (const check::DeclaredAxis& axis : type.axes) operand.shape.push_back(axis.text);
    operand.is_consumed =
        std::ranges::count(signature_.instance.consumed_leaves, static_cast<size_t>(operand.slot)) > 0;
    return operand;
  }

  Operand result(const Known& value, const std::string& name) {
    if (const auto* tensor = std::get_if<check::TensorArgument>(&value.value)) {
      Operand operand{name, {tensor->dtype}, next_slot_++};
      operand.shape = shape_text(*signature_.general, operand.slot);
      operand.leaf.rank = operand.shape.size();
      if (tensor->dtype.kind() == DTypeKind::Complex) operand.shape.pop_back();
      return operand;
    }
    if (const auto* truth = std::get_if<bool>(&value.value)) return {name, {boolean}, -1, *truth};
    if (const auto* number = std::get_if<double>(&value.value))
      return {name, {f64}, -1, std::bit_cast<uint64_t>(*number)};
    const auto* number = std::get_if<check::Integer>(&value.value);
    if (number == nullptr || *number < INT64_MIN || *number > UINT64_MAX)
      throw Unexportable("its result holds a compile-time value, for which C has no type");
    return {name, {*number > INT64_MAX ? u64 : i64}, -1, static_cast<uint64_t>(*number)};
  }

  const CType* tensor_type(const Leaf& leaf) {
    const DType storage = futhark::storage_of(leaf.dtype);
    CType type{leaf.rank == 0 ? Kind::Scalar : Kind::Array,
               std::string(storage.name()),
               fmt::format("{}_{}d", storage.name(), leaf.rank),
               {{storage, leaf.rank}}};
    for (size_t axis = 0; axis < leaf.rank; ++axis) type.key.insert(0, "[]");
    return interface_.intern(std::move(type));
  }

  static void add_field(CType& type, CPort& whole, const std::string& name, const CPort& part) {
    type.fields.push_back({name, part.type, type.leaves.size()});
    for (const Operand& operand : part.operands)
      type.leaves.push_back(whole.operands.emplace_back(operand).leaf);
    type.notes.parts[0].push_back(true_type(*part.type, type.leaves.data() + type.fields.back().first_leaf));
  }

  /// A tuple has no `class_name`, and a payload keeps its fields' sizes.
  CPort join(Kind kind, const std::string& name, const std::string& class_name,
             const std::vector<std::string>& fields, const std::vector<CPort>& parts) {
    CType type{.kind = kind, .notes = {class_name, {{}}}};
    CPort port{name};
    type.key = parts.empty() ? "unit" : fmt::format("tup{}", parts.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!class_name.empty()) require_identifier(fields[i]);
      add_field(type, port, class_name.empty() ? std::to_string(i) : fields[i], parts[i]);
      type.key += "_" + (parts[i].type->kind == Kind::Array ? parts[i].type->name : parts[i].type->key);
    }
    if (!class_name.empty()) {
      require_identifier(class_name);
      type.key = snake_case(class_name);
    }
    for (Leaf& leaf : kind == Kind::Record ? std::span(type.leaves) : std::span<Leaf>()) leaf.extents.clear();
    port.type = interface_.intern(std::move(type));
    return port;
  }

  CPort record(const check::Tuple& tuple, const std::string& name) {
    const check::RecordClass own = tuple.record ? *tuple.record : check::RecordClass();
    std::vector<CPort> parts;
    for (size_t i = 0; i < tuple.items.size(); ++i)
      parts.push_back(make(tuple.items[i], name + "." + (tuple.record ? own.fields[i] : std::to_string(i))));
    return join(Kind::Record, name, own.name, own.fields, parts);
  }

  CPort data_port(Type type, const std::string& name) {
    const int slot = next_slot_++;
    for (const auto& [leaf, taken] : signature_.instance.data_leaves) {
      if (!is_output_ && std::cmp_equal(leaf, slot)) type = taken;
    }
    CPort port = inside_data(without_named_sizes(type));
    port.name = port.operands[0].name = name;
    port.operands[0].slot = slot;
    if (is_output_) return port;
    std::vector<int64_t>& companions = port.operands[0].companions;
    for (; next_slot_ < std::ssize(signature_.slots) && signature_.slots[next_slot_].is_inside_data;
         ++next_slot_) {
      const std::vector<int64_t> shape =
          signature_.shapes_for([](const std::string&) { return 0; })[next_slot_];
      companions.push_back(std::ssize(shape));
      companions.insert(companions.end(), shape.begin(), shape.end());
    }
    companions.push_back(0);
    return port;
  }

  /// Of a data type, or of one of its fields.
  CPort inside_data(const Type& given) {
    const Type type = types::expand(given);
    if (types::definition_of(type) != nullptr) {
      const CType* data = data_type(type);
      return {"", data, {{"", data->leaves[0]}}};
    }
    if (const std::vector<Type>* items = check::items_of(type)) {
      const auto* record = type.as<types::Record>();
      const bool is_named = record != nullptr && !record->fields.empty();
      return join(Kind::Record, "", is_named ? record->name : "",
                  is_named ? record->fields : std::vector<std::string>(), all_inside_data(*items));
    }
    const auto* tensor = type.as<types::Tensor>();
    const auto* element = (tensor != nullptr ? tensor->element : type).as<types::Prim>();
    if (element == nullptr)
      throw Unexportable(fmt::format("a data value holds {}, for which C has no type", type.to_string()));
    Leaf leaf{element->dtype};
    for (const types::Axis& axis : tensor != nullptr ? tensor->axes : std::vector<types::Axis>()) {
      const auto* size = std::get_if<Size>(&axis);
      leaf.extents.push_back(size != nullptr ? size->constant().value_or(-1) : -1);
    }
    leaf.rank = rank_of(leaf.dtype, leaf.extents.size());
    leaf.extents.resize(leaf.rank, 2);
    return {"", tensor_type(leaf), {{"", leaf}}};
  }

  std::vector<CPort> all_inside_data(const std::vector<Type>& items) {
    std::vector<CPort> parts;
    for (const Type& item : items) parts.push_back(inside_data(item));
    return parts;
  }

  const CType* data_type(const Type& type) {
    const size_t types_before = interface_.types.size();
    CType& data = *interface_.intern({.kind = Kind::Data, .key = key_of(type), .source = type});
    if (interface_.types.size() == types_before) {
      data.is_recursive |= std::ranges::count(open_, &data) > 0;
      return &data;
    }
    require_identifier(data.key);
    if (open_.size() > futhark::Manifest::max_type_depth / 2)
      throw Unexportable("its data types nest too deeply");
    data.leaves.push_back({.dtype = u64, .rank = 0, .data = &data});
    open_.push_back(&data);
    for (const types::Constructor& constructor :
         types::definition_of(type)->as<types::Data>()->constructors) {
      const std::vector<CPort> parts = all_inside_data(types::fields_of(type, data.fields.size()));
      const CType* payload = join(Kind::Payload, "", constructor.name, constructor.fields, parts).type;
      data.fields.push_back({constructor.name, payload, 0});
      data.notes.parts.push_back(payload->notes.parts[0]);
    }
    open_.pop_back();
    return &data;
  }

  /// Its tensors, and then its logical shape as a field for each axis.
  CPort quantized(const check::Tuple& tuple, const std::string& name) {
    const auto text_of = [&](size_t field) { return check::to_string(tuple.items[field]); };
    CType type{
        .kind = Kind::Record,
        .notes = {"Quantized", {{}}, text_of(quantized_field::format), text_of(quantized_field::layout)}};
    Operand extent = is_output_ ? result(tuple.items[quantized_field::extent], name + ".shape")
                                : argument(name + ".shape");
    extent.leaf.is_shape = true;
    extent.shape.pop_back();
    CPort port{name};
    for (size_t i = quantized_field::qdata; i < quantized_field::format; ++i) {
      const std::string& field = tuple.record->fields[i];
      if (!std::holds_alternative<check::None>(tuple.items[i].value))
        add_field(type, port, field, make(tuple.items[i], name + "." + field));
    }
    for (size_t axis = 0; axis < extent.shape.size(); ++axis) {
      type.fields.push_back(
          {fmt::format("dim{}", axis), tensor_type({i64, 0}), type.leaves.size(), static_cast<int>(axis)});
      type.notes.parts[0].push_back({"i64"});
    }
    type.leaves.push_back(port.operands.emplace_back(extent).leaf);
    // The numbers in a format of the user's are parameters too, which the code never reads.
    while (!is_output_ && next_slot_ < std::ssize(signature_.slots) &&
           signature_.slots[next_slot_].type.kind == check::Declared::Kind::Constant) {
      ++next_slot_;
    }
    const auto* format = std::get_if<std::string>(&tuple.items[quantized_field::format].value);
    type.key = fmt::format("{}_{}d", format != nullptr ? *format : "quantized", extent.shape.size());
    port.type = interface_.intern(std::move(type));
    return port;
  }

  Interface& interface_;
  const Signature& signature_;
  bool is_output_;
  int next_slot_ = 0;
  std::vector<const CType*> open_;  // The data types whose constructors are being read.
};

bool same_form(const CType& a, const CType& b) {
  if (a.kind >= Kind::Data || b.kind >= Kind::Data) return a.source && b.source && *a.source == *b.source;
  const auto same_field = [](const CField& x, const CField& y) {
    return x.name == y.name && x.type == y.type;
  };
  return a.kind == b.kind && (a.kind == Kind::Record || a.key == b.key) && a.notes == b.notes &&
         std::ranges::equal(a.fields, b.fields, same_field);
}

futhark::TypeDefinition definition_of(const Interface& interface, const CType& type) {
  const auto symbol = [&](std::string_view operation) { return interface.symbol(operation, type); };
  const std::string ctype = fmt::format("struct {}_{} *", interface.prefix, type.name);
  if (type.kind == Kind::Array) {
    return futhark::ArrayType{ctype,
                              std::string(type.leaves[0].dtype.name()),
                              static_cast<int>(type.leaves[0].rank),
                              symbol("new"),
                              symbol("free"),
                              symbol("values"),
                              symbol("shape"),
                              symbol("new_raw"),
                              symbol("values_raw"),
                              symbol("index")};
  }
  futhark::OpaqueType opaque{ctype, symbol("free"), symbol("store"), symbol("restore")};
  opaque.nybble = type.notes;
  if (type.is_recursive) return opaque;
  if (type.kind == Kind::Data) {
    futhark::SumForm& sum = opaque.sum.emplace(futhark::SumForm{symbol("variant")});
    for (const CField& constructor : type.fields) {
      sum.variants.push_back({constructor.name,
                              {},
                              interface.symbol("new", type, constructor.name),
                              interface.symbol("destruct", type, constructor.name)});
      for (const CField& field : constructor.type->fields)
        sum.variants.back().payload.push_back(field.type->key);
    }
    return opaque;
  }
  futhark::RecordForm& record = opaque.record.emplace(futhark::RecordForm{symbol("new")});
  for (const CField& field : type.fields)
    record.fields.push_back({field.name, field.type->key, interface.symbol("project", type, field.name)});
  return opaque;
}

futhark::TrueType true_type(const CPort& port) {
  if (port.type->kind < Kind::Record)
    return {std::string(port.operands[0].leaf.dtype.name()), port.operands[0].shape};
  return {"", port.type->notes.format.empty() ? std::vector<std::string>() : port.operands.back().shape};
}

}  // namespace

void Interface::add(Signature signature) {
  const size_t types_before = types.size();
  try {
    require_identifier(signature.description.name);
    CEntry entry{std::move(signature)};
    PortMaker arguments(*this, entry.signature, /*is_output=*/false);
    for (const Parameter& parameter : entry.signature.parameters)
      entry.inputs.push_back(arguments.make(parameter.stand_in, parameter.name));

    const Known& result = entry.signature.instance.result;
    const Known whole = std::holds_alternative<check::None>(result.value) ? Known{check::Tuple{}} : result;
    const auto* tuple = std::get_if<check::Tuple>(&whole.value);
    const bool spreads = generation == futhark::Generation::Compatible && tuple != nullptr &&
                         !tuple->record && tuple->items.size() > 1;
    PortMaker results(*this, entry.signature, /*is_output=*/true);
    for (const Known& output : spreads ? std::span(tuple->items) : std::span(&whole, 1))
      entry.outputs.push_back(results.make(output, fmt::format("out{}", entry.outputs.size())));
    entries.push_back(std::move(entry));
  } catch (const Unexportable&) {
    while (types.size() > types_before) types.pop_back();
    throw;
  }
}

CType* Interface::intern(CType type) {
  const auto known = std::ranges::find_if(types, [&](const CType& each) { return same_form(each, type); });
  if (known != types.end()) return &*known;
  if (type.kind == Kind::Payload) {
    type.name = fmt::format("payload{}", types.size());
    type.key = "";
  } else if (type.kind >= Kind::Record) {
    const std::string wish = type.key;
    for (int count = 2; futhark::primitive(type.key) || std::ranges::count(types, type.key, &CType::key) > 0;
         ++count)
      type.key = fmt::format("{}_{}", wish, count);
    type.name = "opaque_" + type.key;
  }
  return &types.emplace_back(std::move(type));
}

std::string Interface::symbol(std::string_view operation, const CType& type, std::string_view part) const {
  return fmt::format("{}_{}_{}{}{}", prefix, operation, type.name, part.empty() ? "" : "_", part);
}

futhark::Manifest Interface::manifest() const {
  futhark::Manifest manifest{
      .backend = "c", .version = "nybble " NYBBLE_VERSION, .generation = static_cast<int>(generation)};
  for (const CType& type : types) {
    if (type.has_handle()) manifest.types[type.key] = definition_of(*this, type);
  }
  for (const CEntry& entry : entries) {
    const check::Description& description = entry.signature.description;
    futhark::EntryPoint& point = manifest.entry_points[description.name];
    point.cfun = fmt::format("{}_entry_{}", prefix, description.name);
    point.doc = description.docstring;
    auto& notes =
        point.nybble.emplace(futhark::EntryPoint::Notes{prefix, entry.signature.instance.signature});
    for (const CPort& port : entry.inputs) {
      point.inputs.push_back(
          {port.name, port.type->key, std::ranges::any_of(port.operands, &Operand::is_consumed)});
      notes.inputs.push_back(true_type(port));
    }
    for (const CPort& port : entry.outputs) {
      // Only a data value can share memory with an argument that is not consumed.
      const bool has_data =
          std::ranges::any_of(port.type->leaves, [](const Leaf& leaf) { return leaf.data != nullptr; });
      point.outputs.push_back({"", port.type->key, port.type->has_handle() && !has_data});
      notes.outputs.push_back(true_type(port));
    }
  }
  return manifest;
}

}  // namespace nybble::aot
