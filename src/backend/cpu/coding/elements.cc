#include "backend/cpu/coding/elements.h"

#include "engine/axes.h"

namespace opsnn::cpu {
namespace {

// Calls visit(address, stride, elements done, length).
template <class Visit>
void ForEachStretchOf(const TensorView& view, int64_t first, int64_t count, const Visit& visit) {
  if (count == 0) return;
  if (view.row_major) return visit(ElementAt(view, first), 1, 0, count);
  Axes<1> axes;
  for (int k = view.rank - 1; k >= 0; --k) axes.Add(view.dims[k], {view.strides[k]});
  axes.Merge();
  axes.ForEachRun(first, count, [&](const auto& at, int64_t done, int64_t length) {
    visit(ElementAt(view, at[0]), axes[0].strides[0], done, length);
  });
}

}  // namespace

void ReadElements(const Loops& loops, const TensorView& view, int64_t first, int64_t count,
                  DType as, void* array) {
  auto* const to = static_cast<std::byte*>(array);
  ForEachStretchOf(
      view, first, count, [&](const std::byte* from, int64_t stride, int64_t done, int64_t length) {
        Convert(loops, {from, view.dtype, stride}, {to + done * SizeOf(as), as}, length);
      });
}

void WriteElements(const Loops& loops, const TensorView& view, int64_t first, int64_t count,
                   DType as, const void* array) {
  const auto* const from = static_cast<const std::byte*>(array);
  ForEachStretchOf(
      view, first, count, [&](std::byte* to, int64_t stride, int64_t done, int64_t length) {
        Convert(loops, {from + done * SizeOf(as), as}, {to, view.dtype, stride}, length);
      });
}

void ZeroElements(const Loops& loops, const TensorView& view, int64_t first, int64_t count) {
  constexpr int64_t kAtOnce = 512;
  static constexpr int64_t kZeros[kAtOnce] = {};
  for (int64_t done = 0; done < count; done += kAtOnce)
    WriteElements(loops, view, first + done, std::min(kAtOnce, count - done), view.dtype, kZeros);
}

}  // namespace opsnn::cpu
