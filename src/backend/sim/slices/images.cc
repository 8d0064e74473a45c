// The slices of images: channels, and bands of pixels with their halos.
#include <memory>

#include "backend/sim/slices/engines.h"
#include "core/error.h"
#include "math/element.h"

namespace opsnn::sim::slices {
namespace {

constexpr std::string_view kPixelAxisNames[] = {"Depth", "Height", "Width"};
// The planner visits every band, and resampling has a table with a row for each pixel.
constexpr int64_t kLongestBandedAxis = 1 << 24;

// The images and the channels, which come before the pixels. The view may lack the images.
Dims PlanesOf(const TensorView& view, int pixel_axes, Slicing& s) {
  const int64_t images = view.rank > pixel_axes + 1 ? view.dims[0] : 1;
  const int64_t channels = view.dims[view.rank - pixel_axes - 1];
  const int by_image = s.AddAxis("Images", images);
  return {{images, by_image}, {channels, s.AddAxis("Channels", channels)}};
}

// A part of an axis that is pooled by the same window as the whole. It starts at a multiple of the
// stride, so its first few positions, which see padding in place of pixels, are not kept.
struct PoolBand {
  Interval pixels, positions;

  static PoolBand ForPositions(const PoolAxis& axis, Interval kept) {
    const Window& window = axis.window;
    const int64_t first = std::clamp<int64_t>(kept.first - CeilDiv(window.padding, window.stride),
                                              0, (axis.pixels - 1) / window.stride);
    const int64_t start = first * window.stride;
    const int64_t end = kept.last() * window.stride - window.padding + window.extent();
    return {{start, std::clamp(end, start + 1, axis.pixels) - start}, {first, kept.end() - first}};
  }

  static PoolBand ForPixels(const PoolAxis& axis, Interval kept) {
    const Window& window = axis.window;
    const auto last_at = [&](int64_t pixel) {
      return std::min((pixel + window.padding) / window.stride, axis.positions - 1);
    };
    const int64_t first = std::clamp<int64_t>(
        CeilQuotient(kept.first + window.padding - window.extent() + 1, window.stride), 0,
        last_at(kept.first));
    PoolBand band = ForPositions(axis, {first, last_at(kept.last()) + 1 - first});
    band.pixels.count = std::max(band.pixels.end(), kept.end()) - band.pixels.first;
    return band;
  }
};

// The axes of a tensor of pixels, and of one with an element for each window.
struct PooledDims {
  enum class Bands { kOfPositions, kOfPixels, kOfPixelsAtLastResort, kNone };

  PooledDims(const TensorView& image, const std::optional<PoolAxis>& depth, const PoolAxes& plane,
             Bands bands, Slicing& s)
      : axes(WithDepth(depth, plane)),
        first_axis(depth ? 0 : 1),
        pixels(PlanesOf(image, 3 - first_axis, s)),
        positions(pixels) {
    const bool is_forward = bands == Bands::kOfPositions;
    for (int i = first_axis; i < 3; ++i) {
      const PoolAxis axis = axes[i];
      const auto add_axis = [&](int64_t size) {
        return s.AddAxis(kPixelAxisNames[i], size, bands == Bands::kOfPixelsAtLastResort);
      };
      Dim& of_pixels = pixels.emplace_back(Dim{axis.pixels});
      Dim& of_positions = positions.emplace_back(Dim{axis.positions});
      taps *= axis.rule == PoolAxis::Rule::kSliding
                  ? static_cast<double>(std::min(axis.window.size, axis.pixels))
                  : static_cast<double>(CeilDiv(axis.pixels, std::max<int64_t>(axis.positions, 1)));
      if (bands == Bands::kNone || axis.positions <= 1 || axis.pixels == 0) continue;
      if (axis.rule == PoolAxis::Rule::kAdaptive) {
        // The windows repeat, and none crosses from one period into the next.
        const int64_t periods = std::gcd(axis.pixels, axis.positions);
        of_pixels.along = of_positions.along = add_axis(periods);
        of_pixels.per_slice = axis.pixels / periods;
        of_positions.per_slice = axis.positions / periods;
      } else if (std::max(axis.pixels, axis.positions) <= kLongestBandedAxis) {
        const auto band = is_forward ? &PoolBand::ForPositions : &PoolBand::ForPixels;
        of_pixels.along = of_positions.along = add_axis(is_forward ? axis.positions : axis.pixels);
        of_pixels.reach = [=](Interval kept) { return band(axis, kept).pixels; };
        of_positions.reach = [=](Interval kept) { return band(axis, kept).positions; };
      }
    }
  }

  // What a tile holds along the depth, the height or the width.
  PoolBand BandOf(const Slicing& s, const Tile& tile, int i) const {
    const PoolBand whole{{0, axes[i].pixels}, {0, axes[i].positions}};
    if (i < first_axis) return whole;
    const Dim &of_pixels = pixels[2 + i - first_axis],
              &of_positions = positions[2 + i - first_axis];
    if (of_pixels.along == Dim::kWhole || s.axes[of_pixels.along].size == 1) return whole;
    return {of_pixels.Needed(tile.ranges), of_positions.Needed(tile.ranges)};
  }

  // Narrows a problem's axes to the tile, and returns its bands.
  std::array<PoolBand, 3> Narrow(const Slicing& s, const Tile& tile, PoolAxes& plane,
                                 std::optional<PoolAxis>* depth = nullptr) const {
    std::array<PoolBand, 3> bands;
    for (int i = 0; i < 3; ++i) {
      bands[i] = BandOf(s, tile, i);
      if (i < first_axis) continue;
      PoolAxis& axis = i == 0 ? depth->value() : plane[i - 1];
      axis.pixels = bands[i].pixels.count;
      axis.positions = bands[i].positions.count;
    }
    return bands;
  }

  bool AreWhole(const std::array<PoolBand, 3>& bands) const {
    for (int i = 0; i < 3; ++i) {
      if (bands[i].pixels.count < axes[i].pixels || bands[i].positions.count < axes[i].positions)
        return false;
    }
    return true;
  }

  VolumeAxes axes;
  int first_axis;
  Dims pixels, positions;
  double taps = 1;  // Of a window.
};

// Calls visit(element) for each element of a view, in row-major order.
template <class Visit>
void ForEachIndexElement(const TensorView& view, const Visit& visit) {
  const GlobalAxis walk = JoinedAxis(view, ~0U);
  walk.ForEachRun(0, view.size, [&](auto at, int64_t /*done*/, int64_t length) {
    for (int64_t i = 0; i < length; ++i) visit(ElementAt(view, at[0] + i * walk[0].strides[0]));
  });
}

// The maxima's places in the bands become their places in the plane.
void CountInPlane(const TensorView& indices, const VolumeAxes& axes,
                  const std::array<PoolBand, 3>& bands) {
  ForEachIndexElement(indices, [&](std::byte* element) {
    int64_t index = LoadInteger(indices.dtype, element), place = 0, pitch = 1;
    if (index < 0) return;
    for (int i = 2; i >= 0; pitch *= axes[i].pixels, index /= bands[i--].pixels.count)
      place += (bands[i].pixels.first + index % bands[i].pixels.count) * pitch;
    StoreElement(indices.dtype, element, static_cast<double>(place));
  });
}

// The reverse. A band has only the windows that reach it, so an index must lie in its own.
std::vector<int64_t> CountInBands(const TensorView& indices, const VolumeAxes& axes,
                                  const std::array<PoolBand, 3>& bands, bool can_miss) {
  std::vector<int64_t> places;
  places.reserve(indices.size);
  ForEachIndexElement(indices, [&](const std::byte* element) {
    const int64_t given = LoadInteger(indices.dtype, element);
    if (given == -1 && can_miss) return places.push_back(given);
    if (given < 0 || given >= axes[0].pixels * axes[1].pixels * axes[2].pixels)
      Refuse("indices: expected places in a plane, given ", given);
    int64_t index = given, number = std::ssize(places), place = 0, pitch = 1;
    for (int i = 2; i >= 0; --i) {
      const auto& [pixels, positions] = bands[i];
      const int64_t pixel = index % axes[i].pixels;
      const Interval window = axes[i].PixelsOf(positions.first + number % positions.count);
      const int64_t last = window.first + (window.count - 1) * axes[i].window.dilation;
      const bool is_cut = pixels.count < axes[i].pixels || positions.count < axes[i].positions;
      if (is_cut && (pixel < window.first || pixel > last)) {
        Fail(Fault::kUnsupported,
             "indices: expected each in its own window, since sim cuts planes ",
             "of this size into bands, given ", given);
      }
      // A place before the band belongs to a position that is not kept, as is the first pixel.
      place += std::max<int64_t>(pixel - pixels.first, 0) * pitch;
      pitch *= pixels.count;
      index /= axes[i].pixels;
      number /= positions.count;
    }
    places.push_back(place);
  });
  return places;
}

// With a row for each channel and tap, and the positions as two axes.
Dims ColumnsOf(const PooledDims& dims) {
  Dims columns = dims.positions;
  columns[1].per_slice = dims.axes[1].window.size * dims.axes[2].window.size;
  columns[1].size *= columns[1].per_slice;
  return columns;
}

TensorView WithPositionsJoined(const TensorView& view) {
  return Restrided(view, {view.dims[0], view.dims[1], view.dims[2] * view.dims[3]},
                   {view.strides[0], view.strides[1], 1});
}

Interval PixelsReached(const TapTable& table, Interval positions) {
  int64_t first = INT64_MAX, end = 0;
  for (const TapRun& run : std::span(table.runs).subspan(positions.first, positions.count)) {
    if (run.count == 0) continue;
    first = std::min(first, run.first);
    end = std::max(end, run.first + run.count);
  }
  return first < end ? Interval{first, end - first} : Interval{0, 0};
}

}  // namespace

void Slice(const PoolingProblem& p, Slicing& s) {
  using Bands = PooledDims::Bands;
  if (p.from.size == 0 || p.to.size == 0) {
    for (const TensorView* out : {&p.to, p.indices, p.cleared}) s.Clear(out);
    return;
  }
  const bool is_backward = p.kind == PoolingProblem::Kind::kAverageBackward;
  const PooledDims dims(p.to, p.depth, p.axes, is_backward ? Bands::kOfPixels : Bands::kOfPositions,
                        s);
  s.Read(&p.from, is_backward ? dims.positions : dims.pixels, is_backward ? dims.taps + 1 : 0);
  s.Write(&p.to, is_backward ? dims.pixels : dims.positions, is_backward ? 1 : dims.taps);
  s.Write(p.indices, dims.positions, 2 * dims.taps);
  s.Clear(p.cleared);
  s.compute = [p, dims, &s](const Tile& tile) {
    PoolingProblem part = p;
    part.cleared = nullptr;
    const auto bands = dims.Narrow(s, tile, part.axes, &part.depth);
    tile.Solve(part);
    if (p.indices != nullptr && !dims.AreWhole(bands)) CountInPlane(*p.indices, dims.axes, bands);
  };
}

void Slice(const UnpoolingProblem& p, Slicing& s) {
  using Bands = PooledDims::Bands;
  if (p.dy.size == 0) return s.Clear(&p.dx);
  const PooledDims dims(p.dx, p.depth, p.axes,
                        p.replaces             ? Bands::kNone
                        : p.indices != nullptr ? Bands::kOfPixelsAtLastResort
                                               : Bands::kOfPixels,
                        s);
  s.Read(&p.dy, dims.positions, p.indices != nullptr ? 1 : 3 * dims.taps + 1);
  p.indices != nullptr ? s.Read(p.indices, dims.positions, 4) : s.Read(&p.x, dims.pixels);
  s.Write(&p.dx, dims.pixels, 1);
  s.compute = [p, dims, &s](const Tile& tile) {
    const TensorView& x = p.indices != nullptr ? p.dx : p.x;
    UnpoolingProblem part{p.axes, p.dy, x, p.dx, p.indices, p.depth, p.replaces};
    const auto bands = dims.Narrow(s, tile, part.axes, &part.depth);
    if (p.indices == nullptr || dims.AreWhole(bands)) return tile.Solve(part);
    std::vector<int64_t> places =
        CountInBands(*p.indices, dims.axes, bands, CanMiss(p.depth, p.axes));
    const TensorView indices = DenseView(kInt64, p.indices->shape(), places.data());
    part.indices = &indices;
    tile.Solve(part);
  };
}

void Slice(const UnfoldingProblem& p, Slicing& s) {
  if (p.x.size == 0) return s.Clear(&p.out);
  const PooledDims dims(p.x, {}, p.axes, PooledDims::Bands::kOfPositions, s);
  s.Read(&p.x, dims.pixels);
  s.Write(&p.out, ColumnsOf(dims), 1);
  s.compute = [p, dims, &s](const Tile& tile) {
    const TensorView columns = WithPositionsJoined(p.out);
    UnfoldingProblem part{p.axes, p.x, columns};
    dims.Narrow(s, tile, part.axes);
    tile.Solve(part);
  };
}

void Slice(const FoldingProblem& p, Slicing& s) {
  if (p.x.size == 0) return s.Clear(&p.out);
  const PooledDims dims(p.out, {}, p.axes, PooledDims::Bands::kOfPixels, s);
  s.Read(&p.x, ColumnsOf(dims), 1);
  s.Write(&p.out, dims.pixels, 1);
  s.compute = [p, dims, &s](const Tile& tile) {
    const TensorView columns = WithPositionsJoined(p.x);
    FoldingProblem part{p.axes, columns, p.out};
    dims.Narrow(s, tile, part.axes);
    tile.Solve(part);
  };
}

void Slice(const ResamplingProblem& p, Slicing& s) {
  if (p.from.size == 0) return s.Clear(&p.to);
  const auto tables = std::make_shared<std::array<TapTable, 3>>();
  Dims from = PlanesOf(p.to, p.pixel_axes, s), to = from;
  double operations = 0;  // For each result, as the axes are resampled one after another.
  for (int i = 0; i < 3; ++i) {
    const bool counts = i >= 3 - p.pixel_axes;
    const int64_t pixels = counts ? p.from.dims[p.from.rank - 3 + i] : 1;
    const int64_t positions = counts ? p.to.dims[p.to.rank - 3 + i] : 1;
    if (std::max(pixels, positions) > kLongestBandedAxis) {
      Fail(Fault::kUnsupported, "an axis of ", std::max(pixels, positions),
           " pixels is longer than the ", kLongestBandedAxis, " that it keeps taps for");
    }
    const TapTable* const table = &((*tables)[i] = p.TapsAlong(i));
    if (!counts) continue;
    const int along = s.AddAxis(kPixelAxisNames[i], positions);
    from.push_back(
        {pixels, along, 1, [table](Interval kept) { return PixelsReached(*table, kept); }});
    to.push_back({positions, along});
    operations = (operations * static_cast<double>(pixels) +
                  2 * static_cast<double>(table->weights.size())) /
                 static_cast<double>(positions);
  }
  s.Read(&p.from, from);
  s.Write(&p.to, to, IsNearest(p.filter) && !p.transposed ? 1 : operations);
  s.compute = [p, tables, &s](const Tile& tile) {
    std::array<TapTable, 3> own;
    for (int i = 0; i < 3; ++i) {
      const int d = 2 + i - (3 - p.pixel_axes);
      const Interval kept = d >= 2 ? s.operands[1].dims[d].Needed(tile.ranges) : Interval{};
      const int64_t origin = d >= 2 ? s.operands[0].dims[d].Needed(tile.ranges).first : 0;
      // All the weights stay, since the largest decides how those for uint8 are rounded.
      own[i].weights = (*tables)[i].weights;
      for (TapRun run : std::span((*tables)[i].runs).subspan(kept.first, kept.count)) {
        run.first = run.count > 0 ? run.first - origin : 0;
        own[i].runs.push_back(run);
      }
    }
    ResamplingProblem part = p;
    part.given_taps = own;
    tile.Solve(part);
  };
}

// A point may read any pixel, so planes are whole. Each gradient sums over what it does not follow.
void Slice(const SamplingProblem& p, Slicing& s) {
  const int axes = p.x.rank - 2;
  Dims x = WholeDims(&p.x), grid = WholeDims(&p.grid), values = WholeDims(&p.values);
  x[0].along = grid[0].along = values[0].along = s.AddAxis("Images", x[0].size);
  if (p.dgrid == nullptr) x[1].along = values[1].along = s.AddAxis("Channels", x[1].size);
  for (int i = 0; i < axes && p.dx == nullptr; ++i) {
    grid[1 + i].along = values[2 + i].along =
        s.AddAxis(kPixelAxisNames[3 - axes + i], grid[1 + i].size);
  }
  const int taps = p.rule.interpolation == Interpolation::kCubic    ? 16
                   : p.rule.interpolation == Interpolation::kLinear ? 1 << axes
                                                                    : 1;
  s.Read(&p.x, x);
  s.Read(&p.grid, grid, 8);
  const int passes = (p.dx != nullptr ? 1 : 0) + (p.dgrid != nullptr ? axes : 0);
  p.backward ? s.Read(&p.values, values, 2 * taps * passes) : s.Write(&p.values, values, 2 * taps);
  s.Write(p.dx, x, 1);
  s.Write(p.dgrid, grid, 1);
  s.compute = [p](const Tile& tile) { tile.Solve(p); };
}

// A box may lie anywhere in any image, so a slice is a channel of them all.
void Slice(const RegionsProblem& p, Slicing& s) {
  Dims images = WholeDims(&p.images), bins = WholeDims(&p.bins), boxes = WholeDims(&p.boxes);
  images[3].along = bins[3].along = s.AddAxis("Channels", images[3].size);
  if (!p.is_gradient) bins[0].along = boxes[0].along = s.AddAxis("Boxes", boxes[0].size);
  // Where the boxes decide the samples, 2 x 2 are charged.
  const auto samples = static_cast<double>(p.samples > 0 ? p.samples : 2);
  s.Read(&p.boxes, boxes, 1);
  p.is_gradient ? s.Read(&p.bins, bins, 8 * samples * samples) : s.Read(&p.images, images);
  p.is_gradient ? s.Write(&p.images, images, 1) : s.Write(&p.bins, bins, 8 * samples * samples);
  s.operands[1].needs_dense_tiles = s.operands[2].needs_dense_tiles = true;
  s.compute = [p](const Tile& tile) { tile.Solve(p); };
}

// A band is a grid of its own, under a map that is stretched and moved to where the band lies.
void Slice(const AffineGridProblem& p, Slicing& s) {
  const int axes = p.grid.rank - 2;
  Dims theta = WholeDims(&p.theta), grid = WholeDims(&p.grid);
  theta[0].along = grid[0].along = s.AddAxis("Images", grid[0].size);
  for (int i = 1; i < axes; ++i)
    grid[i].along = s.AddAxis(kPixelAxisNames[2 - axes + i], grid[i].size, true);
  s.Read(&p.theta, theta);
  s.Write(&p.grid, grid, 2);
  s.compute = [p, axes, grid](const Tile& tile) {
    std::vector<double> maps;
    ForEachIndexElement(p.theta, [&](const std::byte* element) {
      maps.push_back(LoadElement(p.theta.dtype, element));
    });
    bool is_cut = false;
    for (int i = 1; i < axes; ++i) {
      const Interval band = grid[i].Own(tile.ranges);
      if (band.count == grid[i].size) continue;
      is_cut = true;
      const auto span = static_cast<double>(grid[i].size - p.align_corners);
      for (size_t row = 0; row < maps.size(); row += axes + 1) {
        double& slope = maps[row + axes - i];
        maps[row + axes] +=
            slope * static_cast<double>(band.first + band.end() - grid[i].size) / span;
        slope *= static_cast<double>(band.count - p.align_corners) / span;
      }
    }
    const TensorView moved = DenseView(kFloat64, p.theta.shape(), maps.data());
    tile.Solve(AffineGridProblem{is_cut ? moved : p.theta, p.grid, p.align_corners});
  };
}

}  // namespace opsnn::sim::slices
