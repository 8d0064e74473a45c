#include "engine/checks.h"

#include "core/error.h"
#include "core/overlap.h"

namespace opsnn {
namespace {

// Bounds the work of one call, so that counts of blocks and bytes cannot overflow.
constexpr int64_t kMaxTotalElements = kMaxExtentBytes;

class Checker {
 public:
  explicit Checker(const Call& call)
      : call_(call), op_(*call.op), lead_(op_.sorts.leader()), leaders_(call.tensors_of(lead_)) {}

  void CheckAll() const {
    CheckLeaders();
    for (const int p : ParamsIn(op_.sorts.tensors & (call_.on | call_.needed))) CheckTensors(p);
    for (const int p : ParamsIn(op_.sorts.attributes)) CheckAttribute(p);
  }

 private:
  ArgumentName Leader(size_t position) const { return {call_.param(lead_), position}; }

  void CheckLeaders() const {
    if (leaders_.empty()) Refuse(call_.param(lead_).name, ": expected at least 1 tensor, given 0");
    int64_t total = 0;
    for (size_t i = 0; i < leaders_.size(); ++i) {
      const TensorView& leader = leaders_[i];
      CheckDTypeIn(op_.dtypes, Leader(i), leader.dtype);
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

  void CheckAttribute(int p) const {
    const Param& param = call_.param(p);
    if (param.kind == Param::Kind::kScalar) CheckDType(param, 0, call_.arguments[p].scalar_dtype);
    CheckNumber(param, 0, call_.arguments[p].number);
  }

  void CheckTensors(int p) const {
    const Param& param = call_.param(p);
    const std::span<const TensorView> tensors = call_.tensors_of(p);
    if (param.kind == Param::Kind::kTensorList && tensors.size() != leaders_.size() &&
        (call_.needs(p) || !tensors.empty())) {
      Refuse(param.name, ": expected a list of length ", leaders_.size(), " like ",
             call_.param(lead_).name, ", given length ", tensors.size());
    }
    if (!call_.uses_tensors_of(p)) return;
    const bool written = call_.writes(p);
    for (size_t i = 0; i < tensors.size(); ++i) {
      CheckDType(param, i, tensors[i].dtype);
      CheckShape(param, i, tensors[i]);
      if (written && !tensors[i].row_major) CheckWritable({param, i}, tensors[i]);
    }
  }

  static void CheckDTypeIn(DTypeSet allowed, const ArgumentName& name, DType dtype) {
    if (allowed.contains(dtype)) return;
    Refuse(name, ": expected dtype ", Alternatives(allowed.members()), ", given ", dtype);
  }

  void CheckDType(const Param& param, size_t position, DType dtype) const {
    if (!param.dtypes.empty()) return CheckDTypeIn(param.dtypes, {param, position}, dtype);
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
      case Param::Form::kFirstElement:
        if (tensor.size < 1) refuse("a shape of at least 1 element");
        return;
    }
  }

  static void CheckWritable(const ArgumentName& name, const TensorView& tensor) {
    const Overlap repeats = RepeatsElements(tensor);
    if (repeats == Overlap::kNo) return;
    Refuse(name, ": expected a written view whose elements do not overlap, given shape ",
           tensor.shape(), " with strides ", std::span(tensor.strides, tensor.rank),
           repeats == Overlap::kUndecided ? ", which is too tangled to check" : "");
  }

  const Call& call_;
  const Operator& op_;
  int lead_;
  std::span<const TensorView> leaders_;
};

}  // namespace

void CheckArguments(const Call& call) { Checker(call).CheckAll(); }

void InferOutputs(Call& call) {
  const std::span<const TensorView> leaders = call.leaders();
  for (int p = 0; p < call.param_count(); ++p) {
    if (!call.param(p).is_tensor() || call.param(p).reads) continue;
    const std::span<TensorView> outputs = call.tensors_of(p);
    for (size_t i = 0; i < std::min(outputs.size(), leaders.size()); ++i) {
      // Cannot overflow: the leader has this size.
      static_cast<void>(
          Describe(outputs[i], leaders[i].dtype, leaders[i].shape(), nullptr, 0, nullptr));
    }
  }
}

}  // namespace opsnn
