#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "harness/checks/stage.hpp"

// How one backend is examined on one case.
//
// The first run is a plain call on ordinary padding. A probe then runs the case again with one thing changed, and is
// blamed for whatever is wrong now and was not wrong in the first run. For example, if the first run has a wrong
// gradient and right costs, a call for costs alone can still fail `costs-only`, but a wrong gradient in place is no
// news. So one failure does not hide the others, and does not come back under every probe's name either.
namespace rnntlab::harness {

struct Probe {
  const char* check;
  const char* condition;  ///< What has changed, as the start of a message.
  /// Whether a deterministic backend must repeat the first run exactly.
  bool same_bits = false;
  Traits traits = 0;  ///< What the change adds to the input.
};

class Examination {
 public:
  using Rerun = std::function<Judgement()>;

  /// Makes the first run. Throws BackendError if the backend refuses or fails it.
  Examination(const api::Kernel& examined, const Oracle& answers, const RunOptions& run_options);

  const api::Kernel& backend;
  const Oracle& oracle;
  const RunOptions& options;
  Stage stage;

  const Conditions& conditions() const { return conditions_; }
  const Judgement& first() const { return first_; }

  /// If the first run was wrong and is right under kinder conditions, blames those, and keeps them for the probes.
  void blame_conditions();

  void probe_determinism();

  /// Does the rerun, from the first run's input, and returns what the probe is to blame for. Faults that are not the
  /// probe's, such as a broken guard, are recorded under their own names. Throws BackendError for a refusal.
  std::optional<Failure> fault_in(const Probe& probe, const Rerun& rerun);

  /// Records the probe's fault. Returns false if the backend refused to be called that way.
  bool require_right(const Probe& probe, const Rerun& rerun);

  /// The same for a property that a correct kernel may lack, which fails only a backend that claims it.
  void measure(const Probe& probe, Feature claim, const Rerun& rerun);

  /// Records a probe's verdict. A pass counts only if the first run left something for the probe to find.
  void record(const char* check, std::optional<Failure> fault);

  void set_property(const std::string& name, bool holds) { properties_[name] = holds; }

  void report(Result& result) const;

 private:
  bool is_news(const Failure& failure) const;

  Conditions conditions_;
  Judgement first_;
  Judgement verdict_;
  bool repeats_ = false;
  std::map<std::string, bool> properties_;
};

/// Reruns that change what lies in the workspace, in the padding, at the scores' address, or in the stream.
void probe_conditions(Examination& exam);

/// Reruns that change how the loss is called.
void probe_calls(Examination& exam);

/// Reruns on hostile input: all of it if `thoroughly`, and otherwise only the case's own padding.
void probe_hostile_padding(Examination& exam, bool thoroughly);
void probe_isolation(Examination& exam);

}  // namespace rnntlab::harness
