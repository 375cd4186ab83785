#pragma once

#include <string>
#include <vector>

#include "nybble/futhark_manifest.h"

namespace nybble::futhark {

/// Every function that the manifest names, once each.
std::vector<std::string> symbols_of(const Manifest& manifest);

enum class Hardware : uint8_t { OneCore, Cores, Device, NotNative };
Hardware hardware_of(const Manifest& manifest);

}  // namespace nybble::futhark
