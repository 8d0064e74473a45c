// When only some rows of a value are read, as when a model takes its last token, the nodes that
// make it row by row compute only those. The rows stay where they would have been.
#include "compile/passes.h"
#include "engine/program.h"

namespace opsnn {
namespace {

// Evenly spaced rows of a buffer, seen as a matrix of some width. A width of 0 means all of it.
struct Rows {
  int64_t width = 0, first = 0, count = 0, step = 1;
  bool operator==(const Rows&) const = default;
};

Rows RowsReadBy(const TensorView& view) {
  const int64_t width = view.rank > 0 ? view.dims[view.rank - 1] : 1;
  const std::optional<TensorView> matrix = Reshaped(view, Shape{view.size / width, width});
  if (!matrix || (width > 1 && matrix->strides[1] != 1) || view.offset % width != 0) return {};
  const int64_t pitch = matrix->dims[0] > 1 ? matrix->strides[0] : width;
  if (pitch <= 0 || pitch % width != 0) return {};
  return {width, view.offset / width, matrix->dims[0], pitch / width};
}

// The parameters whose tensors have a row for each row of the result, if the call works on each row
// alone. Otherwise none.
ParamMask ParamsWithRows(const Call& call) {
  const auto index = [&](std::string_view name) { return IndexOf(call.op->params, name); };
  const auto tensor = [&](std::string_view name) { return call.tensor(index(name), 0); };
  const std::string_view name = call.op->name;
  if (CanBeStep(call)) return call.used & call.op->sorts.tensors;
  if (name == "Mm" || (name == "Matmul" && tensor("a").rank > 1 && tensor("b").rank == 2)) {
    return call.written | BitOf(index("a"));
  }
  if (name == "Addmm") {
    const bool has_rows = tensor("c").rank == 2 && tensor("c").dims[0] > 1;
    return call.written | BitOf(index("a")) | (has_rows ? BitOf(index("c")) : 0);
  }
  if (name == "QuantizedLinear" || (name == "RmsNorm" && tensor("gamma").rank == 1) ||
      (name == "LayerNorm" && call.integers_of(index("shape")).size() == 1)) {
    return call.written | BitOf(index("x"));
  }
  return 0;
}

class RowDropper {
 public:
  explicit RowDropper(Graph& graph)
      : graph_(graph), uses_(CountUses(graph)), wanted_(graph.buffers.size()) {}

  void Run() {
    for (size_t n = graph_.nodes.size(); n-- > 0;) {
      Call& call = graph_.nodes[n].call;
      Narrow(call);
      ForEachTensor(call, [&](const TensorView& view, bool reads, bool /*writes*/) {
        if (!reads) return;
        std::optional<Rows>& wanted = wanted_[graph_.IndexOf(view)];
        const Rows rows =
            view.dtype == graph_.BufferOf(view).view.dtype ? RowsReadBy(view) : Rows();
        wanted = !wanted || *wanted == rows ? rows : Rows();
      });
    }
  }

 private:
  // The first written tensor, if it is all of its buffer and nobody reads the others.
  const TensorView* SoleResultOf(const Call& call) const {
    const TensorView* result = nullptr;
    bool sole = true;
    ForEachTensor(call, [&](const TensorView& view, bool reads, bool writes) {
      if (!writes) return;
      sole &= !reads && IsSingleValue(graph_, uses_, view) &&
              wanted_[graph_.IndexOf(view)].has_value() == (result == nullptr);
      if (result == nullptr) result = &view;
    });
    if (!sole || result == nullptr || result->rank < 2) return nullptr;
    if (result->dtype != graph_.BufferOf(*result).view.dtype) return nullptr;
    return result->row_major && result->offset == 0 ? result : nullptr;
  }

  void Narrow(Call& call) const {
    const TensorView* result = SoleResultOf(call);
    if (result == nullptr) return;
    const Rows rows = *wanted_[graph_.IndexOf(*result)];
    if (rows.width != result->dims[result->rank - 1] || rows.first < 0) return;
    const int64_t all = result->size / rows.width;
    if (rows.count >= all || rows.first + (rows.count - 1) * rows.step >= all) return;
    const ParamMask with_rows = ParamsWithRows(call);
    if (with_rows == 0) return;
    Call narrowed = call;
    for (const int p : ParamsIn(with_rows)) {
      for (TensorView& view : narrowed.tensors_of(p)) {
        if (view.size == 0 || (CanBeStep(call) && !SameShape(view, *result))) return;
        const std::optional<TensorView> matrix = Reshaped(view, Shape{all, view.size / all});
        if (!matrix) return;
        const bool was_rank_0 = view.was_rank_0;
        view = Sliced(*matrix, 0, rows.first, rows.count, rows.step);
        view.was_rank_0 = was_rank_0;
      }
    }
    call = std::move(narrowed);
  }

  Graph& graph_;
  const std::vector<Uses> uses_;
  std::vector<std::optional<Rows>> wanted_;  // By buffer: what the later nodes read of it.
};

}  // namespace

void DropDeadRows(Graph& graph, const Target& /*target*/) { RowDropper(graph).Run(); }

}  // namespace opsnn
