#include "harness/files.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {

namespace fs = std::filesystem;

std::string read_text(const fs::path& path, std::uint64_t max_bytes) {
  std::error_code error;
  if (fs::is_directory(path, error)) throw UsageError("{}: is a folder, not a file", path.string());
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw UsageError("{}: cannot be read: {}", path.string(), std::strerror(errno));
  const std::uint64_t size = fs::is_regular_file(path, error) ? fs::file_size(path) : 0;
  std::string text;
  std::array<char, 1 << 16> piece{};
  while (std::max<std::uint64_t>(size, text.size()) <= max_bytes && stream) {
    const std::string_view bytes(piece.data(), stream.read(piece.data(), piece.size()).gcount());
    if (bytes.find('\0') != std::string::npos) {
      throw UsageError("{}: is UTF-16 or not text; save it as UTF-8", path.string());
    }
    text += bytes;
  }
  if (stream.bad()) throw UsageError("{}: cannot be read: {}", path.string(), std::strerror(errno));
  if (std::max<std::uint64_t>(size, text.size()) > max_bytes) {
    throw UsageError("{}: is larger than {}, the limit for a file of its kind", path.string(),
                     readable_bytes(static_cast<double>(max_bytes)));
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  if (fs::exists(path_, error) && !fs::is_regular_file(path_, error)) {
    throw UsageError("{}: cannot be written: it exists and is not a file", path_.string());
  }
  if (path_.has_parent_path()) fs::create_directories(path_.parent_path(), error);
  partial_ = fmt::format("{}.{}.partial", path_.string(), getpid());
  stream_.open(partial_, std::ios::binary);
  if (!stream_) throw UsageError("{}: cannot be written: {}", path_.string(), std::strerror(errno));
}

OutputFile::~OutputFile() {
  std::error_code ignored;
  fs::remove(partial_, ignored);
}

void OutputFile::close() {
  if (stream_.is_open()) stream_.close();
  if (!stream_) throw UsageError("{}: cannot be written: {}", path_.string(), std::strerror(errno));
}

void OutputFile::commit() {
  close();
  fs::rename(partial_, path_);
}

void require_writable(const fs::path& path) { OutputFile(path).close(); }

void refuse_to_replace(const fs::path& output, const std::vector<std::string>& inputs) {
  // Writing makes the folders that are missing, after which "new/../suite.json" is the suite.
  std::error_code missing;
  const fs::path resolved = fs::weakly_canonical(output, missing);
  for (const std::string& input : inputs) {
    if (!fs::equivalent(resolved, input, missing)) continue;
    throw UsageError("{}: writing it would destroy {}, which this command reads", output.string(), input);
  }
}

std::string extension_of(const std::filesystem::path& path) { return lower_case(path.extension().string()); }

void write_text(const fs::path& path, std::string_view text) {
  OutputFile file(path);
  file.stream() << text;
  file.commit();
}

}  // namespace rnntlab::harness
