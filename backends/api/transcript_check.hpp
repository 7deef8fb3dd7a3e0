#pragma once

#include "api/call.hpp"

// A call's statuses say whether its labels and lengths were legal, but only once its whole forward has run. A front end
// that must raise an error would leave the GPU idle while it waited for them. So it queues this check before the
// forward, and later waits for the check alone.
//
// This is no part of any call. Unlike a call it allocates, a few bytes of pinned memory, and cannot be captured.
namespace rnntlab::transcripts {

struct Slot;

class RNNTLAB_API PendingCheck {
 public:
  /// For a checked call in a dense layout, on that call's stream.
  PendingCheck(DeviceKind device, const api::Call& call);
  ~PendingCheck();
  PendingCheck(const PendingCheck&) = delete;
  PendingCheck& operator=(const PendingCheck&) = delete;

  /// Whether any utterance has a bad length, label or range. Waits until the GPU has run the check.
  bool finds_fault() const;

 private:
  int cpu_flag_ = 0;
  Slot* slot_ = nullptr;  ///< On a GPU.
};

}  // namespace rnntlab::transcripts
