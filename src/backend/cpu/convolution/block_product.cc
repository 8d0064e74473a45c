// A block is cut into patches, each a set of pixels with the same taps inside the image. Within a
// patch, the element that a tap of a pixel reads lies at the sum of an offset for the pixel and one
// for the tap, so the inputs are a matrix already, though not a dense one.
#include "backend/cpu/convolution/block_product.h"

namespace opsnn::cpu {
namespace {

using enum ConvolutionMethod;

constexpr int kChannels = ImageBlock::kChannels;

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

Patch PatchOf(const Blocks& blocks, const std::array<const Stretch*, 3>& stretches) {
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

// out[row] += the sum over `depth` of left[row, depth] * right[depth].
struct Terms {
  const Axes<2>& rows;
  const Axes<2>& depth;
  const std::byte *left, *right;
  std::byte* out;
};

// Finding the filters only exchanges the pixels' and the taps' roles.
Terms TermsOf(const Blocks& blocks, const Patch& patch, bool finds_filters) {
  const std::byte* input = blocks.input.At(patch.input_offset);
  std::byte* const output = blocks.output.At(patch.pixels.offset);
  std::byte* const filters = blocks.filters.At(patch.taps.offset);
  return finds_filters ? Terms{patch.taps.axes, patch.pixels.axes, input, output, filters}
                       : Terms{patch.pixels.axes, patch.taps.axes, input, filters, output};
}

class Multiplier : BlockProduct {
 public:
  explicit Multiplier(const BlockProduct& product) : BlockProduct(product) {}

  void Run(const Blocks& blocks) const {
    if (plan.slides) return Slide(blocks);
    if (plan.method == kImplicitGemm) return MultiplyImplicitly(blocks);
    if (plan.method == kIm2col)
      return shape.transposed() ? MultiplyAndFold(blocks) : UnfoldAndMultiply(blocks);
    ForEachPatch(blocks, blocks.taps, [&](const Patch& patch) {
      Accumulate(kernels.multiply_lanes, blocks, TermsOf(blocks, patch, shape.finds_filters));
    });
  }

 private:
  using Kernel = void (*)(const GemmBlock&);

  // Transposed, it is the same loop with the window turned round.
  void Slide(const Blocks& blocks) const {
    const auto along = [&](int axis) {
      const Window& window = shape.windows[axis - 1];
      const int64_t padding = window.transposed ? window.size - 1 - window.padding : window.padding;
      const int64_t first = blocks.pixels[axis].first * window.stride - padding;
      return SlideAxis{blocks.pixels[axis].count, blocks.inputs[axis].count, window.size,
                       first - blocks.inputs[axis].first, window.stride};
    };
    SlideBlock block = {blocks.input.Grid(),
                        blocks.filters.Grid(),
                        blocks.output.Grid(),
                        blocks.start->data,
                        along(2),
                        along(3),
                        blocks.lanes,
                        shape.taps[0],
                        blocks.filters.strides[0],
                        blocks.finish.value_or(Finish{})};
    if (shape.transposed()) {
      const PixelGrid& filters = block.filters;
      block.filters = {blocks.filters.At((block.down.taps - 1) * filters.row_stride +
                                         (block.across.taps - 1) * filters.column_stride),
                       -filters.row_stride, -filters.column_stride};
    }
    Axes<2> planes;
    for (const int axis : {1, 0}) {
      planes.Add(blocks.pixels[axis].count,
                 {blocks.input.strides[axis], blocks.output.strides[axis]});
    }
    ForEachOffset(planes, -1, -1, [&](int64_t from, int64_t to) {
      block.source.data = blocks.input.At(from);
      block.results.data = blocks.output.At(to);
      slide(block);
    });
  }

  void MultiplyImplicitly(const Blocks& blocks) const {
    FetchCursor upcoming = UpcomingOf(blocks);
    const Region& taps = blocks.taps;
    const BlockGrid parts = {{1, taps[1].count, taps[2].count, taps[3].count}, plan.part};
    for (int64_t k = 0; k < parts.count(); ++k) {
      Region part = parts[k];
      for (int axis = 1; axis < 4; ++axis) part[axis].first += taps[axis].first;
      ForEachPatch(blocks, part, [&](const Patch& patch) {
        const Terms terms = TermsOf(blocks, patch, shape.finds_filters);
        plan.dots ? MultiplyDots(blocks, terms) : MultiplyPanels(blocks, terms, upcoming);
      });
    }
  }

  // Spread over all the steps of the microkernel. Among very many, it is not worth their while.
  FetchCursor UpcomingOf(const Blocks& blocks) const {
    const int64_t bytes = std::ssize(blocks.upcoming);
    const int64_t tile = int64_t{gemm.tile_rows} * gemm.tile_columns;
    const int64_t steps = bytes > 0 ? WorkOf(blocks) * blocks.lanes / tile : 0;
    if (steps == 0 || steps > bytes) return {std::bit_cast<uintptr_t>(blocks.filters.data), 0};
    return {std::bit_cast<uintptr_t>(blocks.upcoming.data()),
            std::min<int64_t>(CeilDiv(bytes, steps), kCacheLine)};
  }

  void MultiplyPanels(const Blocks& blocks, const Terms& terms, FetchCursor& upcoming) const {
    // A row of the image is read in the order of memory, which makes up for its being short.
    const int axis = plan.tap_by_tap && terms.depth[0].size >= 6 ? 0 : LongestOf(terms.depth);
    const Axes<2>::Offsets& step = terms.depth[axis].strides;
    std::optional<Finish> finish = blocks.finish;
    if (finish && finish->residual != nullptr) finish->residual += terms.out - blocks.output.data;
    const auto multiply = gemm.depth_per_word == 2 ? patches.multiply_pairs : patches.multiply;
    multiply({RowsOf(blocks, terms, axis), step[0],
              GemmRight{terms.right, step[1], blocks.panel_stride}, SegmentsOf(terms.depth, axis),
              finish ? &*finish : nullptr, &upcoming});
  }

  void MultiplyDots(const Blocks& blocks, const Terms& terms) const {
    int channels = 0;  // Only a broadcast axis of the window comes before them.
    while (terms.depth[channels].strides[1] != 1) ++channels;
    DotProduct product = {RowsOf(blocks, terms, channels), terms.right,
                          blocks.filters.strides[kChannels] * kWordBytes, blocks.upcoming.data()};
    for (const GemmSegment& segment : SegmentsOf(terms.depth, channels)) {
      product.left = terms.left + segment.left * kWordBytes;
      product.filters = terms.right + segment.right * kWordBytes;
      patches.dot(product);
      product.accumulates = true;
    }
  }

  PatchRows RowsOf(const Blocks& blocks, const Terms& terms, int depth_axis) const {
    RowPlace* end = places;
    ForEachOffset(terms.rows, -1, -1, [&](int64_t in_left, int64_t in_out) {
      *end++ = {in_left * kWordBytes, in_out * kWordBytes};
    });
    return {{places, end},
            blocks.lanes,
            terms.depth[depth_axis].size,
            terms.left,
            terms.out,
            !blocks.start,
            blocks.start ? blocks.start->data : nullptr};
  }

  // A kernel walks one axis of the depth, and takes the others as segments.
  std::span<const GemmSegment> SegmentsOf(const Axes<2>& depth, int axis) const {
    GemmSegment* end = segments;
    ForEachOffset(depth, axis, axis, [&](int64_t left, int64_t right) { *end++ = {left, right}; });
    return {segments, end};
  }

  // Im2col: the block's part of the unfolded matrix, then one dense product.
  void UnfoldAndMultiply(const Blocks& blocks) const {
    const int64_t lanes = blocks.lanes;
    const int64_t pixels = blocks.output.Rows(), taps = blocks.filters.Rows();
    // Whichever way lets runs of the input stay runs.
    const bool planar = blocks.input.strides[3] == 1;
    const int64_t per_pixel = planar ? 1 : taps, per_tap = planar ? pixels : 1;
    std::fill_n(columns, pixels * taps * kWordBytes, std::byte{0});
    ForEachPatch(blocks, blocks.taps, [&](const Patch& patch) {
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
      stager.Copy(axes, {columns + offset * kWordBytes, kFloat32},
                  {blocks.input.At(patch.input_offset), kFloat32});
    });
    Axes<2> by_pixel, by_tap;
    by_pixel.Add(pixels, {per_pixel, lanes});
    by_tap.Add(taps, {per_tap, lanes});
    by_pixel.Merge();
    by_tap.Merge();
    const Kernel kernel = gemm.multiply;
    std::byte *const output = blocks.output.data, *const filters = blocks.filters.data;
    shape.finds_filters ? Accumulate(kernel, blocks, {by_tap, by_pixel, columns, output, filters})
                        : Accumulate(kernel, blocks, {by_pixel, by_tap, columns, filters, output});
  }

  // Transposed im2col: one dense product gives what each input pixel sends through each tap, and
  // each output pixel then adds up what it was sent.
  void MultiplyAndFold(const Blocks& blocks) const {
    const ImageBlock& input = blocks.input;
    const int64_t width = blocks.filters.strides[0], vector = gemm.lanes;
    Blocks sent = blocks;
    sent.input.sizes[kChannels] = 1;
    sent.input = sent.input.Packed(columns, kFloat32);
    const int64_t pitch = RoundUp(width, vector);
    for (int64_t& stride : sent.input.strides) stride *= pitch;

    Axes<2> pixels;
    for (int axis = 3; axis >= 0; --axis) {
      pixels.Add(input.sizes[axis], {input.strides[axis], sent.input.strides[axis]});
    }
    pixels.Merge();
    const int along = LongestOf(pixels);
    ForEachOffset(pixels, along, along, [&](int64_t from, int64_t to) {
      gemm.multiply({pixels[along].size, pitch, input.sizes[kChannels],
                     GemmLeft{input.At(from), pixels[along].strides[0], input.strides[kChannels]},
                     GemmRight{blocks.filters.data, width, gemm.tile_columns},
                     GemmStore{{sent.input.At(to), kFloat32, pixels[along].strides[1], 1}}});
    });

    // Lanes past the last channel add up other taps' columns, and are dropped.
    ForEachPatch(sent, sent.taps, [&](const Patch& patch) {
      Axes<2> taps;
      for (int k = 0; k < patch.taps.axes.rank(); ++k) {
        const Axes<2>::Axis& axis = patch.taps.axes[k];
        taps.Add(axis.size, {axis.strides[0] + axis.strides[1], 0});
      }
      taps.Merge();
      Accumulate(kernels.multiply_lanes, blocks,
                 {patch.pixels.axes, taps, sent.input.At(patch.input_offset + patch.taps.offset),
                  Ones(kFloat32).data, blocks.output.At(patch.pixels.offset)});
    });
  }

  template <class Visit>
  void ForEachStretch(const Blocks& blocks, const Region& taps, int axis,
                      const Visit& visit) const {
    shape.windows[axis - 1].ForEachStretch(blocks.pixels[axis], taps[axis], shape.inputs[axis],
                                           visit);
  }

  template <class Visit>
  void ForEachPatch(const Blocks& blocks, const Region& taps, const Visit& visit) const {
    ForEachStretch(blocks, taps, 1, [&](const Stretch& depth) {
      ForEachStretch(blocks, taps, 2, [&](const Stretch& height) {
        ForEachStretch(blocks, taps, 3, [&](const Stretch& width) {
          visit(PatchOf(blocks, {&depth, &height, &width}));
        });
      });
    });
  }

  // The pixels times the taps of all the patches.
  int64_t WorkOf(const Blocks& blocks) const {
    int64_t work = blocks.pixels[0].count * blocks.input.sizes[kChannels];
    for (int axis = 1; axis < 4; ++axis) {
      int64_t along = 0;
      ForEachStretch(blocks, blocks.taps, axis,
                     [&](const Stretch& each) { along += each.positions * each.taps; });
      work *= along;
    }
    return work;
  }

  // For the kernels whose rows lie along one axis.
  void Accumulate(Kernel kernel, const Blocks& blocks, const Terms& terms) const {
    const int depth_axis = LongestOf(terms.depth);
    const int row_axis = RowAxisOf(terms.rows, terms.depth[depth_axis].strides[0]);
    const Axes<2>::Axis row = terms.rows[row_axis], step = terms.depth[depth_axis];
    const Matrix sums = {terms.out, stager.dtype(), row.strides[1], 1};
    GemmBlock block = {row.size,
                       blocks.lanes,
                       step.size,
                       GemmLeft{terms.left, row.strides[0], step.strides[0]},
                       GemmRight{terms.right, step.strides[1], 0},
                       GemmStore{},
                       SegmentsOf(terms.depth, depth_axis)};
    ForEachOffset(terms.rows, row_axis, row_axis, [&](int64_t in_left, int64_t in_out) {
      block.left.data = terms.left + in_left * SizeOf(sums.dtype);
      block.store.out = sums.Moved(in_out);
      block.store.addend = blocks.start.value_or(block.store.out);
      kernel(block);
    });
  }
};

}  // namespace

void BlockProduct::Multiply(const Blocks& blocks) const { Multiplier(*this).Run(blocks); }

GemmRight Ones(DType dtype) {
  const void* ones = kOnes<float>.data();
  if (dtype == kFloat64) ones = kOnes<double>.data();
  return {static_cast<const std::byte*>(ones), 0, 0};
}

}  // namespace opsnn::cpu
