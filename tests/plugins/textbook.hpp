#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "rnntlab/call.h"
#include "tests/plugins/slips.hpp"

// The textbook float32 losses, each able to make any one of the slips.
namespace rnntlab::tests {

/// A dense float32 call. With a buffer for the gradients it writes those too.
struct TextbookCall {
  std::int64_t utterances = 0;
  std::int64_t frames = 0;
  std::int64_t columns = 0;
  std::int64_t classes = 0;
  std::int64_t blank = 0;
  bool has_logits = true;
  bool norm_by_times = false;
  float fastemit_lambda = 0;
  float clamp = 0;
  const float* scores = nullptr;
  float* gradients = nullptr;
  const int* labels = nullptr;
  const int* frame_lengths = nullptr;
  const int* label_lengths = nullptr;
  const float* weights = nullptr;
  float* costs = nullptr;

  static TextbookCall of(const rnntlab_call* call) {
    const auto number = [&](const char* name) {
      const rnntlab_option* option = rnntlab_find_option(call, name);
      return option == nullptr ? 0 : option->number;
    };
    const auto whole = [&](const char* name) { return static_cast<std::int64_t>(number(name)); };
    const auto data = [&](const char* name) {
      const rnntlab_tensor* tensor = rnntlab_find_tensor(call, name);
      return tensor == nullptr ? nullptr : tensor->data;
    };
    return {whole("N"),
            whole("T"),
            whole("U"),
            whole("V"),
            whole("blank"),
            std::string_view(rnntlab_find_option(call, "input")->choice) == "logits",
            number("norm_by_times") != 0,
            static_cast<float>(number("fastemit_lambda")),
            static_cast<float>(number("clamp")),
            static_cast<float*>(data("scores")),
            static_cast<float*>(rnntlab_find_tensor(call, "scores")->gradient),
            static_cast<int*>(data("labels")),
            static_cast<int*>(data("frame_lengths")),
            static_cast<int*>(data("label_lengths")),
            static_cast<float*>(data("weights")),
            static_cast<float*>(data("costs"))};
  }
};

void run_rnnt(const TextbookCall& call, Slip slip);
void run_ctc(const TextbookCall& call, Slip slip);

inline float log_add(float a, float b) {
  if (a == -INFINITY || b == -INFINITY) return a == -INFINITY ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

inline float log_sum_exp(const float* row, std::int64_t count, bool subtract_maximum = true) {
  const float maximum = subtract_maximum ? *std::max_element(row, row + count) : 0;
  if (maximum == -INFINITY) return 0;
  float sum = 0;
  for (std::int64_t v = 0; v < count; ++v) sum += std::exp(row[v] - maximum);
  return maximum + std::log(sum);
}

}  // namespace rnntlab::tests
