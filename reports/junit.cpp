// A run as JUnit XML. A dashboard sees no exit status, so whatever fails the run is a failure or an error here.
#include <fmt/format.h>

#include <map>

#include "reports/report.hpp"
#include "reports/table.hpp"
#include "reports/verdict.hpp"

namespace rnntlab::reports {
namespace {

struct JunitCase {
  std::string group;
  std::string name;
  std::string element;  ///< "failure", "error", "skipped", or empty for a pass.
  std::string type;
  std::string message;
  std::vector<std::string> details;
};

JunitCase junit_case(const Run& run, const Result& result) {
  using harness::Outcome;
  JunitCase test{result.backend, case_title(result.spec), "", "", "", {}};
  if (result.outcome == Outcome::kPassed) return test;
  test.element = "skipped";
  test.message = result.outcome == Outcome::kSkipped ? result.reason : "inconclusive";
  if (!is_failure(result.outcome)) return test;

  const auto labelled = [&](const harness::Failure& failure) {
    return failure_label(run, result.backend, failure) + ": " + failure.message;
  };
  const harness::Failure& gravest = gravest_failure(run, result);
  test.message = labelled(gravest);
  test.details = {result.command};
  for (const harness::Failure& failure : result.failures) {
    if (&failure != &gravest) test.details.push_back(fmt::format("# Also '{}'. {}", failure.check, labelled(failure)));
  }
  if (!is_counted(gravity_of(run, result))) return test;
  test.element = result.outcome == Outcome::kFailed ? "failure" : "error";
  test.type = gravest.check;
  return test;
}

std::string as_xml(const JunitCase& test) {
  std::string details;
  for (const std::string& line : test.details) details += (details.empty() ? "" : "\n") + escape_html(line);
  const std::string type = test.type.empty() ? "" : fmt::format(" type=\"{}\"", escape_html(test.type));
  const std::string body = test.element.empty() ? ""
                                                : fmt::format(R"(<{0}{1} message="{2}">{3}</{0}>)", test.element, type,
                                                              escape_html(test.message), details);
  return fmt::format("<testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", escape_html(test.group),
                     escape_html(test.name), body);
}

}  // namespace

std::string as_junit(const Run& run, const std::string& earlier) {
  std::vector<JunitCase> tests;
  tests.reserve(run.results.size() + 1);
  for (const Result& result : run.results) tests.push_back(junit_case(run, result));
  if (!run.complete || !has_any_verdict(run)) {
    const char* message = run.complete ? "nothing ran to a verdict" : "the run was interrupted";
    tests.push_back({"rnntlab", "the whole run", "error", "coverage", message, {}});
  }
  for (const std::string& shortfall : run.shortfalls) {
    tests.push_back({"rnntlab", shortfall, "failure", "coverage", shortfall, {}});
  }
  std::map<std::string, int> counts;
  std::string body;
  for (const JunitCase& test : tests) {
    ++counts[test.element];
    body += as_xml(test);
  }
  const std::string family = fmt::format("<testsuite id=\"{}/{}/", run.shard.sweep, run.shard.count);
  const std::string opening = fmt::format("{}{}\"", family, run.shard.index);
  const std::string_view closing = "</testsuite>\n";
  std::string other_shards;
  for (std::size_t at = earlier.find(family); at != std::string::npos; at = earlier.find(family, at + 1)) {
    const std::size_t end = earlier.find(closing, at);
    if (end == std::string::npos || earlier.compare(at, opening.size(), opening) == 0) continue;
    other_shards += earlier.substr(at, end + closing.size() - at);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{}"
      "{} name=\"rnntlab {}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n{}{}</testsuites>\n",
      other_shards, opening, escape_html(run.kind), tests.size(), counts["failure"], counts["error"], counts["skipped"],
      body, closing);
}

}  // namespace rnntlab::reports
