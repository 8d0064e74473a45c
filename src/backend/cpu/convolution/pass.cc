// The three methods share their loops over blocks, and differ in how they multiply one block of
// inputs. That block is cut into patches, each a set of pixels with the same taps inside the image.
// Within a patch, the element that a tap of a pixel reads lies at the sum of an offset for the
// pixel and one for the tap, so the inputs are a matrix already, though not a dense one.
#include "backend/cpu/convolution/pass.h"

#include "backend/cpu/products/gemm.h"
#include "tiling/even_split.h"

namespace opsnn::cpu {
namespace {

using enum ConvolutionMethod;

constexpr int kGroups = ImageBlock::kGroups, kChannels = ImageBlock::kChannels;

template <class T>
constexpr auto kOnes = [] {
  std::array<T, kWidestPanel> ones{};
  ones.fill(1);
  return ones;
}();

// One side of a patch. Operand 0 of the axes is the input, and operand 1 is what starts at
// `offset`: the outputs for pixels, the filters for taps.
struct Side {
  Axes<2> axes;
  int64_t offset = 0;

  // An axis of one index may have a step that would overflow.
  void Add(int64_t count, int64_t input_step, int64_t input_stride, int64_t step, int64_t stride) {
    if (count > 1) axes.Add(count, {input_step * input_stride, step * stride});
  }
  void Settle() {
    axes.SortBy(1);
    axes.Merge();
  }
};

struct Patch {
  int64_t input_offset = 0;
  Side pixels, taps;
};

// What one step multiplies, and where each block lies in its tensor.
struct Blocks {
  Region inputs, pixels, taps;
  ImageBlock input, output, filters;
  // Set in the step that starts the outputs off, to a row of biases or to a matrix without data.
  std::optional<Matrix> start;
};

int LongestOf(const Axes<2>& axes) {
  int best = 0;
  for (int k = 1; k < axes.rank(); ++k) best = axes[k].size > axes[best].size ? k : best;
  return best;
}

// Where each step of the depth starts a new cache line, rows had better share that line, even if
// there are fewer of them.
int RowAxisOf(const Axes<2>& rows, int64_t depth_stride) {
  constexpr int64_t kEnoughRows = 5;  // To hide the latency of a multiply-add.
  int best = LongestOf(rows);
  for (int k = 0; k < rows.rank() && depth_stride != 1; ++k) {
    const bool nearer = std::abs(rows[k].strides[0]) < std::abs(rows[best].strides[0]);
    if (nearer && rows[k].size >= kEnoughRows) best = k;
  }
  return best;
}

// The dot product takes pairs along the input channels, so only where the sum runs over many.
const GemmKernel& KernelFor(const ConvolutionPass& pass, ConvolutionMethod method,
                            const Settings& settings) {
  if (method != kImplicitGemm || pass.finds_filters || pass.filters.dims[0] < 8)
    return GemmLoopsFor(settings.isa).fp32;
  return GemmKernelFor(pass.input.dtype, pass.filters.dtype, settings);
}

// Packed blocks have a row of lanes for each pixel or tap.
int64_t RowsOf(const ImageBlock& block) {
  return block.sizes[0] * block.sizes[1] * block.sizes[2] * block.sizes[3];
}

}  // namespace

class PassRunner::Worker {
 public:
  Worker(const PassRunner& runner, const ConvolutionPass& pass, std::byte* own)
      : runner_(runner),
        plan_(runner.plan_),
        stager_(runner.stager_),
        windows_(pass.windows),
        input_(ImageBlock::Of(pass.input)),
        output_(ImageBlock::Of(pass.output)),
        filters_(ImageBlock::Of(pass.filters)),
        folds_(plan_.method == kIm2col && runner.shape_.transposed()),
        own_(own) {
    if (pass.bias) bias_ = ImageBlock::Of(*pass.bias);
  }

  // Neighbouring units differ in their panel, and so find their inputs in the cache.
  void FindOutputs(int64_t unit) { FindOutputs(unit, OutputsOf(unit, unit).In(output_)); }

  // Does one or more units before `end`, and returns how many.
  int64_t FindOutputsAndRunEpilogue(const Call& call, int64_t first, int64_t end) {
    const ImageEpilogue& epilogue = *runner_.epilogue();
    end = std::min(end, first + epilogue.UnitsFrom(call, first));
    const OutputTile all = OutputsOf(first, end - 1);
    const ImageBlock sums = epilogue.PlaceOfSums(call, all, own_ + runner_.sums_at_);
    for (int64_t unit = first; unit < end; ++unit) {
      OutputTile own = OutputsOf(unit, unit);
      for (Interval& axis : own.pixels) axis.first = 0;
      own.groups.first -= all.groups.first;
      own.channels.first -= all.channels.first;
      FindOutputs(unit, own.In(sums));
    }
    epilogue.Run(call, all, sums);
    return end - first;
  }

  void FindOutputs(int64_t unit, const ImageBlock& output) {
    const int64_t panels = plan_.panels.count(), tap_blocks = plan_.taps.count();
    SelectPanel(unit % panels);
    Blocks blocks{.pixels = plan_.pixels[unit / panels]};
    std::byte* const room = own_ + runner_.output_at_;
    blocks.output =
        plan_.method == kIm2col ? stager_.Room(output, room) : stager_.ToWrite(output, room);
    alignas(kCacheLine) std::byte bias_room[kWidestPanel * sizeof(double)];
    const std::optional<ImageBlock> bias = PackBias(bias_room);
    if (tap_blocks > 0 && ReachesEveryPixel(blocks.pixels, plan_.taps[0])) {
      blocks.start = Matrix{bias ? bias->data : nullptr, stager_.dtype(), 0, 1};
    } else if (bias) {
      stager_.Copy(WithAllLanes(blocks.output), *bias);
    } else {
      stager_.Clear(WithAllLanes(blocks.output));
    }
    for (int64_t tap_block = 0; tap_block < tap_blocks; ++tap_block, blocks.start.reset()) {
      blocks.taps = plan_.taps[tap_block];
      if (!StageInput(blocks)) continue;
      blocks.filters = PackFilters(unit % panels * tap_blocks + tap_block, blocks.taps);
      Multiply(blocks);
    }
    stager_.Finish(output, blocks.output);
  }

  // Sums a block of filters into `room`, over one slice of the tiles.
  void FindFilters(int64_t unit, std::byte* room) {
    const int64_t count = plan_.units / plan_.slices, slice = unit / count;
    const ImageBlock filters = SelectFilters(unit % count);
    Blocks blocks{.taps = TapsOf(unit % count), .filters = stager_.Room(filters, room)};
    stager_.Clear(WithAllLanes(blocks.filters));
    const EvenSplit tiles{plan_.pixels.count(), static_cast<int>(plan_.slices)};
    for (int64_t tile = tiles.FirstOf(slice); tile < tiles.FirstOf(slice + 1); ++tile) {
      blocks.pixels = plan_.pixels[tile];
      if (!StageInput(blocks)) continue;
      blocks.output = StageGradient(InPanel(output_, blocks.pixels));
      Multiply(blocks);
    }
    if (plan_.slices == 1) stager_.Copy(filters, blocks.filters);
  }

  void AddSlices(int64_t block, std::byte* shared) {
    const ImageBlock filters = SelectFilters(block);
    const ImageBlock sums = stager_.Room(filters, shared + block * runner_.filter_bytes_);
    const int64_t lanes = stager_.LanesOf(sums);
    const int64_t slice = runner_.shared_bytes() / plan_.slices / SizeOf(sums.dtype);
    runner_.kernels_.multiply_lanes({RowsOf(sums), lanes, plan_.slices,
                                     GemmLeft{sums.data, lanes, slice}, Ones(),
                                     GemmStore{{sums.data, sums.dtype, lanes, 1}}});
    stager_.Copy(filters, sums);
  }

 private:
  using Kernel = void (*)(const GemmBlock&);

  // Of the units from `first` to `last`, which share their pixels.
  OutputTile OutputsOf(int64_t first, int64_t last) const {
    const int64_t panels = plan_.panels.count();
    const Region from = plan_.panels[first % panels], to = plan_.panels[last % panels];
    return {plan_.pixels[first / panels],
            {from[2].first, to[2].end() - from[2].first},
            {from[3].first, to[3].end() - from[3].first}};
  }

  void SelectPanel(int64_t panel) {
    const Region region = plan_.panels[panel];
    groups_ = region[2];
    channels_ = region[3];
  }
  ImageBlock InPanel(const ImageBlock& whole, const Region& region) const {
    return whole.Part(region, groups_, channels_);
  }

  Region TapsOf(int64_t block) const { return plan_.taps[block % plan_.taps.count()]; }
  ImageBlock SelectFilters(int64_t block) {
    SelectPanel(block / plan_.taps.count());
    return InPanel(filters_, TapsOf(block));
  }

  ImageBlock WithAllLanes(ImageBlock block) const {
    block.sizes[stager_.lane_axis()] = stager_.LanesOf(block);
    return block;
  }

  GemmRight Ones() const {
    const void* ones = kOnes<float>.data();
    if (stager_.dtype() == kFloat64) ones = kOnes<double>.data();
    return {static_cast<const std::byte*>(ones), 0, 0};
  }

  // One row that stands for every pixel.
  std::optional<ImageBlock> PackBias(std::byte* room) const {
    if (!bias_) return std::nullopt;
    ImageBlock row = stager_.Pack(InPanel(*bias_, Region{}), room);
    std::fill_n(row.strides.begin(), 4, 0);
    return row;
  }

  bool ReachesEveryPixel(const Region& pixels, const Region& taps) const {
    for (int axis = 1; axis < 4; ++axis) {
      int64_t reached = 0;
      windows_[axis - 1].ForEachStretch(pixels[axis], taps[axis], input_.sizes[axis],
                                        [&](const Stretch& each) { reached += each.positions; });
      if (reached < pixels[axis].count) return false;
    }
    return true;
  }

  // Returns false if the taps reach nothing but padding.
  bool StageInput(Blocks& blocks) const {
    blocks.inputs[0] = blocks.pixels[0];
    for (int axis = 1; axis < 4; ++axis) {
      blocks.inputs[axis] =
          windows_[axis - 1].Sources(blocks.pixels[axis], blocks.taps[axis], input_.sizes[axis]);
    }
    if (VolumeOf(blocks.inputs) == 0) return false;
    const ImageBlock input = input_.Part(blocks.inputs, groups_, blocks.taps[0]);
    std::byte* const room = own_ + runner_.input_at_;
    if (plan_.method == kDirect) {
      blocks.input = stager_.ToRead(input, room);
    } else if (runner_.pairs()) {
      blocks.input = InPairs(input, kChannels, room);
    } else if (input.dtype == kFloat32) {
      blocks.input = input;
    } else {
      blocks.input = input.Packed(room, kFloat32);
      stager_.Copy(blocks.input, input);
    }
    return true;
  }

  // Two neighbours along an axis of a bfloat16 block become one word, which passes for a float.
  ImageBlock InPairs(const ImageBlock& block, int axis, std::byte* room) const {
    const Stager halves(runner_.isa_, kBfloat16, axis, 2);
    const auto is_odd = [](int64_t stride) { return stride % 2 != 0; };
    const bool ready = halves.IsReady(block) && std::ranges::count_if(block.strides, is_odd) == 1;
    ImageBlock words = ready ? block : halves.Pack(block, room);
    words.dtype = kFloat32;
    words.sizes[axis] = CeilDiv(words.sizes[axis], 2);
    for (int64_t& stride : words.strides) stride /= 2;
    words.strides[axis] = 1;
    return words;
  }

  // The microkernel streams through it again for every few taps, so it had better be dense.
  ImageBlock StageGradient(const ImageBlock& output) const {
    std::byte* const room = own_ + runner_.output_at_;
    const bool in_place = plan_.method == kDirect ||
                          (plan_.method == kImplicitGemm && (output.strides[3] == channels_.count ||
                                                             VolumeOf(plan_.taps.steps) == 1));
    return in_place ? stager_.ToRead(output, room) : stager_.Pack(output, room);
  }

  // A block that is still there from the unit before is not packed again.
  ImageBlock PackFilters(int64_t block, const Region& taps) {
    if (std::exchange(packed_block_, block) == block) return packed_;
    const ImageBlock filters = InPanel(filters_, taps);
    std::byte* const room = own_ + runner_.filters_at_;
    if (runner_.pairs())
      return packed_ = stager_.Pack(InPairs(filters, 0, own_ + runner_.columns_at_), room);
    if (!folds_) return packed_ = stager_.Pack(filters, room);
    // A row for each input channel, with the output channels of every tap side by side.
    packed_ = {room, kFloat32, filters.sizes};
    packed_.strides[kChannels] = 1;
    packed_.strides[3] = channels_.count;
    for (const int axis : {2, 1, 0}) {
      packed_.strides[axis] = packed_.strides[axis + 1] * packed_.sizes[axis + 1];
    }
    stager_.Copy(packed_, filters);
    return packed_;
  }

  void Multiply(const Blocks& blocks) const {
    if (plan_.method == kDirect) return MultiplyPatches(runner_.kernels_.multiply_lanes, blocks);
    if (plan_.method == kImplicitGemm) return MultiplyPatches(runner_.gemm_.multiply, blocks);
    folds_ ? MultiplyAndFold(blocks) : UnfoldAndMultiply(blocks);
  }

  // Direct and implicit GEMM. Finding the filters only exchanges the pixels' and the taps' roles.
  void MultiplyPatches(Kernel kernel, const Blocks& blocks) const {
    ForEachPatch(blocks, [&](const Patch& patch) {
      const std::byte* input = blocks.input.At(patch.input_offset);
      std::byte* const output = blocks.output.At(patch.pixels.offset);
      std::byte* const filters = blocks.filters.At(patch.taps.offset);
      runner_.finds_filters()
          ? Accumulate(kernel, blocks, patch.taps.axes, patch.pixels.axes, input, output, filters)
          : Accumulate(kernel, blocks, patch.pixels.axes, patch.taps.axes, input, filters, output);
    });
  }

  // Im2col: the block's part of the unfolded matrix, then one dense product.
  void UnfoldAndMultiply(const Blocks& blocks) const {
    const int64_t lanes = stager_.LanesOf(blocks.output);
    const int64_t pixels = RowsOf(blocks.output), taps = RowsOf(blocks.filters);
    // Whichever way lets runs of the input stay runs.
    const bool planar = blocks.input.strides[3] == 1;
    const int64_t per_pixel = planar ? 1 : taps, per_tap = planar ? pixels : 1;
    std::byte* const columns = own_ + runner_.columns_at_;
    std::fill_n(columns, pixels * taps * kWordBytes, std::byte{0});
    ForEachPatch(blocks, [&](const Patch& patch) {
      Axes<2> axes;
      int64_t offset = 0;
      const auto add = [&](const Side& side, int64_t step) {
        for (int k = 0; k < side.axes.rank(); ++k) {
          const Axes<2>::Axis& axis = side.axes[k];
          axes.Add(axis.size, {axis.strides[1] / lanes * step, axis.strides[0]});
        }
        offset += side.offset / lanes * step;
      };
      add(patch.pixels, per_pixel);
      add(patch.taps, per_tap);
      stager_.Copy(axes, {columns + offset * kWordBytes, kFloat32},
                   {blocks.input.At(patch.input_offset), kFloat32});
    });
    Axes<2> by_pixel, by_tap;
    by_pixel.Add(pixels, {per_pixel, lanes});
    by_tap.Add(taps, {per_tap, lanes});
    by_pixel.Merge();
    by_tap.Merge();
    const Kernel kernel = runner_.gemm_.multiply;
    std::byte *const output = blocks.output.data, *const filters = blocks.filters.data;
    runner_.finds_filters()
        ? Accumulate(kernel, blocks, by_tap, by_pixel, columns, output, filters)
        : Accumulate(kernel, blocks, by_pixel, by_tap, columns, filters, output);
  }

  // Transposed im2col: one dense product gives what each input pixel sends through each tap, and
  // each output pixel then adds up what it was sent.
  void MultiplyAndFold(const Blocks& blocks) const {
    const ImageBlock& input = blocks.input;
    const int64_t width = blocks.filters.strides[0], vector = runner_.lanes_.vector;
    Blocks sent = blocks;
    sent.input.sizes[kChannels] = 1;
    sent.input = sent.input.Packed(own_ + runner_.columns_at_, kFloat32);
    const int64_t pitch = RoundUp(width, vector);
    for (int64_t& stride : sent.input.strides) stride *= pitch;

    Axes<2> pixels;
    for (int axis = 3; axis >= 0; --axis) {
      pixels.Add(input.sizes[axis], {input.strides[axis], sent.input.strides[axis]});
    }
    pixels.Merge();
    const int along = LongestOf(pixels);
    ForEachOffset(pixels, along, along, [&](int64_t from, int64_t to) {
      runner_.gemm_.multiply(
          {pixels[along].size, pitch, input.sizes[kChannels],
           GemmLeft{input.At(from), pixels[along].strides[0], input.strides[kChannels]},
           GemmRight{blocks.filters.data, width, runner_.lanes_.panel},
           GemmStore{{sent.input.At(to), kFloat32, pixels[along].strides[1], 1}}});
    });

    // Lanes past the last channel add up other taps' columns, and are dropped.
    ForEachPatch(sent, [&](const Patch& patch) {
      Axes<2> taps;
      for (int k = 0; k < patch.taps.axes.rank(); ++k) {
        const Axes<2>::Axis& axis = patch.taps.axes[k];
        taps.Add(axis.size, {axis.strides[0] + axis.strides[1], 0});
      }
      taps.Merge();
      Accumulate(runner_.kernels_.multiply_lanes, blocks, patch.pixels.axes, taps,
                 sent.input.At(patch.input_offset + patch.taps.offset), Ones().data,
                 blocks.output.At(patch.pixels.offset));
    });
  }

  template <class Visit>
  void ForEachPatch(const Blocks& blocks, const Visit& visit) const {
    const auto along = [&](int axis, const auto& next) {
      windows_[axis - 1].ForEachStretch(blocks.pixels[axis], blocks.taps[axis], input_.sizes[axis],
                                        next);
    };
    along(1, [&](const Stretch& depth) {
      along(2, [&](const Stretch& height) {
        along(3, [&](const Stretch& width) { visit(PatchOf(blocks, {&depth, &height, &width})); });
      });
    });
  }

  static Patch PatchOf(const Blocks& blocks, const std::array<const Stretch*, 3>& stretches) {
    const ImageBlock::PerAxis& input = blocks.input.strides;
    const ImageBlock::PerAxis &output = blocks.output.strides, &filters = blocks.filters.strides;
    Patch patch;
    patch.pixels.Add(blocks.pixels[0].count, 1, input[0], 1, output[0]);
    patch.taps.Add(blocks.input.sizes[kChannels], 1, input[kChannels], 1, filters[0]);
    for (int axis = 1; axis < 4; ++axis) {
      const Stretch& s = *stretches[axis - 1];
      patch.input_offset += (s.source - blocks.inputs[axis].first) * input[axis];
      patch.pixels.offset += (s.position - blocks.pixels[axis].first) * output[axis];
      patch.taps.offset += (s.tap - blocks.taps[axis].first) * filters[axis];
      patch.pixels.Add(s.positions, s.source_per_position, input[axis], s.position_step,
                       output[axis]);
      patch.taps.Add(s.taps, s.source_per_tap, input[axis], s.tap_step, filters[axis]);
    }
    patch.pixels.Settle();
    patch.taps.Settle();
    return patch;
  }

  // out[row] += the sum over `depth` of left[row, depth] * right[depth]. The kernel walks one
  // axis of each kind, and takes the other axes of the depth as segments.
  void Accumulate(Kernel kernel, const Blocks& blocks, const Axes<2>& rows, const Axes<2>& depth,
                  const std::byte* left, const std::byte* right, std::byte* out) const {
    const int depth_axis = LongestOf(depth);
    const int row_axis = RowAxisOf(rows, depth[depth_axis].strides[0]);
    auto* const segments = reinterpret_cast<GemmSegment*>(own_ + runner_.segments_at_);
    size_t count = 0;
    ForEachOffset(depth, depth_axis, depth_axis, [&](int64_t in_left, int64_t in_right) {
      segments[count++] = {in_left, in_right};
    });
    const Axes<2>::Axis row = rows[row_axis], step = depth[depth_axis];
    const Matrix sums = {out, stager_.dtype(), row.strides[1], 1};
    GemmBlock block = {row.size,
                       stager_.LanesOf(blocks.output),
                       step.size,
                       GemmLeft{left, row.strides[0], step.strides[0]},
                       GemmRight{right, step.strides[1], 0},
                       GemmStore{},
                       {segments, count}};
    ForEachOffset(rows, row_axis, row_axis, [&](int64_t in_left, int64_t in_out) {
      block.left.data = left + in_left * SizeOf(sums.dtype);
      block.store.out = sums.Moved(in_out);
      block.store.addend = blocks.start.value_or(block.store.out);
      kernel(block);
    });
  }

  const PassRunner& runner_;
  const ConvolutionPlan& plan_;
  const Stager& stager_;
  const std::array<Window, 3>& windows_;
  const ImageBlock input_, output_, filters_;
  std::optional<ImageBlock> bias_;
  const bool folds_;
  std::byte* const own_;

  Interval groups_, channels_;  // Of the present panel.
  int64_t packed_block_ = -1;
  ImageBlock packed_{};
};

PassRunner::PassRunner(const Call& call, const ConvolutionPass& pass, ConvolutionMethod method,
                       const Settings& settings)
    : isa_(settings.isa),
      shape_(pass.shape()),
      kernels_(WindowKernelsFor(isa_, pass.arithmetic())),
      gemm_(KernelFor(pass, method, settings)),
      lanes_(method == kDirect ? kernels_.lanes : LaneCounts{gemm_.lanes, gemm_.tile_columns}),
      plan_(PlanConvolution(shape_, method, lanes_)),
      stager_(isa_, pass.arithmetic(), method == kDirect ? kGroups : kChannels, lanes_.vector),
      filter_bytes_(RoundUp(plan_.filter_elements * SizeOf(stager_.dtype()), kCacheLine)) {
  const int64_t size = SizeOf(stager_.dtype());
  const bool stages_input = method == kDirect || pass.input.dtype != kFloat32;
  input_at_ = own_.Take(stages_input ? plan_.input_elements * size : 0);
  output_at_ = own_.Take(plan_.output_elements * size);
  filters_at_ = own_.Take(plan_.slices > 1 ? 0 : filter_bytes_);
  columns_at_ = own_.Take(pairs() ? filter_bytes_ : plan_.column_elements * size);
  const BlockGrid& depth = shape_.finds_filters ? plan_.pixels : plan_.taps;
  segments_at_ = own_.Take(VolumeOf(depth.steps) * sizeof(GemmSegment));
  if (call.op->program != nullptr)
    epilogue_ = std::make_shared<ImageEpilogue>(call, plan_, settings);
  sums_at_ = own_.Take(epilogue_ ? epilogue_->room_panels() * plan_.output_elements * size : 0);
}

void PassRunner::Run(const Call& call, const ConvolutionPass& pass, int64_t first_unit,
                     int64_t end_unit, std::byte* shared, std::byte* own) const {
  Worker worker(*this, pass, own);
  for (int64_t unit = first_unit; unit < end_unit; ++unit) {
    if (epilogue_) {
      unit += worker.FindOutputsAndRunEpilogue(call, unit, end_unit) - 1;
    } else if (!shape_.finds_filters) {
      worker.FindOutputs(unit);
    } else {
      worker.FindFilters(unit,
                         plan_.slices > 1 ? shared + unit * filter_bytes_ : own + filters_at_);
    }
  }
}

void PassRunner::AddSlices(const ConvolutionPass& pass, int64_t first_block, int64_t end_block,
                           std::byte* shared) const {
  Worker worker(*this, pass, nullptr);
  for (int64_t block = first_block; block < end_block; ++block) worker.AddSlices(block, shared);
}

}  // namespace opsnn::cpu
