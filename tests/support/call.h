// One operator call with its data: building it, running it and judging the outcome.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/launch.h"
#include "support/operators.h"

namespace opsnn::test {

struct Argument {
  const Parameter* parameter;
  bool given = true;            // False passes a null pointer, or false.
  std::vector<Tensor> tensors;  // Of a tensor or a list.
  double number = 0;            // Of the other kinds.
  aclDataType dtype = ACL_FLOAT;
};

// Chooses how one elementwise operand of a given shape is stored.
using LayoutRule = std::function<Layout(const Parameter&, const Dims&)>;

// A valid call on seeded random data, which a test may then alter.
struct Call {
  // An operator that takes no lists uses the first shape.
  Call(const Variant& chosen, const std::vector<Dims>& shapes, const LayoutRule& rule = {});

  const Operator& op() const { return *variant.op; }
  Argument& operator[](std::string_view name);
  Tensor& tensor(std::string_view name, size_t position = 0);

  // Fills every tensor of an argument with the values, repeated, or sets a number.
  void Set(std::string_view name, const Values& values);
  void Set(const std::map<std::string_view, double>& values);

  Variant variant;
  std::vector<Argument> arguments;
};

// The C descriptors of a call.
class Descriptors {
 public:
  enum Addresses { kWithData, kWithoutData };

  explicit Descriptors(const Call& call, Addresses addresses = kWithData);
  ~Descriptors();
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;

  std::vector<opsnnArgument> arguments;
  std::vector<std::vector<aclTensor*>> tensors;  // By argument, then by position.
};

// The outcome of phase 1.
struct Plan {
  Plan(const Operator& planned, const Descriptors& descriptors);
  // Destroys the descriptors as soon as phase 1 is over.
  explicit Plan(const Call& call) : Plan(call.op(), Descriptors(call)) {}

  // Phase 2 and a wait, if phase 1 succeeded. Returns the first failure.
  aclnnStatus Run(aclrtStream stream = nullptr) const;

  const Operator& op;
  uint64_t workspace_size = 0;
  aclOpExecutor* executor = nullptr;
  aclnnStatus status;
};

// Every byte of a call's buffers, guards included.
class Snapshot {
 public:
  explicit Snapshot(const Call& call);

  void Restore() const;
  // Counts a tensor's present contents as part of the snapshot.
  void Accept(const Tensor& tensor);
  testing::AssertionResult IsCurrent() const;

 private:
  struct Saved {
    std::string owner;
    Bytes bytes;
  };
  std::map<std::shared_ptr<Buffer>, Saved> buffers_;
};

testing::AssertionResult Runs(const Call& call);

// Runs the call, through `run` if there is one. Every result must agree with the float64 reference,
// and every other byte must stay as it was.
testing::AssertionResult MatchesReference(const Call& call,
                                          const std::function<aclnnStatus()>& run = {});

// Checks one call on each instruction set, from the same data.
void ExpectRightOnEveryIsa(const Call& call);

enum class Phase { kPlan, kRun };

// The call must fail in that phase and write nothing. Its message must name the operator, what was
// expected and what was given, and hold the fragments.
testing::AssertionResult IsRefused(const Call& call, std::vector<std::string> fragments,
                                   aclnnStatus status = ACLNN_ERR_PARAM_INVALID,
                                   Phase phase = Phase::kPlan);

}  // namespace opsnn::test
