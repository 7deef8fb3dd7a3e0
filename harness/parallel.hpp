#pragma once

#include <cstdint>
#include <exception>

namespace rnntlab::harness {

/// Calls `work(i)` for each i in [0, count), on the OpenMP threads if `worthwhile`. An exception may not leave a
/// parallel region, so one is carried out of it.
template <class Work>
void parallel_for(std::int64_t count, bool worthwhile, const Work& work) {
  std::exception_ptr failure;
#pragma omp parallel for schedule(guided) if (worthwhile && count > 1)
  for (std::int64_t i = 0; i < count; ++i) {
    try {
      work(i);
    } catch (...) {
#pragma omp critical(rnntlab_parallel_for)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace rnntlab::harness
