// The GPU's reading of engine/streams.cc: what happens to the numbers held in tensors before and
// after a formula's loop. Nothing here waits for the host.
#pragma once

#include <cstring>

#include "backend/cuda/number_batch.h"
#include "engine/formula.h"

namespace opsnn::cuda {

template <class Op>
inline constexpr ParamMask kNumbersInTensors = [] {
  const ParamSorts sorts(Op::kParams);
  return sorts.tensors & ~sorts.streamed & ~sorts.alarms;
}();

// One block. Each thread checks the numbers of one position and works out its coefficients, in
// double; then the first thread gives the verdict.
template <class Op, class Params = std::make_index_sequence<Op::kParams.size()>>
class PrepareBody;

template <class Op, size_t... kParam>
class PrepareBody<Op, std::index_sequence<kParam...>> {
 public:
  using Arguments = NumberBatch;
  static_assert(sizeof...(kParam) <= NumberBatch::kMostParams);
  static constexpr int kPhases = 2;
  static constexpr int kLeastBlocks = 1;  // Or ptxas may spill, to make room for more.

  struct Shared {
    double numbers[kBlockThreads];
    int outcomes[kBlockThreads];  // kFine, kSkip, or the parameter whose number is bad.
  };

  OPSNN_HOST_DEVICE static void Run(const NumberBatch& batch, Thread thread, int phase,
                                    Shared& shared) {
    if (phase == 0 && thread.index < batch.count) PreparePosition(batch, thread.index, shared);
    if (phase == 1 && thread.index == 0) GiveVerdict(batch, shared);
  }

 private:
  static constexpr int kFine = -1, kSkip = -2;

  struct Reading {
    double numbers[kMaxParams + 1];
    int next;
    int outcome;
    double culprit;
  };

  OPSNN_HOST_DEVICE static void PreparePosition(const NumberBatch& batch, uint32_t i,
                                                Shared& shared) {
    int each = 0;
    ((each += static_cast<int>(batch.in_tensors >> kParam & 1U)), ...);
    Reading reading{{batch.attributes[kParam]...}, static_cast<int>(i) * each, kFine};
    reading.numbers[kMaxParams] = batch.first_size;
    const DType lane = batch.lanes[i];
    (Read<kParam>(batch, lane, reading), ...);
    shared.outcomes[i] = reading.outcome;
    shared.numbers[i] = reading.culprit;

    constexpr size_t kCount = kCoefficientCount<Op>;
    double coefficients[kCount];
    if constexpr (requires { typename Op::template Coefficients<double>; }) {
      const auto prepared = Op::Prepare(Numbers<Op>{reading.numbers});
      memcpy(coefficients, &prepared, sizeof prepared);
    } else {
      ((coefficients[kParam] = reading.numbers[kParam]), ...);
    }
    const Word to = Prepared::CoefficientsAt(batch.scratch, batch.first_position + i);
    OPSNN_UNROLL
    for (size_t k = 0; k < kCount; ++k) {
      At<Word>(to + k * sizeof(Word)) = CoefficientWord(coefficients[k], lane);
    }
  }

  template <size_t p>
  OPSNN_HOST_DEVICE static void Read(const NumberBatch& batch, DType lane, Reading& reading) {
    if constexpr ((kNumbersInTensors<Op> & BitOf(p)) != 0) {
      if ((batch.in_tensors >> p & 1U) == 0) return;
      const Word address = batch.addresses[reading.next];
      const DType dtype = batch.dtypes[reading.next++];
      const double number = LoadAs<double>(address, dtype);
      reading.numbers[p] = number;
      if constexpr (Op::kDefinition.promotion != Promotion::kNone) {
        if (lane == kInt64)
          reading.numbers[p] = std::bit_cast<double>(LoadAs<int64_t>(address, dtype));
      }

      if constexpr (Op::kParams[p].duty == Param::Duty::kSkipIfOne) {
        if (number == 1) reading.outcome = kSkip;
      }
      if constexpr (!Op::kParams[p].range.text.empty()) {
        constexpr double kLowest = Op::kParams[p].range.lowest;
        constexpr double kHighest = Op::kParams[p].range.highest;
        if (reading.outcome != kFine || (number >= kLowest && number <= kHighest)) return;
        reading.outcome = p;
        reading.culprit = number;
      }
    }
  }

  // A long list takes several launches, and a stop in any of them stands.
  OPSNN_HOST_DEVICE static void GiveVerdict(const NumberBatch& batch, const Shared& shared) {
    Word& verdict = At<Word>(batch.scratch);
    if (batch.first_position > 0 && verdict == Prepared::kStop) return;
    uint32_t i = 0;
    while (i < batch.count && shared.outcomes[i] == kFine) ++i;
    verdict = i == batch.count ? Prepared::kGo : Prepared::kStop;
    if (i == batch.count || shared.outcomes[i] == kSkip) return;

    volatile FaultReport& report = At<FaultReport>(batch.report);
    if (report.raised != 0) return;
    report.param = shared.outcomes[i];
    report.position = batch.first_position + i;
    report.number = shared.numbers[i];
    report.op = batch.op;
#ifdef __CUDA_ARCH__
    __threadfence_system();
#endif
    report.raised = 1;
  }
};

// A thread for each step counter.
struct AdvanceBody {
  using Arguments = NumberBatch;

  OPSNN_HOST_DEVICE static void Run(const NumberBatch& batch, Thread thread) {
    const uint32_t i = thread.block * kBlockThreads + thread.index;
    if (i >= batch.count || At<const Word>(batch.scratch) == Prepared::kStop) return;
    const Word address = batch.addresses[i];
    StoreAs(address, batch.dtypes[i], LoadAs<double>(address, batch.dtypes[i]) + 1);
  }
};

}  // namespace opsnn::cuda
