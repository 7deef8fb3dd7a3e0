#pragma once

#include "api/transcript_check.hpp"
#include "batch/ranges.hpp"

namespace rnntlab::transcripts {

/// A step for each place in each utterance. Place i looks at label i, and at the range of frame i. The rules are those
/// that give the kernels' statuses.
struct FlagFaults {
  IndexArray labels;
  IndexArray frame_lengths;
  IndexArray label_lengths;
  transducer::Ranges ranges;
  std::int64_t fewest_frames;
  std::int64_t frames;
  std::int64_t columns;
  std::int64_t tokens;
  std::int64_t lowest_blank;
  std::int64_t blank;
  int* flag;

  RNNTLAB_HOST_DEVICE std::int64_t places() const { return ranges.width > 0 && frames > columns ? frames : columns; }

  RNNTLAB_HOST_DEVICE void operator()(std::int64_t item) const {
    if (!is_legal(item / places(), item % places())) *flag = 1;
  }

 private:
  RNNTLAB_HOST_DEVICE bool is_legal(std::int64_t n, std::int64_t place) const {
    const std::int64_t own_frames = frame_lengths[n];
    const std::int64_t own_labels = label_lengths[n];
    if (own_frames < fewest_frames || own_frames > frames || own_labels < 0 || own_labels >= columns) return false;
    if (place < own_labels) {
      const std::int64_t label = labels[n * (columns - 1) + place];
      if (label < 0 || label >= tokens || (label >= lowest_blank && label <= blank)) return false;
    }
    return ranges.width == 0 || place >= own_frames || ranges.is_legal(n * frames + place, static_cast<int>(columns));
  }
};

// A build without CUDA does not define these.
Slot* start_on_gpu(FlagFaults step, std::int64_t utterances, void* stream);
bool await_flag(const Slot& slot);
void release(Slot& slot);

}  // namespace rnntlab::transcripts
