// The matrix product that a kernel's FLOP/s are set beside.
#include <algorithm>

#include "harness/cases/random.hpp"
#include "harness/cases/stored_floats.hpp"
#include "harness/run/device.hpp"

namespace rnntlab::harness {
namespace {

constexpr int kSmallestSide = 256;
constexpr int kLargestSide = 8192;
/// A product that takes this long is large enough, and the next would take eight times as long.
constexpr double kLongEnoughSeconds = 0.03;
constexpr int kProductSamples = 3;

/// The median of a few runs, after one that loads the kernel. 0 if the device cannot make the product.
double seconds_of_product(Device& device, ElementType type, bool allows_tf32, int side) {
  // Random operands draw more power than constant ones do, and a GPU's clock follows its power.
  std::vector<float> values(std::size_t{kSmallestSide} * kSmallestSide);
  fill_normal(Random(0), values.data(), std::ssize(values));
  std::vector<std::byte> piece(values.size() * size_of(type));
  store_floats(static_cast<api::DataType>(type), values.data(), std::ssize(values), piece.data());
  const std::size_t bytes = size_of(type) * side * side;
  const Memory operands = device.allocate(2 * bytes);
  const Memory result = device.allocate(bytes);
  device.copy(operands.get(), piece.data(), piece.size());
  for (std::size_t filled = piece.size(); filled < 2 * bytes; filled *= 2) {
    device.copy(operands.get() + filled, operands.get(), filled);
  }

  const SquareProduct product{type, allows_tf32, side, operands.get(), operands.get() + bytes, result.get()};
  if (!device.multiply(product)) return 0;
  return device.median_seconds(kProductSamples, [&] { device.multiply(product); });
}

}  // namespace

double Device::product_rate(ElementType type, bool allows_tf32) {
  type = product_type(type);
  allows_tf32 = allows_tf32 && type == ElementType::kFloat32;
  const auto [known, is_new] = product_rates_.try_emplace({type, allows_tf32}, 0);
  double& rate = known->second;
  for (int side = kSmallestSide; is_new && side <= kLargestSide; side *= 2) {
    const double elements = static_cast<double>(side) * side;
    if (3 * elements * static_cast<double>(size_of(type)) > free_bytes() / 2) break;
    const double seconds = seconds_of_product(*this, type, allows_tf32, side);
    if (seconds <= 0) break;
    rate = std::max(rate, 2 * elements * side / seconds);
    if (seconds >= kLongEnoughSeconds) break;
  }
  return rate;
}

}  // namespace rnntlab::harness
