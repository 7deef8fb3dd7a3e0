#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "api/layout.hpp"

namespace rnntlab::cuda {

/// Calls `work` with a value of the device type that stores this element type.
template <class Work>
void with_element(ElementType type, const Work& work) {
  if (type == ElementType::kFloat16) return work(__half{});
  if (type == ElementType::kBFloat16) return work(__nv_bfloat16{});
  return work(float{});
}

}  // namespace rnntlab::cuda
