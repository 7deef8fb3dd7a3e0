/* One frame, one label and two equally likely classes: the cost is 2 ln 2. */
#include <rnntlab/call.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  float logits[4] = {0};
  int32_t one = 1;
  float cost = 0;
  float gradients[4];

  const size_t size = sizeof(rnntlab_tensor);
  const rnntlab_tensor tensors[] = {
      {size, "scores", RNNTLAB_TYPE_F32, .rank = 4, .shape = {1, 1, 2, 2}, .data = logits, .gradient = gradients},
      {size, "labels", RNNTLAB_TYPE_I32, .rank = 2, .shape = {1, 1}, .data = &one},
      {size, "frame_lengths", RNNTLAB_TYPE_I32, .rank = 1, .shape = {1}, .data = &one},
      {size, "label_lengths", RNNTLAB_TYPE_I32, .rank = 1, .shape = {1}, .data = &one},
      {size, "costs", RNNTLAB_TYPE_F32, .rank = 1, .shape = {1}, .data = &cost}};
  const rnntlab_option lambda = {sizeof(lambda), "fastemit_lambda", .number = 0.5};
  rnntlab_call call = {sizeof(call), .tensors = tensors, .tensor_count = 5, .options = &lambda, .option_count = 1};

  int32_t status = rnntlab_call_workspace_bytes("cpu-dense", &call, RNNTLAB_PASS_WHOLE, &call.workspace_bytes);
  if (status == RNNTLAB_OK) {
    call.workspace = malloc(call.workspace_bytes);
    status = rnntlab_call_run("cpu-dense", &call, RNNTLAB_PASS_WHOLE);
    free(call.workspace);
  }
  if (status != RNNTLAB_OK) {
    fprintf(stderr, "%s: %s\n", rnntlab_status_text(status), rnntlab_last_error());
    return 1;
  }
  printf("cost %.4f, gradients %g %g %g %g\n", cost, gradients[0], gradients[1], gradients[2], gradients[3]);
  return 0;
}
