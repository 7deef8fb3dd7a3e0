#include "api/boundary.hpp"

#include "gpu/steps/on_either.hpp"

namespace rnntlab::transcripts {

void run_on(DeviceKind device, const SplitBoundary& step, std::int64_t utterances, void* stream) {
  core::for_each_on(device, utterances, step, stream);
}

}  // namespace rnntlab::transcripts
