/* The C interface. problem.hpp and backend.hpp say more about each field and call; the meanings are the same. */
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
enum { RNNTLAB_RNNT = 0, RNNTLAB_CTC = 1 };
enum { RNNTLAB_DENSE = 0, RNNTLAB_GATHER = 1, RNNTLAB_COMPACT = 2, RNNTLAB_PACKED_GATHER = 3 };
enum { RNNTLAB_LOGITS = 0, RNNTLAB_LOG_PROBS = 1 };
enum { RNNTLAB_FLOAT32 = 0, RNNTLAB_FLOAT16 = 1, RNNTLAB_BFLOAT16 = 2 };
enum { RNNTLAB_INT32 = 0, RNNTLAB_INT64 = 1 };

typedef struct rnntlab_indices {
  const void* data;
  int32_t type; /* RNNTLAB_INT32 or RNNTLAB_INT64 */
} rnntlab_indices;

/* Zero it, set struct_size to its sizeof, and fill in what applies: 0 is every field's default. Later releases only
 * add fields at the end. Every pointer but `stream` is device memory for a CUDA backend, and host memory otherwise. */
typedef struct rnntlab_problem {
  size_t struct_size;
  int32_t operation;
  int32_t layout;
  int32_t input;
  int32_t element_type;

  int64_t utterances;    /* N */
  int64_t frames;        /* T */
  int64_t columns;       /* U = labels + 1 */
  int64_t classes;       /* V */
  int64_t packed_cells;  /* packed layouts: rows of scores */
  int64_t packed_labels; /* packed layouts: the sum of the label lengths */
  int64_t utterance_stride;
  int64_t frame_stride;
  int64_t column_stride;

  int64_t blank;
  float fastemit_lambda;
  float clamp;
  int32_t zero_infinity;
  int32_t norm_by_times;

  const void* scores;            /* RNN-T: (N,T,U,V), (N,T,U,2), (packed_cells,V) or (packed_cells,2). CTC: (T,N,V) */
  rnntlab_indices labels;        /* (N,U-1) or (packed_labels); null if there are none */
  rnntlab_indices frame_lengths; /* (N) */
  rnntlab_indices label_lengths; /* (N) */
  const float* weights;          /* (N); null for ones */

  float* costs;      /* (N) */
  void* gradients;   /* like scores; null for costs alone */
  int32_t* statuses; /* (N) of RNNTLAB_UTTERANCE_*; optional */

  void* workspace;
  size_t workspace_bytes;
  void* stream; /* a cudaStream_t */
} rnntlab_problem;

/* Ties a backward call to its forward. */
typedef struct rnntlab_tape rnntlab_tape;

RNNTLAB_API const char* rnntlab_version(void);

/* The name of each built-in RNN-T and CTC backend in turn, and null past the last. call.h reaches the others. */
RNNTLAB_API const char* rnntlab_backend_name(size_t index);

/* These return RNNTLAB_OK or another status. */
RNNTLAB_API int32_t rnntlab_workspace_bytes(const char* backend, const rnntlab_problem* problem, size_t* bytes);
RNNTLAB_API int32_t rnntlab_run(const char* backend, const rnntlab_problem* problem);
RNNTLAB_API int32_t rnntlab_forward(const char* backend, const rnntlab_problem* problem, rnntlab_tape* tape);
RNNTLAB_API int32_t rnntlab_backward(rnntlab_tape* tape, const float* weights, void* gradients, void* stream);

/* Best paths. `frames` is shaped like the labels, and `path_scores` is (N). The problem needs no costs. */
RNNTLAB_API int32_t rnntlab_alignment_workspace_bytes(const char* backend, const rnntlab_problem* problem,
                                                      size_t* bytes);
RNNTLAB_API int32_t rnntlab_align(const char* backend, const rnntlab_problem* problem, int32_t* frames,
                                  float* path_scores);

/* Null if there is no memory. A tape may serve one forward after another. */
RNNTLAB_API rnntlab_tape* rnntlab_tape_create(void);
RNNTLAB_API void rnntlab_tape_destroy(rnntlab_tape* tape);

/* A few fixed words for a status. */
RNNTLAB_API const char* rnntlab_status_text(int32_t status);

/* Why this thread's last call failed, or "". Valid until its next call. */
RNNTLAB_API const char* rnntlab_last_error(void);

#ifdef __cplusplus
}
#endif
