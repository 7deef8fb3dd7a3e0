#include "harness/ops/ctc_stream.hpp"

#include <algorithm>
#include <cmath>

#include "rnntlab/ctc_stream.hpp"

namespace rnntlab::harness {
namespace {

void upload_chunk(Device& device, const Input& scores, std::int64_t n, const ScoreChunk& chunk, void* to) {
  std::vector<float> rows(chunk.rows * chunk.columns);
  for (int i = 0; i < chunk.rows; ++i) {
    scores.source(n, static_cast<int>(chunk.frame_offset) + i, 0, rows.data() + i * chunk.columns);
  }
  std::vector<std::byte> elements(rows.size() * size_of(scores.type));
  store_floats(scores.type, rows.data(), std::ssize(rows), elements.data());
  device.copy(to, elements.data(), elements.size());
}

template <class Element>
std::vector<float> padded(const std::vector<Element>& values, std::int64_t size, float padding) {
  std::vector<float> result(values.begin(), values.end());
  result.resize(size, padding);
  return result;
}

}  // namespace

Paths align_through_stream(const api::Kernel& backend, const Batch& batch, std::int64_t chunk_frames) {
  Device& device = device_for(backend);
  chunk_frames = std::min(chunk_frames, batch.spec.frames);
  const Buffer matrix(device, "chunk", chunk_frames * batch.classes() * size_of(batch.spec.element_type), false);
  const Buffer cost(device, "cost", sizeof(float), false);
  const Buffer score(device, "path_score", sizeof(float), false);
  Paths paths;
  for (std::int64_t n = 0; n < batch.utterances(); ++n) {
    CtcStreamOptions options{backend.info().device, batch.spec.input, batch.lengths[n].frames, batch.labels[n],
                             batch.blank};
    options.wildcard = batch.spec.wildcard;
    const Buffer workspace(device, "workspace", CtcStream::workspace_bytes_with_spans(options), false);
    const Buffer frames(device, "frames", batch.labels[n].size() * sizeof(std::int32_t), false);
    options.workspace = workspace.data();
    options.workspace_bytes = workspace.bytes();
    CtcStream stream;
    require(stream.start_with_spans(options));
    ScoreChunk chunk{matrix.data(), options.device, batch.spec.element_type, 0, batch.classes()};
    while (!chunk.is_final) {
      chunk.frame_offset = chunk.frames_ready();
      chunk.rows = std::min(chunk_frames, options.max_frames - chunk.frame_offset);
      chunk.is_final = chunk.frames_ready() == options.max_frames;
      upload_chunk(device, batch.inputs.front(), n, chunk, matrix.data());
      require(stream.accept(chunk));
    }
    const Buffer ends(device, "ends", frames.bytes(), false);
    const Buffer confidences(device, "confidences", frames.bytes(), false);
    const Buffer path(device, "path", options.max_frames * sizeof(std::int32_t), false);
    const Buffer frame_scores(device, "frame_scores", path.bytes(), false);
    const TokenSpans spans{.ends = reinterpret_cast<std::int32_t*>(ends.data()),
                           .confidences = reinterpret_cast<float*>(confidences.data()),
                           .path = reinterpret_cast<std::int32_t*>(path.data()),
                           .frame_scores = reinterpret_cast<float*>(frame_scores.data())};
    require(stream.finish(reinterpret_cast<float*>(cost.data()),
                          {reinterpret_cast<std::int32_t*>(frames.data()), reinterpret_cast<float*>(score.data())},
                          spans, nullptr));
    paths.details.push_back({{"ends", padded(ends.read<int>(), batch.spec.columns - 1, -1)},
                             {"confidences", padded(confidences.read<float>(), batch.spec.columns - 1, NAN)},
                             {"path", padded(path.read<int>(), batch.spec.frames, -1)},
                             {"frame_scores", padded(frame_scores.read<float>(), batch.spec.frames, NAN)}});
    paths.frames.push_back(frames.read<int>());
    paths.scores.push_back(score.read<float>().front());
  }
  return paths;
}

}  // namespace rnntlab::harness
