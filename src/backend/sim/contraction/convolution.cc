// The passes of a convolution as contractions, by each of three methods.
#include "engine/convolution.h"

#include <cmath>

#include "backend/sim/contraction/kernels.h"
#include "backend/sim/contraction/task.h"
#include "engine/fused.h"
#include "engine/lowering.h"

namespace opsnn::sim {
namespace {

// A transposed convolution has a part for each, and the kernel visits them all on every core.
constexpr int64_t kMostPhases = 4096;

// The numbers of a pass's loops. The pixels start with the batch, and the taps end with the input
// channels. They are the rows and the depth, or the reverse if the pass finds the filters.
struct ImageLoops {
  explicit ImageLoops(bool finds_filters)
      : pixels(finds_filters ? 6 : 1), taps(finds_filters ? 1 : 6) {}
  int groups = 0, pixels, channels = 5, taps;
};

GlobalTensor ImageTensor(std::string_view name, GlobalTensor::Role role, const TensorView& view,
                         std::initializer_list<int> axes) {
  GlobalTensor tensor{std::string(name), role, view.dtype, DataOf(view)};
  for (const int axis : axes) tensor.axes.push_back(PlainAxis(view.dims[axis], StepOf(view, axis)));
  return tensor;
}

// Makes the pixels between those of a thinned row part of the tensor, since they share its blocks.
int64_t FillGaps(GlobalTensor& images, int axis) {
  const int64_t size = images.axes[axis].size(), stride = images.axes[axis][0].strides[0];
  const bool has_runs = std::ranges::any_of(images.axes, [](const GlobalAxis& each) {
    return each.size() > 1 && each[0].strides[0] == 1;
  });
  if (has_runs || size < 2 || stride < 2 || stride > 4) return 1;
  images.needed = images.size();
  images.axes[axis] = PlainAxis((size - 1) * stride + 1, 1);
  return stride;
}

// Along one axis, the results of a transposed window that lie a stride apart meet the same taps,
// and so are those of an ordinary window. Phase 0 is made as large as any.
void NarrowToPhase(Contraction& part, const ImageLoops& at, int axis, const Window& window,
                   int64_t phase, bool is_envelope) {
  const int64_t common = std::gcd(window.stride, window.dilation), period = window.stride / common;
  const auto lag = [&](int64_t tap) { return phase + window.padding - tap * window.dilation; };
  int64_t tap = 0;
  while (!is_envelope && tap < window.size && lag(tap) % window.stride != 0) ++tap;
  int64_t& positions = part.loops[at.pixels + 1 + axis].size;
  positions = CeilDiv(positions - phase, window.stride);
  part.loops[at.taps + axis].size = CeilDiv(window.size - tap, period);

  const auto slide = [](Contraction::Index& index, int64_t offset, int64_t step) {
    if (step == 1 || index.stride == 0) return;
    index.is_window = true;
    index.offset = offset;
    index.step = step;
  };
  Contraction::Index& source = part.left.axes[2 + axis];
  source.offset = source.step * (lag(tap) / window.stride);
  source.dilation = source.step * (-window.dilation / common);
  Contraction::Index& taps = part.right.axes[1 + axis];
  slide(taps, tap, period);
  taps.is_copied_whole = taps.is_window && std::abs(taps.stride) < 8 && taps.size <= 16;
  for (Contraction::Operand& operand : part.finishing)
    slide(operand.axes[2 + axis], phase, window.stride);
}

int64_t PhasesAlong(const ConvolutionPass& pass, int axis) {
  return pass.windows[axis].transposed
             ? std::min(pass.windows[axis].stride, pass.output.dims[1 + axis])
             : 1;
}

void SplitIntoPhases(ContractionPass& pass, const ConvolutionPass& convolution,
                     const ImageLoops& at) {
  const int64_t along[] = {PhasesAlong(convolution, 0), PhasesAlong(convolution, 1),
                           PhasesAlong(convolution, 2)};
  for (int64_t number = 0; number < along[0] * along[1] * along[2]; ++number) {
    const int64_t phases[] = {number / along[2] / along[1], number / along[2] % along[1],
                              number % along[2]};
    Contraction& part = pass.parts.emplace_back(pass.problem);
    for (int axis = 0; axis < 3; ++axis)
      NarrowToPhase(part, at, axis, convolution.windows[axis], phases[axis], false);
  }
  for (int axis = 0; axis < 3; ++axis)
    NarrowToPhase(pass.problem, at, axis, convolution.windows[axis], 0, true);
}

std::vector<Contraction::Loop> LoopsOf(const ConvolutionPass& pass, const ImageLoops& at) {
  using enum Contraction::Role;
  constexpr std::string_view kPixelNames[] = {"Batch", "Depth", "Height", "Width"};
  constexpr std::string_view kTapNames[] = {"KernelDepth", "KernelHeight", "KernelWidth",
                                            "InChannels"};
  std::vector<Contraction::Loop> loops(kMostLoops);
  loops[at.groups] = {"Groups", kBatch, pass.output.dims[4]};
  loops[at.channels] = {"OutChannels", kColumns, pass.output.dims[5]};
  for (int k = 0; k < 4; ++k) {
    loops[at.pixels + k] = {kPixelNames[k], pass.finds_filters ? kDepth : kRows,
                            pass.output.dims[k]};
    loops[at.taps + k] = {kTapNames[k], pass.finds_filters ? kRows : kDepth,
                          pass.filters.dims[(k + 1) % 4]};
  }
  return loops;
}

GlobalTensor Images(std::string_view name, GlobalTensor::Role role, const TensorView& view) {
  return ImageTensor(name, role, view, {4, 0, 1, 2, 3, 5});
}

GlobalTensor Filters(std::string_view name, GlobalTensor::Role role, const TensorView& view) {
  return ImageTensor(name, role, view, {4, 1, 2, 3, 0, 5});
}

// With its operands and its bias, but no results yet.
ContractionPass ProductsOf(const ConvolutionPass& convolution, GlobalTensors& tensors) {
  using enum GlobalTensor::Role;
  const ImageLoops at(convolution.finds_filters);
  const int p = at.pixels, t = at.taps;
  ContractionPass pass{.problem = {.loops = LoopsOf(convolution, at)},
                       .sums = convolution.arithmetic(),
                       .finish = {.has_addend = convolution.bias.has_value()}};
  GlobalTensor input = Images("images", kInput, convolution.input);
  const int64_t gap = FillGaps(input, 4);
  pass.SetLeft(tensors, std::move(input), {at.groups, p, p + 1, p + 2, p + 3, t + 3});
  for (int axis = 0; axis < 3; ++axis) {
    const Window& window = convolution.windows[axis];
    const int64_t scale = axis == 2 ? gap : 1;
    Contraction::Index& index = pass.problem.left.axes[2 + axis];
    index.is_window = window.size > 1 || window.stride * scale > 1 || window.padding > 0 ||
                      index.size != convolution.output.dims[1 + axis];
    index.offset = -window.padding * scale;
    index.step = (window.transposed ? 1 : window.stride) * scale;
    index.tap = t + axis;
    index.dilation = window.dilation * scale;
  }

  if (convolution.finds_filters) {
    pass.SetRight(tensors, Images("gradients", kInput, convolution.output),
                  {at.groups, p, p + 1, p + 2, p + 3, at.channels});
  } else {
    pass.SetRight(tensors, Filters("filters", kInput, convolution.filters),
                  {at.groups, t, t + 1, t + 2, t + 3, at.channels});
  }
  if (convolution.bias) pass.AddFinishing(tensors, Images("bias", kInput, *convolution.bias));
  return pass;
}

void AddResults(ContractionPass& pass, const Call& call, const ConvolutionPass& convolution,
                GlobalTensors& tensors) {
  constexpr auto kResult = GlobalTensor::Role::kOutput;
  pass.finish.program = call.op->program;
  if (convolution.finds_filters) {
    pass.AddFinishing(tensors, Filters(convolution.result, kResult, convolution.filters));
  } else if (call.op->program == nullptr) {
    pass.AddFinishing(tensors, Images(convolution.result, kResult, convolution.output));
  } else {
    for (const TensorView& view : ProgramTensors(call)) {
      const GlobalTensor argument = ArgumentOf(call, view, {});
      pass.AddFinishing(tensors, Images(argument.name, argument.role,
                                        AsImages(view, convolution.output.dims[4])));
    }
  }
  pass.Complete(tensors);
}

// In planes, a phase's results are not neighbours. They go channels-last into the workspace, and
// the pass that this returns, which has no products, brings them back in whole rows.
ContractionPass DetourThroughWorkspace(ContractionPass& pass, const TensorView& output,
                                       GlobalTensors& tensors) {
  const TensorView phases = DenseView(pass.sums, output.shape());
  pass.AddFinishing(tensors, Images("the phases", GlobalTensor::Role::kWorkspace, phases));
  pass.Complete(tensors);
  ContractionPass back = pass;
  back.name += pass.name.empty() ? "planes" : "Planes";
  for (Contraction::Loop& loop : back.problem.loops) {
    if (loop.role == Contraction::kDepth) loop.size = 0;
  }
  back.finish = {.has_addend = true};
  back.finishing = {pass.finishing.back()};
  back.problem.finishing = {pass.problem.finishing.back()};
  back.problem.finishing[0].is_written = false;
  return back;
}

bool HasResults(const std::optional<ConvolutionPass>& pass) {
  return pass && (pass->finds_filters ? pass->filters : pass->output).size > 0;
}

// Whether the matrix unit's blocks would be so empty that the vector unit is faster, as in a
// depthwise convolution. The kernel is chosen before the profile is known, so by the default one.
bool SuitsVectorUnit(const ConvolutionPass& pass) {
  constexpr HardwareProfile kProfile;
  const Contraction problem{.loops = LoopsOf(pass, ImageLoops(pass.finds_filters))};
  double vector = 2 / kProfile.Lanes(), matrix = kProfile.BlockCycles(SizeOf(pass.filters.dtype));
  for (const Contraction::Role role :
       {Contraction::kRows, Contraction::kColumns, Contraction::kDepth}) {
    const double size = problem.Volume(problem.sizes(), role, role);
    vector *= size;
    matrix *= std::ceil(size / kMatrixBlock);
  }
  return vector < matrix;
}

template <ConvolutionMethod kMethod>
std::vector<ContractionPass> ConvolutionPasses(const Call& call, GlobalTensors& tensors) {
  const auto problem = Lower<ConvolutionProblem>(call);
  std::vector<ContractionPass> passes;
  for (const std::optional<ConvolutionPass>& convolution : problem.passes) {
    if (!HasResults(convolution)) continue;
    ContractionPass pass = ProductsOf(*convolution, tensors);
    if (std::ranges::count_if(problem.passes, HasResults) > 1) pass.name = convolution->result;
    // A bias's gradient has no windows, and is a plain sum by any method.
    const bool is_sum = convolution->result == "dbias";
    pass.problem.on_vector_unit = kMethod == ConvolutionMethod::kDirect || is_sum;
    std::optional<ContractionPass> back;
    if (PhasesAlong(*convolution, 2) > 1 && convolution->output.strides[3] == 1) {
      back = DetourThroughWorkspace(pass, convolution->output, tensors);
    }
    AddResults(back ? *back : pass, call, *convolution, tensors);
    if (convolution->windows[0].transposed) {
      SplitIntoPhases(pass, *convolution, ImageLoops(false));
    } else if (kMethod == ConvolutionMethod::kIm2col && !is_sum) {
      pass.problem.ExpandWindows();
    }
    passes.push_back(std::move(pass));
    if (back) passes.push_back(std::move(*back));
  }
  return passes;
}

}  // namespace

std::string WhyNotConvolutionBy(ConvolutionMethod method, const Call& call,
                                const Settings& settings) {
  using enum ConvolutionMethod;
  const auto problem = Lower<ConvolutionProblem>(call);
  for (const std::optional<ConvolutionPass>& pass : problem.passes) {
    if (!HasResults(pass)) continue;
    const int64_t phases = PhasesAlong(*pass, 0) * PhasesAlong(*pass, 1) * PhasesAlong(*pass, 2);
    if (phases > kMostPhases)
      return Concat("the strides make ", phases, " phases, and the most is ", kMostPhases);
  }
  const bool direct = settings.enabled(Switch::kConvDirect),
             im2col = settings.enabled(Switch::kConvIm2col);
  const bool implicit = settings.enabled(Switch::kConvImplicitGemm) || (!direct && !im2col);
  if (!(method == kDirect ? direct : method == kIm2col ? im2col : implicit))
    return "OPSNN_DISABLE names it";
  const auto first = std::ranges::find_if(problem.passes, HasResults);
  if (method == kDirect && (implicit || im2col) &&
      (first == problem.passes.end() || !SuitsVectorUnit(**first))) {
    return "the matrix unit is faster for this many channels";
  }
  return "";
}

std::shared_ptr<Task> PlanConvolutionBy(ConvolutionMethod method, const Call& call,
                                        const Settings& settings, Device& device) {
  using enum ConvolutionMethod;
  Planner* const plan = method == kDirect ? &Plan<ContractionTask, &ConvolutionPasses<kDirect>>
                        : method == kIm2col
                            ? &Plan<ContractionTask, &ConvolutionPasses<kIm2col>>
                            : &Plan<ContractionTask, &ConvolutionPasses<kImplicitGemm>>;
  return plan(call, settings, device);
}

}  // namespace opsnn::sim
