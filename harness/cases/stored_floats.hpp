#pragma once

#include <cstdint>

#include "api/call.hpp"

// Between floats and the elements of a tensor in memory.
namespace rnntlab::harness {

/// Rows travel as floats, which hold every integer of up to this magnitude.
constexpr std::int64_t kLargestExactInteger = 1 << 24;

void store_floats(api::DataType type, const float* values, std::int64_t count, void* elements);
void load_floats(api::DataType type, const void* elements, std::int64_t count, float* values);
void round_floats(api::DataType type, float* values, std::int64_t count);

}  // namespace rnntlab::harness
