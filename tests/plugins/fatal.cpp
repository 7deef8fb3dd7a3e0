// Kernels that take their process with them, or return an error. Most are correct until T is 3.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "tests/plugins/kernel_table.hpp"
#include "tests/plugins/textbook.hpp"

namespace rnntlab::tests {
namespace {

template <const char* (*kFate)()>
const char* run(const void* /*context*/, const rnntlab_call* call) {
  const TextbookCall p = TextbookCall::of(call);
  run_rnnt(p, Slip::kNone);
  return p.frames == 3 ? kFate() : nullptr;
}

const char* crash() {
  std::signal(SIGSEGV, SIG_DFL);
  std::raise(SIGSEGV);
  return nullptr;
}

const char* hang() {
  while (true) pause();
}

const char* leave() {
  std::fputs("launch failed\n", stderr);
  _exit(0);
}

/// The child stays until the command has ended, and leaves a file if it tires of waiting for that.
const char* fork_and_abort() {
  const pid_t command = getppid();
  if (fork() != 0) std::abort();
  for (int tenths = 0; tenths < 600; ++tenths, usleep(100'000)) {
    if (kill(command, 0) != 0) _exit(0);
  }
  _exit(creat("child-gave-up", S_IRUSR) < 0 ? 1 : 0);
}

/// Two faults, either of which ends a call with an error.
const char* refuse_two_ways(const void* /*context*/, const rnntlab_call* call) {
  const TextbookCall p = TextbookCall::of(call);
  if (p.columns == 1) return "no labels";
  if (p.frames > 4) return "too many frames";
  run_rnnt(p, Slip::kNone);
  return nullptr;
}

/// Looks up every slot of the labels, padding included.
const char* crash_on_wild_labels(const void* /*context*/, const rnntlab_call* call) {
  const TextbookCall p = TextbookCall::of(call);
  for (std::int64_t slot = 0; slot < p.utterances * (p.columns - 1); ++slot) {
    if (p.labels[slot] < 0 || p.labels[slot] >= p.classes) crash();
  }
  run_rnnt(p, Slip::kNone);
  return nullptr;
}

const char* complain() { return "out of luck"; }

/// As a user's Ctrl-C would arrive in the middle of this case.
const char* interrupt() {
  kill(getppid(), SIGINT);
  return hang();
}

const char* interrupt_if_asked() { return std::getenv("RNNTLAB_TEST_INTERRUPT") != nullptr ? interrupt() : nullptr; }

}  // namespace
}  // namespace rnntlab::tests

const rnntlab_plugin_v2* rnntlab_plugin_v2_entry() {
  using namespace rnntlab::tests;
  static const std::array kernels{plain_kernel("crash", run<crash>),
                                  plain_kernel("hang", run<hang>),
                                  plain_kernel("exit", run<leave>),
                                  plain_kernel("error", run<complain>),
                                  plain_kernel("interrupt", run<interrupt_if_asked>),
                                  plain_kernel("fork", run<fork_and_abort>),
                                  plain_kernel("two-errors", refuse_two_ways),
                                  plain_kernel("wild-labels", crash_on_wild_labels)};
  return plugin_of(kernels);
}
