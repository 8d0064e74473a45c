// All the groups' products in one parallel region. Phase 2 reads the list, and cuts each group by
// its share of the work that is left: early small groups stay whole, and the last ones are cut fine
// so that the threads end together.
#include <atomic>
#include <cmath>

#include "backend/cpu/experts/group_kernels.h"
#include "backend/cpu/experts/kernels.h"
#include "backend/cpu/experts/rows.h"
#include "backend/cpu/products/few_rows_loops.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class GroupedProductTask final : public CpuTask {
 public:
  GroupedProductTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), access_(settings.isa) {
    const auto p = Lower<GroupedProductProblem>(call);
    bounds_ = p.bounds();
    const double work = bounds_.flops / 2 + kFetchRows * bounds_.weights;
    parts_ = static_cast<int>(std::clamp(work / kLeastWork, 1.0, 1.0 * team_));
    kernel_ = GroupKernelFor(p, bounds_.most, settings);
    if (p.activation != GroupActivation::kNone) {
      tile_bytes_ = std::min(std::min(bounds_.most.rows, kTileRows) *
                                 RoundUp(std::min(bounds_.most.columns, kTileWords), kSumsStep),
                             kTileWords) *
                    kWordBytes;
    }
    room_bytes_ = kernel_->scratch_bytes() + kernel_->slab_bytes() + tile_bytes_;
    Room room;
    room.Take<Share>(p.list_length() + 1);
    shares_bytes_ = room.bytes();
    scratch_bytes_ = shares_bytes_ + parts_ * room_bytes_;
  }

  double Flops(const Call& /*call*/) const override { return bounds_.flops; }

 private:
  using Group = GroupedProductProblem::Group;
  using Product = GroupedProductProblem::Product;

  // In multiply-adds: what waking a thread costs, and fetching one weight.
  static constexpr double kLeastWork = 1 << 19, kFetchRows = 16;
  // The sums that wait for an activation. They stay in L2.
  static constexpr int64_t kTileRows = 256, kTileWords = 256 * kTileRows;

  // A group's units, which are the cells of a grid over each of its products.
  struct Share {
    Group group;
    double work;
    GemmGrid grid;
    int64_t first_unit, end_unit;
  };

  static double WorkOf(const Product& one) {
    const auto [rows, columns, depth] = one.size;
    return 1.0 * one.count * (1.0 * rows + kFetchRows) * columns * (1.0 * depth + 8);
  }

  // Refuses a bad list. Returns the groups that have anything to write.
  std::span<Share> ShareOut(const GroupedProductProblem& p, Share* shares) const {
    size_t count = 0;
    double left = 0;
    Group group{};
    for (int64_t entry = 0, length = p.list_length(); entry <= length; ++entry) {
      group = entry < length ? p.After(group, entry) : p.LeftOver(group);
      const double work = WorkOf(p.ProductOf(group));
      if (work > 0) new (shares + count++) Share{group, work};
      left += work;
    }
    int64_t units = 0;
    for (Share& share : std::span(shares, count)) {
      const Product one = p.ProductOf(share.group);
      const int most = parts_ > 1 ? 2 * parts_ : 1;
      const double wanted = std::ceil(most * share.work / std::max(left, share.work));
      share.grid =
          PlanGemmGrid(one.count, one.size, one.size.rows <= kFewRows ? kFewRows : 4, kSumsStep,
                       static_cast<int64_t>(kLeastWork), static_cast<int>(wanted));
      share.first_unit = units;
      share.end_unit = units += one.count * share.grid.cells();
      left -= share.work;
    }
    return {shares, count};
  }

  void RunActivated(const GroupedProductProblem& p, const Group& group, Product one,
                    const GemmPart& cell, std::byte* room, Slab& slab) const {
    std::byte* const tile = room + room_bytes_ - tile_bytes_;
    const Matrix out = one.out;
    const int64_t rows = CeilDiv(cell.rows, CeilDiv(cell.rows, kTileRows));
    const int64_t pitch = tile_bytes_ / kWordBytes / rows / kSumsStep * kSumsStep;
    for (int64_t i = 0; i < cell.rows; i += rows) {
      for (int64_t j = 0; j < cell.columns; j += pitch) {
        const GemmPart part{cell.first_row + i, std::min(rows, cell.rows - i),
                            cell.first_column + j, std::min(pitch, cell.columns - j)};
        one.out = Matrix{tile, kFloat32, pitch, 1}.From(-part.first_row, -part.first_column);
        kernel_->Run(p, group, one, part, room, slab);
        for (int64_t row = 0; row < part.rows; ++row) {
          float* const sums = reinterpret_cast<float*>(tile) + row * pitch;
          ExpertLoopsFor(settings_.isa).activate(p.activation, sums, part.columns);
          access_.Store(sums, out.From(part.first_row + row, part.first_column), part.columns);
        }
      }
    }
  }

  void RunUnit(const GroupedProductProblem& p, const Share& share, int64_t unit, std::byte* room,
               Slab& slab) const {
    const Product one = p.ProductOf(share.group, unit / share.grid.cells());
    const GemmPart cell = share.grid.Cell(unit % share.grid.cells());
    if (share.group.number == Group::kLeftOver) {
      for (int64_t i = 0; i < cell.rows; ++i) {
        access_.Clear(one.out.From(cell.first_row + i, cell.first_column), cell.columns);
      }
    } else if (p.activation != GroupActivation::kNone) {
      RunActivated(p, share.group, one, cell, room, slab);
    } else {
      kernel_->Run(p, share.group, one, cell, room, slab);
    }
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<GroupedProductProblem>(call);
    const std::span<const Share> shares = ShareOut(p, reinterpret_cast<Share*>(scratch));
    if (shares.empty()) return;
    const int64_t units = shares.back().end_unit;
    std::atomic<int64_t> next = 0;
    InParallel(SplitEvenly(units, 1, parts_), [&](int part, int64_t /*first*/, int64_t /*end*/) {
      std::byte* const room = scratch + shares_bytes_ + part * room_bytes_;
      Slab slab(room + kernel_->scratch_bytes());
      const Share* share = shares.data();
      for (int64_t unit = next++; unit < units; unit = next++) {
        while (unit >= share->end_unit) ++share;
        RunUnit(p, *share, unit - share->first_unit, room, slab);
      }
    });
  }

  Description Describe(const Call& call) const override {
    Description description{.split = {parts_, parts_}};
    description.plan.Add("groups", Lower<GroupedProductProblem>(call).group_count)
        .Add("mostRows", bounds_.most.rows)
        .Add("mostColumns", bounds_.most.columns)
        .Add("mostDepth", bounds_.most.depth);
    description.notes.emplace_back("each group gets its kernel and its threads in phase 2");
    return description;
  }

  const RowAccess access_;
  GroupedProductProblem::Bounds bounds_;
  int parts_;
  std::unique_ptr<const GroupKernel> kernel_;
  // The scratch memory holds the shares, and then for each thread the kernel's, a slab and a tile.
  int64_t shares_bytes_, room_bytes_, tile_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanGroupedProduct(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<GroupedProductTask>(call, settings, device);
}

}  // namespace opsnn::cpu
