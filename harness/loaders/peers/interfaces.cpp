#include "harness/loaders/peers/interfaces.hpp"

#include <array>

#include "api/v1/backend_as_kernel.hpp"
#include "harness/loaders/peers/peer.hpp"

namespace rnntlab::harness {
namespace {

struct Interface {
  const char* symbol;
  Adapters (*load)(const Library&, const BackendInfo&);
};

constexpr std::array<Interface, 6> kInterfaces{{{"rnntlab_plugin_entry", load_plugin},
                                                {"run_warp_rnnt", load_warp_rnnt},
                                                {"run_warp_rnnt_gather", load_warp_rnnt},
                                                {"run_warp_rnnt_compact", load_warp_rnnt},
                                                {"compute_rnnt_loss", load_warp_transducer},
                                                {"compute_ctc_loss", load_warp_ctc}}};

class AdapterAsKernel final : public v1::BackendAsKernel, public UsesHostLengths {
 public:
  explicit AdapterAsKernel(std::unique_ptr<Adapter> adapter) : BackendAsKernel(std::move(adapter)) {}

  void remember(const Batch& batch) const override { static_cast<const Adapter&>(backend()).remember(batch); }
};

}  // namespace

api::Kernels load_v1_interface(const Library& library, const std::string& prefix, Grade grade) {
  BackendInfo base;
  base.name = prefix;
  base.grade = grade;
  api::Kernels kernels;
  for (const Interface& interface : kInterfaces) {
    if (!library.has(interface.symbol)) continue;
    for (auto& adapter : interface.load(library, base)) {
      kernels.push_back(std::make_unique<AdapterAsKernel>(std::move(adapter)));
    }
    break;
  }
  return kernels;
}

std::string v1_interface_symbols() {
  std::string symbols;
  for (const Interface& interface : kInterfaces)
    symbols += (symbols.empty() ? "" : ", ") + std::string(interface.symbol);
  return symbols;
}

}  // namespace rnntlab::harness
