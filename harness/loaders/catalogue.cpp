#include "harness/loaders/catalogue.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "api/registry.hpp"
#include "api/v1/conversions.hpp"
#include "harness/cases/op.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

template <class Enum>
std::vector<std::string> names_of(const std::vector<Enum>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Enum value : values) names.emplace_back(name_of(value));
  return names;
}

std::vector<std::string> inputs_of(const api::KernelInfo& info) {
  std::vector<std::string> inputs;
  const int index = api::index_named(info.operation->options, "input");
  if (index < 0) return inputs;
  const api::OptionInfo& input = info.operation->options[index];
  for (std::size_t i = 0; i < input.choices.size(); ++i) {
    if (info.takes(input, static_cast<double>(i))) inputs.push_back(input.choices[i]);
  }
  return inputs;
}

/// Its features, and then its options. The options that were features in the first release keep their names and places.
std::vector<std::string> features_of(const api::KernelInfo& info) {
  std::vector<std::string> options = info.options;
  std::erase_if(options, [](const std::string& option) { return option == "blank" || option.starts_with("input"); });
  std::uint32_t bits = info.features;
  for (const auto& [feature, option] : v1::kOptionFeatures) {
    if (std::erase(options, option) > 0) bits |= feature;
  }
  std::vector<std::string> features;
  for (std::size_t bit = 0; bit < feature_names().size(); ++bit) {
    if ((bits >> bit & 1U) != 0) features.emplace_back(feature_names()[bit]);
  }
  features.insert(features.end(), options.begin(), options.end());
  return features;
}

bool matches(const std::string& pattern, const BackendCard& card) {
  return pattern == card.name || fnmatch(pattern.c_str(), card.name.c_str(), 0) == 0;
}

}  // namespace

std::span<const std::string_view> feature_names() {
  static constexpr std::array<std::string_view, 20> kFeatureNames{"fastemit",
                                                                  "weights",
                                                                  "clamp",
                                                                  "zero-infinity",
                                                                  "costs-only",
                                                                  "forward-backward",
                                                                  "in-place",
                                                                  "int64",
                                                                  "unaligned",
                                                                  "checks-inputs",
                                                                  "determinism",
                                                                  "stream",
                                                                  "graph",
                                                                  "fastemit-scales-cost",
                                                                  "strides",
                                                                  "norm-by-times",
                                                                  "aligns",
                                                                  kHostileInput,
                                                                  "float32-parameters",
                                                                  "optional-bias"};
  return kFeatureNames;
}

Catalogue::Catalogue() {
  add(make_reference_backends(), "");
  for (const api::Kernel* backend : api::kernels()) {
    if (find_op(backend->info().operation->name) != nullptr) entries_.push_back({backend, ""});
  }
}

void Catalogue::add(api::Kernels backends, const std::string& load_flag) {
  for (auto& backend : backends) {
    const std::string& name = backend->info().name;
    if (std::any_of(entries_.begin(), entries_.end(), [&](const Entry& e) { return e.backend->info().name == name; })) {
      throw UsageError("{}: a backend is already called '{}'; give this one another with NAME=", load_flag, name);
    }
    entries_.push_back({backend.get(), load_flag});
    owned_.push_back(std::move(backend));
  }
}

const api::Kernel& Catalogue::find(const std::string& name) const {
  for (const Entry& entry : entries_) {
    if (entry.backend->info().name == name) return *entry.backend;
  }
  throw UsageError("no backend is called '{}'; `rnntlab list` shows them", name);
}

std::vector<BackendCard> Catalogue::cards() const {
  std::vector<BackendCard> cards;
  for (const auto& [backend, load_flag] : entries_) {
    const api::KernelInfo& info = backend->info();
    cards.push_back({info.name, info.operation->name, std::string(name_of(info.device)), info.layouts.front(),
                     std::string(name_of(info.grade)), inputs_of(info), names_of(info.element_types), features_of(info),
                     backend->availability().message, load_flag});
  }
  return cards;
}

std::vector<BackendCard> select(const std::vector<BackendCard>& cards, const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    if (std::any_of(cards.begin(), cards.end(), [&](const BackendCard& card) { return matches(pattern, card); }))
      continue;
    std::string names;
    for (const BackendCard& card : cards) names += (names.empty() ? "" : ", ") + card.name;
    throw UsageError("no backend matches '{}'; there are {}", pattern, names);
  }
  std::vector<BackendCard> chosen;
  std::copy_if(cards.begin(), cards.end(), std::back_inserter(chosen), [&](const BackendCard& card) {
    return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& p) { return matches(p, card); });
  });
  return chosen;
}

}  // namespace rnntlab::harness
