#include "rnntlab/ctc_stream.hpp"

#include "harness/cases/random.hpp"
#include "harness/checks/path_audit.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

struct Streamed {
  float cost;
  float path_score;
  std::vector<int> frames;

  bool operator==(const Streamed&) const = default;
};

class Stream : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_UNLESS_AVAILABLE(GetParam()); }
  static const api::Kernel& backend() { return *api::find_kernel(GetParam()); }

  const harness::Buffer& buffer(std::size_t bytes) {
    const harness::Buffer& made =
        buffers_.emplace_back(harness::device_for(backend().info().device), "buffer", bytes, true);
    made.fill(0xFF);
    return made;
  }

  /// The whole of utterance 0, in rows with two spare elements of NaN.
  ScoreChunk matrix_of(const harness::Batch& batch) {
    const std::int64_t stride = batch.classes() + 2;
    std::vector<float> scores(batch.spec.frames * stride, NAN);
    for (int t = 0; t < batch.spec.frames; ++t) batch.inputs[0].read_row(0, t, 0, scores.data() + t * stride);
    const harness::Buffer& placed = buffer(scores.size() * sizeof(float));
    placed.write(scores);
    return {
        placed.data(), backend().info().device, ElementType::kFloat32, batch.spec.frames, batch.classes(), stride, 0,
        true};
  }

  void start(const std::vector<int>& labels, int blank, InputKind input, std::int64_t max_frames) {
    CtcStreamOptions options{backend().info().device, input, max_frames, labels, blank};
    options.workspace_bytes = CtcStream::workspace_bytes(options);
    options.workspace = buffer(options.workspace_bytes).data();
    harness::require(stream.start(options));
    label_count_ = labels.size();
  }

  Streamed feed(const ScoreChunk& whole, const std::function<std::int64_t(int)>& size_of_chunk) {
    ScoreChunk chunk = whole;
    chunk.rows = 0;
    for (int index = 0; chunk.frames_ready() < whole.rows; ++index) {
      chunk.frame_offset = chunk.frames_ready();
      chunk.rows = std::min(size_of_chunk(index), whole.rows - chunk.frame_offset);
      chunk.data = whole.row(chunk.frame_offset);
      chunk.is_final = chunk.frames_ready() == whole.rows;
      harness::require(stream.accept(chunk));
    }
    return finish();
  }

  Streamed finish() {
    const harness::Buffer& numbers = buffer(2 * sizeof(float));
    const harness::Buffer& frames = buffer(label_count_ * sizeof(int));
    auto* outputs = reinterpret_cast<float*>(numbers.data());
    harness::require(stream.finish(outputs, {reinterpret_cast<int*>(frames.data()), outputs + 1}, nullptr));
    for (const harness::Buffer& used : buffers_) EXPECT_FALSE(used.broken_guard());
    return {numbers.read<float>()[0], numbers.read<float>()[1], frames.read<int>()};
  }

  CtcStream stream;

 private:
  std::list<harness::Buffer> buffers_;
  std::size_t label_count_ = 0;
};

TEST_P(Stream, GivesTheWholeMatrixsAnswersForAnyChunking) {
  for (const char* settings : {"T=1 U=1", "T=61 U=20 scores=flat", "T=130 U=50 labels=repeated",
                               "T=90 U=9 input=log-probs scores=masked", "T=520 U=440 V=40", "T=4 U=9"}) {
    SCOPED_TRACE(settings);
    const harness::Oracle oracle(batch_of(fmt::format("op=ctc N=1 blank=last {}", settings)));
    const harness::Batch& batch = oracle.batch();
    const ScoreChunk whole = matrix_of(batch);
    const auto streamed = [&](const std::function<std::int64_t(int)>& sizes) {
      start(batch.labels[0], batch.blank, batch.spec.input, batch.spec.frames + 11);
      return feed(whole, sizes);
    };
    const Streamed at_once = streamed([&](int) { return whole.rows; });
    EXPECT_EQ(streamed([](int) { return 1; }), at_once);
    EXPECT_EQ(streamed([](int) { return 8; }), at_once);
    EXPECT_EQ(streamed([](int index) { return harness::Random(index).below(21); }), at_once);
    EXPECT_TRUE(at_once.cost == oracle.cost(0) ||
                std::abs(at_once.cost - oracle.cost(0)) <= oracle.tolerance(0, Grade::kStrict).cost);

    harness::Placement placement(backend(), batch, harness::Room::kInputsAlone);
    placement.upload(batch, harness::Padding::kNan);
    const harness::Paths batched = align_placed(backend(), batch, placement, {});
    EXPECT_EQ(at_once.frames, batched.frames[0]);
    EXPECT_FALSE(audit_paths(oracle, {{at_once.frames}, {at_once.path_score}, {}}));
  }
}

TEST_P(Stream, TakesTwoIdsOfOneColumnForDifferentLabels) {
  const std::vector<int> map{0, 1, 1};
  ScoreChunk whole = matrix_of(batch_with_rows("op=ctc T=2 input=log-probs", {1}, {{-9, -1}, {-9, -2}}));
  whole.column_map = map;
  start({2, 3}, 1, InputKind::kLogProbs, 2);
  const Streamed distinct = feed(whole, [](int) { return 1; });
  EXPECT_NEAR(distinct.cost, 3, 1e-6);
  EXPECT_EQ(distinct.frames, (std::vector{0, 1}));
  start({2, 2}, 1, InputKind::kLogProbs, 2);
  EXPECT_EQ(feed(whole, [](int) { return 1; }), (Streamed{INFINITY, -INFINITY, {-1, -1}}));
}

TEST_P(Stream, WithNoFramesHasOnlyTheEmptyPath) {
  for (const int max_frames : {0, 5}) {
    const auto without_frames = [&](const std::vector<int>& labels) {
      start(labels, 0, InputKind::kLogits, max_frames);
      harness::require(stream.accept({.device = backend().info().device, .is_final = true}));
      return finish();
    };
    EXPECT_EQ(without_frames({}), (Streamed{0, 0, {}}));
    EXPECT_EQ(without_frames({1, 2}), (Streamed{INFINITY, -INFINITY, {-1, -1}}));
  }
}

TEST_P(Stream, RefusesABadChunkWithBothNumbersAndCarriesOn) {
  const harness::Batch batch = batch_of("op=ctc N=1 T=6 U=2 V=4");
  const ScoreChunk whole = matrix_of(batch);
  EXPECT_TRUE(contains(stream.accept(whole).message, "not been started"));
  start({3}, 1, InputKind::kLogits, 6);
  const auto refusal = [&](const std::function<void(ScoreChunk&)>& spoil) {
    ScoreChunk chunk = whole;
    spoil(chunk);
    return stream.accept(chunk).message;
  };
  const std::vector<int> too_high{0, 1, 4};
  const std::vector<int> too_short{0, 1};
  EXPECT_EQ(refusal([](ScoreChunk& c) { c.frame_offset = 2; }),
            "chunk.frame_offset: expected 0, the next frame, got 2");
  EXPECT_EQ(refusal([](ScoreChunk& c) { c.rows = 7; }), "chunk.frames_ready(): expected 0 to 6, got 7");
  EXPECT_EQ(refusal([&](ScoreChunk& c) { c.column_map = too_high; }),
            "chunk.column_map: id 3 maps to column 4, and the matrix has 4");
  EXPECT_EQ(refusal([&](ScoreChunk& c) { c.column_map = too_short; }),
            "chunk: its map has ids 1 to 2, and the utterance has id 3");
  EXPECT_EQ(refusal([](ScoreChunk& c) { c.columns = 3; }),
            "chunk: its columns are ids 0 to 2, and the utterance has id 3");
  EXPECT_TRUE(contains(stream.finish(nullptr, {}, nullptr).message, "a final chunk first"));
  EXPECT_EQ(refusal([](ScoreChunk& c) { c.rows = 2, c.is_final = false; }), "");
  EXPECT_EQ(refusal([](ScoreChunk&) {}), "chunk.frame_offset: expected 2, the next frame, got 0");
  EXPECT_EQ(refusal([](ScoreChunk& c) { c.frame_offset = 2, c.rows = 4; }), "");
  EXPECT_TRUE(contains(refusal([](ScoreChunk&) {}), "none after the final one"));
}

INSTANTIATE_TEST_SUITE_P(, Stream, testing::Values("cpu-ctc", "cuda-ctc"), test_name);

TEST(ScoreChunk, KnowsItsFrames) {
  const std::vector<float> matrix(40);
  const ScoreChunk chunk{matrix.data(), DeviceKind::kCpu, ElementType::kFloat32, 4, 7, 10, 100, true};
  EXPECT_EQ(chunk.frames_ready(), 104);
  EXPECT_EQ(chunk.row(102), matrix.data() + 20);
  EXPECT_EQ(chunk.row(99), nullptr);
  EXPECT_EQ(chunk.row(104), nullptr);
  EXPECT_TRUE(chunk.is_last_frame(103));
  EXPECT_FALSE(chunk.is_last_frame(102));
}

TEST(CtcStream, HoldsAnHourOfAudioInUnderHalfAGigabyte) {
  const std::vector<int> labels(12'000, 1);
  EXPECT_LT(CtcStream::workspace_bytes({DeviceKind::kCuda, InputKind::kLogits, 90'000, labels}), 500'000'000U);
}

}  // namespace
}  // namespace rnntlab::tests
