// The same loss as loss.c, as a forward and a backward.
#include <cstdio>
#include <rnntlab/call.hpp>
#include <vector>

int main() {
  const std::vector<float> logits(4);
  const std::int32_t one = 1;
  float cost = 0;
  rnntlab::Call call("cpu-dense");
  call.tensor("scores", RNNTLAB_TYPE_F32, logits.data(), {1, 1, 2, 2})
      .tensor("labels", RNNTLAB_TYPE_I32, &one, {1, 1})
      .tensor("frame_lengths", RNNTLAB_TYPE_I32, &one, {1})
      .tensor("label_lengths", RNNTLAB_TYPE_I32, &one, {1})
      .tensor("costs", RNNTLAB_TYPE_F32, &cost, {1})
      .option("fastemit_lambda", 0.5);

  std::size_t bytes = 0;
  rnntlab::Status status = call.workspace_bytes(bytes);
  std::vector<std::byte> workspace(bytes);
  std::vector<float> gradients(logits.size());
  if (status.ok()) status = call.workspace(workspace.data(), bytes).run(RNNTLAB_PASS_FORWARD);
  if (status.ok()) status = call.gradient("scores", gradients.data()).run(RNNTLAB_PASS_BACKWARD);
  if (!status.ok()) {
    std::fprintf(stderr, "%s\n", status.message.c_str());
    return 1;
  }
  std::printf("cost %.4f, gradients %g %g %g %g\n", cost, gradients[0], gradients[1], gradients[2], gradients[3]);
  return 0;
}
