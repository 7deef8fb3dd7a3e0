#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "harness/json.hpp"

namespace rnntlab::harness {

/// A text file without its byte-order mark.
std::string read_text(const std::filesystem::path& path);

/// An object whose "format_version", if it has one, is no newer than `newest_version`. `source` names it in errors.
Json parse_versioned_json(std::string_view text, const std::string& source, int newest_version);

/// A file that appears whole or not at all, and leaves what was there alone until then. Opening one early shows that
/// its path can be written before any time is spent.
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

void write_text(const std::filesystem::path& path, std::string_view text);

}  // namespace rnntlab::harness
