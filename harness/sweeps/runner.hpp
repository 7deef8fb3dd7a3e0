#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/crop.hpp"
#include "harness/results/run.hpp"
#include "harness/sweeps/worker.hpp"

namespace rnntlab::harness {

struct SweepPlan {
  std::vector<CaseSpec> cases;
  std::vector<BackendCard> backends;
  Shard shard;
  std::string out;           ///< If set, the run is saved here every 30 seconds. The caller saves it at the end.
  bool resume = false;       ///< Keeps what `out` already holds of this sweep.
  bool takes_turns = false;  ///< Whether the backends of a case do.
  /// Leaves a pair out altogether, if set and false.
  std::function<bool(const CaseSpec&, const std::string& backend)> wanted;
  std::function<void(std::size_t done, std::size_t total)> on_progress;
};

/// An empty run, with the machine and every backend that the worker has. `code_files` gets the files that their code
/// came from.
Run start_run(Worker& worker, const std::string& kind, std::vector<std::string>* code_files = nullptr);

/// One backend on one case, or on a part of it. A worker's death becomes the result's outcome.
Result run_one(Worker& worker, const CaseSpec& spec, const BackendCard& backend, const std::optional<Crop>& crop,
               Json* benchmark = nullptr);

/// Adds the plan's results to the run. After an interrupt it returns early, and the run is not `complete`.
void run_sweep(Worker& worker, const SweepPlan& plan, Run& run);

/// The command that gives a backend this worker's checks again, on the case that `flags` choose.
std::string repeat_command(const Worker& worker, const std::string& flags, const BackendCard& backend);

}  // namespace rnntlab::harness
