#pragma once

#include "cuda/arc_readers.cuh"
#include "cuda/wavefront.cuh"

namespace rnntlab::cuda {

/// The recursion for alpha (toward the end) or beta (toward the start), as a Walker. A Recorder keeps what it wants of
/// each step: `record(i, node, share)`, `end_chunk(ordinal)`, and `finish(last value)`.
template <int kSweepDirection, class Reader, class Recorder>
class Sweep {
 public:
  static constexpr int kDirection = kSweepDirection;
  using Value = typename Reader::Value;
  using ArcReader = Reader;

  struct Job {
    const Utterance& utterance;
    const typename Reader::Source& source;
    const typename Recorder::Target& target;
  };

  struct Memory {
    typename Reader::Memory reader;
    // Not [[no_unique_address]]: with it, nvcc 13.0 gives this struct one size on the host and another on the device.
    typename Recorder::Memory recorder;
  };

  __device__ static Value nothing() { return core::zero<Value>(); }

  __device__ Sweep(const Job& job, const Lane<kDirection>& lane, Memory& memory)
      : reader_(job.source, job.utterance, lane, memory.reader),
        recorder_(job.target, job.utterance, lane, memory.recorder),
        value_(lane.column == (kDirection > 0 ? 0 : job.utterance.columns - 1) ? core::one<Value>()
                                                                               : core::zero<Value>()) {
    if (lane.chunks.size() == 0) return;
#pragma unroll 1
    for (int ordinal = 0; ordinal < kArcChunksAhead; ++ordinal) fetch(ordinal);
  }

  __device__ __forceinline__ void advance(int ordinal, Link<kDirection, Value>& link) {
    wait_for_copies<kArcChunksAhead - 1>();
    core::ArcPair<Value> arcs[kChunkSteps];
    reader_.read(ordinal, arcs);
    fetch(ordinal + kArcChunksAhead);
#pragma unroll
    for (int i = 0; i < kChunkSteps; ++i) {
      const Value by_label =
          kDirection > 0 ? link.pass(i, value_ * arcs[i].label) : link.pass(i, value_) * arcs[i].label;
      const core::Merged<Value> merged = core::merge(value_ * arcs[i].blank, by_label);
      recorder_.record(i, kDirection > 0 ? value_ : merged.sum, merged.share);
      value_ = merged.sum;
    }
    value_ = core::renormalised(value_);
    recorder_.end_chunk(ordinal);
  }

  __device__ void finish() {
    wait_for_copies<0>();  // The next strip reuses the ring.
    recorder_.finish(value_);
  }

 private:
  __device__ __forceinline__ void fetch(int ordinal) {
    reader_.fetch(ordinal);
    end_copy_group();
  }

  Reader reader_;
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

template <class ForwardReader, class BackwardReader>
struct SweepsToCut {
  using Alpha = Sweep<kTowardEnd, ForwardReader, ShareRecorder<kTowardEnd>>;
  using Beta = Sweep<kTowardStart, BackwardReader, ShareRecorder<kTowardStart>>;
  using Source = typename ForwardReader::Source;

  __device__ static void run(bool first_half, const Utterance& utterance, const Source& source,
                             const core::Workspace& workspace, bool keep_shares) {
    void* edges = workspace.edges_of(utterance);
    if (first_half) {
      walk<Alpha>(typename Alpha::Job{utterance, source, {workspace, keep_shares}},
                  DiagonalSchedule{utterance, core::before_cut(utterance)}, edges);
    } else {
      walk<Beta>(typename Beta::Job{utterance, source, {workspace, keep_shares}},
                 DiagonalSchedule{utterance, core::after_cut(utterance)}, edges);
    }
  }
};

template <class Element, bool kAligned>
using GatheredSweeps =
    SweepsToCut<GatheredArcReader<kTowardEnd, Element, kAligned>, GatheredArcReader<kTowardStart, Element, kAligned>>;
using StoredSweeps = SweepsToCut<StoredArcReader<kTowardEnd>, StoredArcReader<kTowardStart>>;

}  // namespace rnntlab::cuda
