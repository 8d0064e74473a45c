// aclopCompileAndExecute compiles nothing: a table restates a few types of operator as ours.
#include <algorithm>
#include <cstdio>

#include "aclnn/acl_meta.h"
#include "api/acl/legacy_lstm.h"
#include "api/acl/legacy_operands.h"
#include "api/aclnn/entry.h"
#include "api/aclnn/executor.h"
#include "api/guard.h"
#include "core/parse.h"
#include "core/shape.h"
#include "registry/operators.h"

namespace opsnn {
namespace {

// `sources` has a word for each parameter of our operator: i0 for the first input, o0 for the first
// output, or the name of an attribute, which is 0 or empty if it is not set. A tensor that a client
// has repeated along an axis is read without it: i0/2 lacks the second last.
struct Restatement {
  std::string_view type, name, sources;
  int inputs, outputs;
  // Attributes for which our operator has no parameter.
  std::string_view must_be_one, must_be_zero, ignored;
};

// The optimizers are given their first three inputs again as outputs.
constexpr Restatement kRestatements[] = {
    {"Identity", "NpuFormatCast", "i0 o0", 1, 1},
    {"ApplyAdamD", "ApplyAdam", "o0 o1 o2 i3 i4 i5 i6 i7 i8 i9 use_locking use_nesterov", 10, 3},
    {"ApplyAdamW", "ApplyAdamW", "o0 o1 o2 i3 i4 i5 i6 i7 i8 i9 i10 i11 amsgrad maximize", 12, 3},
    {"CdistGrad", "CdistBackward", "i0/1 i1/2 i2/3 i3/1 p o0", 4, 1},
    // torch_npu calls these two only as a pair. The first takes the root too, so no sum overflows.
    {"LpNormReduceV2", "Norm", "i0 p axes keepdim o0", 1, 1, "", "epsilon"},
    {"LpNormUpdateV2", "NpuFormatCast", "i0 o0", 1, 1, "", "epsilon", "p"},
    {"ConfusionTransposeD", "ConfusionTranspose", "i0 perm shape transpose_first o0", 1, 1},
    {"ScaledMaskedSoftmax", "ScaledMaskedSoftmax", "i0 i1 scale fixed_triu_mask o0", 2, 1},
    {"ScaledMaskedSoftmaxGrad", "ScaledMaskedSoftmaxBackward", "i0 i1 i2 scale fixed_triu_mask o0",
     3, 1},
    {"Swish", "Silu", "i0 o0", 1, 1, "scale"},
    {"SwishGrad", "SiluBackward", "i0 i1 o0", 3, 1},
};

class LegacyCall {
 public:
  LegacyCall(const Restatement& rule, std::vector<LegacyTensor> inputs,
             std::vector<LegacyTensor> outputs, LegacyAttributes attributes)
      : rule_(rule),
        op_(FindOperator(rule.name)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        unread_(std::move(attributes.values)) {}

  void Run(aclrtStream stream) {
    if (rule_.type == "Identity") MatchStorages();
    std::vector<opsnnArgument> arguments;
    for (const std::string_view source : Split(rule_.sources, ' ')) {
      arguments.push_back(ArgumentFrom(source, op_.params[arguments.size()]));
    }
    if (!rule_.must_be_one.empty() && TakeAttribute<double>(rule_.must_be_one) != 1) {
      Refuse(rule_.must_be_one, ": expected 1, given another number");
    }
    if (TakeAttribute<double>(rule_.must_be_zero) != 0) {
      Refuse(rule_.must_be_zero, ": expected 0, given another number");
    }
    TakeAttribute<double>(rule_.ignored);
    if (!unread_.empty()) Refuse(unread_.begin()->first, ": expected no such attribute, given one");

    RunAndWait(op_, arguments, stream);
  }

 private:
  // torch_npu describes the input by its storage, and the output by its view.
  void MatchStorages() {
    const LegacyShape& from = inputs_[0].shape;
    LegacyShape& to = outputs_[0].shape;
    const bool same_count = Described(inputs_[0]).size == Described(outputs_[0]).size;
    if (to.storage_format == ACL_FORMAT_FRACTAL_NZ) CheckBlocked(to);
    if (same_count) to.dims = from.dims;
  }

  static void CheckBlocked(const LegacyShape& to) {
    // torch_npu drops the offset of a view that it copies into, so only a whole tensor will do. The
    // storage is [..., blocks of columns, blocks of rows, a block's rows, a block's columns].
    const std::span<const int64_t> dims = to.dims, blocks = to.storage_dims;
    const size_t rank = std::max<size_t>(dims.size(), 2);
    const auto is_covered = [&](size_t axis, size_t count_at, size_t size_at) {
      const int64_t size = axis < dims.size() ? dims[axis] : 1;
      return blocks[size_at] > 0 && CeilDiv(size, blocks[size_at]) == blocks[count_at];
    };
    if (blocks.size() != rank + 2 ||
        !std::ranges::equal(dims.first(rank - 2), blocks.first(rank - 2)) ||
        !is_covered(rank - 2, rank - 1, rank) || !is_covered(rank - 1, rank - 2, rank + 1)) {
      Refuse("outputs: expected the whole of a tensor in FRACTAL_NZ, given shape ", dims,
             " of storage ", blocks);
    }
    if (to.dtype == ACL_INT32) {
      Refuse(
          "outputs: expected a format other than FRACTAL_NZ for int32, which torch_npu would go on "
          "to pack as int4 in a card's blocks, given that one. Leave such a weight in ND");
    }
  }

  const aclTensor* TensorFrom(std::string_view source, const Param& param) {
    const int place = std::stoi(std::string(source.substr(1)));
    const LegacyTensor& tensor = (source[0] == 'i' ? inputs_ : outputs_)[place];
    if (source[0] == 'o' && param.reads && tensor.buffer.data != inputs_[place].buffer.data) {
      Refuse("outputs[", place, "]: expected the memory of inputs[", place, "], given other");
    }
    if (tensor.shape.dtype == ACL_DT_UNDEFINED) return nullptr;
    TensorView view = Described(tensor);
    if (const size_t slash = source.find('/'); slash != std::string_view::npos) {
      const int axis = view.rank - (source[slash + 1] - '0');
      if (axis < 0 || view.size == 0) {
        Refuse("inputs[", place, "]: expected at least ", view.rank - axis,
               " axes, none empty, given shape ", view.shape());
      }
      Shape shape = view.shape(), strides = std::span<const int64_t>(view.strides, view.rank);
      shape.erase(axis);
      strides.erase(axis);
      view = Restrided(view, shape, strides);
    }
    return kept_.Keep(aclCreateTensor(view.dims, view.rank, tensor.shape.dtype, view.strides, 0,
                                      ACL_FORMAT_ND, nullptr, 0, tensor.buffer.data),
                      &aclDestroyTensor);
  }

  template <class Kind>
  Kind TakeAttribute(std::string_view name) {
    const auto found = unread_.find(name);
    if (found == unread_.end()) return {};
    const auto taken = unread_.extract(found);
    if (const Kind* value = std::get_if<Kind>(&taken.mapped())) return *value;
    Refuse(name, ": expected ", std::is_same_v<Kind, double> ? "a number" : "a list of integers",
           ", given another kind of attribute");
  }

  opsnnArgument ArgumentFrom(std::string_view source, const Param& param) {
    if (param.is_tensor()) return ToArgument(TensorFrom(source, param));
    if (param.kind == Param::Kind::kIntArray) {
      const auto values = TakeAttribute<std::vector<int64_t>>(source);
      return ToArgument(
          kept_.Keep(aclCreateIntArray(values.data(), values.size()), &aclDestroyIntArray));
    }
    auto number = TakeAttribute<double>(source);
    if (param.kind == Param::Kind::kScalar) {
      return ToArgument(kept_.Keep(aclCreateScalar(&number, ACL_DOUBLE), &aclDestroyScalar));
    }
    return param.kind == Param::Kind::kBool ? ToArgument(number != 0) : ToArgument(number);
  }

  const Restatement& rule_;
  const Operator& op_;
  std::vector<LegacyTensor> inputs_, outputs_;
  decltype(LegacyAttributes::values) unread_;
  KeptDescriptors kept_;
};

// Not ACL_ERROR_RT_FEATURE_NOT_SUPPORT, after which torch_npu goes on as if all were well.
aclError ReportMissingOperator(std::string_view who, const char* type) {
  char why[512];
  std::snprintf(why, sizeof why,
                "not supported: opsnn has no operator %s. It runs aclnn operators only, and the "
                "client found none for this call, or was told to compile (jit_compile=True)",
                type != nullptr ? type : "(null)");
  RememberFailure(who, why);
  return ACL_ERROR_FEATURE_UNSUPPORTED;
}

}  // namespace
}  // namespace opsnn

using namespace opsnn;

aclError aclopCompileAndExecute(const char* type, int inputCount,
                                const aclTensorDesc* const* inputDescriptions,
                                const aclDataBuffer* const* inputs, int outputCount,
                                const aclTensorDesc* const* outputDescriptions,
                                aclDataBuffer* const* outputs, const aclopAttr* attributes,
                                int /*engine*/, int /*compiler*/, const char* /*path*/,
                                aclrtStream stream) {
  const std::string_view name = type != nullptr ? type : "";
  const auto with_operands = [&](const auto& rule, const auto& run) {
    return GuardRuntime(rule.type, [&] {
      run(LegacyTensors("inputs", inputCount, rule.inputs, inputDescriptions, inputs),
          LegacyTensors("outputs", outputCount, rule.outputs, outputDescriptions, outputs),
          attributes != nullptr ? *LegacyRecord<LegacyAttributes>(attributes, "attributes")
                                : LegacyAttributes());
    });
  };
  for (const Restatement& rule : kRestatements) {
    if (rule.type != name) continue;
    return with_operands(
        rule, [&](const auto&... operands) { LegacyCall(rule, operands...).Run(stream); });
  }
  for (const LegacyLstmType& rule : kLegacyLstmTypes) {
    if (rule.type != name) continue;
    return with_operands(
        rule, [&](const auto&... operands) { RunLegacyLstm(rule, operands..., stream); });
  }
  return ReportMissingOperator(__func__, type);
}

aclError aclopCompileAndExecuteV2(const char* type, int inputCount,
                                  aclTensorDesc* const* inputDescriptions,
                                  aclDataBuffer* const* inputs, int outputCount,
                                  aclTensorDesc* const* outputDescriptions,
                                  aclDataBuffer* const* outputs, aclopAttr* attributes, int engine,
                                  int compiler, const char* path, aclrtStream stream) {
  return aclopCompileAndExecute(type, inputCount, inputDescriptions, inputs, outputCount,
                                outputDescriptions, outputs, attributes, engine, compiler, path,
                                stream);
}
