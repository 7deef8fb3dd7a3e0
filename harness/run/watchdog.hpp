#pragma once

#include <unistd.h>

namespace rnntlab::harness {

/// Ends the process, by SIGALRM, if its scope outlasts the limit. Nothing gentler stops a kernel that hangs; the
/// parent of a worker reads the signal as "timed out". A limit of 0 means none.
class Watchdog {
 public:
  explicit Watchdog(unsigned seconds) : armed_(seconds > 0) {
    if (armed_) alarm(seconds);
  }
  ~Watchdog() {
    if (armed_) alarm(0);
  }
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

 private:
  bool armed_;
};

}  // namespace rnntlab::harness
