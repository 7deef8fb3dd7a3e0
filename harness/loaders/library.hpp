#pragma once

#include <string>

#include "api/kernel.hpp"

namespace rnntlab::harness {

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

/// The file that "[NAME=]LIBRARY.so" names.
std::string library_path(const std::string& argument);

/// "[NAME=]LIBRARY.so", recognised by its symbols. Its kernels are held to `grade` at least. Throws UsageError.
api::Kernels load_library(const std::string& argument, Grade grade);

}  // namespace rnntlab::harness
