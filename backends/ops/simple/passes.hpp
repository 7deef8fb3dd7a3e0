#pragma once

#include "lattice/general/passes.hpp"
#include "ops/simple/backward.hpp"
#include "ops/simple/forward.hpp"

// The order of the simple loss's steps, on either device. Each device has its own `multiply`, in two forms. One
// takes the forward's product. The other takes the am's and the lm's of the backward, and skips an unwanted one.
namespace rnntlab::simple {

template <class Device, class Element>
class Passes {
 public:
  Passes(const Device& device, const Problem& problem, const transducer::Plan& plan, const Arrays& arrays)
      : device_(device),
        problem_(problem),
        plan_(plan),
        view_{arrays, plan, static_cast<const Element*>(problem.am), static_cast<const Element*>(problem.lm)},
        utterances_(problem.lattice.utterances) {}

  void forward(bool prepares_backward) const {
    core::in_phase(problem_.lattice, core::kReadPhase, [&] {
      device_.for_each_row(rows_of(view_.am) + rows_of(view_.lm), view_.classes, Exponentiate<Element>{view_});
      if (view_.am_only_scale > 0) {
        device_.for_each(utterances_ * view_.classes, SumUnigramPart<Element>{view_});
        device_.for_each(view_.classes, SumUnigram{view_, utterances_, false});
        device_.for_each_row(rows_of(view_.am), view_.classes, NormaliseAm<Element>{view_});
      }
      multiply(device_, problem_,
               Product{plan_.batch.lattices, by_cell(view_.sums), by_class(view_.am, view_.am.exponentials),
                       by_class(view_.lm, view_.lm.exponentials).transposed(), kFrames, kColumns, kClasses});
      device_.for_each(plan_.batch.cells(), ReadNode<Element>{view_, problem_.lattice.delay_penalty});
    });
    const bool reports = problem_.label_occupancies != nullptr || problem_.blank_occupancies != nullptr;
    transducer::solve(device_, plan_, prepares_backward || reports);
    if (!reports) return;
    device_.for_each(
        rows_of(view_.lm) * (view_.am.rows + 1),
        WriteOccupancies{plan_, view_.am.rows, view_.lm.rows, problem_.label_occupancies, problem_.blank_occupancies});
  }

  void backward() const {
    const auto rule = core::GradientRule::of(problem_.lattice);
    const std::int64_t rows = rows_of(view_.am) + rows_of(view_.lm);
    auto* am_gradient = static_cast<Element*>(problem_.am_gradient);
    auto* lm_gradient = static_cast<Element*>(problem_.lm_gradient);
    device_.for_each_row(rows, view_.lm.rows, PrepareBackward{view_, plan_});
    if (lm_gradient != nullptr && view_.am_only_scale > 0) {
      device_.for_each_row(rows_of(view_.am), view_.lm.rows, SumFramePosteriors<Element>{view_});
      device_.for_each(utterances_ * view_.classes, DifferentiateUnigramPart<Element>{view_, rule});
      device_.for_each(view_.classes, SumUnigram{view_, utterances_, true});
    }
    multiply(device_, problem_, gradient_sums(view_.am, view_.lm), gradient_sums(view_.lm, view_.am));
    device_.for_each_row(rows, view_.classes, WriteGradient<Element>{view_, rule, am_gradient, lm_gradient});
  }

 private:
  static constexpr auto kFrames = Product::Extent::kFrames;
  static constexpr auto kColumns = Product::Extent::kColumns;
  static constexpr auto kClasses = Product::Extent::kClasses;

  std::int64_t rows_of(const Side& side) const { return utterances_ * side.rows; }
  Product::Matrix by_cell(float* data) const {
    return {data, std::int64_t{view_.am.rows} * view_.lm.rows, view_.lm.rows, 1};
  }
  Product::Matrix by_class(const Side& side, float* data) const {
    return {data, std::int64_t{side.rows} * view_.classes, view_.classes, 1};
  }

  Product gradient_sums(const Side& side, const Side& other) const {
    const Product::Matrix coefficients = by_cell(view_.coefficients);
    return {plan_.batch.lattices,
            by_class(side, side.gradient_sums),
            side.is_am ? coefficients : coefficients.transposed(),
            by_class(other, other.exponentials),
            side.is_am ? kFrames : kColumns,
            kClasses,
            side.is_am ? kColumns : kFrames};
  }

  const Device& device_;
  const Problem& problem_;
  const transducer::Plan& plan_;
  View<Element> view_;
  std::int64_t utterances_;
};

template <class Device>
void run_pass(const Device& device, const Problem& problem, api::Pass pass) {
  core::Arena arena(problem.lattice.workspace);
  const transducer::Plan plan(problem.lattice, arena);
  const Arrays arrays(problem, arena);
  device.with_element(problem.lattice.element_type, [&]<class Element>(Element) {
    const Passes<Device, Element> passes(device, problem, plan, arrays);
    if (pass != api::Pass::kBackward) passes.forward(pass != api::Pass::kCosts);
    if (pass == api::Pass::kBackward || pass == api::Pass::kBoth) {
      core::in_phase(problem.lattice, core::kWritePhase, [&] { passes.backward(); });
    }
  });
}

}  // namespace rnntlab::simple
