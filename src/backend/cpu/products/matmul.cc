#include "backend/cpu/loops.h"
#include "backend/cpu/products/few_rows.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/products/merged.h"
#include "backend/cpu/products/packed.h"

#include "backend/cpu/products/task.h"
#include "backend/cpu/products/turned.h"
#include "engine/fused.h"
#include "engine/integer_product.h"
#include "engine/product.h"

namespace opsnn::cpu {

namespace {

class FloatTask : public ProductTask {
 public:
  double Flops(const Call& call) const override {
    const auto problem = Lower<ProductProblem>(call);
    return problem.size.Flops() * problem.count();
  }

 protected:
  FloatTask(const Call& call, const Settings& settings, const ProductProblem& problem)
      : ProductTask(call, settings) {
    if (call.op->program == nullptr) return;
    const TileProgram::Tensors tensors = ProgramTensors(call);
    std::vector<int> rows, columns;
    const auto add = [&](std::vector<int>& list, uint32_t axes) {
      for (int axis = tensors.front().rank - 1; axis >= 0; --axis) {
        if ((axes >> axis & 1U) != 0) list.push_back(axis);
      }
    };
    add(columns, problem.column_axes);
    add(rows, problem.row_axes);
    add(rows, ~(problem.row_axes | problem.column_axes));
    program_ = std::make_unique<TileProgram>(*call.op->program, TileProgram::Role::kEpilogue,
                                             tensors, rows, columns, settings);
    const TensorView& output = tensors[call.op->program->input_count - 1];
    const TensorView& result = call.tensor(std::countr_zero(call.op->sorts.written), 0);
    output_is_like_result_ =
        std::equal(result.strides, result.strides + result.rank, output.strides);
  }

  // With an epilogue, `out` has data only if the program's first output can stand in for it.
  ProductProblem ProblemOf(const Call& call) const {
    auto problem = Lower<ProductProblem>(call);
    if (output_is_like_result_)
      problem.first.out.data = program_->OutputForSums(ProgramTensors(call));
    return problem;
  }

  bool has_epilogue() const { return program_ != nullptr; }
  Epilogue EpilogueOf(const Call& call, const ProductProblem& problem, int64_t product) const {
    if (!has_epilogue()) return {};
    return {program_.get(), ProgramTensors(call), product * problem.size.rows};
  }

  static GemmStore StoreOf(const ProductProblem& problem, const ProductOperands& operands) {
    return {operands.out, operands.addend, static_cast<float>(problem.alpha),
            static_cast<float>(problem.beta)};
  }

  Description DescribeProduct(const Call& call, const GemmKernel* kernel = nullptr) const {
    const auto problem = Lower<ProductProblem>(call);
    Description description = DescribeGrid(problem.count(), problem.size);
    if (problem.transposed) description.notes.emplace_back("the transposed product is computed");
    if (kernel != nullptr && kernel->depth_per_word == 2) {
      description.notes.emplace_back("uses the bfloat16 dot product");
    }
    if (has_epilogue()) description.notes.emplace_back(program_->note());
    return description;
  }

 private:
  std::unique_ptr<const TileProgram> program_;
  bool output_is_like_result_ = false;
};

const GemmKernel& KernelOf(const ProductProblem& problem, const Settings& settings) {
  return GemmKernelFor(problem.first.left.dtype, problem.first.right.dtype, settings);
}

// A kernel that runs alone or in a merged call.
class TeamTask : public FloatTask, public TeamProduct {
 public:
  const Layout& layout() const final { return layout_; }
  double FlopsOf(const Call& call) const final { return Flops(call); }

 protected:
  TeamTask(const Call& call, const Settings& settings, const ProductProblem& problem)
      : FloatTask(call, settings, problem), alone_(team_) {}

  void Adopt(const Layout& layout) {
    layout_ = layout;
    alone_.Add(*this);
    Share(layout.units.grid(), 0);
    scratch_bytes_ = alone_.scratch_bytes();
  }

  Description DescribeUnits(const Call& call, const GemmKernel& kernel) const {
    Description description = DescribeProduct(call, &kernel);
    description.split = layout_.units.split();
    return description;
  }

 private:
  void Compute(const Call& call, std::byte* scratch) final {
    alone_.Run({&call, 1}, scratch, settings_);
  }

  Layout layout_;
  ProductTeam alone_;
};

class FewRowsTask final : public TeamTask {
 public:
  FewRowsTask(const Call& call, const Settings& settings, const ProductProblem& problem)
      : TeamTask(call, settings, problem),
        product_(problem.size, problem.first.left.dtype, problem.first.right, settings) {
    const GemmGrid grid =
        PlanGemmGrid(problem.count(), problem.size, kFewRows, kSumsStep, 4 * kLeastWork, team_);
    Adopt({{grid, kFewRows, product_.block_columns()}, product_.scratch_bytes()});
  }

 private:
  void RunUnit(const Call& call, const GemmUnits::Unit& unit, const GemmRuns& /*then*/,
               ProductRoom& room) const override {
    const ProductProblem problem = ProblemOf(call);
    const ProductOperands x = problem.At(unit.product);
    product_.Run(unit.part, problem.size.depth, x.left, x.right, StoreOf(problem, x), room.scratch,
                 EpilogueOf(call, problem, unit.product));
  }

  Description Describe(const Call& call) const override {
    Description description = DescribeUnits(call, product_.kernel());
    description.plan.Add("blockColumns", product_.block_columns())
        .Add("blockDepth", product_.block_depth());
    description.notes.push_back(Concat("the matrix is read once, unpacked, by ",
                                       product_.by_columns() ? "columns" : "rows"));
    return description;
  }

  FewRows product_;
};

// Each product is a single block.
class SmallProductsTask final : public FloatTask {
 public:
  static constexpr int64_t kMostElements = 128 * 128;  // Of each operand.

  SmallProductsTask(const Call& call, const Settings& settings, const ProductProblem& problem)
      : FloatTask(call, settings, problem), kernel_(KernelOf(problem, settings)) {
    const GemmSize& size = problem.size;
    left_bytes_ = kernel_.LeftWords(size.rows, size.depth) * kWordBytes;
    right_bytes_ = RoundUp(kernel_.RightWords(size.depth, size.columns) * kWordBytes, kCacheLine);
    // The epilogue takes about as many sums at a time as L1 holds.
    strip_rows_ = RoundUp(CeilDiv(kMostElements / 2, size.columns + 1), 4 * kernel_.tile_rows);
    const int64_t sums = has_epilogue() ? std::min(strip_rows_, size.rows) * size.columns : 0;
    Share(PlanGemmGrid(problem.count(), size, kernel_.tile_rows, kernel_.tile_columns, kLeastWork,
                       team_),
          left_bytes_ + right_bytes_ + RoundUp(sums * kWordBytes, kCacheLine));
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const ProductProblem problem = ProblemOf(call);
    const int64_t depth = problem.size.depth;
    ForEachCell(scratch, [&](int64_t product, const GemmPart& cell, std::byte* room) {
      const ProductOperands x = problem.At(product);
      // Packing aligns the right operand, which pays once enough strips read it.
      const RightMatrix right(kernel_, x.right, cell.rows <= int64_t{8} * kernel_.tile_rows);
      const GemmBlock block = {
          cell.rows,
          cell.columns,
          kernel_.WordsOf(depth),
          LeftMatrix(kernel_, x.left).Block(cell.first_row, cell.rows, 0, depth, room),
          right.Block(0, depth, cell.first_column, cell.columns, room + left_bytes_),
          StoreOf(problem, x).From(cell.first_row, cell.first_column)};
      if (!has_epilogue()) return kernel_.multiply(block);
      const Epilogue epilogue = EpilogueOf(call, problem, product);
      for (int64_t i = 0; i < cell.rows; i += strip_rows_) {
        GemmBlock strip = block;
        strip.rows = std::min(strip_rows_, cell.rows - i);
        strip.left.data += i * block.left.row_stride * kWordBytes;
        strip.store = block.store.From(i, 0);
        if (x.out.data == nullptr)
          strip.store.out = {room + left_bytes_ + right_bytes_, kFloat32, cell.columns, 1};
        epilogue.MultiplyAndRun(kernel_, strip, cell.first_row + i, cell.first_column);
      }
    });
  }

  Description Describe(const Call& call) const override {
    Description description = DescribeProduct(call, &kernel_);
    description.plan.Add("tileRows", kernel_.tile_rows).Add("tileColumns", kernel_.tile_columns);
    return description;
  }

  const GemmKernel& kernel_;
  int64_t left_bytes_, right_bytes_, strip_rows_;
};

class PackedTask final : public TeamTask {
 public:
  PackedTask(const Call& call, const Settings& settings, const ProductProblem& problem)
      : TeamTask(call, settings, problem),
        slab_rows_(SlabRows(KernelOf(problem, settings), problem)),
        gemm_(KernelOf(problem, settings), problem.size, problem.first.out,
              slab_rows_ == 0 && PacksLeft(KernelOf(problem, settings), problem), has_epilogue()),
        packed_param_(PackedParamOf(call)) {
    const GemmKernel& kernel = gemm_.kernel();
    const GemmGrid grid = PlanGemmGrid(problem.count(), problem.size, kRowStep, kernel.tile_columns,
                                       kLeastWork, team_);
    const int64_t band = slab_rows_ > 0 ? slab_rows_ : problem.size.rows;
    // Units of a few rows would each pack the right operand again, unless that was done beforehand.
    const int64_t least_rows = packed_param_ >= 0 && slab_rows_ == 0 ? 8 * kernel.tile_rows : 0;
    Adopt({{grid, band, gemm_.blocking().columns, least_rows},
           gemm_.scratch_bytes(),
           kernel.LeftWords(slab_rows_, problem.size.depth) * kWordBytes});
  }

 private:
  static constexpr int64_t kRowStep = 4;  // The lowest tile that runs at full speed.

  static bool PacksLeft(const GemmKernel& kernel, const ProductProblem& problem) {
    return !LeftMatrix::HasWords(kernel, problem.first.left, problem.size.depth);
  }

  static int64_t SlabRows(const GemmKernel& kernel, const ProductProblem& problem) {
    const GemmTile tile{kernel.tile_rows, kernel.tile_columns, kernel.depth_per_word};
    if (!PacksLeft(kernel, problem)) return 0;
    return RoundUp(PlanLeftSlab(problem.size, tile, BlockingFor(kernel, problem.size)), kRowStep);
  }

  // In pieces, so that the lines that a transposition fills stay in the cache until they are full.
  Matrix InSlab(const Matrix& left, int64_t rows, int64_t depth, Slab& slab) const {
    constexpr int64_t kPieceRows = 64;
    const Matrix packed{slab.data(), kFloat32, GemmKernel::LeftPitch(depth), 1};
    if (!slab.Claim(left, rows, depth, Slab::Form::kRows)) return packed;
    for (int64_t i = 0; i < rows; i += kPieceRows) {
      gemm_.kernel().pack_left(left.From(i, 0), std::min(kPieceRows, rows - i), depth,
                               packed.From(i, 0).data);
    }
    return packed;
  }

  template <class Use>
  auto WithRight(const Call& call, const Matrix& right, int64_t columns, const Use& use) const {
    if (packed_param_ < 0) return use(RightMatrix(gemm_.kernel(), right));
    return use(
        PackedRight(gemm_.kernel(), call.tensor(packed_param_, 0).data(), right.dtype, columns));
  }

  GemmRuns FirstRead(const Call& call, const GemmUnits::Unit& unit) const override {
    const auto problem = Lower<ProductProblem>(call);
    return WithRight(call, problem.At(unit.product).right, problem.size.columns,
                     [&](const RightSource& right) { return gemm_.FirstRead(unit.part, right); });
  }

  void RunUnit(const Call& call, const GemmUnits::Unit& unit, const GemmRuns& then,
               ProductRoom& room) const override {
    const ProductProblem problem = ProblemOf(call);
    const ProductOperands x = problem.At(unit.product);
    const int64_t bottom = unit.part.first_row + unit.part.rows;
    const int64_t step = slab_rows_ > 0 ? slab_rows_ : unit.part.rows;
    for (int64_t top = unit.part.first_row; top < bottom; top += step) {
      const GemmPart part{0, std::min(step, bottom - top), unit.part.first_column,
                          unit.part.columns};
      Epilogue epilogue = EpilogueOf(call, problem, unit.product);
      epilogue.first_row += top;
      Matrix left = x.left.From(top, 0);
      if (slab_rows_ > 0) left = InSlab(left, part.rows, problem.size.depth, room.slab);
      WithRight(call, x.right, problem.size.columns, [&](const RightSource& right) {
        gemm_.Run(part, LeftMatrix(gemm_.kernel(), left), right, StoreOf(problem, x).From(top, 0),
                  room.scratch, epilogue, {room.is_new && slab_rows_ == 0, then});
      });
    }
  }

  Description Describe(const Call& call) const override {
    Description description = DescribeUnits(call, gemm_.kernel());
    description.plan.Add("tileRows", gemm_.kernel().tile_rows)
        .Add("tileColumns", gemm_.kernel().tile_columns)
        .Add("blockRows", gemm_.blocking().rows)
        .Add("blockColumns", gemm_.blocking().columns)
        .Add("blockDepth", gemm_.blocking().depth)
        .Add("heldRows", gemm_.blocking().held_rows)
        .Add("slabRows", slab_rows_);
    if (packed_param_ >= 0)
      description.notes.emplace_back("the right operand was packed beforehand");
    return description;
  }

  int64_t slab_rows_;  // Of the left operand, that are packed ahead. Or 0.
  Gemm gemm_;
  int packed_param_;
};

class TurnedTask final : public TeamTask {
 public:
  TurnedTask(const Call& call, const Settings& settings, const ProductProblem& problem)
      : TeamTask(call, settings, problem),
        kernel_(KernelOf(problem, settings)),
        gemm_(GemmLoopsFor(settings.isa), problem.size) {
    const GemmGrid grid = PlanGemmGrid(problem.count(), problem.size, kernel_.tile_columns,
                                       kernel_.tile_columns, kLeastWork, team_);
    Adopt({{grid, problem.size.rows, gemm_.block_columns()},
           gemm_.scratch_bytes(),
           RoundUp(gemm_.slab_bytes(), kCacheLine)});
  }

 private:
  GemmRuns FirstRead(const Call& call, const GemmUnits::Unit& unit) const override {
    return gemm_.FirstRead(unit.part, Lower<ProductProblem>(call).At(unit.product).right);
  }

  void RunUnit(const Call& call, const GemmUnits::Unit& unit, const GemmRuns& then,
               ProductRoom& room) const override {
    const ProductProblem problem = ProblemOf(call);
    const ProductOperands x = problem.At(unit.product);
    gemm_.Run(unit.part, x.left, x.right, StoreOf(problem, x), room.scratch, room.slab,
              EpilogueOf(call, problem, unit.product), {room.is_new, then});
  }

  Description Describe(const Call& call) const override {
    Description description = DescribeUnits(call, kernel_);
    description.plan.Add("blockColumns", gemm_.block_columns())
        .Add("blockDepth", gemm_.block_depth());
    description.notes.emplace_back("the rows are packed, and the matrix is read where it lies");
    return description;
  }

  const GemmKernel& kernel_;
  TurnedGemm gemm_;
};

template <class SomeTask>
std::shared_ptr<Task> PlanProduct(const Call& call, const Settings& settings) {
  return std::make_shared<SomeTask>(call, settings, Lower<ProductProblem>(call));
}

std::shared_ptr<TeamTask> PlanPacked(const Call& call, const Settings& settings) {
  const auto problem = Lower<ProductProblem>(call);
  if (TurnedGemm::Suits(KernelOf(problem, settings), problem.size, problem.first.right) &&
      PackedParamOf(call) < 0) {
    return std::make_shared<TurnedTask>(call, settings, problem);
  }
  return std::make_shared<PackedTask>(call, settings, problem);
}

// The reasons are short, so that declining allocates nothing.
constexpr const char* kIsWide = "not for fp32";
constexpr const char* kSwitchedOff = "switched off";

bool IsSmall(const GemmSize& size) {
  constexpr int64_t kMost = SmallProductsTask::kMostElements;
  const int64_t longest = std::max(size.rows, size.columns);
  return longest <= kMost / 16 && size.depth <= kMost / 16 && longest * size.depth <= kMost;
}

}  // namespace

std::string WhyNotFewRows(const Call& call, const Settings& settings) {
  if (!settings.enabled(Switch::kGemmFewRows)) return kSwitchedOff;
  const auto problem = Lower<ProductProblem>(call);
  const GemmSize& size = problem.size;
  const Matrix& right = problem.first.right;
  if (problem.is_wide()) return kIsWide;
  if (size.rows > kFewRows) return "over 8 rows";
  if (right.row_stride != 1 && right.column_stride != 1) return "no unit stride";
  // A dot product ends in a sum across lanes, which costs more than packing short columns.
  if (right.column_stride != 1 && size.depth < 32 * (size.rows - 1)) return "too shallow";
  if (size.rows > 2 && size.columns <= 128 && size.depth <= 128) return "a small matrix";
  return {};
}

std::string WhyNotSmallProducts(const Call& call, const Settings& settings) {
  if (!settings.enabled(Switch::kGemmSmall)) return kSwitchedOff;
  const auto problem = Lower<ProductProblem>(call);
  if (problem.is_wide()) return kIsWide;
  return IsSmall(problem.size) ? "" : "over one block";
}

std::string WhyNotPackedProduct(const Call& call, const Settings& /*settings*/) {
  return Lower<ProductProblem>(call).is_wide() ? kIsWide : "";
}

bool CanMerge(const Call& call, const Settings& settings) {
  if (IsIntegerProduct(call)) {
    const auto problem = Lower<IntegerProductProblem>(call);
    return problem.count() == 1 && problem.size.depth > 0;
  }
  if (call.op->lowering == nullptr || call.op->lowering->engine != ProductProblem::kEngine) {
    return false;
  }
  const auto problem = Lower<ProductProblem>(call);
  if (problem.is_wide() || problem.count() != 1 || problem.size.depth == 0) return false;
  return WhyNotFewRows(call, settings).empty() || !WhyNotSmallProducts(call, settings).empty();
}

std::shared_ptr<TeamProduct> PlanMember(const Call& call, const Settings& settings) {
  if (IsIntegerProduct(call)) return PlanIntegerMember(call, settings);
  if (!WhyNotFewRows(call, settings).empty()) return PlanPacked(call, settings);
  return std::make_shared<FewRowsTask>(call, settings, Lower<ProductProblem>(call));
}

std::shared_ptr<Task> PlanFewRows(const Call& call, const Settings& settings, Device& /*device*/) {
  return PlanProduct<FewRowsTask>(call, settings);
}

std::shared_ptr<Task> PlanSmallProducts(const Call& call, const Settings& settings,
                                        Device& /*device*/) {
  return PlanProduct<SmallProductsTask>(call, settings);
}

std::shared_ptr<Task> PlanPackedProduct(const Call& call, const Settings& settings,
                                        Device& /*device*/) {
  return PlanPacked(call, settings);
}

}  // namespace opsnn::cpu
