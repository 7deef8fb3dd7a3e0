#pragma once

#include "api/refusals.hpp"

namespace rnntlab::api {

/// A caller's struct that starts with its own size. A larger one comes from a later release's header, and means the
/// same to this release if every field that it does not know is 0.
template <class Struct>
const Struct& sized(const Struct& given) {
  constexpr std::size_t kLargest = 4096;
  if (given.struct_size < sizeof(Struct) || given.struct_size > kLargest) {
    throw BadArgument(
        fmt::format("struct_size: expected {} to {}, got {}", sizeof(Struct), kLargest, given.struct_size));
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(&given);
  if (std::any_of(bytes + sizeof(Struct), bytes + given.struct_size, [](unsigned char byte) { return byte != 0; })) {
    throw BadArgument(fmt::format(
        "struct_size: a field past the first {} bytes is set, and this release does not know it", sizeof(Struct)));
  }
  return given;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the C caller's struct.
}

}  // namespace rnntlab::api
