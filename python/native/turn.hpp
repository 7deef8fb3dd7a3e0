#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace rnntlab::python {

/// While it exists, no other thread has a turn with the same buffer. Threads with different buffers never wait for each
/// other. It may block, so the thread must not hold the GIL.
class Turn {
 public:
  explicit Turn(const void* buffer) : buffer_(buffer) {
    std::unique_lock lock(shared().mutex);
    shared().released.wait(lock, [&] { return std::ranges::count(shared().taken, buffer_) == 0; });
    shared().taken.push_back(buffer_);
  }
  ~Turn() {
    const std::lock_guard lock(shared().mutex);
    std::erase(shared().taken, buffer_);
    shared().released.notify_all();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable released;
    std::vector<const void*> taken;
  };

  static Shared& shared() {
    static Shared state;
    return state;
  }

  const void* buffer_;
};

}  // namespace rnntlab::python
