#include "harness/json.hpp"

#include <optional>
#include <set>
#include <vector>

#include "harness/text.hpp"
#include "harness/usage_error.hpp"

namespace rnntlab::harness {
namespace {

/// Reads JSON without keeping it, and stops at its first fault. The library copies, compares and prints values by
/// recursion, so a deep one must never be built. Its own parser callback takes quadratic time on a long list.
class SyntaxAndDepthCheck final : public Json::json_sax_t {
 public:
  const std::string& fault() const { return fault_; }
  /// The first key that stands twice in one object.
  const std::optional<std::string>& repeated_key() const { return repeated_key_; }

  bool start_object(std::size_t /*size*/) override { return descend(); }
  bool start_array(std::size_t /*size*/) override { return descend(); }
  bool end_object() override { return ascend(); }
  bool end_array() override { return ascend(); }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    fault_ = "is not valid JSON: " + message_of(error);
    return false;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }

  bool key(string_t& name) override {
    if (!repeated_key_ && !keys_by_depth_.back().insert(name).second) repeated_key_ = name;
    return true;
  }

 private:
  bool descend() {
    keys_by_depth_.emplace_back();
    if (std::ssize(keys_by_depth_) <= kMaxJsonDepth) return true;
    fault_ = fmt::format("is nested more than {} deep", kMaxJsonDepth);
    return false;
  }

  bool ascend() {
    keys_by_depth_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_by_depth_;
  std::optional<std::string> repeated_key_;
  std::string fault_;
};

}  // namespace

Json parse_versioned_json(std::string_view text, const std::string& source, int newest_version) {
  constexpr bool kIgnoreComments = true;
  SyntaxAndDepthCheck check;
  if (!Json::sax_parse(text, &check, Json::input_format_t::json, /*strict=*/true, kIgnoreComments)) {
    throw UsageError("{}: {}", source, check.fault());
  }
  // It cannot be an error, because files that earlier releases opened must still open.
  if (const auto& key = check.repeated_key()) {
    fmt::print(stderr, "warning: {}: {} is given twice in one object, and only its last value counts\n", source,
               to_text(*key));
  }
  Json json = Json::parse(text, nullptr, true, kIgnoreComments);
  if (!json.is_object()) throw UsageError("{}: expected a JSON object, got {}", source, json.type_name());
  const Json version = json.value("format_version", Json(1));
  const int number = parse_whole(version.is_string() ? version.get<std::string>() : to_text(version)).value_or(0);
  if (number < 1 || number > newest_version) {
    throw UsageError("{}: has format_version {}, and this rnntlab reads 1 to {}", source, to_text(version),
                     newest_version);
  }
  return json;
}

std::string valid_utf8(std::string_view text) { return Json::parse(to_text(text)).get<std::string>(); }

}  // namespace rnntlab::harness
