// How attention is cut into units of work for the cores, and each unit into tiles.
#pragma once

#include <functional>

#include "backend/sim/kernel_parts.h"
#include "backend/sim/task.h"
#include "engine/attention.h"

namespace opsnn::sim::flash {

// A batch entry's rows, or padding: rows that get the results of a query or a key that sees
// nothing.
struct AttentionSegment {
  int64_t entry;
  Sequence sequence;
  bool is_padding = false;
  int64_t first_weight = 0;  // Where its bits start in a mask for dropout.
};

std::vector<AttentionSegment> SegmentsOf(const AttentionInputs& in);
// Declines more than the planner will list.
void ExpectFewUnits(double units);

// The scores of some heads that share a key head. Its rows are numbered by head and then by query.
struct AttentionTile : AttentionSegment {
  int64_t key_head;
  IndexRange heads, queries, keys;       // The last two count from the start of the sequence.
  int64_t number = 0, part = 0;          // Units that share rows differ in the part.
  bool is_first = true, is_last = true;  // Of its unit's tiles.

  int64_t rows() const { return heads.size() * queries.size(); }
  bool empty() const { return rows() == 0 || keys.empty(); }
  int64_t HeadOf(int64_t row) const { return heads.first + row / queries.size(); }
  int64_t QueryOf(int64_t row) const { return queries.first + row % queries.size(); }
};

struct AttentionPlan {
  int64_t cores = 0;
  int64_t heads = 1, queries = 1, keys = 1;  // Of a tile.
  int64_t buffers = 1;
  int64_t key_parts = 1;  // How many units share a tile of queries, and merge their results.

  int64_t rows() const { return heads * queries; }
};

// A unit keeps one tile of queries and streams the keys that those see, or the other way round.
enum class AttentionOwner { kQueries, kKeys };

// What the planner must know of a kernel.
struct AttentionDemands {
  AttentionOwner owner;
  double query_bytes, key_bytes;  // What a row of each brings in.
  double result_bytes;            // Of one of the owner's rows.
  double block_cycles;            // Of all the products, for 16 x 16 scores.
  double copies, products;        // For each tile.
  double flops;                   // For each score.
  bool may_split_keys;
  std::function<void(QueueMaker&, const AttentionPlan&)> make_queues;
};

class AttentionTiler {
 public:
  AttentionTiler(const AttentionInputs& in, std::span<const AttentionSegment> segments,
                 const AttentionPlan& plan)
      : in_(in), segments_(segments), plan_(plan) {}

  // Without the tiles that the window hides, and with the longest units first.
  std::vector<AttentionTile> Units(AttentionOwner owner, int64_t key_parts = 1) const;
  // That of a segment's first heads, which owns the queries or the keys of a tile.
  AttentionTile UnitOf(AttentionOwner owner, const AttentionSegment& segment, int64_t tile) const;
  // Calls visit for each tile of a core's units. An empty unit is one tile.
  void Walk(std::span<const AttentionTile> units, int64_t core,
            const std::function<void(const AttentionTile&)>& visit) const;

  // Keys are cut where the copies of a mask start on a block.
  static int64_t KeyGranule(const AttentionInputs& in) { return (in.mask ? 2 : 1) * kMatrixBlock; }

 private:
  const AttentionInputs& in_;
  std::span<const AttentionSegment> segments_;
  const AttentionPlan& plan_;
};

// The cores take units in turn, forward and then backward, which evens out lengths that fall.
void ForEachUnitOf(int64_t core, int64_t cores, std::span<const AttentionTile> units,
                   const std::function<void(const AttentionTile&)>& visit);

// What the tasks of attention share: the search for a plan, and its fields.
class AttentionTask : public SimulatedTask {
 protected:
  using SimulatedTask::SimulatedTask;

  // The plan with the least estimated time, of those that fit.
  void Search(const AttentionInputs& in, std::span<const AttentionSegment> segments,
              const AttentionDemands& demands);
  // With tiles no larger than the problem, whatever a user has set.
  AttentionPlan PresentPlan() const;

 private:
  int64_t CoresOfPlan() const final { return launch_.Values()[0]; }
};

}  // namespace opsnn::sim::flash
