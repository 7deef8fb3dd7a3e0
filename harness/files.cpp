#include "harness/files.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <sstream>

#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {

namespace fs = std::filesystem;

std::string read_text(const fs::path& path) {
  if (fs::is_directory(path)) throw UsageError("{}: is a folder, not a file", path.string());
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw UsageError("{}: cannot be read: {}", path.string(), std::strerror(errno));
  std::ostringstream contents;
  contents << stream.rdbuf();
  std::string text = contents.str();
  if (text.find('\0') != std::string::npos) {
    throw UsageError("{}: is UTF-16 or not text; save it as UTF-8", path.string());
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

Json parse_versioned_json(std::string_view text, const std::string& source, int newest_version) {
  Json json;
  try {
    json = Json::parse(text, nullptr, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    throw UsageError("{}: is not valid JSON: {}", source, message_of(error));
  }
  if (!json.is_object()) throw UsageError("{}: expected a JSON object, got {}", source, json.type_name());
  const Json version = json.value("format_version", Json(1));
  const int number = parse_whole(version.is_string() ? version.get<std::string>() : to_text(version)).value_or(0);
  if (number < 1 || number > newest_version) {
    throw UsageError("{}: has format_version {}, and this rnntlab reads 1 to {}", source, to_text(version),
                     newest_version);
  }
  return json;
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

void write_text(const fs::path& path, std::string_view text) {
  OutputFile file(path);
  file.stream() << text;
  file.commit();
}

}  // namespace rnntlab::harness
