// What a hand-written kernel works with: a core, global tensors, queues and local buffers.
#ifndef OPSNN_AUTHOR_KERNEL_HPP_
#define OPSNN_AUTHOR_KERNEL_HPP_

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#include "acl/acl.h"
#include "opsnn/author/call.hpp"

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

// An argument or a workspace in global memory. It has an axis for each of its sizes in the
// definition's `shapes`. Without any, it is one row-major run of elements.
struct GlobalTensor {
  int32_t id;
};

// `count` indexes of one axis. In the local buffer they take `room` places, if that is not 0: a
// copy in pads the rest, and a copy out skips it.
struct Span : opsnnSpan {
  Span(int64_t first_index, int64_t index_count, int64_t places = 0)
      : opsnnSpan{first_index, index_count, places} {}
};

// Of a dense, row-major tile in a local buffer.
struct TileShape {
  TileShape(int64_t row_count, int64_t column_count) : rows(row_count), columns(column_count) {}
  int64_t rows, columns;
};

// sums[rows, columns] = left[rows, depth] * right[depth, columns], all dense and row-major.
struct Product {
  int64_t rows, columns, depth;
  bool accumulates = false;       // It adds to the sums.
  bool left_transposed = false;   // Its buffer holds [depth, rows].
  bool right_transposed = false;  // Its buffer holds [columns, depth].
};

// A buffer in one of the core's memories.
struct LocalBuffer {
  // The same buffer, starting that many elements in.
  LocalBuffer From(int64_t offset) const { return {{id.queue, id.tile, id.offset + offset}}; }
  // For Compute on a tile: it holds one row, or one column, which is repeated.
  opsnnTileOperand AsRow() const { return {id, OPSNN_ONE_ROW}; }
  opsnnTileOperand AsColumn() const { return {id, OPSNN_ONE_COLUMN}; }
  operator opsnnTileOperand() const { return {id, OPSNN_WHOLE_TILE}; }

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
  // Push and Pop, for a buffer that goes straight on to the next unit.
  LocalBuffer Pass(LocalBuffer buffer) const {
    Push(buffer);
    return Pop();
  }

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

  // From 0. Nothing in a core's own buffers outlasts a stage.
  int64_t stage() const {
    int64_t stage = 0;
    detail::Check(opsnnCoreGetStage(core_, &stage));
    return stage;
  }

  Call call() const {
    const opsnnCall* call = nullptr;
    detail::Check(opsnnCoreGetCall(core_, &call));
    return Call(*call);
  }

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
    return MakeQueueIn(OPSNN_UNIFIED_BUFFER, name, elements, depth, dtype);
  }

  // For what Multiply reads, and for the float sums that it writes.
  Queue MakeOperandQueue(const char* name, int64_t elements, int64_t depth,
                         aclDataType dtype = ACL_DT_UNDEFINED) const {
    return MakeQueueIn(OPSNN_OPERAND_BUFFER, name, elements, depth, dtype);
  }
  Queue MakeAccumulatorQueue(const char* name, int64_t elements, int64_t depth) const {
    return MakeQueueIn(OPSNN_ACCUMULATOR_BUFFER, name, elements, depth, ACL_FLOAT);
  }

  // Pads the last block with zeros.
  void CopyIn(LocalBuffer to, GlobalTensor from, int64_t first, int64_t count) const {
    detail::Check(opsnnCoreCopyIn(core_, to.id, from.id, first, count));
  }

  void CopyOut(GlobalTensor to, int64_t first, LocalBuffer from, int64_t count) const {
    detail::Check(opsnnCoreCopyOut(core_, to.id, first, from.id, count));
  }

  // These three take a span for each axis of the tensor. The tile is dense in the buffer.
  void CopyIn(LocalBuffer to, GlobalTensor from, std::initializer_list<Span> tile,
              double padding = 0) const {
    const std::vector<opsnnSpan> spans(tile.begin(), tile.end());
    detail::Check(opsnnCoreCopyTileIn(core_, to.id, from.id, spans.data(), spans.size(), padding));
  }

  void CopyOut(GlobalTensor to, std::initializer_list<Span> tile, LocalBuffer from) const {
    Store(to, tile, from, OPSNN_REPLACE);
  }

  // To elements that were stored in an earlier stage. Any number of cores may add to the same.
  void AtomicAdd(GlobalTensor to, std::initializer_list<Span> tile, LocalBuffer from) const {
    Store(to, tile, from, OPSNN_ATOMIC_ADD);
  }

  void Multiply(LocalBuffer sums, LocalBuffer left, LocalBuffer right, const Product& p) const {
    const opsnnProduct product{p.rows,        p.columns,         p.depth,
                               p.accumulates, p.left_transposed, p.right_transposed};
    detail::Check(opsnnCoreMultiply(core_, sums.id, left.id, right.id, &product));
  }

  // result[i] = function(operands[i]...), in float, rounded once to the result's dtype.
  template <class Function, class... Operands>
  void Compute(LocalBuffer result, int64_t count, Function function, Operands... operands) const {
    const opsnnBuffer all[] = {result.id, operands.id...};
    detail::Check(
        opsnnCoreCompute(core_, all, std::size(all), count, Run<Function, Operands...>, &function));
  }

  // The same on a tile, where an operand may also be buffer.AsRow() or buffer.AsColumn().
  template <class Function, class... Operands>
  void Compute(LocalBuffer result, TileShape tile, Function function, Operands... operands) const {
    const opsnnTileOperand all[] = {result, operands...};
    detail::Check(opsnnCoreComputeTile(core_, all, std::size(all), tile.rows, tile.columns,
                                       Run<Function, Operands...>, &function));
  }

  // A result for each row, which takes in the result's old value if it `accumulates`.
  void ReduceRows(LocalBuffer result, TileShape tile, opsnnReducer reducer, LocalBuffer operand,
                  bool accumulates = false) const {
    detail::Check(opsnnCoreReduceRows(core_, reducer, result.id, operand.id, tile.rows,
                                      tile.columns, accumulates));
  }

 private:
  Queue MakeQueueIn(opsnnMemory memory, const char* name, int64_t elements, int64_t depth,
                    aclDataType dtype) const {
    int64_t id = 0;
    detail::Check(opsnnCoreMakeQueueIn(core_, memory, name,
                                       dtype == ACL_DT_UNDEFINED ? info_.dtype : dtype, elements,
                                       depth, &id));
    return {core_, id};
  }

  void Store(GlobalTensor to, std::initializer_list<Span> tile, LocalBuffer from,
             opsnnMerge merge) const {
    const std::vector<opsnnSpan> spans(tile.begin(), tile.end());
    detail::Check(opsnnCoreCopyTileOut(core_, to.id, spans.data(), spans.size(), from.id, merge));
  }

  template <class Function, class... Operands>
  static void Run(void* user, void* const* columns, int64_t length) {
    Map(*static_cast<Function*>(user), columns, length, std::index_sequence_for<Operands...>());
  }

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
