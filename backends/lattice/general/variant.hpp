#pragma once

#include <cstdint>
#include <span>

#include "api/call.hpp"

// The transducer lattices other than plain RNN-T. docs/transducers.md defines them.
namespace rnntlab::transducer {

enum class Topology : std::int32_t { kRegular, kModified, kConstrained };

/// The frames that a label takes, where there are no durations.
constexpr int frames_of_label(Topology topology) {
  switch (topology) {
    case Topology::kRegular: return 0;
    case Topology::kModified:
    case Topology::kConstrained: return 1;
  }
  throw api::BadArgument("topology: no kernel knows this one");
}

/// The most durations, or big blanks, that a lattice may have.
constexpr int kMaxDurations = 16;

/// Which lattice a call asks for. The lists belong to the call.
struct Variant {
  Topology topology = Topology::kRegular;
  std::span<const std::int64_t> durations = {};  ///< TDT's.
  std::span<const std::int64_t> big_blank_durations = {};
  float sigma = 0;
  bool hat = false;

  /// Reads whichever of these options the call's operation has.
  static Variant of(const api::Call& call);

  /// Whether its arcs are those of plain RNN-T, which has quicker kernels of its own.
  bool is_plain() const {
    // This names every field, so that a new one does not compile until it is considered here.
    const auto& [own_topology, own_durations, big_blanks, own_sigma, has_hat] = *this;
    return own_topology == Topology::kRegular && own_durations.empty() && big_blanks.empty() && own_sigma == 0 &&
           !has_hat;
  }
};

api::OptionInfo topology_option();

/// Throws api::BadArgument for an illegal list of durations. A workspace may be sized before its call has been checked.
void require_legal_durations(const Variant& variant);

/// `tokens` is the number of classes that are not durations.
Status check_variant(const Variant& variant, std::int64_t tokens, std::int64_t blank, InputKind input);

}  // namespace rnntlab::transducer
