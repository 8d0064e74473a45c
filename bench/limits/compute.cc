#include <algorithm>
#include <cstddef>

#include "limits/limits.h"
#include "limits/vectors.h"

namespace opsnn::limits {
namespace {

// Enough independent chains to hide the latency of every multiply-add unit, and no more than fit
// the registers.
#if defined(__aarch64__)
constexpr int kChains = 24;
#else
constexpr int kChains = 12;
#endif
constexpr int kIterations = 1 << 22;
constexpr int kRounds = 8;

// Returns the number of operations done.
template <class Width>
double MultiplyAddLoop() {
  using Vector = typename Width::Vector;
  // Volatile at both ends, so that the compiler can neither merge the chains nor drop them.
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + opaque;
  for (int i = 0; i < kIterations; ++i) {
#pragma GCC unroll 24
    for (Vector& chain : chains) Width::MultiplyAdd(&chain, &factor);
  }
  [[maybe_unused]] volatile Vector sink;
  for (const Vector& chain : chains) sink = chain;
  constexpr size_t kLanes = sizeof(Vector) / sizeof(float);
  return 2.0 * kLanes * kChains * kIterations;
}

}  // namespace

double ComputeLimit(int threads) {
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    double operations = 0;
    const double seconds = Seconds([&] {
#pragma omp parallel num_threads(std::max(threads, 1)) reduction(+ : operations)
      operations +=
          WithWidestVectors([](auto width) { return MultiplyAddLoop<decltype(width)>(); });
    });
    best = std::max(best, operations / seconds);
  }
  return best;
}

}  // namespace opsnn::limits
