// The files in which people meet expressions: a kernel's metadata, alone or at the end of its assembly.
#include <fmt/core.h>

#include <algorithm>

#include "rocroller/mappings.h"

namespace nybble::rocroller {

using serial::Io;
using serial::Kind;

namespace {

bool is_expression_here(Io& io) {
  if (io.kind() != Kind::Map || !io.has("type")) return false;
  std::string tag;
  io.at("type", [&] {
    if (io.kind() == Kind::String) io.string(tag);
  });
  return std::ranges::count(names_of(Op()), tag.substr(0, tag.find('.'))) > 0;
}

/// The graph's own nodes vary between revisions, so it is searched and not mapped.
void find_expressions(Io& io, const std::string& path, KernelMetadata& kernel) {
  constexpr std::string_view keys[] = {"expression", "condition", "value", "size", "stride"};
  if (io.kind() == Kind::Sequence) {
    io.each_item(0, [&](size_t i) { find_expressions(io, fmt::format("{}[{}]", path, i), kernel); });
  } else if (io.kind() == Kind::Map) {
    io.each_key([&](std::string_view key) {
      const std::string inner = fmt::format("{}{}{}", path, path.empty() ? "" : ".", key);
      if (std::ranges::count(keys, key) > 0 && is_expression_here(io)) {
        mapping(io, kernel.graph_expressions.emplace_back(inner, Expression()).second);
      } else if (io.kind() >= Kind::Sequence) {
        find_expressions(io, inner, kernel);
      }
    });
  }
}

void map_command(Io& io, KernelMetadata& kernel) {
  if (io.kind() != Kind::Null) io.unless_empty("commandArgs", kernel.command_arguments);
}

}  // namespace

static void mapping(Io& io, ArgumentMetadata& argument) {
  io.optional(".name", argument.name);
  io.required(".size", argument.size);
  io.required(".offset", argument.offset);
  io.unless_empty(".expression", argument.expression);
}

static void mapping(Io& io, KernelMetadata& kernel) {
  io.required(".name", kernel.name);
  io.optional(".wavefront_size", kernel.wavefront_size);
  io.unless_empty(".workgroup_size", kernel.workgroup_size);
  io.unless_empty(".workitem_count", kernel.workitem_count);
  io.unless_empty(".dynamic_sharedmemory_bytes", kernel.dynamic_shared_memory);
  io.unless_empty(".args", kernel.arguments);
  if (io.has(".command")) io.at(".command", [&] { map_command(io, kernel); });
  if (io.has(".kernel_graph")) io.at(".kernel_graph", [&] { find_expressions(io, "", kernel); });
}

namespace {

File parse_document(std::string_view bytes, F8Mode mode, const serial::Options& options) {
  File file;
  Io::read(escape_raw_codes(bytes), options, [&](Io& io) {
    io.with(mode, [&] {
      if (io.kind() != Kind::Map) io.fail("this is not an expression, nor a kernel with `.amdgpu_metadata`");
      if (io.has("commandArgs")) return map_command(io, file.emplace<1>(1)[0]);
      if (io.has("amdhsa.kernels") || io.has("amdhsa.version"))
        return io.required("amdhsa.kernels", file.emplace<1>());
      mapping(io, file.emplace<0>());
    });
  });
  return file;
}

/// Where the next line that holds only this directive starts.
size_t find_directive(std::string_view text, std::string_view directive, size_t from) {
  for (size_t at = from; (at = text.find(directive, at)) != std::string_view::npos; at++) {
    const size_t before = at == 0 ? std::string_view::npos : text.find_last_not_of(" \t\xEF\xBB\xBF", at - 1);
    const size_t after = text.find_first_not_of(" \t\r", at + directive.size());
    const bool ends_line = after == std::string_view::npos ||
                           std::string_view("\n;/").find(text[after]) != std::string_view::npos;
    if (ends_line && (before == std::string_view::npos || text[before] == '\n')) return before + 1;
  }
  return std::string_view::npos;
}

}  // namespace

File parse_file(std::string_view bytes, F8Mode mode, const std::string& name) {
  constexpr std::string_view opening = ".amdgpu_metadata", closing = ".end_amdgpu_metadata";
  size_t at = find_directive(bytes, opening, 0);
  if (at == std::string_view::npos) {
    if (bytes.find(".amdgcn_target") != std::string_view::npos) {
      throw FileError(fmt::format("{}: this assembly has no `{}`; is the file truncated?", name, opening));
    }
    return parse_document(bytes, mode, options_for(name));
  }
  std::vector<KernelMetadata> kernels;
  for (size_t counted = 0, line = 1; at != std::string_view::npos; at = find_directive(bytes, opening, at)) {
    const size_t begin = std::min(bytes.find('\n', at), bytes.size());
    line += std::ranges::count(bytes.substr(counted, begin - counted), '\n');
    counted = begin;
    at = find_directive(bytes, closing, begin);
    if (at == std::string_view::npos) {
      throw FileError(
          fmt::format("{}:{}: `{}` has no `{}`; is the file truncated?", name, line, opening, closing));
    }
    File found =
        parse_document(bytes.substr(begin, at - begin), mode, options_for(name, static_cast<int>(line)));
    if (found.index() == 0)
      throw FileError(fmt::format("{}:{}: the metadata has no `amdhsa.kernels`", name, line));
    std::ranges::move(std::get<1>(found), std::back_inserter(kernels));
  }
  return kernels;
}

}  // namespace nybble::rocroller
