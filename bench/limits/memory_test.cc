// The bare loop runs on live tensors, so it must write all of a kWrite stream and nothing else.
#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

#include "limits/limits.h"

namespace {

using opsnn::limits::Access;

// Of at most three streams, the last is the one written.
bool TouchesOnlyWhatItShould(const std::vector<Access>& streams, size_t offset, int threads) {
  constexpr size_t kSlot = 8192;
  constexpr unsigned char kFresh = 0xAA;  // the loop never writes this byte
  const size_t sizes[] = {0, 1, 63, 64, 65, 255, 256, 1000, 4096, 5001};
  alignas(64) static unsigned char memory[3 * std::size(sizes) * kSlot];
  std::generate(std::begin(memory), std::end(memory), std::mt19937(1));

  std::vector<opsnn::limits::Segment> segments;
  std::vector<bool> written(sizeof memory);
  size_t at = offset, total = 0;
  for (const size_t bytes : sizes) {
    const std::vector<void*> slots = {memory + at, memory + at + kSlot, memory + at + 2 * kSlot};
    segments.push_back({{slots.end() - std::ssize(streams), slots.end()}, bytes});
    std::fill_n(memory + at + 2 * kSlot, bytes, kFresh);
    std::fill_n(written.begin() + at + 2 * kSlot, bytes, true);
    at += 3 * kSlot;
    total += bytes;
  }
  const std::vector before(std::begin(memory), std::end(memory));

  opsnn::limits::MemoryLimit limit(streams, segments, threads);
  limit.Measure();
  for (size_t i = 0; i < sizeof memory; ++i) {
    if ((memory[i] != before[i]) != written[i]) return false;
  }
  return limit.bytes() == (streams.size() + std::ranges::count(streams, Access::kUpdate)) * total;
}

}  // namespace

int main() {
  using enum Access;
  const std::vector<Access> kinds[] = {
      {kRead, kUpdate, kWrite}, {kRead, kRead, kWrite}, {kRead, kWrite}};
  for (size_t kind = 0; kind < std::size(kinds); ++kind) {
    for (const size_t offset : {0, 2, 16, 64}) {
      for (const int threads : {1, 2, 7}) {
        if (TouchesOnlyWhatItShould(kinds[kind], offset, threads)) continue;
        std::fprintf(stderr, "streams %zu: wrong bytes at offset %zu on %d threads\n", kind, offset,
                     threads);
        return 1;
      }
    }
  }
}
