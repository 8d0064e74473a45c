#include "core/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace opsnn {
namespace {

// Both questions come down to one: can sum(step[k] * x[k]) equal a target, with each whole x[k]
// in [0, most[k]]?
class BoundedSum {
 public:
  void Add(int64_t step, int64_t most) {
    if (step == 0 || most == 0) return;
    Term* const end = terms_ + count_;
    Term* place = std::find_if(terms_, end, [=](const Term& term) { return term.step <= step; });
    if (place != end && place->step == step) {
      place->most += most;
      return;
    }
    std::move_backward(place, end, end + 1);
    *place = {.step = step, .most = most};
    ++count_;
  }

  Overlap Reaches(int64_t target) {
    terms_[count_] = {};
    for (int k = count_ - 1; k >= 0; --k) {
      terms_[k].reach = terms_[k + 1].reach + terms_[k].step * terms_[k].most;
      terms_[k].divisor = std::gcd(terms_[k + 1].divisor, terms_[k].step);
    }
    // The larger terms add up to a multiple of their divisor, and the smaller ones must make up
    // the remainder. This parts columns of one matrix at once, however many rows they have.
    int64_t divisor = 0;
    for (int k = 0; k < count_; ++k) {
      divisor = std::gcd(divisor, terms_[k].step);
      if (target % divisor > terms_[k + 1].reach) return Overlap::kNo;
    }
    return Search(0, target);
  }

 private:
  // Largest step first, which leaves one or two candidates per term for nested strides.
  Overlap Search(int k, int64_t target) {
    const Term& term = terms_[k];
    if (target == 0) return Overlap::kYes;
    if (target < 0 || target > term.reach || target % term.divisor != 0) return Overlap::kNo;
    const int64_t rest = terms_[k + 1].reach;
    for (int64_t x = std::min(term.most, target / term.step);
         x >= 0 && target - x * term.step <= rest; --x) {
      if (--budget_ < 0) return Overlap::kUndecided;
      const Overlap found = Search(k + 1, target - x * term.step);
      if (found != Overlap::kNo) return found;
    }
    return Overlap::kNo;
  }

  struct Term {
    int64_t step;
    int64_t most;
    int64_t reach;    // The largest sum of this term and the smaller ones,
    int64_t divisor;  // and the greatest common divisor of their steps.
  };
  Term terms_[2 * kMaxRank + 2];
  int count_ = 0;
  int64_t budget_ = 1 << 22;
};

}  // namespace

// Two indexes collide if their difference d, not all zero, has sum(stride * d) = 0. Let `lead` be
// its first axis that is not zero, taken positive, and shift each d to start at 0.
Overlap RepeatsElements(const TensorView& view) {
  if (view.row_major) return Overlap::kNo;
  for (int lead = 0; lead < view.rank; ++lead) {
    if (view.dims[lead] == 1) continue;
    BoundedSum sum;
    int64_t target = -std::abs(view.strides[lead]);
    sum.Add(-target, view.dims[lead] - 2);
    for (int axis = lead + 1; axis < view.rank; ++axis) {
      if (view.dims[axis] == 1) continue;
      const int64_t step = std::abs(view.strides[axis]);
      sum.Add(step, 2 * (view.dims[axis] - 1));
      target += step * (view.dims[axis] - 1);
    }
    const Overlap found = sum.Reaches(target);
    if (found != Overlap::kNo) return found;
  }
  return Overlap::kNo;
}

// Walks up from the start of a and down from the end of b, in the largest unit that fits both: the
// views meet if the two walks can add up to the distance between those ends.
Overlap SharesMemory(const TensorView& a, const TensorView& b) {
  if (a.size == 0 || b.size == 0) return Overlap::kNo;
  if (a.end_address() <= b.begin_address() || b.end_address() <= a.begin_address()) {
    return Overlap::kNo;
  }
  const auto distance = static_cast<int64_t>(b.end_address() - a.begin_address());
  const auto unit =
      static_cast<int>(std::gcd(std::min(SizeOf(a.dtype), SizeOf(b.dtype)), distance));
  BoundedSum sum;
  for (const TensorView* view : {&a, &b}) {
    const int units_per_element = SizeOf(view->dtype) / unit;
    sum.Add(1, units_per_element - 1);
    for (int axis = 0; axis < view->rank; ++axis) {
      if (view->dims[axis] == 1) continue;
      sum.Add(std::abs(view->strides[axis]) * units_per_element, view->dims[axis] - 1);
    }
  }
  return sum.Reaches(distance / unit - 1);
}

}  // namespace opsnn
