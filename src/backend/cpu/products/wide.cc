// The products that fp32 cannot hold: those in float64, and those of integers, which wrap.
#include "backend/cpu/matrix_copy.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/products/task.h"
#include "backend/cpu/products/tile_loops.h"
#include "engine/product.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kTileColumns = 192;

// No bit of a wrapped sum depends on a higher one.
DType ArithmeticOf(const ProductProblem& problem) {
  const DType out = problem.first.out.dtype;
  return IsFloat(out) ? kFloat64 : out == kInt64 ? kInt64 : kInt32;
}

template <class T>
void AddScaled(T alpha, std::byte* sums, T beta, const std::byte* addend, int64_t count) {
  for (int64_t at = 0; at < count * int64_t{sizeof(T)}; at += sizeof(T)) {
    const T product = alpha * LoadUnaligned<T>(sums + at);
    StoreUnaligned(sums + at, addend ? product + beta * LoadUnaligned<T>(addend + at) : product);
  }
}

class WideTask final : public ProductTask {
 public:
  WideTask(const Call& call, const Settings& settings) : ProductTask(call, settings) {
    const auto problem = Lower<ProductProblem>(call);
    dtype_ = ArithmeticOf(problem);
    const int64_t rows = std::min(problem.size.rows, kWideTileRows),
                  columns = std::min(problem.size.columns, kTileColumns),
                  depth = std::min(problem.size.depth, kTileDepth);
    block_bytes_ =
        RoundUp(8 * std::max(rows * columns, std::max(rows, columns) * depth), kCacheLine);
    Share(PlanGemmGrid(problem.count(), problem.size, 6, 16, kLeastWork / 2, team_),
          3 * block_bytes_ + TileRoomBytes(rows, depth));
  }

  double Flops(const Call& call) const override {
    const auto problem = Lower<ProductProblem>(call);
    return problem.size.Flops() * problem.count();
  }

 private:
  // In the dtype of the arithmetic, and in the order that it has in memory.
  Matrix Converted(const Matrix& from, int64_t rows, int64_t columns, std::byte* room) const {
    if (from.dtype == dtype_) return from;
    if (from.row_stride == 1 && from.column_stride != 1) {
      return Converted(from.Transposed(), columns, rows, room).Transposed();
    }
    const Matrix to{room, dtype_, columns, 1};
    CopyMatrix(settings_, from, to, rows, columns);
    return to;
  }

  void MultiplyTile(const ProductProblem& problem, const ProductOperands& x, const GemmPart& tile,
                    std::byte* room) const {
    const auto [top, rows, first_column, columns] = tile;
    const TileLoops& loops = TileLoopsFor(settings_.isa);
    const auto multiply = dtype_ == kFloat64 ? loops.float64
                          : dtype_ == kInt64 ? loops.int64
                                             : loops.int32;
    const Matrix sums{room, dtype_, columns, 1};
    std::byte *const left = room + block_bytes_, *const right = left + block_bytes_;
    std::fill_n(sums.data, rows * columns * SizeOf(dtype_), std::byte{});
    for (int64_t p = 0; p < problem.size.depth; p += kTileDepth) {
      const int64_t depth = std::min(kTileDepth, problem.size.depth - p);
      multiply({rows, columns, depth, Converted(x.left.From(top, p), rows, depth, left),
                Converted(x.right.From(p, first_column), depth, columns, right), sums},
               right + block_bytes_);
    }
    std::byte* const addend = x.addend.data != nullptr ? left : nullptr;
    if (addend != nullptr) {
      CopyMatrix(settings_, x.addend.From(top, first_column), {addend, dtype_, columns, 1}, rows,
                 columns);
    }
    if (dtype_ == kFloat64) {
      AddScaled<double>(problem.alpha, sums.data, problem.beta, addend, rows * columns);
    } else if (dtype_ == kInt64) {
      AddScaled<uint64_t>(problem.whole_alpha, sums.data, problem.whole_beta, addend,
                          rows * columns);
    } else {
      AddScaled<uint32_t>(problem.whole_alpha, sums.data, problem.whole_beta, addend,
                          rows * columns);
    }
    CopyMatrix(settings_, sums, x.out.From(top, first_column), rows, columns);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<ProductProblem>(call);
    ForEachCell(scratch, [&](int64_t product, const GemmPart& cell, std::byte* room) {
      const ProductOperands x = problem.At(product);
      for (int64_t j = 0; j < cell.columns; j += kTileColumns) {
        for (int64_t i = 0; i < cell.rows; i += kWideTileRows) {
          MultiplyTile(problem, x,
                       {cell.first_row + i, std::min(kWideTileRows, cell.rows - i),
                        cell.first_column + j, std::min(kTileColumns, cell.columns - j)},
                       room);
        }
      }
    });
  }

  Description Describe(const Call& call) const override {
    const auto problem = Lower<ProductProblem>(call);
    Description description = DescribeGrid(problem.count(), problem.size);
    description.notes.push_back(Concat("the sums are ", dtype_));
    return description;
  }

  DType dtype_;
  int64_t block_bytes_;  // For each of the sums and the two converted operands.
};

}  // namespace

std::string WhyNotFloat64Product(const Call& call, const Settings& /*settings*/) {
  return ArithmeticOf(Lower<ProductProblem>(call)) != kFloat64 ? "of integers" : "";
}

std::shared_ptr<Task> PlanWideProduct(const Call& call, const Settings& settings, Device& device) {
  return Plan<WideTask>(call, settings, device);
}

}  // namespace opsnn::cpu
