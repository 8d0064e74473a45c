#include "backend/cpu/rows/tile.h"

#include <utility>

#include "core/shape.h"

namespace opsnn::rows {
namespace {

RowShape ShapeOf(const Layout& layout, const Request& request) {
  RowShape shape{
      .neighbours = layout.rows[0].size,
      .row_runs = 1,
      .length = layout.line().size,
      .lines = layout.stack().size,
      .stacks = 1,
      .group = request.group,
      .input_bytes = int64_t{SizeOf(layout.storage)} * std::popcount(layout.given & MaskOf(kX, kY)),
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

// Hardware prefetchers stop at the end of a page or a line, and lose track between passes.
void AimPrefetches(const Tiling& tiling, TileView::Operand& operand) {
  constexpr int64_t kNearBytes = 2048;
  const CpuRowPlan& plan = tiling.plan;
  operand.near = kNearBytes;
  if (plan.lines.size > 1) {
    const int64_t run = plan.rows.size * plan.length.size * SizeOf(tiling.layout.storage);
    operand.near = operand.line_pitch * std::min(CeilDiv(kNearBytes, run), plan.lines.size);
  }
  if (plan.pieces == 1) {
    operand.far = plan.rows.size * operand.row_pitch;
  } else {
    operand.far =
        plan.length.count > 1 ? plan.length.size * SizeOf(tiling.layout.storage) : operand.near;
  }
  operand.while_writing = plan.pieces == 1 ? operand.far : operand.near;
}

// Prefetching costs a tenth on operands that are in cache, and a third on rows of one vector.
bool WaitsForMemory(const Tiling& tiling, const Request& request) {
  constexpr int64_t kCachedBytes = 8 << 20, kOneVector = 16;
  const Layout& layout = tiling.layout;
  const int64_t element_bytes =
      int64_t{SizeOf(layout.storage)} * std::popcount(layout.given & kFullSize);
  return request.tensors[kX]->size >= kCachedBytes / element_bytes &&
         layout.elements.size() > kOneVector;
}

}  // namespace

Tiling::Tiling(const Request& request, const Settings& settings, int threads)
    : layout(request), plan(PlanCpuRows(ShapeOf(layout, request), threads)) {
  const TensorView* out = request.tensors[kOut];
  streams = out != nullptr && (layout.staged & kOutputs) == 0 &&
            cpu::StreamsOut(settings, out->size * SizeOf(out->dtype));
  PlaceBuffers(request);
}

Tiling::Tiling(const Request& request)
    : layout(request),
      plan{.rows = {layout.rows.size(), 1},
           .lines = {layout.stack().size, 1},
           .length = {layout.line().size, 1},
           .blocks = 1,
           .pieces = 1},
      streams(false) {
  PlaceBuffers(request);
}

void Tiling::PlaceBuffers(const Request& request) {
  buffered = layout.staged;
  // A pass may sum both gradients when one is wanted.
  if ((layout.given & kGradients) != 0) buffered |= kGradients;
  // Where the output can hold them, that is where elements are kept.
  if (request.keeps && plan.pieces == 1 && (streams || layout.DTypeOf(kKeep) != layout.storage)) {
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
      mover_(settings),
      fence_(cpu::CopyLoopsFor(settings.isa).fence),
      loops_(cpu::RowLoopsFor(settings.isa)(tiling.layout.storage, tiling.layout.across,
                                            tiling.plan.length.size)),
      buffers_(buffers) {
  const Layout& layout = tiling.layout;
  const bool prefetches = settings.enabled(Switch::kPrefetch);
  block_.length = layout.elements.size();
  block_.in_double = layout.storage == kFloat64;
  for (const int role : ParamsIn(layout.given & ~tiling.buffered)) {
    const int size = SizeOf(layout.DTypeOf(role));
    TileView::Operand& operand = view_.operands[role];
    operand = {nullptr, layout.rows[0].strides[role] * size, layout.stack().strides[role] * size};
    if ((MaskOf(role) & kInputs) != 0 && prefetches) AimPrefetches(tiling, operand);
  }
  // An output that is an input is in cache already.
  const auto is_input = [&](const TensorView* out) {
    const auto is = [&](const TensorView* in) {
      return in != nullptr && in->data() == out->data();
    };
    return out != nullptr && (is(request.tensors[kX]) || is(request.tensors[kY]));
  };
  view_.streams =
      tiling.streams && !is_input(request.tensors[kOut]) && !is_input(request.tensors[kSecondOut]);
  const bool writes_next = request.tensors[kOut] != nullptr && tiling.plan.pieces == 1;
  view_.prefetches = prefetches && WaitsForMemory(tiling, request);
  view_.fetched = prefetches && writes_next && !view_.streams ? kOut : kX;
}

Tile::~Tile() {
  if (view_.streams) fence_();
}

void Tile::MoveToBlock(int64_t block) {
  const RowAxes& rows = tiling_.layout.rows;
  const Chunks& chunks = tiling_.plan.rows;
  block_.number = block;
  block_.scales = nullptr;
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

TileView Tile::ViewOfRows(int64_t first, int64_t end) const {
  TileView view = view_;
  view.rows = end - first;
  for (const int role : ParamsIn(tiling_.layout.given & kFullSize)) {
    view.operands[role].data += first * view.operands[role].row_pitch;
  }
  return view;
}

template <class Copy>
void Tile::ForEachSheet(int role, DType dtype, const Copy& copy) const {
  const Layout& layout = tiling_.layout;
  const int64_t row_stride = layout.rows[0].strides[role],
                line_stride = layout.stack().strides[role];
  const cpu::Target tensor{tile_starts_[role], request_.tensors[role]->dtype,
                           layout.line().strides[role], row_stride};
  if (layout.across) {
    return copy({tensor.data, tensor.dtype, row_stride, line_stride}, 0, view_.rows, view_.lines,
                view_.rows);
  }
  int64_t rows = (MaskOf(role) & kColumns) != 0 ? 1 : view_.rows, length = view_.length;
  if (view_.lines == 1 && row_stride == length * tensor.stride) length *= std::exchange(rows, 1);
  for (int64_t line = 0; line < view_.lines; ++line) {
    cpu::Target sheet = tensor;
    sheet.data += line * line_stride * SizeOf(tensor.dtype);
    copy(sheet, line * length * SizeOf(dtype), piece_size(), rows, length);
  }
}

void Tile::StageIn(RoleMask roles) {
  for (const int role : ParamsIn(roles & ~current_)) {
    const DType dtype = tiling_.layout.DTypeOf(role);
    ForEachSheet(role, dtype,
                 [&](cpu::Target from, int64_t at, int64_t pitch, int64_t rows, int64_t columns) {
                   mover_.Copy({from.data, from.dtype, from.stride, from.pitch},
                               {buffer(role) + at, dtype, 1, pitch}, rows, columns);
                 });
  }
  current_ |= roles;
}

void Tile::StageOut(RoleMask roles) const {
  for (const int role : ParamsIn(roles)) Scatter(role, buffer(role), tiling_.layout.storage);
}

void Tile::Scatter(int role, const std::byte* packed, DType dtype) const {
  ForEachSheet(role, dtype,
               [&](cpu::Target to, int64_t at, int64_t pitch, int64_t rows, int64_t columns) {
                 mover_.Copy({packed + at, dtype, 1, pitch}, to, rows, columns);
               });
}

}  // namespace opsnn::rows
