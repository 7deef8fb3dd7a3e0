#include "lattice/general/cpu/device.hpp"
#include "lattice/general/passes.hpp"

namespace rnntlab::transducer {

core::Count workspace_size(DeviceKind /*device*/, const Problem& problem, api::Pass /*pass*/) {
  core::Arena arena(nullptr);
  static_cast<void>(Workspace(problem, Shape(problem.variant), arena));
  return arena.size();
}

void run_on([[maybe_unused]] DeviceKind device, const Problem& problem, api::Pass pass) {
#ifdef RNNTLAB_HAS_CUDA
  if (device == DeviceKind::kCuda) return run_on_gpu(problem, pass);
#endif
  run_pass(cpu::OnCpu{}, problem, pass);
}

}  // namespace rnntlab::transducer
