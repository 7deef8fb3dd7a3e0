/* How a library offers its kernels to `rnntlab --load`, for any operation. A plugin exports one function, and need not
 * link to librnntlab.
 *
 * Zero each struct, set its struct_size to its sizeof, and fill in what applies. Later releases only add fields at the
 * end, and 0 will be their default.
 *
 * Each function gets an rnntlab_call. Read it with rnntlab_find_tensor and rnntlab_find_option. It has every tensor of
 * the layout, except for an optional one, such as "weights" or "statuses", that has no buffer. It has every option of
 * the operation, and gives each size, such as "T", as an option too. */
#pragma once

#include "rnntlab/call.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { RNNTLAB_CPU = 0, RNNTLAB_CUDA = 1 };
enum { RNNTLAB_GRADE_FLOAT32 = 0, RNNTLAB_GRADE_STRICT = 1 };

/* A kernel is given only calls whose features it has, and is held to the properties that it claims. */
enum {
  RNNTLAB_WEIGHTS = 1 << 1,
  RNNTLAB_COSTS_ONLY = 1 << 4, /* Every plugin has this, since it has a forward. */
  RNNTLAB_IN_PLACE = 1 << 6,   /* A gradient may be its input's own buffer. */
  RNNTLAB_INT64_INDICES = 1 << 7,
  RNNTLAB_UNALIGNED_SCORES = 1 << 8, /* Inputs and gradients need not start on a 16-byte boundary. */
  RNNTLAB_CHECKS_INPUTS = 1 << 9,    /* It survives bad lengths, labels and scores, and writes statuses. */
  RNNTLAB_DETERMINISTIC = 1 << 10,
  RNNTLAB_STREAM_ORDERED = 1 << 11, /* All its work goes on the call's stream. */
  RNNTLAB_GRAPH_SAFE = 1 << 12,
  RNNTLAB_FAST_EMIT_SCALES_COST = 1 << 13, /* It reports (1 + lambda) times the cost, as NeMo does. */
  RNNTLAB_STRIDES = 1 << 14,
  /* Padding may hold anything, and a NaN or +inf score harms only its own utterance. CHECKS_INPUTS implies it. */
  RNNTLAB_SURVIVES_HOSTILE_INPUT = 1 << 17,
  RNNTLAB_FLOAT32_PARAMETERS = 1 << 18 /* A weight and a bias may be float32 beside 16-bit states. */
};

typedef struct rnntlab_kernel_v2 {
  size_t struct_size;
  const char* name;
  const char* operation;  /* Such as "rnnt". */
  const char* layout;     /* Null for the operation's first. */
  int32_t device;         /* RNNTLAB_CPU or RNNTLAB_CUDA: where every buffer of its calls lives */
  int32_t grade;          /* RNNTLAB_GRADE_FLOAT32 or RNNTLAB_GRADE_STRICT */
  uint32_t element_types; /* A set: 1 << RNNTLAB_TYPE_F32, ... */
  uint32_t features;      /* A set: RNNTLAB_WEIGHTS | ... */
  /* The options that it takes, such as "blank", or single values of a choice, such as "input=log-probs". The list ends
   * with null. Every other option is left at its default. */
  const char* const* options;
  const void* context; /* Passed to each function below. */

  /* Optional. Null if it takes these shapes and options; otherwise why not. The buffers may be null. */
  const char* (*refuse)(const void* context, const rnntlab_call* call);
  /* Optional. One workspace serves a forward and its backwards. The buffers may be null. */
  size_t (*workspace_bytes)(const void* context, const rnntlab_call* call);
  /* Writes every cost, and leaves in the workspace whatever a backward needs. It gets no weights and no gradient
   * buffers, and a workspace with any contents. Returns null, or what went wrong. */
  const char* (*forward)(const void* context, const rnntlab_call* call);
  /* Writes every element of each gradient that has a buffer, padding included. It may be called more than once for one
   * forward, and after the forwards of other batches. Returns null, or what went wrong. */
  const char* (*backward)(const void* context, const rnntlab_call* call);
} rnntlab_kernel_v2;

typedef struct rnntlab_plugin_v2 {
  size_t struct_size;
  size_t kernel_count;
  const rnntlab_kernel_v2* kernels;
} rnntlab_plugin_v2;

/* The plugin defines this. What it returns must last as long as the library is loaded. */
RNNTLAB_API const rnntlab_plugin_v2* rnntlab_plugin_v2_entry(void);

#ifdef __cplusplus
}
#endif
