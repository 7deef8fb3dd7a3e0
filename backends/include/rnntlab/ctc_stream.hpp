#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "rnntlab/types.hpp"

namespace rnntlab {

/// Some consecutive frames of one utterance's CTC scores, in a matrix that someone else owns.
struct ScoreChunk {
  const void* data = nullptr;
  DeviceKind device = DeviceKind::kCpu;  ///< Where `data` lives.
  ElementType element_type = ElementType::kFloat32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;    ///< In elements; 0 for `columns`.
  std::int64_t frame_offset = 0;  ///< The frame that row 0 holds.
  bool is_final = false;          ///< No frame follows these.
  /// Optional, in host memory. With a map, label ids start at 1, and id i is scored by column `column_map[i - 1]`.
  /// Ids may share a column, as Kaldi's transition ids share a pdf, and are still different labels.
  std::span<const std::int32_t> column_map = {};

  std::int64_t frames_ready() const { return frame_offset + rows; }
  bool is_last_frame(std::int64_t frame) const { return is_final && frame + 1 == frames_ready(); }
  std::int64_t stride() const { return row_stride == 0 ? columns : row_stride; }

  /// Null for a frame outside the chunk.
  const void* row(std::int64_t frame) const {
    if (frame < frame_offset || frame >= frames_ready()) return nullptr;
    return static_cast<const std::byte*>(data) +
           (frame - frame_offset) * stride() * static_cast<std::int64_t>(size_of(element_type));
  }
};

struct CtcStreamOptions {
  DeviceKind device = DeviceKind::kCpu;
  InputKind input = InputKind::kLogits;  ///< Logits are normalised over the chunk's columns.
  std::int64_t max_frames = 0;
  std::span<const std::int32_t> labels = {};  ///< In host memory; copied at the start.
  std::int32_t blank = 0;                     ///< An id like the labels'.
  void* workspace = nullptr;                  ///< On the device, and untouched by the caller until `finish` has run.
  std::size_t workspace_bytes = 0;
  void* stream = nullptr;
  Wildcard wildcard = {};  ///< With a column map, its label must lie past the map's ids.
};

/// More about a best path than where its labels start. Each is optional, but the others need `ends`. Without a path
/// the integers are -1, and the floats NaN. Later releases only add fields at the end.
struct TokenSpans {
  std::size_t struct_size = sizeof(TokenSpans);
  std::int32_t* ends = nullptr;   ///< For each label, the frame after its last.
  float* confidences = nullptr;   ///< For each label, its mean probability over its frames.
  std::int32_t* path = nullptr;   ///< For each frame, the id of its label or of the blank.
  float* frame_scores = nullptr;  ///< For each frame, the log-probability of that id.
};

/// Scores and aligns one utterance from its chunks, in order, without copying or keeping them. The results do not
/// depend on where the chunks were cut. On a GPU a call only queues work, so a chunk must stay as it is until the
/// stream has passed it. A refused call changes nothing.
class RNNTLAB_API CtcStream {
 public:
  CtcStream();
  ~CtcStream();
  CtcStream(const CtcStream&) = delete;
  CtcStream& operator=(const CtcStream&) = delete;

  /// About a quarter of a byte for each frame and label. 0 if `max_frames` or the labels are out of range.
  static std::size_t workspace_bytes(const CtcStreamOptions& options);

  /// Begins an utterance, and forgets any earlier one.
  Status start(const CtcStreamOptions& options);

  /// The same two, for an utterance whose `finish` will be given TokenSpans. The stream then keeps a float for each
  /// frame and each distinct id, since the path is not known until the end.
  static std::size_t workspace_bytes_with_spans(const CtcStreamOptions& options);
  Status start_with_spans(const CtcStreamOptions& options);

  Status accept(const ScoreChunk& chunk);

  /// After the final chunk. All outputs are on the device: one cost, one path score, a frame for each label, and, if
  /// it is not null, one status.
  Status finish(float* cost, const Alignment& alignment, UtteranceStatus* status);
  Status finish(float* cost, const Alignment& alignment, const TokenSpans& spans, UtteranceStatus* status);

 private:
  Status begin(const CtcStreamOptions& options, bool keeps_scores);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rnntlab
