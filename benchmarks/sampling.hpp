#pragma once

#include <set>
#include <string>
#include <vector>

namespace rnntlab::benchmarks {

/// Collects one entrant's times, and says when there are enough.
class Sampling {
 public:
  /// With 0 repetitions it goes on until the median is steady or the time is up.
  explicit Sampling(int repetitions) : repetitions_(repetitions) {}

  /// `wall_seconds` also counts the work around the call. `throttled` says what held the clock down, if anything did.
  void add(double seconds, double wall_seconds, const std::vector<std::string>& throttled);
  bool wants_more() const;

  /// Throttled samples are dropped, unless too few others would be left.
  const std::vector<double>& kept() const { return drops_throttled() ? steady_ : all_; }
  /// For the samples that are kept.
  std::set<std::string> throttle_reasons() const { return drops_throttled() ? std::set<std::string>{} : reasons_; }

  /// Whether a call of this length can have the usual number of samples.
  static bool is_brief(double seconds);

 private:
  bool drops_throttled() const;

  int repetitions_;
  std::vector<double> all_;
  std::vector<double> steady_;
  std::set<std::string> reasons_;
  double seconds_ = 0;
  double wall_seconds_ = 0;
};

}  // namespace rnntlab::benchmarks
