#pragma once

#include <cstdint>

#include "api/elements.hpp"
#include "gpu/steps/combine.hpp"
#include "gpu/steps/for_each_row.hpp"

// Much of a loss is *steps*: work on one item, or on one row, that does not depend on the other items. A step is a
// struct with a call operator, written once for both devices. OnCpu and OnGpu run it over all the items.
//
// A step on a row is given *lanes*, which are the threads that share the row. Lane i takes elements i, i + kCount and
// so on, and the lanes then combine what they found. A CPU has one lane to a row, and a GPU has a warp of 32.
namespace rnntlab::cpu {

struct OnCpu {
  /// Calls `step(i)` for each i below `count`.
  template <class Step>
  void for_each(std::int64_t count, const Step& step) const {
    constexpr int kWorkOfItem = 16;  // In elements of a row.
    cpu::for_each_row(count, kWorkOfItem, step);
  }

  /// Calls `step(row, lanes)` for each row. `width` is about how many elements a row has.
  template <class Step>
  void for_each_row(std::int64_t rows, std::int64_t width, const Step& step) const {
    cpu::for_each_row(rows, width, [&](std::int64_t row) { step(row, core::OneLane{}); });
  }

  /// The same for rows that are few and long, such as an utterance's frames. A GPU gives each a whole block of lanes.
  template <class Step>
  void for_each_utterance(std::int64_t utterances, std::int64_t width, const Step& step) const {
    for_each_row(utterances, width, step);
  }

  template <class Work>
  void with_element(ElementType type, const Work& work) const {
    cpu::with_element(type, work);
  }
};

}  // namespace rnntlab::cpu
