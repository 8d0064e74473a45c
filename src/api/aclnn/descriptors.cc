#include "api/aclnn/descriptors.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "api/aclnn/formats.h"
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

// torch_npu has dtypes up to this number, among them hifloat8, float8_e8m0 and floats of 4 bits.
bool IsClientsDType(int number) {
  constexpr int kLastOfClients = 47;
  return number > kComplex32 && number <= kLastOfClients && !IsDType(number);
}

void Initialize(TensorDescriptor& tensor, const int64_t* viewDims, uint64_t viewRank,
                aclDataType dataType, const int64_t* strides, int64_t offset, aclFormat format,
                const int64_t* storageDims, uint64_t storageRank, void* data) {
  const bool is_foreign = IsClientsDType(dataType);
  const DType dtype = is_foreign ? kUint8 : ToDType(dataType);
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
  const bool may_fit = !is_foreign && viewRank <= kMaxRank;
  if (may_fit && Describe(tensor.view, dtype, dims, strides, offset, data)) return;

  tensor.view = {.base = static_cast<std::byte*>(data), .offset = offset, .dtype = dtype};
  tensor.unfit = std::make_unique<UnfitShape>();
  tensor.unfit->dtype = dataType;
  tensor.unfit->dims.assign(dims.begin(), dims.end());
  tensor.unfit->strides.resize(viewRank);
  uint64_t dense_stride = 1;
  for (size_t axis = viewRank; axis-- > 0; dense_stride *= dims[axis]) {
    tensor.unfit->strides[axis] =
        strides != nullptr ? strides[axis] : static_cast<int64_t>(dense_stride);
  }
}

template <class Handle>
Handle* HandleFor(std::unique_ptr<Descriptor<Handle>> descriptor) {
  void* const handle = slots::Add(descriptor.get(), Descriptor<Handle>::kKind);
  std::ignore = descriptor.release();
  return static_cast<Handle*>(handle);
}

template <class Handle>
Descriptor<Handle>& DescriptorIn(const slots::Slot& slot) {
  return *static_cast<Descriptor<Handle>*>(slot.object);
}

template <class Handle>
void Delete(slots::Slot& slot) {
  delete &DescriptorIn<Handle>(slot);
  slots::Vacate(slot);
}

// Destroying null succeeds.
template <class Handle>
[[gnu::cold, gnu::noinline]] aclnnStatus RefuseToDestroy(std::string_view who, const Handle* handle,
                                                         std::string_view argument) {
  return handle == nullptr ? ACLNN_SUCCESS
                           : Guard(who, [&] { RefuseDescriptor(handle, argument); });
}

template <class Handle, class T>
Handle* NewArray(std::span<const T> values) {
  auto array = std::make_unique<Descriptor<Handle>>();
  array->assign(values.begin(), values.end());
  return HandleFor(std::move(array));
}

template <class Handle, class T>
Handle* CreateArray(std::string_view who, const T* values, uint64_t count) {
  return GuardCreation(who,
                       [&] { return NewArray<Handle>(Array(values, "values", count, kMaxCount)); });
}

// A null member is kept, for the operator to refuse by name.
template <class List, class Member>
List* CreateList(std::string_view who, const Member* const* members, uint64_t count) {
  return GuardCreation(who, [&] {
    const auto given = Array(members, "members", count, kMaxCount);
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] != nullptr && FindDescriptor(given[i]) == nullptr) {
        RefuseDescriptor(given[i], Concat("members[", i, "]"));
      }
    }
    List* const list = NewArray<List>(given);
    for (const Member* member : given) {
      if (member != nullptr) ++FindDescriptor(member)->lists;
    }
    return list;
  });
}

template <class Handle>
aclnnStatus DestroyArray(const char* who, const Handle* array) {
  slots::Slot* const slot = slots::SlotOf(array, Descriptor<Handle>::kKind);
  if (slot == nullptr) return RefuseToDestroy(who, array, "array");
  Delete<Handle>(*slot);
  return ACLNN_SUCCESS;
}

template <class Member>
aclnnStatus DestroyUnlessListed(const char* who, const Member* member, const char* argument) {
  slots::Slot* const slot = slots::SlotOf(member, Descriptor<Member>::kKind);
  if (slot == nullptr || std::exchange(DescriptorIn<Member>(*slot).destroyed, true)) {
    return RefuseToDestroy(who, member, argument);
  }
  if (DescriptorIn<Member>(*slot).lists == 0) Delete<Member>(*slot);
  return ACLNN_SUCCESS;
}

template <class Member, class List>
aclnnStatus DestroyList(const char* who, const List* list) {
  slots::Slot* const slot = slots::SlotOf(list, Descriptor<List>::kKind);
  if (slot == nullptr) return RefuseToDestroy(who, list, "list");
  for (const Member* member : DescriptorIn<List>(*slot)) {
    slots::Slot* const held = slots::SlotOf(member, Descriptor<Member>::kKind);
    if (held != nullptr && --DescriptorIn<Member>(*held).lists == 0) Delete<Member>(*held);
  }
  Delete<List>(*slot);
  return ACLNN_SUCCESS;
}

template <class Get>
aclnnStatus CopyOut(std::string_view who, const aclTensor* tensor, int64_t** values,
                    uint64_t* count, Get get) {
  return Guard(who, [&] {
    const std::span<const int64_t> found = get(DescriptorOf(tensor, "tensor"));
    Required(count, "count");
    Required(values, "values");
    *values = new int64_t[found.size()];
    std::copy(found.begin(), found.end(), *values);
    *count = found.size();
  });
}

template <class Handle>
aclnnStatus GetSize(std::string_view who, const Handle* handle, std::string_view argument,
                    uint64_t* count) {
  return Guard(who, [&] { *Required(count, "count") = DescriptorOf(handle, argument).size(); });
}

}  // namespace

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewRank, aclDataType dataType,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageRank, void* data) {
  return GuardCreation(__func__, [&] {
    auto tensor = std::make_unique_for_overwrite<TensorDescriptor>();
    Initialize(*tensor, viewDims, viewRank, dataType, strides, offset, format, storageDims,
               storageRank, data);
    return HandleFor(std::move(tensor));
  });
}

aclnnStatus aclInitTensor(aclTensor* tensor, const int64_t* viewDims, uint64_t viewRank,
                          aclDataType dataType, const int64_t* strides, int64_t offset,
                          aclFormat format, const int64_t* storageDims, uint64_t storageRank,
                          void* data) {
  return Guard(__func__, [&] {
    TensorDescriptor& described = DescriptorOf(tensor, "tensor");
    TensorDescriptor fresh;
    static_cast<ListMember&>(fresh) = described;
    Initialize(fresh, viewDims, viewRank, dataType, strides, offset, format, storageDims,
               storageRank, data);
    described = std::move(fresh);
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return GuardCreation(__func__, [&] {
    Descriptor<aclScalar> scalar{{}, ToDType(dataType), {}};
    if (SizeOf(scalar.dtype) == 0) Refuse("dataType: expected a whole size, given ", scalar.dtype);
    std::memcpy(scalar.value, Required(value, "value"), SizeOf(scalar.dtype));
    return HandleFor(std::make_unique<Descriptor<aclScalar>>(scalar));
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

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return DestroyUnlessListed(__func__, tensor, "tensor");
}
aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return DestroyUnlessListed(__func__, scalar, "scalar");
}
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return DestroyArray(__func__, array); }
aclnnStatus aclDestroyFloatArray(const aclFloatArray* array) {
  return DestroyArray(__func__, array);
}
aclnnStatus aclDestroyBoolArray(const aclBoolArray* array) { return DestroyArray(__func__, array); }
aclnnStatus aclDestroyTensorList(const aclTensorList* list) {
  return DestroyList<aclTensor>(__func__, list);
}
aclnnStatus aclDestroyScalarList(const aclScalarList* list) {
  return DestroyList<aclScalar>(__func__, list);
}

aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return CopyOut(__func__, tensor, values, count,
                 [](const TensorDescriptor& t) { return t.dims(); });
}

aclnnStatus aclGetStorageShape(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return CopyOut(__func__, tensor, values, count, [](const TensorDescriptor& t) {
    return t.storage_dims.empty() ? t.dims() : t.storage_dims;
  });
}

aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** values, uint64_t* count) {
  return CopyOut(__func__, tensor, values, count,
                 [](const TensorDescriptor& t) { return t.strides(); });
}

aclnnStatus aclGetViewOffset(const aclTensor* tensor, int64_t* offset) {
  return Guard(__func__,
               [&] { *Required(offset, "offset") = DescriptorOf(tensor, "tensor").view.offset; });
}

aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format) {
  return Guard(__func__,
               [&] { *Required(format, "format") = DescriptorOf(tensor, "tensor").format; });
}

aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType) {
  return Guard(__func__,
               [&] { *Required(dataType, "dataType") = DescriptorOf(tensor, "tensor").dtype(); });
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
