// The CPU side of warp-transducer's interface or, with CTC defined, of warp-ctc's, on the textbook kernels. Both export
// get_workspace_size, with different arguments, as the real ones do. With FORK defined it has the name of that function
// from Paddle's fork of warp-transducer, and the option that both it and ESPnet's add.
#include <cstddef>
#include <vector>

#include "tests/plugins/textbook.hpp"

namespace {

using rnntlab::tests::TextbookCall;

constexpr int kExecutionFailed = 3;

TextbookCall describe(const float* scores, float* gradients, const int* label_lengths, const int* frame_lengths,
                      int classes, int utterances, float* costs) {
  TextbookCall call{};
  call.utterances = utterances;
  call.classes = classes;
  call.scores = scores;
  call.gradients = gradients;
  call.label_lengths = label_lengths;
  call.frame_lengths = frame_lengths;
  call.costs = costs;
  return call;
}

}  // namespace

#ifdef CTC

struct Options {
  int on_gpu;
  void* threads_or_stream;
  int blank;
};

extern "C" RNNTLAB_API int get_workspace_size(const int*, const int*, int, int, Options, std::size_t* bytes) {
  *bytes = 16;
  return 0;
}

extern "C" RNNTLAB_API int compute_ctc_loss(const float* scores, float* gradients, const int* labels,
                                            const int* label_lengths, const int* frame_lengths, int classes,
                                            int utterances, float* costs, void* workspace, Options options) {
  if (options.on_gpu != 0 || workspace == nullptr) return kExecutionFailed;
  TextbookCall call = describe(scores, gradients, label_lengths, frame_lengths, classes, utterances, costs);
  call.frames = *std::max_element(frame_lengths, frame_lengths + utterances);
  call.columns = *std::max_element(label_lengths, label_lengths + utterances) + 1;
  call.blank = options.blank;
  std::vector<int> padded(utterances * call.columns);
  for (int n = 0; n < utterances; labels += label_lengths[n++]) {
    std::copy_n(labels, label_lengths[n], padded.begin() + n * (call.columns - 1));
  }
  call.labels = padded.data();
  rnntlab::tests::run_ctc(call, rnntlab::tests::Slip::kNone);
  return 0;
}

#else

struct Options {
  int on_gpu;
  unsigned threads;
  void* stream;
  int blank;
  int frames;
  int columns;
  bool batch_first;
#ifdef FORK
  float fastemit_lambda;
#endif
};

#ifdef FORK
#define get_workspace_size get_rnnt_workspace_size
#endif

extern "C" RNNTLAB_API int get_workspace_size(int, int, int, bool, std::size_t* bytes, std::size_t element_bytes) {
  *bytes = element_bytes;
  return 0;
}

extern "C" RNNTLAB_API int compute_rnnt_loss(const float* scores, float* gradients, const int* labels,
                                             const int* label_lengths, const int* frame_lengths, int classes,
                                             int utterances, float* costs, void* workspace, Options options) {
  if (options.on_gpu != 0 || workspace == nullptr || labels == nullptr || !options.batch_first) return kExecutionFailed;
  TextbookCall call = describe(scores, gradients, label_lengths, frame_lengths, classes, utterances, costs);
  call.has_logits = false;
  call.frames = options.frames;
  call.columns = options.columns;
  call.blank = options.blank;
  call.labels = labels;
#ifdef FORK
  call.fastemit_lambda = options.fastemit_lambda;
#endif
  // Like the real one, it leaves the padding to its caller.
  rnntlab::tests::run_rnnt(call, rnntlab::tests::Slip::kPaddingUnwritten);
  return 0;
}

#endif
