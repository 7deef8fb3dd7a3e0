#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/cases/lengths.hpp"
#include "rnntlab/backend.hpp"
#include "rnntlab/registry.hpp"

namespace rnntlab::harness {

struct Batch;

using Backends = std::vector<std::unique_ptr<Backend>>;

/// A shared library whose symbols stay its own: several of the peers export the same names.
/// It is never unloaded, since its kernels may be registered with the CUDA runtime until the process ends.
class Library {
 public:
  /// Throws UsageError.
  explicit Library(std::string path);

  const std::string& path() const { return path_; }
  bool has(const char* symbol) const;

  /// Throws UsageError if it is missing.
  template <class Function>
  Function* function(const char* symbol) const {
    return reinterpret_cast<Function*>(require(symbol));
  }

 private:
  void* require(const char* symbol) const;

  std::string path_;
  void* handle_;
};

/// An outside kernel, dressed as a backend.
class Adapter : public Backend {
 public:
  using Backend::Backend;

  Status availability() const override {
    return info().device == DeviceKind::kCuda ? find_backend("cuda-dense")->availability() : Status{};
  }
};

/// For an interface that wants something which its callers work out on the host. Fetching the lengths back from the
/// device inside the timed call would charge the kernel for a wait that is the harness's doing.
class HostLengthsAdapter : public Adapter {
 public:
  using Adapter::Adapter;

  /// Called before the runs of each batch.
  virtual void remember(const Batch& batch) const = 0;
};

/// Each makes the backends of one interface. `base` has the name they start with and the grade they are held to.
Backends load_plugin(const Library& library, const BackendInfo& base);
Backends load_warp_rnnt(const Library& library, const BackendInfo& base);
Backends load_warp_transducer(const Library& library, const BackendInfo& base);

/// "[NAME=]LIBRARY.so", recognised by its symbols. Throws UsageError.
Backends load_library(const std::string& argument, Grade grade);

}  // namespace rnntlab::harness
