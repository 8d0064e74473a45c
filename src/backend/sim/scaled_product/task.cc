// Plans a list of products: the tiles with the least estimated time, of those that fit.
#include "backend/sim/task.h"

#include <cmath>

#include "backend/sim/scaled_product/kernel.h"
#include "backend/sim/scaled_product/kernels.h"

namespace opsnn::sim::scaled {
namespace {

// Sets the plan's cores.
double EstimateCycles(const Products& products, const Extremes& most,
                      const HardwareProfile& profile, TilePlan& plan) {
  const auto bytes_of = [&](Slot slot) {
    return SizeOf(most.dtypes[slot].value_or(kFloat32)) * (most.has_nibbles[slot] ? 0.5 : 1);
  };
  const auto copy = [&](double bytes) {
    return profile.copy_setup_cycles + bytes / profile.copy_bytes_per_cycle;
  };
  const auto blocks = [](double size) { return std::ceil(size / kMatrixBlock); };
  const bool expands = products.method == Products::Method::kExpandedWeights;
  const double block_cycles = profile.BlockCycles(
      products.sums_codes() ? 1
      : expands             ? 4
                            : static_cast<int>(std::max(bytes_of(kLeft), bytes_of(kRight))));
  constexpr size_t kSamples = 4;
  const size_t count = products.list.size(), samples = std::min(count, kSamples);
  double tiles = 0, longest = 0, filling = 0;
  for (size_t s = 0; s < samples; ++s) {
    const Product& product = products.list[s * count / samples];
    const auto [rows, columns, depth] = product.size;
    const double m = 1.0 * std::min(plan.rows, rows), n = 1.0 * std::min(plan.columns, columns),
                 k = 1.0 * depth;
    const double steps = std::max(std::ceil(k / plan.depth), 1.0);
    const double groups = products.sums_by_group ? std::ceil(k / product.group) : 0;
    const double copies =
        steps * (copy(m * k / steps * bytes_of(kLeft)) + copy(k / steps * n * bytes_of(kRight)));
    const double matrix = blocks(m) * blocks(n) * blocks(k) * block_cycles +
                          std::max(steps, groups) * profile.matrix_setup_cycles;
    const double vector = (k * n * (expands ? 3 : 0) + m * n * (4 * groups + 4)) / profile.Lanes();
    const double stores = copy(m * n * bytes_of(kOut)),
                 busy = std::max({copies, matrix, vector, stores});
    const bool is_small =
        steps > 1 &&
        plan.depth * std::min(m * bytes_of(kLeft), n * bytes_of(kRight)) < kSmallCopyBytes;
    tiles += 1.0 * CeilDiv(rows, plan.rows) * CeilDiv(columns, plan.columns) * count / samples;
    longest = std::max(longest, busy * (is_small ? 2 : 1));
    filling = std::max(filling, std::min(copies, matrix) / steps + stores);
  }
  plan.cores = static_cast<int64_t>(std::clamp(std::ceil(tiles), 1.0, 1.0 * profile.cores));
  return std::ceil(tiles / plan.cores) * longest + filling;
}

// Multiples of the granule up to the size, after some smaller tiles if those are wanted.
std::vector<int64_t> TileSizes(int64_t size, int64_t step, int64_t granule, bool with_small) {
  std::vector<int64_t> sizes;
  for (const int64_t tile : {1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 512, 1024}) {
    if (tile % step != 0 || (tile >= granule ? tile % granule != 0 : !with_small)) continue;
    sizes.push_back(std::min(tile, RoundUp(size, step)));
    if (tile >= size) break;
  }
  return sizes;
}

class ScaledProductTask final : public SimulatedTask {
 public:
  using Lowering = Products(const Call&);

  ScaledProductTask(const Call& call, const Settings& settings, Device& device, Lowering* lower)
      : SimulatedTask(settings, device), lower_(lower) {
    const Bound bound(call, lower);
    const Products& products = bound.products;
    for (const Product& product : products.list) flops_ += product.size.Flops();
    if (products.list.empty() && products.group_list < 0) return;
    const TilePlan plan = Search(products, bound.most);
    // These bounds keep the sizes of the queues far from overflowing.
    const auto tile = [](int64_t size, int64_t step) {
      return Knob{Knob::kTile, std::min<int64_t>(size, 1 << 16), step};
    };
    const GemmSize& size = bound.most.size;
    const PlanEntry entries[] = {{"cores", plan.cores, {Knob::kCores, profile_.cores}},
                                 {"tileM", plan.rows, tile(size.rows, kMatrixBlock)},
                                 {"tileN", plan.columns, tile(size.columns, 2 * kMatrixBlock)},
                                 {"tileK", plan.depth, tile(size.depth, 2 * kMatrixBlock)},
                                 {"stripRows", plan.strip_rows, tile(size.rows, kMatrixBlock)},
                                 {"buffers", plan.buffers, {Knob::kBuffers, 3}}};
    launch_ = Launch(entries, plan.cores);
    constexpr const char* kMethods[] = {
        "The matrix unit multiplies the operands as they are, with sums in float32.",
        "The vector unit expands each tile of weights to float32.",
        "The matrix unit multiplies int8, with sums in int32.",
        "The vector unit rounds each group of 32 activations to int8, and the matrix unit sums "
        "each group in int32."};
    launch_.notes.emplace_back(kMethods[static_cast<int>(products.method)]);
    if (products.group_list >= 0)
      launch_.notes.emplace_back(
          "The sizes in groupList are data, so the model shares the work evenly among the groups.");
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  struct Bound {
    Bound(Call given, Lowering* lower)
        : call(Addressed(std::move(given))), products(lower(call)), most(products) {}

    // A run without data follows no address.
    static Call Addressed(Call call) {
      static std::byte anywhere;
      for (TensorView& view : call.tensors) {
        if (view.base == nullptr) view.base = &anywhere;
      }
      return call;
    }

    const Call call;
    const Products products;
    const Extremes most;
  };

  TilePlan Search(const Products& products, const Extremes& most) const {
    const auto queues_of = [&](const TilePlan& plan) {
      QueueMaker counter(profile_);
      RunProducts(counter, products, most, plan);
      return counter;
    };
    const GemmSize &size = most.size, &steps = most.steps;
    TilePlan best{1, steps.rows, steps.columns, steps.depth};
    if (const QueueMaker least = queues_of(best); !least.fits()) least.Decline();
    // Tiles start on a block of whichever tensor has the narrowest elements.
    const int64_t granule = most.has_nibbles[kLeft] || most.has_nibbles[kRight] ? 64
                            : products.method == Products::Method::kFloats      ? 16
                                                                                : 32;
    double least = HUGE_VAL;
    for (int resort = 0; resort < 3 && least == HUGE_VAL; ++resort) {
      const std::vector<int64_t> widths =
          TileSizes(size.columns, steps.columns, granule, resort > 0);
      const std::vector<int64_t> depths = TileSizes(size.depth, steps.depth, granule, resort > 0);
      for (const int64_t m : TileSizes(size.rows, steps.rows, kMatrixBlock, resort > 0)) {
        for (const int64_t n : widths) {
          for (const int64_t k : depths) {
            const int64_t strip = std::clamp<int64_t>(profile_.ub_bytes / 48 / n, 1, m);
            TilePlan plan{0, m, n, k, strip, resort < 2 ? BufferCount() : 1};
            const double cycles = EstimateCycles(products, most, profile_, plan);
            if (cycles < least && queues_of(plan).fits())
              std::tie(best, least) = std::pair(plan, cycles);
          }
        }
      }
    }
    return best;
  }

  int64_t CoresOfPlan() const override { return launch_.Values()[0]; }

  // With tiles no larger than the problem, and of whole bytes and groups, whatever a user has set.
  TilePlan PlanIn(std::span<const int64_t> values, const GemmSize& steps) const {
    const auto tile = [&](int k, int64_t step) {
      return RoundUp(std::min(values[k], launch_.layout().fields[k].knob.most), step);
    };
    const int64_t rows = tile(1, steps.rows);
    return {
        values[0], rows, tile(2, steps.columns), tile(3, steps.depth), std::min(values[4], rows),
        values[5]};
  }

  BoundKernel Bind(const Call& call) const override {
    const auto bound = std::make_shared<const Bound>(call, lower_);
    BoundKernel kernel{bound->products.tensors};
    if (launch_.block_dim == 0) return kernel;
    const TilePlan planned = PlanIn(launch_.Values(), bound->most.steps);
    kernel.grain = planned.rows * planned.columns;
    kernel.run = [this, bound](Core& core) {
      const TilePlan plan = PlanIn(ReadUnkeyedPlan(core), bound->most.steps);
      if (core.index() >= plan.cores) return;
      QueueMaker queues(core);
      RunProducts(queues, bound->products, bound->most, plan);
    };
    return kernel;
  }

  Lowering* lower_;
  double flops_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanGrouped(const Call& call, const Settings& settings, Device& device) {
  return Plan<ScaledProductTask, &GroupedProducts>(call, settings, device);
}

std::shared_ptr<Task> PlanQuantized(const Call& call, const Settings& settings, Device& device) {
  return Plan<ScaledProductTask, &QuantizedProducts>(call, settings, device);
}

std::shared_ptr<Task> PlanExact(const Call& call, const Settings& settings, Device& device) {
  return Plan<ScaledProductTask, &ExactProducts>(call, settings, device);
}

std::shared_ptr<Task> PlanInteger(const Call& call, const Settings& settings, Device& device) {
  return Plan<ScaledProductTask, &IntegerProducts>(call, settings, device);
}

}  // namespace opsnn::sim::scaled
