// Products of quantized weights with rows that are quantized as they come.
#include "tiling/integer_product.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "backend/cpu/convert.h"
#include "backend/cpu/products/gemm_loops.h"
#include "backend/cpu/products/integer_product_loops.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/products/merged.h"
#include "backend/cpu/products/task.h"
#include "backend/cpu/programs/tile_program.h"
#include "engine/fused.h"
#include "engine/quantized_product.h"

namespace opsnn::cpu {
namespace {

constexpr GemmTile kTile{kStripRows, kPanelColumns, 1};

#if defined(__x86_64__)
// Asked once, because a virtual machine traps cpuid. Older compilers have no name for the feature.
const bool kHasAvxVnni = [] {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax >> 4 & 1U) != 0;
}();
#endif

bool ProcessorHasDot([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  return isa == Isa::kAvx512 ? __builtin_cpu_supports("avx512vnni") != 0 : kHasAvxVnni;
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

const IntegerKernel& KernelFor(int bits, const Settings& settings) {
  const IntegerProductLoops& loops = IntegerProductLoopsFor(settings.isa);
  const bool dot = settings.enabled(Switch::kIntegerDot) && ProcessorHasDot(settings.isa);
  const IntegerKernels& kernels = dot ? loops.dot : loops.plain;
  return bits == 8 ? kernels.int8 : kernels.int4;
}

int64_t WholeLines(int64_t bytes) { return RoundUp(bytes, kCacheLine); }

// One product of a batch.
struct Operands {
  Matrix left, factors;
  IntegerColumns right;
  GemmStore store;
  int64_t first_row = 0;  // Among the rows of the whole batch.
};

class IntegerTask : public ProductTask {
 public:
  double Flops(const Call& /*call*/) const final { return size_.Flops() * count_; }

 protected:
  IntegerTask(const Call& call, const Settings& settings, int64_t count, const GemmSize& size,
              int bits)
      : ProductTask(call, settings),
        count_(count),
        size_(size),
        groups_(CeilDiv(size.depth, kGroupDepth)),
        kernel_(KernelFor(bits, settings)),
        grid_(PlanIntegerGrid(count, size, kTile, team_)),
        blocking_(PlanIntegerBlocks(grid_.Cell(0), kTile, groups_ * kernel_.group_bytes)),
        left_bytes_(WholeLines(blocking_.rows * groups_ * kernel_.group_bytes)),
        pitch_(blocking_.columns + kPanelColumns),
        factor_bytes_(groups_ * kGroupDepth * kWordBytes),
        own_bytes_(left_bytes_ + factor_bytes_ +
                   (blocking_.rows * pitch_ + kPanelColumns) * kWordBytes) {
    Share(grid_, own_bytes_);
    if (call.op->program == nullptr) return;
    const TileProgram::Tensors tensors = ProgramTensors(call);
    std::vector<int> rows;
    for (int axis = tensors.front().rank - 2; axis >= 0; --axis) rows.push_back(axis);
    const int columns[] = {tensors.front().rank - 1};
    epilogue_ = std::make_unique<TileProgram>(*call.op->program, TileProgram::Role::kEpilogue,
                                              tensors, rows, columns, settings);
  }

  // `columns_at(first, count)` gives the weights of a block.
  template <class ColumnsAt>
  void RunCell(const Call& call, const Operands& x, const GemmPart& cell, std::byte* room,
               const ColumnsAt& columns_at) const {
    auto* const sums = reinterpret_cast<float*>(room + left_bytes_) + kPanelColumns;
    const int64_t bottom = cell.first_row + cell.rows, end = cell.first_column + cell.columns;
    if (x.right.interleaved && groups_ > 0) ExpectFirstColumns(x.right, cell);
    const float* const factors = WidenFactors(x.factors, room + own_bytes_ - factor_bytes_);
    for (int64_t i = cell.first_row; i < bottom; i += blocking_.rows) {
      const int64_t rows = std::min(blocking_.rows, bottom - i);
      QuantizeRows(x.left.From(i, 0), factors, rows, room);
      for (int64_t j = cell.first_column; j < end; j += blocking_.columns) {
        const int64_t columns = std::min(blocking_.columns, end - j);
        std::fill_n(sums, rows * pitch_, 0.0F);
        if (groups_ > 0) {
          Multiply({rows, columns, groups_, room, columns_at(j, columns), j + columns < end, sums,
                    pitch_});
        }
        Finish(call, x, {i, rows, j, columns}, sums);
      }
    }
  }

  void RunCell(const Call& call, const Operands& x, const GemmPart& cell, std::byte* room) const {
    RunCell(call, x, cell, room, [&](int64_t first, int64_t) { return x.right.From(first); });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description = DescribeGrid(count_, size_);
    description.plan.Add("blockRows", blocking_.rows).Add("blockColumns", blocking_.columns);
    description.notes.push_back(
        Concat("the rows are quantized to int8, and multiplied with ", kernel_.instruction));
    if (epilogue_ != nullptr) description.notes.emplace_back(epilogue_->note());
    return description;
  }

  const int64_t count_;
  const GemmSize size_;
  const int64_t groups_;
  const IntegerKernel& kernel_;
  const GemmGrid grid_;
  const IntegerBlocking blocking_;
  // The scratch memory holds the quantized rows, the sums with a panel's room before each row, and
  // the factors.
  const int64_t left_bytes_, pitch_, factor_bytes_, own_bytes_;

 private:
  // They arrive while the rows are quantized.
  void ExpectFirstColumns(const IntegerColumns& right, const GemmPart& cell) const {
    const auto expect = [](const std::byte* from, int64_t bytes) {
      for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(from + at);
    };
    const int64_t columns = std::min(cell.columns, blocking_.columns);
    for (int64_t j = 0; j < columns; j += StreamColumns(columns)) {
      const IntegerColumns stream = right.From(cell.first_column + j);
      expect(stream.scales, std::min(kPanelColumns * right.scale_bytes, kStreamBytesAhead));
      expect(stream.codes, std::min(kPanelColumns * right.code_bytes, 4 * kStreamBytesAhead));
    }
  }

  const float* WidenFactors(const Matrix& factors, std::byte* to) const {
    if (factors.data == nullptr) return nullptr;
    Convert(LoopsFor(settings_.isa), {factors.data, factors.dtype, factors.column_stride},
            {to, kFloat32}, size_.depth);
    auto* const wide = reinterpret_cast<float*>(to);
    std::fill(wide + size_.depth, wide + groups_ * kGroupDepth, 0.0F);
    return wide;
  }

  // Where columns are not padded, a last panel that is not whole starts further back.
  void Multiply(IntegerBlock block) const {
    const int64_t rest = block.right.interleaved ? 0 : block.columns % kPanelColumns;
    block.columns -= rest;
    if (block.columns > 0) kernel_.multiply(block);
    if (rest == 0) return;
    const int64_t first = block.columns + rest - kPanelColumns;
    block.right = block.right.From(first);
    block.sums += first;
    block.columns = kPanelColumns;
    for (int64_t i = 0; i < block.rows; ++i)
      std::fill_n(block.sums + i * pitch_, kPanelColumns, 0.0F);
    kernel_.multiply(block);
  }

  void QuantizeRows(const Matrix& left, const float* factors, int64_t rows, std::byte* to) const {
    for (int64_t top = 0; top < rows; top += kStripRows) {
      const int64_t height = std::min<int64_t>(kStripRows, rows - top);
      for (int64_t i = 0; i < height; ++i) {
        QuantizeRow(left.From(top + i, 0), factors, to + (top * groups_ + i) * kernel_.group_bytes,
                    height * kernel_.group_bytes);
      }
    }
  }

  void QuantizeRow(const Matrix& row, const float* factors, std::byte* to, int64_t pitch) const {
    int64_t done = 0;
    if (row.dtype == kFloat32 && row.column_stride == 1) {
      kernel_.quantize(row.data, factors, size_.depth / kGroupDepth, to, pitch);
      done = size_.depth / kGroupDepth * kGroupDepth;
    }
    constexpr int64_t kStretch = 64 * kGroupDepth;
    alignas(kCacheLine) float wide[kStretch];
    auto* const bytes = reinterpret_cast<std::byte*>(wide);
    for (; done < size_.depth; done += kStretch) {
      const int64_t count = std::min(kStretch, size_.depth - done);
      Convert(LoopsFor(settings_.isa), {row.From(0, done).data, row.dtype, row.column_stride},
              {bytes, kFloat32}, count);
      std::fill(wide + count, wide + RoundUp(count, kGroupDepth), 0.0F);
      kernel_.quantize(bytes, factors != nullptr ? factors + done : nullptr,
                       CeilDiv(count, kGroupDepth), to + done / kGroupDepth * pitch, pitch);
    }
  }

  void Finish(const Call& call, const Operands& x, GemmPart block, float* sums) const {
    const auto store = GemmLoopsFor(settings_.isa).store;
    const GemmStore to = x.store.From(block.first_row, block.first_column);
    if (epilogue_ == nullptr) return store(sums, pitch_, block.rows, block.columns, to);
    const Matrix tile{reinterpret_cast<std::byte*>(sums), kFloat32, pitch_, 1};
    if (to.addend.data != nullptr)
      store(sums, pitch_, block.rows, block.columns, {tile, to.addend});
    block.first_row += x.first_row;
    epilogue_->Run(ProgramTensors(call), block, tile);
  }

  std::unique_ptr<const TileProgram> epilogue_;
};

class InterleavedTask final : public IntegerTask, public TeamProduct {
 public:
  InterleavedTask(const Call& call, const Settings& settings, const IntegerProductProblem& problem)
      : IntegerTask(call, settings, problem.count(), problem.size, problem.right.bits()),
        code_bytes_(groups_ * problem.right.bits() * kCodeWordBytes),
        scale_bytes_(groups_ * SizeOf(problem.right.scales->dtype)),
        gathers_(!problem.right.codes->row_major || !problem.right.scales->row_major) {
    const int64_t gathered = gathers_ ? blocking_.columns * (code_bytes_ + scale_bytes_) : 0;
    layout_ = {{grid_, blocking_.rows, size_.columns}, own_bytes_ + WholeLines(gathered)};
    Share(grid_, layout_.scratch_bytes);
  }

  const Layout& layout() const override { return layout_; }
  double FlopsOf(const Call& call) const override { return Flops(call); }

 private:
  // Makes some panels of codes or scales contiguous.
  void Gather(const TensorView& view, int64_t first_column, int64_t columns, std::byte* to) const {
    Axes<1> axes;
    for (int k = view.rank - 1; k >= 0; --k) axes.Add(view.dims[k], {view.strides[k]});
    axes.Merge();
    const int64_t each = view.size / view.dims[0];
    axes.ForEachRun(first_column / kPanelColumns * each, CeilDiv(columns, kPanelColumns) * each,
                    [&](const auto& offsets, int64_t done, int64_t count) {
                      Convert(LoopsFor(settings_.isa),
                              {ElementAt(view, offsets[0]), view.dtype, axes[0].strides[0]},
                              {to + done * SizeOf(view.dtype), view.dtype}, count);
                    });
  }

  void RunPart(const Call& call, const IntegerProductProblem& problem, int64_t product,
               const GemmPart& part, std::byte* room) const {
    const TensorView &codes = *problem.right.codes, &scales = *problem.right.scales;
    const auto columns_at = [&](const std::byte* first_code, const std::byte* first_scale) {
      return IntegerColumns{first_code, first_scale, scales.dtype, true, code_bytes_, scale_bytes_};
    };
    const Axes<2>::Offsets at = problem.rows.OffsetsOf(product * size_.rows);
    Operands x{.left = problem.left.Moved(at[0]),
               .factors = problem.factors,
               .store = {problem.out.Moved(at[1]), problem.bias},
               .first_row = product * size_.rows};
    if (!gathers_) {
      x.right = columns_at(DataOf(codes), DataOf(scales));
      return RunCell(call, x, part, room);
    }
    std::byte* const code_room = room + own_bytes_;
    std::byte* const scale_room = code_room + blocking_.columns * code_bytes_;
    RunCell(call, x, part, room, [&](int64_t first, int64_t columns) {
      Gather(codes, first, columns, code_room);
      Gather(scales, first, columns, scale_room);
      return columns_at(code_room, scale_room);
    });
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<IntegerProductProblem>(call);
    ForEachCell(scratch, [&](int64_t product, const GemmPart& cell, std::byte* room) {
      RunPart(call, problem, product, cell, room);
    });
  }

  void RunUnit(const Call& call, const GemmUnits::Unit& unit, const GemmRuns& /*then*/,
               ProductRoom& room) const override {
    RunPart(call, Lower<IntegerProductProblem>(call), unit.product, unit.part, room.scratch);
  }

  Description Describe(const Call& call) const override {
    Description description = IntegerTask::Describe(call);
    if (gathers_) description.notes.emplace_back("the weights are not contiguous, and are copied");
    return description;
  }

  const int64_t code_bytes_, scale_bytes_;  // For each column.
  const bool gathers_;
  Layout layout_;
};

// For weights whose columns lie one after the other, as llama.cpp's do.
class ColumnsTask final : public IntegerTask {
 public:
  ColumnsTask(const Call& call, const Settings& settings, const QuantizedProductProblem& problem)
      : IntegerTask(call, settings, 1, problem.size, BitsOf(problem.right)) {}

 private:
  static int BitsOf(const QuantizedMatrix& w) { return w.dtype == kInt4 ? 4 : 8; }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<QuantizedProductProblem>(call);
    const QuantizedMatrix& w = problem.right;
    const Operands x{
        problem.left,
        {},
        {w.ByteOf(w.first), w.scale.data, w.scale.dtype, false, w.column_stride * BitsOf(w) / 8,
         w.scale.column_stride * SizeOf(w.scale.dtype)},
        {problem.out, problem.bias}};
    ForEachCell(scratch, [&](int64_t /*product*/, const GemmPart& cell, std::byte* room) {
      RunCell(call, x, cell, room);
    });
  }
};

}  // namespace

std::shared_ptr<Task> PlanIntegerProduct(const Call& call, const Settings& settings,
                                         Device& /*device*/) {
  return std::make_shared<InterleavedTask>(call, settings, Lower<IntegerProductProblem>(call));
}

std::shared_ptr<TeamProduct> PlanIntegerMember(const Call& call, const Settings& settings) {
  return std::make_shared<InterleavedTask>(call, settings, Lower<IntegerProductProblem>(call));
}

std::string WhyNotIntegerColumns(const Call& call, const Settings& settings) {
  if (!settings.quantize_activations) return "not asked for";
  const auto problem = Lower<QuantizedProductProblem>(call);
  const QuantizedMatrix& w = problem.right;
  if (problem.size.columns < kPanelColumns) return "under 16 columns";
  if (problem.batch.size() > 1 || problem.out.dtype == kInt8) return "a batch, or codes as results";
  const bool suits = problem.HasWholeColumnsOf(kGroupDepth) && !w.has_offset &&
                     w.group == kGroupDepth &&
                     (w.scale.row_stride == 1 || problem.size.depth == kGroupDepth);
  return suits ? "" : "needs codes and scales contiguous along K, groups of 32, and no offset";
}

std::shared_ptr<Task> PlanIntegerColumns(const Call& call, const Settings& settings,
                                         Device& /*device*/) {
  return std::make_shared<ColumnsTask>(call, settings, Lower<QuantizedProductProblem>(call));
}

}  // namespace opsnn::cpu
