#pragma once

#include <string>
#include <vector>

namespace rnntlab::cli {

/// `arguments` start with the program's name. Returns the exit status.
int run_command_line(const std::vector<std::string>& arguments);

}  // namespace rnntlab::cli
