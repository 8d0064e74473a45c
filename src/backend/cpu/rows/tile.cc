#include "backend/cpu/rows/tile.h"

#include <utility>

#include "backend/cpu/convert.h"
#include "core/shape.h"

namespace opsnn::rows {
namespace {

RowShape ShapeOf(const Layout& layout, const Request& request) {
  RowShape shape{.neighbours = layout.rows[0].size,
                 .row_runs = 1,
                 .length = layout.line().size,
                 .lines = layout.stack().size,
                 .stacks = 1,
                 .group = request.group,
                 .across = layout.across,
                 .staged = (layout.staged & kFullSize) != 0,
                 .keeps = request.keeps,
                 .column_sums = (layout.given & kGradients) != 0};
  for (int k = 1; k < layout.rows.rank(); ++k) shape.row_runs *= layout.rows[k].size;
  for (int k = layout.across ? 1 : 2; k < layout.elements.rank(); ++k) {
    shape.stacks *= layout.elements[k].size;
  }
  return shape;
}

// Splits a number into its place among `count` and what is left, without dividing where it can.
int64_t TakePlace(int64_t& number, int64_t count) {
  const int64_t rest = count == 1 ? number : number < count ? 0 : number / count;
  return std::exchange(number, rest) - rest * count;
}

}  // namespace

Tiling::Tiling(const Request& request, int threads)
    : layout(request),
      plan(PlanCpuRows(ShapeOf(layout, request), threads)),
      buffered(layout.staged) {
  // A pass may sum both gradients when one is wanted.
  if ((layout.given & kGradients) != 0) buffered |= kGradients;
  // Where the output can hold them, that is where elements are kept.
  if (request.keeps && plan.pieces == 1 && layout.DTypeOf(kKeep) != layout.storage) {
    buffered |= MaskOf(kKeep);
  }
  for (const int role : ParamsIn(buffered)) {
    const int64_t count = piece_size() * ((MaskOf(role) & kColumns) != 0 ? 1 : plan.rows.size);
    buffers[role] = buffer_bytes;
    buffer_bytes += RoundUp(count * SizeOf(layout.DTypeOf(role)), cpu::kCacheLine);
  }
}

Tile::Tile(const Tiling& tiling, const Request& request, const Settings& settings,
           std::byte* buffers)
    : tiling_(tiling),
      request_(request),
      conversions_(cpu::LoopsFor(settings.isa)),
      loops_(cpu::RowLoopsFor(settings.isa)(tiling.layout.storage, tiling.layout.across)),
      buffers_(buffers) {
  const Layout& layout = tiling.layout;
  block_.length = layout.elements.size();
  block_.in_double = layout.storage == kFloat64;
  for (const int role : ParamsIn(layout.given & ~tiling.buffered)) {
    const int size = SizeOf(layout.DTypeOf(role));
    TileView::Operand& operand = view_.operands[role];
    operand = {nullptr, layout.rows[0].strides[role] * size, layout.stack().strides[role] * size};
    if ((MaskOf(role) & kInputs) != 0 && settings.enabled(Switch::kPrefetch)) {
      operand.ahead = tiling.plan.pieces == 1 ? tiling.plan.rows.size * operand.row_pitch : 2048;
    }
  }
}

void Tile::MoveToBlock(int64_t block) {
  const RowAxes& rows = tiling_.layout.rows;
  const Chunks& chunks = tiling_.plan.rows;
  block_.number = block;
  const int64_t first = TakePlace(block, chunks.count) * chunks.size;
  const int64_t count = std::min(chunks.size, rows[0].size - first);
  const RowAxes::Offsets offsets = rows.OffsetsOf(block * rows[0].size + first);
  view_.rows = block_.count = count;
  block_.rows = {offsets[kRowNumber], rows[0].strides[kRowNumber], count};
  block_.channels = {offsets[kChannel], rows[0].strides[kChannel], count};
  for (const int role : ParamsIn(tiling_.layout.given)) {
    const TensorView& tensor = *request_.tensors[role];
    block_starts_[role] = tensor.data() + offsets[role] * SizeOf(tensor.dtype);
  }
  current_ &= kColumns;
}

void Tile::MoveToPiece(int64_t piece) {
  const Layout& layout = tiling_.layout;
  const CpuRowPlan& plan = tiling_.plan;
  if (piece != std::exchange(piece_, piece)) current_ = 0;

  const int64_t start = TakePlace(piece, plan.length.count) * plan.length.size;
  const int64_t line = TakePlace(piece, plan.lines.count) * plan.lines.size;
  view_.length = std::min(plan.length.size, layout.line().size - start);
  view_.lines = std::min(plan.lines.size, layout.stack().size - line);
  const int64_t first = (piece * layout.stack().size + line) * layout.line().size + start;
  const RowAxes::Offsets offsets =
      first > 0 ? layout.elements.OffsetsOf(first) : RowAxes::Offsets{};
  for (const int role : ParamsIn(layout.given)) {
    view_.operands[role].data = tile_starts_[role] =
        block_starts_[role] + offsets[role] * SizeOf(request_.tensors[role]->dtype);
  }

  for (const int role : ParamsIn(tiling_.buffered)) {
    const int64_t size = SizeOf(layout.DTypeOf(role));
    const int64_t row_size = (MaskOf(role) & kColumns) != 0 ? 0 : piece_size() * size;
    view_.operands[role] = {buffer(role), layout.across ? size : row_size,
                            (layout.across ? view_.rows : view_.length) * size};
  }
  if (request_.keeps && (tiling_.buffered & MaskOf(kKeep)) == 0) {
    view_.operands[kKeep] = view_.operands[kOut];
  }
}

template <class Copy>
void Tile::ForEachRun(int role, const Copy& copy) const {
  const Layout& layout = tiling_.layout;
  const DType dtype = request_.tensors[role]->dtype;
  const int64_t row_stride = layout.rows[0].strides[role];
  const int64_t stride = layout.across ? row_stride : layout.line().strides[role];
  int64_t length = layout.across ? view_.rows : view_.length;
  int64_t rows = layout.across || (MaskOf(role) & kColumns) != 0 ? 1 : view_.rows;
  if (view_.lines == 1 && row_stride == length * stride) length *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t line = 0; line < view_.lines; ++line) {
      const int64_t offset = row * row_stride + line * layout.stack().strides[role];
      copy(cpu::Run<std::byte>{tile_starts_[role] + offset * SizeOf(dtype), dtype, stride},
           (row * view_.lines + line) * length, length);
    }
  }
}

void Tile::StageIn(RoleMask roles) {
  for (const int role : ParamsIn(roles & ~current_)) {
    const DType dtype = tiling_.layout.DTypeOf(role);
    ForEachRun(role, [&](cpu::Run<std::byte> run, int64_t done, int64_t count) {
      cpu::Convert(conversions_, {run.data, run.dtype, run.stride},
                   {buffer(role) + done * SizeOf(dtype), dtype}, count);
    });
  }
  current_ |= roles;
}

void Tile::StageOut(RoleMask roles) const {
  for (const int role : ParamsIn(roles)) Scatter(role, buffer(role), tiling_.layout.storage);
}

void Tile::Scatter(int role, const std::byte* packed, DType dtype) const {
  ForEachRun(role, [&](cpu::Run<std::byte> run, int64_t done, int64_t count) {
    cpu::Convert(conversions_, {packed + done * SizeOf(dtype), dtype}, run, count);
  });
}

}  // namespace opsnn::rows
