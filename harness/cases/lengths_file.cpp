#include <algorithm>
#include <optional>

#include "harness/cases/lengths.hpp"
#include "harness/files.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

struct Header {
  char separator;
  std::size_t frames;
  std::size_t labels;
  std::size_t width;
};

struct Record {
  int line;
  std::string text;
};

/// Lines, but for line breaks inside quotes, which a column of transcripts may have.
std::vector<Record> split_records(const std::string& text, const std::string& path) {
  std::vector<Record> records{{1, ""}};
  bool quoted = false;
  int line = 1;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '\r' && text[i + 1] == '\n') continue;
    const bool is_break = letter == '\n' || letter == '\r';
    if (is_break) ++line;
    const std::string& so_far = records.back().text;
    const bool may_open = so_far.empty() || std::string_view(",;\t\"").find(so_far.back()) != std::string::npos;
    if (letter == '"' && (quoted || may_open)) quoted = !quoted;
    if (is_break && !quoted) {
      records.push_back({line, ""});
    } else {
      records.back().text += letter;
    }
  }
  if (quoted) throw UsageError("{}, line {}: a quote is never closed", path, records.back().line);
  return records;
}

std::vector<std::string> split_fields(const std::string& record, char separator) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  char previous = separator;
  for (const char letter : record) {
    if (letter == '"' && (quoted || previous == '"' || trimmed(fields.back()).empty())) {
      quoted = !quoted;
    } else if (letter == separator && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += letter;
    }
    previous = letter;
  }
  for (std::string& field : fields) field = lower_case(trimmed(field));
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  return fields;
}

/// numpy.savetxt writes its header as a comment.
std::optional<Header> parse_header(const Record& record, const std::string& path) {
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<std::string> fields =
        split_fields(record.text.substr(record.text.starts_with("# ") ? 2 : 0), separator);
    const auto count = [&](const char* name) { return std::count(fields.begin(), fields.end(), name); };
    const auto position = [&](const char* name) {
      return static_cast<std::size_t>(std::find(fields.begin(), fields.end(), name) - fields.begin());
    };
    if (count("frames") == 0 || count("labels") == 0) continue;
    if (count("frames") + count("labels") > 2) {
      throw UsageError("{}, line {}: 'frames' or 'labels' heads more than one column", path, record.line);
    }
    return Header{separator, position("frames"), position("labels"), fields.size()};
  }
  return std::nullopt;
}

/// Takes "150.0", "150,0" and "1.5e2", but not "1.000" or "1,000", which may be one or a thousand.
std::optional<int> parse_count(std::string text) {
  std::replace(text.begin(), text.end(), ',', '.');
  return text.ends_with(".000") ? std::nullopt : parse_whole(text);
}

/// Not any line that starts with '#': a spreadsheet writes "#N/A" in place of a value.
bool is_comment(std::string_view line) { return line.starts_with("# ") || trimmed(line) == "#"; }

}  // namespace

std::vector<Lengths> read_lengths_file(const std::string& path) {
  std::optional<Header> header;
  std::vector<Lengths> rows;
  for (const Record& record : split_records(read_text(path), path)) {
    if (const auto found = parse_header(record, path)) {
      header = found;
      continue;
    }
    if (!header || is_comment(record.text)) continue;
    const std::vector<std::string> fields = split_fields(record.text, header->separator);
    if (fields.empty()) continue;
    if (fields.size() > header->width) {
      throw UsageError("{}, line {}: has {} values under {} headings", path, record.line, fields.size(), header->width);
    }
    const auto read = [&](std::size_t column, const char* name, int lowest) {
      const std::string text = column < fields.size() ? fields[column] : "";
      const auto value = parse_count(text);
      if (!value || *value < lowest || *value >= kMaxExtent) {
        throw UsageError("{}, line {}: {}: expected a whole number from {} to {}, in digits alone; got '{}'", path,
                         record.line, name, lowest, kMaxExtent - 1, text);
      }
      return *value;
    };
    rows.push_back({read(header->frames, "frames", 1), read(header->labels, "labels", 0)});
  }
  if (!header) throw UsageError("{}: no line has the headings 'frames' and 'labels'", path);
  return rows;
}

}  // namespace rnntlab::harness
