// Runs one or several products in one parallel region. A thread starts on its own units, and then
// takes those that its neighbours have not begun.
#pragma once

#include "backend/cpu/products/gemm_loops.h"
#include "backend/cpu/products/slab.h"
#include "backend/cpu/task.h"
#include "tiling/gemm_units.h"
#include "tiling/window.h"

namespace opsnn::cpu {

// A thread's memory.
struct ProductRoom {
  std::byte* scratch;
  Slab slab;
  bool is_new = true;  // No unit has run yet.
};

// What a kernel must offer for that.
class TeamProduct {
 public:
  struct Layout {
    GemmUnits units;
    int64_t scratch_bytes = 0, slab_bytes = 0;  // Multiples of a cache line.
  };

  virtual ~TeamProduct() = default;
  virtual const Layout& layout() const = 0;
  virtual double FlopsOf(const Call& call) const = 0;

  // Takes a unit of any product of the same size. `then` is what the thread reads next.
  virtual void RunUnit(const Call& call, const GemmUnits::Unit& unit, const GemmRuns& then,
                       ProductRoom& room) const = 0;
  // What RunUnit starts with, if that is worth prefetching.
  virtual GemmRuns FirstRead(const Call& /*call*/, const GemmUnits::Unit& /*unit*/) const {
    return {};
  }
};

class ProductTeam {
 public:
  static constexpr size_t kMostProducts = 4;

  explicit ProductTeam(int threads) : threads_(threads) {}

  // One that `follows` runs each unit of the product before it, right after that and on the same
  // thread. So its epilogue may read the same elements of that one's results.
  void Add(const TeamProduct& product, bool follows = false);

  int64_t scratch_bytes() const;

  // Takes a call for each product.
  void Run(std::span<const Call> calls, std::byte* scratch, const Settings& settings) const;

 private:
  // Products that share their units. Its part 0 falls to the team's `first_part`, so that small
  // products run side by side.
  struct Chain {
    size_t first, end;
    const GemmUnits* units;
    EvenSplit split;
    int first_part;
  };

  int PartIn(const Chain& chain, int part) const {
    return (part + parts_ - chain.first_part) % parts_;
  }
  GemmRuns FirstReadFrom(std::span<const Call> calls, size_t chain, int64_t unit, int part) const;
  void RunUnit(std::span<const Call> calls, size_t chain, Interval units, int part,
               ProductRoom& room) const;

  int threads_;
  int parts_ = 0, next_part_ = 0;
  size_t product_count_ = 0, chain_count_ = 0;
  const TeamProduct* products_[kMostProducts] = {};
  Chain chains_[kMostProducts] = {};
  int64_t queue_bytes_ = 0, scratch_bytes_ = 0, slab_bytes_ = 0;
};

}  // namespace opsnn::cpu
