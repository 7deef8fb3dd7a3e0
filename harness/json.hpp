#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace rnntlab::harness {

using Json = nlohmann::json;

/// Paths and kernels' messages need not be UTF-8, which JSON must be.
inline std::string to_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace rnntlab::harness
