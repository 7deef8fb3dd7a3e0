#include "reports/svg.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "reports/table.hpp"

namespace rnntlab::reports {
namespace {

constexpr double kWidth = 480;
constexpr double kLine = 16;
constexpr double kMargin = 8;
/// The first seven are Okabe and Ito's, which readers with colour blindness can tell apart.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
                              "#000000", "#8c6d31", "#7b4fa3", "#999999", "#6b8e23", "#332288"};

const char* colour(std::size_t index) { return kColours[index % kColours.size()]; }

std::string text(double x, double y, const std::string& words, const char* attributes = "") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes, escape_html(words));
}

std::string box(double x, double y, double width, double height, const std::string& fill) {
  return fmt::format("<rect x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\" fill=\"{}\"/>\n", x, y, width,
                     height, fill);
}

/// Upright or level, with a cap across each end.
std::string error_bar(double x1, double y1, double x2, double y2, const char* stroke) {
  const char* cap = x1 == x2 && y1 != y2 ? "m-3 0h6m-3 0" : "m0-3v6m0-3";
  return fmt::format(
      "<path class=\"error-bar\" d=\"M{1:.1f} {2:.1f}{0}L{3:.1f} {4:.1f}{0}\" fill=\"none\" stroke=\"{5}\"/>\n", cap,
      x1, y1, x2, y2, stroke);
}

std::string picture(const std::string& title, double height, const std::string& body) {
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {} {:.0f}\" role=\"img\" font-family=\"sans-serif\" "
      "font-size=\"11\" fill=\"#222\"><title>{}</title>\n{}{}{}</svg>\n",
      kWidth, height, escape_html(title), box(0, 0, kWidth, height, "#fff"),
      text(kMargin, kLine, title, "font-weight=\"bold\""), body);
}

/// Draws keys in rows from `y` down, and leaves `y` below them.
std::string legend_from(double& y, const std::vector<std::pair<std::string, std::size_t>>& keys) {
  constexpr double kLetterWidth = 6.4;
  std::string body;
  double x = kMargin;
  for (const auto& [name, index] : keys) {
    const double width = 24 + kLetterWidth * static_cast<double>(name.size());
    if (x > kMargin && x + width > kWidth) {
      x = kMargin;
      y += kLine;
    }
    body += box(x, y - 9, 10, 10, colour(index)) + text(x + 14, y, name);
    x += width;
  }
  if (!keys.empty()) y += kLine;
  return body;
}

class LogAxis {
 public:
  LogAxis(const std::set<double>& values, double from, double to) : from_(from), to_(to) {
    const double pad = std::max(0.05 * (std::log10(*values.rbegin()) - std::log10(*values.begin())), 0.05);
    low_ = std::log10(*values.begin()) - pad;
    high_ = std::log10(*values.rbegin()) + pad;
  }

  double at(double value) const { return std::lerp(from_, to_, (std::log10(value) - low_) / (high_ - low_)); }

  std::vector<double> ticks() const {
    const double span = high_ - low_;
    const std::vector<double> steps = span > 2.5   ? std::vector<double>{1}
                                      : span > 0.8 ? std::vector<double>{1, 2, 5}
                                                   : std::vector<double>{1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8};
    std::vector<double> ticks;
    for (int decade = static_cast<int>(std::floor(low_)); decade <= high_; decade += 1 + static_cast<int>(span / 9)) {
      for (const double step : steps) {
        const double position = decade + std::log10(step);
        if (position >= low_ && position <= high_) ticks.push_back(step * std::pow(10.0, decade));
      }
    }
    return ticks;
  }

 private:
  double from_;
  double to_;
  double low_;
  double high_;
};

/// White within a hundredth of the bound, blue up to it, and then from orange to dark red at a thousand times.
std::string heat_colour(double ratio) {
  const double level = std::clamp(std::log10(std::max(ratio, 1e-9)), -2.0, 3.0);
  if (ratio <= 1) return fmt::format("hsl(205,60%,{:.0f}%)", 78 - 10 * level);
  return fmt::format("hsl({:.0f},90%,{:.0f}%)", 30 - 10 * level, 58 - 9 * level);
}

}  // namespace

std::string line_chart(const std::string& title, const std::string& x_label, const std::string& y_label,
                       std::vector<Series> series) {
  constexpr double kLeft = 58;
  constexpr double kTop = 42;
  constexpr double kBottom = 230;
  std::set<double> xs;
  std::set<double> ys;
  for (Series& line : series) {
    std::erase_if(line.points, [](const auto& point) { return !(point.first > 0 && point.second > 0); });
    std::erase_if(line.error_bars,
                  [&](const auto& bar) { return !line.points.contains(bar.first) || bar.second.low <= 0; });
    for (const auto& [x, y] : line.points) {
      xs.insert(x);
      ys.insert(y);
    }
    for (const auto& [x, bar] : line.error_bars) ys.insert({bar.low, bar.high});
  }
  if (xs.empty()) return "";
  const LogAxis x_axis(xs, kLeft, kWidth - 2 * kMargin);
  const LogAxis y_axis(ys, kBottom, kTop);
  std::string body = text(kMargin, 2 * kLine, y_label) + text(kWidth / 2, kBottom + 2 * kLine, x_label);
  for (const double tick : y_axis.ticks()) {
    body += box(kLeft, y_axis.at(tick), kWidth - kLeft - 2 * kMargin, 0.6, "#ddd") +
            text(kLeft - 5, y_axis.at(tick) + 4, fmt::format("{:g}", tick), "text-anchor=\"end\"");
  }
  for (const double tick : x_axis.ticks()) {
    if (std::abs(tick - std::round(tick)) > 0.01) continue;
    body += box(x_axis.at(tick), kTop, 0.6, kBottom - kTop, "#ddd") +
            text(x_axis.at(tick), kBottom + kLine, fmt::format("{:g}", tick), "text-anchor=\"middle\"");
  }
  std::vector<std::pair<std::string, std::size_t>> keys;
  for (const Series& line : series) {
    std::string points;
    for (const auto& [x, y] : line.points) {
      points += fmt::format("{:.1f},{:.1f} ", x_axis.at(x), y_axis.at(y));
      if (!line.dashed) body += box(x_axis.at(x) - 2, y_axis.at(y) - 2, 4, 4, colour(line.colour));
    }
    for (const auto& [x, bar] : line.error_bars) {
      body += error_bar(x_axis.at(x), y_axis.at(bar.low), x_axis.at(x), y_axis.at(bar.high), colour(line.colour));
    }
    body += fmt::format("<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" {}/>\n", points, colour(line.colour),
                        line.dashed ? "stroke-dasharray=\"4 3\"" : "stroke-width=\"1.6\"");
    if (!line.dashed) keys.emplace_back(line.name, line.colour);
  }
  double y = kBottom + 3.3 * kLine;
  body += legend_from(y, keys);
  return picture(title, y, body);
}

std::string bar_chart(const std::string& title, const std::vector<std::string>& legend,
                      const std::vector<BarGroup>& groups) {
  constexpr double kBarStart = 140;
  constexpr double kBarWidth = 235;
  constexpr std::size_t kLongestLabel = 22;
  if (groups.empty()) return "";
  std::vector<std::pair<std::string, std::size_t>> keys;
  keys.reserve(legend.size());
  for (const std::string& name : legend) keys.emplace_back(name, keys.size());
  double y = 2.3 * kLine;
  std::string body = legend_from(y, keys);
  for (const BarGroup& group : groups) {
    body += text(kMargin, y, group.title, "fill=\"#555\"");
    for (const Bar& bar : group.bars) {
      y += kLine - 2;
      const char* squeezed = R"(text-anchor="end" textLength="128" lengthAdjust="spacingAndGlyphs")";
      body += text(kBarStart - 5, y, bar.label, bar.label.size() > kLongestLabel ? squeezed : "text-anchor=\"end\"");
      double x = kBarStart;
      for (const auto& [index, share] : bar.segments) {
        body += box(x, y - 9, std::max(share * kBarWidth, 0.8), 10, colour(index));
        x += share * kBarWidth;
      }
      if (bar.error_bar) {
        const double high = kBarStart + bar.error_bar->high * kBarWidth;
        body += error_bar(kBarStart + bar.error_bar->low * kBarWidth, y - 4, high, y - 4, "#222");
        x = std::max(x, high);
      }
      body += text(x + 5, y, bar.note);
    }
    y += 1.3 * kLine;
  }
  return picture(title, y - kMargin, body);
}

std::string heat_map(const harness::ErrorMap& map) {
  constexpr double kLeft = 50;
  constexpr double kTop = 26;
  constexpr double kMapWidth = kWidth - kLeft - 2 * kMargin;
  constexpr double kMapHeight = 130;
  if (map.ratios.empty()) return "";
  std::string body = box(kLeft - 1, kTop - 1, kMapWidth + 2, kMapHeight + 2, "#bbb");
  const double width = kMapWidth / static_cast<double>(map.ratios.size());
  double x = kLeft;
  for (const std::vector<float>& blocks : map.ratios) {
    const double height = kMapHeight / static_cast<double>(blocks.size());
    double y = kTop + kMapHeight;
    for (const float ratio : blocks) body += box(x, y -= height, width + 0.3, height + 0.3, heat_colour(ratio));
    x += width;
  }
  const double below = kTop + kMapHeight + kLine;
  body += text(kLeft - 5, kTop + 10, fmt::format("u={}", map.columns - 1), "text-anchor=\"end\"") +
          text(kLeft - 5, kTop + kMapHeight, "u=0", "text-anchor=\"end\"") + text(kLeft, below, "t=0") +
          text(kLeft + kMapWidth, below, fmt::format("t={}", map.frames - 1), "text-anchor=\"end\"");
  x = kLeft;
  for (const auto& [ratio, words] : {std::pair{0.5, "within the bound"}, {2.0, "past it"}, {1e3, "1000x, or NaN"}}) {
    body += box(x, below + kLine - 9, 10, 10, heat_colour(ratio)) + text(x + 14, below + kLine, words);
    x += 125;
  }
  return picture(fmt::format("Gradient error over the lattice of utterance {}", map.utterance), below + 1.6 * kLine,
                 body);
}

}  // namespace rnntlab::reports
