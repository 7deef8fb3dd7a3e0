#pragma once

#include "api/transcript_check.hpp"
#include "batch/input_status.hpp"

namespace rnntlab::transcripts {

/// A step for each utterance.
struct FlagFaults {
  core::BatchIndex batch;
  core::Ranges ranges;
  int* flag;

  template <class Lanes>
  RNNTLAB_HOST_DEVICE void operator()(std::int64_t n, const Lanes& lanes) const {
    if (input_status(batch, ranges, batch.utterance(n), lanes) != UtteranceStatus::kOk && lanes.index == 0) *flag = 1;
  }
};

// A build without CUDA does not define these.
Slot* start_on_gpu(FlagFaults step, void* stream);
bool await_flag(const Slot& slot);
void release(Slot& slot);

}  // namespace rnntlab::transcripts
