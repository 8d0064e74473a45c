// The loops of rotation_loops.h. They round as the formula RotatePairs does.
#include <hwy/highway.h>

#include "backend/cpu/stream/rotation_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/lanes.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <DType kDType>
class Row {
 public:
  HWY_INLINE Row(const Matrix& matrix, int64_t i)
      : data_(matrix.data + i * matrix.row_stride * kSize) {}

  HWY_INLINE F32 operator[](int64_t j) const { return AllLanes().Load<kDType>(data_ + j * kSize); }
  HWY_INLINE void Put(int64_t j, F32 x) const { AllLanes().Store<kDType>(x, data_ + j * kSize); }

 private:
  static constexpr int64_t kSize = SizeOf(kDType);

  std::byte* data_;
};

template <DType kDType, DType kAngles>
void RotateHalves(const RotatedRows& original) {
  const RotatedRows rows = original;
  const int64_t half = rows.columns / 2;
  for (int64_t i = 0; i < rows.rows; ++i) {
    const Row<kDType> x(rows.x, i), out(rows.out, i);
    const Row<kAngles> cos(rows.cos, i), sin(rows.sin, i);
    for (int64_t j = 0, k = half; j < half; j += F32::kLanes, k += F32::kLanes) {
      const F32 a = x[j], b = x[k];
      const F32 first = NegMulAdd(b, sin[j], a * cos[j]), second = MulAdd(a, sin[k], b * cos[k]);
      out.Put(j, first);
      out.Put(k, second);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
template <DType kDType, DType kAngles>
void RotateNeighbours(const RotatedRows& original) {
  const RotatedRows rows = original;
  for (int64_t i = 0; i < rows.rows; ++i) {
    const Row<kDType> x(rows.x, i), out(rows.out, i);
    const Row<kAngles> cos(rows.cos, i), sin(rows.sin, i);
    for (int64_t j = 0; j < rows.columns; j += F32::kLanes) {
      const F32 own = x[j], other = hn::Reverse2(F32::Tag(), own.raw);
      const F32 along = own * cos[j], across = sin[j];
      out.Put(j,
              hn::OddEven(MulAdd(other, across, along).raw, NegMulAdd(other, across, along).raw));
    }
  }
}
#endif

template <DType kDType, DType kAngles>
RotationLoop FindAs(bool neighbours, int64_t columns) {
  if (!neighbours) return columns / 2 % F32::kLanes == 0 ? &RotateHalves<kDType, kAngles> : nullptr;
#if HWY_TARGET != HWY_SCALAR
  if (columns % F32::kLanes == 0) return &RotateNeighbours<kDType, kAngles>;
#endif
  return nullptr;
}

template <DType kDType>
RotationLoop FindFor(DType angles, bool neighbours, int64_t columns) {
  if (angles == kDType) return FindAs<kDType, kDType>(neighbours, columns);
  return angles == kFloat32 ? FindAs<kDType, kFloat32>(neighbours, columns) : nullptr;
}

RotationLoop Find(DType x, DType angles, bool neighbours, int64_t columns) {
  if (x == kFloat32) return FindFor<kFloat32>(angles, neighbours, columns);
  if (x == kFloat16) return FindFor<kFloat16>(angles, neighbours, columns);
  return x == kBfloat16 ? FindFor<kBfloat16>(angles, neighbours, columns) : nullptr;
}

}  // namespace

constinit const RotationFinder kRotationLoops = &Find;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
