// The report as one page, with no script and nothing to fetch.
#include <fmt/format.h>

#include "reports/charts.hpp"
#include "reports/coverage.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"
#include "reports/svg.hpp"

namespace rnntlab::reports {
namespace {

constexpr std::size_t kRowsShownAtFirst = 24;

constexpr const char* kHead = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>rnntlab report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1200px; margin: auto; padding: 16px; }
h1, h3, p, summary { overflow-wrap: anywhere; }
h1 { font-size: 24px; margin: 8px 0; }
h2 { font-size: 18px; margin: 28px 0 8px; border-bottom: 1px solid #ddd; }
h3 { font-size: 15px; margin: 0; }
.good { color: #007a58; }
.bad { color: #b2182b; font-weight: 600; }
.near { color: #9a5b00; font-weight: 600; }
.note { color: #555; margin: 4px 0; }
.warning, .finding { border-left: 4px solid #e69f00; background: #fafafa; padding: 8px 12px; margin: 8px 0; }
.finding.wrong { border-color: #b2182b; }
.finding.tolerated { border-color: #999; }
.finding svg { max-width: 480px; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #eee; padding: 6px 8px; margin: 6px 0; user-select: all; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 10px; white-space: nowrap; border-bottom: 1px solid #eee; }
.l { text-align: left; }
.r { text-align: right; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); gap: 16px; align-items: start; }
svg { width: 100%; display: block; }
summary { cursor: pointer; color: #0072b2; margin: 6px 0; }
</style>
</head>
<body>
)";

constexpr const char* kKindsNote =
    "<p class=\"note\">Ordinary input is what training gives a loss every day. Corner input is legal but rare, such as "
    "an "
    "empty transcript. Hostile input holds NaN or wild labels. An imprecise result is within a few times its bound. "
    "A tolerated failure does not fail the run.</p>\n";

std::string folded(const std::string& summary, const std::string& body) {
  return fmt::format("<details><summary>{}</summary>\n{}</details>\n", summary, body);
}

std::string shortened(const Table& table) {
  if (table.rows.empty()) return "";
  if (table.rows.size() <= kRowsShownAtFirst) return as_html(table);
  const auto cut = table.rows.begin() + kRowsShownAtFirst;
  return as_html(Table{table.headings, {table.rows.begin(), cut}}) +
         folded(fmt::format("{} more rows", table.rows.size() - kRowsShownAtFirst),
                as_html(Table{table.headings, {cut, table.rows.end()}}));
}

std::string section(const char* title, const char* note, const std::string& body) {
  return body.empty() ? "" : fmt::format("<h2>{}</h2>\n<p class=\"note\">{}</p>\n{}", title, note, body);
}

std::string side_by_side(const std::vector<std::string>& charts) {
  std::string body;
  for (const std::string& chart : charts) body += chart;
  return body.empty() ? "" : "<div class=\"charts\">\n" + body + "</div>\n";
}

std::string findings(const Run& run) {
  constexpr std::size_t kShownAtFirst = 6;
  std::string shown;
  std::string rest;
  const std::vector<harness::Finding> sorted = sorted_findings(run);
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    const harness::Finding& finding = sorted[i];
    (i < kShownAtFirst ? shown : rest) +=
        fmt::format("<div class=\"finding {}\"><h3>{}</h3>\n<p class=\"note\">At {}: {}</p>\n<pre>{}</pre>\n{}</div>\n",
                    gravity_name(gravity_of(run, finding.backend, finding.failure)),
                    escape_html(finding_heading(run, finding)), escape_html(finding.shape),
                    escape_html(finding.failure.message), escape_html(finding.command), heat_map(finding.error_map));
  }
  return rest.empty() ? shown
                      : shown + folded(fmt::format("{} more findings", run.findings.size() - kShownAtFirst), rest);
}

const char* verdict_class(const Report& report) {
  if (has_failed(report.run)) return "bad";
  return report.has_gaps || !has_any_verdict(report.run) ? "near" : "good";
}

}  // namespace

std::string as_html(const Report& report) {
  const Run& run = report.run;
  std::string page = kHead;
  page += fmt::format(
      "<h1 class=\"{}\">{}</h1>\n<p class=\"note\">{}.<br>{}; {}<br>A case is named by its sizes, as N x T x U x "
      "V.</p>\n",
      verdict_class(report), escape_html(report.verdict()), tally(run), escape_html(machine_line(run)),
      escape_html(run.date));
  for (const std::string& warning : report.warnings) page += "<p class=\"warning\">" + escape_html(warning) + "</p>\n";
  if (!run.findings.empty()) page += kKindsNote;
  page += findings(run);
  page += section("Fastest correct backend", "Among backends that take and give the same tensors.",
                  shortened(fastest_table(run)));
  page += section("Checks", "The number of cases that failed each check or, if none did, that passed it.",
                  as_html(check_matrix(run)));
  page += section("Backends", "A property that a correct kernel may lack fails only a backend that claims it.",
                  shortened(card_table(run)) + "<br>" + shortened(outcome_table(run)));
  page += section("Scaling",
                  "The floor is the time that a plain copy takes for the bytes that must move. Error bars span the "
                  "middle half of the samples.",
                  side_by_side(scaling_charts(run)));
  page +=
      section("Time, memory and error",
              "Gradient errors are absolute, against float64. A time's error bar spans the middle half of its samples.",
              side_by_side({race_chart(run), phase_chart(run), memory_chart(run), error_chart(run)}));
  page += section("Times",
                  "The spread is the interquartile range, and = marks a rank shared because spreads overlap. A ? marks "
                  "a case too long for its grade to judge.",
                  shortened(timing_table(run, run.baseline)));
  page += section("Phases", "In brackets, the share of the copy's bandwidth.", shortened(phase_table(run)));
  page += section("Every result", "A check passes while the error over its bound is at most 1.",
                  shortened(accuracy_table(run)));
  page += section("Skips", "A skipped case is neither a pass nor a failure.", shortened(skip_table(run)));
  page += section("Not covered", "Only skipped cases had these.", shortened(coverage_table(run)));
  return page + "</body>\n</html>\n";
}

}  // namespace rnntlab::reports
