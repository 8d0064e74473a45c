// The arguments of any operator, held as plain data, and their C form.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "acl/acl_rt.h"
#include "support/operators.h"
#include "support/tensor.h"

namespace opsnn::test {

struct Signature {
  struct Parameter {
    std::string name;
    opsnnArgumentKind kind;
    bool output, writes, optional;
    std::vector<aclDataType> dtypes;
    std::vector<std::string> choices;
    std::vector<double> defaults;  // None or one.
    bool sized_by_data = false;
  };

  std::string name;
  std::vector<Parameter> parameters;
};

const std::vector<Signature>& AllSignatures();
const Signature& SignatureOf(const std::string& name);

struct AnyCall {
  struct View {
    aclDataType dtype;
    Dims shape, strides;
    int64_t offset = 0;
    int64_t skipped_bytes = 0;      // From the memory's start to the data pointer.
    std::shared_ptr<Bytes> memory;  // Exactly as large as its views need.
    bool has_data = true;
  };
  struct Argument {
    bool null = false;
    std::vector<View> views;
    Values numbers;
    Dims integers;  // For scalars, their dtype.
  };

  // Each buffer once.
  std::vector<Bytes*> Buffers() const;
  std::vector<Bytes> Contents() const;
  void Restore(const std::vector<Bytes>& contents) const;

  // Whether every byte outside the elements of the written tensors is as it was.
  bool WroteOnlyItsResults(const std::vector<Bytes>& before) const;

  // One line of JSON, which judge.py reads.
  std::string Describe() const;

  const Signature* signature;
  std::vector<Argument> arguments;
  bool has_wild_values = false;  // Extreme numbers, or tensors of arbitrary bits.
};

class PackedCall {
 public:
  explicit PackedCall(const AnyCall& call);

  aclnnStatus InferOutputs() const;
  aclnnStatus Plan(uint64_t* workspace_bytes, aclOpExecutor** executor) const;

  // Both phases, on a workspace of exactly the size asked for, and the wait.
  aclnnStatus Run(aclrtStream stream = nullptr) const;

  // After a run: the call, with each output that is sized by data as its descriptor now has it.
  AnyCall Fitted(AnyCall call) const;

  const std::vector<aclTensor*>& tensors(size_t p) const { return tensors_[p]; }
  const opsnnArgument& argument(size_t p) const { return arguments_[p]; }

 private:
  template <class T>
  T* Own(T* created, aclnnStatus (*destroy)(const T*));
  void Add(const Signature::Parameter& parameter, const AnyCall::Argument& argument,
           std::vector<aclTensor*>& tensors);

  const char* name_;
  std::vector<opsnnArgument> arguments_;
  std::vector<std::vector<aclTensor*>> tensors_;
  std::vector<std::shared_ptr<void>> owned_;
};

}  // namespace opsnn::test
