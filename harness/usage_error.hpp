#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace rnntlab::harness {

/// Bad usage or input. The command line prints the message and exits with status 2.
class UsageError : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit UsageError(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

}  // namespace rnntlab::harness
