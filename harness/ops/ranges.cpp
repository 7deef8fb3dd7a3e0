// The choice of pruning ranges, as the harness knows it. A row is one frame's occupancies, with zeros past its columns.
#include <numeric>

#include "harness/ops/pruning.hpp"
#include "harness/usage_error.hpp"
#include "reference/ranges.hpp"

namespace rnntlab::harness {
namespace {

/// A bump round the planted path, which now and then strays so that the starts must be corrected. Its values are
/// multiples of 1/64, so every type holds them and their sums exactly, and windows often tie.
RowSource make_occupancies(const Batch& batch, std::size_t input) {
  constexpr float kLevels = 64;
  constexpr double kStrayShare = 0.1;
  return [lengths = batch.lengths, paths = plant_paths(batch, transducer_planter(batch.spec)), input,
          width = batch.inputs[input].width(),
          seed = Random(batch.spec.seed)](std::int64_t n, int t, int /*u*/, float* row) {
    const Random random = seed.at(Use::kRow, n, t);
    const int columns = lengths[n].labels + 1;
    const std::int64_t centre = random.uniform() < kStrayShare
                                    ? random.at(0).below(columns)
                                    : std::ranges::lower_bound(paths[n], t) - paths[n].begin();
    std::fill_n(row, width, 0.0F);
    for (int u = 0; u + static_cast<int>(input) < columns; ++u) {
      const double height =
          std::exp(-0.3 * static_cast<double>(std::abs(u - centre))) * random.at(1, input, u).uniform() / 2;
      row[u] = std::floor(static_cast<float>(height) * kLevels) / kLevels;
    }
  };
}

class RangesAnswers final : public Answers {
 public:
  explicit RangesAnswers(const Batch& batch) : width_(range_width_of(batch.spec, true)) {
    const reference::Topology topology = variant_of(batch.spec).topology;
    for (std::int64_t n = 0; n < batch.utterances(); ++n) {
      const int labels = batch.lengths[n].labels;
      reference::Grid blanks = read_rows(batch, batch.inputs[0], n).leftCols(labels + 1);
      const reference::Grid emissions = read_rows(batch, batch.inputs[1], n).leftCols(labels);
      starts_.push_back(choose_range_starts(blanks, emissions, static_cast<int>(batch.spec.frames),
                                            static_cast<int>(batch.spec.columns), width_, topology));
      blanks.leftCols(labels) += emissions;
      totals_.push_back(blanks.abs().sum());
      for (int t = 0; t < blanks.rows(); ++t) {
        for (int u = starts_[n][t]; u < starts_[n][t] + width_ && u <= labels; ++u) blanks(t, u) = 0;
      }
      costs_.push_back(std::isfinite(totals_[n]) ? blanks.sum() : NAN);
    }
  }

  double cost(std::int64_t n) const override { return costs_[n]; }
  void gradient(std::size_t /*input*/, const RowPlace& /*place*/, reference::Row& /*row*/) const override {
    throw std::logic_error("ranges have no gradient");
  }
  double largest_gradient(std::size_t /*input*/, std::int64_t /*n*/) const override { return 0; }

  /// The cost is a difference of two sums as large as the total. The ranges themselves must be exactly right.
  Tolerance tolerance(std::int64_t n, Grade /*grade*/) const override { return {.cost = 3e-7 * totals_[n]}; }

  reference::Row report(std::string_view /*name*/, std::int64_t n) const override {
    reference::Row ranges(starts_[n].size() * width_);
    for (Eigen::Index t = 0; t < std::ssize(starts_[n]); ++t)
      std::iota(&ranges[t * width_], &ranges[t * width_] + width_, starts_[n][t]);
    return ranges;
  }

 private:
  int width_;
  std::vector<std::vector<int>> starts_;
  std::vector<double> totals_;
  std::vector<double> costs_;
};

class RangesOp final : public TransducerOp {
 public:
  RangesOp() : TransducerOp("ranges", "the choice of ranges", {}, {range_width_axis()}) {}

  bool takes(const Axis& axis) const override {
    return axis.key != "scores" && axis.key != "weights" && Op::takes(axis);
  }

  void check(const CaseSpec& spec) const override {
    if (spec.columns == 1) throw UsageError("U: 1 leaves no range to choose");
  }

  void set_sizes_and_types(const CaseSpec& spec, api::Call& call) const override {
    call.set_size("R", range_width_of(spec, true));
  }
  void read_sizes(const api::Call& call, CaseSpec& spec) const override { read_range_width(call, spec); }

  RowSource generate(const Batch& batch, std::size_t input) const override { return make_occupancies(batch, input); }

  RowSource crop(const Batch& whole, std::size_t input, const Crop& part) const override {
    return [rows = crop_by_axes(whole, input, part), width = whole.inputs[input].width(), part, input](
               std::int64_t n, int t, int u, float* row) {
      std::vector<float> full(width);
      rows(n, t, u, full.data());
      std::copy(full.begin() + part.column_begin, full.begin() + part.column_end - static_cast<int>(input), row);
    };
  }

  std::unique_ptr<Answers> solve(const Batch& batch) const override { return std::make_unique<RangesAnswers>(batch); }

  Work work(const Batch& batch, const api::Call& call) const override {
    return {2 * static_cast<double>(batch.live_cells() * size_of(batch.spec.element_type)), 0,
            Op::work(batch, call).steps};
  }
};

const OpRegistration ranges_registration([]() -> std::unique_ptr<Op> { return std::make_unique<RangesOp>(); });

}  // namespace
}  // namespace rnntlab::harness
