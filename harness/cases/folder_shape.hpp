#pragma once

#include <cmath>
#include <filesystem>

#include "harness/cases/input_shape.hpp"

// Finds a case folder's layout, sizes and lengths from the shapes of its files. These throw UsageError.
namespace rnntlab::harness {

inline std::filesystem::path tensor_file(const std::filesystem::path& folder, const std::string& tensor) {
  return folder / (tensor + ".npy");
}

inline bool is_left_out(const std::string& folder, const InputShape& input) {
  return input.is_optional && !std::filesystem::exists(tensor_file(folder, input.name));
}

/// The operation's first layout that has whole rows, and as many axes as each file has.
std::string folder_layout(const CaseSpec& spec);

/// Sets the spec's sizes, and returns the lengths, checked against them.
std::vector<Lengths> read_folder_shape(CaseSpec& spec);

}  // namespace rnntlab::harness
