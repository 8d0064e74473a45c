#include "engine/checks.h"

#include "core/error.h"
#include "core/overlap.h"
#include "engine/broadcast.h"
#include "engine/scalars.h"

namespace opsnn {
namespace {

// Bounds the work of one call, so that counts of blocks and bytes cannot overflow.
constexpr int64_t kMaxTotalElements = kMaxExtentBytes;

void CheckDTypeIn(DTypeSet allowed, const ArgumentName& name, DType dtype) {
  if (allowed.contains(dtype)) return;
  Refuse(name, ": expected dtype ", Alternatives(allowed.members()), ", given ", dtype);
}

void CheckOwnDType(const Call& call, const ArgumentName& name, DType dtype) {
  CheckDTypeIn(name.param.dtypes.empty() ? call.op->dtypes : name.param.dtypes, name, dtype);
}

void CheckWritable(const ArgumentName& name, const TensorView& tensor) {
  const Overlap repeats = tensor.row_major ? Overlap::kNo : RepeatsElements(tensor);
  if (repeats == Overlap::kNo) return;
  Refuse(name, ": expected a written view whose elements do not overlap, given shape ",
         tensor.shape(), " with strides ", std::span(tensor.strides, tensor.rank),
         repeats == Overlap::kUndecided ? ", which is too tangled to check" : "");
}

void CheckAttributes(const Call& call) {
  for (const int p : ParamsIn(call.op->sorts.attributes & (call.on | call.needed))) {
    const Param& param = call.param(p);
    if (param.kind == Param::Kind::kDType) {
      CheckOwnDType(call, {param}, call.arguments[p].scalar_dtype);
    }
    const bool listed = param.kind == Param::Kind::kScalarList;
    for (size_t i = 0; i < (listed ? call.arguments[p].value_count : 1); ++i) {
      const Call::Argument& given = call.attribute(p, i);
      if ((listed || param.kind == Param::Kind::kScalar) && !param.dtypes.empty()) {
        CheckDTypeIn(param.dtypes, {param, i}, given.scalar_dtype);
      }
      CheckNumber(param, i, given.number);
    }
  }
}

// For operators that bring their own Infer.
void CheckEachTensor(const Call& call, ParamMask which) {
  for (const int p : ParamsIn(which & call.used)) {
    size_t position = 0;
    for (const TensorView& tensor : call.tensors_of(p)) {
      const ArgumentName name{call.param(p), position++};
      CheckOwnDType(call, name, tensor.dtype);
      if (call.writes(p)) CheckWritable(name, tensor);
    }
  }
}

// For formulas.
class Checker {
 public:
  explicit Checker(const Call& call)
      : call_(call), op_(*call.op), lead_(op_.sorts.leader()), leaders_(call.tensors_of(lead_)) {}

  void CheckLengths() const {
    if (leaders_.empty()) Refuse(call_.param(lead_).name, ": expected at least 1 tensor, given 0");
    for (const int p : ParamsIn(call_.on | call_.needed)) {
      const Param& param = call_.param(p);
      if (param.kind != Param::Kind::kTensorList && param.kind != Param::Kind::kScalarList)
        continue;
      const Call::Argument& list = call_.arguments[p];
      const size_t length = param.is_tensor() ? list.tensor_count : list.value_count;
      if (length == leaders_.size()) continue;
      Refuse(param.name, ": expected a list of length ", leaders_.size(), " like ",
             call_.param(lead_).name, ", given length ", length);
    }
  }

  void CheckAll() const {
    CheckLeaders();
    for (const int p : ParamsIn(op_.sorts.tensors & call_.used)) CheckTensors(p);
    for (const int p : ParamsIn(op_.sorts.attributes & call_.needed)) {
      if (call_.param(p).kind != Param::Kind::kScalar) continue;
      CheckDType(call_.param(p), 0, call_.arguments[p].scalar_dtype);
    }
  }

 private:
  ArgumentName Leader(size_t position) const { return {call_.param(lead_), position}; }

  void CheckLeaders() const {
    int64_t total = 0;
    for (size_t i = 0; i < leaders_.size(); ++i) {
      const TensorView& leader = leaders_[i];
      CheckOwnDType(call_, Leader(i), leader.dtype);
      if (leader.rank < op_.min_rank) {
        Refuse(Leader(i), ": expected rank ", op_.min_rank, " to ", kMaxRank, ", given rank ",
               leader.rank);
      }
      if (leader.size == 0 && !op_.allows_empty) {
        Refuse(Leader(i), ": expected at least 1 element, given shape ", leader.shape());
      }
      if ((total += leader.size) > kMaxTotalElements) {
        Refuse(Leader(i), ": expected at most ", kMaxTotalElements,
               " elements in the whole list, given ", total, " up to here");
      }
    }
  }

  void CheckTensors(int p) const {
    const Param& param = call_.param(p);
    const std::span<const TensorView> tensors = call_.tensors_of(p);
    const bool written = call_.writes(p);
    for (size_t i = 0; i < tensors.size(); ++i) {
      CheckDType(param, i, tensors[i].dtype);
      CheckShape(param, i, tensors[i]);
      if (written) CheckWritable({param, i}, tensors[i]);
    }
  }

  void CheckDType(const Param& param, size_t position, DType dtype) const {
    if (!param.dtypes.empty()) return CheckDTypeIn(param.dtypes, {param, position}, dtype);
    if (op_.promotion != Promotion::kNone) {
      return CheckDTypeIn(param.is_output() ? kNumbersAndBool : op_.dtypes, {param, position},
                          dtype);
    }
    const size_t model = op_.mixed_dtypes ? position : 0;
    const DType expected = leaders_[model].dtype;
    if (dtype == expected) return;
    // Whatever computes in fp32 may mix. Float64 with 16 bits would round twice.
    if (op_.mixed_dtypes && expected != kFloat64 && dtype != kFloat64) {
      return CheckDTypeIn(op_.dtypes, {param, position}, dtype);
    }
    Refuse(ArgumentName{param, position}, ": expected dtype ", expected, " like ", Leader(model),
           ", given ", dtype);
  }

  void CheckShape(const Param& param, size_t position, const TensorView& tensor) const {
    const auto refuse = [&](const auto&... expected) {
      Refuse(ArgumentName{param, position}, ": expected ", expected..., ", given ", tensor.shape());
    };
    switch (param.form) {
      case Param::Form::kElements:
        if (SameShape(tensor, leaders_[position])) return;
        return refuse("shape ", leaders_[position].shape(), " like ", Leader(position));
      case Param::Form::kRankZeroOrOne:
        if (tensor.size != 1 || tensor.rank > 1) refuse("shape [] or [1]");
        return;
      case Param::Form::kOneElement:
        if (tensor.size != 1) refuse("a shape of 1 element");
        return;
      case Param::Form::kOnePerPosition:
        if (tensor.rank != 1 || tensor.size != std::ssize(leaders_)) {
          refuse("shape [", leaders_.size(), "], a number for each tensor");
        }
        return;
      case Param::Form::kFirstElement:
        if (tensor.size < 1) refuse("a shape of at least 1 element");
        return;
    }
  }

  const Call& call_;
  const Operator& op_;
  int lead_;
  std::span<const TensorView> leaders_;
};

void InferLikeLeaders(Call& call) {
  const std::span<const TensorView> leaders = call.leaders();
  for (const int p : ParamsIn(call.used)) {
    if (!call.param(p).is_output()) continue;
    for (size_t i = 0; i < leaders.size(); ++i) {
      call.tensors_of(p)[i] = DenseView(leaders[i].dtype, leaders[i].shape());
    }
  }
}

}  // namespace

void CheckArguments(Call& call, Outputs outputs) {
  const Operator& op = *call.op;
  if (op.infer != nullptr) {
    CheckAttributes(call);
    CheckEachTensor(call, op.sorts.read);
    op.infer(call, outputs);
    CheckEachTensor(call, ~op.sorts.read);
    return;
  }
  const Checker checker(call);
  checker.CheckLengths();
  if (op.promotion != Promotion::kNone) {
    BroadcastStreams(call, outputs);
  } else if (outputs == Outputs::kInfer) {
    InferLikeLeaders(call);
  }
  checker.CheckAll();
  CheckAttributes(call);
  if (op.promotion != Promotion::kNone) {
    call.may_widen = MayWiden(call);
    CheckInPlaceResult(call);
    CheckScalars(call);
  }
  if (op.check != nullptr) op.check(call);
}

}  // namespace opsnn
