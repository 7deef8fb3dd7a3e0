#include "ops/rnnt/cuda/phases.hpp"
#include "rows/write_gradients.cuh"

namespace rnntlab::cuda {

void write_gradients(const core::Plan& plan) { write_rows(plan); }

}  // namespace rnntlab::cuda
