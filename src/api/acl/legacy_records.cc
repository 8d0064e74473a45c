#include "api/acl/legacy_records.h"

#include "api/guard.h"

using namespace opsnn;

namespace {

std::vector<int64_t> LegacyIntegers(const int64_t* values, int count, std::string_view argument) {
  if (count < 0) Refuse(argument, ": expected a length of at least 0, given ", count);
  if (count > 0) Required(values, argument);
  return {values, values + count};
}

template <class Handle, class Record>
Handle* NewLegacyHandle(Record record) {
  return static_cast<Handle*>(
      HandleTable<Record>::Get().Add(std::make_shared<Record>(std::move(record))));
}

// Destroying null succeeds.
template <class Record>
aclError DestroyLegacyHandle(std::string_view who, const void* handle, std::string_view argument) {
  if (handle == nullptr) return ACL_SUCCESS;
  return GuardRuntime(
      who, [&] { HandleTable<Record>::Get().Remove(const_cast<void*>(handle), argument); });
}

template <class Use>
aclError WithLegacyShape(std::string_view who, const aclTensorDesc* handle, const Use& use) {
  return GuardRuntime(who, [&] { use(*LegacyRecord<LegacyShape>(handle, "description")); });
}

void SetLegacyAttribute(aclopAttr* attributes, const char* name, LegacyAttributes::Value value) {
  LegacyRecord<LegacyAttributes>(attributes, "attributes")
      ->values.insert_or_assign(Required(name, "name"), std::move(value));
}

aclError SetLegacyNumber(std::string_view who, aclopAttr* attributes, const char* name,
                         double value) {
  return GuardRuntime(who, [&] { SetLegacyAttribute(attributes, name, value); });
}

aclError SetLegacyNameAlone(std::string_view who, aclopAttr* attributes, const char* name) {
  return GuardRuntime(who, [&] { SetLegacyAttribute(attributes, name, {}); });
}

}  // namespace

aclTensorDesc* aclCreateTensorDesc(aclDataType dataType, int rank, const int64_t* dims,
                                   aclFormat format) {
  return GuardCreation(__func__, [&] {
    return NewLegacyHandle<aclTensorDesc>(
        LegacyShape{dataType, format, format, LegacyIntegers(dims, rank, "dims")});
  });
}

void aclDestroyTensorDesc(const aclTensorDesc* description) {
  DestroyLegacyHandle<LegacyShape>(__func__, description, "description");
}

aclDataType aclGetTensorDescType(const aclTensorDesc* description) {
  aclDataType dtype = ACL_DT_UNDEFINED;
  WithLegacyShape(__func__, description, [&](const LegacyShape& shape) { dtype = shape.dtype; });
  return dtype;
}

aclFormat aclGetTensorDescFormat(const aclTensorDesc* description) {
  aclFormat format = ACL_FORMAT_UNDEFINED;
  WithLegacyShape(__func__, description, [&](const LegacyShape& shape) { format = shape.format; });
  return format;
}

size_t aclGetTensorDescNumDims(const aclTensorDesc* description) {
  size_t rank = 0;
  WithLegacyShape(__func__, description,
                  [&](const LegacyShape& shape) { rank = shape.dims.size(); });
  return rank;
}

aclError aclGetTensorDescDimV2(const aclTensorDesc* description, size_t axis, int64_t* size) {
  return WithLegacyShape(__func__, description, [&](const LegacyShape& shape) {
    if (axis >= shape.dims.size()) {
      Refuse("axis: expected one below ", shape.dims.size(), ", given ", axis);
    }
    *Required(size, "size") = shape.dims[axis];
  });
}

aclError aclSetTensorFormat(aclTensorDesc* description, aclFormat format) {
  return WithLegacyShape(__func__, description,
                         [&](LegacyShape& shape) { shape.storage_format = format; });
}

aclError aclSetTensorShape(aclTensorDesc* description, int rank, const int64_t* dims) {
  return WithLegacyShape(__func__, description, [&](LegacyShape& shape) {
    shape.storage_dims = LegacyIntegers(dims, rank, "dims");
  });
}

aclError aclSetTensorPlaceMent(aclTensorDesc* description, int /*placement*/) {
  return WithLegacyShape(__func__, description, [](const LegacyShape& /*shape*/) {});
}

aclError aclSetTensorDescName(aclTensorDesc* description, const char* /*name*/) {
  return WithLegacyShape(__func__, description, [](const LegacyShape& /*shape*/) {});
}

aclDataBuffer* aclCreateDataBuffer(void* data, size_t bytes) {
  return GuardCreation(__func__, [&] {
    return NewLegacyHandle<aclDataBuffer>(LegacyBuffer{data, bytes});
  });
}

aclError aclDestroyDataBuffer(const aclDataBuffer* buffer) {
  return DestroyLegacyHandle<LegacyBuffer>(__func__, buffer, "buffer");
}

aclopAttr* aclopCreateAttr() {
  return GuardCreation(__func__, [] { return NewLegacyHandle<aclopAttr>(LegacyAttributes()); });
}

void aclopDestroyAttr(const aclopAttr* attributes) {
  DestroyLegacyHandle<LegacyAttributes>(__func__, attributes, "attributes");
}

aclError aclopSetAttrBool(aclopAttr* attributes, const char* name, uint8_t value) {
  return SetLegacyNumber(__func__, attributes, name, value);
}

aclError aclopSetAttrInt(aclopAttr* attributes, const char* name, int64_t value) {
  return SetLegacyNumber(__func__, attributes, name, static_cast<double>(value));
}

aclError aclopSetAttrFloat(aclopAttr* attributes, const char* name, float value) {
  return SetLegacyNumber(__func__, attributes, name, value);
}

aclError aclopSetAttrListInt(aclopAttr* attributes, const char* name, int count,
                             const int64_t* values) {
  return GuardRuntime(__func__, [&] {
    SetLegacyAttribute(attributes, name, LegacyIntegers(values, count, "values"));
  });
}

aclError aclopSetAttrDataType(aclopAttr* attributes, const char* name, aclDataType /*value*/) {
  return SetLegacyNameAlone(__func__, attributes, name);
}

aclError aclopSetAttrString(aclopAttr* attributes, const char* name, const char* value) {
  return GuardRuntime(__func__, [&] {
    SetLegacyAttribute(attributes, name, std::string(Required(value, "value")));
  });
}

aclError aclopSetAttrListBool(aclopAttr* attributes, const char* name, int /*count*/,
                              const uint8_t* /*values*/) {
  return SetLegacyNameAlone(__func__, attributes, name);
}

aclError aclopSetAttrListFloat(aclopAttr* attributes, const char* name, int /*count*/,
                               const float* /*values*/) {
  return SetLegacyNameAlone(__func__, attributes, name);
}

aclError aclopSetAttrListListInt(aclopAttr* attributes, const char* name, int /*count*/,
                                 const int* /*lengths*/, const int64_t* const* /*values*/) {
  return SetLegacyNameAlone(__func__, attributes, name);
}
