#include <omp.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <utility>

#include "limits/limits.h"
#include "limits/vectors.h"

namespace opsnn::limits {
namespace {

constexpr size_t kLine = 64;

struct Variant {
  size_t lines;     // of one stream, before turning to the next
  size_t prefetch;  // bytes ahead, or 0 to leave it to the hardware
  bool to_l2;       // prefetch only as far as the second-level cache
  bool bypass;      // kWrite streams go around the cache
};

constexpr Variant kVariants[] = {
    {.lines = 4},
    {.lines = 1, .prefetch = 512},
    {.lines = 1, .prefetch = 1024},
    {.lines = 1, .prefetch = 2048},
    {.lines = 1, .prefetch = 4096},
    {.lines = 4, .prefetch = 1024},
    {.lines = 1, .prefetch = 2048, .to_l2 = true},
    {.lines = 1, .bypass = true},
    {.lines = 1, .prefetch = 1024, .bypass = true},
    {.lines = 1, .prefetch = 2048, .bypass = true},
    {.lines = 1, .prefetch = 4096, .bypass = true},
    {.lines = 4, .prefetch = 2048, .bypass = true},
};

// One thread's place in one segment, sorted by what is done there.
struct Cursors {
  std::vector<char*> read, update, write, bypass;

  void Aim(const std::vector<Access>& streams, const Segment& segment, bool may_bypass) {
    for (auto* group : {&read, &update, &write, &bypass}) group->clear();
    for (size_t s = 0; s < streams.size(); ++s) {
      char* start = static_cast<char*>(segment.buffers[s]);
      const bool aligned = reinterpret_cast<uintptr_t>(start) % kLine == 0;
      auto& written = may_bypass && aligned ? bypass : write;
      if (streams[s] == Access::kRead) read.push_back(start);
      if (streams[s] == Access::kUpdate) update.push_back(start);
      if (streams[s] == Access::kWrite) written.push_back(start);
    }
  }
};

// One or two inputs and an output, held in registers. With so few streams, walking lists of them
// leaves fewer lines in flight than a kernel has, and was seen to take half as long again.
template <size_t kReads>
struct FewCursors {
  std::array<char*, kReads> read;
  std::array<char*, 0> update, write;
  std::array<char*, 1> bypass;
};

// Moves whole runs from `begin` on, and returns where it stopped. The accesses are volatile because
// they have no effect that the compiler could see.
template <class Width, Variant kVariant>
size_t MoveRuns(const auto& cursors, size_t begin, size_t end) {
  using Vector = typename Width::Vector;
  constexpr size_t kRun = kVariant.lines * kLine;
  const Vector filler = Vector{} + 1.0F;  // some processors skip writing zeros over zeros
  const std::span<char*const> read = cursors.read, update = cursors.update, write = cursors.write,
                              bypass = cursors.bypass;
  size_t at = begin;
  const auto visit = [&at](std::span<char* const> group, bool prefetch, auto access) {
    for (char* start : group) {
#pragma GCC unroll 16
      for (size_t i = 0; i < kRun; i += sizeof(Vector)) {
        if (kVariant.prefetch > 0 && prefetch && i % kLine == 0) {
          __builtin_prefetch(start + at + i + kVariant.prefetch, 0, kVariant.to_l2 ? 2 : 3);
        }
        access(start + at + i);
      }
    }
  };
  for (; at + kRun <= end; at += kRun) {
    visit(read, true,
          [](char* p) { [[maybe_unused]] Vector x = *reinterpret_cast<volatile Vector*>(p); });
    visit(update, true, [](char* p) {
      *reinterpret_cast<volatile Vector*>(p) = *reinterpret_cast<volatile Vector*>(p);
    });
    visit(write, true, [&](char* p) { *reinterpret_cast<volatile Vector*>(p) = filler; });
    visit(bypass, false, [&](char* p) { Width::Bypass(reinterpret_cast<float*>(p), &filler); });
  }
  return at;
}

void MoveBytes(const Cursors& cursors, size_t begin, size_t end) {
  for (size_t at = begin; at < end; ++at) {
    for (const volatile char* start : cursors.read) static_cast<void>(+start[at]);
    for (volatile char* start : cursors.update) start[at] = start[at];
    for (char* start : cursors.write) start[at] = 1;
    for (char* start : cursors.bypass) start[at] = 1;
  }
}

template <Variant kVariant>
void Move(const Cursors& cursors, size_t begin, size_t end) {
  const size_t rest = WithWidestVectors([&](auto width) {
    const auto move = [&](const auto& held) {
      return MoveRuns<decltype(width), kVariant>(held, begin, end);
    };
    const auto& [read, update, write, bypass] = cursors;
    const bool one_output =
        kVariant.bypass && bypass.size() == 1 && update.empty() && write.empty();
    size_t at = 0;
    if (one_output && read.size() == 1) {
      at = move(FewCursors<1>{{read[0]}, {}, {}, {bypass[0]}});
    } else if (one_output && read.size() == 2) {
      at = move(FewCursors<2>{{read[0], read[1]}, {}, {}, {bypass[0]}});
    } else {
      at = move(cursors);
    }
    return MoveRuns<decltype(width), Variant{.lines = 1}>(cursors, at, end);
  });
  MoveBytes(cursors, rest, end);
}

template <size_t... kIndex>
auto LoopOf(size_t variant, std::index_sequence<kIndex...> /*all variants*/) {
  constexpr void (*kLoops[])(const Cursors&, size_t, size_t) = {Move<kVariants[kIndex]>...};
  return kLoops[variant];
}

size_t LinesOf(const Segment& segment) { return (segment.bytes + kLine - 1) / kLine; }

}  // namespace

MemoryLimit::MemoryLimit(std::vector<Access> streams, std::vector<Segment> segments, int threads)
    : streams_(std::move(streams)),
      segments_(std::move(segments)),
      threads_(threads),
      best_seconds_(INFINITY) {
  if (threads < 1) throw std::invalid_argument("MemoryLimit: threads must be at least 1");
  for (const Segment& segment : segments_) {
    if (segment.buffers.size() != streams_.size()) {
      throw std::invalid_argument("MemoryLimit: a segment must have one buffer for each stream");
    }
  }
}

double MemoryLimit::Measure() {
  if (std::isfinite(best_seconds_)) {
    TimePass(best_variant_);
    return best_seconds_;
  }
  const bool writes = std::count(streams_.begin(), streams_.end(), Access::kWrite) > 0;
  for (size_t v = 0; v < std::size(kVariants); ++v) {
    if (writes || !kVariants[v].bypass) TimePass(v);
  }
  return best_seconds_;
}

void MemoryLimit::TimePass(size_t variant) {
  const auto move = LoopOf(variant, std::make_index_sequence<std::size(kVariants)>());
  size_t lines = 0;
  for (const Segment& segment : segments_) lines += LinesOf(segment);

  const double seconds = Seconds([&] {
#pragma omp parallel num_threads(threads_)
    {
      // Each thread takes an equal stretch of lines, across segment boundaries.
      const size_t thread = omp_get_thread_num(), team = omp_get_num_threads();
      const size_t first = lines * thread / team, last = lines * (thread + 1) / team;
      Cursors cursors;
      size_t base = 0;
      for (const Segment& segment : segments_) {
        const size_t from = std::max(first, base), to = std::min(last, base + LinesOf(segment));
        if (from < to) {
          cursors.Aim(streams_, segment, kVariants[variant].bypass);
          move(cursors, (from - base) * kLine, std::min((to - base) * kLine, segment.bytes));
        }
        base += LinesOf(segment);
      }
#if defined(__x86_64__)
      _mm_sfence();  // bypassing stores are not otherwise ordered before the caller's next access
#endif
    }
  });
  if (seconds < best_seconds_) {
    best_seconds_ = seconds;
    best_variant_ = variant;
  }
}

size_t MemoryLimit::bytes() const {
  size_t per_stream = 0;
  for (const Segment& segment : segments_) per_stream += segment.bytes;
  const size_t updated = std::count(streams_.begin(), streams_.end(), Access::kUpdate);
  return per_stream * (streams_.size() + updated);
}

std::string MemoryLimit::variant() const {
  const Variant& best = kVariants[best_variant_];
  std::string words = std::to_string(best.lines * kLine) + " B runs";
  if (best.prefetch > 0) {
    words += ", prefetch " + std::to_string(best.prefetch) + (best.to_l2 ? " B to L2" : " B to L1");
  }
  return best.bypass ? words + ", non-temporal stores" : words;
}

}  // namespace opsnn::limits
