// The source of a random call's decisions.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace opsnn::test {

// Takes a byte of the fuzzer's input for each decision, so that a small mutation changes one size,
// stride or dtype. When the input runs out, a seeded generator carries on.
class Choices {
 public:
  explicit Choices(uint64_t seed, std::span<const uint8_t> input = {})
      : generator_(seed), input_(input) {}

  int64_t Below(int64_t bound) {
    uint64_t drawn = generator_();
    if (!input_.empty()) {
      drawn = bound <= 256 ? input_[0] : drawn + input_[0];
      input_ = input_.subspan(1);
    }
    return static_cast<int64_t>(drawn % bound);
  }

  bool OneIn(int64_t count) { return Below(count) == count - 1; }

  template <class T>
  T Pick(const std::vector<T>& options) {
    return options[Below(std::ssize(options))];
  }

  template <class T>
  void Shuffle(std::vector<T>& values) {
    for (int64_t i = std::ssize(values); i > 1; --i) std::swap(values[i - 1], values[Below(i)]);
  }

 private:
  std::mt19937_64 generator_;
  std::span<const uint8_t> input_;
};

}  // namespace opsnn::test
