#include "backend/cuda/norm.h"

#include "backend/cuda/kernels.h"
#include "backend/cuda/launcher.h"
#include "backend/cuda/norm_variant.h"
#include "engine/axes.h"

namespace opsnn::cuda {
namespace {

constexpr int64_t kMostTiles = 16;

int64_t ElementsOf(std::span<const TensorView> tensors) {
  int64_t elements = 0;
  for (const TensorView& tensor : tensors) {
    if (__builtin_add_overflow(elements, tensor.size, &elements) || elements > kMaxExtentBytes) {
      Refuse("the tensors: expected at most 2^58 elements in all, given more");
    }
  }
  return elements;
}

// A tensor has the same blocks wherever it lies, so the workspace depends on no address. If it
// cannot be read in octets, each block takes eight times the tiles.
class NormTask final : public Task {
 public:
  NormTask(const Call& call, WholeNorms (*lower)(const Call&))
      : lower_(lower), grid_(ElementsOf(lower(call).x) / Octet::kElements, kMostTiles) {
    first_partials_.push_back(0);
    for (const TensorView& x : lower(call).x) {
      first_partials_.push_back(first_partials_.back() + grid_.BlocksFor(Octet::UnitsOf(x.size)));
    }
  }

  uint64_t WorkspaceBytes() const override {
    return first_partials_.back() * sizeof(double) + kScratchSlack;
  }

  void Run(const Call& call, void* workspace) override {
    const WholeNorms norms = lower_(call);
    const bool by_hypot = norms.order == NormOrder::kTwo &&
                          std::ranges::count(norms.x, kFloat64, &TensorView::dtype) > 0;
    Batch::Header header{.scratch = ScratchIn(workspace),
                         .tiles_per_block = grid_.tiles_per_block,
                         .variant = static_cast<uint32_t>(by_hypot ? kTwoByHypot : norms.order)};
    Launcher dense(NormPartialsKernel(), header);
    header.tiles_per_block *= Octet::kElements;
    Launcher strided(NormPartialsKernel(), header);
    for (size_t i = 0; i < norms.x.size(); ++i) AddPartials(norms.x[i], i, dense, strided);
    dense.Flush();
    strided.Flush();

    Launcher totals(NormTotalsKernel(), header);
    for (size_t i = 0; i < norms.out.size(); ++i) {
      const Word end = norms.out.size() == 1 ? first_partials_.back() : first_partials_[i + 1];
      const Word record[TotalRecord::kWords] = {first_partials_[i], end, norms.out[i].dtype,
                                                WordOf(norms.out[i].data())};
      totals.Add(1, record);
    }
    totals.Flush();
  }

  double Flops(const Call& call) const override { return 2.0 * ElementsOf(lower_(call).x); }

  void Explain(const Call& /*call*/, Json& explanation) override {
    explanation
        .Add("plan", Json::Object()
                         .Add("blockThreads", kBlockThreads)
                         .Add("blocks", first_partials_.back())
                         .Add("tilesPerBlock", grid_.tiles_per_block))
        .Add("notes",
             Json::Array().Add("Each block leaves a total, which a second launch gathers."))
        .Add("cores", Json::Array());
  }

 private:
  void AddPartials(const TensorView& x, size_t i, Launcher& dense, Launcher& strided) const {
    if (x.size == 0) return;
    Axes<1> axes;
    for (int axis = x.rank - 1; axis >= 0; --axis) axes.Add(x.dims[axis], {x.strides[axis]});
    axes.SortBy(0);
    axes.Merge();
    const bool in_octets = axes.rank() == 1 && axes[0].strides[0] == 1 && Octet::Takes(x.dtype) &&
                           WordOf(x.data()) % Octet::kAlignment == 0;
    const int rank = in_octets ? 0 : axes.rank();

    Word record[NormRecord::kMostWords] = {Word(x.size), first_partials_[i], x.dtype,
                                           WordOf(x.data()), Word(rank)};
    Word* end = record + NormRecord::kAxes;
    for (int axis = 0; axis < rank; ++axis) {
      *end++ = axes[axis].size;
      *end++ = axes[axis].strides[0] * SizeOf(x.dtype);
    }
    (in_octets ? dense : strided).Add(first_partials_[i + 1] - first_partials_[i], {record, end});
  }

  WholeNorms (*lower_)(const Call&);
  Grid grid_;
  std::vector<Word> first_partials_;  // Of each tensor, and then the end.
};

}  // namespace

std::shared_ptr<Task> PlanWholeNorms(const Call& call, WholeNorms (*lower)(const Call&)) {
  return std::make_shared<NormTask>(call, lower);
}

}  // namespace opsnn::cuda
