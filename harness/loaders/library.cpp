#include "harness/loaders/library.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "harness/loaders/peers/peer.hpp"
#include "harness/loaders/plugin_v2.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {

namespace {

struct Interface {
  const char* symbol;
  api::Kernels (*load)(const Library&, const api::KernelInfo&);
};

constexpr Interface kInterfaces[] = {{kPluginV2Entry, load_plugin_v2},
                                     {"run_warp_rnnt", load_warp_rnnt},
                                     {"run_warp_rnnt_gather", load_warp_rnnt},
                                     {"run_warp_rnnt_compact", load_warp_rnnt},
                                     {"compute_rnnt_loss", load_warp_transducer},
                                     {"compute_ctc_loss", load_warp_ctc}};

}  // namespace

Library::Library(std::string path) : path_(std::move(path)) {
  if (!std::filesystem::is_regular_file(path_)) throw UsageError("--load {}: there is no such file", path_);
  // By its absolute path: given a bare name, dlopen would search the system's folders and not this one.
  handle_ = dlopen(std::filesystem::absolute(path_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) throw UsageError("--load {}: cannot be loaded: {}", path_, dlerror());
}

bool Library::has(const char* symbol) const { return dlsym(handle_, symbol) != nullptr; }

void* Library::require(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) throw UsageError("--load {}: has only part of its interface: {} is missing", path_, symbol);
  return address;
}

std::string library_path(const std::string& argument) {
  const std::size_t equals = argument.find('=');
  std::error_code missing;
  const bool is_named = equals < argument.find('/') && !std::filesystem::exists(argument, missing);
  return is_named ? argument.substr(equals + 1) : argument;
}

api::Kernels load_library(const std::string& argument, Grade grade) {
  const Library library(library_path(argument));
  const bool is_named = library.path() != argument;
  std::string name =
      is_named ? argument.substr(0, argument.find('=')) : std::filesystem::path(argument).filename().string();
  if (!is_named) name = name.substr(0, name.find('.')).substr(name.starts_with("lib") ? 3 : 0);
  if (name.empty() || name.find_first_of(",*?[\\") != std::string::npos) {
    throw UsageError("--load {}: give it a NAME= without commas or wildcards, so that --backend can choose it",
                     argument);
  }

  api::KernelInfo base;
  base.name = name;
  base.grade = grade;
  std::string symbols;
  for (const Interface& interface : kInterfaces) {
    if (library.has(interface.symbol)) return interface.load(library, base);
    symbols += (symbols.empty() ? "" : ", ") + std::string(interface.symbol);
  }
  if (library.has("rnntlab_plugin_entry")) {
    throw UsageError(
        "--load {}: is a plugin of version 1, which no longer loads; CHANGELOG.md shows how to move it to "
        "rnntlab/plugin_v2.h",
        library.path());
  }
  throw UsageError("--load {}: exports none of {}; is its function extern \"C\" and visible?", library.path(), symbols);
}

}  // namespace rnntlab::harness
