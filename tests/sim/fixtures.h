// Calls of any operator by name, built from the library's own description of it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

Json DescribeOperators();

// An operator with ranges of values that suit any definition. It has no entry points or reference.
Operator OperatorOf(const Json& definition);
const Operator& Described(const std::string& name);

// A valid call with every optional tensor given and every flag off.
Call CallOf(const std::string& name, const Dims& shape, aclDataType dtype = ACL_FLOAT);

// The same without data, so of any size.
Call ShapeOnly(const std::string& name, int64_t elements, aclDataType dtype = ACL_FLOAT);

// Phase 1 by name on the current device. Throws if that fails.
struct Executor : Launch {
  explicit Executor(const Call& call);

  aclnnStatus Override(const char* field, int64_t value) const;
  Json Explain() const { return Json::parse(Explanation()); }
};

inline Json Explain(const Call& call) { return Executor(call).Explain(); }

// The distinct kinds of a report's findings, sorted; all of them or those of one severity.
Names Kinds(const Json& report, const std::string& severity = "");

// The first finding of a kind. Throws if there is none.
Json Finding(const Json& report, const std::string& kind);

// Whether `actual` has every member of `expected`, with the same value.
testing::AssertionResult Has(const Json& actual, const Json& expected);

}  // namespace opsnn::test
