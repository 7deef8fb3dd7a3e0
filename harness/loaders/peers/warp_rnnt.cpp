// The interface of github.com/1ytic/warp-rnnt. Its callers zero the counters and the gradient, so that is done here,
// inside the timed call.
#include <bit>
#include <climits>
#include <stdexcept>

#include "api/arena.hpp"
#include "harness/cases/batch.hpp"
#include "harness/loaders/peers/peer.hpp"
#include "harness/run/device.hpp"

namespace rnntlab::harness {
namespace {

BackendInfo describe(BackendInfo info, Layout layout, std::uint32_t features) {
  info.name += "-" + std::string(name_of(layout));
  info.device = DeviceKind::kCuda;
  info.layouts = {layout};
  info.inputs = {InputKind::kLogProbs};
  info.element_types = {ElementType::kFloat32};
  info.features = kFastEmit | kUnalignedScores | features;
  return info;
}

struct Scratch {
  core::Arena arena;
  std::int64_t counter_count;
  unsigned* counters;
  float* alphas;
  float* betas;

  Scratch(const Problem& problem, void* memory)
      : arena(memory),
        counter_count(2 * (is_packed(problem.layout) ? problem.packed_labels + problem.utterances
                                                     : problem.utterances * problem.columns)),
        counters(arena.take<unsigned>(counter_count)),
        alphas(arena.take<float>(problem.cells())),
        betas(arena.take<float>(problem.cells())) {}

  void zero_counters_and_gradients(const Problem& problem, void* stream) const {
    cuda_device().fill(counters, 0, counter_count * sizeof(unsigned), stream);
    cuda_device().fill(problem.gradients, 0, problem.cells() * problem.row_width() * sizeof(float), stream);
  }
};

class Padded final : public Adapter {
  using RunDense = int(void*, unsigned*, float*, float*, const void*, const void*, void*, float*, const void*,
                       const void*, int, int, int, int, int, float);
  using RunGather = int(void*, unsigned*, float*, float*, const void*, void*, float*, const void*, const void*, int,
                        int, int, float);

 public:
  Padded(const Library& library, const BackendInfo& base, Layout layout)
      : Adapter(describe(base, layout, kStreamOrdered)),
        run_dense_(layout == Layout::kDense ? library.function<RunDense>("run_warp_rnnt") : nullptr),
        run_gather_(layout == Layout::kGather ? library.function<RunGather>("run_warp_rnnt_gather") : nullptr) {}

  std::size_t workspace_bytes(const Problem& problem) const override { return Scratch(problem, nullptr).arena.bytes(); }

 private:
  void execute(const Problem& p, Pass /*pass*/) const override {
    const Scratch s(p, p.workspace);
    s.zero_counters_and_gradients(p, p.stream);
    const auto n = static_cast<int>(p.utterances);
    const auto t = static_cast<int>(p.frames);
    const auto u = static_cast<int>(p.columns);
    const int status = run_dense_ != nullptr
                           ? run_dense_(p.stream, s.counters, s.alphas, s.betas, p.labels.data, p.scores, p.gradients,
                                        p.costs, p.frame_lengths.data, p.label_lengths.data, n, t, u,
                                        static_cast<int>(p.classes), static_cast<int>(p.blank), p.fastemit_lambda)
                           : run_gather_(p.stream, s.counters, s.alphas, s.betas, p.scores, p.gradients, p.costs,
                                         p.frame_lengths.data, p.label_lengths.data, n, t, u, p.fastemit_lambda);
    require_zero("rnntStatus_t", status);
  }

  RunDense* run_dense_;
  RunGather* run_gather_;
};

/// Gather, lattice and scatter, as the PyTorch binding chains them. They take no stream, so all of this goes on the
/// default one.
class Compact final : public Adapter {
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

    CompactScratch(const Problem& problem, void* memory)
        : Scratch(problem, memory),
          gathered(arena.take<float>(2 * problem.cells())),
          gathered_gradients(arena.take<float>(2 * problem.cells())),
          label_classes(arena.take<long>(problem.cells())),
          tables(arena.take<unsigned>(kTableCount * problem.utterances)) {}
  };

 public:
  Compact(const Library& library, const BackendInfo& base)
      : Adapter(describe(base, Layout::kCompact, kWeights | kCostsOnly)),
        gather_(library.function<Gather>("run_gather_for_compact")),
        run_(library.function<Run>("run_warp_rnnt_compact")),
        scatter_(library.function<Scatter>("run_scatter_grad_for_compact")) {}

  std::size_t workspace_bytes(const Problem& problem) const override {
    return CompactScratch(problem, nullptr).arena.bytes();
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
  Status check_limits(const Problem& problem) const override {
    return problem.cells() <= INT_MAX ? Status{} : Status{StatusCode::kUnsupported, "counts cells in 32 bits"};
  }

  void execute(const Problem& p, Pass pass) const override {
    const CompactScratch s(p, p.workspace);
    const auto table = [&](Table which) { return s.tables + which * p.utterances; };
    const bool backward = pass == Pass::kBoth;
    cuda_device().upload(s.tables, tables_.data(), tables_.size() * sizeof(unsigned), nullptr);
    if (backward) {
      s.zero_counters_and_gradients(p, nullptr);
    } else {
      cuda_device().fill(s.counters, 0, s.counter_count * sizeof(unsigned), nullptr);
    }
    gather_(p.scores, p.labels.data, p.frame_lengths.data, p.label_lengths.data, s.gathered, s.label_classes,
            table(kFirstCells), table(kFirstLabels), p.utterances, p.frames, p.columns, p.classes, p.blank);
    run_(s.counters, backward ? s.alphas : s.betas, s.betas, s.gathered, backward ? s.gathered_gradients : s.betas,
         p.costs, p.frame_lengths.data, p.label_lengths.data, table(kFirstCells), table(kFirstLabels), p.utterances,
         p.frames, p.columns, p.fastemit_lambda, backward);
    if (!backward) return;
    scatter_(p.weights != nullptr ? static_cast<const void*>(p.weights) : table(kOnes), s.gathered_gradients,
             s.label_classes, table(kEndCells), p.gradients, p.cells(), p.utterances, p.classes, p.blank);
  }

  Gather* gather_;
  Run* run_;
  Scatter* scatter_;
  mutable std::vector<unsigned> tables_;
};

}  // namespace

Adapters load_warp_rnnt(const Library& library, const BackendInfo& base) {
  Adapters backends;
  if (library.has("run_warp_rnnt")) backends.push_back(std::make_unique<Padded>(library, base, Layout::kDense));
  if (library.has("run_warp_rnnt_gather")) backends.push_back(std::make_unique<Padded>(library, base, Layout::kGather));
  if (library.has("run_warp_rnnt_compact")) backends.push_back(std::make_unique<Compact>(library, base));
  return backends;
}

}  // namespace rnntlab::harness
