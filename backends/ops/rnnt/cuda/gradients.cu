#include "ops/rnnt/cuda/phases.hpp"
#include "rows/write_gradients.cuh"

namespace rnntlab::cuda {

void write_log_prob_gradients(const core::Plan& plan) { write_log_prob_rows(plan); }

void write_logit_gradients(const core::Plan& plan) { write_logit_rows(plan); }

}  // namespace rnntlab::cuda
