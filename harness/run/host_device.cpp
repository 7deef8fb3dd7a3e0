#include <Eigen/Core>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <fstream>
#include <new>
#include <stdexcept>

#include "harness/parallel.hpp"
#include "harness/run/device.hpp"
#include "harness/text.hpp"

namespace rnntlab::harness {
namespace {

constexpr std::align_val_t kAlignment{256};
constexpr std::size_t kStagingBytes = 16 << 20;

/// The value on the "key : value" line of a file under /proc, or empty.
std::string proc_value(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::string(trimmed(std::string_view(line).substr(line.find(':') + 1)));
  }
  return "";
}

template <class Work>
void in_blocks(std::size_t bytes, const Work& work) {
  constexpr std::size_t kBlock = 1 << 20;
  parallel_for(static_cast<std::int64_t>((bytes + kBlock - 1) / kBlock), bytes > kBlock,
               [&](std::size_t block) { work(block * kBlock, std::min(kBlock, bytes - block * kBlock)); });
}

class HostDevice final : public Device {
 public:
  std::string name() const override {
    const std::string model = proc_value("/proc/cpuinfo", "model name");
    return model.empty() ? "CPU" : model;
  }

  double free_bytes() const override {
    const double free = 1024 * std::strtod(proc_value("/proc/meminfo", "MemAvailable").c_str(), nullptr);
    // A container or a batch job may be allowed far less than the machine has. "max" fails to read, and means no limit.
    double limit = 0;
    return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(free, limit) : free;
  }

  Memory allocate(std::size_t bytes) override {
    return {static_cast<std::byte*>(::operator new(bytes, kAlignment)),
            [](std::byte* memory) { ::operator delete(memory, kAlignment); }};
  }

  void fill(void* memory, std::uint8_t byte, std::size_t bytes, void* /*stream*/) override {
    in_blocks(bytes,
              [&](std::size_t at, std::size_t size) { std::memset(static_cast<char*>(memory) + at, byte, size); });
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    in_blocks(bytes, [&](std::size_t at, std::size_t size) {
      std::memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, size);
    });
  }

  void upload(void* to, const void* from, std::size_t bytes, void* /*stream*/) override { copy(to, from, bytes); }

  std::span<std::byte> staging(std::size_t at_least) override {
    staging_.resize(std::max({staging_.size(), at_least, kStagingBytes}));
    return staging_;
  }

  void synchronise() override {}

  std::vector<double> time(const std::function<void(const std::function<void()>&)>& work,
                           double /*host_seconds*/) override {
    std::vector<std::chrono::steady_clock::time_point> marks;
    work([&] { marks.push_back(std::chrono::steady_clock::now()); });
    std::vector<double> seconds;
    for (std::size_t i = 1; i < marks.size(); ++i) {
      seconds.push_back(std::chrono::duration<double>(marks[i] - marks[i - 1]).count());
    }
    return seconds;
  }

  void run_behind_copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, const StreamWork& /*work*/) override {
    throw std::logic_error("the CPU has no streams");
  }

  bool run_as_graph(const StreamWork& /*work*/, const std::function<void()>& /*between*/) override {
    throw std::logic_error("the CPU has no graphs");
  }

  ElementType product_type(ElementType /*type*/) const override { return ElementType::kFloat32; }

  bool multiply(const SquareProduct& product) override {
    const auto operand = [&](const void* data) {
      return Eigen::MatrixXf::Map(static_cast<const float*>(data), product.side, product.side);
    };
    Eigen::MatrixXf::Map(static_cast<float*>(product.result), product.side, product.side).noalias() =
        operand(product.left) * operand(product.right);
    return true;
  }

  std::vector<std::string> throttle_reasons() override { return {}; }

 private:
  std::vector<std::byte> staging_;
};

}  // namespace

Device& host_device() {
  static HostDevice device;
  return device;
}

}  // namespace rnntlab::harness
