#include "harness/run/aligning.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "harness/cases/case_call.hpp"
#include "harness/run/watchdog.hpp"

namespace rnntlab::harness {

bool Paths::operator==(const Paths& other) const {
  const auto same_values = [](const auto& a, const auto& b) {
    return std::ranges::equal(a.second, b.second,
                              [](float x, float y) { return x == y || (std::isnan(x) && std::isnan(y)); });
  };
  const auto same_details = [&](const PathDetails& a, const PathDetails& b) {
    return std::ranges::equal(a, b, same_values);
  };
  return frames == other.frames && scores == other.scores && fault == other.fault &&
         std::ranges::equal(details, other.details, same_details);
}

Paths align_placed(const api::Kernel& backend, const Batch& batch, const Placement& placement,
                   const RunOptions& options) {
  Device& device = placement.device();
  api::Call call = placement.call_with(Gradients::kNotAsked);
  if (batch.spec.wildcard.label != Wildcard::kNone) {
    call.set_option("wildcard", batch.spec.wildcard.label);
    call.set_option("wildcard_log_prob", batch.spec.wildcard.log_prob);
  }
  const bool guarded = !options.for_sanitizer;
  std::map<std::string, Buffer> buffers;
  const auto add_buffer = [&](const std::string& name, std::size_t bytes, std::uint8_t byte) {
    const Buffer& buffer = buffers.try_emplace(name, device, name, bytes, guarded).first->second;
    if (guarded) buffer.fill(byte);
    return buffer.data();
  };
  call.workspace_bytes = backend.workspace_bytes(call, api::Pass::kAlign);
  call.workspace = add_buffer("workspace", call.workspace_bytes, kPoisonByte);
  for (const api::TensorInfo& output : call.operation().tensors) {
    if (!api::is_of_alignment(output.role)) continue;
    api::Tensor& tensor = call.tensor(output.name);
    tensor.data = add_buffer(output.name, elements_of(call, output.name) * size_of(tensor.type), kUnwrittenByte);
  }
  {
    const Watchdog watchdog(options.timeout_seconds);
    require(backend.run(call, api::Pass::kAlign));
    device.synchronise();
  }

  Paths paths{{}, buffers.at("path_scores").read<float>(), {}};
  const std::vector<int> all = buffers.at("frames").read<int>();
  const bool packed = is_packed(call);
  auto start = all.begin();
  for (const Lengths lengths : batch.lengths) {
    const auto end = start + (packed ? lengths.labels : batch.spec.columns - 1);
    paths.frames.emplace_back(start, start + lengths.labels);
    if (std::any_of(start + lengths.labels, end, [](int frame) { return frame != -1; }))
      paths.fault = "a frame in the padding is not -1";
    start = end;
  }
  paths.details.resize(batch.lengths.size());
  for (const api::TensorInfo& output : call.operation().tensors) {
    if (output.role != api::Role::kAlignmentDetail) continue;
    const std::vector<std::byte> bytes = buffers.at(output.name).read<std::byte>();
    const api::DataType type = call.tensor(output.name).type;
    const std::int64_t width = elements_of(call, output.name) / batch.utterances();
    for (std::int64_t n = 0; n < batch.utterances(); ++n) {
      std::vector<float>& values = paths.details[n][output.name];
      values.resize(width);
      load_floats(type, bytes.data() + n * width * size_of(type), width, values.data());
    }
  }
  for (const auto& [name, buffer] : buffers) {
    if (buffer.broken_guard()) paths.fault = "wrote outside " + name;
  }
  return paths;
}

}  // namespace rnntlab::harness
