// Lengths files come from spreadsheets, pandas and shell scripts, and often hold transcripts beside the two numbers.
// Some writers quote such text and some do not, and the file does not say which. So a quote can mean two things:
//
//   "He said     12  3        Unquoted, these are two rows. Quoted, they are one row, whose first cell has two lines.
//   go home"     40  7
//
// The reader tries both meanings. It takes the one that makes sense, and stops with the line if both do.
#include <algorithm>
#include <optional>

#include "harness/cases/lengths.hpp"
#include "harness/files.hpp"
#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

constexpr std::uint64_t kMaxLengthsBytes = 2'000'000'000;
constexpr std::size_t kMaxRowBytes = 1'000'000;
constexpr std::int64_t kLastHeadingLine = 1'000;
constexpr std::string_view kLineBreaks = "\r\n";

using Cells = std::vector<std::string_view>;

struct Record {
  std::string_view text;  ///< Without its last line break.
  Cells cells;            ///< Without quotes or spaces round them.
};

std::string_view first_line(std::string_view text) {
  return text.substr(
      0, std::find_if(text.begin(), text.end(), [](char c) { return c == '\n' || c == '\r'; }) - text.begin());
}

std::string_view after_line(std::string_view text) {
  text.remove_prefix(first_line(text).size());
  return text.substr(std::min<std::size_t>(text.starts_with(kLineBreaks) ? 2 : 1, text.size()));
}

/// The position of the quote that closes the one at the start of `text`, if a writer of CSV could have put it there.
std::optional<std::size_t> closing_quote(std::string_view text, char separator) {
  std::size_t quote = text.find('"', 1);
  while (quote != std::string_view::npos && text.substr(quote + 1, 1) == "\"") quote = text.find('"', quote + 2);
  if (quote == std::string_view::npos) return std::nullopt;
  if (first_line(text.substr(0, quote)).size() == quote) return quote;
  const std::size_t next = text.find_first_not_of(' ', quote + 1);
  const bool ends_cell =
      next == std::string_view::npos || text[next] == separator || kLineBreaks.find(text[next]) != std::string::npos;
  return ends_cell ? std::optional(quote) : std::nullopt;
}

enum class Quotes { kEncloseCells, kAreText };

Record first_record(std::string_view text, char separator, Quotes quotes) {
  Record record;
  for (std::size_t start = 0;;) {
    start = std::min(text.find_first_not_of(' ', start), text.size());
    const std::string_view rest = text.substr(start);
    const std::size_t closing =
        quotes == Quotes::kEncloseCells && rest.starts_with('"') ? closing_quote(rest, separator).value_or(0) : 0;
    const auto ends_cell = [&](char letter) { return letter == separator || letter == '\n' || letter == '\r'; };
    const std::size_t size = std::find_if(rest.begin() + closing, rest.end(), ends_cell) - rest.begin();
    const std::string_view cell = trimmed(rest.substr(0, size));
    record.cells.push_back(closing > 0 && cell.size() == closing + 1 ? trimmed(cell.substr(1, closing - 1)) : cell);
    start += size + 1;
    if (size < rest.size() && rest[size] == separator) continue;
    record.text = text.substr(0, start - 1);
    return record;
  }
}

/// Spreadsheets pad rows with empty cells.
std::size_t filled_width(const Cells& cells) {
  return cells.rend() - std::find_if(cells.rbegin(), cells.rend(), [](std::string_view cell) { return !cell.empty(); });
}

struct CountColumn {
  const char* heading;
  int lowest;
  std::size_t position = 0;

  std::string_view cell_in(const Cells& cells) const { return position < cells.size() ? cells[position] : ""; }

  /// Takes "150.0", "150,0" and "1.5e2", but not "1.000" or "1,000", which may be one or a thousand.
  std::optional<int> count_in(const Cells& cells) const {
    std::string text(cell_in(cells));
    std::replace(text.begin(), text.end(), ',', '.');
    const std::optional<int> count = text.ends_with(".000") ? std::nullopt : parse_whole(text);
    return count && *count >= lowest && *count < kMaxExtent ? count : std::nullopt;
  }
};

struct Header {
  char separator;
  std::size_t width;
  CountColumn frames;
  CountColumn labels{"labels", 0};

  std::optional<Lengths> row_in(const Cells& cells) const {
    const std::optional<int> frame_count = frames.count_in(cells);
    const std::optional<int> label_count = labels.count_in(cells);
    if (!frame_count || !label_count || filled_width(cells) > width) return std::nullopt;
    return Lengths{*frame_count, *label_count};
  }

  std::optional<Lengths> unquoted_row_in(std::string_view line) const {
    return row_in(first_record(line, separator, Quotes::kAreText).cells);
  }
};

/// Not any line that starts with '#': a spreadsheet writes "#N/A" in place of a value.
bool is_comment(std::string_view line) { return line.starts_with("# ") || trimmed(line) == "#"; }

class LengthsReader {
 public:
  LengthsReader(std::string_view text, std::string path, int fewest_frames)
      : rest_(text), path_(std::move(path)), fewest_frames_(fewest_frames) {}

  std::vector<Lengths> read() {
    while (!header_) {
      if (rest_.empty()) throw UsageError("{}: no line has the headings 'frames' and 'labels'", path_);
      if (line_ > kLastHeadingLine) {
        throw UsageError("{}: none of the first {} lines has the headings 'frames' and 'labels'", path_,
                         kLastHeadingLine);
      }
      if (!take_header()) pass(first_line(rest_));
    }
    std::vector<Lengths> rows;
    while (!rest_.empty()) {
      const Record record = first_record(window(), header_->separator, Quotes::kEncloseCells);
      if (const std::optional<Lengths> row = header_->row_in(record.cells)) {
        refuse_second_meaning(*header_, record, *row);
        rows.push_back(*row);
        pass(record.text);
      } else if (filled_width(record.cells) == 0) {
        pass(record.text);
      } else if (!take_header()) {  // Files that were joined end to end repeat it.
        if (!is_comment(first_line(rest_))) throw fault_of(*header_, record.cells);
        pass(first_line(rest_));
      }
    }
    return rows;
  }

 private:
  UsageError error(const std::string& cause) const { return UsageError("{}, line {}: {}", path_, line_, cause); }

  /// As much of the text as one row may take, so that no row costs more than that to read.
  std::string_view window() const {
    const std::string_view text = rest_.substr(0, kMaxRowBytes + 1);
    if (text.size() <= kMaxRowBytes) return text;
    const std::size_t last_break = text.find_last_of(kLineBreaks);
    if (last_break == std::string_view::npos) throw error("is longer than " + readable_bytes(kMaxRowBytes));
    return text.substr(0, last_break);
  }

  void pass(std::string_view lines) {
    const std::size_t left = rest_.size() - lines.size();
    do {
      rest_ = after_line(rest_);
      ++line_;
    } while (rest_.size() > left);
  }

  bool take_header() {
    // numpy.savetxt writes its header as a comment.
    const std::size_t mark = rest_.starts_with("# ") ? 2 : 0;
    for (const char separator : {',', ';', '\t', '|'}) {
      const Record record = first_record(window().substr(mark), separator, Quotes::kEncloseCells);
      Header header{separator, filled_width(record.cells), {"frames", fewest_frames_}};
      const auto find = [&](CountColumn& column) {
        const auto is_it = [&](std::string_view cell) { return lower_case(cell) == column.heading; };
        column.position = std::find_if(record.cells.begin(), record.cells.end(), is_it) - record.cells.begin();
        return std::count_if(record.cells.begin(), record.cells.end(), is_it);
      };
      const auto matches = find(header.frames) * find(header.labels);
      if (matches == 0) continue;
      if (matches > 1) throw error("'frames' or 'labels' heads more than one column");
      header_ = header;
      pass(rest_.substr(0, mark + record.text.size()));
      return true;
    }
    return false;
  }

  void refuse_second_meaning(const Header& header, const Record& record, Lengths row) const {
    if (is_comment(record.text)) {
      throw error("starts with '# ' like a comment, yet holds lengths; put its first cell in quotes, or delete it");
    }
    if (record.text.find('"') == std::string_view::npos) return;
    int unquoted_rows = 0;
    bool has_other_lengths = false;
    for (std::string_view lines = record.text; !lines.empty(); lines = after_line(lines)) {
      const std::optional<Lengths> unquoted = header.unquoted_row_in(lines);
      if (!unquoted) continue;
      ++unquoted_rows;
      has_other_lengths = unquoted->frames != row.frames || unquoted->labels != row.labels;
    }
    // Stray quotes that enclose a separator leave their row short of cells.
    if (unquoted_rows > 1 || (has_other_lengths && record.cells.size() < header.width)) {
      throw error(
          "a quote here may be part of the text, or may enclose the cells after it; "
          "save the file with its text quoted, or with no column of text");
    }
  }

  UsageError fault_of(const Header& header, const Cells& cells) const {
    if (filled_width(cells) > header.width) {
      return error(fmt::format("has {} values under {} headings", filled_width(cells), header.width));
    }
    const CountColumn& column = header.frames.count_in(cells) ? header.labels : header.frames;
    return error(fmt::format("{}: expected a whole number from {} to {}, in digits alone; got '{}'", column.heading,
                             column.lowest, kMaxExtent - 1, column.cell_in(cells)));
  }

  std::string_view rest_;
  std::string path_;
  int fewest_frames_;
  std::int64_t line_ = 1;
  std::optional<Header> header_;
};

}  // namespace

std::vector<Lengths> read_lengths_file(const std::string& path, int fewest_frames) {
  const std::string text = read_text(path, kMaxLengthsBytes);
  return LengthsReader(text, path, fewest_frames).read();
}

}  // namespace rnntlab::harness
