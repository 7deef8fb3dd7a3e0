#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "api/phase.hpp"
#include "harness/text.hpp"
#include "reports/summaries.hpp"

namespace rnntlab::reports {
namespace {

/// A result file may name any number of phases, and each takes a column.
constexpr std::size_t kMostPhases = 32;

/// With `decimals` places, or as many more as a small value needs so as not to read as 0.
std::string at_least_two_digits(double value, int decimals) {
  constexpr int kMostDecimals = 6;
  while (decimals < kMostDecimals && value > 0 && value * std::pow(10, decimals) < 9.95) ++decimals;
  return fmt::format("{:.{}f}", value, decimals);
}

/// One more than the number of results that are clearly faster.
std::ptrdiff_t rank_in(const Race& race, const Result& result) {
  const double best_usual = harness::quantile(result.timing.samples, 0.25);
  return 1 + std::count_if(race.begin(), race.end(), [&](const Result* rival) {
           return harness::quantile(rival->timing.samples, 0.75) < best_usual;
         });
}

/// "2/3", or "=1/3" for a rank that is shared.
std::string rank_text(const Race& race, const Result& result) {
  const std::ptrdiff_t rank = rank_in(race, result);
  const auto sharing =
      std::count_if(race.begin(), race.end(), [&](auto* rival) { return rank_in(race, *rival) == rank; });
  return fmt::format("{}{}/{}", sharing > 1 ? "=" : "", rank, race.size());
}

std::string share_of_bandwidth(double bytes, double seconds, const harness::Timing& timing) {
  return at_least_two_digits(100 * bytes / seconds / timing.copy_bandwidth, 0) + "%";
}

std::string product_text(const harness::Timing& timing) {
  if (timing.flops == 0) return "";
  return timing.product_rate > 0 ? at_least_two_digits(timing.product_rate / 1e12, 1) : "not measured";
}

std::string error_text(const Result& result) {
  return fmt::format("{:.1e}{}", result.gradient_error, result.outcome == harness::Outcome::kInconclusive ? "?" : "");
}

}  // namespace

std::vector<Race> races(const Run& run) {
  std::vector<Race> all;
  std::map<std::string, std::size_t> positions;
  for (const Result& result : run.results) {
    if (result.timing.samples.empty()) continue;
    const auto [position, is_new] =
        positions.try_emplace(harness::result_key(result.spec, run.card(result.backend).layout), all.size());
    if (is_new) all.emplace_back();
    all[position->second].push_back(&result);
  }
  for (Race& race : all) {
    std::stable_sort(race.begin(), race.end(),
                     [](auto* a, auto* b) { return a->timing.median() < b->timing.median(); });
  }
  return all;
}

Race leaders(const Race& race) {
  Race unbeaten;
  std::copy_if(race.begin(), race.end(), std::back_inserter(unbeaten),
               [&](const Result* result) { return rank_in(race, *result) == 1; });
  return unbeaten;
}

std::map<const Result*, double> speed_ups(const Run& run, const std::string& baseline) {
  // A report of several machines names each backend for where it ran.
  const std::string on_any_machine = baseline + " on *";
  std::map<const Result*, double> gains;
  for (const Race& race : baseline.empty() ? std::vector<Race>{} : races(run)) {
    const auto yardstick = std::find_if(race.begin(), race.end(), [&](const Result* result) {
      const char* name = result->backend.c_str();
      return fnmatch(baseline.c_str(), name, 0) == 0 || fnmatch(on_any_machine.c_str(), name, 0) == 0;
    });
    if (yardstick == race.end()) continue;
    for (const Result* result : race) gains[result] = (*yardstick)->timing.median() / result->timing.median();
  }
  return gains;
}

std::string marked_name(const Result& result) { return result.backend + (result.is_imprecise() ? " (imprecise)" : ""); }

Table fastest_table(const Run& run) {
  Table table{{"case", "layout", "fastest", ">us", "next", ">us", ">ratio"}, {}};
  const std::vector<Race> all = races(run);
  if (std::ranges::all_of(all, [](const Race& race) { return race.size() == 1; })) return table;
  for (const Race& race : all) {
    const Result& first = *race.front();
    const Race unbeaten = leaders(race);
    std::vector<std::string> names(unbeaten.size());
    std::transform(unbeaten.begin(), unbeaten.end(), names.begin(), [](auto* result) { return marked_name(*result); });
    auto& row = table.rows.emplace_back(
        std::vector{case_title(first.spec), run.card(first.backend).layout,
                    fmt::format("{}{}", names.size() > 1 ? "too close to call: " : "", fmt::join(names, ", ")),
                    microseconds(first.timing.median())});
    const auto next = std::find_if(race.begin(), race.end(), [&](auto* result) { return rank_in(race, *result) > 1; });
    if (next != race.end()) {
      const double median = (*next)->timing.median();
      row.insert(row.end(),
                 {marked_name(**next), microseconds(median), fmt::format("{:.2f}x", median / first.timing.median())});
    }
    row.resize(table.headings.size());
  }
  return table.without_empty_columns();
}

Table timing_table(const Run& run, const std::string& baseline) {
  Table table{
      {"case", "backend", ">rank", ">median us", ">spread", ">speed-up over " + baseline, ">floor us", ">bandwidth",
       ">TFLOP/s", ">product TFLOP/s", ">Mcells/s", ">ns/diagonal", ">memory", ">error", "throttled by"},
      {}};
  std::set<std::string> figures;
  for (const Result& result : run.results) {
    for (const auto& [name, value] : result.figures) figures.insert(name);
  }
  for (const std::string& name : figures) table.headings.push_back(">" + name);
  const std::map<const Result*, double> gains = speed_ups(run, baseline);
  for (const Race& race : races(run)) {
    for (const Result* result : race) {
      const harness::Timing& timing = result->timing;
      const double median = timing.median();
      table.rows.push_back({case_title(result->spec), marked_name(*result), rank_text(race, *result),
                            microseconds(median), fmt::format("{:.1f}%", 100 * timing.spread()),
                            gains.contains(result) ? at_least_two_digits(gains.at(result), 2) + "x" : "",
                            microseconds(timing.floor_seconds()), share_of_bandwidth(timing.bytes, median, timing),
                            timing.flops > 0 ? at_least_two_digits(timing.flops / median / 1e12, 1) : "",
                            product_text(timing), at_least_two_digits(timing.live_cells / median / 1e6, 0),
                            at_least_two_digits(median * 1e9 / timing.diagonals, 0),
                            harness::readable_bytes(timing.memory_bytes), error_text(*result),
                            fmt::format("{}", fmt::join(timing.throttled, ", "))});
      for (const std::string& name : figures) {
        table.rows.back().push_back(result->figures.contains(name) ? fmt::format("{:.3g}", result->figures.at(name))
                                                                   : "");
      }
    }
  }
  return table.without_empty_columns();
}

Table phase_table(const Run& run) {
  std::vector<std::string> names{core::kOffsetsPhase, core::kReadPhase, core::kRecursionPhase, core::kFlowPhase,
                                 core::kWritePhase};
  for (const Result& result : run.results) {
    for (const harness::PhaseTime& phase : result.timing.phases) {
      if (names.size() < kMostPhases && std::ranges::count(names, phase.name) == 0) names.push_back(phase.name);
    }
  }
  Table table{{"case", "backend"}, {}};
  for (const std::string& name : names) table.headings.push_back(">" + name + " us");
  for (const Result& result : run.results) {
    if (result.timing.phases.empty()) continue;
    auto& row = table.rows.emplace_back(std::vector{case_title(result.spec), result.backend});
    row.resize(table.headings.size());
    for (const auto& [name, seconds, bytes] : result.timing.phases) {
      const auto column = std::find(names.begin(), names.end(), name);
      if (column == names.end()) continue;
      row[2 + (column - names.begin())] =
          microseconds(seconds) + (bytes > 0 ? " (" + share_of_bandwidth(bytes, seconds, result.timing) + ")" : "");
    }
  }
  return table.without_empty_columns();
}

}  // namespace rnntlab::reports
