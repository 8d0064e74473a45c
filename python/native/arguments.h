// A bound call's arguments in their C form.
#pragma once

#include <bit>
#include <numeric>

#include "binder.h"

namespace opsnn::python {

class Arguments {
 public:
  // Infers the outputs that are to be made. The first gets the shape `room` instead, if given.
  explicit Arguments(const Binder& call, std::span<const int64_t> room = {})
      : call_(call), all_(call.op().parameters.size()) {
    const Definition& op = call.op();
    const bool infers = std::ranges::any_of(op.outputs, [&](int p) { return call.is_made(p); });
    for (int p = 0; p < std::ssize(all_); ++p) Describe(p, infers);
    if (!infers) return;
    Check(opsnnInferOutputs(op.name.c_str(), all_.data(), all_.size()));
    // Inference has described the given outputs anew too.
    for (int p = 0; p < std::ssize(all_); ++p) {
      if (op.parameters[p].output ? !call.is_made(p) : call.promotes_like_lead(p))
        Describe(p, false);
    }
    aclDataType dtype = ACL_DT_UNDEFINED;
    if (!room.empty()) {
      Check(aclGetDataType(made_[0], &dtype));
      made_[0] = descriptors_.Keep(CreateTensor(nullptr, dtype, room, nullptr));
      all_[op.outputs[0]].value.tensor = made_[0];
    }
    for (const aclTensor* tensor : made_) {
      int64_t* dims = nullptr;
      uint64_t rank = 0;
      Check(aclGetDataType(tensor, &dtype));
      Check(aclGetViewShape(tensor, &dims, &rank));
      const std::unique_ptr<int64_t[]> owner(dims);
      Count(inferred_.emplace_back(WithoutData{dtype, {dims, dims + rank}}).shape);
    }
  }

  // For a node of a graph that has these values. Every tensor of the call must be a GraphValue.
  Arguments(const Binder& call, std::span<aclTensor* const> values)
      : call_(call), all_(call.op().parameters.size()) {
    for (int p = 0; p < std::ssize(all_); ++p) {
      const opsnnArgumentKind kind = call.op().parameters[p].kind;
      if (!call.op().parameters[p].is_tensor() || *call.layout_of(p) == Binder::kAbsent) {
        Describe(p, false);
        continue;
      }
      std::vector<const aclTensor*> members;
      for (void* number : call.addresses().subspan(call.first_address_of(p), call.count_of(p))) {
        if (number == nullptr) throw std::invalid_argument("expected a value for every output");
        members.push_back(values[*static_cast<const size_t*>(number)]);
      }
      if (kind == OPSNN_TENSOR) {
        all_[p] = {kind, {.tensor = members[0]}};
      } else {
        Owned<aclTensorList> list = Own(aclCreateTensorList(members.data(), members.size()));
        all_[p] = {kind, {.tensorList = descriptors_.Keep(std::move(list))}};
      }
    }
  }

  std::span<const opsnnArgument> all() const { return all_; }
  // The tensors of all the outputs that are to be made.
  const std::vector<WithoutData>& inferred() const { return inferred_; }
  double elements() const { return elements_; }  // Roughly, in all the tensors.

 private:
  void Count(std::span<const int64_t> shape) {
    elements_ += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
  }

  void Describe(int p, bool for_inference) {
    const Parameter& param = call_.op().parameters[p];
    const int64_t* word = call_.layout_of(p);
    const int64_t count = *word++;
    auto& value = (all_[p] = {param.kind, {}}).value;
    if (param.kind == OPSNN_DATA_TYPE) value.dataType = ACL_DT_UNDEFINED;
    if (count == Binder::kAbsent) return;
    if (call_.repeats(p) != Parameter::kNone && !for_inference) {
      value = all_[call_.repeats(p)].value;
      return;
    }
    void* const* address = call_.addresses().data() + call_.first_address_of(p);

    const auto tensor = [&] {
      const bool is_like_lead = for_inference && call_.promotes_like_lead(p);
      const auto dtype = is_like_lead ? call_.LeadDType() : static_cast<aclDataType>(word[0]);
      const std::span dims(word + 2, word[1]);
      Count(dims);
      word += 2 + 2 * dims.size();
      Owned<aclTensor> made = CreateTensor(*address++, dtype, dims, dims.data() + dims.size());
      if (call_.is_made(p)) made_.push_back(made.get());
      return made;
    };
    const auto scalar = [&] {
      const auto dtype = static_cast<aclDataType>(*word++);
      int64_t bits[2] = {*word++};
      if (dtype == ACL_COMPLEX128) bits[1] = *word++;
      return Own(aclCreateScalar(bits, dtype));
    };
    const auto list_of = [&](const auto& member, auto create) {
      std::vector<decltype(member())> members(count);
      std::ranges::generate(members, member);
      return descriptors_.Keep(ToList(members, create));
    };
    const auto integers = [&] { return Own(aclCreateIntArray(word, count)); };
    const auto flags = [&] {
      const auto unpacked = std::make_unique<bool[]>(count);
      std::copy_n(word, count, unpacked.get());
      return Own(aclCreateBoolArray(unpacked.get(), count));
    };
    // clang-format off
    switch (param.kind) {
      case OPSNN_TENSOR: value.tensor = descriptors_.Keep(tensor()); break;
      case OPSNN_TENSOR_LIST: value.tensorList = list_of(tensor, aclCreateTensorList); break;
      case OPSNN_SCALAR: value.scalar = descriptors_.Keep(scalar()); break;
      case OPSNN_SCALAR_LIST: value.scalarList = list_of(scalar, aclCreateScalarList); break;
      case OPSNN_INT_ARRAY: value.intArray = descriptors_.Keep(integers()); break;
      case OPSNN_BOOL_ARRAY: value.boolArray = descriptors_.Keep(flags()); break;
      case OPSNN_DOUBLE: value.number = std::bit_cast<double>(*word); break;
      case OPSNN_BOOL: value.flag = *word != 0; break;
      case OPSNN_INT: value.integer = *word; break;
      case OPSNN_DATA_TYPE: value.dataType = static_cast<aclDataType>(*word); break;
      case OPSNN_STRING: value.string = PyUnicode_AsUTF8(ItemsOf(param.choices)[*word]); break;
    }
    // clang-format on
  }

  const Binder& call_;
  std::vector<opsnnArgument> all_;
  std::vector<const aclTensor*> made_;
  std::vector<WithoutData> inferred_;
  double elements_ = 0;
  Descriptors descriptors_;
};

}  // namespace opsnn::python
