#pragma once

#include <chrono>

namespace rnntlab::harness {

/// The seconds since it was made.
class Elapsed {
 public:
  double operator()() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace rnntlab::harness
