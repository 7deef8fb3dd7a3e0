// Gives every backend lengths, labels, ranges and counts that do not fit one another, in buffers of exactly the stated
// sizes. Guards show a stray write here. A stray read shows under AddressSanitizer, or on a GPU under
// compute-sanitizer.
#include <map>
#include <random>

#include "harness/cases/case_call.hpp"
#include "harness/run/buffer.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using Integers = std::vector<std::int64_t>;

struct WildBatch {
  api::Call call;
  std::int64_t tokens;
  std::map<std::string, Integers> indices;
};

WildBatch draw_batch(std::mt19937& random, const api::OperationInfo& operation, const std::string& layout) {
  const auto between = [&](std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % (high - low + 1));
  };
  const auto mostly_between = [&](std::int64_t low, std::int64_t high, int odds) {
    const std::array<std::int64_t, 7> wild{INT64_MIN, -1, 0, high + 1, kMaxExtent, (std::int64_t{1} << 32) + 1,
                                           INT64_MAX};
    return random() % odds == 0 ? wild[random() % wild.size()] : between(low, high);
  };
  WildBatch batch{api::Call(operation, layout), between(2, 5), {}};
  api::Call& call = batch.call;
  const auto set_size = [&](const char* name, std::int64_t size) {
    if (api::index_named(operation.sizes, name) >= 0) call.set_size(name, size);
    return size;
  };
  const std::int64_t utterances = set_size("N", between(1, 6));
  const std::int64_t frames = set_size("T", between(1, 20));
  const std::int64_t columns = set_size("U", between(1, random() % 8 == 0 ? 70 : 5));
  const std::int64_t width =
      set_size("R", between(operation.name == "joiner" ? 0 : 1, std::min<std::int64_t>(columns, 2)));
  set_size("H", between(1, 20));
  if (operation.name == "tdt") call.set_list("durations", {0, 1, 2});
  set_size("V", batch.tokens + (operation.name == "tdt" ? 3 : 0));
  if (call.has_option("input"))
    call.set_choice("input", layout.ends_with("gather") || between(0, 1) == 0 ? "log-probs" : "logits");

  std::int64_t cells = 0;
  std::int64_t labels = 0;
  for (std::int64_t n = 0; n < utterances; ++n) {
    const std::int64_t own_frames = batch.indices["frame_lengths"].emplace_back(mostly_between(1, frames, 12));
    const std::int64_t count = batch.indices["label_lengths"].emplace_back(mostly_between(0, columns - 1, 12));
    const std::int64_t own_labels = std::clamp<std::int64_t>(count, 0, columns);
    cells += std::clamp<std::int64_t>(own_frames, 0, frames + 1) * (own_labels + 1);
    labels += own_labels;
  }
  const auto roughly = [&](std::int64_t count) { return random() % 3 == 0 ? between(0, count + 3) : count; };
  set_size("packed_cells", std::max<std::int64_t>(roughly(cells), 1));
  set_size("packed_labels", roughly(labels));
  batch.indices["labels"].resize(harness::elements_of(call, "labels"));
  for (std::int64_t& label : batch.indices["labels"]) label = mostly_between(1, batch.tokens - 1, 30);
  const bool takes_ranges = operation.name == "pruned" || operation.name == "joiner";
  for (std::int64_t frame = 0; takes_ranges && frame < utterances * frames; ++frame) {
    const std::int64_t start = between(0, columns - width);
    for (std::int64_t j = 0; j < width; ++j)
      batch.indices["ranges"].push_back(mostly_between(start + j, start + j, 100));
  }
  return batch;
}

/// By the rules of docs/conventions.md. An utterance with legal input counts as kOk, whether or not it has a path.
std::vector<int> statuses_by_the_rules(WildBatch batch) {
  const api::Call& call = batch.call;
  const bool is_packed = harness::is_packed(call);
  const Integers& labels = batch.indices["labels"];
  const Integers& ranges = batch.indices["ranges"];
  const auto has_bad_range = [&](std::int64_t n, std::int64_t frames) {
    const std::int64_t width = ranges.empty() ? 0 : call.size("R");
    for (std::int64_t i = n * call.size("T") * width; i < (n * call.size("T") + frames) * width; ++i) {
      if (ranges[i] < 0 || ranges[i] >= call.size("U") || ranges[i] - i % width != ranges[i - i % width]) return true;
    }
    return false;
  };
  std::vector<int> statuses;
  double end_cell = 0;
  std::int64_t end_label = 0;
  for (std::int64_t n = 0; n < call.size("N"); ++n) {
    const std::int64_t frames = batch.indices["frame_lengths"][n];
    const std::int64_t given_count = batch.indices["label_lengths"][n];
    const std::int64_t count = std::clamp<std::int64_t>(given_count, 0, kMaxExtent);
    const std::int64_t first_label = is_packed ? end_label : n * (call.size("U") - 1);
    end_cell += static_cast<double>(std::clamp<std::int64_t>(frames, 0, kMaxExtent) * (count + 1));
    end_label += count;
    const bool fits = !is_packed || (end_cell <= static_cast<double>(call.size("packed_cells")) &&
                                     end_label <= call.size("packed_labels"));
    int status = RNNTLAB_UTTERANCE_OK;
    if (!fits || frames < (call.operation().name.ends_with("ctc") ? 0 : 1) || frames > call.size("T") ||
        given_count < 0 || count >= call.size("U")) {
      status = RNNTLAB_UTTERANCE_BAD_LENGTH;
    } else if (!labels.empty() && std::any_of(labels.begin() + first_label, labels.begin() + first_label + count,
                                              [&](std::int64_t label) { return label < 1 || label >= batch.tokens; })) {
      status = RNNTLAB_UTTERANCE_BAD_LABEL;
    } else if (has_bad_range(n, frames)) {
      status = RNNTLAB_UTTERANCE_BAD_RANGE;
    }
    statuses.push_back(status);
  }
  return statuses;
}

class MemorySafety : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_UNLESS_AVAILABLE(GetParam()); }
  static const api::Kernel& backend() { return *api::find_kernel(GetParam()); }

  /// Runs a loss and an alignment, and returns the loss's statuses.
  std::vector<int> run(const WildBatch& batch, bool guarded) {
    buffers_.clear();
    guarded_ = guarded;
    api::Call call = batch.call;
    for (const api::TensorInfo& info : call.operation().tensors) {
      api::Tensor& tensor = call.tensor(info.name);
      const std::size_t elements = harness::elements_of(call, info.name);
      if (elements == 0 || info.role == api::Role::kWeights) continue;
      if (info.elements == api::Elements::kIndices) {
        tensor = {api::DataType::kInt64, place(batch.indices.at(info.name)).data()};
      } else {
        tensor.data = place(std::vector<float>(elements * size_of(tensor.type) / sizeof(float), -1)).data();
      }
      if (info.gradient != api::Gradient::kNone) tensor.gradient = room(elements * sizeof(float)).data();
    }
    const auto statuses_after = [&](api::Pass pass) {
      const harness::Buffer& statuses = room(sizeof(int) * call.size("N"));
      call.tensor("statuses").data = statuses.data();
      call.workspace_bytes = backend().workspace_bytes(call, pass);
      call.workspace = room(call.workspace_bytes).data();
      EXPECT_EQ(backend().run(call, pass).message, "");
      std::vector<int> read = statuses.read<int>();
      std::ranges::replace(read, int{RNNTLAB_UTTERANCE_NO_PATH}, int{RNNTLAB_UTTERANCE_OK});
      return read;
    };
    std::vector<int> found = statuses_after(call.wants_gradients() ? api::Pass::kBoth : api::Pass::kCosts);
    if (backend().info().has(kAligns)) {
      EXPECT_EQ(statuses_after(api::Pass::kAlign), found);
    }
    for (const harness::Buffer& buffer : buffers_) EXPECT_FALSE(buffer.broken_guard()) << "buffer " << buffer.name();
    return found;
  }

 private:
  const harness::Buffer& room(std::size_t bytes) {
    const harness::Buffer& buffer = buffers_.emplace_back(harness::device_for(backend().info().device),
                                                          std::to_string(buffers_.size()), bytes, guarded_);
    buffer.fill(0x7F);
    return buffer;
  }

  template <class Element>
  const harness::Buffer& place(const std::vector<Element>& values) {
    const harness::Buffer& buffer = room(values.size() * sizeof(Element));
    buffer.write(values);
    return buffer;
  }

  std::list<harness::Buffer> buffers_;
  bool guarded_ = false;
};

TEST_P(MemorySafety, InconsistentInputStaysInsideItsBuffersAndGetsItsStatus) {
  std::mt19937 random(1);
  std::map<int, int> seen;
  for (const std::string& layout : backend().info().layouts) {
    for (int draw = 0; draw < 300 && !HasFailure(); ++draw) {
      SCOPED_TRACE(fmt::format("{} draw {}", layout, draw));
      const WildBatch batch = draw_batch(random, *backend().info().operation, layout);
      const std::vector<int> statuses = run(batch, draw % 2 == 0);
      EXPECT_EQ(statuses, statuses_by_the_rules(batch));
      for (const int status : statuses) ++seen[status];
    }
  }
  EXPECT_GT(seen[RNNTLAB_UTTERANCE_OK], 100);
  EXPECT_GT(seen[RNNTLAB_UTTERANCE_BAD_LENGTH], 100);
}

INSTANTIATE_TEST_SUITE_P(Backends, MemorySafety, testing::ValuesIn(backend_names([](const auto&) { return true; })),
                         test_name);

class PackedLabels : public MemorySafety {};

TEST_P(PackedLabels, ThatRunOutFailEveryLaterUtterance) {
  WildBatch batch{api::Call(*backend().info().operation, "compact"),
                  2,
                  {{"frame_lengths", {1, 1, 1, 1}}, {"label_lengths", {1, 1, 1, 1}}, {"labels", {1}}}};
  for (const auto& [name, size] :
       {std::pair{"N", 4}, {"T", 1}, {"U", 2}, {"V", 2}, {"packed_cells", 8}, {"packed_labels", 1}})
    batch.call.set_size(name, size);
  for (const bool guarded : {true, false}) EXPECT_EQ(run(batch, guarded), (std::vector{0, 3, 3, 3}));
}

INSTANTIATE_TEST_SUITE_P(Backends, PackedLabels, testing::Values("cpu-compact", "cuda-compact"), test_name);

}  // namespace
}  // namespace rnntlab::tests
