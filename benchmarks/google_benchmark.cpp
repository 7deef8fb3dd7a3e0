#include "benchmarks/google_benchmark.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <regex>
#include <sstream>

#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::benchmarks {
namespace {

using harness::UsageError;

constexpr int kMostSamples = 100'000;

const std::map<std::string, benchmark::TimeUnit>& time_units() {
  static const std::map<std::string, benchmark::TimeUnit> units{{"ns", benchmark::kNanosecond},
                                                                {"us", benchmark::kMicrosecond},
                                                                {"ms", benchmark::kMillisecond},
                                                                {"s", benchmark::kSecond}};
  return units;
}

void pass_to_google_benchmark(std::string flag) {
  static std::string program = "rnntlab";  // Google Benchmark keeps the pointer.
  static std::string current_flag;
  current_flag = flag;
  std::array arguments{program.data(), flag.data()};
  int count = arguments.size();
  // On a value that it does not take, it calls this to print its usage, and would then exit with status 0.
  const auto refuse = [] { throw UsageError("{}: is not a value that Google Benchmark takes", current_flag); };
  benchmark::Initialize(&count, arguments.data(), refuse);
  if (count > 1) throw UsageError("unknown flag or argument '{}'; see rnntlab bench --help", flag);
}

std::string printable(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return name;
}

}  // namespace

BenchOptions read_benchmark_flags(const std::vector<std::string>& flags) {
  BenchOptions options;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.find('=');
    const std::string name = flag.substr(0, equals);
    const std::string value = equals == std::string::npos ? "" : flag.substr(equals + 1);
    if (name == "--benchmark_repetitions") {
      options.repetitions = harness::parse_number<int>(value).value_or(0);
      if (options.repetitions < 1 || options.repetitions > kMostSamples) {
        throw UsageError("{}: expected =COUNT, from 1 to {}", flag, kMostSamples);
      }
    } else if (name == "--benchmark_filter") {
      options.filter = value;
      passes_filter(options, "");
    } else if (name == "--benchmark_out") {
      throw UsageError("{}: use --out, whose file is in Google Benchmark's format too", flag);
    } else if (name == "--benchmark_min_time" || name == "--benchmark_list_tests" || name == "--benchmark_format") {
      throw UsageError("{}: has no meaning here; --benchmark_repetitions=COUNT sets how long a case is timed", flag);
    } else if (name == "--benchmark_time_unit") {
      if (!time_units().contains(value)) throw UsageError("{}: expected =ns, =us, =ms or =s", flag);
      options.time_unit = value;
    } else if (name == "--benchmark_min_warmup_time") {
      // Google Benchmark would warm up by calling the timed body, whose every call is a sample.
      options.warmup_seconds = harness::parse_number<double>(value).value_or(-1);
      if (options.warmup_seconds < 0 || !std::isfinite(options.warmup_seconds))
        throw UsageError("{}: expected =SECONDS, 0 or more", flag);
    } else {
      pass_to_google_benchmark(flag);
    }
  }
  return options;
}

bool passes_filter(const BenchOptions& options, const std::string& name) {
  if (options.filter.empty() || options.filter == "all") return true;
  const bool negated = options.filter.starts_with('-');
  try {
    return std::regex_search(name, std::regex(options.filter.substr(negated ? 1 : 0), std::regex::extended)) != negated;
  } catch (const std::regex_error& error) {
    throw UsageError("--benchmark_filter={}: {}", options.filter, error.what());
  }
}

/// Google Benchmark runs one benchmark to its end before the next, so it cannot take the samples of entrants that take
/// turns. It is handed each as a repetition of one iteration, and adds the statistics and the machine's description.
harness::Json document_of(const std::string& name, const std::vector<double>& samples, const std::string& unit) {
  benchmark::ClearRegisteredBenchmarks();
  std::size_t next = 0;
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunning()) state.SetIterationTime(samples[next++ % samples.size()]);
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): it owns them.
  benchmark::RegisterBenchmark(printable(name).c_str(), body)
      ->UseManualTime()
      ->Iterations(1)
      ->Repetitions(static_cast<int>(samples.size()))
      ->Unit(time_units().at(unit));
  std::ostringstream text;
  benchmark::JSONReporter reporter;
  reporter.SetOutputStream(&text);
  benchmark::RunSpecifiedBenchmarks(&reporter, ".");
  benchmark::ClearRegisteredBenchmarks();

  harness::Json document = harness::Json::parse(text.str());
  // Result files get published, and these two name the user's machine and folders.
  document["context"].erase("host_name");
  document["context"].erase("executable");
  // Its compare.py pairs two files' entries by their names, and the number of samples differs from run to run.
  static const std::regex count("/repeats:\\d+");
  for (harness::Json& entry : document["benchmarks"]) {
    for (const char* key : {"name", "run_name"})
      entry[key] = std::regex_replace(entry[key].get<std::string>(), count, "");
    entry["cpu_time"] = entry["real_time"];  // What it measured is the time of `body`.
  }
  return document;
}

}  // namespace rnntlab::benchmarks
