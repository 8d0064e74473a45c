#include "backend/cuda/stream.h"

#include <algorithm>
#include <optional>

#include "backend/cuda/kernels.h"
#include "backend/cuda/launcher.h"
#include "backend/cuda/numbers.h"
#include "core/fork.h"
#include "engine/stream_layout.h"
#include "engine/streams.h"
#include "math/float_mode.h"

namespace opsnn::cuda {
namespace {

constexpr int64_t kMostDenseTiles = 4, kMostStridedTiles = 8;

const CompiledFormula* FindFormula(const Operator& op) {
  static constinit Lazy<std::vector<CompiledFormula>> compiled;
  const std::vector<CompiledFormula>& formulas = compiled.Get([] {
    auto all = std::make_unique<std::vector<CompiledFormula>>(OptimizerFormulas());
    std::ranges::copy(ElementwiseFormulas(), std::back_inserter(*all));
    return all;
  });
  const auto found = std::ranges::find(formulas, op.formula_key, &CompiledFormula::key);
  return op.plugin == nullptr && found != formulas.end() ? &*found : nullptr;
}

class StreamTask final : public Task {
 public:
  StreamTask(const Call& call, const Settings& settings)
      : formula_(*FindFormula(*call.op)),
        streams_(call),
        slots_(std::popcount(call.op->sorts.streamed)),
        on_device_(NumbersInTensors(call) != 0),
        dense_grid_(ElementCount(call) / Octet::kElements, kMostDenseTiles),
        strided_grid_(ElementCount(call), kMostStridedTiles),
        positions_(PositionCount(call)),
        lanes_(positions_.size()),
        coefficients_(on_device_ ? 0 : positions_.size()) {
    for (size_t i = 0; i < positions_.size(); ++i) {
      const DType dtype = LoopDType(call, streams_, i);
      lanes_[i] = SizeOf(dtype) == 2 ? kFloat32 : dtype;
      Position& position = positions_[i];
      position.walk = walks_.size();
      const bool contiguous = AddWalk(call, i, ResultDType(call, i, dtype));
      position.walk_end = walks_.size();
      position.dense_if_aligned = contiguous && lanes_[i] == kFloat32 &&
                                  settings.enabled(Switch::kStreamDense) &&
                                  std::ranges::all_of(streams_, [&](const Stream& stream) {
                                    return Octet::Takes(call.tensor(stream.param, i).dtype);
                                  });
    }
  }

  uint64_t WorkspaceBytes() const override {
    return on_device_ ? Prepared::Bytes(positions_.size()) + kScratchSlack : 0;
  }

  void Run(const Call& call, void* workspace) override {
    const FloatMode mode(Subnormals::kKeep);
    const Word scratch = on_device_ ? ScratchIn(workspace) : 0;
    if (on_device_) {
      EnqueuePrepare(call, formula_.prepare, lanes_, scratch);
    } else {
      PrepareCoefficients(call, coefficients_);
    }
    EnqueueLoops(call, scratch);
    EnqueueAdvance(call, scratch);
  }

  void Explain(const Call& /*call*/, Json& explanation) override {
    const auto dense = std::ranges::count(positions_, true, &Position::dense_if_aligned);
    explanation
        .Add("plan", Json::Object()
                         .Add("blockThreads", kBlockThreads)
                         .Add("densePositions", dense)
                         .Add("denseTilesPerBlock", dense_grid_.tiles_per_block)
                         .Add("stridedPositions", std::ssize(positions_) - dense)
                         .Add("stridedTilesPerBlock", strided_grid_.tiles_per_block))
        .Add("notes", Json::Array().Add("A dense position goes to the strided kernel if one of its "
                                        "addresses is not a multiple of 16."))
        .Add("cores", Json::Array());
  }

 private:
  struct Position {
    size_t walk, walk_end;  // In `walks_`.
    bool dense_if_aligned;
  };

  // Appends the part of a strided record that follows the addresses, and returns whether all
  // streams are contiguous in one order.
  bool AddWalk(const Call& call, size_t i, DType result) {
    const StreamAxes axes = AxesOfStreams(call, streams_, i, WalkOrder::kMemory);
    walks_.insert(walks_.end(), {Word(axes.rank()), Word{result}});
    bool contiguous = axes.rank() == 1;
    for (int axis = 0; axis < axes.rank(); ++axis) {
      walks_.push_back(axes[axis].size);
      walks_.resize(walks_.size() + slots_);
      for (const Stream& stream : streams_) {
        const int64_t stride = axes[axis].strides[stream.slot];
        contiguous &= stride == 1;
        walks_.end()[stream.slot - slots_] = stride * SizeOf(call.tensor(stream.param, i).dtype);
      }
    }
    return contiguous;
  }

  void EnqueueLoops(const Call& call, Word scratch) const {
    const KernelEntry kernels[] = {formula_.dense, formula_.strided_float32,
                                   formula_.strided_float64, formula_.strided_int64};
    std::optional<Launcher> launchers[std::size(kernels)];
    Batch::Header header{.on = call.on, .scratch = scratch, .variant = formula_.variant};
    for (const int p : ParamsIn(call.op->sorts.alarms))
      header.alarm = WordOf(call.tensor(p, 0).data());

    Word record[StreamRecord::kMostWords];
    Word coefficients[kMaxCoefficients];
    const size_t coefficient_count = on_device_ ? 0 : formula_.coefficient_count;
    for (size_t i = 0; i < positions_.size(); ++i) {
      const int64_t size = call.leaders()[i].size;
      if (size == 0) continue;
      Word* end = record + StreamRecord::kAddresses + slots_;
      std::fill(record, end, 0);
      record[StreamRecord::kSize] = size;
      record[StreamRecord::kPosition] = i;
      bool dense = positions_[i].dense_if_aligned;
      for (const Stream& stream : streams_) {
        const TensorView& tensor = call.tensor(stream.param, i);
        DTypeWords::Set(record + StreamRecord::kDTypes, stream.slot, tensor.dtype);
        record[StreamRecord::kAddresses + stream.slot] = WordOf(tensor.data());
        dense &= WordOf(tensor.data()) % Octet::kAlignment == 0;
      }
      if (!dense) {
        end = std::copy(walks_.data() + positions_[i].walk, walks_.data() + positions_[i].walk_end,
                        end);
      }
      for (size_t k = 0; k < coefficient_count; ++k) {
        coefficients[k] = CoefficientWord(coefficients_[i][k], lanes_[i]);
      }

      const int which = dense ? 0 : lanes_[i] == kFloat32 ? 1 : lanes_[i] == kFloat64 ? 2 : 3;
      const Grid& grid = dense ? dense_grid_ : strided_grid_;
      header.tiles_per_block = grid.tiles_per_block;
      if (!launchers[which]) launchers[which].emplace(kernels[which], header);
      launchers[which]->Add(grid.BlocksFor(dense ? Octet::UnitsOf(size) : size), {record, end},
                            {coefficients, coefficient_count});
    }
    for (std::optional<Launcher>& launcher : launchers) {
      if (launcher) launcher->Flush();
    }
  }

  const CompiledFormula& formula_;
  Streams streams_;
  int slots_;
  bool on_device_;  // Whether the coefficients are worked out there.
  Grid dense_grid_, strided_grid_;
  std::vector<Position> positions_;
  std::vector<DType> lanes_;  // What each position computes in: float32, float64 or int64.
  std::vector<Word> walks_;
  std::vector<CoefficientArray> coefficients_;
};

}  // namespace

std::string_view WhyNoStreamKernel(const Operator& op) {
  const CompiledFormula* formula = FindFormula(op);
  if (formula == nullptr) return "its formula is not compiled for the GPU";
  if (formula->prepare == nullptr || op.promotion == Promotion::kNone) return "";
  // PrepareBody does not convert these to each position's dtype, as the host does.
  const bool rounds = std::ranges::any_of(op.params, &Param::rounded);
  return op.sorts.attributes != 0 || rounds ? "it promotes attributes beside numbers in tensors"
                                            : "";
}

std::shared_ptr<Task> PlanStream(const Call& call, const Settings& settings, Device& /*device*/) {
  return std::make_shared<StreamTask>(call, settings);
}

}  // namespace opsnn::cuda
