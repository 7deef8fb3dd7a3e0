#pragma once

#include <string>
#include <vector>

#include "harness/results/run.hpp"

namespace rnntlab::reports {

/// Several runs as one, with what a reader must be told about how they fit together.
struct Report {
  harness::Run run;
  std::vector<std::string> warnings;
  bool has_gaps = false;  ///< A shard is missing, or a run stopped early.

  /// What is wrong, or that nothing is.
  std::string verdict() const;
};

/// Where two runs of a kind hold the same backend on the same case, the one that shows more stands: a failure before a
/// pass, and a pass before a skip. Between equals, it is the later one.
Report merge(std::vector<harness::Run> runs);

/// In the format that the path's extension names: .html, .md, .csv or .svg. Throws UsageError.
void write_report(const Report& report, const std::string& path);

std::string as_html(const Report& report);
std::string as_markdown(const Report& report);
/// `earlier` is what the file held. The other shards of this sweep that are in it are kept.
std::string as_junit(const harness::Run& run, const std::string& earlier = "");

/// What a command prints when it ends. `every_result` adds a line for each, which a short run has anyway.
std::string as_text(const harness::Run& run, bool every_result);

}  // namespace rnntlab::reports
