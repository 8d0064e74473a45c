#include "backend/sim/contraction/kernel.h"

#include <cstring>
#include <deque>

#include "backend/sim/contraction/finisher.h"

namespace opsnn::sim {
namespace {

// An operand's queue, whose tiles stay for as long as there are buffers.
class HeldTiles {
 public:
  HeldTiles(Core& core, int tensor, int64_t elements, int64_t depth, Space space)
      : core_(core),
        tensor_(tensor),
        depth_(depth),
        queue_(core.local().MakeQueue(core.tensor(tensor).name, core.tensor(tensor).dtype, elements,
                                      depth, space)) {}

  LoopView Get(const Contraction::Operand& operand, int64_t number, const LoopRanges& ranges) {
    for (const auto& [held, view] : held_) {
      if (held == number) return view;
    }
    Keep(depth_ - 1);
    OperandTile tile(operand, tensor_, ranges, core_.machine().profile);
    tile.view.buffer = core_.Load(queue_, tile.box);
    return held_.emplace_back(number, tile.view).second;
  }

  // Releases all but the latest tiles.
  void Keep(int64_t count) {
    for (; std::ssize(held_) > count; held_.pop_front()) core_.Release(held_.front().second.buffer);
  }

 private:
  Core& core_;
  int tensor_;
  int64_t depth_;
  int64_t queue_;
  std::deque<std::pair<int64_t, LoopView>> held_;
};

// A tile of sums that is finished strip by strip, between the next tile's products. Otherwise the
// copies for its strips would hold up the next operands, since a unit keeps the order of its steps.
class PendingSums {
 public:
  PendingSums(Core& core, Finisher& finisher, const Buffer& sums, const LoopRanges& tile,
              const LoopSizes& strip, int loops)
      : core_(core),
        finisher_(finisher),
        sums_{LoopView::Dense(core.Passed(sums), tile, loops), VolumeOf(tile, loops)},
        ranges_(tile),
        strips_(tile, strip, 0, loops) {}

  // Until `done` in `of` of the strips are finished.
  void Advance(int64_t done = 1, int64_t of = 1) {
    for (; next_ < std::min(CeilDiv(strips_.count() * done, of), strips_.count()); ++next_) {
      strips_.Place(next_, ranges_);
      finisher_.Finish(ranges_, &sums_);
      if (next_ + 1 == strips_.count()) core_.Release(sums_.view.buffer);
    }
  }

 private:
  Core& core_;
  Finisher& finisher_;
  Sums sums_;
  LoopRanges ranges_;
  TileGrid strips_;
  int64_t next_ = 0;
};

class ContractionKernel {
 public:
  ContractionKernel(Core& core, const ContractionPass& pass, const ContractionPlan& plan,
                    int64_t buffers)
      : core_(core),
        pass_(pass),
        problem_(pass.problem),
        plan_(plan),
        profile_(core.machine().profile),
        layout_(problem_, plan, profile_),
        buffers_(buffers),
        loops_(problem_.result_loops()),
        depth_cores_(plan.DepthCores(problem_)) {}

  // The cores divide the tiles evenly, whatever their shares of the products.
  void ExpandWindows() {
    const GlobalTensor &image = core_.tensor(pass_.windows), &columns = core_.tensor(pass_.left);
    const LoopSizes& tile = layout_.im2col_tile;
    const int64_t in = core_.local().MakeQueue(
        image.name, image.dtype, QueueElements(*problem_.windows, tile, profile_), buffers_);
    const int64_t out = core_.local().MakeQueue(
        columns.name, columns.dtype, QueueElements(problem_.left, tile, profile_), buffers_);
    LoopRanges ranges = RangesFromStart(problem_.sizes());
    const TileGrid tiles(ranges, tile, 0, problem_.loop_count());
    const int64_t each = CeilDiv(tiles.count(), plan_.core_count());
    for (int64_t t = core_.index() * each; t < std::min((core_.index() + 1) * each, tiles.count());
         ++t) {
      tiles.Place(t, ranges);
      const OperandTile from(*problem_.windows, pass_.windows, ranges, profile_);
      const OperandTile to(problem_.left, pass_.left, ranges, profile_);
      Core::Operand operands[] = {{core_.local().Acquire(out), true},
                                  {core_.Load(in, from.box), false, from.box.room()}};
      if (core_.Compute(operands, to.box.room(), 1)) {
        from.view.Gather({operands[1].data, image.dtype}, ranges, problem_.left.axes,
                         {operands[0].data, image.dtype}, core_.machine().settings);
      }
      core_.Release(operands[1].buffer);
      core_.Store(to.box, operands[0].buffer);
    }
  }

  void Multiply() {
    const bool is_vector = problem_.on_vector_unit;
    const Space space = is_vector ? kUnified : kOperands;
    HeldTiles lefts(core_, pass_.left, QueueElements(problem_.left, layout_.tile, profile_),
                    plan_.left_buffers, space);
    HeldTiles rights(core_, pass_.right, QueueElements(problem_.right, layout_.tile, profile_),
                     plan_.right_buffers, space);
    const double tile_sums =
        problem_.Volume(layout_.tile, Contraction::kBatch, Contraction::kColumns);
    sum_queue_ = core_.local().MakeQueue("sums", pass_.sums, static_cast<int64_t>(tile_sums),
                                         plan_.sum_buffers, is_vector ? kUnified : kAccumulators);
    if (depth_cores_ == 1 || plan_.atomic_merge != 0) {
      finisher_.emplace(core_, pass_, layout_, layout_.strip, buffers_,
                        depth_cores_ > 1 ? Merge::kAtomicAdd : Merge::kReplace);
    }
    ForEachShare([&](const Contraction& part, const LoopRanges& share) {
      MultiplyShare(part, share, lefts, rights);
      lefts.Keep(0);
      rights.Keep(0);
    });
  }

  // The cores that share some sums divide their strips: to start the results before they all add
  // to them, or to merge what they left in the workspace.
  void FinishShared(bool merges) {
    Finisher finisher(core_, pass_, layout_, layout_.merge_strip, buffers_, Merge::kReplace);
    const auto strip_sums = static_cast<int64_t>(
        problem_.Volume(layout_.merge_strip, Contraction::kBatch, Contraction::kColumns));
    const int64_t queue = merges ? core_.local().MakeQueue("partial sums", pass_.sums,
                                                           strip_sums * depth_cores_, buffers_)
                                 : -1;
    ForEachShare([&](const Contraction& part, const LoopRanges& share) {
      const TileGrid strips(share, layout_.merge_strip, 0, loops_);
      const int64_t each = CeilDiv(strips.count(), depth_cores_), first = depth_index() * each;
      if (first < strips.count()) finisher.Begin(part, share);
      LoopRanges strip = share;
      for (int64_t s = first; s < std::min(first + each, strips.count()); ++s) {
        strips.Place(s, strip);
        if (!merges) {
          finisher.Finish(strip, nullptr);
          continue;
        }
        const Buffer partials = core_.Load(queue, PartialsOf(part, strip, {0, depth_cores_}));
        const int64_t count = VolumeOf(strip, loops_);
        const Sums sums{LoopView::Dense(partials, strip, loops_), count * depth_cores_,
                        depth_cores_, count};
        finisher.Finish(strip, &sums);
        core_.Release(partials);
      }
    });
  }

 private:
  // Cores are numbered with the last loop fastest, so those that share sums are neighbours.
  int64_t depth_index() const { return core_.index() % depth_cores_; }

  template <class Visit>
  void ForEachShare(const Visit& visit) const {
    for (const Contraction& part :
         pass_.parts.empty() ? std::span(&problem_, 1) : std::span(pass_.parts)) {
      LoopRanges share;
      int64_t number = core_.index();
      for (int l = part.loop_count() - 1; l >= 0; number /= plan_.cores[l--]) {
        share[l] = layout_.granules.ShareOf(l, part.loops[l].size, plan_.cores[l],
                                            number % plan_.cores[l]);
      }
      if (VolumeOf(share, loops_) > 0) visit(part, share);
    }
  }

  GlobalBox PartialsOf(const Contraction& part, const LoopRanges& ranges, const Span& cores) const {
    GlobalBox box(pass_.partials,
                  {{pass_.parts.empty() ? 0 : &part - pass_.parts.data(), 1}, cores});
    for (int l = 0; l < loops_; ++l) box.Add({ranges[l].first, ranges[l].count});
    return box;
  }

  void MultiplyShare(const Contraction& part, const LoopRanges& share, HeldTiles& lefts,
                     HeldTiles& rights) {
    using enum Contraction::Role;
    const TileGrid batches(share, layout_.tile, part, kBatch),
        rows(share, layout_.tile, part, kRows);
    const TileGrid columns(share, layout_.tile, part, kColumns),
        steps(share, layout_.tile, part, kDepth);
    const Unit unit = part.on_vector_unit ? kCompute : kMatrix;
    const int64_t per_batch = rows.count() * columns.count();
    std::optional<PendingSums> pending;
    LoopRanges tile = share;
    for (int64_t t = 0; t < batches.count() * per_batch; ++t) {
      const int64_t batch = t / per_batch, place = t % per_batch;
      const int64_t row = plan_.columns_first != 0 ? place / columns.count() : place % rows.count();
      const int64_t column =
          plan_.columns_first != 0 ? place % columns.count() : place / rows.count();
      batches.Place(batch, tile);
      rows.Place(row, tile);
      columns.Place(column, tile);

      const Buffer sums = core_.local().Acquire(sum_queue_);
      for (int64_t k = 0; k < steps.count(); ++k) {
        steps.Place(k, tile);
        const LoopView left =
            lefts.Get(part.left, (batch * rows.count() + row) * steps.count() + k, tile);
        const LoopView right =
            rights.Get(part.right, (batch * columns.count() + column) * steps.count() + k, tile);
        core_.Multiply({sums, left.AsMatrices(part, tile, kRows, kDepth),
                        right.AsMatrices(part, tile, kDepth, kColumns), k > 0},
                       unit);
        if (pending) pending->Advance(k * 4, steps.count() * 3);
      }
      if (steps.count() == 0) Clear(sums, VolumeOf(tile, loops_));

      if (!finisher_) {
        core_.Store(PartialsOf(part, tile, {depth_index(), 1}), sums);
        continue;
      }
      // Late, so that a bias does not keep the first operands waiting.
      pending ? pending->Advance() : finisher_->Begin(part, share);
      pending.emplace(core_, *finisher_, sums, tile, layout_.strip, loops_);
      if (plan_.sum_buffers == 1) pending->Advance();
    }
    if (pending) pending->Advance();
  }

  void Clear(const Buffer& sums, int64_t count) {
    Core::Operand operand{sums, true};
    if (core_.Compute({&operand, 1}, count, 1))
      std::memset(operand.data, 0, count * SizeOf(operand.dtype));
  }

  Core& core_;
  const ContractionPass& pass_;
  const Contraction& problem_;
  const ContractionPlan& plan_;
  const HardwareProfile& profile_;
  const ContractionLayout layout_;
  const int64_t buffers_;
  const int loops_;  // Of the result.
  const int64_t depth_cores_;
  int64_t sum_queue_ = -1;
  std::optional<Finisher> finisher_;  // Unless the sums go to the workspace.
};

}  // namespace

std::vector<ContractionStage> StagesOf(const Contraction& problem, const ContractionPlan& plan) {
  const bool shares_sums = plan.DepthCores(problem) > 1;
  std::vector<ContractionStage> stages;
  if (problem.windows) stages.push_back(ContractionStage::kIm2col);
  if (shares_sums && plan.atomic_merge != 0) stages.push_back(ContractionStage::kStartResults);
  stages.push_back(ContractionStage::kProducts);
  if (shares_sums && plan.atomic_merge == 0) stages.push_back(ContractionStage::kMerge);
  return stages;
}

void RunContraction(Core& core, const ContractionPass& pass, const ContractionPlan& plan,
                    ContractionStage stage, int64_t buffers) {
  if (core.index() >= plan.core_count()) return;
  ContractionKernel kernel(core, pass, plan, buffers);
  if (stage == ContractionStage::kIm2col) return kernel.ExpandWindows();
  if (stage == ContractionStage::kProducts) return kernel.Multiply();
  kernel.FinishShared(stage == ContractionStage::kMerge);
}

}  // namespace opsnn::sim
