#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <string_view>

#include "api/call.hpp"
#include "api/names.hpp"

// The pieces that argument checks are made of. Every refusal names the argument, what was expected and what came.
namespace rnntlab::core {

/// Far beyond any memory, and low enough that no size in bytes overflows.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 44;

template <class Value>
Status invalid(std::string_view argument, std::string_view expected, const Value& got) {
  return {StatusCode::kInvalidArgument, fmt::format("{}: expected {}, got {}", argument, expected, got)};
}

inline Status first_failure(std::initializer_list<Status> statuses) {
  const auto* failure = std::find_if(statuses.begin(), statuses.end(), [](const Status& s) { return !s.ok(); });
  return failure == statuses.end() ? Status{} : *failure;
}

inline Status check_range(std::string_view argument, std::int64_t value, std::int64_t lowest, std::int64_t highest) {
  if (value >= lowest && value <= highest) return {};
  return invalid(argument, fmt::format("{} to {}", lowest, highest), value);
}

template <class Enum>
Status check_known(std::string_view argument, Enum value) {
  return check_range(argument, static_cast<std::int64_t>(value), 0, std::ssize(kNames<Enum>) - 1);
}

inline Status check_pointer(std::string_view argument, const void* pointer, std::size_t alignment, bool required) {
  if (pointer == nullptr) return required ? invalid(argument, "a buffer", "null") : Status{};
  if (reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0) return {};
  return invalid(argument, fmt::format("an address that is a multiple of {}", alignment), pointer);
}

inline Status check_workspace(const void* workspace, std::size_t bytes, std::size_t needed) {
  if (bytes < needed) return invalid("workspace_bytes", fmt::format("at least {}", needed), bytes);
  return check_pointer("workspace", workspace, 1, needed > 0);
}

inline Status check_alignment(const Alignment& alignment, bool has_labels) {
  return first_failure({check_pointer("frames", alignment.frames, sizeof(std::int32_t), has_labels),
                        check_pointer("path_scores", alignment.path_scores, sizeof(float), true)});
}

/// The library's edge: inside it failures are exceptions, and outside it they are statuses.
template <class Call>
Status catching(const Call& call) {
  try {
    return call();
  } catch (const api::BadArgument& error) {
    return {StatusCode::kInvalidArgument, error.what()};
  } catch (const api::Refusal& refusal) {
    return {StatusCode::kUnsupported, refusal.what()};
  } catch (const std::exception& error) {
    return {StatusCode::kFailed, error.what()};
  }
}

}  // namespace rnntlab::core
