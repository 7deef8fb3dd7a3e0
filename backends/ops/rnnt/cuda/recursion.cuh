#pragma once

#include "lattice/wavefront.cuh"
#include "ops/rnnt/cuda/arc_loaders.cuh"

namespace rnntlab::cuda {

/// The recursion for alpha (toward the end) or beta (toward the start), as a consumer. A Recorder keeps what it wants
/// of each step: `record(i, node, share)`, `end_chunk(ordinal)`, and `finish(last value)`.
template <int kRecursionDirection, class Loader, class Recorder>
class Recursion {
 public:
  static constexpr int kDirection = kRecursionDirection;
  using Value = typename Loader::Value;
  using ArcLoader = Loader;

  struct Job {
    const Utterance& utterance;
    const typename Loader::Source& source;
    const typename Recorder::Target& target;
  };

  struct Memory {
    typename Loader::Memory arcs;
    // Not [[no_unique_address]]: with it, nvcc 13.0 gives this struct one size on the host and another on the device.
    typename Recorder::Memory recorder;
  };

  struct Producer : Loader {
    __device__ Producer(const Job& job, const Lane<kDirection>& lane, Memory& memory)
        : Loader(job.source, job.utterance, lane, memory.arcs) {}
    __device__ void finish() { wait_for_copies<0>(); }  // The next strip reuses the ring.
  };

  __device__ static Value nothing() { return core::zero<Value>(); }

  __device__ Recursion(const Job& job, const Lane<kDirection>& lane, Memory& memory)
      : arcs_(memory.arcs),
        next_rows_(memory.arcs.chunk(0)),
        recorder_(job.target, job.utterance, lane, memory.recorder),
        value_(lane.column == (kDirection > 0 ? 0 : job.utterance.columns - 1) ? core::one<Value>()
                                                                               : core::zero<Value>()) {}

  __device__ __forceinline__ void advance(int ordinal, Link<kDirection, Value>& link) {
    const core::ArcPair<Value>* rows = next_rows_;
    next_rows_ = arcs_.chunk(ordinal + 1);  // Now, so that the next round can start with its loads.
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      const auto arcs = load_whole<core::ArcPair<Value>>(rows + i * kWarpSize);
      const Value by_label = kDirection > 0 ? link.pass(i, value_ * arcs.label) : link.pass(i, value_) * arcs.label;
      const core::Merged<Value> merged = core::merge(value_ * arcs.blank, by_label);
      recorder_.record(i, kDirection > 0 ? value_ : merged.sum, merged.share);
      value_ = merged.sum;
    }
    value_ = core::renormalised(value_);
    recorder_.end_chunk(ordinal);
  }

  __device__ void finish() { recorder_.finish(value_); }

 private:
  typename Loader::Memory& arcs_;
  const core::ArcPair<Value>* next_rows_;
  Recorder recorder_;
  Value value_;
};

/// Keeps what the flow needs: each node's share, and the values at the cut.
template <int kDirection, class Value = Scaled>
class ShareRecorder {
 public:
  struct Target {
    core::Workspace workspace;
    bool keep_shares;
  };
  struct Memory {};

  __device__ ShareRecorder(const Target& target, const Utterance& utterance, const Lane<kDirection>& lane, Memory&)
      : next_(target.workspace.shares_at(utterance, lane.chunk(0), lane.column)),
        stride_(kDirection * utterance.columns),
        at_cut_(target.workspace.template at_cut<Value>(utterance, kDirection > 0)),
        lane_(lane),
        kept_(target.keep_shares && lane.is_live() ? core::chunks_of_columns(utterance, lane.column, lane.column)
                                                   : ChunkRange{0, 0}) {}

  __device__ __forceinline__ void record(int i, Value /*node*/, core::Share share) {
    shares_.at[Lane<kDirection>::slot(i)] = share;
  }

  __device__ __forceinline__ void end_chunk(int ordinal) {
    if (kept_.contains(lane_.chunk(ordinal))) *next_ = shares_;
    next_ += stride_;
  }

  __device__ void finish(Value value) {
    if (lane_.is_live()) at_cut_[lane_.column] = value;
  }

 private:
  PerStep<core::Share> shares_;
  PerStep<core::Share>* next_;
  int stride_;
  Value* at_cut_;
  Lane<kDirection> lane_;
  ChunkRange kept_;
};

template <class ForwardLoader, class BackwardLoader>
struct RecursionsToCut {
  using Alpha = Recursion<kTowardEnd, ForwardLoader, ShareRecorder<kTowardEnd>>;
  using Beta = Recursion<kTowardStart, BackwardLoader, ShareRecorder<kTowardStart>>;
  using Source = typename ForwardLoader::Source;

  __device__ static void run(bool first_half, const Utterance& utterance, const Source& source,
                             const core::Workspace& workspace, bool keep_shares) {
    void* halos = workspace.halos_of(utterance);
    if (first_half) {
      run_wavefront<Alpha>(typename Alpha::Job{utterance, source, {workspace, keep_shares}},
                           DiagonalSchedule{utterance, core::before_cut(utterance)}, halos);
    } else {
      run_wavefront<Beta>(typename Beta::Job{utterance, source, {workspace, keep_shares}},
                          DiagonalSchedule{utterance, core::after_cut(utterance)}, halos);
    }
  }
};

template <class Element, bool kAligned>
using GatheredRecursions = RecursionsToCut<GatheredArcLoader<kTowardEnd, Element, kAligned>,
                                           GatheredArcLoader<kTowardStart, Element, kAligned>>;
using StoredRecursions = RecursionsToCut<StoredArcLoader<kTowardEnd>, StoredArcLoader<kTowardStart>>;

}  // namespace rnntlab::cuda
