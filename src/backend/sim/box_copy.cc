#include "backend/sim/box_copy.h"

#include <tuple>

#include "core/shape.h"
#include "engine/strided_copy.h"
#include "math/element.h"

namespace opsnn::sim {
namespace {

// Picks may lie anywhere.
constexpr int64_t kFarApart = INT64_MAX;

// The axis to copy runs along: a long one that is close in global memory.
size_t RunAxisOf(const GlobalTensor& tensor, std::span<const Span> spans) {
  const auto rank = [&](size_t k) {
    const bool has_runs = !spans[k].is_picked && spans[k].count > 1;
    return std::tuple(!has_runs, spans[k].count < 8, std::abs(tensor.axes[k][0].strides[0]));
  };
  size_t best = spans.size() - 1;
  for (size_t k = 0; k < spans.size(); ++k) {
    if (rank(k) < rank(best)) best = k;
  }
  return best;
}

// Calls visit(global offset, its stride, local offset, its stride, length) for each run.
template <class Visit>
void ForEachBoxRun(const GlobalTensor& tensor, const GlobalBox& box, const Visit& visit) {
  if (box.count() == 0) return;
  const std::span<const Span> spans = box.spans();
  int64_t pitches[kMostBoxAxes], pitch = 1;
  for (size_t k = spans.size(); k-- > 0; pitch *= spans[k].room()) pitches[k] = pitch;

  const size_t inner = RunAxisOf(tensor, spans);
  const auto walk = [&](const auto& self, size_t k, int64_t global, int64_t local) -> void {
    if (k == inner) return self(self, k + 1, global, local);
    const bool is_last = k == spans.size();
    if (is_last) k = inner;
    const Span& span = spans[k];
    const GlobalAxis& axis = tensor.axes[k];
    const int64_t stride = axis[0].strides[0];
    local += span.before * pitches[k];
    if (is_last && !span.is_picked && axis.rank() == 1) {
      visit(global + span.first * stride, span.count > 1 ? span.step * stride : 1, local,
            pitches[k], span.count);
    } else if (is_last && !span.is_picked && span.step == 1) {
      axis.ForEachRun(span.first, span.count, [&](auto at, int64_t done, int64_t length) {
        visit(global + at[0], stride, local + done * pitches[k], pitches[k], length);
      });
    } else {
      for (int64_t i = 0; i < span.count; ++i) {
        const int64_t from = global + axis.OffsetsOf(span[i])[0], to = local + i * pitches[k];
        is_last ? visit(from, 1, to, 1, 1) : self(self, k + 1, from, to);
      }
    }
  };
  walk(walk, 0, 0, 0);
}

void AddElement(DType dtype, std::byte* to, const std::byte* term) {
  if (dtype == kFloat32) {
    StoreUnaligned(to, LoadUnaligned<float>(to) + LoadUnaligned<float>(term));
  } else if (dtype == kInt64) {
    StoreUnaligned(to, LoadUnaligned<uint64_t>(to) + LoadUnaligned<uint64_t>(term));
  } else {
    StoreElement(dtype, to, LoadElement(dtype, to) + LoadElement(dtype, term));
  }
}

}  // namespace

CopyCost CostOf(const GlobalTensor& tensor, const GlobalBox& box, const HardwareProfile& profile) {
  Stride strides[kMostBoxAxes * 2 * kMaxRank];
  size_t used = 0;
  const GlobalAxis* axis = tensor.axes.data();
  for (const Span& span : box.spans()) {
    if (span.is_picked) {
      strides[used++] = {span.count, kFarApart};
    } else if (span.step > 1 && span.count > 1) {
      strides[used++] = {span.count, (*axis)[0].strides[0] * span.step};
    } else {
      // Where in a joined axis the span starts makes little difference.
      int64_t left = span.count;
      for (int k = 0; k < axis->rank() && left != 1; ++k) {
        strides[used++] = {std::min(left, (*axis)[k].size), (*axis)[k].strides[0]};
        left = left > 0 ? CeilDiv(left, (*axis)[k].size) : 1;
      }
    }
    ++axis;
  }
  return CostOfCopy({strides, used}, SizeOf(tensor.dtype), profile,
                    static_cast<double>(box.count()));
}

void ReadBox(const GlobalTensor& tensor, const GlobalBox& box, std::byte* local) {
  const int size = SizeOf(tensor.dtype);
  ForEachBoxRun(
      tensor, box, [&](int64_t from, int64_t stride, int64_t to, int64_t pitch, int64_t length) {
        CopyElements(size, local + to * size, pitch, tensor.data + from * size, stride, length);
      });
}

void WriteBox(const GlobalTensor& tensor, const GlobalBox& box, const std::byte* local,
              Merge merge) {
  const int size = SizeOf(tensor.dtype);
  ForEachBoxRun(tensor, box,
                [&](int64_t to, int64_t stride, int64_t from, int64_t pitch, int64_t length) {
                  std::byte* const target = tensor.data + to * size;
                  const std::byte* const source = local + from * size;
                  if (merge == Merge::kReplace)
                    return CopyElements(size, target, stride, source, pitch, length);
                  for (int64_t i = 0; i < length; ++i) {
                    AddElement(tensor.dtype, target + i * stride * size, source + i * pitch * size);
                  }
                });
}

GlobalBox AllOf(const GlobalTensor& tensor, int number) {
  GlobalBox box(number);
  for (const GlobalAxis& axis : tensor.axes) box.Add({0, axis.size()});
  return box;
}

}  // namespace opsnn::sim
