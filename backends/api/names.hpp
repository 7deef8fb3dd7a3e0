#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "api/features.hpp"
#include "api/layout.hpp"

// How the enumerations are spelled in messages, flags and files. Stored files depend on these words.
namespace rnntlab {

template <class Enum>
inline constexpr std::array<std::string_view, 0> kNames{};

template <>
inline constexpr std::array<std::string_view, 2> kNames<InputKind>{"logits", "log-probs"};
template <>
inline constexpr std::array<std::string_view, 3> kNames<ElementType>{"f32", "f16", "bf16"};
template <>
inline constexpr std::array<std::string_view, 2> kNames<IndexType>{"int32", "int64"};
template <>
inline constexpr std::array<std::string_view, 4> kNames<Layout>{"dense", "gather", "compact", "packed-gather"};
template <>
inline constexpr std::array<std::string_view, 2> kNames<DeviceKind>{"cpu", "cuda"};
template <>
inline constexpr std::array<std::string_view, 2> kNames<Grade>{"float32", "strict"};
template <>
inline constexpr std::array<std::string_view, 6> kNames<UtteranceStatus>{"ok",         "no path",   "bad score",
                                                                         "bad length", "bad label", "bad range"};

template <class Enum>
constexpr bool is_known(Enum value) {
  return static_cast<std::size_t>(value) < kNames<Enum>.size();
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return is_known(value) ? kNames<Enum>[static_cast<std::size_t>(value)] : "unknown";
}

template <class Enum>
std::optional<Enum> value_named(std::string_view name) {
  const auto* const found = std::find(kNames<Enum>.begin(), kNames<Enum>.end(), name);
  if (found == kNames<Enum>.end()) return std::nullopt;
  return static_cast<Enum>(found - kNames<Enum>.begin());
}

}  // namespace rnntlab
