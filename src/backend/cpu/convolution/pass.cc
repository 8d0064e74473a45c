// The loops over blocks, which all the methods share, and the staging of each block's operands.
#include "backend/cpu/convolution/pass.h"

#include "backend/cpu/convolution/block_product.h"
#include "backend/cpu/convolution/packed_filters.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/threads.h"

namespace opsnn::cpu {
namespace {

using enum ConvolutionMethod;

constexpr int kGroups = ImageBlock::kGroups, kChannels = ImageBlock::kChannels;

// The dot product takes pairs along the input channels, so only where the sum runs over many.
const GemmKernel& KernelFor(const ConvolutionPass& pass, ConvolutionMethod method,
                            const Settings& settings) {
  if (method != kImplicitGemm || pass.finds_filters || pass.filters.dims[0] < 8)
    return GemmLoopsFor(settings.isa).fp32;
  return GemmKernelFor(pass.input.dtype, pass.filters.dtype, settings);
}

ConvolutionShape ShapeFor(const ConvolutionPass& pass, ConvolutionMethod method, Isa isa) {
  const ConvolutionShape shape = pass.shape();
  const bool merges =
      method == kDirect && CanMergeGroups(shape, WindowKernelsFor(isa, kFloat32).lanes);
  return merges ? WithMergedGroups(shape) : shape;
}

ImageBlock BlockOf(const TensorView& view, const ConvolutionShape& shape) {
  ImageBlock block = ImageBlock::Of(view);
  if (shape.merged) {
    block.sizes[kGroups] *= std::exchange(block.sizes[kChannels], 1);
    block.strides[kGroups] = std::exchange(block.strides[kChannels], 0);
  }
  return block;
}

int64_t FilterWords(const ConvolutionPlan& plan, const GemmKernel& gemm) {
  if (gemm.depth_per_word == 1) return plan.filter_elements;
  return plan.filter_elements / plan.taps.steps[0] * gemm.WordsOf(plan.taps.steps[0]);
}

Region WholeOf(const RegionSizes& sizes) {
  return {{{0, sizes[0]}, {0, sizes[1]}, {0, sizes[2]}, {0, sizes[3]}}};
}

bool ReachesEveryPixel(const ConvolutionShape& shape, const Region& pixels, const Region& taps) {
  for (int axis = 1; axis < 4; ++axis) {
    int64_t reached = 0;
    shape.windows[axis - 1].ForEachStretch(pixels[axis], taps[axis], shape.inputs[axis],
                                           [&](const Stretch& each) { reached += each.positions; });
    if (reached < pixels[axis].count) return false;
  }
  return true;
}

// Dense, with the axes in this order from the fastest on.
ImageBlock InOrder(ImageBlock block, std::initializer_list<int> axes) {
  int64_t stride = 1;
  for (const int axis : axes)
    block.strides[axis] = std::exchange(stride, stride * block.sizes[axis]);
  return block;
}

}  // namespace

class PassRunner::Worker {
 public:
  Worker(const PassRunner& runner, const Call& call, const ConvolutionPass& pass, std::byte* own)
      : runner_(runner),
        call_(call),
        plan_(runner.plan_),
        stager_(runner.stager_),
        windows_(pass.windows),
        input_(BlockOf(pass.input, runner.shape_)),
        output_(runner.finishes_ ? runner.epilogue_->Output(&call)
                                 : BlockOf(pass.output, runner.shape_)),
        filters_(BlockOf(pass.filters, runner.shape_)),
        prepacked_(runner.packed_param_ >= 0 ? call.tensor(runner.packed_param_, 0).data()
                                             : nullptr),
        own_(own),
        product_{runner.shape_,
                 plan_,
                 stager_,
                 runner.gemm_,
                 runner.kernels_,
                 PatchLoopsFor(runner.isa_),
                 SlideLoopFor(runner.isa_),
                 own + runner.columns_at_,
                 reinterpret_cast<GemmSegment*>(own + runner.segments_at_),
                 reinterpret_cast<RowPlace*>(own + runner.places_at_)} {
    if (pass.bias) bias_ = BlockOf(*pass.bias, runner.shape_);
  }

  void FindOutputs(int64_t unit) {
    SelectPanel(plan_.PanelOf(unit));
    SumPanel(unit, InPanel(output_, plan_.pixels[plan_.TileOf(unit)]));
  }

  // The units are neighbouring panels of one tile.
  void FindOutputsAndRunEpilogue(Interval units) {
    const ImageEpilogue& epilogue = *runner_.epilogue();
    const Region from = plan_.panels[plan_.PanelOf(units.first)];
    const Region to = plan_.panels[plan_.PanelOf(units.last())];
    const OutputTile tile = {plan_.pixels[plan_.TileOf(units.first)],
                             {from[2].first, to[2].end() - from[2].first},
                             {from[3].first, to[3].end() - from[3].first}};
    const ImageBlock sums = epilogue.PlaceOfSums(call_, tile, own_ + runner_.sums_at_);
    Region whole = tile.pixels;
    for (Interval& axis : whole) axis.first = 0;
    for (int64_t unit = units.first; unit < units.end(); ++unit) {
      SelectPanel(plan_.PanelOf(unit));
      SumPanel(unit, sums.Part(whole, {groups_.first - tile.groups.first, groups_.count},
                               {channels_.first - tile.channels.first, channels_.count}));
    }
    epilogue.Run(call_, tile, sums);
  }

  // Sums a block of filters into `room`, over one slice of the tiles.
  void FindFilters(int64_t unit, std::byte* room) {
    const int64_t count = plan_.units / plan_.slices, slice = unit / count;
    const ImageBlock filters = SelectFilters(unit % count);
    Blocks blocks{.taps = TapsOf(unit % count),
                  .filters = stager_.Room(filters, room),
                  .lanes = stager_.LanesOf(filters)};
    stager_.Clear(WithAllLanes(blocks.filters));
    const EvenSplit tiles{plan_.pixels.count(), static_cast<int>(plan_.slices)};
    for (int64_t tile = tiles.FirstOf(slice); tile < tiles.FirstOf(slice + 1); ++tile) {
      blocks.pixels = plan_.pixels[tile];
      if (!StageInput(blocks)) continue;
      StageGradient(blocks);
      product_.Multiply(blocks);
    }
    if (plan_.slices == 1) stager_.Copy(filters, blocks.filters);
  }

  void AddSlices(int64_t piece, std::byte* shared) {
    const int64_t block = piece / kPiecesOfBlock;
    ImageBlock filters = SelectFilters(block);
    ImageBlock sums = stager_.Room(filters, shared + block * runner_.filter_bytes_);
    // A piece is a run of the slowest axis, and so of the memory of each slice.
    Region part;
    int slowest = 0;
    for (int axis = 0; axis < 4; ++axis) {
      part[axis].count = sums.sizes[axis];
      const int64_t span = sums.sizes[axis] * sums.strides[axis];
      if (sums.sizes[axis] > 1 && span == sums.Rows() * stager_.LanesOf(sums)) slowest = axis;
    }
    const EvenSplit pieces{sums.sizes[slowest], kPiecesOfBlock};
    const int64_t first = pieces.FirstOf(piece % kPiecesOfBlock);
    part[slowest] = {first, pieces.FirstOf(piece % kPiecesOfBlock + 1) - first};
    if (part[slowest].count == 0) return;
    sums = sums.Part(part, {0, groups_.count}, {0, channels_.count});
    const LaneCounts& fits = runner_.kernels_.lanes;
    const int64_t elements = sums.Rows() * stager_.LanesOf(sums);
    const int64_t lanes = elements % fits.panel == 0 ? fits.panel : fits.vector;
    const int64_t slice = runner_.shared_bytes() / plan_.slices / SizeOf(sums.dtype);
    runner_.kernels_.multiply_lanes({elements / lanes, lanes, plan_.slices,
                                     GemmLeft{sums.data, lanes, slice}, Ones(sums.dtype),
                                     GemmStore{{sums.data, sums.dtype, lanes, 1}}});
    stager_.Copy(filters.Part(part, {0, groups_.count}, {0, channels_.count}), sums);
  }

  void PackOnce(int64_t block) {
    PackFilters(SelectFilters(block), prepacked_ + block * runner_.filter_bytes_);
  }

 private:
  void SelectPanel(int64_t panel) {
    const Region region = plan_.panels[panel];
    groups_ = region[2];
    channels_ = region[3];
  }
  ImageBlock InPanel(const ImageBlock& whole, const Region& region) const {
    return whole.Part(region, groups_, channels_);
  }

  // Blocks of filters are numbered with the taps fastest.
  Region TapsOf(int64_t block) const { return plan_.taps[block % plan_.taps.count()]; }
  ImageBlock SelectFilters(int64_t block) {
    SelectPanel(block / plan_.taps.count());
    return InPanel(filters_, TapsOf(block));
  }

  ImageBlock WithAllLanes(ImageBlock block) const {
    block.sizes[stager_.lane_axis()] = stager_.LanesOf(block);
    return block;
  }

  // The unit's panel is selected.
  void SumPanel(int64_t unit, const ImageBlock& output) {
    const int64_t tap_blocks = plan_.taps.count(), first_block = plan_.PanelOf(unit) * tap_blocks;
    Blocks blocks{.pixels = plan_.pixels[plan_.TileOf(unit)], .lanes = stager_.LanesOf(output)};
    std::byte* const room = own_ + runner_.output_at_;
    blocks.output =
        plan_.method == kIm2col ? stager_.Room(output, room) : stager_.ToWrite(output, room);
    const std::optional<ImageBlock> bias = PackBias();
    if (tap_blocks > 0 && WritesEveryPixel(blocks.pixels, plan_.taps[0])) {
      blocks.start = Matrix{bias ? bias->data : nullptr, stager_.dtype(), 0, 1};
    } else if (bias) {
      stager_.Copy(WithAllLanes(blocks.output), *bias);
    } else {
      stager_.Clear(WithAllLanes(blocks.output));
    }
    if (runner_.finishes_) {
      const int64_t channel = groups_.first * output_.sizes[kChannels] + channels_.first;
      blocks.finish = runner_.epilogue_->finish()->At(ProgramTensors(call_), channel, output.data);
    }
    for (int64_t k = 0; k < tap_blocks; ++k, blocks.start.reset()) {
      blocks.taps = plan_.taps[k];
      if (!StageInput(blocks)) continue;
      StageFilters(blocks, first_block + k);
      blocks.upcoming =
          MemoryOf(k + 1 < tap_blocks ? first_block + k + 1 : plan_.PanelOf(unit + 1) * tap_blocks);
      product_.Multiply(blocks);
    }
    stager_.Finish(output, blocks.output);
  }

  // One row that stands for every pixel.
  std::optional<ImageBlock> PackBias() const {
    if (!bias_) return std::nullopt;
    ImageBlock row = stager_.Pack(InPanel(*bias_, Region{}), own_ + runner_.bias_at_);
    std::fill_n(row.strides.begin(), 4, 0);
    return row;
  }

  // Patches leave out the pixels that read only padding. The sliding loop does not.
  bool WritesEveryPixel(const Region& pixels, const Region& taps) const {
    if (plan_.slides) return VolumeOf(InputsOf(pixels, taps)) > 0;
    return runner_.takes_whole_blocks() && ReachesEveryPixel(runner_.shape_, pixels, taps);
  }

  Region InputsOf(const Region& pixels, const Region& taps) const {
    Region inputs = pixels;
    for (int axis = 1; axis < 4; ++axis) {
      inputs[axis] = windows_[axis - 1].Sources(pixels[axis], taps[axis], input_.sizes[axis]);
    }
    return inputs;
  }

  // Returns false if the taps reach nothing but padding. A block that is still there from the step
  // before is not staged again.
  bool StageInput(Blocks& blocks) {
    blocks.inputs = InputsOf(blocks.pixels, blocks.taps);
    if (VolumeOf(blocks.inputs) == 0) return false;
    const ImageBlock input =
        input_.Part(blocks.inputs, groups_, runner_.shape_.merged ? Interval{} : blocks.taps[0]);
    if (input.data != staged_from_.data || input.sizes != staged_from_.sizes) {
      staged_from_ = input;
      staged_ = Staged(input);
    }
    blocks.input = staged_;
    return true;
  }

  ImageBlock Staged(const ImageBlock& input) const {
    std::byte* const room = own_ + runner_.input_at_;
    if (plan_.method == kDirect) return stager_.ToRead(input, room);
    if (runner_.pairs()) return InPairs(input, kChannels, room);
    if (!runner_.stages_input_) return input;
    ImageBlock staged = input.Packed(room, kFloat32);
    // A strip of a few planes stays in the L1 cache, and one of a few channels of each pixel not.
    if (plan_.tap_by_tap) staged = InOrder(staged, {3, 2, 1, 0, kChannels});
    stager_.Copy(staged, input);
    return staged;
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
  void StageGradient(Blocks& blocks) const {
    const ImageBlock output = InPanel(output_, blocks.pixels);
    std::byte* const room = own_ + runner_.output_at_;
    const bool dense = output.strides[3] == channels_.count && !SpansPanels();
    blocks.panel_stride = runner_.lanes_.panel;
    if (plan_.method == kDirect ||
        (plan_.method == kImplicitGemm && (dense || VolumeOf(plan_.taps.steps) == 1))) {
      blocks.output = stager_.ToRead(output, room);
    } else {
      CopyToPanels(blocks.output = FirstPanel(output, room), output);
      blocks.panel_stride = PanelStride(blocks.output);
    }
  }

  // A block that is still there from the unit before is not packed again.
  void StageFilters(Blocks& blocks, int64_t block) {
    if (std::exchange(packed_block_, block) != block) {
      const ImageBlock filters = InPanel(filters_, blocks.taps);
      packed_ = plan_.dots ? filters
                : prepacked_ != nullptr
                    ? PackedFilters(filters, prepacked_ + block * runner_.filter_bytes_)
                    : PackFilters(filters, own_ + runner_.filters_at_);
    }
    blocks.filters = packed_;
    blocks.panel_stride = PanelStride(packed_);
  }

  // What will be read of another block of filters, if that is one run. Dot products read several,
  // and need only the start.
  std::span<const std::byte> MemoryOf(int64_t block) const {
    if (plan_.method != kImplicitGemm || block == packed_block_) return {};
    const auto bytes = static_cast<size_t>(runner_.filter_bytes_);
    if (prepacked_ != nullptr) return {prepacked_ + block * bytes, bytes};
    const Region panel = plan_.panels[block / plan_.taps.count()];
    const ImageBlock filters = filters_.Part(TapsOf(block), panel[2], panel[3]);
    const int64_t run =
        filters.strides[kChannels] == filters.Rows() ? filters.Rows() * panel[3].count : 0;
    return {filters.data, static_cast<size_t>(plan_.dots ? 0 : run * SizeOf(filters.dtype))};
  }

  // The place and the layout that PackFilters gives.
  ImageBlock PackedFilters(ImageBlock filters, std::byte* room) const {
    if (runner_.folds()) {
      // A row for each input channel, with the output channels of every tap side by side.
      return InOrder({room, kFloat32, filters.sizes}, {kChannels, 3, 2, 1, 0});
    }
    // The taps follow the order in which the input is read, unless that would break up the runs
    // that are transposed.
    const bool transposes_windows = runner_.shape_.dense_windows && !runner_.shape_.transposed();
    if (runner_.pairs() || (runner_.shape_.channels_last && !transposes_windows)) {
      if (runner_.pairs()) filters.sizes[0] = CeilDiv(filters.sizes[0], 2);
      filters = InOrder(filters, {0, 3, 2, 1});
    }
    return FirstPanel(filters, room);
  }

  ImageBlock PackFilters(const ImageBlock& filters, std::byte* room) const {
    const ImageBlock packed = PackedFilters(filters, room);
    if (runner_.folds()) {
      stager_.Copy(packed, filters);
    } else {
      CopyToPanels(packed, runner_.pairs() ? InPairs(filters, 0, product_.columns) : filters);
    }
    return packed;
  }

  // Whether the selected channels make several of the microkernel's panels.
  bool SpansPanels() const {
    return plan_.method == kImplicitGemm && channels_.count > runner_.lanes_.panel;
  }
  int64_t PanelStride(const ImageBlock& first) const { return first.Rows() * runner_.lanes_.panel; }

  ImageBlock FirstPanel(ImageBlock like, std::byte* room) const {
    if (SpansPanels()) like.sizes[kChannels] = runner_.lanes_.panel;
    return stager_.Room(like, room);
  }

  // With zeros in the lanes to spare.
  void CopyToPanels(ImageBlock to, ImageBlock from) const {
    if (SpansPanels()) {
      // The axis of the groups is free to count the whole panels.
      const int64_t panel = runner_.lanes_.panel, whole = channels_.count / panel;
      to.sizes[kGroups] = whole;
      to.strides[kGroups] = PanelStride(to);
      from.strides[kGroups] = panel * from.strides[kChannels];
      stager_.Copy(to, from);
      if (channels_.count % panel == 0) return;
      to.data = to.At(whole * to.strides[kGroups]);
      from.data = from.At(whole * from.strides[kGroups]);
      to.sizes[kGroups] = 1;
      to.sizes[kChannels] = channels_.count % panel;
    }
    if (to.sizes[stager_.lane_axis()] != stager_.LanesOf(to)) stager_.Clear(WithAllLanes(to));
    stager_.Copy(to, from);
  }

  const PassRunner& runner_;
  const Call& call_;
  const ConvolutionPlan& plan_;
  const Stager& stager_;
  const std::array<Window, 3>& windows_;
  const ImageBlock input_, output_, filters_;
  std::optional<ImageBlock> bias_;
  std::byte* const prepacked_;
  std::byte* const own_;
  const BlockProduct product_;

  Interval groups_, channels_;  // Of the present panel.
  int64_t packed_block_ = -1;
  ImageBlock packed_{}, staged_{}, staged_from_{};
};

PassRunner::PassRunner(const Call& call, const ConvolutionPass& pass, ConvolutionMethod method,
                       const Settings& settings)
    : isa_(settings.isa),
      shape_(ShapeFor(pass, method, isa_)),
      kernels_(WindowKernelsFor(isa_, pass.arithmetic())),
      gemm_(KernelFor(pass, method, settings)),
      lanes_(method == kDirect ? kernels_.lanes : LaneCounts{gemm_.lanes, gemm_.tile_columns}),
      plan_(PlanConvolution(shape_, method, lanes_, ThreadLimit(settings))),
      stager_(isa_, pass.arithmetic(), method == kDirect ? kGroups : kChannels, lanes_.vector),
      filter_bytes_(RoundUp(FilterWords(plan_, gemm_) * SizeOf(stager_.dtype()), kCacheLine)),
      packed_param_(PackedFiltersParamOf(call)),
      stages_input_(method == kDirect || pass.input.dtype != kFloat32 ||
                    (plan_.tap_by_tap && shape_.channels_last)) {
  const int64_t size = SizeOf(stager_.dtype());
  input_at_ = own_.Take(stages_input_ ? plan_.input_elements * size : 0);
  output_at_ = own_.Take(plan_.output_elements * size);
  filters_at_ = own_.Take(plan_.slices > 1 || packed_param_ >= 0 || plan_.dots ? 0 : filter_bytes_);
  bias_at_ = own_.Take(RoundUp(VolumeOf(plan_.panels.steps), lanes_.vector) * size);
  columns_at_ = own_.Take(pairs() ? filter_bytes_ : plan_.column_elements * size);
  const BlockGrid& depth = shape_.finds_filters ? plan_.pixels : plan_.taps;
  segments_at_ = own_.Take(VolumeOf(depth.steps) * sizeof(GemmSegment));
  const BlockGrid& rows = shape_.finds_filters ? plan_.taps : plan_.pixels;
  places_at_ = own_.Take(method == kImplicitGemm ? VolumeOf(rows.steps) * sizeof(RowPlace) : 0);
  if (call.op->program == nullptr) return;
  epilogue_ = std::make_shared<ImageEpilogue>(call, plan_, settings);
  finishes_ = CanFinish();
  sums_at_ = own_.Take(finishes_ ? 0 : epilogue_->room_panels() * plan_.output_elements * size);
}

// A loop must make each sum in one go, and store it straight to the output.
bool PassRunner::CanFinish() const {
  const std::optional<FinishProgram>& finish = epilogue_->finish();
  if (!finish || plan_.taps.count() != 1 || !takes_whole_blocks()) return false;
  const bool has_loop = plan_.slides ? shape_.channels == 1 && !finish->has_residual()
                                     : plan_.method == kImplicitGemm && !plan_.dots;
  return has_loop && stager_.IsReady(epilogue_->Output(nullptr)) &&
         ReachesEveryPixel(shape_, WholeOf(shape_.pixels), WholeOf(shape_.taps));
}

void PassRunner::Run(const Call& call, const ConvolutionPass& pass, UnitQueue& queue, int part,
                     std::byte* shared, std::byte* own) const {
  Worker worker(*this, call, pass, own);
  const bool runs_program = epilogue_ && !finishes_;
  const auto together = [&](int64_t unit) {
    return runs_program ? epilogue_->UnitsFrom(call, unit) : 1;
  };
  queue.Drain(part, together, [&](Interval units) {
    if (runs_program) return worker.FindOutputsAndRunEpilogue(units);
    if (!shape_.finds_filters) return worker.FindOutputs(units.first);
    worker.FindFilters(units.first,
                       plan_.slices > 1 ? shared + units.first * filter_bytes_ : own + filters_at_);
  });
}

void PassRunner::AddSlices(const Call& call, const ConvolutionPass& pass, int64_t first_piece,
                           int64_t end_piece, std::byte* shared, std::byte* own) const {
  Worker worker(*this, call, pass, own);
  for (int64_t piece = first_piece; piece < end_piece; ++piece) worker.AddSlices(piece, shared);
}

void PassRunner::PackOnce(const Call& call, const ConvolutionPass& pass, int64_t first_block,
                          int64_t end_block, std::byte* own) const {
  Worker worker(*this, call, pass, own);
  for (int64_t block = first_block; block < end_block; ++block) worker.PackOnce(block);
}

}  // namespace opsnn::cpu
