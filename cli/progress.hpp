#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>

namespace rnntlab::cli {

/// A bar on standard error, which leaves nothing behind. If that is no terminal, it is a line now and then.
class Progress {
 public:
  explicit Progress(std::chrono::seconds between_lines = std::chrono::seconds(30)) : between_lines_(between_lines) {}
  ~Progress() { say(""); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void show(std::size_t done, std::size_t total) {
    if (const auto now = std::chrono::steady_clock::now(); !on_terminal_ && now - last_line_ >= between_lines_) {
      fmt::print(stderr, "rnntlab: {} of {} done\n", done, total);
      last_line_ = now;
    }
    constexpr std::size_t kWidth = 40;
    say(fmt::format("[{:<{}}] {}/{}", std::string(kWidth * done / total, '#'), kWidth, done, total));
  }

  void say(const std::string& line) const {
    if (on_terminal_) std::fprintf(stderr, "\r\x1b[K%s", line.c_str());
  }

 private:
  std::chrono::seconds between_lines_;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point last_line_ = std::chrono::steady_clock::now();
};

}  // namespace rnntlab::cli
