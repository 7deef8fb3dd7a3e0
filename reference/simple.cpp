#include "reference/simple.hpp"

#include "reference/log_math.hpp"

namespace rnntlab::reference {
namespace {

Row log_softmax(const Row& logits) {
  const Normaliser normaliser = Normaliser::of(logits);
  return (logits - normaliser.maximum) - normaliser.log_sum;
}

/// Eigen's own exp does not give exactly 0 for a masked class.
Row probabilities_of(const Row& log_probs) { return (log_probs == -kInfinity).select(0, log_probs.exp()); }

/// Log-probs under one of the three terms of the smoothed loss, and what they are scaled by.
struct Term {
  double scale;
  Row log_probs;

  double score(int v) const { return scale > 0 ? scale * log_probs[v] : 0; }

  /// For a node with these posteriors. A column with no label has a posterior of 0 for it.
  Row gradient(int blank, double of_blank, int label, double of_label) const {
    Row row = probabilities_of(log_probs) * (of_blank + of_label);
    row[blank] -= of_blank;
    row[label] -= of_label;
    return scale * row;
  }
};

}  // namespace

SimpleSolution solve_simple(const SimpleUtterance& utterance, const Variant& variant) {
  const Grid& am = utterance.am;
  const Grid& lm = utterance.lm;
  const int frames = static_cast<int>(am.rows());
  const int columns = static_cast<int>(lm.rows());
  const int blank = utterance.blank;
  const auto label_at = [&](int u) { return u + 1 < columns ? utterance.labels[u] : blank; };
  const auto joint = [&](int t, int u) {
    return Term{std::max(1 - utterance.lm_only_scale - utterance.am_only_scale, 0.0),
                log_softmax((am.row(t) + lm.row(u)).transpose())};
  };
  std::vector<Term> am_terms;
  std::vector<Term> lm_terms;
  am_terms.reserve(frames);
  lm_terms.reserve(columns);
  const Row log_unigram = utterance.am_only_scale > 0 ? utterance.log_unigram : Row::Zero(am.cols());
  for (int t = 0; t < frames; ++t)
    am_terms.push_back({utterance.am_only_scale, log_softmax(am.row(t).transpose() + log_unigram)});
  for (int u = 0; u < columns; ++u) lm_terms.push_back({utterance.lm_only_scale, log_softmax(lm.row(u).transpose())});

  std::vector<Grid> log_probs(kFirstExtraFactor, Grid(frames, columns));
#pragma omp parallel for if (log_probs.front().size() > kParallelCells)
  for (int t = 0; t < frames; ++t) {
    for (int u = 0; u < columns; ++u) {
      const Term own = joint(t, u);
      const auto score = [&](int v) {
        return std::isnan(own.log_probs[v]) ? kNan : own.score(v) + am_terms[t].score(v) + lm_terms[u].score(v);
      };
      log_probs[kBlankFactor](t, u) = score(blank);
      log_probs[kLabelFactor](t, u) = score(label_at(u));
    }
  }

  SimpleSolution solution{solve_factors(variant, log_probs), Grid::Zero(frames, am.cols()),
                          Grid::Zero(columns, am.cols()), Row::Zero(am.cols())};
  for (int t = 0; t < frames; ++t) {
    for (int u = 0; u < columns; ++u) {
      const double of_blank = solution.lattice.posteriors[kBlankFactor](t, u);
      const double of_label = solution.lattice.posteriors[kLabelFactor](t, u);
      if (of_blank + of_label == 0) continue;
      const auto gradient = [&](const Term& term) {
        return term.scale > 0 ? term.gradient(blank, of_blank, label_at(u), of_label) : Row::Zero(am.cols());
      };
      const Row of_joint = gradient(joint(t, u));
      const Row of_am = gradient(am_terms[t]);
      solution.am_gradient.row(t) += (of_joint + of_am).transpose();
      solution.lm_gradient.row(u) += (of_joint + gradient(lm_terms[u])).transpose();
      solution.log_unigram_gradient += of_am;
    }
  }
  return solution;
}

Row log_unigram_of(const Grid& lm) {
  Row sum = Row::Zero(lm.cols());
  for (int row = 0; row < lm.rows(); ++row) sum += probabilities_of(log_softmax(lm.row(row).transpose()));
  return (sum / static_cast<double>(lm.rows())).log();
}

Grid through_log_unigram(const Grid& lm, const Row& gradient) {
  const Row unigram = probabilities_of(log_unigram_of(lm));
  const Row by_probability = (unigram == 0).select(0, gradient / unigram / static_cast<double>(lm.rows()));
  Grid result(lm.rows(), lm.cols());
  for (int row = 0; row < lm.rows(); ++row) {
    const Row probabilities = probabilities_of(log_softmax(lm.row(row).transpose()));
    result.row(row) = (probabilities * (by_probability - (probabilities * by_probability).sum())).transpose();
  }
  return result;
}

}  // namespace rnntlab::reference
