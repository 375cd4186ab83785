/// `restore` takes no length, so this checks that the bytes are whole values in Futhark's binary format. It
/// adds zeros, at which a `restore` that expects more values stops. Empty if the bytes are malformed or cut
/// short.
inline std::string padded_for_restore(std::string_view bytes) {
  constexpr std::size_t header = 7;
  for (std::string_view rest = bytes; !rest.empty();) {
    if (rest.size() < header || rest[0] != 'b' || rest[1] != 2) return {};
    const std::size_t rank = static_cast<unsigned char>(rest[2]);
    const std::string_view bits = rest.substr(header - 2, 2);
    std::uint64_t size = bits == "16" ? 2 : bits == "32" ? 4 : bits == "64" ? 8 : 1;
    if (rest.size() < header + 8 * rank) return {};
    bool is_empty = false;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      std::uint64_t extent = 0;
      std::memcpy(&extent, rest.data() + header + 8 * axis, 8);
      is_empty |= extent == 0;
      if (extent != 0 && (__builtin_mul_overflow(size, extent, &size) || size > INT64_MAX)) return {};
    }
    rest.remove_prefix(header + 8 * rank);
    if (!is_empty && size > rest.size()) return {};
    rest.remove_prefix(is_empty ? 0 : size);
  }
  return std::string(bytes).append(std::size_t{1} << 16, '\0');
}
