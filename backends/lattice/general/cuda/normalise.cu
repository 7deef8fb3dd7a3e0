#include "lattice/general/cuda/device.cuh"
#include "rows/normalise.cuh"

namespace rnntlab::transducer {
namespace {

struct NormaliserKeeper {
  RowIndex batch;
  core::Normaliser* normalisers;
  bool hat;

  __device__ static void begin() { cuda::admit_next_kernel(); }
  __device__ int left_out() const { return hat ? batch.blank() : core::kNoClass; }
  __device__ auto prepare(const Cell& /*cell*/) const {
    return [this](std::int64_t row, const auto* /*logits*/, core::Normaliser normaliser) {
      normalisers[row] = normaliser;
    };
  }
};

}  // namespace

void normalise_tokens(cuda::OnGpu device, const Plan& plan) {
  device.with_element(plan.problem.element_type, [&]<class Element>(Element) {
    cuda::normalise_rows(NormaliserKeeper{plan.batch, plan.workspace.normalisers, plan.shape.hat},
                         static_cast<const Element*>(plan.problem.scores), device.stream);
  });
}

}  // namespace rnntlab::transducer
