#pragma once

#include <cstdint>
#include <span>

#include "api/call.hpp"

// The transducer lattices other than plain RNN-T. docs/transducers.md defines them.
namespace rnntlab::transducer {

enum class Topology : std::int32_t { kRegular, kModified, kConstrained };

/// The most durations, or big blanks, that a lattice may have.
constexpr int kMaxDurations = 16;

/// Which lattice a call asks for. The lists belong to the call.
struct Variant {
  Topology topology = Topology::kRegular;
  std::span<const std::int64_t> durations = {};  ///< TDT's.
  std::span<const std::int64_t> big_blank_durations = {};
  float sigma = 0;
  float delay_penalty = 0;
  bool hat = false;

  /// Reads whichever of these options the call's operation has.
  static Variant of(const api::Call& call);

  /// Whether it is plain RNN-T, which has quicker kernels of its own.
  bool is_plain() const {
    return topology == Topology::kRegular && durations.empty() && big_blank_durations.empty() && sigma == 0 &&
           delay_penalty == 0 && !hat;
  }
};

api::OptionInfo topology_option();

/// Throws api::BadArgument for an illegal list of durations. A workspace may be sized before its call has been checked.
void require_legal_durations(const Variant& variant);

/// `tokens` is the number of classes that are not durations.
RNNTLAB_API Status check_variant(const Variant& variant, std::int64_t tokens, std::int64_t blank, InputKind input);

}  // namespace rnntlab::transducer
