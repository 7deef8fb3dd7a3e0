#include "harness/results/result.hpp"

#include <algorithm>
#include <cmath>

#include "harness/results/check_names.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PhaseTime, name, seconds, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ErrorMap, utterance, frames, columns, ratios)

/// Visits the fields that every file has. Later ones are optional.
void for_first_fields(auto& timing, const auto& visit) {
  visit("samples", timing.samples);
  visit("host_seconds", timing.host_seconds);
  visit("bytes", timing.bytes);
  visit("copy_bandwidth", timing.copy_bandwidth);
  visit("live_cells", timing.live_cells);
  visit("diagonals", timing.diagonals);
  visit("memory_bytes", timing.memory_bytes);
  visit("phases", timing.phases);
}

void to_json(Json& json, const Timing& timing) {
  for_first_fields(timing, [&](const char* key, const auto& field) { json[key] = field; });
  if (timing.flops != 0) json["flops"] = timing.flops;
  if (timing.product_rate != 0) json["product_rate"] = timing.product_rate;
  if (!timing.throttled.empty()) json["throttled"] = timing.throttled;
  if (timing.method != kRepeatedSamples) json["method"] = timing.method;
}

void from_json(const Json& json, Timing& timing) {
  for_first_fields(timing, [&](const char* key, auto& field) { json.at(key).get_to(field); });
  timing.flops = json.value("flops", 0.0);
  timing.product_rate = json.value("product_rate", 0.0);
  timing.throttled = json.value("throttled", std::set<std::string>{});
  timing.method = json.value("method", kRepeatedSamples);
}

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
  visit("figures", result.figures);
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

template <class Enum>
Enum read_name(const Json& json, const char* meaning) {
  const std::optional<Enum> value = value_named<Enum>(json.get<std::string>());
  if (!value) throw UsageError("unknown {} {}", meaning, to_text(json));
  return *value;
}

}  // namespace

void to_json(Json& json, Outcome outcome) { json = name_of(outcome); }

void from_json(const Json& json, Outcome& outcome) { outcome = read_name<Outcome>(json, "outcome"); }
void to_json(Json& json, CaseKind kind) { json = name_of(kind); }
void from_json(const Json& json, CaseKind& kind) { kind = read_name<CaseKind>(json, "kind"); }

void to_json(Json& json, const Failure& failure) {
  json = {{"check", failure.check}, {"symptom", failure.symptom}, {"message", failure.message}, {"kind", failure.kind}};
  if (failure.imprecise) json["imprecise"] = true;
  if (!failure.triggers.empty()) json["triggers"] = failure.triggers;
}

void from_json(const Json& json, Failure& failure) {
  json.at("check").get_to(failure.check);
  json.at("symptom").get_to(failure.symptom);
  json.at("message").get_to(failure.message);
  // Before failures had kinds, these two checks always ran on NaN.
  const bool ran_on_nan = failure.check == check::kPaddingRead || failure.check == check::kIsolation;
  failure.kind = json.value("kind", ran_on_nan ? CaseKind::kHostile : CaseKind::kOrdinary);
  failure.imprecise = json.value("imprecise", false);
  failure.triggers = json.value("triggers", std::vector<std::string>{});
}

void to_json(Json& json, const Result& result) {
  json = write_fields(result);
  json["case"] = result.spec;
  json["outcome"] = result.outcome;
  json["kind"] = result.kind;
}

void from_json(const Json& json, Result& result) {
  result = read_fields<Result>(json);
  json.at("case").get_to(result.spec);
  json.at("outcome").get_to(result.outcome);
  result.kind = json.value("kind", kind_of(result.spec));
  if (json.contains("kind")) return;
  for (Failure& failure : result.failures) failure.kind = std::max(failure.kind, result.kind);
}

void to_json(Json& json, const Finding& finding) { json = write_fields(finding); }
void from_json(const Json& json, Finding& finding) { finding = read_fields<Finding>(json); }
void to_json(Json& json, const BackendCard& card) { json = write_fields(card); }
void from_json(const Json& json, BackendCard& card) { card = read_fields<BackendCard>(json); }

bool Result::is_imprecise() const { return !failures.empty() && std::ranges::all_of(failures, &Failure::imprecise); }

bool BackendCard::claims_hostile_input() const {
  return std::ranges::any_of(
      features, [](const std::string& claim) { return claim == kHostileInput || claim == "checks-inputs"; });
}

bool fails_run(const Failure& failure, const BackendCard& card, CaseKind fail_on) {
  return failure.kind <= fail_on || (fail_on == CaseKind::kCorner && card.claims_hostile_input());
}

void take_kinds_from(const std::vector<Result>& results, std::vector<Finding>& findings) {
  for (Finding& finding : findings) {
    std::optional<CaseKind> kind;
    for (const Result& result : results) {
      for (const Failure& failure : result.failures) {
        if (result.backend != finding.backend || failure.check != finding.failure.check ||
            failure.symptom != finding.failure.symptom || failure.kind < finding.failure.kind)
          continue;
        kind = std::min(kind.value_or(failure.kind), failure.kind);
      }
    }
    finding.failure.kind = kind.value_or(finding.failure.kind);
  }
}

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
