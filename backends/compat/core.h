/* The C interface of github.com/1ytic/warp-rnnt, on rnntlab's kernels. Programs written or built against that library
 * work unchanged with libwarp_rnnt.so.
 *
 * Every pointer is device memory on the current device. Scores are float32 log-probs, and U is labels + 1.
 *   counts         Not used. May be null.
 *   alphas, betas  One for each cell; they come back as natural logarithms. Padding is left alone.
 *   grads          Shaped like log_probs. Where rows have V classes only each cell's blank and label are written, so
 *                  the caller zeroes it first.
 *   xn, yn         Each utterance's number of frames and of labels.
 * An utterance with a length or a label out of range gets a NaN cost and no gradient. No call prints, exits or waits
 * for the device. Further scratch memory comes from a stream-ordered pool, which keeps it for the next call.
 * On a GPU without memory pools it comes from cudaMalloc, and a call then waits.
 * A call that fails leaves NaN in the costs; a failed scatter leaves it in the gradient. */
#ifndef RNNT_CORE_H
#define RNNT_CORE_H

#include <cuda_runtime.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* For callers' own launches: ends the program if the last one failed. This library does not use it.
 * A bare block, because existing code writes it with and without a semicolon. */
#define CHECK_KERNEL_STAT(what)                                                   \
  {                                                                               \
    const cudaError_t launch_error = cudaGetLastError();                          \
    if (launch_error != cudaSuccess) {                                            \
      fprintf(stderr, "%s error: %s\n", #what, cudaGetErrorString(launch_error)); \
      exit(-1);                                                                   \
    }                                                                             \
  }

/* Every failure here is RNNT_STATUS_WARP_FAILED, and warp_rnnt_last_error gives its cause. */
typedef enum {
  RNNT_STATUS_SUCCESS = 0,
  RNNT_STATUS_WARP_FAILED = 1,
  RNNT_STATUS_GRADS_BLANK_FAILED = 2,
  RNNT_STATUS_GRADS_LABEL_FAILED = 3,
  RNNT_STATUS_COSTS_FAILED = 4
} rnntStatus_t;

#ifdef __cplusplus
#include <cstddef>
extern "C" {
#endif
#pragma GCC visibility push(default)

/* log_probs (N,T,U,V); labels (N,U-1); alphas and betas (N,T,U); costs (N). */
rnntStatus_t run_warp_rnnt(cudaStream_t stream, unsigned int* counts, float* alphas, float* betas, const int* labels,
                           const float* log_probs, float* grads, float* costs, const int* xn, const int* yn, int N,
                           int T, int U, int V, int blank, float fastemit_lambda);

/* log_probs (N,T,U,2): the blank's, then the label's. */
rnntStatus_t run_warp_rnnt_gather(cudaStream_t stream, unsigned int* counts, float* alphas, float* betas,
                                  const float* log_probs, float* grads, float* costs, const int* xn, const int* yn,
                                  int N, int T, int U, float fastemit_lambda);

/* The three compact functions take no stream, and run on the legacy default one. Utterances are packed: memPref[n] and
 * labelPref[n] count the cells and the labels before utterance n, and T and U bound all their lengths. */

/* From xs (cells,V) and packed labels ys, to gather_xs (cells,2) and each cell's label loc (cells), which is the blank
 * in an utterance's last column. */
void run_gather_for_compact(const float* xs, const int* ys, const unsigned int* xn, const unsigned int* yn,
                            float* gather_xs, long* loc, const unsigned int* memPref, const unsigned int* labelPref,
                            unsigned int N, unsigned int T, unsigned int U, unsigned int V, unsigned int blank);

/* log_probs and grads (cells,2); alphas and betas (cells).
 *
 * The last argument has two names in warp-rnnt, with opposite meanings. Its header says `beta_only`, but its code and
 * its PyTorch binding read it as `required_grad`, and that is what callers rely on. If it is false, or if alphas or
 * grads is null or is betas, only betas and costs are computed, and neither alphas nor grads is touched. */
void run_warp_rnnt_compact(unsigned int* counts, float* alphas, float* betas, const float* log_probs, float* grads,
                           float* costs, const unsigned int* xn, const unsigned int* yn, const unsigned int* memPref,
                           const unsigned int* labelPref, unsigned int N, unsigned int T, unsigned int U,
                           float fastemit_lambda, bool required_grad);

/* From gather_grad (STU,2), times each utterance's grad_cost (N), into the zeroed scatter_grad (STU,V). cum_lens[n]
 * counts the cells up to the end of utterance n. */
void run_scatter_grad_for_compact(const float* grad_cost, const float* gather_grad, const long* loc,
                                  const int* cum_lens, float* scatter_grad, unsigned int STU, unsigned int N,
                                  unsigned int V, unsigned int blank);

/* Why this thread's last call to the functions above failed, or null if it did not. Not in warp-rnnt. */
const char* warp_rnnt_last_error(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
