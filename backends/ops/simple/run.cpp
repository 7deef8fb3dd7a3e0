#include "lattice/general/cpu/device.hpp"
#include "ops/simple/passes.hpp"

namespace rnntlab::simple {

/// A task is one row of one utterance's result. Its columns go in blocks, whose sums fit in the cache.
void multiply(cpu::OnCpu /*device*/, const Problem& problem, const Product& product) {
  constexpr int kBlock = 64;
  const transducer::Problem& lattice = problem.lattice;
  const std::int64_t most_rows = product.rows == Product::Extent::kFrames ? lattice.frames : lattice.columns;
  cpu::for_each_row(lattice.utterances * most_rows, lattice.classes * lattice.columns, [&](std::int64_t task) {
    const Utterance utterance = product.batch.utterance(task / most_rows);
    const int row = static_cast<int>(task % most_rows);
    const int terms = product.size(product.terms, utterance);
    const int columns = row < product.size(product.rows, utterance) ? product.size(product.columns, utterance) : 0;
    for (int first = 0; first < columns; first += kBlock) {
      const int count = std::min(kBlock, columns - first);
      double sums[kBlock] = {};
      for (int k = 0; k < terms; ++k) {
        const double left = product.left.at(utterance.index, row, k);
        if (left == 0 && product.terms != Product::Extent::kClasses) continue;  // Most nodes are unlikely.
        const float* right = &product.right.at(utterance.index, k, first);
        for (int j = 0; j < count; ++j) sums[j] += left * right[std::int64_t{j} * product.right.column_stride];
      }
      for (int j = 0; j < count; ++j) product.result.at(utterance.index, row, first + j) = static_cast<float>(sums[j]);
    }
  });
}

void multiply(cpu::OnCpu device, const Problem& problem, const Product& of_am, const Product& of_lm) {
  if (problem.am_gradient != nullptr) multiply(device, problem, of_am);
  if (problem.lm_gradient != nullptr) multiply(device, problem, of_lm);
}

core::Count workspace_size(DeviceKind /*device*/, const Problem& problem, api::Pass /*pass*/) {
  core::Arena arena(nullptr);
  static_cast<void>(transducer::Lattices(problem.lattice, arena));
  static_cast<void>(Arrays(problem, arena));
  return arena.size();
}

void run_on([[maybe_unused]] DeviceKind device, const Problem& problem, api::Pass pass) {
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) return run_on_gpu(problem, pass);
#endif
  run_pass(cpu::OnCpu{}, problem, pass);
}

}  // namespace rnntlab::simple
