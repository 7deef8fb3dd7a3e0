#pragma once

#include <functional>
#include <utility>

#include "harness/results/result.hpp"

namespace rnntlab::harness {

/// One backend's work on one case. The tasks of a case may take turns, so that a drift in the machine's speed falls on
/// all of them alike.
class Task {
 public:
  virtual ~Task() = default;

  /// Returns whether it wants another.
  virtual bool take_turn() { return false; }

  /// Fills in the result, and may return a Google Benchmark document.
  virtual Json finish(Result& result) = 0;
};

/// It does all its work at the end.
class PlainTask final : public Task {
 public:
  explicit PlainTask(std::function<void(Result&)> work) : work_(std::move(work)) {}

  Json finish(Result& result) override {
    work_(result);
    return {};
  }

 private:
  std::function<void(Result&)> work_;
};

}  // namespace rnntlab::harness
