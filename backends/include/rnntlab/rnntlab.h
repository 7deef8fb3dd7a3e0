/* What the whole C interface shares: its statuses, its errors and its version. call.h has the call itself. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "rnntlab/export.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  RNNTLAB_OK = 0,
  RNNTLAB_INVALID_ARGUMENT = 1,
  RNNTLAB_UNSUPPORTED = 2,
  RNNTLAB_UNAVAILABLE = 3,
  RNNTLAB_FAILED = 4
};
enum {
  RNNTLAB_UTTERANCE_OK = 0,
  RNNTLAB_UTTERANCE_NO_PATH = 1,
  RNNTLAB_UTTERANCE_BAD_SCORE = 2,
  RNNTLAB_UTTERANCE_BAD_LENGTH = 3,
  RNNTLAB_UTTERANCE_BAD_LABEL = 4,
  RNNTLAB_UTTERANCE_BAD_RANGE = 5
};
RNNTLAB_API const char* rnntlab_version(void);

/* The name of each built-in backend in turn, and null past the last. */
RNNTLAB_API const char* rnntlab_backend_name(size_t index);

/* A few fixed words for a status. */
RNNTLAB_API const char* rnntlab_status_text(int32_t status);

/* Why this thread's last call failed, or "". Valid until its next call. */
RNNTLAB_API const char* rnntlab_last_error(void);

#ifdef __cplusplus
}
#endif
