#include "backend/cuda/numbers.h"

#include <algorithm>

#include "backend/cuda/kernels.h"
#include "backend/cuda/queue.h"
#include "core/shape.h"

namespace opsnn::cuda {

void EnqueuePrepare(const Call& call, KernelEntry kernel, std::span<const DType> lanes,
                    Word scratch) {
  NumberBatch batch{.in_tensors = NumbersInTensors(call),
                    .op = call.op,
                    .scratch = scratch,
                    .report = FaultReportAddress()};
  for (int p = 0; p < call.param_count(); ++p) batch.attributes[p] = call.arguments[p].number;
  batch.first_size = static_cast<double>(call.leaders().front().size);

  const size_t most =
      std::min(kBlockThreads, NumberBatch::kMostNumbers / std::popcount(batch.in_tensors));
  for (; batch.first_position < lanes.size(); batch.first_position += batch.count) {
    batch.count = std::min(most, lanes.size() - batch.first_position);
    int next = 0;
    for (uint32_t i = 0; i < batch.count; ++i) {
      const auto position = static_cast<int64_t>(batch.first_position + i);
      batch.lanes[i] = lanes[position];
      for (const int p : ParamsIn(batch.in_tensors)) {
        const TensorView& tensor = call.tensor(p, position);
        const bool one_each = call.param(p).form == Param::Form::kOnePerPosition;
        const int64_t offset = one_each ? position * tensor.strides[0] * SizeOf(tensor.dtype) : 0;
        batch.addresses[next] = WordOf(tensor.data() + offset);
        batch.dtypes[next++] = tensor.dtype;
      }
    }
    Enqueue(kernel, 1, &batch);
  }
}

void EnqueueAdvance(const Call& call, Word scratch) {
  for (const int p : ParamsIn(call.op->sorts.counters & call.used)) {
    NumberBatch batch{.scratch = scratch};
    for (auto counters = call.tensors_of(p); !counters.empty();
         counters = counters.subspan(batch.count)) {
      batch.count = std::min<size_t>(counters.size(), NumberBatch::kMostNumbers);
      for (uint32_t i = 0; i < batch.count; ++i) {
        batch.addresses[i] = WordOf(counters[i].data());
        batch.dtypes[i] = counters[i].dtype;
      }
      Enqueue(AdvanceKernel(), CeilDiv(batch.count, kBlockThreads), &batch);
    }
  }
}

}  // namespace opsnn::cuda
