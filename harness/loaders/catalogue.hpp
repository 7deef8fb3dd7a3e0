#pragma once

#include <string>
#include <vector>

#include "api/kernel.hpp"
#include "harness/results/result.hpp"

namespace rnntlab::harness {

/// The backends that a command can choose from: the library's, the reference, and whatever was loaded.
class Catalogue {
 public:
  Catalogue();

  /// `load_flag` is how a command brings them in. Throws UsageError if a name is taken.
  void add(api::Kernels backends, const std::string& load_flag);

  /// Throws UsageError.
  const api::Kernel& find(const std::string& name) const;

  std::vector<BackendCard> cards() const;

  /// The libraries and Python modules that its backends' code came from.
  std::vector<std::string> code_files;

 private:
  struct Entry {
    const api::Kernel* backend;
    std::string load_flag;
  };

  api::Kernels owned_;
  std::vector<Entry> entries_;
};

/// The float64 reference as backends, one for each operation, with their outputs rounded as any backend's are.
api::Kernels make_reference_backends();

/// By the name that a card lists. 0 if that is no feature's.
std::uint32_t feature_named(std::string_view name);
std::uint32_t known_features();

/// The cards that match names or globs, in the catalogue's order. Throws UsageError for a pattern that matches none.
std::vector<BackendCard> select(const std::vector<BackendCard>& cards, const std::vector<std::string>& patterns);

}  // namespace rnntlab::harness
