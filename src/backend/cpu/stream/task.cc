#include <algorithm>
#include <vector>

#include "backend/cpu/copy_loops.h"
#include "backend/cpu/memory.h"
#include "backend/cpu/stream/kernels.h"
#include "backend/cpu/stream/piece.h"
#include "backend/cpu/threads.h"
#include "core/text.h"
#include "core/trace.h"
#include "engine/broadcast.h"
#include "engine/scalars.h"
#include "tiling/cpu_copy.h"
#include "tiling/cpu_stream.h"
#include "tiling/even_split.h"

namespace opsnn::cpu {
namespace {

class StreamTask final : public Task {
 public:
  StreamTask(const Call& call, const Settings& settings, void (*run_piece)(const Piece&))
      : settings_(settings),
        run_piece_(run_piece),
        streams_(call),
        positions_(PositionCount(call)),
        coefficients_(positions_.size()),
        team_(ThreadLimit(settings)) {
    int64_t blocks = 0;
    for (size_t i = 0; i < positions_.size(); ++i) {
      const int64_t size = call.leaders()[i].size;
      DType dtype = LoopDType(call, streams_, i);
      const TypedLoop vectors =
          dtype == kInt64 ? FindIntegerVectorLoop(call, i, settings.isa) : TypedLoop();
      Loop loop = vectors.loop;
      if (loop != nullptr) {
        dtype = vectors.dtype;
      } else {
        const bool as_before = i > 0 && IsFloat(dtype) && positions_[i - 1].dtype == dtype;
        loop = as_before ? positions_[i - 1].loop : LoopOf(*call.op, settings.isa, dtype);
      }
      positions_[i] = {blocks,
                       blocks + CeilDiv(size, kCpuBlockElements),
                       size,
                       dtype,
                       ResultDType(call, i, dtype),
                       loop,
                       vectors.loop != nullptr};
      blocks = positions_[i].end_block;
    }
    plan_ = SplitEvenly(blocks, kCpuMinBlocksPerThread, team_);
    const int64_t bytes =
        std::min<int64_t>(blocks, INT32_MAX) * kCpuBlockElements * SizeOf(positions_[0].dtype);
    const bool is_update =
        call.op->promotion == Promotion::kNone && positions_[0].dtype == kFloat32;
    prefetch_ = settings.enabled(Switch::kPrefetch) &&
                bytes * streams_.size() >= kCpuPrefetchBytes &&
                !(is_update && HardwarePrefetchesUpdates());
    large_output_ = settings.enabled(Switch::kStreamingStores) && bytes >= kStreamingBytes;
  }

  void Run(const Call& call, void* /*workspace*/) override {
    const FloatMode mode(Subnormals::kKeep);
    CheckIntegerElements(call);
    if (!PrepareCoefficients(call, coefficients_)) return;
    const Subnormals subnormals = SubnormalsFor(call, settings_);
    const bool scans = run_piece_ == &RunDense && IsWorthScanningEpsilons(call, settings_);
    const auto run_piece = scans ? &RunDenseFlushingWhereSafe : run_piece_;
    bool not_finite = false;
    ForEachPart(plan_.parts, team_,
                [&](int part) { RunPart(call, part, run_piece, subnormals, not_finite); });
    if (not_finite) RaiseAlarms(call);
    AdvanceCounters(call);
  }

  void Explain(const Call& /*call*/, Json& explanation) override {
    Json threads = Json::Array();
    for (int part = 0; part < plan_.parts && plan_.units > 0; ++part) {
      const int64_t start = ElementsBefore(plan_.FirstOf(part));
      const int64_t end = ElementsBefore(plan_.FirstOf(part + 1));
      const int64_t last_block = ElementsBefore(plan_.FirstOf(part + 1) - 1);
      threads.Add(Json::Object()
                      .Add("core", part)
                      .Add("start", start)
                      .Add("end", end)
                      .Add("tiles", plan_.FirstOf(part + 1) - plan_.FirstOf(part))
                      .Add("tail", end - last_block));
    }
    explanation.Add("isa", NameOf(settings_.isa))
        .Add("plan", Json::Object()
                         .Add("blocks", plan_.units)
                         .Add("blockElements", kCpuBlockElements)
                         .Add("threads", plan_.parts))
        .Add("notes",
             Json::Array().Add(
                 Concat("A thread takes an even run of blocks, listed as its tiles, and at least ",
                        kCpuMinBlocksPerThread, " unless it is alone.")))
        .Add("cores", threads);
  }

 private:
  struct Position {
    int64_t first_block;
    int64_t end_block;
    int64_t size;
    DType dtype;
    DType common;
    Loop loop;
    bool has_integer_vectors;
  };

  int64_t ElementsBefore(int64_t block) const {
    int64_t elements = 0;
    for (const Position& position : positions_) {
      elements +=
          std::clamp<int64_t>((block - position.first_block) * kCpuBlockElements, 0, position.size);
    }
    return elements;
  }

  // Worth it only for an output that is not fetched anyway, as an input.
  bool StreamsOut(const Call& call) const {
    if (!large_output_) return false;
    for (const Stream& output : streams_) {
      for (const Stream& input : streams_) {
        if (!output.writes || !input.reads) continue;
        if (SameView(call.tensor(output.param, 0), call.tensor(input.param, 0))) return false;
      }
    }
    return true;
  }

  void RunPart(const Call& call, int part, void (*run_piece)(const Piece&), Subnormals subnormals,
               bool& not_finite) const {
    const FloatMode mode(subnormals);
    const TraceScope scope(settings_.trace, call.op->name, "kernel");
    const int64_t begin = plan_.FirstOf(part);
    const int64_t end = plan_.FirstOf(part + 1);
    const bool streams_out = StreamsOut(call);
    auto at = std::partition_point(positions_.begin(), positions_.end(),
                                   [=](const Position& p) { return p.end_block <= begin; });
    for (; at != positions_.end() && at->first_block < end; ++at) {
      if (at->size == 0) continue;
      const auto position = static_cast<size_t>(at - positions_.begin());
      const int64_t first = std::max<int64_t>(begin - at->first_block, 0) * kCpuBlockElements;
      const int64_t last = std::min((end - at->first_block) * kCpuBlockElements, at->size);
      run_piece({call, streams_, settings_.isa, at->loop, at->dtype, coefficients_[position].data(),
                 prefetch_, streams_out, position, first, last - first, at->common, &not_finite,
                 at->has_integer_vectors});
    }
    if (streams_out) CopyLoopsFor(settings_.isa).fence();
  }

  const Settings& settings_;
  void (*run_piece_)(const Piece&);
  Streams streams_;
  std::vector<Position> positions_;
  std::vector<CoefficientArray> coefficients_;
  int team_;
  bool prefetch_;
  bool large_output_;
  EvenSplit plan_;
};

}  // namespace

std::string WhyNotDenseStream(const Call& call, const Settings& settings) {
  if (!settings.enabled(Switch::kStreamDense)) return "OPSNN_DISABLE names it";
  const std::span<const TensorView> first = call.leaders();
  if (call.op->plugin != nullptr && first[0].dtype != kFloat32)
    return "a plug-in's formula takes float32";
  for (size_t i = 0; call.op->promotion != Promotion::kNone && i < first.size(); ++i) {
    const DType dtype = first[i].dtype;
    if (dtype != ComputeDType(call, i)) return "the operands are promoted";
    if (IsFloat(dtype) || dtype == kInt64) continue;
    const TypedLoop vectors = FindIntegerVectorLoop(call, i, settings.isa);
    if (vectors.loop == nullptr || vectors.dtype != dtype) {
      return Concat(dtype, " is computed in a wider dtype");
    }
  }
  for (const int p : ParamsIn(call.op->sorts.streamed & call.used)) {
    const std::span<const TensorView> tensors = call.tensors_of(p);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const ArgumentName name{call.param(p), i};
      if (!tensors[i].row_major) return Concat(name, " is not dense and row-major");
      if (tensors[i].dtype != first[i].dtype) return Concat(name, " differs in dtype");
    }
  }
  return {};
}

std::shared_ptr<Task> PlanDenseStream(const Call& call, const Settings& settings,
                                      Device& /*device*/) {
  return std::make_shared<StreamTask>(call, settings, &RunDense);
}

std::shared_ptr<Task> PlanTiledStream(const Call& call, const Settings& settings,
                                      Device& /*device*/) {
  return std::make_shared<StreamTask>(call, settings, &RunTiled);
}

}  // namespace opsnn::cpu
