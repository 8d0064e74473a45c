#include "backend/cpu/convert.h"

#include <algorithm>
#include <cstring>

#include "engine/strided_copy.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kStretch = 512;

bool IsHub(DType dtype) { return dtype == kFloat32 || dtype == kFloat64 || dtype == kInt64; }

// Any byte but 0 is true, which a C++ bool may not hold.
enum class Flag : uint8_t {};

template <class To, class From>
To Cast(From x) {
  if constexpr (std::is_same_v<From, Flag>) {
    return x != Flag{} ? To{1} : To{0};
  } else if constexpr (std::is_same_v<To, Flag>) {
    return Flag{x != 0};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::is_same_v<To, uint64_t> && x >= 0x1p63 && x < 0x1p64) return static_cast<To>(x);
    return static_cast<To>(Truncate(x));
  } else {
    return static_cast<To>(x);
  }
}

template <class To, class From>
void CastRun(const std::byte* from, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    StoreUnaligned(to + i * sizeof(To), Cast<To>(LoadUnaligned<From>(from + i * sizeof(From))));
  }
}

template <class Visit>
void WithHub(DType dtype, const Visit& visit) {
  dtype == kFloat32 ? visit(float{}) : dtype == kFloat64 ? visit(double{}) : visit(int64_t{});
}

template <class Visit>
void WithType(DType dtype, const Visit& visit) {
  // clang-format off
  switch (dtype) {
    case kBool: return visit(Flag{});
    case kInt8: return visit(int8_t{});
    case kInt16: return visit(int16_t{});
    case kInt32: return visit(int32_t{});
    case kUint8: return visit(uint8_t{});
    case kUint16: return visit(uint16_t{});
    case kUint32: return visit(uint32_t{});
    case kUint64: return visit(uint64_t{});
    default: return WithHub(dtype, visit);
  }
  // clang-format on
}

// To fp32, on the way to 16 bits.
void ConvertToOddFloats(DType source, const std::byte* from, std::byte* to, int64_t count) {
  WithType(source, [&]<class From>(From /*type*/) {
    if constexpr (sizeof(From) < sizeof(float)) {
      CastRun<float, From>(from, to, count);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        StoreUnaligned(to + i * sizeof(float),
                       OddFloat(LoadUnaligned<From>(from + i * sizeof(From))));
      }
    }
  });
}

// The vector loops take whole steps, so the last few elements go through a padded copy.
void ConvertInSteps(const Loops& loops, DType source, const std::byte* from, DType target,
                    std::byte* to, int64_t count) {
  const auto loop = IsHalf(source) ? loops.widen : loops.narrow;
  const DType narrow = IsHalf(source) ? source : target;
  const int64_t tail = count % kLoopStep, body = count - tail;
  loop(narrow, from, to, body);
  if (tail == 0) return;
  std::byte in[kLoopStep * sizeof(float)] = {}, out[kLoopStep * sizeof(float)];
  std::memcpy(in, from + body * SizeOf(source), tail * SizeOf(source));
  loop(narrow, in, out, kLoopStep);
  std::memcpy(to + body * SizeOf(target), out, tail * SizeOf(target));
}

// Returns false for a pair that has to go through a third dtype.
bool ConvertDirectly(const Loops& loops, DType source, const std::byte* from, DType target,
                     std::byte* to, int64_t count) {
  if (IsHalf(source) || IsHalf(target)) {
    if (source != kFloat32 && target != kFloat32) return false;
    ConvertInSteps(loops, source, from, target, to, count);
  } else if (source == kFloat32 && (target == kInt8 || target == kUint8)) {
    ConvertInSteps(loops, source, from, target, to, count);
  } else if (IsHub(target)) {
    WithHub(target, [&](auto t) {
      WithType(source, [&](auto s) { CastRun<decltype(t), decltype(s)>(from, to, count); });
    });
  } else if (IsHub(source)) {
    WithHub(source, [&](auto s) {
      WithType(target, [&](auto t) { CastRun<decltype(t), decltype(s)>(from, to, count); });
    });
  } else {
    return false;
  }
  return true;
}

}  // namespace

void Convert(const Loops& loops, Run<const std::byte> from, Run<std::byte> to, int64_t count) {
  const int from_size = SizeOf(from.dtype), to_size = SizeOf(to.dtype);
  if (from.dtype == to.dtype) {
    return CopyElements(to_size, to.data, to.stride, from.data, from.stride, count);
  }
  if (from.stride == 1 && to.stride == 1 &&
      ConvertDirectly(loops, from.dtype, from.data, to.dtype, to.data, count)) {
    return;
  }
  const DType hub = IsHalf(from.dtype) || IsHalf(to.dtype) ? kFloat32 : kInt64;
  alignas(64) std::byte gathered[kStretch * 8], between[kStretch * 8], converted[kStretch * 8];
  for (int64_t done = 0; done < count; done += kStretch) {
    const int64_t length = std::min(kStretch, count - done);
    const std::byte* in = from.data + done * from.stride * from_size;
    std::byte* const end = to.data + done * to.stride * to_size;
    std::byte* const out = to.stride == 1 ? end : converted;
    if (from.stride != 1) {
      CopyElements(from_size, gathered, 1, in, from.stride, length);
      in = gathered;
    }
    if (!ConvertDirectly(loops, from.dtype, in, to.dtype, out, length)) {
      if (IsHalf(to.dtype) && !IsHalf(from.dtype)) {
        ConvertToOddFloats(from.dtype, in, between, length);
      } else {
        ConvertDirectly(loops, from.dtype, in, hub, between, length);
      }
      ConvertDirectly(loops, hub, between, to.dtype, out, length);
    }
    if (out != end) CopyElements(to_size, end, to.stride, out, 1, length);
  }
}

}  // namespace opsnn::cpu
