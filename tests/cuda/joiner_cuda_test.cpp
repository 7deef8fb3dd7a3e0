// What only the CUDA joiner has: graphs, a memory budget, and launches that must fit each GPU.
#include <algorithm>

#include "gpu/device.hpp"
#include "tests/joiner_placement.hpp"

namespace rnntlab::tests::joining {
namespace {

joiner::Problem bfloat16_problem(Shape shape) {
  joiner::Problem problem;
  problem.utterances = shape.utterances;
  problem.frames = shape.frames;
  problem.columns = shape.columns;
  problem.hidden_size = shape.hidden_size;
  problem.classes = shape.classes;
  problem.element_type = ElementType::kBFloat16;
  return problem;
}

TEST(JoinerCuda, TheWorkspaceAndTheGradientsOfRealBatchesFitIn512MiB) {
  for (const Shape shape :
       {Shape{30, 437, 102, 512, 500}, Shape{128, 240, 100, 640, 1025}, Shape{8, 1500, 301, 640, 1024},
        Shape{32, 219, 51, 640, 8192}, Shape{16, 310, 118, 640, 8193}}) {
    const std::size_t inputs = std::size_t{2} * shape.utterances * (shape.frames + shape.columns) * shape.hidden_size;
    const std::size_t parameters = sizeof(float) * shape.classes * (shape.hidden_size + 1);
    EXPECT_LE(joiner::workspace_size(DeviceKind::kCuda, bfloat16_problem(shape), api::Pass::kBoth).value() + inputs +
                  parameters,
              std::size_t{512} << 20U);
  }
}

/// The launches of a forward and a backward on a GPU that is only described. No buffer is touched.
std::vector<cuda::Grid> planned_launches(const cuda::Gpu& gpu, ElementType type, std::int64_t max_chunk_rows) {
  Placement placement(untrained({2, 60, 4, 640, 9}, type), Target::kCpu);
  joiner::Problem problem = placement.problem;
  problem.max_chunk_rows = max_chunk_rows;
  std::vector<std::byte> workspace(joiner::workspace_size(DeviceKind::kCuda, problem, api::Pass::kBoth).value());
  problem.workspace = workspace.data();
  const cuda::DryRun dry_run(gpu);
  joiner::run_on(DeviceKind::kCuda, problem, api::Pass::kBoth);
  return dry_run.launches;
}

TEST(JoinerCuda, EveryLaunchFitsTheSharedMemoryOfEachGpu) {
  for (const auto& [architecture, kilobytes] :
       {std::pair{75, 64}, {80, 99}, {80, 163}, {90, 48}, {90, 99}, {90, 227}}) {
    const cuda::Gpu gpu{architecture, 40, kilobytes << 10, kilobytes << 10};
    for (const ElementType type : {ElementType::kFloat32, ElementType::kFloat16, ElementType::kBFloat16}) {
      const std::vector<cuda::Grid> launches = planned_launches(gpu, type, 128);
      ASSERT_FALSE(launches.empty());
      for (const cuda::Grid& grid : launches) EXPECT_LE(grid.shared_bytes, gpu.dynamic_shared_bytes());
    }
  }
}

TEST(JoinerCuda, TheLaunchesDoNotDependOnTheChunks) {
  const cuda::Gpu gpu{90, 132, 227 << 10, 228 << 10};
  const std::size_t launches = planned_launches(gpu, ElementType::kBFloat16, joiner::kMaxChunkRows).size();
  EXPECT_LE(launches, 36U);
  EXPECT_EQ(planned_launches(gpu, ElementType::kBFloat16, 128).size(), launches);
}

template <class Value>
void repeat(std::vector<Value>& values, int copies) {
  const std::vector<Value> once = values;
  for (int copy = 1; copy < copies; ++copy) values.insert(values.end(), once.begin(), once.end());
}

TEST(JoinerCuda, BatchesPast2To32LogitsAnd65535Utterances) {
  if (const Status status = cuda::device_availability(); !status.ok()) GTEST_SKIP() << status.message;
  for (const auto& [shape, copies] : {std::pair{Shape{1, 64, 32, 16, 8193}, 260}, {Shape{1, 3, 2, 8, 5}, 70000}}) {
    // The reference solves one utterance, and the batch repeats it.
    Case input = untrained(shape, ElementType::kBFloat16);
    Outputs expected = expected_outputs(input);
    input.problem.utterances = copies;
    for (auto* values : {&input.encoder, &input.predictor}) repeat(*values, copies);
    for (auto* values : {&input.labels, &input.frame_lengths, &input.label_lengths}) repeat(*values, copies);
    for (auto* values : {&expected.costs, &expected.encoder, &expected.predictor}) repeat(*values, copies);
    for (double& value : expected.weight) value *= copies;
    for (double& value : expected.bias) value *= copies;
    expect_close(input, outputs_of(input, Target::kCuda), expected);
  }
}

TEST(JoinerCuda, AReplayedGraphDrawsANewMask) {
  if (const Status status = cuda::device_availability(); !status.ok()) GTEST_SKIP() << status.message;
  Case input = trained({3, 40, 10, 16, 14}, ElementType::kBFloat16);
  input.problem.dropout = 0.2F;
  Placement placement(input, Target::kCuda);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  RNNTLAB_CUDA_CHECK(cudaStreamCreate(&stream));
  placement.problem.stream = stream;
  RNNTLAB_CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  placement.run();
  RNNTLAB_CUDA_CHECK(cudaStreamEndCapture(stream, &graph));
  RNNTLAB_CUDA_CHECK(cudaGraphInstantiate(&replay, graph, 0));
  for (const std::uint64_t seed : {5, 6}) {
    input.seed = seed;
    placement.set_seed(seed);
    RNNTLAB_CUDA_CHECK(cudaGraphLaunch(replay, stream));
    EXPECT_TRUE(placement.outputs() == outputs_of(input, Target::kCuda));
  }
  RNNTLAB_CUDA_CHECK(cudaGraphExecDestroy(replay));
  RNNTLAB_CUDA_CHECK(cudaGraphDestroy(graph));
  RNNTLAB_CUDA_CHECK(cudaStreamDestroy(stream));
}

}  // namespace
}  // namespace rnntlab::tests::joining
