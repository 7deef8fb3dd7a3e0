#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

#include "harness/json.hpp"

namespace rnntlab::harness {

class Service;

class WorkerDied : public std::runtime_error {
 public:
  WorkerDied(std::string how, const std::string& last_words, bool by_watchdog)
      : std::runtime_error(last_words.empty() ? how : how + ", after printing: " + last_words),
        cause(std::move(how)),
        timed_out(by_watchdog) {}

  std::string cause;
  bool timed_out;
};

/// Runs a Service in a forked process, so that no kernel can take the sweep down with it, and starts a fresh one
/// whenever the last has gone. Neither CUDA nor OpenMP survives a fork, so the parent must never have used them.
class Worker {
 public:
  using MakeService = std::function<std::unique_ptr<Service>()>;

  /// If not `isolated`, the service runs in this process. `check_flags` are the flags that decide which checks the
  /// service runs, each with a space before it.
  Worker(MakeService make_service, bool isolated, std::string check_flags = "");
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Throws WorkerDied, Interrupted, or the service's UsageError.
  Json call(const Json& request);

  /// Ends the process, if there is one.
  void retire();

  const std::string& check_flags() const { return check_flags_; }

 private:
  void start();
  [[noreturn]] void serve();
  Json answer(const Json& request);
  std::string receive_reply();
  int reap();
  std::string last_words() const;

  MakeService make_service_;
  bool isolated_;
  std::string check_flags_;
  std::unique_ptr<Service> service_;
  pid_t process_ = 0;
  int socket_ = -1;
  int output_ = -1;  ///< What the process has printed during this call.
};

}  // namespace rnntlab::harness
