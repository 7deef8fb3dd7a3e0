#include "harness/results/run.hpp"

#include <algorithm>

#include "harness/files.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shard, index, count, sweep)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimingMode, forward_only, wall_clock)

namespace {

constexpr int kResultVersion = 1;
/// A timed result takes about 8 kB, so this holds the largest sweep on ten backends.
constexpr std::uint64_t kMaxResultBytes = 8'000'000'000;

/// An item to a line: short enough to publish, and still fit for diff and grep.
void write_list(std::ostream& stream, const char* key, const Json& items) {
  stream << ",\n\"" << key << "\": [";
  for (std::size_t i = 0; i < items.size(); ++i) stream << (i == 0 ? "\n" : ",\n") << to_text(items[i]);
  stream << "]";
}

/// A thinned file lists its failures as well as counting them.
void take_omitted(const Json& counts, Run& run) {
  for (const auto& [backend, outcomes] : counts.get<std::map<std::string, std::map<std::string, std::int64_t>>>()) {
    for (const auto& [name, count] : outcomes) {
      const auto outcome = Json(name).get<Outcome>();
      if (!is_failure(outcome)) run.omitted[backend][outcome] = count;
    }
  }
}

}  // namespace

std::string TimingMode::name() const {
  return std::string(forward_only ? "forward only" : "forward and backward") +
         (wall_clock ? ", by the wall clock" : "");
}

const BackendCard& Run::card(const std::string& backend) const {
  const auto found = std::find_if(backends.begin(), backends.end(), [&](const auto& c) { return c.name == backend; });
  if (found == backends.end()) throw UsageError("a result names the backend '{}', which is not listed", backend);
  return *found;
}

void write_run(const Run& run, const std::filesystem::path& path) {
  const Json heading{{"kind", run.kind},
                     {"version", run.version},
                     {"commit", run.commit},
                     {"date", run.date},
                     {"machine", run.machine},
                     {"seed", run.results.empty() ? 0 : run.results.front().spec.seed},
                     {"shard", run.shard},
                     {"complete", run.complete},
                     {"fail_on", run.fail_on},
                     {"baseline", run.baseline},
                     {"inputs", run.inputs},
                     {"code", run.code},
                     {"other_load", run.other_load},
                     {"mode", run.mode},
                     {"shortfalls", run.shortfalls},
                     {"context", run.benchmark_context}};
  OutputFile file(path);
  file.stream() << "{\n\"format_version\": " << kResultVersion;
  for (const auto& [key, value] : heading.items()) file.stream() << ",\n\"" << key << "\": " << to_text(value);
  write_list(file.stream(), "backends", run.backends);
  write_list(file.stream(), "findings", run.findings);
  write_list(file.stream(), "results", run.results);
  write_list(file.stream(), "benchmarks", run.benchmarks);
  file.stream() << "\n}\n";
  file.commit();
}

Run read_run(const std::filesystem::path& path) {
  const Json json = parse_versioned_json(read_text(path, kMaxResultBytes), path.string(), kResultVersion);
  try {
    Run run{json.at("kind"),    json.at("version"),  json.at("commit"),   json.at("date"),
            json.at("machine"), json.at("shard"),    json.at("complete"), json.at("backends"),
            json.at("results"), json.at("findings"), json.at("context"),  json.at("benchmarks")};
    run.fail_on = json.value("fail_on", run.fail_on);
    run.baseline = json.value("baseline", run.baseline);
    run.inputs = json.value("inputs", run.inputs);
    run.code = json.value("code", run.code);
    run.other_load = json.value("other_load", run.other_load);
    run.mode = json.value("mode", run.mode);
    run.shortfalls = json.value("shortfalls", run.shortfalls);
    run.predates_kinds = !json.contains("fail_on");
    take_omitted(json.value("counts", Json::object()), run);
    validate(run);
    take_kinds_from(run.results, run.findings);
    return run;
  } catch (const std::exception& error) {
    throw UsageError("{}: is not an rnntlab result file: {}", path.string(), message_of(error));
  }
}

std::string result_key(const CaseSpec& spec, const std::string& backend) {
  // As a result file holds it, so that a result that was read back matches one that was not.
  return valid_utf8(backend + " " + case_flags(spec));
}

std::string benchmark_name(const CaseSpec& spec, const std::string& backend) {
  std::string title = case_title(spec);
  std::replace(title.begin(), title.end(), ' ', '/');
  return backend + "/" + title;
}

}  // namespace rnntlab::harness
