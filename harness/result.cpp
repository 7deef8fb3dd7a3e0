#include "harness/result.hpp"

#include <algorithm>
#include <cmath>

#include "harness/usage_error.hpp"

namespace rnntlab::harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, check, symptom, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PhaseTime, name, seconds, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, samples, host_seconds, bytes, copy_bandwidth, live_cells, diagonals,
                                   memory_bytes, phases)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ErrorMap, utterance, frames, columns, ratios)

namespace {

// One list of fields serves reading and writing. A field at its default is left out, and a missing one takes it, so
// a later release can add fields without a new format version.
void for_fields(Result& result, const auto& visit) {
  visit("backend", result.backend);
  visit("reason", result.reason);
  visit("checks", result.checks);
  visit("failures", result.failures);
  visit("properties", result.properties);
  visit("gradient_error", result.gradient_error);
  visit("cost_error", result.cost_error);
  visit("share_of_bound", result.share_of_bound);
  visit("error_map", result.error_map);
  visit("timing", result.timing);
  visit("command", result.command);
}

void for_fields(Finding& finding, const auto& visit) {
  visit("backend", finding.backend);
  visit("failure", finding.failure);
  visit("cases", finding.cases);
  visit("shape", finding.shape);
  visit("command", finding.command);
  visit("saved_to", finding.saved_to);
  visit("error_map", finding.error_map);
}

void for_fields(BackendCard& card, const auto& visit) {
  visit("name", card.name);
  visit("operation", card.operation);
  visit("device", card.device);
  visit("layout", card.layout);
  visit("grade", card.grade);
  visit("inputs", card.inputs);
  visit("dtypes", card.dtypes);
  visit("features", card.features);
  visit("unavailable", card.unavailable);
  visit("load_flag", card.load_flag);
}

template <class Record>
Json write_fields(Record record) {
  Json json = Json::object();
  for_fields(record, [&]<class Field>(const char* key, const Field& field) {
    if (Json value = field; value != Json(Field{})) json[key] = std::move(value);
  });
  return json;
}

template <class Record>
Record read_fields(const Json& json) {
  Record record;
  for_fields(record, [&]<class Field>(const char* key, Field& field) { field = json.value(key, Field{}); });
  return record;
}

}  // namespace

void to_json(Json& json, Outcome outcome) { json = name_of(outcome); }

void from_json(const Json& json, Outcome& outcome) {
  const std::optional<Outcome> value = value_named<Outcome>(json.get<std::string>());
  if (!value) throw UsageError("unknown outcome {}", to_text(json));
  outcome = *value;
}

void to_json(Json& json, const Result& result) {
  json = write_fields(result);
  json["case"] = result.spec;
  json["outcome"] = result.outcome;
}

void from_json(const Json& json, Result& result) {
  result = read_fields<Result>(json);
  json.at("case").get_to(result.spec);
  json.at("outcome").get_to(result.outcome);
}

void to_json(Json& json, const Finding& finding) { json = write_fields(finding); }
void from_json(const Json& json, Finding& finding) { finding = read_fields<Finding>(json); }
void to_json(Json& json, const BackendCard& card) { json = write_fields(card); }
void from_json(const Json& json, BackendCard& card) { card = read_fields<BackendCard>(json); }

double quantile(std::vector<double> samples, double share) {
  if (samples.empty()) return NAN;
  std::sort(samples.begin(), samples.end());
  const double position = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)], position - std::floor(position));
}

double Timing::median() const { return quantile(samples, 0.5); }

double Timing::spread() const { return (quantile(samples, 0.75) - quantile(samples, 0.25)) / median(); }

}  // namespace rnntlab::harness
