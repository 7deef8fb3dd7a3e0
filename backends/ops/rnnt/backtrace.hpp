#pragma once

#include "lattice/alignment_writer.hpp"
#include "lattice/log_score.hpp"
#include "lattice/outputs.hpp"
#include "ops/rnnt/workspace.hpp"

// From a best-path recursion's decisions to an alignment.
namespace rnntlab::core {

/// The frames must already hold -1.
RNNTLAB_HOST_DEVICE void trace_rnnt(const BatchIndex& batch, const Workspace& workspace, std::int64_t n,
                                    const AlignmentWriter& writer) {
  const Utterance utterance = batch.utterance(n);
  const bool bad_label = batch.has_bad_label(utterance);
  int u = utterance.columns - 1;
  const LogScore best = u < 0 ? zero<LogScore>() : workspace.at_cut<LogScore>(utterance, true)[u];
  if (!writer.write_score(n, status_of(utterance, bad_label, best), best)) return;
  // The decision of each step is about the node that it enters.
  for (int step = utterance.frames + u - 1; u > 0; --step) {
    if (!second_won(workspace.shares_at(utterance, step / kChunkSteps, u)->at[step % kChunkSteps])) continue;
    --u;
    writer.out.frames[utterance.first_label() + u] = step - u;
  }
}

}  // namespace rnntlab::core
