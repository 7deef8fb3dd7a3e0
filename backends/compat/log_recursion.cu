#include "compat/kernels.hpp"
#include "lattice/row_writer.cuh"
#include "ops/rnnt/cuda/recursion.cuh"

namespace rnntlab::compat {
namespace {

using namespace cuda;

template <int kDirection>
class LogRecorder {
 public:
  using Target = float*;
  using Memory = typename RowWriter<kDirection, float>::Memory;

  __device__ LogRecorder(Target logs, const Utterance& utterance, const Lane<kDirection>& lane, Memory& memory)
      : memory_(memory), writer_(utterance, lane, memory, logs) {}

  __device__ __forceinline__ void record(int i, Scaled node, core::Share /*share*/) {
    if (i == 0) flush();  // Here, its waits overlap the steps.
    const float log = (__log2f(node.mantissa) + static_cast<float>(node.exponent)) * (1 / core::kLog2E);
    logs_[i] = core::is_zero(node) ? -INFINITY : log;
  }

  __device__ __forceinline__ void end_chunk(int ordinal) { memory_.put(ordinal, logs_); }

  __device__ void finish(Scaled /*value*/) { flush(); }

 private:
  __device__ __forceinline__ void flush() {
    writer_.flush([](float* cell, float log, bool wanted) { store_if(cell, log, wanted); });
  }

  Memory& memory_;
  RowWriter<kDirection, float> writer_;
  float logs_[kChunkSteps];
};

template <class Consumer>
using WithLogs = Recursion<Consumer::kDirection, typename Consumer::ArcLoader, LogRecorder<Consumer::kDirection>>;

/// The loss needs only half of alpha and half of beta, so whole ones have blocks of their own. Being the longer, they
/// start first.
template <class Recursions>
__global__ void __launch_bounds__(wavefront_threads<typename Recursions::Alpha>(), 1)
    recursion_kernel(core::BatchIndex batch, typename Recursions::Source source, core::Workspace workspace,
                     float* alphas, float* betas) {
  using Alpha = WithLogs<typename Recursions::Alpha>;
  using Beta = WithLogs<typename Recursions::Beta>;
  admit_next_kernel();
  const std::int64_t pair = blockIdx.x / 2;
  const bool is_whole = pair < batch.utterances();
  const bool is_alpha = blockIdx.x % 2 == 0;
  const Utterance utterance = batch.utterance(is_whole ? pair : pair - batch.utterances());
  if (!utterance.has_valid_lengths()) return;
  if (!is_whole) return Recursions::run(is_alpha, utterance, source, workspace, alphas != nullptr);

  void* halos = workspace.halos_of(utterance, is_alpha ? 1 : 2);
  if (!is_alpha) {
    run_wavefront<Beta>(typename Beta::Job{utterance, source, betas},
                        DiagonalSchedule{utterance, core::all_chunks(utterance)}, halos);
  } else if (alphas != nullptr) {
    run_wavefront<Alpha>(typename Alpha::Job{utterance, source, alphas},
                         DiagonalSchedule{utterance, core::all_chunks(utterance)}, halos);
  }
}

template <class Recursions>
void launch_recursion(const core::Plan& plan, const typename Recursions::Source& source, float* alphas, float* betas) {
  const Grid grid =
      spread_wavefront_grid<WithLogs<typename Recursions::Alpha>>(4 * plan.problem.utterances, plan.problem);
  RNNTLAB_CUDA_CHECK(launch(recursion_kernel<Recursions>, grid, stream_of(plan.problem), plan.batch, source,
                            plan.workspace, alphas, betas));
}

}  // namespace

void recurse_with_logs(const core::Plan& plan, float* alphas, float* betas) {
  if (!is_gathered(plan.problem.layout)) return launch_recursion<StoredRecursions>(plan, plan.workspace, alphas, betas);
  const auto* scores = static_cast<const float*>(plan.problem.scores);
  if (misalignment<2>(scores) == 0)
    return launch_recursion<GatheredRecursions<float, true>>(plan, scores, alphas, betas);
  launch_recursion<GatheredRecursions<float, false>>(plan, scores, alphas, betas);
}

}  // namespace rnntlab::compat
