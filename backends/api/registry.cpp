#include "api/registry.hpp"

#include <algorithm>
#include <map>

namespace rnntlab::api {
namespace {

struct Entry {
  const OperationInfo& (*operation)();
  Kernels (*make_kernels)();
};

std::multimap<int, Entry>& entries_by_rank() {
  static std::multimap<int, Entry> entries;
  return entries;
}

struct Registry {
  std::vector<const OperationInfo*> operations;
  std::vector<const Kernel*> kernels;
  Kernels owned;

  Registry() {
    for (const auto& [rank, entry] : entries_by_rank()) {
      operations.push_back(&entry.operation());
      for (auto& kernel : entry.make_kernels()) kernels.push_back(owned.emplace_back(std::move(kernel)).get());
    }
    std::stable_sort(kernels.begin(), kernels.end(), [](const Kernel* a, const Kernel* b) {
      return std::pair(a->info().device, a->info().grade) > std::pair(b->info().device, b->info().grade);
    });
  }
};

const Registry& registry() {
  static const Registry closed;
  return closed;
}

class Absent final : public Kernel {
 public:
  using Kernel::Kernel;
  Status availability() const override { return {StatusCode::kUnavailable, kNoCuda}; }
  std::size_t workspace_bytes(const Call& /*call*/, Pass /*pass*/) const override { return 0; }
  void execute(const Call& /*call*/, Pass /*pass*/) const override { throw std::logic_error(kNoCuda); }
};

}  // namespace

Registration::Registration(int rank, const OperationInfo& (*operation)(), Kernels (*make_kernels)()) {
  entries_by_rank().insert({rank, {operation, make_kernels}});
}

std::span<const OperationInfo* const> operations() { return registry().operations; }

std::span<const Kernel* const> kernels() { return registry().kernels; }

const OperationInfo* find_operation(std::string_view name) {
  for (const OperationInfo* operation : operations()) {
    if (operation->name == name) return operation;
  }
  return nullptr;
}

const Kernel* find_kernel(std::string_view name) {
  for (const Kernel* kernel : kernels()) {
    if (kernel->info().name == name) return kernel;
  }
  return nullptr;
}

std::unique_ptr<Kernel> make_absent_kernel(KernelInfo info) { return std::make_unique<Absent>(std::move(info)); }

}  // namespace rnntlab::api
