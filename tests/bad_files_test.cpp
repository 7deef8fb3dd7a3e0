// Damaged and oversized files. A reader either gives what the rest of the program can use, or throws UsageError.
#include <fmt/ranges.h>

#include <fstream>

#include "harness/cases/lengths.hpp"
#include "harness/cases/sweep.hpp"
#include "harness/files.hpp"
#include "harness/usage_error.hpp"
#include "reports/comparison.hpp"
#include "reports/report.hpp"
#include "reports/summaries.hpp"
#include "tests/sample_runs.hpp"

namespace rnntlab::tests {
namespace {

using harness::Json;

constexpr const char* kSampleSuite = R"({"format_version": 1, "defaults": {"N": 2, "V": [5, "7:9"]},
    "sweeps": [{"name": "a", "T": "3,4", "blank": -1}, {"op": "ctc", "clamp": 0.5, "zero_infinity": true}]})";

/// Damages a file in one or two places, the same way for the same seed.
class Mutator {
 public:
  explicit Mutator(int seed) : random_(seed) {}

  std::string in_bytes(std::string text) {
    const std::vector<std::string> pieces{"\"",         "\n",   "\r", ",", "\t",   "# ", "-",
                                          "9999999999", "e400", "[",  "}", "\xFF", ":"};
    for (std::size_t edits = 1 + below(2); edits > 0; --edits) {
      const std::size_t at = below(text.size());
      const std::size_t cut = below(3);
      text.replace(at, cut, below(4) == 0 ? text.substr(below(text.size()), 12) : pieces[below(pieces.size())]);
    }
    return text;
  }

  /// Removes or replaces one value at any depth, so that the text still parses and reaches the checks behind the
  /// parser.
  std::string in_values(Json json) {
    const Json values = Json::parse(
        R"([null, true, 0, -1, 0.5, 1e-320, 1e99, 1e308, 4294967296, "", "failed", "x", [], [[]], [0], {}, {"a": 1}])");
    Json::json_pointer path;
    do {
      const Json& node = json[path];
      const std::size_t index = below(node.size());
      path /= node.is_array() ? std::to_string(index) : std::next(node.begin(), static_cast<int>(index)).key();
    } while (json[path].is_structured() && !json[path].empty() && below(6) > 0);
    if (below(5) == 0) return harness::to_text(json.patch({{{"op", "remove"}, {"path", path.to_string()}}}));
    json[path] = values[below(values.size())];
    return harness::to_text(json);
  }

 private:
  std::size_t below(std::size_t count) { return random_.at(draws_++).below(static_cast<std::int64_t>(count)); }

  harness::Random random_;
  int draws_ = 0;
};

class BadFiles : public InFolder {
 protected:
  /// Any other exception fails the test. So does a reader that takes, or refuses, nearly everything.
  static void expect_read_or_refused(int count, const std::function<std::string(int)>& damaged,
                                     const std::function<void(const std::string&)>& use) {
    int refused = 0;
    for (int seed = 0; seed < count; ++seed) {
      const std::string text = damaged(seed);
      SCOPED_TRACE(fmt::format("seed {}: {}", seed, text));
      std::ofstream("damaged", std::ios::binary) << text;
      const std::string error = usage_error_of([&] { use("damaged"); });
      if (error != "no error") ++refused;
    }
    EXPECT_GT(refused, count / 20);
    EXPECT_LT(refused, count - count / 20);
  }

  static Json sample_result_file() {
    harness::Run run = timed_run({{"a", 1e-5}, {"b", 2e-5}});
    for (harness::Result& result : run.results) result.timing.samples.resize(3);
    fail_cost(run, 0, "wrong");
    run.baseline = "b";
    harness::write_run(run, "good.json");
    return Json::parse(harness::read_text("good.json"));
  }

  static void expect_bad_usage(const std::string& arguments, const std::string& cause) {
    const Exit exit = rnntlab(arguments);
    EXPECT_EQ(exit.status, 2) << arguments;
    EXPECT_TRUE(contains(exit.output, cause));
    EXPECT_LT(exit.output.size(), 4000U);
  }
};

TEST_F(BadFiles, AResultFileThatIsReadCanBeReportedAndCompared) {
  const Json good = sample_result_file();
  const harness::Run whole = harness::read_run("good.json");
  const auto damaged = [&](int seed) {
    // Most of a file's values are in its results, so most of the damage goes there.
    Json json = good;
    if (seed % 2 == 0) json["results"] = Json::parse(Mutator(seed).in_values(good["results"]));
    return seed % 2 == 0   ? json.dump()
           : seed % 4 == 1 ? Mutator(seed).in_values(good)
                           : Mutator(seed).in_bytes(good.dump());
  };
  expect_read_or_refused(300, damaged, [&](const std::string& path) {
    const harness::Run run = harness::read_run(path);
    const reports::Report report = reports::merge({run, whole});
    EXPECT_TRUE(contains(report.verdict(), "Wrong on ordinary input: a"));
    EXPECT_TRUE(reports::as_html(report).ends_with("</html>\n"));
    EXPECT_TRUE(reports::as_junit(run).ends_with("</testsuites>\n"));
    EXPECT_EQ(reports::flat_table(run).rows.size(), run.results.size());
    EXPECT_LE(reports::compare_runs(whole, run, 0.05).compared, std::ssize(run.results));
  });
}

TEST_F(BadFiles, ASuiteThatIsReadGivesLegalCases) {
  const Json good = Json::parse(kSampleSuite);
  const auto damaged = [&](int seed) {
    return seed % 2 == 0 ? Mutator(seed).in_values(good) : Mutator(seed).in_bytes(kSampleSuite);
  };
  expect_read_or_refused(400, damaged, [](const std::string& path) {
    for (const harness::CaseSpec& spec : harness::expand(harness::parse_suite(harness::read_text(path), path, ""))) {
      EXPECT_GE(std::min({spec.utterances, spec.frames, spec.columns, spec.classes}), 1);
      EXPECT_LT(spec.blank_index(), spec.classes);
    }
  });
}

TEST_F(BadFiles, ALengthsFileThatIsReadKeepsEveryRowThatWasLeftWhole) {
  const std::vector<std::string> rows{"one two\t11\t1", "three\t12\t2", "\"four\" five\t13\t3", "six\"\t14\t4",
                                      "seven\t15\t5"};
  const std::string body = fmt::format("\n{}\n", fmt::join(rows, "\n"));
  const auto damaged = [&](int seed) { return "text\tframes\tlabels\n" + Mutator(seed).in_bytes(body); };
  expect_read_or_refused(1000, damaged, [&](const std::string& path) {
    const std::string text = harness::read_text(path);
    const std::vector<harness::Lengths> read = harness::read_lengths_file(path);
    for (int i = 0; i < std::ssize(rows); ++i) {
      if (text.find("\n" + rows[i] + "\n") == std::string::npos) continue;
      EXPECT_TRUE(std::ranges::any_of(read, [&](auto row) { return row.frames == 11 + i && row.labels == 1 + i; }))
          << i;
    }
  });
}

TEST_F(BadFiles, AResultFileThatContradictsItselfIsRefused) {
  const Json good = sample_result_file();
  for (const auto& [path, value, cause] : std::vector<std::tuple<std::string, Json, std::string>>{
           {"/results/1/outcome", "failed", "result 2: its outcome is 'failed', and it lists 0 failures"},
           {"/results/0/outcome", "passed", "result 1: its outcome is 'passed'"},
           {"/findings/0/error_map/frames", -1, "frames: expected a number from 0"},
           {"/machine", 7, "machine: expected an object"},
           {"/results/1/gradient_error", 1e308, "gradient_error: expected a number from 0 to 1e+100"},
           {"/findings/0/backend", "c", "'c', which is not listed"}}) {
    Json bad = good;
    bad[Json::json_pointer(path)] = value;
    harness::write_text("bad.json", bad.dump());
    expect_bad_usage("report bad.json --out r.html", cause);
  }
}

TEST_F(BadFiles, ARepeatedKeyIsNamedAndItsLastValueCounts) {
  harness::write_text("twice.json", R"({"sweeps": [{"T": 3, "U": 2, "T": 4}]})");
  const Exit twice = rnntlab("verify --suite twice.json --backend cpu-dense --out twice-results.json");
  EXPECT_EQ(twice.status, 0);
  EXPECT_TRUE(contains(twice.output, R"(warning: twice.json: "T" is given twice)"));
  EXPECT_EQ(harness::read_run("twice-results.json").results.at(0).spec.frames, 4);

  harness::write_text("apart.json", R"({"defaults": {"T": 2}, "sweeps": [{"T": 3}, {"T": 4}]})");
  EXPECT_FALSE(contains(rnntlab("verify --suite apart.json --backend cpu-dense").output, "warning"));
}

TEST_F(BadFiles, AnEmptyCaseNameIsRefused) {
  for (const char* command : {"verify --case ''", "loss --case '' --out results"})
    expect_bad_usage(command, "--case: expected a folder, got an empty name");
}

TEST_F(BadFiles, APaddedCaseOfCoupledUtterancesIsRefusedBeforeAnyRuns) {
  harness::write_text("one.csv", "frames,labels\n30,5\n");
  const std::string settings = "op=simple am_only_scale=0.1 N=1 lengths=one.csv U=";
  EXPECT_EQ(spec_of(settings + "6").columns, 6);
  EXPECT_TRUE(contains(usage_error_of([&] { spec_of(settings + "20"); }), "only with N = 1"));
}

TEST_F(BadFiles, WhatIsPastALimitIsRefused) {
  harness::write_text("deep.json", R"({"sweeps": )" + std::string(100'000, '[') + std::string(100'000, ']') + "}");
  expect_bad_usage("verify --suite deep.json", "deep.json: is nested more than 32 deep");
  expect_bad_usage("compare deep.json deep.json", "nested more than 32 deep");

  harness::write_text("huge", "");
  std::filesystem::resize_file("huge", 9'000'000'000);  // Sparse, so it takes no room.
  expect_bad_usage("verify --suite huge", "huge: is larger than 64 MB");
  expect_bad_usage("verify --lengths huge", "huge: is larger than 2 GB");
  expect_bad_usage("report huge --out r.md", "huge: is larger than 8 GB");
  expect_bad_usage("verify --suite /dev/zero", "not text");

  harness::write_text("long.json", R"({"sweeps": [{"T": ")" + std::string(50'000, 'x') + "\"}]}");
  expect_bad_usage("verify --suite long.json", "T: expected a whole number");
  harness::write_text("commas.json", R"({"sweeps": [{"T": ")" + std::string(200'000, ',') + "\"}]}");
  expect_bad_usage("verify --suite commas.json", "the most is 100000");
}

}  // namespace
}  // namespace rnntlab::tests
