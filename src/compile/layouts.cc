// Chooses the order of the axes of temporaries, so that a network runs channels-last from its first
// convolution on, whatever the layout that it was written for.
#include <numeric>

#include "compile/passes.h"
#include "engine/convolution.h"
#include "engine/normalization.h"
#include "engine/pooling.h"
#include "engine/program.h"
#include "engine/resampling.h"

namespace opsnn {
namespace {

// A convolution has its output channels in vectors, so it stores so many best as neighbours, and
// the next one reads them best so too.
constexpr int64_t kEnoughChannels = 16;

bool KeepsLayout(const Operator& op) {
  const std::string_view engine = op.lowering != nullptr ? op.lowering->engine : "";
  return op.has_formula() || engine == ConvolutionProblem::kEngine ||
         engine == PoolingProblem::kEngine || engine == ResamplingProblem::kEngine ||
         engine == BatchNormProblem::kEngine || engine == GroupNormProblem::kEngine;
}

// Dense, with its axes in the order that they have in the memory of `model`.
TensorView LaidOutLike(const TensorView& view, const TensorView& model) {
  int order[kMaxRank];
  std::iota(order, order + view.rank, 0);
  std::stable_sort(order, order + view.rank, [&](int a, int b) {
    return std::abs(model.strides[a]) > std::abs(model.strides[b]);
  });
  Shape strides = view.shape();
  int64_t stride = 1;
  for (int k = view.rank - 1; k >= 0; stride *= view.dims[order[k--]]) strides[order[k]] = stride;
  return Restrided(view, view.shape(), strides);
}

// Of [N, channels..., H, W].
bool IsChannelsLast(const TensorView& view) {
  for (int axis = 1; axis < view.rank - 2; ++axis) {
    if (StepOf(view, axis) == 1) return true;
  }
  return false;
}

// A view of dense [images, channels, pixels], as it would be of [images, pixels, channels]. Empty
// if one of its axes runs from one of those into another, as in a flattened image.
std::optional<TensorView> WithChannelsLast(const TensorView& view, int64_t channels,
                                           int64_t pixels) {
  const int64_t image = channels * pixels;
  int64_t channel = view.offset % image / pixels, pixel = view.offset % pixels;
  const int64_t shift = pixel * channels + channel - view.offset % image;
  Shape strides = view.shape();
  for (int axis = 0; axis < view.rank; ++axis) {
    const int64_t stride = view.strides[axis], step = StepOf(view, axis);
    if (step < 0) return std::nullopt;
    if (stride % image == 0) {
      strides[axis] = stride;
    } else if (stride % pixels == 0) {
      strides[axis] = stride / pixels;
      channel += (view.dims[axis] - 1) * (step / pixels);
    } else {
      strides[axis] = step != 0 ? step * channels : channels;
      pixel += (view.dims[axis] - 1) * step;
    }
  }
  if (channel >= channels || pixel >= pixels) return std::nullopt;
  return Restrided(view, view.shape(), strides, shift);
}

class Chooser {
 public:
  explicit Chooser(Graph& graph)
      : graph_(graph),
        uses_(CountUses(graph)),
        views_(graph.buffers.size()),
        is_image_(graph.buffers.size()) {
    for (Node& node : graph.nodes) {
      ForEachTensor(node.call, [&](TensorView& view, bool /*reads*/, bool /*writes*/) {
        views_[graph.IndexOf(view)].push_back(&view);
      });
    }
  }

  void ChooseFor(const Call& call) {
    const TensorView* model = nullptr;
    bool reads_image = false;
    ForEachTensor(call, [&](const TensorView& view, bool reads, bool /*writes*/) {
      bool broadcasts = false;
      for (int k = 0; k < view.rank; ++k) broadcasts |= view.dims[k] > 1 && view.strides[k] == 0;
      if (model == nullptr && reads && !broadcasts) model = &view;
      reads_image |= reads && is_image_[graph_.IndexOf(view)];
    });
    const bool convolves = call.op->name == "Convolution", keeps = KeepsLayout(*call.op);
    const bool passes_image =
        model != nullptr && reads_image && (keeps || IsCopy(*call.op) || call.op->name == "Cat");
    ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool writes) {
      if (!writes) return;
      const int buffer = graph_.IndexOf(view);
      is_image_[buffer] = convolves || passes_image;
      if (!IsFloat(view.dtype) && !call.op->has_formula()) return;  // It may hold a mask's bytes.
      if (view.size == 1 || !view.row_major || !IsSingleValue(graph_, uses_, view) ||
          !SameView(view, graph_.buffers[buffer].view)) {
        return;
      }
      if (convolves && view.dims[1] >= kEnoughChannels) {
        PutChannelsLast(buffer, view.rank - 2);
      } else if (keeps && model != nullptr && model->rank == view.rank &&
                 uses_[buffer].always_whole) {
        if (!model->row_major) Follow(buffer, *model);
      } else if (passes_image && model->rank == view.rank && IsChannelsLast(*model)) {
        PutChannelsLast(buffer, 2);
      }
    });
  }

 private:
  void Follow(int buffer, const TensorView& model) {
    TensorView& whole = graph_.buffers[buffer].view;
    whole = LaidOutLike(whole, model);
    for (TensorView* view : views_[buffer]) *view = whole;
  }

  // If every view of it can follow. Its last axes are those of the pixels.
  void PutChannelsLast(int buffer, int pixel_axes) {
    TensorView& whole = graph_.buffers[buffer].view;
    const int64_t pixels = std::reduce(whole.dims + whole.rank - pixel_axes,
                                       whole.dims + whole.rank, int64_t{1}, std::multiplies());
    const int64_t channels = whole.size / whole.dims[0] / pixels;
    const auto moved = [&](const TensorView* view) {
      return WithChannelsLast(*view, channels, pixels);
    };
    if (!std::ranges::all_of(views_[buffer], [&](const TensorView* view) {
          return view->dtype == whole.dtype && moved(view).has_value();
        }))
      return;
    for (TensorView* view : views_[buffer]) *view = *moved(view);
    whole = *moved(&whole);
  }

  Graph& graph_;
  const std::vector<Uses> uses_;
  // By buffer: every use of it, and whether a convolution's result has led to it.
  std::vector<std::vector<TensorView*>> views_;
  std::vector<bool> is_image_;
};

}  // namespace

void ChooseLayouts(Graph& graph, const Target& /*target*/) {
  Chooser chooser(graph);
  for (const Node& node : graph.nodes) chooser.ChooseFor(node.call);
}

}  // namespace opsnn
