#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "harness/json.hpp"

namespace rnntlab::harness {

/// The most that a suite or a case.json may hold.
constexpr std::uint64_t kMaxSettingsBytes = 64'000'000;

/// A text file or a pipe, without its byte-order mark. A file larger than `max_bytes` is refused unread.
std::string read_text(const std::filesystem::path& path, std::uint64_t max_bytes = kMaxSettingsBytes);

/// A file that appears whole or not at all, and leaves what was there alone until then. A signal that ends the
/// process leaves a ".partial" file behind, so open one only when its contents are ready.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  std::ostream& stream() { return stream_; }
  /// Ends the writing. With several files, close all of them before committing any.
  void close();
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  std::ofstream stream_;
};

/// Throws the UsageError that writing would, before any time is spent on the contents.
void require_writable(const std::filesystem::path& path);

/// Throws UsageError if `output` is one of `inputs`, under any name.
void refuse_to_replace(const std::filesystem::path& output, const std::vector<std::string>& inputs);

/// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

void write_text(const std::filesystem::path& path, std::string_view text);

}  // namespace rnntlab::harness
