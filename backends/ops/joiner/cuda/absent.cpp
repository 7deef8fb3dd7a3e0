// Stands in for the CUDA code in a build without it.
#include "ops/joiner/problem.hpp"

namespace rnntlab::joiner::cuda {

core::Count workspace_size(const Problem& /*problem*/) { return 0; }

Status run(const Problem& /*problem*/, Pass /*pass*/) { return {StatusCode::kUnavailable, "built without CUDA"}; }

}  // namespace rnntlab::joiner::cuda
