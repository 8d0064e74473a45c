// Norms in two launches and a fixed order, so that a result has the same bits every time. The sums
// are in double: that costs less than the loads, and no square of a narrower dtype overflows.
#include "backend/cuda/batch.h"
#include "backend/cuda/kernels.h"
#include "backend/cuda/norm_variant.h"
#include "math/functions.h"

namespace opsnn::cuda {
namespace {

OPSNN_HOST_DEVICE double Combine(NormOrder order, double a, double b) {
  return order == NormOrder::kInfinity ? Max(Scalar<double>(a), Scalar<double>(b)).raw : a + b;
}

OPSNN_HOST_DEVICE double WithTerm(NormOrder order, double total, double x) {
  return order == NormOrder::kTwo ? fma(x, x, total) : Combine(order, total, fabs(x));
}

// Combine for every variant, kept out of the loop over octets. hypot would let infinity hide NaN.
OPSNN_HOST_DEVICE double Join(NormOrder order, double a, double b) {
  return order == kTwoByHypot && !IsNan(Scalar<double>(a + b)) ? hypot(a, b) : Combine(order, a, b);
}

// Each thread gathers a total; 16 threads combine 16 totals each; one combines theirs.
template <class Work>
struct BlockTotalBody {
  using Arguments = Batch;
  static constexpr int kPhases = 3;
  static constexpr int kFan = 16;
  static_assert(kFan * kFan == kBlockThreads);

  struct Shared {
    double of_threads[kBlockThreads];
    double of_groups[kFan];
  };

  OPSNN_HOST_DEVICE static void Run(const Batch& batch, Thread thread, int phase, Shared& shared) {
    const auto order = static_cast<NormOrder>(batch.header.variant);
    if (phase == 0) {
      shared.of_threads[thread.index] = Work::Gather(batch, order, thread);
    } else if (phase == 1 && thread.index < kFan) {
      shared.of_groups[thread.index] = TotalOf(order, shared.of_threads + thread.index, kFan);
    } else if (phase == 2 && thread.index == 0) {
      Work::Deliver(batch, order, thread.block, TotalOf(order, shared.of_groups, 1));
    }
  }

  OPSNN_HOST_DEVICE static double TotalOf(NormOrder order, const double* totals, int stride) {
    double total = 0;
    for (int k = 0; k < kFan; ++k) total = Join(order, total, totals[k * stride]);
    return total;
  }
};

struct NormPartials {
  OPSNN_HOST_DEVICE static double Gather(const Batch& batch, NormOrder order, Thread thread) {
    const Batch::Entry entry = batch.Find(thread.block);
    const Word* const record = entry.record;
    const auto size = static_cast<int64_t>(record[NormRecord::kSize]);
    const auto dtype = static_cast<DType>(record[NormRecord::kDType]);
    const Word data = record[NormRecord::kAddress];
    const int64_t first_tile = entry.block * batch.header.tiles_per_block;
    double total = 0;
    // Octets are of a narrower dtype, and can still be squared.
    const bool squares_first = order == kTwoByHypot && record[NormRecord::kRank] == 0;
    if (squares_first) order = NormOrder::kTwo;
    OPSNN_ROLLED
    for (int64_t tile = first_tile; tile < first_tile + batch.header.tiles_per_block; ++tile) {
      if (record[NormRecord::kRank] != 0) {
        const int64_t element = tile * kBlockThreads + thread.index;
        if (element >= size) break;
        const double x = LoadAs<double>(AddressOf(record, element), dtype);
        total = order == kTwoByHypot ? Join(order, total, fabs(x)) : WithTerm(order, total, x);
        continue;
      }
      const Octet::Place place = Octet::PlaceOf(tile, thread.index, size, dtype == kFloat32);
      if (place.first >= size) break;
      Octet octet;
      place.lone ? octet.LoadLone(data, dtype, place.first) : octet.Load(data, dtype, place);
      octet.Widen(dtype);
      OPSNN_UNROLL
      for (int i = 0; i < Octet::kElements; ++i) total = WithTerm(order, total, octet.Get(i));
    }
    return squares_first ? sqrt(total) : total;
  }

  OPSNN_HOST_DEVICE static Word AddressOf(const Word* record, Word element) {
    Word address = record[NormRecord::kAddress];
    const Word* axis = record + NormRecord::kAxes;
    OPSNN_ROLLED
    for (Word left = record[NormRecord::kRank]; left > 1; --left, axis += 2) {
      address += element % axis[0] * axis[1];
      element /= axis[0];
    }
    return address + element * axis[1];
  }

  OPSNN_HOST_DEVICE static void Deliver(const Batch& batch, NormOrder /*order*/, uint32_t block,
                                        double total) {
    const Batch::Entry entry = batch.Find(block);
    const Word partial = entry.record[NormRecord::kFirstPartial] + entry.block;
    At<double>(batch.header.scratch + partial * sizeof(double)) = total;
  }
};

// One block for each norm.
struct NormTotals {
  OPSNN_HOST_DEVICE static double Gather(const Batch& batch, NormOrder order, Thread thread) {
    const Word* const record = batch.Find(thread.block).record;
    double total = 0;
    for (Word k = record[TotalRecord::kFirstPartial] + thread.index;
         k < record[TotalRecord::kEndPartial]; k += kBlockThreads) {
      total = Join(order, total, At<const double>(batch.header.scratch + k * sizeof(double)));
    }
    return total;
  }

  OPSNN_HOST_DEVICE static void Deliver(const Batch& batch, NormOrder order, uint32_t block,
                                        double total) {
    const Word* const record = batch.Find(block).record;
    StoreAs(record[TotalRecord::kAddress], static_cast<DType>(record[TotalRecord::kDType]),
            order == NormOrder::kTwo ? sqrt(total) : total);
  }
};

}  // namespace

KernelEntry NormPartialsKernel() { return EntryOf<BlockTotalBody<NormPartials>>(); }
KernelEntry NormTotalsKernel() { return EntryOf<BlockTotalBody<NormTotals>>(); }

}  // namespace opsnn::cuda
