// A product moves up to the last one with the same left operand, if nothing between is in its way.
#include <unordered_map>

#include "backend/cpu/products/merged.h"
#include "compile/passes.h"
#include "engine/integer_product.h"
#include "engine/lowering.h"
#include "engine/product.h"

namespace opsnn {
namespace {

// Results that are computed early take memory for longer.
constexpr int kFarthestMove = 8;

bool WritesABufferThatItReads(const Graph& graph, const Call& call) {
  bool found = false;
  ForEachTensor(call, [&](const TensorView& written, bool /*reads*/, bool writes) {
    ForEachTensor(call, [&](const TensorView& view, bool reads, bool /*writes*/) {
      found |= writes && reads && graph.IndexOf(view) == graph.IndexOf(written);
    });
  });
  return found;
}

// Whether `view`, a tensor of `call`, takes each element from the same place of the other product,
// as when the epilogue of a gated unit's second product reads the gate.
bool ReadsInStep(const Call& call, const TensorView& view, const Call& other) {
  if (call.op->program == nullptr || &view < ProgramTensors(call).data()) return false;
  bool is_result = false;
  ForEachTensor(other, [&](const TensorView& result, bool /*reads*/, bool writes) {
    is_result |= writes && SameView(result, view);
  });
  // Integer products are all cut alike, and differently from the others.
  if (IsIntegerProduct(call) || IsIntegerProduct(other))
    return is_result && IsIntegerProduct(call) && IsIntegerProduct(other);
  const auto ours = Lower<ProductProblem>(call), theirs = Lower<ProductProblem>(other);
  return is_result && ours.row_axes == theirs.row_axes && ours.column_axes == theirs.column_axes;
}

Matrix LeftOf(const Call& call) {
  return IsIntegerProduct(call) ? Lower<IntegerProductProblem>(call).left
                                : Lower<ProductProblem>(call).first.left;
}

class Merger {
 public:
  Merger(Graph& graph, const Settings& settings)
      : graph_(graph),
        settings_(settings),
        last_write_(graph.buffers.size(), -1),
        last_access_(graph.buffers.size(), -1) {}

  void Run() {
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      const int place = Place(n);
      ForEachTensor(CallOf(n), [&](const TensorView& view, bool /*reads*/, bool writes) {
        const int buffer = graph_.IndexOf(view);
        last_access_[buffer] = std::max(last_access_[buffer], place);
        if (writes) last_write_[buffer] = place;
      });
    }
    for (const Group& group : groups_) Emit(group);
  }

 private:
  struct Member {
    int node;
    bool follows = false;
  };
  using Group = std::vector<Member>;

  const Call& CallOf(int n) const { return graph_.nodes[n].call; }

  // Returns the node at which it is to run.
  int Place(int n) {
    const Call& call = CallOf(n);
    if (!cpu::CanMerge(call, settings_) || WritesABufferThatItReads(graph_, call)) return n;
    const auto [latest, is_new] = group_of_.try_emplace(LeftOf(call).data, groups_.size());
    if (!is_new && Join(n, groups_[latest->second])) return groups_[latest->second].front().node;
    latest->second = groups_.size();
    groups_.push_back({{n}});
    return n;
  }

  bool Join(int n, Group& group) const {
    const int head = group.front().node;
    bool may = group.size() < cpu::ProductTeam::kMostProducts && n - head <= kFarthestMove;
    bool follows = false;
    ForEachTensor(CallOf(n), [&](const TensorView& view, bool /*reads*/, bool writes) {
      const int last = (writes ? last_access_ : last_write_)[graph_.IndexOf(view)];
      if (last < head) return;
      follows = true;
      may &= last == head && !writes && ReadsInStep(CallOf(n), view, CallOf(group.back().node));
    });
    if (may) group.push_back({n, follows});
    return may;
  }

  void Emit(const Group& group) {
    if (group.size() < 2) return;
    std::vector<cpu::MergedMember> members;
    for (const auto [n, follows] : group) {
      Node& node = graph_.nodes[n];
      members.push_back({{std::move(node.fused), node.call}, follows});
      node.call.op = nullptr;
    }
    FusedCall merged = cpu::Merge(std::move(members));
    Node& head = graph_.nodes[group.front().node];
    head = {std::move(merged.call), head.origin, std::move(merged.op)};
  }

  Graph& graph_;
  const Settings& settings_;
  std::vector<int> last_write_, last_access_;  // By buffer: where that node is to run.
  std::vector<Group> groups_;
  // By the left operand's first element, which its transpose shares: so a layer's two gradients
  // are siblings too.
  std::unordered_map<const std::byte*, size_t> group_of_;
};

}  // namespace

void MergeProducts(Graph& graph, const Target& target) { Merger(graph, target.settings).Run(); }

}  // namespace opsnn
