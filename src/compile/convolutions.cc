// Turns convolutions with constant filters, and the nodes around them, into chains. A chain takes
// the place of the last node that it covers.
#include <cmath>

#include "backend/cpu/chains/call.h"
#include "backend/cpu/chains/filters.h"
#include "backend/cpu/threads.h"
#include "compile/passes.h"
#include "engine/convolution.h"
#include "engine/lowering.h"
#include "engine/program.h"

namespace opsnn {
namespace {

using Kind = Activation::Kind;

// A chain's loops keep distances in 32 bits.
constexpr int64_t kMostElements = INT32_MAX / sizeof(float);
// Beyond these, the layer is dense enough for the usual methods.
constexpr int64_t kMostPictureChannels = 4, kWidestGroup = 256;
// An opening layer reads its inputs again for each block, so those of a fair band must stay in L2.
constexpr int64_t kFairPixels = 196, kMostOpeningInputs = 64 << 10;

const TensorView& TensorOf(const Call& call, std::string_view name) {
  return call.tensor(IndexOf(call.op->params, name), 0);
}
double NumberOf(const Call& call, std::string_view name) {
  return call.arguments[IndexOf(call.op->params, name)].number;
}
const TensorView& ResultOf(const Call& call) {
  return call.tensor(std::countr_zero(call.written), 0);
}

bool IsImage(const TensorView& view) {
  return view.dtype == kFloat32 && view.rank == 4 && view.size > 0 &&
         view.highest - view.lowest < kMostElements;
}
bool IsChannelsLast(const TensorView& view) { return IsImage(view) && view.strides[1] == 1; }

// As [N, C], of an operand that is the same for all pixels.
std::optional<TensorView> PerChannel(const TensorView& view) {
  if (!IsChannelsLast(view) || StepOf(view, 2) != 0 || StepOf(view, 3) != 0) return std::nullopt;
  return Restrided(view, {view.dims[0], view.dims[1]}, {StepOf(view, 0), 1});
}

std::optional<Activation> ActivationOf(const Call& call) {
  const std::string_view name = call.op->name;
  if (name == "Relu") return Activation{Kind::kBounds, 0, INFINITY};
  if (name == "Silu") return Activation{Kind::kSilu};
  if (name == "Hardswish") return Activation{Kind::kHardswish};
  if (name == "Sigmoid") return Activation{Kind::kSigmoid};
  if (name == "Hardsigmoid") return Activation{Kind::kHardsigmoid};
  if (name != "Hardtanh") return std::nullopt;
  return Activation{Kind::kBounds, static_cast<float>(NumberOf(call, "minVal")),
                    static_cast<float>(NumberOf(call, "maxVal"))};
}

// x * scale + shift, as a batch norm is written for inference.
struct Affine {
  TensorView x, scale, shift;
};

std::optional<Affine> AffineOf(const Call& call) {
  if (call.op->name != "Addcmul" || NumberOf(call, "value") != 1) return std::nullopt;
  const TensorView &a = TensorOf(call, "a"), &b = TensorOf(call, "b");
  const bool b_scales = PerChannel(b).has_value();
  const std::optional<TensorView> scale = PerChannel(b_scales ? b : a),
                                  shift = PerChannel(TensorOf(call, "x"));
  if (!scale || !shift) return std::nullopt;
  return Affine{b_scales ? a : b, *scale, *shift};
}

// A convolution, and the nodes that finish its result.
struct Layer : ChainLayer {
  int64_t groups;
  cpu::LayerConstants constants;
  TensorView x, out;
  std::optional<TensorView> residual;
  std::vector<int> nodes;
};

class Chainer {
 public:
  Chainer(Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        lanes_(cpu::ChainLoopsFor(target.settings.isa).lanes),
        threads_(cpu::ThreadLimit(target.settings)),
        uses_(CountUses(graph)) {}

  void Run() {
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      if (const std::optional<Layer> layer = LayerAt(n)) StartChain(*layer);
    }
    graph_.EraseDroppedNodes();
    if (!packings_.empty()) PackAll();
  }

 private:
  const Uses& UsesOf(const TensorView& view) const { return uses_[graph_.IndexOf(view)]; }

  // Null if the node has become part of a chain.
  const Call* CallAt(int n) const {
    return n >= 0 && graph_.nodes[n].fused == nullptr && graph_.nodes[n].call.op != nullptr
               ? &graph_.nodes[n].call
               : nullptr;
  }

  // The one node that reads a value, or -1.
  int ReaderOf(const TensorView& view) const {
    const bool is_sole = IsSingleValue(graph_, uses_, view) && UsesOf(view).reads == 1;
    return is_sole ? UsesOf(view).last_reader : -1;
  }

  // The node that computes just this view, for one reader.
  const Call* SourceOf(const TensorView& view) const {
    const Call* call = ReaderOf(view) >= 0 ? CallAt(UsesOf(view).last_writer) : nullptr;
    return call != nullptr && SameView(ResultOf(*call), view) ? call : nullptr;
  }

  // Whether a view that node n reads would be the same for any later node.
  bool IsSettled(const TensorView& view, int n) const { return UsesOf(view).last_writer < n; }

  bool Overwrites(const Layer& layer, const TensorView& view) const {
    return graph_.IndexOf(layer.out) == graph_.IndexOf(view);
  }

  std::optional<TensorView> WithData(TensorView view) const {
    const Buffer& buffer = graph_.BufferOf(view);
    if (buffer.role != Buffer::Role::kConstant || view.dtype != kFloat32) return std::nullopt;
    view.base = buffer.address;
    return view;
  }

  std::optional<Layer> LayerAt(int n) const {
    const Call* call = CallAt(n);
    if (call == nullptr || call->op->name != "Convolution") return std::nullopt;
    const ConvolutionPass pass = *Lower<ConvolutionProblem>(*call).passes[0];
    TensorView x = TensorOf(*call, "x");
    const TensorView& out = ResultOf(*call);
    const std::optional<TensorView> filters = WithData(TensorOf(*call, "w"));
    if (!filters || !IsImage(x) || !IsImage(out) || !IsSettled(x, n) ||
        pass.windows[1].transposed || out.dims[1] < lanes_) {
      return std::nullopt;
    }
    // A single tap with a stride reads a view of the input.
    x = Restrided(x, {x.dims[0], x.dims[1], pass.input.dims[2], pass.input.dims[3]},
                  {x.strides[0], x.strides[1], pass.input.strides[2], pass.input.strides[3]});
    Layer layer = {
        {filters->dims[1], out.dims[1], pass.windows[1], pass.windows[2], out.dims[2], out.dims[3]},
        x.dims[1] / filters->dims[1],
        {*filters},
        x,
        out,
        std::nullopt,
        {n}};
    if (pass.bias && !(layer.constants.bias = WithData(TensorOf(*call, "bias"))))
      return std::nullopt;
    if (!Finish(layer) || !IsChannelsLast(layer.out)) return std::nullopt;
    return layer;
  }

  // Returns false if another formula follows, which would better be the convolution's epilogue.
  bool Finish(Layer& layer) const {
    const Call* next = nullptr;
    const auto look = [&] {
      next = CallAt(ReaderOf(layer.out));
      if (next != nullptr && !CanBeStep(*next)) next = nullptr;
    };
    const auto take = [&](const TensorView& operand) {
      if (!SameView(operand, layer.out) || ResultOf(*next).dtype != kFloat32) return false;
      layer.nodes.push_back(ReaderOf(layer.out));
      layer.out = ResultOf(*next);
      look();
      return true;
    };
    look();
    if (const std::optional<Affine> affine = next != nullptr ? AffineOf(*next) : std::nullopt) {
      const auto constant = [&](const TensorView& vectors) {
        return StepOf(vectors, 0) == 0 ? WithData(Restrided(vectors, {layer.channels}, {1}))
                                       : std::nullopt;
      };
      layer.constants.scale = constant(affine->scale);
      layer.constants.shift = constant(affine->shift);
      layer.scales = layer.constants.scale && layer.constants.shift && take(affine->x);
      if (!layer.scales) return false;
      layer.scales = !cpu::CanFoldScale(layer.constants);
    }
    if (next != nullptr && next->op->name == "Add" && NumberOf(*next, "alpha") == 1 &&
        IsClosing(layer)) {
      const TensorView &x = TensorOf(*next, "x"), &y = TensorOf(*next, "y");
      const bool adds_y = SameView(x, layer.out);
      layer.residual = adds_y ? y : x;
      if (!IsSettled(*layer.residual, ReaderOf(layer.out)) || !take(adds_y ? x : y)) return false;
    }
    if (const std::optional<Activation> activation =
            next != nullptr ? ActivationOf(*next) : std::nullopt) {
      if (!take(TensorOf(*next, "x"))) return false;
      layer.activation = *activation;
    }
    return next == nullptr && (!layer.residual || (AreAlike(*layer.residual, layer.out) &&
                                                   !Overwrites(layer, *layer.residual)));
  }

  static bool AreAlike(const TensorView& a, const TensorView& b) {
    for (int axis = 0; axis < b.rank; ++axis) {
      if (StepOf(a, axis) != StepOf(b, axis)) return false;
    }
    return a.dtype == b.dtype;
  }

  static bool IsClosing(const Layer& layer) {
    return layer.groups == 1 && layer.is_pointwise() && IsChannelsLast(layer.x);
  }

  // The padding is made, so it had better be no more than a window.
  static bool HasTightWindow(const Layer& layer) {
    const auto is_tight = [](const Window& window) {
      return window.padding < window.extent() && window.stride <= window.extent() &&
             window.extent() <= 32;
    };
    return is_tight(layer.down) && is_tight(layer.across) && !layer.is_pointwise();
  }

  bool IsSpatial(const Layer& layer) const {
    const int64_t group = layer.inputs;
    const bool fits = cpu::Slides(layer, lanes_) ? lanes_ % group == 0 && layer.across.stride <= 2
                                                 : group <= kWidestGroup;
    return layer.groups > 1 && layer.channels == layer.groups * group && fits &&
           HasTightWindow(layer) && IsChannelsLast(layer.x);
  }

  std::optional<Layer> LayerAfter(const Layer& before) const {
    std::optional<Layer> layer = LayerAt(ReaderOf(before.out));
    return layer && SameView(layer->x, before.out) ? layer : std::nullopt;
  }

  void StartChain(const Layer& first) {
    Chain chain = {.images = first.x.dims[0], .height = first.x.dims[2], .width = first.x.dims[3]};
    const bool is_picture =
        first.groups == 1 && first.inputs <= kMostPictureChannels && HasTightWindow(first);
    const int64_t inputs = first.inputs * std::min(first.height * first.width, kFairPixels);
    std::vector<Layer> layers = {first};
    if (is_picture || (IsClosing(first) && !first.residual && inputs <= kMostOpeningInputs)) {
      chain.opening = first;
      if (const std::optional<Layer> next = LayerAfter(first); next && IsSpatial(*next)) {
        chain.spatial = layers.emplace_back(*next);
      }
    } else if (IsSpatial(first)) {
      chain.spatial = first;
    }
    if ((!chain.spatial && !is_picture) || !PlanBands(chain, lanes_, threads_)) {
      if (IsClosing(first)) Emit({chain.images, {}, {}, first, chain.height, chain.width}, {first});
      return;
    }
    if (const std::optional<Layer> next = LayerAfter(layers.back());
        next && chain.spatial && IsClosing(*next) && !Overwrites(*next, first.x)) {
      chain.closing = *next;
      ClosesInBands(chain, lanes_, threads_) ? layers.push_back(*next) : chain.closing.reset();
    }
    Emit(chain, layers);
  }

  // Takes over what makes a closing layer's input: a gate for each channel, as in
  // squeeze-and-excitation, or a norm and its bounds; and before either, a concatenation.
  void TakePrologue(cpu::ChainOperands& operands, std::vector<int>& nodes) const {
    TensorView x = operands.inputs[0];
    cpu::ChainPrologue prologue;
    std::vector<int> taken;
    const auto take = [&](const TensorView& operand) {
      taken.push_back(UsesOf(x).last_writer);
      x = operand;
    };
    const Call* call = SourceOf(x);
    if (call != nullptr && call->op->name == "Mul") {
      const TensorView &a = TensorOf(*call, "x"), &b = TensorOf(*call, "y");
      const std::optional<TensorView> gate = PerChannel(PerChannel(a) ? a : b);
      if (!gate) return;
      prologue.vectors = {*gate};
      take(PerChannel(a) ? b : a);
    } else if (call != nullptr && call->op->name != "Cat") {
      if (const std::optional<Activation> activation = ActivationOf(*call);
          activation && activation->kind == Kind::kBounds) {
        prologue.activation = *activation;
        take(TensorOf(*call, "x"));
        call = SourceOf(x);
      }
      const std::optional<Affine> affine = call != nullptr ? AffineOf(*call) : std::nullopt;
      if (!affine) return;
      prologue.vectors = {affine->scale, affine->shift};
      take(affine->x);
    }
    std::vector<TensorView> inputs = {x};
    const auto can_be_staged = [&](const TensorView& view) {
      return IsChannelsLast(view) && view.dims[1] >= lanes_ && view.dims[0] == x.dims[0] &&
             view.dims[2] == x.dims[2] && view.dims[3] == x.dims[3];
    };
    if (call = SourceOf(x); call != nullptr && call->op->name == "Cat" && x.dtype == kFloat32 &&
                            std::ranges::all_of(call->tensors_of(0), can_be_staged)) {
      inputs.assign(call->tensors_of(0).begin(), call->tensors_of(0).end());
      take(x);
    }
    const auto is_settled = [&](const TensorView& view) { return IsSettled(view, taken.back()); };
    const auto is_settled_or_made = [&](const TensorView& view) {
      return IsSingleValue(graph_, uses_, view) || is_settled(view);
    };
    if (taken.empty() || !std::ranges::all_of(inputs, can_be_staged) ||
        !std::ranges::all_of(inputs, is_settled) ||
        !std::ranges::all_of(prologue.vectors, is_settled_or_made) ||
        !std::ranges::all_of(taken,
                             [&](int n) { return ResultOf(*CallAt(n)).dtype == kFloat32; })) {
      return;
    }
    operands.inputs = std::move(inputs);
    operands.prologue = std::move(prologue);
    nodes.insert(nodes.begin(), taken.begin(), taken.end());
  }

  void Emit(const Chain& chain, const std::vector<Layer>& layers) {
    const Layer& last = layers.back();
    cpu::ChainOperands operands = {
        .inputs = {layers[0].x}, .residual = last.residual, .out = last.out};
    std::vector<int> nodes;
    for (const Layer& layer : layers)
      nodes.insert(nodes.end(), layer.nodes.begin(), layer.nodes.end());
    const Origin origin = graph_.nodes[nodes[0]].origin;
    if (!chain.opening && !chain.spatial) TakePrologue(operands, nodes);

    const auto is_spoilt = [&](const TensorView& view) { return Overwrites(last, view); };
    if (std::ranges::any_of(operands.inputs, is_spoilt) ||
        std::ranges::any_of(operands.prologue.vectors, is_spoilt))
      return;

    auto layer = layers.begin();
    const auto next_if = [&](bool present) {
      return present ? std::optional((layer++)->constants) : std::nullopt;
    };
    operands.packed =
        AddPacked(chain, {next_if(chain.opening.has_value()), next_if(chain.spatial.has_value()),
                          next_if(chain.closing.has_value())});
    for (const int n : nodes) graph_.nodes[n].call.op = nullptr;
    FusedCall fused = cpu::ChainCall(chain, operands);
    graph_.nodes[nodes.back()] = {std::move(fused.call), origin, std::move(fused.op)};
  }

  TensorView AddPacked(const Chain& chain, const cpu::ChainConstants& constants) {
    const cpu::PackedChain layout(chain, lanes_);
    const int64_t bytes = layout.bytes();
    packings_.push_back({layout, constants, graph_.buffers.size()});
    return graph_.AddBuffer(Buffer::Role::kConstant, DenseView(kUint8, {&bytes, 1}));
  }

  // Into one block, which huge pages can hold: a run reads through all of it once.
  void PackAll() {
    int64_t bytes = 0;
    for (const Packing& each : packings_) bytes += each.layout.bytes();
    const std::shared_ptr<std::byte> block =
        target_.device.Allocate(bytes, target_.settings.enabled(Switch::kHugePages));
    std::byte* next = block.get();
    for (const Packing& each : packings_) {
      Buffer& buffer = graph_.buffers[each.buffer];
      buffer.storage = block;
      buffer.address = std::exchange(next, next + each.layout.bytes());
      each.layout.Pack(each.constants, buffer.address);
    }
    const std::vector<Uses> left = CountUses(graph_);
    for (size_t b = 0; b < left.size(); ++b) {
      if (left[b].reads == 0) graph_.buffers[b].storage = nullptr;
    }
  }

  struct Packing {
    cpu::PackedChain layout;
    cpu::ChainConstants constants;
    size_t buffer;
  };

  Graph& graph_;
  const Target& target_;
  const int64_t lanes_;
  const int threads_;
  const std::vector<Uses> uses_;
  std::vector<Packing> packings_;
};

}  // namespace

void FuseConvolutions(Graph& graph, const Target& target) { Chainer(graph, target).Run(); }

}  // namespace opsnn
