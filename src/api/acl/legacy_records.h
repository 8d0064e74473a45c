// What the handles of acl/acl_op.h stand for.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "acl/acl_op.h"
#include "api/handles.h"

namespace opsnn {

struct LegacyShape {
  static constexpr std::string_view kDescription = "a description from aclCreateTensorDesc";
  aclDataType dtype;
  aclFormat format;
  aclFormat storage_format;
  std::vector<int64_t> dims;
  std::vector<int64_t> storage_dims;
};

struct LegacyBuffer {
  static constexpr std::string_view kDescription = "a buffer from aclCreateDataBuffer";
  void* data;
  size_t bytes;
};

struct LegacyAttributes {
  static constexpr std::string_view kDescription = "attributes from aclopCreateAttr";
  // A flag or a number is a double. The kinds that nothing reads have no value.
  using Value = std::variant<std::monostate, double, std::vector<int64_t>, std::string>;
  std::map<std::string, Value, std::less<>> values;
};

template <class Record>
std::shared_ptr<Record> LegacyRecord(const void* handle, std::string_view argument) {
  return HandleTable<Record>::Get().Find(const_cast<void*>(handle), argument);
}

}  // namespace opsnn
