#include "backend/cpu/programs/tile_program.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kTileElementBytes = sizeof(float);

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
                         std::span<const int> row_axes, std::span<const int> column_axes, Isa isa)
    : role_(role),
      axes_(AxesOf<Walk::Axis>(tensors)),
      rows_(WalkAlong(row_axes)),
      columns_(WalkAlong(column_axes)),
      runner_(program, LanesOf(tensors), isa) {}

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
  runner_.Run({rows, tensors.size() + 1}, down.size, columns);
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

Matrix TileProgram::From(Tensors tensors, size_t k, int64_t row, int64_t column) const {
  return {ElementAt(tensors[k], rows_.OffsetsOf(row)[k] + columns_.OffsetsOf(column)[k]),
          tensors[k].dtype, rows_[0].strides[k], columns_[0].strides[k]};
}

}  // namespace opsnn::cpu
