// The functions of the C interface.
#include "rnntlab/call.h"

#include <set>

#include "api/registry.hpp"
#include "api/sized.hpp"

namespace rnntlab::api {
namespace {

static_assert(RNNTLAB_MAX_RANK == kMaxRank);

/// What rnntlab_last_error returns on this thread.
thread_local std::string last_error;

/// Turns the status of `work`, or its exception, into a C function's result.
template <class Work>
std::int32_t report(const Work& work) noexcept {
  try {
    Status status = core::catching(work);
    last_error = std::move(status.message);
    return static_cast<std::int32_t>(status.code);
  } catch (const std::exception&) {  // No memory, even for a message.
    last_error.clear();
    return static_cast<std::int32_t>(StatusCode::kFailed);
  }
}

template <class Pointee>
Pointee* required(const char* argument, Pointee* pointer) {
  if (pointer == nullptr) throw BadArgument(fmt::format("{}: expected a pointer, got null", argument));
  return pointer;
}

/// Visits an array whose structs may be larger than this release's.
template <class Entry, class Visit>
void for_each_entry(const char* argument, const Entry* entries, std::size_t count, const Visit& visit) {
  std::set<std::string_view> names;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t step = sized(*required(argument, entries)).struct_size;
    const Entry& entry = sized(*reinterpret_cast<const Entry*>(reinterpret_cast<const char*>(entries) + i * step));
    if (!names.insert(required("name", entry.name)).second)
      throw BadArgument(fmt::format("{}: is given twice", entry.name));
    visit(entry);
  }
}

Call from_c(const KernelInfo& kernel, const rnntlab_call& given) {
  if (given.operation != nullptr && given.operation != kernel.operation->name) {
    throw Refusal(fmt::format("does not take {} problems", given.operation));
  }
  Call call(*kernel.operation, given.layout == nullptr ? kernel.layouts.front() : given.layout);
  for_each_entry("options", given.options, given.option_count, [&](const rnntlab_option& option) {
    if (option.list != nullptr) return call.set_list(option.name, {option.list, option.list + option.list_size});
    option.choice != nullptr ? call.set_choice(option.name, option.choice)
                             : call.set_option(option.name, option.number);
  });
  for_each_entry("tensors", given.tensors, given.tensor_count, [&](const rnntlab_tensor& own) {
    if (own.rank < 1 || own.rank > kMaxRank) {
      throw BadArgument(fmt::format("{}: expected a rank from 1 to {}, got {}", own.name, kMaxRank, own.rank));
    }
    Tensor tensor{static_cast<DataType>(own.type), own.data, own.gradient};
    std::copy_n(own.strides, own.rank, tensor.strides.begin());
    call.bind(own.name, tensor, {own.shape, own.shape + own.rank});
  });
  call.complete();
  call.workspace = given.workspace;
  call.workspace_bytes = given.workspace_bytes;
  call.stream = given.stream;
  return call;
}

Pass pass_of(std::int32_t pass, const Call& call) {
  switch (pass) {
    case RNNTLAB_PASS_WHOLE: return call.wants_gradients() ? Pass::kBoth : Pass::kCosts;
    case RNNTLAB_PASS_FORWARD: return Pass::kForward;
    case RNNTLAB_PASS_BACKWARD: return Pass::kBackward;
    case RNNTLAB_PASS_ALIGN: return Pass::kAlign;
    default: throw BadArgument(fmt::format("pass: expected 0 to {}, got {}", int{RNNTLAB_PASS_ALIGN}, pass));
  }
}

template <class Work>
std::int32_t with_kernel(const char* backend, const rnntlab_call* given, std::int32_t pass, const Work& work) noexcept {
  return report([&]() -> Status {
    const Kernel* kernel = find_kernel(required("backend", backend));
    if (kernel == nullptr) throw BadArgument(fmt::format("backend: none is called '{}'", backend));
    const Call call = from_c(kernel->info(), sized(*required("call", given)));
    return work(*kernel, call, pass_of(pass, call));
  });
}

}  // namespace
}  // namespace rnntlab::api

namespace api = rnntlab::api;

int32_t rnntlab_call_workspace_bytes(const char* backend, const rnntlab_call* call, int32_t pass, size_t* bytes) {
  return api::with_kernel(backend, call, pass, [&](const api::Kernel& kernel, const api::Call& bound, api::Pass own) {
    rnntlab::Status status = kernel.supports(bound);
    if (status.ok()) *api::required("bytes", bytes) = kernel.workspace_bytes(bound, own);
    return status;
  });
}

int32_t rnntlab_call_run(const char* backend, const rnntlab_call* call, int32_t pass) {
  return api::with_kernel(backend, call, pass, [](const api::Kernel& kernel, const api::Call& bound, api::Pass own) {
    return kernel.run(bound, own);
  });
}

const char* rnntlab_version() { return RNNTLAB_VERSION; }

const char* rnntlab_backend_name(size_t index) {
  return index < api::kernels().size() ? api::kernels()[index]->info().name.c_str() : nullptr;
}

const char* rnntlab_status_text(int32_t status) {
  constexpr std::array kTexts{"ok", "invalid argument", "unsupported", "unavailable", "failed"};
  return static_cast<std::size_t>(status) < kTexts.size() ? kTexts[status] : "unknown status";
}

const char* rnntlab_last_error() { return api::last_error.c_str(); }
