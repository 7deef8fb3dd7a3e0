// A run as plain text and as Markdown.
#include <fmt/format.h>

#include <filesystem>

#include "harness/files.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"
#include "reports/charts.hpp"
#include "reports/coverage.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::reports {

std::string as_text(const Run& run, bool every_result) {
  std::string text;
  const auto add = [&](const Table& table) { text += table.rows.empty() ? "" : as_text(table) + "\n"; };
  if (run.kind == "bench") {
    if (run.mode != harness::TimingMode{}) text += fmt::format("The times are {}.\n\n", run.mode.name());
    add(timing_table(run, run.baseline));
    add(phase_table(run));
  } else {
    constexpr std::size_t kMostResultsListed = 24;
    if (every_result || run.results.size() <= kMostResultsListed) add(accuracy_table(run));
    add(outcome_table(run));
    add(card_table(run));
  }
  add(skip_table(run));
  if (run.kind == "verify") add(coverage_table(run));
  for (const std::string& advice : advice_on_inconclusive(run)) text += one_line(advice) + "\n";
  for (const harness::Finding& finding : sorted_findings(run)) {
    text += fmt::format("{}\n  at {}: {}\n  {}\n\n", one_line(finding_heading(run, finding)), finding.shape,
                        one_line(finding.failure.message), one_line(finding.command));
  }
  if (!run.findings.empty() || !unjudged_backends(run).empty() || !run.shortfalls.empty())
    text += one_line(verdict_of(run, !run.complete)) + "\n";
  return text + fmt::format("{}: {}{}\n", run.kind, tally(run), run.complete ? "" : "; interrupted");
}

std::string as_markdown(const Report& report) {
  const Run& run = report.run;
  std::string text = fmt::format("# rnntlab report\n\n**{}** {}.\n\n{}\n\n", escape_markdown(report.verdict()),
                                 tally(run), escape_markdown(machine_line(run)));
  for (const std::string& warning : report.warnings) text += fmt::format("> {}\n\n", escape_markdown(warning));
  for (const harness::Finding& finding : sorted_findings(run)) {
    // The command is an indented block, which nothing inside it can close.
    text += fmt::format("### {}\n\nAt {}: {}\n\n    {}\n\n", escape_markdown(finding_heading(run, finding)),
                        escape_markdown(finding.shape), escape_markdown(finding.failure.message),
                        one_line(finding.command));
  }
  const auto add = [&](const char* title, const Table& table) {
    if (!table.rows.empty()) text += fmt::format("## {}\n\n{}\n", title, as_markdown(table));
  };
  add("Fastest correct backend", fastest_table(run));
  add("Checks", check_matrix(run));
  add("Backends", card_table(run));
  add("Outcomes", outcome_table(run));
  add("Times", timing_table(run, run.baseline));
  add("Phases", phase_table(run));
  add("Skips", skip_table(run));
  add("Not covered", coverage_table(run));
  return text;
}

void write_report(const Report& report, const std::string& path) {
  const std::string extension = harness::extension_of(path);
  if (extension == ".html" || extension == ".htm") return harness::write_text(path, as_html(report));
  if (extension == ".md") return harness::write_text(path, as_markdown(report));
  if (extension == ".csv") return harness::write_text(path, as_csv(flat_table(report.run)));
  if (extension != ".svg") throw harness::UsageError("--out {}: expected a .html, .md, .csv or .svg file", path);
  const std::string chart = race_chart(report.run);
  if (chart.empty())
    throw harness::UsageError("--out {}: a chart needs two backends of one layout timed on one case", path);
  harness::write_text(path, chart);
}

}  // namespace rnntlab::reports
