#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace rnntlab::harness {

using Json = nlohmann::json;

/// Paths and kernels' messages need not be UTF-8, which JSON must be.
inline std::string to_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// Without the library's "[json.exception.out_of_range.403] " in front.
inline std::string message_of(const std::exception& error) {
  const std::string what = error.what();
  return what.starts_with("[json.") ? what.substr(what.find("] ") + 2) : what;
}

}  // namespace rnntlab::harness
