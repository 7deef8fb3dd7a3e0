#pragma once

#include <string>
#include <vector>

#include <array>
#include <string_view>
#include "harness/cases/case_spec.hpp"

namespace rnntlab::harness {

constexpr std::array<std::string_view, 5> kLengthModels{"full", "ragged", "overpadded", "speech", "tight"};

struct Lengths {
  int frames;
  int labels;
};

/// Whether this names a built-in model, and not a file.
bool is_length_model(const std::string& name);

/// Chooses T and U where they are not given, and checks them against a lengths file.
void complete_shape(CaseSpec& spec);

std::vector<Lengths> make_lengths(const CaseSpec& spec);

/// The rows of a CSV file with columns "frames" and "labels". Throws UsageError naming the line it cannot read, or
/// that has too few frames.
std::vector<Lengths> read_lengths_file(const std::string& path, int fewest_frames = 1);

}  // namespace rnntlab::harness
