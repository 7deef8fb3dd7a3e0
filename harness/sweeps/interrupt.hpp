#pragma once

#include <csignal>
#include <exception>

namespace rnntlab::harness {

struct Interrupted : std::exception {};

/// While one exists, Ctrl-C and SIGTERM only set a flag, so that a sweep can save what it has.
class InterruptGuard {
 public:
  InterruptGuard() : earlier_interrupt_(std::signal(SIGINT, note)), earlier_terminate_(std::signal(SIGTERM, note)) {
    flag_ = 0;
  }
  ~InterruptGuard() {
    std::signal(SIGINT, earlier_interrupt_);
    std::signal(SIGTERM, earlier_terminate_);
    flag_ = 0;
  }
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;

  static void throw_if_interrupted() {
    if (flag_ != 0) throw Interrupted();
  }

 private:
  static void note(int /*signal*/) { flag_ = 1; }

  static inline volatile std::sig_atomic_t flag_ = 0;
  void (*earlier_interrupt_)(int);
  void (*earlier_terminate_)(int);
};

}  // namespace rnntlab::harness
