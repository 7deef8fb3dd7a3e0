// Kernels that are correct until T is 3, and then take their process with them.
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
const char* run(const void* /*context*/, const rnntlab_problem* problem) {
  run_rnnt(*problem, Slip::kNone);
  return problem->frames == 3 ? kFate() : nullptr;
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

const char* complain() { return "out of luck"; }

/// As a user's Ctrl-C would arrive in the middle of this case.
const char* interrupt() {
  kill(getppid(), SIGINT);
  return hang();
}

const char* interrupt_if_asked() { return std::getenv("RNNTLAB_TEST_INTERRUPT") != nullptr ? interrupt() : nullptr; }

}  // namespace
}  // namespace rnntlab::tests

const rnntlab_plugin* rnntlab_plugin_entry() {
  using namespace rnntlab::tests;
  static const std::array kernels{plain_kernel("crash", run<crash>), plain_kernel("hang", run<hang>),
                                  plain_kernel("exit", run<leave>), plain_kernel("error", run<complain>),
                                  plain_kernel("interrupt", run<interrupt_if_asked>)};
  return plugin_of(kernels);
}
