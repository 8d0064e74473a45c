// What this machine can do at best: bare loops that share no code with the library.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

namespace opsnn::limits {

// A kUpdate stream is written back unchanged. A kWrite stream loses its contents.
enum class Access { kRead, kWrite, kUpdate };

// One position of a tensor list: a buffer of `bytes` bytes for each stream, at any alignment.
struct Segment {
  std::vector<void*> buffers;
  size_t bytes;
};

// The time that moving an operator's data takes with no arithmetic at all.
class MemoryLimit {
 public:
  // Throws std::invalid_argument unless threads > 0 and each segment has a buffer per stream.
  MemoryLimit(std::vector<Access> streams, std::vector<Segment> segments, int threads);

  // Returns the seconds of the fastest pass so far. The first call makes one pass with each variant
  // of the loop, and a later call one pass with the fastest; alternate it with the operator.
  double Measure();

  // What one pass moves: an updated byte counts twice.
  size_t bytes() const;

  // The fastest variant so far, in words.
  std::string variant() const;

 private:
  void TimePass(size_t variant);

  std::vector<Access> streams_;
  std::vector<Segment> segments_;
  int threads_;
  size_t best_variant_ = 0;
  double best_seconds_;
};

// fp32 operations per second of a multiply-add loop that stays in registers. Takes about 0.1 s.
double ComputeLimit(int threads);

// The wall-clock time of one call.
template <class Work>
double Seconds(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace opsnn::limits
