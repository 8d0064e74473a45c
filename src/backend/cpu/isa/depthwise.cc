// Convolution of many small groups, with an output channel in each lane. The sums of a run of
// neighbouring pixels stay in registers, so each input that is loaded serves every window that
// covers it.
#include <hwy/highway.h>

#include <cmath>
#include <cstring>

#include "backend/cpu/convolution/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/finish.h"
#include "backend/cpu/isa/gemm_words.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

// With a row of seven taps and one input, these fill 16 registers.
constexpr int kRun = 8;

// The windows of one run. Distances are in bytes.
struct Windows {
  int64_t source, filters, results;  // Where the first row inside the image starts.
  int64_t rows;
  uint32_t inside;  // A bit for each column that lies in the image.
  int64_t count;    // Of results.
};

// The ways to read, for the vector at byte `lane` of a pixel, input channel c of each lane's group.
struct OwnLane {
  static HWY_INLINE int64_t Channels(const SlideBlock& /*block*/) { return 1; }
  HWY_INLINE OwnLane(int64_t lane, int64_t /*c*/, int64_t /*group*/) : offset(lane) {}
  HWY_INLINE F32 Load(const std::byte* from) const { return LoadVec<float>(from); }
  int64_t offset;
};

struct GroupOfVectors {
  static HWY_INLINE int64_t Channels(const SlideBlock& block) { return block.group; }
  HWY_INLINE GroupOfVectors(int64_t lane, int64_t c, int64_t group)
      : offset((lane & -(group * kWordBytes)) + c * kWordBytes) {}
  HWY_INLINE F32 Load(const std::byte* from) const { return BroadcastWord(from); }
  int64_t offset;
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
struct GroupOfFour {
  static HWY_INLINE int64_t Channels(const SlideBlock& /*block*/) { return 4; }
  HWY_INLINE GroupOfFour(int64_t lane, int64_t c, int64_t /*group*/)
      : offset(lane), bytes(static_cast<uint32_t>(0x03020100 + 0x04040404 * c)) {}
  HWY_INLINE F32 Load(const std::byte* from) const {
    return BitCast<F32>(U32(hn::TableLookupBytes(LoadVec<uint32_t>(from).raw, bytes.raw)));
  }
  int64_t offset;
  U32 bytes;  // The shuffle stays within 16 bytes, as a group does.
};
#else
using GroupOfFour = GroupOfVectors;
static_assert(kWordLanes <= 4);
#endif

template <class Reader, int kTaps, int kStep>
class Slider {
  static constexpr int kColumns = (kRun - 1) * kStep + kTaps;
  static constexpr uint32_t kAllInside = (1U << kColumns) - 1;

  // At an edge, the tests go the same way for every vector and row, and are predicted.
  template <bool kAtEdge>
  static HWY_INLINE void AddRow(const Reader& reader, const std::byte* source, int64_t row,
                                int64_t pixel, uint32_t inside, const F32 (&weights)[kTaps],
                                F32 (&sums)[kRun][1]) {
    int64_t at = row + reader.offset;
#pragma GCC unroll 32
    for (int column = 0; column < kColumns; ++column, at += pixel) {
      // One running offset: a register for each column's would spill.
      asm("" : "+r"(at));
      if (kAtEdge && HWY_UNLIKELY((inside >> column & 1U) == 0)) continue;
      const F32 x = reader.Load(source + at);
#pragma GCC unroll 8
      for (int i = 0; i < kRun; ++i) {
        const int t = column - i * kStep;
        if (t >= 0 && t < kTaps) sums[i][0] = MulAdd(x, weights[t], sums[i][0]);
      }
    }
  }

  template <bool kAtEdge>
  static HWY_NOINLINE void SumRun(const SlideBlock& block, const Windows& given) {
    const Windows windows = given;  // No store can change a local.
    const PixelGrid source = block.source, filters = block.filters, results = block.results;
    const std::byte* const bias = block.bias;
    const int64_t pixel = source.column_stride * kWordBytes, line = source.row_stride * kWordBytes;
    const int64_t tap = filters.column_stride * kWordBytes;
    const int64_t tap_line = filters.row_stride * kWordBytes;
    const int64_t result = results.column_stride * kWordBytes, bytes = block.lanes * kWordBytes;
    const int64_t channels = Reader::Channels(block),
                  channel = block.filter_channel_stride * kWordBytes;
    for (int64_t lane = 0; lane < bytes; lane += kVectorBytes) {
      F32 sums[kRun][1];
      const F32 start = bias != nullptr ? LoadVec<float>(bias + lane) : F32(0);
      for (auto& sum : sums) sum[0] = start;
      int64_t row = windows.source, filter_row = windows.filters + lane;
      for (int64_t r = windows.rows; r > 0; --r, row += line, filter_row += tap_line) {
#pragma GCC unroll 1
        for (int64_t c = 0; c < channels; ++c) {
          F32 weights[kTaps];
#pragma GCC unroll 8
          for (int t = 0; t < kTaps; ++t) {
            weights[t] = LoadVec<float>(filters.data + filter_row + c * channel + t * tap);
          }
          AddRow<kAtEdge>(Reader(lane, c, channels), source.data, row, pixel, windows.inside,
                          weights, sums);
        }
      }
      ScaleAndShift(block.finish, lane, sums);
      Bound(block.finish, sums);
      int64_t to = windows.results + lane;
#pragma GCC unroll 8
      for (int i = 0; i < kRun; ++i, to += result) {
        asm("" : "+r"(to));
        if (!kAtEdge || i < windows.count) StoreVec(sums[i][0], results.data + to);
      }
    }
  }

 public:
  static void Slide(const SlideBlock& block) {
    const SlideAxis down = block.down, across = block.across;
    for (int64_t i = 0; i < down.results; ++i) {
      const int64_t top = down.first + i * down.step, skipped = top < 0 ? -top : 0;
      for (int64_t j = 0; j < across.results; j += kRun) {
        const int64_t left = across.first + j * kStep;
        const int64_t count = Least(across.results - j, kRun);
        const int64_t first = Least(left < 0 ? -left : 0, kColumns);
        const int64_t end = Least(across.pixels - left, (count - 1) * kStep + kTaps);
        const Windows windows = {
            ((top + skipped) * block.source.row_stride + left * block.source.column_stride) *
                kWordBytes,
            skipped * block.filters.row_stride * kWordBytes,
            (i * block.results.row_stride + j * block.results.column_stride) * kWordBytes,
            Least(down.taps, down.pixels - top) - skipped,
            end > first ? (1U << end) - (1U << first) : 0,
            count};
        windows.inside == kAllInside ? SumRun<false>(block, windows) : SumRun<true>(block, windows);
      }
    }
  }
};

template <class Reader, int kTaps>
HWY_INLINE void SlideWith(const SlideBlock& block) {
  block.across.step == 1 ? Slider<Reader, kTaps, 1>::Slide(block)
                         : Slider<Reader, kTaps, 2>::Slide(block);
}

void Slide(const SlideBlock& block) {
  if (block.group == 4) return SlideWith<GroupOfFour, 3>(block);
  if (block.group > 4) return SlideWith<GroupOfVectors, 3>(block);
  if (block.across.taps == 3) return SlideWith<OwnLane, 3>(block);
  block.across.taps == 5 ? SlideWith<OwnLane, 5>(block) : SlideWith<OwnLane, 7>(block);
}

}  // namespace

constinit const SlideLoop kSlideLoop = &Slide;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
