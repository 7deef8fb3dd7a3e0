#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rnntlab::harness {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

/// Trimmed pieces, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);

/// One word to a POSIX shell, whatever it holds.
std::string shell_quoted(std::string_view text);

/// "1.5 GB".
std::string readable_bytes(double bytes);

/// Empty unless all of the text is one number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Also takes "3.0" and "3e2", as programs that have only floats write them.
std::optional<int> parse_whole(std::string_view text);

inline bool is_whole_within(double value, std::int64_t lowest, std::int64_t highest) {
  return value == std::floor(value) && value >= static_cast<double>(lowest) && value <= static_cast<double>(highest);
}

}  // namespace rnntlab::harness
