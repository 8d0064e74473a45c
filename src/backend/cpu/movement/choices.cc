// Each choice has 64 random bits, at its row-major number in the stream. It replaces them in the
// workspace, so the output is written only once all the weights have passed.
#include "engine/choices.h"

#include <atomic>

#include "backend/cpu/movement/choice_kernels.h"
#include "backend/cpu/movement/generate_loops.h"
#include "backend/cpu/movement/row_major.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class ChoosingTask : public CpuTask {
 protected:
  ChoosingTask(const Call& call, const Settings& settings, const TensorView& out)
      : CpuTask(call, settings), groups_(SplitEvenly(CeilDiv(out.size, kGroup), 256, team_)) {
    scratch_bytes_ = groups_.units * kGroup * 8;
  }

  uint64_t* Draw(const RandomSource& source, std::byte* scratch) const {
    InParallel(groups_, [&](int /*part*/, int64_t first, int64_t end) {
      GenerateLoopsFor(settings_.isa)
          .words(source.Read(), first * kWordsPerGroup, (end - first) * kWordsPerGroup,
                 scratch + first * kGroup * 8);
    });
    return reinterpret_cast<uint64_t*>(scratch);
  }

  void Deliver(const std::byte* scratch, const TensorView& out) const {
    InParallel(groups_, [&](int /*part*/, int64_t first, int64_t end) {
      const int64_t count = std::min(end * kGroup, out.size) - first * kGroup;
      RowMajor(out).Write(Mover(settings_), first * kGroup, count,
                          {scratch + first * kGroup * 8, kInt64});
    });
  }

 private:
  static constexpr int64_t kGroup = kWordsPerGroup / 2;
  const EvenSplit groups_;
};

// Node k is the sum of nodes 2k and 2k + 1, and the weights are the last half of the nodes. Sums
// are only ever added afresh, so taking a large weight out leaves no rounding error behind.
class SumTree {
 public:
  SumTree(double* nodes, int64_t classes) : nodes_(nodes), classes_(classes) {}

  double* weights() const { return nodes_ + classes_; }
  double total() const { return nodes_[1]; }
  static bool IsWeight(double weight) { return weight >= 0 && weight <= DBL_MAX; }

  // Returns whether the weights make a distribution.
  bool Build() const {
    // Of a negative number, an infinity or NaN, these bits or their successor have the top one set.
    uint64_t flaws = 0;
    for (int64_t k = 0; k < classes_; ++k) {
      const auto bits = std::bit_cast<uint64_t>(weights()[k] + 0.0);
      flaws |= bits | (bits + (uint64_t{1} << 52));
    }
    if (flaws >> 63 != 0) return false;
    AddAll();
    if (std::isinf(total())) {
      for (int64_t k = 0; k < classes_; ++k) weights()[k] *= 0x1p-64;
      AddAll();
    }
    return total() > 0;
  }

  // Never a class of weight 0, however the sums were rounded.
  int64_t Choose(uint64_t bits) const {
    double rest = static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53 * total();
    int64_t k = 1;
    while (k < classes_) {
      const double left = nodes_[2 * k];
      const int right = static_cast<int>(rest >= left) & static_cast<int>(nodes_[2 * k + 1] > 0);
      rest -= left * right;
      k = 2 * k + right;
    }
    return k - classes_;
  }

  // A class that has been taken is marked by a weight of -0.
  void Take(int64_t chosen) const {
    weights()[chosen] = -0.0;
    for (int64_t k = (classes_ + chosen) / 2; k > 0; k /= 2) Add(k);
  }
  bool IsTaken(int64_t chosen) const { return std::signbit(weights()[chosen]); }
  void ClearMarks() const {
    for (int64_t k = 0; k < classes_; ++k) weights()[k] += 0.0;
  }

 private:
  void Add(int64_t k) const { nodes_[k] = nodes_[2 * k] + nodes_[2 * k + 1]; }
  void AddAll() const {
    for (int64_t k = classes_ - 1; k > 0; --k) Add(k);
  }

  double* nodes_;
  int64_t classes_;
};

class MultinomialTask final : public ChoosingTask {
 public:
  MultinomialTask(const Call& call, const Settings& settings)
      : MultinomialTask(call, settings, Lower<MultinomialProblem>(call)) {}

 private:
  MultinomialTask(const Call& call, const Settings& settings, const MultinomialProblem& p)
      : ChoosingTask(call, settings, p.out),
        classes_(p.weights.dims[p.weights.rank - 1]),
        trees_at_(scratch_bytes_) {
    const int64_t rows = p.weights.size / classes_;
    if (rows == 0) return;
    samples_ = p.out.size / rows;
    split_ = SplitEvenly(rows, (1 << 14) / (classes_ + 16 * samples_), team_);
    scratch_bytes_ += split_.parts * tree_bytes();
  }

  int64_t tree_bytes() const { return RoundUp(16 * classes_, kCacheLine); }

  SumTree Load(const TensorView& weights, int64_t row, std::byte* memory) const {
    const SumTree tree(reinterpret_cast<double*>(memory), classes_);
    RowMajor(weights).Read(Mover(settings_), row * classes_, classes_,
                           {reinterpret_cast<std::byte*>(tree.weights()), kFloat64});
    return tree;
  }

  // Once the weights are used up, the other classes follow in order.
  void ChooseDistinct(const SumTree& tree, uint64_t* choices) const {
    tree.ClearMarks();
    int64_t k = 0;
    for (; k < samples_ && tree.total() > 0; ++k) tree.Take(choices[k] = tree.Choose(choices[k]));
    for (int64_t next = 0; k < samples_; ++next) {
      if (!tree.IsTaken(next)) choices[k++] = next;
    }
  }

  void RefuseIfBad(const TensorView& weights, int64_t row, std::byte* memory) const {
    const SumTree tree = Load(weights, row, memory);
    if (tree.Build()) return;
    for (int64_t k = 0; k < classes_; ++k) {
      if (SumTree::IsWeight(tree.weights()[k])) continue;
      Refuse("x: expected finite weights of at least 0, given ", tree.weights()[k], " at position ",
             PositionOf(weights, row * classes_ + k));
    }
    Refuse("x: expected a weight above 0 in each row, given none in row ", row);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<MultinomialProblem>(call);
    if (p.out.size == 0) return;
    uint64_t* const all_choices = Draw(p.source, scratch);
    std::atomic<bool> met_bad_row = false;
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        const SumTree tree = Load(p.weights, row, scratch + trees_at_ + part * tree_bytes());
        uint64_t* const choices = all_choices + row * samples_;
        if (!tree.Build()) {
          met_bad_row = true;
        } else if (p.replacement || samples_ == 1) {
          for (int64_t k = 0; k < samples_; ++k) choices[k] = tree.Choose(choices[k]);
        } else {
          ChooseDistinct(tree, choices);
        }
      }
    });
    for (int64_t row = 0; met_bad_row && row < split_.units; ++row) {
      RefuseIfBad(p.weights, row, scratch + trees_at_);
    }
    Deliver(scratch, p.out);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("rows", split_.units).Add("classes", classes_);
    return description;
  }

  const int64_t classes_, trees_at_;
  int64_t samples_ = 0;
  EvenSplit split_;
};

// Fisher and Yates's shuffle, inside out: number k joins at a random one of the first k + 1 places,
// and the number that was there moves to place k.
class ShuffleTask final : public ChoosingTask {
 public:
  ShuffleTask(const Call& call, const Settings& settings)
      : ChoosingTask(call, settings, Lower<ShuffleProblem>(call).out) {}

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    constexpr int64_t kAhead = 32;
    const auto p = Lower<ShuffleProblem>(call);
    const int64_t size = p.out.size;
    if (size == 0) return;
    uint64_t* const order = Draw(p.source, scratch);
    const auto place_of = [&](int64_t k) {
      const auto places = static_cast<uint64_t>(k + 1);
      return static_cast<uint64_t>(static_cast<unsigned __int128>(order[k]) * places >> 64);
    };
    for (int64_t k = 0; k < size; ++k) {
      if (k + kAhead < size) __builtin_prefetch(order + place_of(k + kAhead), 1);
      const uint64_t place = place_of(k);
      order[k] = order[place];
      order[place] = k;
    }
    Deliver(scratch, p.out);
  }

  Description Describe(const Call& /*call*/) const override { return {.split = {1, 1}}; }
};

}  // namespace

std::shared_ptr<Task> PlanMultinomial(const Call& call, const Settings& settings, Device& device) {
  return Plan<MultinomialTask>(call, settings, device);
}

std::shared_ptr<Task> PlanShuffle(const Call& call, const Settings& settings, Device& device) {
  return Plan<ShuffleTask>(call, settings, device);
}

}  // namespace opsnn::cpu
