#include "compile/arena.h"

#include <map>
#include <set>

#include "compile/passes.h"
#include "engine/fused.h"

namespace opsnn {
namespace {

// Best fit, over offsets. Free neighbours merge.
class Allocator {
 public:
  int64_t Take(int64_t bytes) {
    if (bytes == 0) return 0;
    int64_t offset = end_;
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      offset = fit->second;
    } else if (!free_.empty() && free_.rbegin()->first + free_.rbegin()->second == end_) {
      offset = free_.rbegin()->first;
    }
    const int64_t found = Remove(offset);
    if (found > bytes) Insert(offset + bytes, found - bytes);
    if (bytes > kMaxExtentBytes - offset) {
      Refuse("workspace: expected at most 2^58 bytes of temporaries, given more");
    }
    end_ = std::max(end_, offset + bytes);
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    bytes += Remove(offset + bytes);
    if (auto before = free_.lower_bound(offset); before != free_.begin()) {
      if (const auto [start, length] = *--before; start + length == offset) {
        bytes += Remove(offset = start);
      }
    }
    Insert(offset, bytes);
  }

  int64_t end() const { return end_; }

 private:
  void Insert(int64_t offset, int64_t bytes) {
    free_[offset] = bytes;
    by_size_.insert({bytes, offset});
  }

  // Returns the size of the free stretch that began there, or 0.
  int64_t Remove(int64_t offset) {
    const auto found = free_.extract(offset);
    if (found.empty()) return 0;
    by_size_.erase({found.mapped(), offset});
    return found.mapped();
  }

  std::map<int64_t, int64_t> free_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

// Whether the node reads each element of `input` before it writes the same one of `output`, so that
// they may lie on each other. That keeps the output in cache.
bool MayWriteOver(const Graph& graph, const Call& call, const TensorView& input,
                  TensorView output) {
  const AnyLowering* lowering = call.op->lowering;
  const bool pointwise = lowering != nullptr && lowering->engine == kProgramEngine;
  if (call.op->plugin != nullptr || (call.op->program != nullptr && !pointwise)) return false;
  const Buffer &from = graph.BufferOf(input), &to = graph.BufferOf(output);
  if (from.bytes() != to.bytes() || from.bytes_before_first() != to.bytes_before_first())
    return false;
  const std::byte* const output_base = std::exchange(output.base, input.base);
  bool safe = true;
  for (const int p : ParamsIn(call.used)) {
    const Param& param = call.param(p);
    const bool copes =
        pointwise || (param.kind == Param::Kind::kTensor && param.is_streamed() &&
                      (call.op->infer == nullptr ? lowering == nullptr
                                                 : param.sharing == Param::Sharing::kSafeIfSame));
    for (TensorView view : call.tensors_of(p)) {
      if (view.base == input.base) safe &= copes && !call.writes(p) && SameView(view, output);
      if (view.base != output_base) continue;
      view.base = input.base;
      safe &= SameView(view, output);
    }
  }
  return safe;
}

}  // namespace

Arena PlanArena(const Graph& graph, std::span<const int64_t> workspace_bytes, bool share) {
  constexpr int64_t kNowhere = -1;
  const std::vector<Uses> uses = CountUses(graph);
  const auto room_of = [&](int buffer) {
    return RoundUp(graph.buffers[buffer].bytes(), kArenaAlignment);
  };
  Arena arena{std::vector<int64_t>(graph.buffers.size())};
  std::vector<int64_t> held(graph.buffers.size(), kNowhere);
  Allocator allocator;
  for (int n = 0; n < std::ssize(graph.nodes); ++n) {
    const Call& call = graph.nodes[n].call;
    const auto ends_here = [&](int buffer) {
      const int last = std::max(uses[buffer].last_reader, uses[buffer].last_writer);
      return share && held[buffer] != kNowhere && last == n;
    };
    ForEachTensor(call, [&](const TensorView& view, bool reads, bool /*writes*/) {
      const int buffer = graph.IndexOf(view);
      if (reads || !graph.buffers[buffer].is_temporary() || held[buffer] != kNowhere) return;
      ForEachTensor(call, [&](const TensorView& input, bool /*reads*/, bool writes) {
        const int from = graph.IndexOf(input);
        if (writes || held[buffer] != kNowhere || !ends_here(from)) return;
        if (MayWriteOver(graph, call, input, view))
          held[buffer] = std::exchange(held[from], kNowhere);
      });
      if (held[buffer] == kNowhere) held[buffer] = allocator.Take(room_of(buffer));
      arena.buffers[buffer] = held[buffer] + graph.buffers[buffer].bytes_before_first();
    });
    const int64_t workspace = RoundUp(workspace_bytes[n], kArenaAlignment);
    arena.workspaces.push_back(allocator.Take(workspace));
    allocator.Give(arena.workspaces.back(), workspace);
    ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool /*writes*/) {
      const int buffer = graph.IndexOf(view);
      if (ends_here(buffer)) allocator.Give(std::exchange(held[buffer], kNowhere), room_of(buffer));
    });
  }
  arena.bytes = allocator.end();
  return arena;
}

}  // namespace opsnn
