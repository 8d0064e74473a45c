#include "backend/cpu/programs/tile_program.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "backend/cpu/loops.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kTileElementBytes = sizeof(float);

// Prefetching only costs time on what the caches may hold.
constexpr int64_t kPrefetchBytes = 16 << 20;

// Whole blocks of the runner's on every instruction set.
constexpr int64_t kBlockElements = 128;

int64_t BytesOf(std::span<const TensorView> tensors) {
  int64_t bytes = 0;
  for (const TensorView& tensor : tensors) {
    bytes += std::min(tensor.size, tensor.highest - tensor.lowest + 1) * SizeOf(tensor.dtype);
  }
  return bytes;
}

template <class Axis>
std::vector<Axis> AxesOf(std::span<const TensorView> tensors) {
  std::vector<Axis> axes(tensors.front().rank);
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    axes[axis].size = tensors.front().dims[axis];
    for (size_t k = 0; k < tensors.size(); ++k) axes[axis].strides[k] = StepOf(tensors[k], axis);
  }
  return axes;
}

}  // namespace

TileProgram::TileProgram(const PointwiseProgram& program, Role role, Tensors tensors,
                         std::span<const int> row_axes, std::span<const int> column_axes,
                         const Settings& settings)
    : role_(role),
      first_output_(program.input_count - 1),
      axes_(AxesOf<Walk::Axis>(tensors)),
      rows_(WalkAlong(row_axes)),
      columns_(WalkAlong(column_axes)),
      lanes_(LanesOf(tensors)),
      runner_(program, lanes_, settings.isa),
      prefetches_(settings.enabled(Switch::kPrefetch) && BytesOf(tensors) >= kPrefetchBytes) {}

TileProgram::Walk TileProgram::WalkAlong(std::span<const int> axes) const {
  Walk walk;
  for (const int axis : axes) walk.Add(axes_[axis].size, axes_[axis].strides);
  walk.Merge();
  return walk;
}

std::vector<ProgramLane> TileProgram::LanesOf(Tensors tensors) const {
  std::vector<ProgramLane> lanes;
  for (size_t k = 0; k < tensors.size(); ++k) {
    lanes.push_back({tensors[k].dtype, columns_[0].strides[k]});
  }
  lanes.insert(role_ == Role::kEpilogue ? lanes.begin() : lanes.end(), {kFloat32, 1});
  return lanes;
}

void TileProgram::RunRows(Tensors tensors, std::byte* tile, const Walk::Offsets& at,
                          const Walk::Axis& down, int64_t columns) const {
  ProgramRows rows[kMaxProgramTensors];
  const size_t first = role_ == Role::kEpilogue ? 1 : 0;
  rows[first == 1 ? 0 : tensors.size()] = {tile + at[kTile] * kTileElementBytes,
                                           down.strides[kTile] * kTileElementBytes};
  for (size_t k = 0; k < tensors.size(); ++k) {
    rows[first + k] = {ElementAt(tensors[k], at[k]), down.strides[k] * SizeOf(tensors[k].dtype)};
  }
  const std::span<const ProgramRows> starts(rows, lanes_.size());
  if (down.size > 1 && columns % kBlockElements != 0 && RunJoined(starts, down.size, columns))
    return;
  runner_.Run(starts, down.size, columns, {.prefetch = prefetches_});
}

// The runner is slow at the ragged end of a row, so rows that follow each other are joined. An
// operand that is one row over and over is then read from a copy that repeats it.
bool TileProgram::RunJoined(std::span<const ProgramRows> starts, int64_t rows,
                            int64_t columns) const {
  alignas(kCacheLine) std::byte copies[16 << 10];
  int64_t together = rows, copied_bytes = 0;
  for (size_t t = 0; t < starts.size(); ++t) {
    const int64_t row_bytes = columns * lanes_[t].stride * SizeOf(lanes_[t].dtype);
    if (starts[t].pitch == row_bytes) continue;
    together = kBlockElements / std::gcd(columns, kBlockElements);
    copied_bytes += together * row_bytes;
    const bool pays = 2 * together <= rows && copied_bytes <= std::ssize(copies);
    if (starts[t].pitch != 0 || lanes_[t].stride != 1 || !pays) return false;
  }
  ProgramRows joined[kMaxProgramTensors];
  std::byte* copy = copies;
  for (size_t t = 0; t < starts.size(); ++t) {
    joined[t] = {starts[t].data, starts[t].pitch * together};
    if (starts[t].pitch != 0 || lanes_[t].stride == 0) continue;
    const int64_t row_bytes = columns * SizeOf(lanes_[t].dtype);
    std::memcpy(copy, starts[t].data, row_bytes);
    for (int64_t done = row_bytes; done < together * row_bytes; done *= 2) {
      std::memcpy(copy + done, copy, done);
    }
    joined[t].data = std::exchange(copy, copy + together * row_bytes);
  }
  runner_.Run({joined, starts.size()}, rows / together, together * columns,
              {.prefetch = prefetches_});
  if (rows % together == 0) return true;
  for (size_t t = 0; t < starts.size(); ++t) joined[t].data += rows / together * joined[t].pitch;
  runner_.Run({joined, starts.size()}, 1, rows % together * columns);
  return true;
}

void TileProgram::Run(Tensors tensors, const GemmPart& part, const Matrix& tile) const {
  const int64_t run = columns_[0].size;
  for (int64_t j = 0; j < part.columns;) {
    const int64_t column = part.first_column + j, left = part.columns - j;
    const int64_t length = std::min(left, run - column % run);
    // Where the columns break into many short runs, those serve as the runner's rows.
    const int64_t runs =
        length == run && left > run
            ? std::min(left / run, columns_[1].size - column / run % columns_[1].size)
            : 1;
    const Walk::Offsets start = columns_.OffsetsOf(column);
    rows_.ForEachRun(part.first_row, part.rows, [&](Walk::Offsets at, int64_t i, int64_t rows) {
      at = Advanced(at, start, 1);
      at[kTile] = i * tile.row_stride + j;
      Walk::Axis many = {rows, rows_[0].strides};
      many.strides[kTile] = tile.row_stride;
      if (runs == 1) return RunRows(tensors, tile.data, at, many, length);
      Walk::Axis few = {runs, columns_[1].strides};
      few.strides[kTile] = run;
      if (runs > rows) std::swap(few, many);
      for (int64_t k = 0; k < few.size; ++k) {
        RunRows(tensors, tile.data, Advanced(at, few.strides, k), many, length);
      }
    });
    j += runs * length;
  }
}

void TileProgram::Run(Tensors tensors, std::span<const Interval> box, std::byte* tile,
                      std::span<const int64_t> tile_strides) const {
  Walk all, lines;
  Walk::Offsets start{}, along = columns_[0].strides;
  along[kTile] = 1;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    Walk::Offsets strides = axes_[axis].strides;
    start = Advanced(start, strides, box[axis].first);
    strides[kTile] = tile_strides[axis];
    all.Add(box[axis].count, strides);
  }
  all.SortBy(kTile);
  all.Merge();
  const bool wide = all[0].strides == along;  // Unless the box has one column.
  for (int k = wide ? 1 : 0; k < all.rank(); ++k) lines.Add(all[k].size, all[k].strides);
  lines.Merge();
  lines.ForEachRun(0, lines.size(), [&](const Walk::Offsets& at, int64_t /*done*/, int64_t rows) {
    RunRows(tensors, tile, Advanced(start, at, 1), {rows, lines[0].strides},
            wide ? all[0].size : 1);
  });
}

std::byte* TileProgram::OutputForSums(Tensors tensors) const {
  const TensorView& output = tensors[first_output_];
  const bool fits = output.dtype == kFloat32 && columns_[0].strides[first_output_] == 1;
  const bool apart = std::ranges::count(tensors, output.data(), &TensorView::data) == 1;
  return fits && apart ? output.data() : nullptr;
}

Matrix TileProgram::From(Tensors tensors, size_t k, int64_t row, int64_t column) const {
  return {ElementAt(tensors[k], rows_.OffsetsOf(row)[k] + columns_.OffsetsOf(column)[k]),
          tensors[k].dtype, rows_[0].strides[k], columns_[0].strides[k]};
}

}  // namespace opsnn::cpu
