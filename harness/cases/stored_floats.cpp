#include "harness/cases/stored_floats.hpp"

#include <algorithm>

#include "api/elements.hpp"

namespace rnntlab::harness {
namespace {

template <class Work>
void with_stored_type(api::DataType type, const Work& work) {
  if (type == api::DataType::kInt32) return work(std::int32_t{});
  if (type == api::DataType::kInt64) return work(std::int64_t{});
  cpu::with_element(static_cast<ElementType>(type), work);
}

}  // namespace

void store_floats(api::DataType type, const float* values, std::int64_t count, void* elements) {
  with_stored_type(type, [&]<class Element>(Element) {
    std::transform(values, values + count, static_cast<Element*>(elements),
                   [](float value) { return static_cast<Element>(value); });
  });
}

void load_floats(api::DataType type, const void* elements, std::int64_t count, float* values) {
  with_stored_type(type, [&]<class Element>(Element) {
    const auto* first = static_cast<const Element*>(elements);
    std::transform(first, first + count, values, [](Element element) { return static_cast<float>(element); });
  });
}

void round_floats(api::DataType type, float* values, std::int64_t count) {
  if (type == api::DataType::kFloat32) return;
  with_stored_type(type, [&]<class Element>(Element) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(static_cast<Element>(values[i]));
  });
}

}  // namespace rnntlab::harness
