#include "harness/sweeps/identity.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "harness/cases/case_folder.hpp"
#include "harness/cases/lengths.hpp"
#include "harness/results/run.hpp"
#include "rnntlab/rnntlab.h"

namespace rnntlab::harness {
namespace {

class Digest {
 public:
  Digest& add(std::string_view bytes) {
    constexpr std::uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
    state_ = state_ * kOddMultiplier + std::hash<std::string_view>{}(bytes);
    return *this;
  }

  Digest& add_file(const std::string& path) {
    std::ifstream stream(path, std::ios::binary);
    std::string piece(1 << 16, '\0');
    while (stream.read(piece.data(), std::ssize(piece)).gcount() > 0) {
      add(std::string_view(piece).substr(0, stream.gcount()));
    }
    return *this;
  }

  std::string text() const { return fmt::format("{:016x}", state_); }

 private:
  std::uint64_t state_ = 0;
};

/// For each lengths file, the case that takes the most rows of it.
std::map<std::string, const CaseSpec*> lengths_files_of(const std::vector<CaseSpec>& cases) {
  std::map<std::string, const CaseSpec*> files;
  for (const CaseSpec& spec : cases) {
    if (is_length_model(spec.lengths)) continue;
    const CaseSpec*& largest = files[spec.lengths];
    if (largest == nullptr || largest->utterances < spec.utterances) largest = &spec;
  }
  return files;
}

std::vector<std::string> folder_files_of(const std::vector<CaseSpec>& cases) {
  std::set<std::string> folders;
  std::vector<std::string> files;
  for (const CaseSpec& spec : cases) {
    if (spec.folder.empty() || !folders.insert(spec.folder).second) continue;
    for (std::string& file : folder_files(spec.folder)) files.push_back(std::move(file));
  }
  return files;
}

/// The file that holds a function's code.
std::string file_of(const char* (*function)()) {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(function), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  // The program itself has no name in the loader's list.
  return object == nullptr || *object->l_name == '\0' ? "/proc/self/exe" : object->l_name;
}

}  // namespace

std::vector<std::string> files_behind(const std::vector<CaseSpec>& cases) {
  std::vector<std::string> files = folder_files_of(cases);
  for (const auto& [path, spec] : lengths_files_of(cases)) files.push_back(path);
  return files;
}

std::map<std::string, std::string> file_digests(const std::vector<std::string>& paths) {
  std::map<std::string, std::string> digests;
  for (const std::string& path : paths) digests[valid_utf8(path)] = Digest().add_file(path).text();
  return digests;
}

std::map<std::string, std::string> case_digests(const std::vector<CaseSpec>& cases) {
  std::map<std::string, std::string> digests = file_digests(folder_files_of(cases));
  for (const auto& [path, spec] : lengths_files_of(cases)) {
    Digest rows;
    for (const auto [frames, labels] : make_lengths(*spec)) rows.add(fmt::format("{} {}", frames, labels));
    digests[valid_utf8(path)] = rows.text();
  }
  return digests;
}

std::string code_digest(const std::vector<std::string>& files) {
  // PyTorch brings gigabytes of libraries. As in make, the time of a large file stands for its contents.
  constexpr std::uintmax_t kMostBytesRead = 16'000'000;
  std::set<std::string> digests;
  for (const std::string& path : files) {
    std::error_code missing;
    const std::uintmax_t size = std::filesystem::file_size(path, missing);
    const auto time = std::filesystem::last_write_time(path, missing).time_since_epoch().count();
    if (missing) continue;
    digests.insert(size <= kMostBytesRead ? Digest().add_file(path).text() : fmt::format("{} {}", size, time));
  }
  Digest whole;
  for (const std::string& digest : digests) whole.add(digest);
  return whole.text();
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

std::vector<std::string> own_code_files() { return {file_of(build_commit), file_of(rnntlab_version)}; }

}  // namespace rnntlab::harness
