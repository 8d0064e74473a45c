#include "engine/matrix_step.h"

#include "engine/arguments.h"
#include "engine/checks.h"

namespace opsnn {
namespace {

void ExpectList(const Call& call, int p, size_t position) {
  if (call.is_on(p)) return;
  Refuse(call.param(p).name, ": expected a list, since ", ArgumentName{call.param(0), position},
         " has rank ", call.leaders()[position].rank, ", given none");
}

// `from_end` is the axis that the factor is a mean over.
void CheckFactor(const Call& call, int p, size_t position, int from_end) {
  ExpectList(call, p, position);
  const TensorView& weight = call.leaders()[position];
  int64_t dims[kMaxRank];
  std::ranges::copy(weight.shape(), dims);
  dims[weight.rank - from_end] = 1;
  by_number::ExpectShape(call, p, position, std::span(dims, weight.rank));
  by_number::ExpectDType(call, p, position, weight.dtype == kFloat64 ? kFloat64 : kFloat32);
}

}  // namespace

void CheckMatrices(const Call& call) {
  for (size_t position = 0; position < call.leaders().size(); ++position) {
    const TensorView& weight = call.leaders()[position];
    if (weight.rank == 2) continue;
    Refuse(ArgumentName{call.param(0), position}, ": expected a matrix, given shape ",
           weight.shape());
  }
}

void CheckFactors(const Call& call, int row_variances, int column_variances) {
  for (size_t position = 0; position < call.leaders().size(); ++position) {
    if (IsFactored(call.leaders()[position])) {
      CheckFactor(call, row_variances, position, 1);
      CheckFactor(call, column_variances, position, 2);
    } else {
      ExpectList(call, StepRule::kFirstState, position);
    }
  }
}

}  // namespace opsnn
