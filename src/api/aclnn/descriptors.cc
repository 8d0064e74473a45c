#include "api/aclnn/descriptors.h"

#include <algorithm>
#include <cstring>

#include "api/guard.h"

using namespace opsnn;

namespace {

// Larger counts can only be garbage, such as a negative number, and are not followed.
constexpr uint64_t kMaxDescribedRank = 1024;
constexpr uint64_t kMaxCount = uint64_t{1} << 31;

template <class T>
std::span<const T> Array(const T* values, std::string_view argument, uint64_t count,
                         uint64_t most) {
  if (count > most) Refuse(argument, ": expected at most ", most, " values, given ", count);
  return {count > 0 ? Required(values, argument) : values, count};
}

DType ToDType(aclDataType number) {
  if (!IsDType(number))
    Refuse("dataType: expected an aclDataType, given ", static_cast<int>(number));
  return static_cast<DType>(number);
}

void CheckFormat(aclFormat format) {
  constexpr aclFormat kKnown[] = {
      ACL_FORMAT_ND,      ACL_FORMAT_UNDEFINED,  ACL_FORMAT_NCHW,        ACL_FORMAT_NHWC,
      ACL_FORMAT_NC1HWC0, ACL_FORMAT_FRACTAL_Z,  ACL_FORMAT_NC1HWC0_C04, ACL_FORMAT_HWCN,
      ACL_FORMAT_NDHWC,   ACL_FORMAT_FRACTAL_NZ, ACL_FORMAT_NCDHW,       ACL_FORMAT_NDC1HWC0,
      ACL_FRACTAL_Z_3D,   ACL_FORMAT_NC,         ACL_FORMAT_NCL};
  if (std::find(std::begin(kKnown), std::end(kKnown), format) == std::end(kKnown)) {
    Refuse("format: expected an aclFormat, given ", static_cast<int>(format));
  }
}

void Initialize(aclTensor& tensor, const int64_t* viewDims, uint64_t viewRank, aclDataType dataType,
                const int64_t* strides, int64_t offset, aclFormat format,
                const int64_t* storageDims, uint64_t storageRank, void* data) {
  const DType dtype = ToDType(dataType);
  CheckFormat(format);
  const auto dims = Array(viewDims, "viewDims", viewRank, kMaxDescribedRank);
  if (std::any_of(dims.begin(), dims.end(), [](int64_t dim) { return dim < 0; })) {
    Refuse("viewDims: expected no negative size, given ", dims);
  }
  if (storageDims != nullptr) {
    const auto storage = Array(storageDims, "storageDims", storageRank, kMaxDescribedRank);
    if (!std::equal(storage.begin(), storage.end(), dims.begin(), dims.end())) {
      tensor.storage_dims.assign(storage.begin(), storage.end());
    }
  }
  tensor.format = format;
  if (viewRank <= kMaxRank && Describe(tensor.view, dtype, dims, strides, offset, data)) return;

  tensor.view = {.base = static_cast<std::byte*>(data), .offset = offset, .dtype = dtype};
  tensor.unfit = std::make_unique<UnfitShape>();
  tensor.unfit->dims.assign(dims.begin(), dims.end());
  tensor.unfit->strides.resize(viewRank);
  uint64_t dense_stride = 1;
  for (size_t axis = viewRank; axis-- > 0; dense_stride *= dims[axis]) {
    tensor.unfit->strides[axis] =
        strides != nullptr ? strides[axis] : static_cast<int64_t>(dense_stride);
  }
}

template <class Descriptor, class T>
Descriptor* CreateArray(std::string_view who, const T* values, uint64_t count) {
  return GuardCreation(who, [&] {
    const auto given = Array(values, "values", count, kMaxCount);
    return new Descriptor{{given.begin(), given.end()}};
  });
}

// A null member is kept, for the operator to refuse by name.
template <class List, class Member>
List* CreateList(std::string_view who, const Member* const* members, uint64_t count) {
  List* list = CreateArray<List>(who, members, count);
  for (uint64_t i = 0; list != nullptr && i < count; ++i) {
    if (members[i] != nullptr) ++members[i]->lists;
  }
  return list;
}

template <class Descriptor>
aclnnStatus Destroy(const Descriptor* descriptor) {
  delete descriptor;
  return ACLNN_SUCCESS;
}

template <class Member>
aclnnStatus DestroyUnlessListed(const Member* member) {
  return member != nullptr && member->lists > 0 ? ACLNN_SUCCESS : Destroy(member);
}

template <class List>
aclnnStatus DestroyList(const List* list) {
  if (list == nullptr) return ACLNN_SUCCESS;
  for (const auto* member : *list) {
    if (member != nullptr && --member->lists == 0) delete member;
  }
  return Destroy(list);
}

template <class Get>
aclnnStatus CopyOut(std::string_view who, const aclTensor* tensor, int64_t** values,
                    uint64_t* count, Get get) {
  return Guard(who, [&] {
    const std::span<const int64_t> found = get(*Required(tensor, "tensor"));
    Required(count, "count");
    Required(values, "values");
    *values = new int64_t[found.size()];
    std::copy(found.begin(), found.end(), *values);
    *count = found.size();
  });
}

template <class Descriptor>
aclnnStatus GetSize(std::string_view who, const Descriptor* descriptor, std::string_view argument,
                    uint64_t* count) {
  return Guard(who, [&] { *Required(count, "count") = Required(descriptor, argument)->size(); });
}

}  // namespace

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewRank, aclDataType dataType,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageRank, void* data) {
  return GuardCreation(__func__, [&] {
    auto tensor = std::make_unique_for_overwrite<aclTensor>();
    Initialize(*tensor, viewDims, viewRank, dataType, strides, offset, format, storageDims,
               storageRank, data);
    return tensor.release();
  });
}

aclnnStatus aclInitTensor(aclTensor* tensor, const int64_t* viewDims, uint64_t viewRank,
                          aclDataType dataType, const int64_t* strides, int64_t offset,
                          aclFormat format, const int64_t* storageDims, uint64_t storageRank,
                          void* data) {
  return Guard(__func__, [&] {
    aclTensor fresh;
    fresh.lists = Required(tensor, "tensor")->lists;
    Initialize(fresh, viewDims, viewRank, dataType, strides, offset, format, storageDims,
               storageRank, data);
    *tensor = std::move(fresh);
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return GuardCreation(__func__, [&] {
    aclScalar scalar{{}, ToDType(dataType), {}};
    if (SizeOf(scalar.dtype) == 0) Refuse("dataType: expected a whole size, given ", scalar.dtype);
    std::memcpy(scalar.value, Required(value, "value"), SizeOf(scalar.dtype));
    return new aclScalar(scalar);
  });
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count) {
  return CreateArray<aclIntArray>(__func__, values, count);
}
aclFloatArray* aclCreateFloatArray(const float* values, uint64_t count) {
  return CreateArray<aclFloatArray>(__func__, values, count);
}
aclBoolArray* aclCreateBoolArray(const bool* values, uint64_t count) {
  return CreateArray<aclBoolArray>(__func__, values, count);
}
aclTensorList* aclCreateTensorList(const aclTensor* const* members, uint64_t count) {
  return CreateList<aclTensorList>(__func__, members, count);
}
aclScalarList* aclCreateScalarList(const aclScalar* const* members, uint64_t count) {
  return CreateList<aclScalarList>(__func__, members, count);
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return DestroyUnlessListed(tensor); }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return DestroyUnlessListed(scalar); }
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return Destroy(array); }
aclnnStatus aclDestroyFloatArray(const aclFloatArray* array) { return Destroy(array); }
aclnnStatus aclDestroyBoolArray(const aclBoolArray* array) { return Destroy(array); }
aclnnStatus aclDestroyTensorList(const aclTensorList* list) { return DestroyList(list); }
aclnnStatus aclDestroyScalarList(const aclScalarList* list) { return DestroyList(list); }

aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return CopyOut(__func__, tensor, values, count, [](const aclTensor& t) { return t.dims(); });
}

aclnnStatus aclGetStorageShape(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return CopyOut(__func__, tensor, values, count, [](const aclTensor& t) {
    return t.storage_dims.empty() ? t.dims() : t.storage_dims;
  });
}

aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return CopyOut(__func__, tensor, values, count, [](const aclTensor& t) { return t.strides(); });
}

aclnnStatus aclGetViewOffset(const aclTensor* tensor, int64_t* offset) {
  return Guard(__func__,
               [&] { *Required(offset, "offset") = Required(tensor, "tensor")->view.offset; });
}

aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format) {
  return Guard(__func__, [&] { *Required(format, "format") = Required(tensor, "tensor")->format; });
}

aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType) {
  return Guard(__func__, [&] {
    *Required(dataType, "dataType") =
        static_cast<aclDataType>(Required(tensor, "tensor")->view.dtype);
  });
}

aclnnStatus aclGetIntArraySize(const aclIntArray* array, uint64_t* count) {
  return GetSize(__func__, array, "array", count);
}
aclnnStatus aclGetFloatArraySize(const aclFloatArray* array, uint64_t* count) {
  return GetSize(__func__, array, "array", count);
}
aclnnStatus aclGetBoolArraySize(const aclBoolArray* array, uint64_t* count) {
  return GetSize(__func__, array, "array", count);
}
aclnnStatus aclGetTensorListSize(const aclTensorList* list, uint64_t* count) {
  return GetSize(__func__, list, "list", count);
}
aclnnStatus aclGetScalarListSize(const aclScalarList* list, uint64_t* count) {
  return GetSize(__func__, list, "list", count);
}
