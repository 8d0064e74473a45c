#include "engine/attention.h"

#include "core/error.h"
#include "engine/product.h"
#include "math/element.h"

namespace opsnn {
namespace {

bool IsFloat64(const Heads& heads) { return heads.first.dtype == kFloat64; }
bool IsFloat64(const std::optional<Heads>& heads) { return heads && IsFloat64(*heads); }
bool AnyFloat64(const auto&... heads) { return (IsFloat64(heads) || ...); }

}  // namespace

double AttentionInputs::weights() const {
  if (query_ends.empty()) return 1.0 * batch * heads() * queries * keys;
  double count = 0;
  for (int64_t entry = 0; entry < batch; ++entry) {
    const Sequence sequence = SequenceOf(entry);
    count += 1.0 * heads() * sequence.queries.size() * sequence.keys.size();
  }
  return count;
}

bool AttentionProblem::needs_float64() const {
  return AnyFloat64(in.query, in.key, in.value, in.bias, in.query_rope, in.key_rope, in.sinks, out,
                    statistics.log_sum, statistics.highest, statistics.total) ||
         IsBeyondFloat32(in.scale);
}

bool AttentionGradientProblem::needs_float64() const {
  return forward.needs_float64() ||
         AnyFloat64(dy, dquery, dkey, dvalue, dbias, dquery_rope, dkey_rope, dsinks);
}

Heads HeadsOf(const TensorView& view) {
  return {MatrixOf(view), StrideFromEnd(view, 4), StrideFromEnd(view, 3)};
}

std::optional<Heads> HeadsOf(const TensorView* view) {
  return view != nullptr ? std::optional(HeadsOf(*view)) : std::nullopt;
}

std::span<const int64_t> EndsInUse(std::string_view argument, std::span<const int64_t> ends,
                                   int64_t rows) {
  std::span<const int64_t> used = ends;
  while (used.size() > 1 && used.back() == 0) used = used.first(used.size() - 1);
  if (used.empty() || used[0] < 0 || !std::is_sorted(used.begin(), used.end()) ||
      used.back() > rows) {
    Refuse(argument, ": expected ends that rise from 0 or more to ", rows, " at most, given ",
           ends);
  }
  return used;
}

}  // namespace opsnn
