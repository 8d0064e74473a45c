// A block is cut into patches, each a set of pixels with the same taps inside the image. Within a
// patch, the element that a tap of a pixel reads lies at the sum of an offset for the pixel and one
// for the tap, so the inputs are a matrix already, though not a dense one.
#include "backend/cpu/convolution/block_product.h"

#include "backend/cpu/convolution/lookahead.h"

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

// The microkernel's time for each of so many rows. A strip of fewer than four waits for its
// multiply-adds, and one row over makes such a strip.
double TimePerRow(int64_t rows, int strip) {
  const bool one_over = rows > strip && rows % strip == 1;
  return (std::max<int64_t>(rows, 4) + (one_over ? 1 : 0) + 0.25 * CeilDiv(rows, strip)) / rows;
}

// Rows had better be near each other. Where each step of the depth starts a new cache line, they
// then share that line, which is worth much.
int RowAxisOf(const Axes<2>& rows, int64_t depth_stride, int strip) {
  const auto time = [&](int k) {
    const double far = depth_stride == 1 ? 1.02 : 1.25;
    return TimePerRow(rows[k].size, strip) * (k > 0 ? far : 1);
  };
  int best = 0;
  for (int k = 1; k < rows.rank(); ++k) best = time(k) < time(best) ? k : best;
  return best;
}

class Multiplier : BlockProduct {
 public:
  explicit Multiplier(const BlockProduct& product) : BlockProduct(product) {}

  void Run(const Blocks& blocks) {
    if (plan.slides) return Slide(blocks);
    if (plan.method == kDirect) return MultiplyPatches(kernels.multiply_lanes, blocks, blocks.taps);
    if (plan.method == kIm2col)
      return shape.transposed() ? MultiplyAndFold(blocks) : UnfoldAndMultiply(blocks);
    if (blocks.upcoming) lookahead_.Expect(*blocks.upcoming, WorkOf(blocks));
    if (!plan.tap_by_tap) return MultiplyPatches(gemm.multiply, blocks, blocks.taps);
    // All the pixels that one place in the window meets are one patch, and so one long sum.
    const Region& taps = blocks.taps;
    const BlockGrid places = {{1, taps[1].count, taps[2].count, taps[3].count}, {1, 1, 1, 1}};
    for (int64_t k = 0; k < places.count(); ++k) {
      Region place = places[k];
      for (int axis = 1; axis < 4; ++axis) place[axis].first += taps[axis].first;
      MultiplyPatches(gemm.multiply, blocks, place);
    }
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
                        blocks.lanes};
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

  // Direct and implicit GEMM. Finding the filters only exchanges the pixels' and the taps' roles.
  void MultiplyPatches(Kernel kernel, const Blocks& blocks, const Region& taps) {
    ForEachPatch(blocks, taps, [&](const Patch& patch) {
      const std::byte* input = blocks.input.At(patch.input_offset);
      std::byte* const output = blocks.output.At(patch.pixels.offset);
      std::byte* const filters = blocks.filters.At(patch.taps.offset);
      shape.finds_filters
          ? Accumulate(kernel, blocks, patch.taps.axes, patch.pixels.axes, input, output, filters)
          : Accumulate(kernel, blocks, patch.pixels.axes, patch.taps.axes, input, filters, output);
    });
  }

  // Im2col: the block's part of the unfolded matrix, then one dense product.
  void UnfoldAndMultiply(const Blocks& blocks) {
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
    shape.finds_filters ? Accumulate(kernel, blocks, by_tap, by_pixel, columns, output, filters)
                        : Accumulate(kernel, blocks, by_pixel, by_tap, columns, filters, output);
  }

  // Transposed im2col: one dense product gives what each input pixel sends through each tap, and
  // each output pixel then adds up what it was sent.
  void MultiplyAndFold(const Blocks& blocks) {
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
      Accumulate(kernels.multiply_lanes, blocks, patch.pixels.axes, taps,
                 sent.input.At(patch.input_offset + patch.taps.offset), Ones(kFloat32).data,
                 blocks.output.At(patch.pixels.offset));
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

  // out[row] += the sum over `depth` of left[row, depth] * right[depth]. The kernel walks one
  // axis of each kind, and takes the other axes of the depth as segments.
  void Accumulate(Kernel kernel, const Blocks& blocks, const Axes<2>& rows, const Axes<2>& depth,
                  const std::byte* left, const std::byte* right, std::byte* out) {
    // A row of the image is read in the order of memory, which makes up for its being short.
    const int depth_axis = plan.tap_by_tap && depth[0].size >= 6 ? 0 : LongestOf(depth);
    const int row_axis = RowAxisOf(rows, depth[depth_axis].strides[0], gemm.tile_rows);
    size_t count = 0;
    ForEachOffset(depth, depth_axis, depth_axis, [&](int64_t in_left, int64_t in_right) {
      segments[count++] = {in_left, in_right};
    });
    const Axes<2>::Axis row = rows[row_axis], step = depth[depth_axis];
    const Matrix sums = {out, stager.dtype(), row.strides[1], 1};
    GemmBlock block = {row.size,
                       blocks.lanes,
                       step.size,
                       GemmLeft{left, row.strides[0], step.strides[0]},
                       GemmRight{right, step.strides[1], blocks.panel_stride},
                       GemmStore{},
                       {segments, count}};
    ForEachOffset(rows, row_axis, row_axis, [&](int64_t in_left, int64_t in_out) {
      block.left.data = left + in_left * SizeOf(sums.dtype);
      block.store.out = sums.Moved(in_out);
      block.store.addend = blocks.start.value_or(block.store.out);
      block.upcoming = lookahead_.ShareFor(row.size * depth.size());
      kernel(block);
    });
  }

  Lookahead lookahead_;
};

}  // namespace

void BlockProduct::Multiply(const Blocks& blocks) const { Multiplier(*this).Run(blocks); }

GemmRight Ones(DType dtype) {
  const void* ones = kOnes<float>.data();
  if (dtype == kFloat64) ones = kOnes<double>.data();
  return {static_cast<const std::byte*>(ones), 0, 0};
}

}  // namespace opsnn::cpu
