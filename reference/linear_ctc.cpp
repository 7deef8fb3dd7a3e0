#include "reference/linear_ctc.hpp"

#include "reference/ctc.hpp"
#include "reference/log_math.hpp"

namespace rnntlab::reference {

LinearCtc::LinearCtc(const Grid& hidden, const Grid& weight, const Row& bias, std::vector<int> labels, int blank)
    : logits_(hidden.matrix() * weight.matrix().transpose()) {
  logits_.rowwise() += bias.transpose();
  for (auto row : logits_.rowwise()) {
    // Such a row is no mask here, since an infinite hidden value can make one.
    if ((row == -kInfinity).all()) row = kNan;
  }
  lattice_ = solve_ctc({static_cast<int>(hidden.rows()), std::move(labels), blank, true,
                        [this](int t, int /*u*/, Row& row) { row = logits_.row(t).transpose(); }});
}

Grid LinearCtc::logit_gradients(int first, int count) const {
  Grid gradients(count, logits_.cols());
  Row row(logits_.cols());
  for (int i = 0; i < count; ++i) {
    lattice_->gradient(first + i, 0, 0, row);
    gradients.row(i) = row.transpose();
  }
  return gradients;
}

HeadGradients::HeadGradients(const Grid& of_hidden, const Grid& of_weight)
    : hidden(Grid::Zero(of_hidden.rows(), of_hidden.cols())),
      weight(Grid::Zero(of_weight.rows(), of_weight.cols())),
      bias(Grid::Zero(1, of_weight.rows())) {}

void HeadGradients::add(const Grid& of_hidden, const Grid& of_weight, int first, const Grid& by_logit) {
  hidden.middleRows(first, by_logit.rows()).matrix().noalias() += by_logit.matrix() * of_weight.matrix();
  weight.matrix().noalias() += by_logit.matrix().transpose() * of_hidden.middleRows(first, by_logit.rows()).matrix();
  bias += by_logit.colwise().sum();
}

}  // namespace rnntlab::reference
