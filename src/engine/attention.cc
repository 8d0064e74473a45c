#include "engine/attention.h"

#include "engine/product.h"
#include "math/element.h"

namespace opsnn {
namespace {

bool IsFloat64(const Heads& heads) { return heads.first.dtype == kFloat64; }
bool IsFloat64(const std::optional<Heads>& heads) { return heads && IsFloat64(*heads); }
bool AnyFloat64(const auto&... heads) { return (IsFloat64(heads) || ...); }

}  // namespace

bool AttentionProblem::needs_float64() const {
  return AnyFloat64(in.query, in.key, in.value, in.bias, out, statistics.log_sum,
                    statistics.highest, statistics.total) ||
         IsBeyondFloat32(in.scale);
}

bool AttentionGradientProblem::needs_float64() const {
  return forward.needs_float64() || AnyFloat64(dy, dquery, dkey, dvalue, dbias);
}

Heads HeadsOf(const TensorView& view) {
  return {MatrixOf(view), StrideFromEnd(view, 4), StrideFromEnd(view, 3)};
}

std::optional<Heads> HeadsOf(const TensorView* view) {
  return view != nullptr ? std::optional(HeadsOf(*view)) : std::nullopt;
}

}  // namespace opsnn
