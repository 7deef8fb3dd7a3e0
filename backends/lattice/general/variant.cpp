#include "lattice/general/variant.hpp"

#include <fmt/format.h>

#include "api/refusals.hpp"

namespace rnntlab::transducer {
namespace {

using core::invalid;

Status check_durations(const char* argument, std::span<const std::int64_t> durations, std::int64_t shortest) {
  if (durations.size() > kMaxDurations) {
    return invalid(argument, fmt::format("at most {} of them", kMaxDurations), durations.size());
  }
  for (const std::int64_t duration : durations) {
    if (Status status = core::check_range(argument, duration, shortest, kMaxExtent); !status.ok()) return status;
    if (std::ranges::count(durations, duration) > 1) {
      return invalid(argument, "each one once", fmt::format("{} more than once", duration));
    }
  }
  return {};
}

Status check_both_durations(const Variant& variant) {
  return core::first_failure({check_durations("durations", variant.durations, 0),
                              check_durations("big_blank_durations", variant.big_blank_durations, 1)});
}

Status check_combination(const Variant& variant, InputKind input) {
  const bool has_jumps = !variant.durations.empty() || !variant.big_blank_durations.empty();
  if (has_jumps && variant.topology != Topology::kRegular) {
    return invalid("topology", "regular, since there are durations",
                   topology_option().choices[static_cast<int>(variant.topology)]);
  }
  if (variant.hat && has_jumps) return invalid("hat", "a single blank", "big blanks");
  if (variant.hat && input != InputKind::kLogits) return invalid("hat", "logits", name_of(input));
  return {};
}

}  // namespace

Variant Variant::of(const api::Call& call) {
  const auto number = [&](const char* name) { return call.has_option(name) ? call.option(name) : 0; };
  const auto list = [&](const char* name) {
    return call.has_option(name) ? call.list(name) : std::span<const std::int64_t>();
  };
  return {static_cast<Topology>(number("topology")), list("durations"), list("big_blank_durations"),
          static_cast<float>(number("sigma")),

          number("hat") != 0};
}

api::OptionInfo topology_option() {
  return {"topology", api::OptionType::kChoice, 0, {"regular", "modified", "constrained"}};
}

void require_legal_durations(const Variant& variant) {
  if (const Status status = check_both_durations(variant); !status.ok()) throw api::BadArgument(status.message);
}

Status check_variant(const Variant& variant, std::int64_t tokens, std::int64_t blank, InputKind input) {
  Status status = core::first_failure({check_both_durations(variant), check_combination(variant, input)});
  if (!status.ok()) return status;
  if (variant.durations.size() == 1 && variant.durations.front() == 0) {
    return invalid("durations", "at least one above 0, for the blank that ends a path", "0 alone");
  }
  const std::int64_t durations = std::ssize(variant.durations);
  if (tokens < 1) return invalid("V", fmt::format("more than the {} durations", durations), tokens + durations);
  if (const std::int64_t big_blanks = std::ssize(variant.big_blank_durations); blank >= 0 && blank < big_blanks) {
    return invalid("blank", fmt::format("{} or more, since the big blanks are the classes below it", big_blanks),
                   blank);
  }
  return core::check_range("blank", blank, 0, tokens - 1);
}

}  // namespace rnntlab::transducer
