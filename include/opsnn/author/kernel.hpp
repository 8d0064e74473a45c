// What a hand-written kernel works with: a core, global tensors, queues and local buffers.
#ifndef OPSNN_AUTHOR_KERNEL_HPP_
#define OPSNN_AUTHOR_KERNEL_HPP_

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "acl/acl.h"
#include "opsnn/plugin.h"

// A plan is a plain struct of 4- and 8-byte integers that lists them, in any order:
//
//   static constexpr auto Fields() { return std::array{OPSNN_FIELD(MyPlan, tileSize), ...}; }
//
// The names appear in `opsnn explain`, and the layout decides the plan's magic number.
#define OPSNN_FIELD(Plan, member) \
  opsnnPlanField { #member, offsetof(Plan, member), sizeof(Plan::member) }

namespace opsnn::author {
namespace detail {

inline void Check(aclnnStatus status) {
  if (status != ACLNN_SUCCESS) throw std::runtime_error(aclGetRecentErrMsg());
}

// Hidden, so that two plug-ins with a plan of the same name do not share one table.
template <class Plan>
[[gnu::visibility("hidden")]] opsnnPlanLayout LayoutOf() {
  static_assert(std::is_trivially_copyable_v<Plan> && sizeof(Plan) <= OPSNN_MAX_PLAN_BYTES);
  static constexpr auto kFields = Plan::Fields();
  return {std::data(kFields), static_cast<uint32_t>(std::size(kFields)), sizeof(Plan)};
}

}  // namespace detail

// A tensor argument in global memory, seen as one row-major run of elements.
struct GlobalTensor {
  int32_t id;
};

// A buffer in the core's unified buffer.
struct LocalBuffer {
  // The same buffer, starting that many elements in.
  LocalBuffer From(int64_t offset) const { return {{id.queue, id.tile, id.offset + offset}}; }
  opsnnBuffer id;
};

// Hands buffers from one unit of the core to the next. Acquire and Pop are the waits.
class Queue {
 public:
  // The next buffer in turn, once whatever last used it has finished.
  LocalBuffer Acquire() const { return Take(opsnnCoreAcquire); }
  void Push(LocalBuffer buffer) const { detail::Check(opsnnCorePush(core_, id_, buffer.id)); }
  // The buffer pushed longest ago, once whatever filled it has finished.
  LocalBuffer Pop() const { return Take(opsnnCorePop); }
  void Release(LocalBuffer buffer) const { detail::Check(opsnnCoreRelease(core_, id_, buffer.id)); }

 private:
  friend class Core;
  Queue(opsnnCore* core, int64_t id) : core_(core), id_(id) {}

  LocalBuffer Take(aclnnStatus (*take)(opsnnCore*, int64_t, opsnnBuffer*)) const {
    LocalBuffer buffer{};
    detail::Check(take(core_, id_, &buffer.id));
    return buffer;
  }

  opsnnCore* core_;
  int64_t id_;
};

// Counts and offsets are in elements. A faulty call is not performed: it throws, ending the kernel.
// A kernel also runs without data, so what it does must not depend on the values it computes.
class Core {
 public:
  explicit Core(opsnnCore* core) : core_(core) { detail::Check(opsnnCoreGetInfo(core, &info_)); }

  int64_t index() const { return info_.index; }
  int64_t block_dim() const { return info_.blockDim; }
  int64_t tiling_key() const { return info_.tilingKey; }

  // Checks the magic number that ends the host's plan against this Plan's layout.
  template <class Plan>
  Plan ReadPlan() const {
    Plan plan{};
    const opsnnPlanLayout layout = detail::LayoutOf<Plan>();
    detail::Check(opsnnCoreReadPlan(core_, &layout, &plan));
    return plan;
  }

  GlobalTensor Tensor(const char* name) const {
    GlobalTensor tensor{};
    detail::Check(opsnnCoreFindTensor(core_, name, &tensor.id));
    return tensor;
  }

  double Number(const char* name) const {
    double number = 0;
    detail::Check(opsnnCoreGetNumber(core_, name, &number));
    return number;
  }

  // `depth` buffers of the call's dtype, or of the one given: 1 is single buffering, 2 double.
  Queue MakeQueue(const char* name, int64_t elements, int64_t depth,
                  aclDataType dtype = ACL_DT_UNDEFINED) const {
    int64_t id = 0;
    detail::Check(opsnnCoreMakeQueue(core_, name, dtype == ACL_DT_UNDEFINED ? info_.dtype : dtype,
                                     elements, depth, &id));
    return {core_, id};
  }

  // Pads the last block with zeros.
  void CopyIn(LocalBuffer to, GlobalTensor from, int64_t first, int64_t count) const {
    detail::Check(opsnnCoreCopyIn(core_, to.id, from.id, first, count));
  }

  void CopyOut(GlobalTensor to, int64_t first, LocalBuffer from, int64_t count) const {
    detail::Check(opsnnCoreCopyOut(core_, to.id, first, from.id, count));
  }

  // result[i] = function(operands[i]...), in float, rounded once to the result's dtype.
  template <class Function, class... Operands>
  void Compute(LocalBuffer result, int64_t count, Function function, Operands... operands) const {
    const opsnnBuffer all[] = {result.id, operands.id...};
    const auto run = [](void* user, void* const* columns, int64_t length) {
      Map(*static_cast<Function*>(user), columns, length, std::index_sequence_for<Operands...>());
    };
    detail::Check(opsnnCoreCompute(core_, all, std::size(all), count, run, &function));
  }

 private:
  template <class Function, size_t... k>
  static void Map(Function& function, void* const* columns, int64_t length,
                  std::index_sequence<k...>) noexcept {
    for (int64_t i = 0; i < length; ++i) {
      static_cast<float*>(columns[0])[i] =
          function(static_cast<const float*>(columns[k + 1])[i]...);
    }
  }

  opsnnCore* core_;
  opsnnCoreInfo info_{};
};

}  // namespace opsnn::author

#endif  // OPSNN_AUTHOR_KERNEL_HPP_
