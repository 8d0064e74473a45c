#include "support/call.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>

#include "support/settings.h"

namespace opsnn::test {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

// A prime, so that repeating the data lines up with no vector, tile or block.
constexpr int64_t kPeriod = 1031;

Tensor RandomTensor(const Parameter& parameter, aclDataType dtype, const Layout& layout,
                    std::mt19937& random) {
  Tensor tensor = Tensor::Allocate(dtype, layout);
  if (parameter.access == Access::kWritten) return tensor;
  Values values(std::min(ElementCount(layout.shape), kPeriod));
  for (double& value : values) {
    value = parameter.low + (parameter.high - parameter.low) * random() * 0x1p-32;
  }
  tensor.Write(values);
  return tensor;
}

std::string Label(const Argument& argument, size_t position) {
  std::string name = argument.parameter->name;
  if (argument.parameter->kind != OPSNN_TENSOR_LIST) return name;
  return name + "[" + std::to_string(position) + "]";
}

// What the reference sees of an argument at one list position: its elements, or a single value.
std::vector<Bounded> ReferenceInput(const Argument& argument, size_t position) {
  const Parameter& parameter = *argument.parameter;
  if (!argument.given || parameter.access == Access::kWritten) return {};
  if (parameter.kind == OPSNN_SCALAR) return {{Round(argument.number, argument.dtype)}};
  if (!parameter.HoldsTensors()) return {Narrowed(argument.number)};
  if (argument.tensors.empty()) return {};
  std::vector<Bounded> values;
  for (double value : argument.tensors[parameter.kind == OPSNN_TENSOR ? 0 : position].Read()) {
    values.push_back({value});
  }
  if (parameter.single) values.resize(1);
  return values;
}

// The new elements of each argument at one list position; none if it is not written.
using Expectation = std::array<std::vector<Bounded>, kMostParameters>;

Expectation Expect(const Call& call, size_t position) {
  std::vector<std::vector<Bounded>> inputs;
  inputs.reserve(call.arguments.size());
  for (const Argument& argument : call.arguments) {
    inputs.push_back(ReferenceInput(argument, position));
  }
  Expectation expected;
  Element in;
  for (size_t i = 0; i < inputs[0].size(); ++i) {
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (i < inputs[k].size()) in[k] = inputs[k][i];
    }
    const Element out = call.op().reference(in);
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (out[k]) expected[k].push_back(*out[k]);
    }
  }
  return expected;
}

AssertionResult Holds(const Argument& argument, size_t position,
                      const std::vector<Bounded>& expected) {
  const Tensor& tensor = argument.tensors[position];
  const Values stored = tensor.Read();
  for (size_t i = 0; i < stored.size(); ++i) {
    if (expected[i].Admits(stored[i], tensor.dtype)) continue;
    return AssertionFailure() << Label(argument, position) << " holds " << stored[i]
                              << " in element " << i << " of " << stored.size() << ", not "
                              << expected[i].value << " within " << expected[i].error;
  }
  return AssertionSuccess();
}

}  // namespace

Call::Call(const Variant& chosen, const std::vector<Dims>& shapes, const LayoutRule& rule)
    : variant(chosen) {
  std::mt19937 random(ElementCount(shapes[0]));
  for (const Parameter& parameter : op().parameters) {
    Argument argument = {
        .parameter = &parameter,
        .given = parameter.given_if == nullptr || variant.options.*parameter.given_if,
        .number = parameter.low,
        .dtype = parameter.dtype == ACL_DT_UNDEFINED ? variant.dtype : parameter.dtype};
    if (parameter.replaces != nullptr && variant.options.in_place) {
      argument.tensors = (*this)[parameter.replaces].tensors;
    } else if (parameter.HoldsTensors() && argument.given) {
      for (size_t i = 0; i < (parameter.kind == OPSNN_TENSOR ? 1 : shapes.size()); ++i) {
        Layout layout;
        if (!parameter.single) layout = rule ? rule(parameter, shapes[i]) : Layout{shapes[i]};
        argument.tensors.push_back(RandomTensor(parameter, argument.dtype, layout, random));
      }
    }
    arguments.push_back(std::move(argument));
  }
}

Argument& Call::operator[](std::string_view name) {
  for (Argument& argument : arguments) {
    if (argument.parameter->name == name) return argument;
  }
  throw std::invalid_argument("no parameter " + std::string(name));
}

Tensor& Call::tensor(std::string_view name, size_t position) {
  return (*this)[name].tensors.at(position);
}

void Call::Set(std::string_view name, const Values& values) {
  Argument& argument = (*this)[name];
  argument.number = values.at(0);
  for (const Tensor& member : argument.tensors) member.Write(values);
}

void Call::Set(const std::map<std::string_view, double>& values) {
  for (const auto& [name, value] : values) Set(name, {value});
}

Descriptors::Descriptors(const Call& call, Addresses addresses) {
  for (const Argument& argument : call.arguments) {
    std::vector<aclTensor*>& members = tensors.emplace_back();
    for (size_t i = 0; argument.given && i < argument.tensors.size(); ++i) {
      const Tensor& tensor = argument.tensors[i];
      members.push_back(tensor.Describe(addresses == kWithData ? tensor.data() : nullptr));
    }
    auto& [kind, value] = arguments.emplace_back(opsnnArgument{argument.parameter->kind, {}});
    if (!argument.given) continue;
    uint64_t bits = kind == OPSNN_SCALAR ? Encode(argument.number, argument.dtype) : 0;
    if (kind == OPSNN_TENSOR) value.tensor = members[0];
    if (kind == OPSNN_TENSOR_LIST) {
      value.tensorList = aclCreateTensorList(members.data(), members.size());
    }
    if (kind == OPSNN_SCALAR) value.scalar = aclCreateScalar(&bits, argument.dtype);
    if (kind == OPSNN_DOUBLE) value.number = argument.number;
    if (kind == OPSNN_BOOL) value.flag = argument.number != 0;
  }
}

Descriptors::~Descriptors() {
  for (const auto& [kind, value] : arguments) {
    if (kind == OPSNN_TENSOR) aclDestroyTensor(value.tensor);
    if (kind == OPSNN_TENSOR_LIST) aclDestroyTensorList(value.tensorList);
    if (kind == OPSNN_SCALAR) aclDestroyScalar(value.scalar);
  }
}

Plan::Plan(const Operator& planned, const Descriptors& descriptors)
    : op(planned), status(op.plan(descriptors.arguments.data(), &workspace_size, &executor)) {}

aclnnStatus Plan::Run(aclrtStream stream) const {
  if (status != ACLNN_SUCCESS) return status;
  std::optional<Buffer> workspace;
  if (workspace_size != 0) workspace.emplace(workspace_size);
  const aclnnStatus submitted =
      op.run(workspace ? workspace->data() : nullptr, workspace_size, executor, stream);
  return submitted != ACLNN_SUCCESS ? submitted : aclrtSynchronizeStream(stream);
}

Snapshot::Snapshot(const Call& call) {
  for (const Argument& argument : call.arguments) {
    for (size_t i = 0; i < argument.tensors.size(); ++i) {
      const std::shared_ptr<Buffer>& buffer = argument.tensors[i].buffer;
      if (buffer && !buffers_.contains(buffer)) {
        buffers_[buffer] = {Label(argument, i), buffer->Download()};
      }
    }
  }
}

void Snapshot::Restore() const {
  for (const auto& [buffer, saved] : buffers_) buffer->Upload(saved.bytes);
}

void Snapshot::Accept(const Tensor& tensor) {
  const size_t size = aclDataTypeSize(tensor.dtype);
  const Bytes now = tensor.buffer->Download();
  Bytes& saved = buffers_.at(tensor.buffer).bytes;
  for (size_t offset : tensor.ByteOffsets()) std::memcpy(&saved[offset], &now[offset], size);
}

AssertionResult Snapshot::IsCurrent() const {
  for (const auto& [buffer, saved] : buffers_) {
    const Bytes now = buffer->Download();
    if (now == saved.bytes) continue;
    const auto first = std::mismatch(now.begin(), now.end(), saved.bytes.begin()).first;
    return AssertionFailure() << "the buffer of " << saved.owner << " differs at byte "
                              << first - now.begin() - static_cast<int64_t>(buffer->guard());
  }
  return AssertionSuccess();
}

AssertionResult Runs(const Call& call) { return Succeeded(Plan(call).Run()); }

AssertionResult MatchesReference(const Call& call, const std::function<aclnnStatus()>& run) {
  Snapshot untouched(call);
  std::vector<Expectation> expected(call.arguments[0].tensors.size());
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = Expect(call, i);

  if (AssertionResult ran = run ? Succeeded(run()) : Runs(call); !ran) return ran;

  for (size_t i = 0; i < expected.size(); ++i) {
    for (size_t k = 0; k < call.arguments.size(); ++k) {
      if (expected[i][k].empty()) continue;
      if (AssertionResult held = Holds(call.arguments[k], i, expected[i][k]); !held) return held;
      untouched.Accept(call.arguments[k].tensors[i]);
    }
  }
  return untouched.IsCurrent();
}

void ExpectRightOnEveryIsa(const Call& call) {
  const Snapshot start(call);
  ForEachIsa([&] {
    start.Restore();
    EXPECT_TRUE(MatchesReference(call));
  });
}

AssertionResult IsRefused(const Call& call, std::vector<std::string> fragments, aclnnStatus status,
                          Phase phase) {
  const Snapshot before(call);
  const Plan plan(call);
  if (phase == Phase::kPlan && plan.status == ACLNN_SUCCESS) {
    aclDestroyAclOpExecutor(plan.executor);
    return AssertionFailure() << "phase 1 accepted the call";
  }
  if (phase == Phase::kRun && plan.status != ACLNN_SUCCESS) return Succeeded(plan.status);
  if (const aclnnStatus outcome = plan.Run(); outcome != status) {
    return AssertionFailure() << "status " << outcome << ", last error: " << aclGetRecentErrMsg();
  }
  fragments.insert(fragments.end(), {call.op().name, "expected", "given"});
  if (AssertionResult explained = ErrorMentions(fragments); !explained) return explained;
  return before.IsCurrent();
}

}  // namespace opsnn::test
