#include "backend/sim/rows/program_method.h"

#include <cstring>

namespace opsnn::sim {

// A tile in the unified buffer, as the programs' passes take it.
class ProgramMethod::Piece {
 public:
  Piece(ProgramMethod& method, const RowTile& local, const rows::Block& block)
      : request_(RequestOn(method, local)),
        tiling_(request_),
        tile_(tiling_, request_, method.settings_,
              RoomFor(method.staged_, tiling_.buffer_bytes / 8)) {
    tile_.MoveToBlock(0);
    tile_.MoveToPiece(0);
    tile_.StandFor(block);
  }

  rows::Tile& tile() { return tile_; }
  const TensorView* view(int role) const { return request_.tensors[role]; }
  DType DTypeOf(int role) const { return tiling_.layout.DTypeOf(role); }

 private:
  rows::Request RequestOn(const ProgramMethod& method, const RowTile& local) {
    rows::Request request{.axes = 1U << 1};
    for (int role = 0; role < rows::kTensorRoles; ++role) {
      const int k = method.operands_[role];
      request.tensors[role] = k >= 0 ? &views_[role] : method.request_.tensors[role];
      if (k < 0) continue;
      // What the step does not use is never touched, but has its say in the loops' dtype.
      auto [data, dtype] = local.operands[k];
      if (data == nullptr) data = local.operands[0].data;
      views_[role] = (rows::MaskOf(role) & rows::kColumns) != 0
                         ? DenseView(dtype, Shape{local.length}, data)
                         : local.Matrix(dtype, data);
    }
    return request;
  }

  TensorView views_[rows::kTensorRoles];
  rows::Request request_;
  rows::Tiling tiling_;
  rows::Tile tile_;
};

ProgramMethod::ProgramMethod(RowWork& work, const rows::Program& program, RowFlops flops)
    : settings_(work.settings), request_(program.request), scales_(program.fields) {
  const TensorView& x = *request_.tensors[rows::kX];
  RowJob& job = work.Begin("whole rows", x, request_.axes);
  std::ranges::fill(operands_, -1);
  if (x.size == 0) job.rows = job.length = 0;
  length_ = job.length;
  if (x.size == 0) return;

  job.group = request_.group;
  job.fields = program.fields + 1;
  job.gathers = program.summary_fields > 0;
  job.flops = flops;
  if (!job.gathers) job.flops.gather = 0;
  for (int role = 0; role < rows::kTensorRoles; ++role) {
    const TensorView* view = request_.tensors[role];
    if (view == nullptr || view == rows::OrOnes(nullptr) || view == rows::OrZeros(nullptr))
      continue;
    const rows::RoleMask mask = rows::MaskOf(role);
    const bool is_full = (mask & rows::kFullSize) != 0;
    operands_[role] = work.Add(is_full ? RowOperand::kElements : RowOperand::kColumns, view,
                               (mask & rows::kInputs) != 0 ? RowWork::kRead : RowWork::kWritten);
    if ((mask & rows::kGradients) != 0) job.operands.back().dtype = kFloat64;
    in_double_ |= is_full && view->dtype == kFloat64;
  }
}

const TensorView* ProgramMethod::ViewOf(const RowWork& work, int operand) {
  if (operand < 0) return nullptr;
  const RowJob& job = work.jobs.back();
  const RowOperand& own = job.operands[operand];
  // As a column, what was picked for a row stands for any of its classes.
  const Shape shape = own.kind == RowOperand::kScalar ? Shape{1}
                      : own.kind == RowOperand::kRows ? Shape{job.rows}
                                                      : Shape{job.rows, 1};
  return &followers_.emplace_back(Follower{operand, own.rows_each, DenseView(own.dtype, shape)})
              .view;
}

void ProgramMethod::Replace(RowWork& work, const TensorView*& view, RowWork::Use use,
                            int64_t rows_each) {
  if (length_ == 0) {
    if (use != RowWork::kWritten || (view != nullptr && view->size == 0)) view = nullptr;
    if (view != nullptr) work.job().rows = view->size;
    rows_each = 1;
  }
  view = ViewOf(work, work.Add(RowOperand::kRows, view, use, rows_each));
}

std::shared_ptr<rows::Program> ProgramMethod::ProgramOn(const RowTile& tile) {
  for (Follower& follower : followers_) {
    follower.view.base = tile.operands[follower.operand].data;
    follower.view.size = tile.rows / follower.rows_each;
  }
  return make_();
}

rows::Block ProgramMethod::BlockOf(const RowTile& tile, bool is_settled) const {
  const rows::Series rows{0, 1, tile.rows};
  const double* const scales = tile.Field(scales_);
  const bool is_scaled = is_settled && std::any_of(scales, scales + tile.rows,
                                                   [](double scale) { return scale != 0; });
  return {0, tile.rows, length_, rows, rows, in_double_, is_scaled ? scales : nullptr};
}

void ProgramMethod::Summarise(const RowTile& tile, const rows::Block& block, int64_t before) {
  const auto program = ProgramOn(tile);
  const rows::Fields row{tile.fields, tile.pitch}, next{tile.spare, tile.pitch};
  program->Summarise(Piece(*this, tile, block).tile(), before == 0 ? row : next);
  const auto size = static_cast<double>(before + tile.length);
  if (before > 0) program->Merge(block, row, next, static_cast<double>(tile.length) / size, size);
}

void ProgramMethod::Gather(const RowTile& tile, int64_t before) {
  Summarise(tile, BlockOf(tile, false), before);
}

void ProgramMethod::Merge(const RowTile& tile, int64_t before, int64_t added) {
  const auto size = static_cast<double>(before + added);
  ProgramOn(tile)->Merge(BlockOf(tile, false), {tile.fields, tile.pitch}, {tile.spare, tile.pitch},
                         static_cast<double>(added) / size, size);
}

void ProgramMethod::Settle(const RowTile& tile, const Reread& reread) {
  if (length_ == 0) return;
  const auto program = ProgramOn(tile);
  program->BeginWith(label_weight >= 0 ? tile.Get(label_weight) : 1,
                     class_weight >= 0 ? tile.Get(class_weight) : static_cast<double>(length_));
  const rows::Fields fields{tile.fields, tile.pitch};
  double* const scales = fields[scales_];
  std::fill_n(scales, tile.rows, 0);
  rows::Block block = BlockOf(tile, false);
  if (program->Settle(block, fields)) return;

  for (int64_t r = 0; r < tile.rows; ++r) scales[r] = program->ScaleFor(block, fields, r);
  block.scales = scales;
  if (program->summary_fields > 0) {
    reread({0, tile.rows, 0, length_},
           [&](const RowTile& piece) { Summarise(piece, block, piece.first); });
  }
  program->Settle(block, fields);
}

void ProgramMethod::WritePiece(const RowTile& tile) {
  const auto program = ProgramOn(tile);
  const rows::Block block = BlockOf(tile, true);
  const rows::Fields fields{tile.fields, tile.pitch};
  Piece piece(*this, tile, block);
  const DType summed = piece.DTypeOf(rows::kWeightGradient);
  const bool sums_columns =
      operands_[rows::kWeightGradient] >= 0 || operands_[rows::kBiasGradient] >= 0;
  for (const int role : ParamsIn(sums_columns ? rows::kGradients : 0)) {
    std::memset(piece.tile().buffer(role), 0, tile.length * SizeOf(summed));
  }
  program->WritePiece(piece.tile(), fields);
  if (piece.view(rows::kOut) != nullptr)
    program->MendPiece(block, fields, *piece.view(rows::kOut), tile.first);

  for (const int role : ParamsIn(rows::kGradients)) {
    const int k = operands_[role];
    for (int64_t i = 0; k >= 0 && i < tile.length; ++i) {
      const double sum = rows::LoadNumber(summed, piece.tile().buffer(role) + i * SizeOf(summed));
      tile.Set(k, i, tile.has_sums ? tile.Get(k, i) + sum : sum);
    }
  }
}

void ProgramMethod::WriteRows(const RowTile& tile) {
  const auto program = ProgramOn(tile);
  if (length_ == 0) return program->WriteForNothing();
  program->shared = reinterpret_cast<double*>(RoomFor(staged_, 2 * tile.rows));
  program->WriteRows(BlockOf(tile, true), {tile.fields, tile.pitch});
  for (int k = 0; k < 2; ++k) {
    for (int64_t r = 0; shared[k] >= 0 && r < tile.rows; ++r)
      tile.Set(shared[k], r, program->shared[2 * r + k]);
  }
}

}  // namespace opsnn::sim
