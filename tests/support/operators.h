// The table that drives the operator tests. A row here gives an operator every shared test.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "opsnn/opsnn.h"
#include "support/number.h"

namespace opsnn::test {

// By the names that opsnnDescribeOperators uses.
const std::map<std::string, aclDataType>& DtypesByName();
opsnnArgumentKind KindNamed(const std::string& name);

bool IsFloat(aclDataType dtype);

struct Options {
  bool in_place = false;
  bool amsgrad = false;
  bool maximize = false;
  bool scaled = false;
};
using Option = bool Options::*;

enum class Access { kRead, kWritten, kUpdated };

struct Parameter {
  const char* name;
  opsnnArgumentKind kind;
  double low = 0;  // The range of ordinary values.
  double high = 0;
  Access access = Access::kRead;
  const char* replaces = nullptr;        // The input that this output overwrites when in place.
  bool single = false;                   // A tensor of which one element counts.
  aclDataType dtype = ACL_DT_UNDEFINED;  // Set if it does not follow the call's.
  Option given_if = nullptr;
  Option written_if = nullptr;

  bool HoldsTensors() const { return kind == OPSNN_TENSOR || kind == OPSNN_TENSOR_LIST; }
  bool IsElementwise() const { return HoldsTensors() && !single; }
};

// One element of every argument, by position. An argument that is absent, or is not written, has
// no value.
inline constexpr size_t kMostParameters = 15;
using Element = std::array<std::optional<Bounded>, kMostParameters>;

struct Operator {
  const char* name;
  std::vector<aclDataType> dtypes;
  std::vector<Option> options;
  std::vector<Parameter> parameters;
  const char* weight;
  const char* gradient;
  const char* new_weight;
  size_t min_rank;
  aclnnStatus (*plan)(const opsnnArgument*, uint64_t*, aclOpExecutor**);
  aclnnStatus (*run)(void*, uint64_t, aclOpExecutor*, aclrtStream);
  Element (*reference)(const Element&);

  bool TakesLists() const { return parameters[0].kind == OPSNN_TENSOR_LIST; }
};

const Operator& AdamApplyOneWithDecay();
const Operator& ApplyCenteredRMSProp();
const Operator& ApplyAdadelta();
const Operator& FusedAdam();
std::vector<const Operator*> Operators();

struct Variant {
  const Operator* op;
  aclDataType dtype = ACL_FLOAT;
  Options options;

  // Whether the call changes this parameter's memory, through it or through an output.
  bool Overwrites(const Parameter& parameter) const;
};
std::ostream& operator<<(std::ostream& out, const Variant& variant);

// Every operator and dtype, with every combination of options.
std::vector<Variant> AllVariants();
// Every operator and dtype, with all options on.
std::vector<Variant> FullVariants();
// Every operator in fp32, with every tensor given and in memory of its own.
std::vector<Variant> SeparateVariants();

}  // namespace opsnn::test
