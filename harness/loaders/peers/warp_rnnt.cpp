// The interface of github.com/1ytic/warp-rnnt. Its callers zero the counters and the gradient, so that is done here,
// inside the timed call.
#include <bit>
#include <climits>
#include <stdexcept>

#include "api/arena.hpp"
#include "api/registry.hpp"
#include "harness/cases/batch.hpp"
#include "harness/cases/case_call.hpp"
#include "harness/loaders/peers/peer.hpp"
#include "harness/run/device.hpp"

namespace rnntlab::harness {
namespace {

api::KernelInfo describe_layout(api::KernelInfo info, Layout layout, std::uint32_t features) {
  info.name += "-" + std::string(name_of(layout));
  info.operation = api::find_operation("rnnt");
  info.device = DeviceKind::kCuda;
  info.layouts = {std::string(name_of(layout))};
  info.element_types = {ElementType::kFloat32};
  info.options = {"blank", "input=log-probs", "fastemit_lambda"};
  info.features = kUnalignedScores | features;
  return info;
}

struct Scratch {
  core::Arena arena;
  std::int64_t cells;
  std::int64_t counter_count;
  unsigned* counters;
  float* alphas;
  float* betas;

  Scratch(const api::Call& call, void* memory)
      : arena(memory),
        cells(is_packed(call) ? call.size("packed_cells") : call.size("N") * call.size("T") * call.size("U")),
        counter_count(
            2 * (is_packed(call) ? call.size("packed_labels") + call.size("N") : call.size("N") * call.size("U"))),
        counters(arena.take<unsigned>(counter_count)),
        alphas(arena.take<float>(cells)),
        betas(arena.take<float>(cells)) {}

  void zero_counters_and_gradients(const PeerArguments& p, void* stream) const {
    cuda_device().fill(counters, 0, counter_count * sizeof(unsigned), stream);
    if (p.gradients != nullptr) cuda_device().fill(p.gradients, 0, p.gradient_bytes, stream);
  }
};

class Padded final : public Peer {
  using RunDense = int(void*, unsigned*, float*, float*, const void*, const void*, void*, float*, const void*,
                       const void*, int, int, int, int, int, float);
  using RunGather = int(void*, unsigned*, float*, float*, const void*, void*, float*, const void*, const void*, int,
                        int, int, float);

 public:
  Padded(const Library& library, const api::KernelInfo& base, Layout layout)
      : Peer(describe_layout(base, layout, kStreamOrdered)),
        run_dense_(layout == Layout::kDense ? library.function<RunDense>("run_warp_rnnt") : nullptr),
        run_gather_(layout == Layout::kGather ? library.function<RunGather>("run_warp_rnnt_gather") : nullptr) {}

  std::size_t workspace_bytes(const api::Call& call, api::Pass /*pass*/) const override {
    return Scratch(call, nullptr).arena.bytes();
  }

 private:
  void execute(const api::Call& call, api::Pass /*pass*/) const override {
    const PeerArguments p(call);
    const Scratch s(call, call.workspace);
    s.zero_counters_and_gradients(p, call.stream);
    const int status =
        run_dense_ != nullptr
            ? run_dense_(call.stream, s.counters, s.alphas, s.betas, p.labels, p.scores, p.gradients, p.costs,
                         p.frame_lengths, p.label_lengths, p.utterances, p.frames, p.columns, p.classes, p.blank,
                         p.fastemit_lambda)
            : run_gather_(call.stream, s.counters, s.alphas, s.betas, p.scores, p.gradients, p.costs, p.frame_lengths,
                          p.label_lengths, p.utterances, p.frames, p.columns, p.fastemit_lambda);
    require_zero("rnntStatus_t", status);
  }

  RunDense* run_dense_;
  RunGather* run_gather_;
};

/// Gather, lattice and scatter, as the PyTorch binding chains them. They take no stream, so all of this goes on the
/// default one.
class Compact final : public Peer, public UsesHostLengths {
  using Gather = void(const void*, const void*, const void*, const void*, float*, long*, const unsigned*,
                      const unsigned*, unsigned, unsigned, unsigned, unsigned, unsigned);
  using Run = void(unsigned*, float*, float*, const float*, float*, float*, const void*, const void*, const unsigned*,
                   const unsigned*, unsigned, unsigned, unsigned, float, bool);
  using Scatter = void(const void*, const float*, const long*, const unsigned*, void*, unsigned, unsigned, unsigned,
                       unsigned);

  /// The tables that callers prepare, of N entries each, end to end.
  enum Table { kFirstCells, kFirstLabels, kEndCells, kOnes, kTableCount };

  struct CompactScratch : Scratch {
    float* gathered;
    float* gathered_gradients;
    long* label_classes;
    unsigned* tables;

    CompactScratch(const api::Call& call, void* memory)
        : Scratch(call, memory),
          gathered(arena.take<float>(2 * cells)),
          gathered_gradients(arena.take<float>(2 * cells)),
          label_classes(arena.take<long>(cells)),
          tables(arena.take<unsigned>(kTableCount * call.size("N"))) {}
  };

 public:
  Compact(const Library& library, const api::KernelInfo& base)
      : Peer(describe_layout(base, Layout::kCompact, kWeights | kCostsOnly)),
        gather_(library.function<Gather>("run_gather_for_compact")),
        run_(library.function<Run>("run_warp_rnnt_compact")),
        scatter_(library.function<Scatter>("run_scatter_grad_for_compact")) {}

  std::size_t workspace_bytes(const api::Call& call, api::Pass /*pass*/) const override {
    return CompactScratch(call, nullptr).arena.bytes();
  }

  void remember(const Batch& batch) const override {
    const std::size_t count = batch.lengths.size();
    tables_.assign(kTableCount * count, std::bit_cast<unsigned>(1.0F));
    unsigned cells = 0;
    unsigned labels = 0;
    for (std::size_t n = 0; n < count; ++n) {
      tables_[kFirstCells * count + n] = cells;
      tables_[kFirstLabels * count + n] = labels;
      cells += batch.lengths[n].frames * (batch.lengths[n].labels + 1U);
      labels += batch.lengths[n].labels;
      tables_[kEndCells * count + n] = cells;
    }
  }

 private:
  Status check_limits(const api::Call& call) const override {
    return call.size("packed_cells") <= INT_MAX ? Status{}
                                                : Status{StatusCode::kUnsupported, "counts cells in 32 bits"};
  }

  void execute(const api::Call& call, api::Pass pass) const override {
    const PeerArguments p(call);
    const CompactScratch s(call, call.workspace);
    const auto table = [&](Table which) { return s.tables + std::ptrdiff_t{which} * p.utterances; };
    const bool backward = pass == api::Pass::kBoth;
    cuda_device().upload(s.tables, tables_.data(), tables_.size() * sizeof(unsigned), nullptr);
    s.zero_counters_and_gradients(p, nullptr);
    gather_(p.scores, p.labels, p.frame_lengths, p.label_lengths, s.gathered, s.label_classes, table(kFirstCells),
            table(kFirstLabels), p.utterances, p.frames, p.columns, p.classes, p.blank);
    run_(s.counters, backward ? s.alphas : s.betas, s.betas, s.gathered, backward ? s.gathered_gradients : s.betas,
         p.costs, p.frame_lengths, p.label_lengths, table(kFirstCells), table(kFirstLabels), p.utterances, p.frames,
         p.columns, p.fastemit_lambda, backward);
    if (!backward) return;
    const void* weights = call.tensor("weights").data;
    scatter_(weights != nullptr ? weights : table(kOnes), s.gathered_gradients, s.label_classes, table(kEndCells),
             p.gradients, s.cells, p.utterances, p.classes, p.blank);
  }

  Gather* gather_;
  Run* run_;
  Scatter* scatter_;
  mutable std::vector<unsigned> tables_;
};

}  // namespace

api::Kernels load_warp_rnnt(const Library& library, const api::KernelInfo& base) {
  api::Kernels kernels;
  if (library.has("run_warp_rnnt")) kernels.push_back(std::make_unique<Padded>(library, base, Layout::kDense));
  if (library.has("run_warp_rnnt_gather")) kernels.push_back(std::make_unique<Padded>(library, base, Layout::kGather));
  if (library.has("run_warp_rnnt_compact")) kernels.push_back(std::make_unique<Compact>(library, base));
  return kernels;
}

}  // namespace rnntlab::harness
