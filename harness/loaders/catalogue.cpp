#include "harness/loaders/catalogue.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "api/registry.hpp"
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

/// A name that a backend's card lists. It stands for a feature, or else for an option.
struct Capability {
  std::string_view name;
  std::uint32_t feature;
  std::string_view option = {};
};

/// Result files hold these names, in this order.
constexpr Capability kCapabilities[] = {{"fastemit", 0, "fastemit_lambda"},
                                        {"weights", kWeights},
                                        {"clamp", 0, "clamp"},
                                        {"zero-infinity", 0, "zero_infinity"},
                                        {"costs-only", kCostsOnly},
                                        {"forward-backward", kForwardBackward},
                                        {"in-place", kInPlace},
                                        {"int64", kInt64Indices},
                                        {"unaligned", kUnalignedScores},
                                        {"checks-inputs", kChecksInputs},
                                        {"determinism", kDeterministic},
                                        {"stream", kStreamOrdered},
                                        {"graph", kGraphSafe},
                                        {"fastemit-scales-cost", kFastEmitScalesCost},
                                        {"strides", kStrides},
                                        {"norm-by-times", 0, "norm_by_times"},
                                        {"aligns", kAligns},
                                        {kHostileInput, kSurvivesHostileInput},
                                        {"float32-parameters", kFloat32Parameters},
                                        {"optional-bias", kOptionalBias}};

/// Its capabilities, and then its other options.
std::vector<std::string> features_of(const api::KernelInfo& info) {
  std::vector<std::string> options = info.options;
  std::erase_if(options, [](const std::string& option) { return option == "blank" || option.starts_with("input"); });
  std::vector<std::string> features;
  for (const auto& [name, feature, option] : kCapabilities) {
    if ((info.features & feature) != 0 || std::erase(options, option) > 0) features.emplace_back(name);
  }
  features.insert(features.end(), options.begin(), options.end());
  return features;
}

bool matches(const std::string& pattern, const BackendCard& card) {
  return pattern == card.name || fnmatch(pattern.c_str(), card.name.c_str(), 0) == 0;
}

}  // namespace

std::uint32_t feature_named(std::string_view name) {
  const auto* const found = std::ranges::find(kCapabilities, name, &Capability::name);
  return found == std::end(kCapabilities) ? 0 : found->feature;
}

std::uint32_t known_features() {
  std::uint32_t features = 0;
  for (const Capability& capability : kCapabilities) features |= capability.feature;
  return features;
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
