// Initialisation, devices, contexts, streams, events and memory.
#include <algorithm>
#include <numeric>
#include <thread>

#include "support/call.h"
#include "support/settings.h"

#define EXPECT_INVALID(status) EXPECT_EQ(status, ACL_ERROR_INVALID_PARAM)

namespace opsnn::test {
namespace {

TEST(Init, ARepeatHarmsNothingAndAFinalizeAllowsAnother) {
  aclFinalize();
  EXPECT_OK(aclInit("no-such-file.json"));
  const Call call({&ApplyAdadelta()}, {{5}});
  EXPECT_EQ(aclInit(nullptr), ACL_ERROR_REPEAT_INITIALIZE);
  EXPECT_OK(aclnnInit(nullptr));
  EXPECT_TRUE(MatchesReference(call));
  EXPECT_OK(aclnnFinalize());
  EXPECT_OK(aclFinalize());
  EXPECT_OK(aclInit(nullptr));
  EXPECT_TRUE(MatchesReference(call));
}

TEST(Identity, NameVersionAndRunMode) {
  const ScopedSetting device("OPSNN_DEVICE", "cpu");
  EXPECT_STREQ(aclrtGetSocName(), "opsnn-cpu");
  int32_t major = -1, minor = -1, patch = -1;
  EXPECT_OK(aclrtGetVersion(&major, &minor, &patch));
  EXPECT_GE(std::min({major, minor, patch}), 0);
  EXPECT_INVALID(aclrtGetVersion(&major, nullptr, &patch));
  aclrtRunMode mode = ACL_DEVICE;
  EXPECT_OK(aclrtGetRunMode(&mode));
  EXPECT_EQ(mode, ACL_HOST);
}

TEST(Identity, DataTypeSizes) {
  const std::map<size_t, std::vector<aclDataType>> sizes = {
      {0, {ACL_DT_UNDEFINED, ACL_STRING, ACL_INT4, aclDataType{5}, aclDataType{1000}}},
      {1, {ACL_INT8, ACL_UINT8, ACL_BOOL}},
      {2, {ACL_FLOAT16, ACL_BF16, ACL_INT16, ACL_UINT16}},
      {4, {ACL_FLOAT, ACL_INT32, ACL_UINT32}},
      {8, {ACL_DOUBLE, ACL_INT64, ACL_UINT64, ACL_COMPLEX64}},
      {16, {ACL_COMPLEX128}}};
  for (const auto& [size, dtypes] : sizes) {
    for (aclDataType dtype : dtypes) EXPECT_EQ(aclDataTypeSize(dtype), size) << dtype;
  }
}

TEST(Device, ThereIsOneWithNoPeers) {
  uint32_t count = 0;
  EXPECT_OK(aclrtGetDeviceCount(&count));
  EXPECT_EQ(count, 1u);
  EXPECT_OK(aclrtSetDevice(0));
  EXPECT_OK(aclrtSetDevice(0));
  int32_t answer = -1;
  EXPECT_OK(aclrtGetDevice(&answer));
  EXPECT_EQ(answer, 0);
  answer = -1;
  EXPECT_OK(aclrtDeviceCanAccessPeer(&answer, 0, 0));
  EXPECT_EQ(answer, 0);
  EXPECT_EQ(aclrtDeviceEnablePeerAccess(0, 0), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  EXPECT_OK(aclrtSynchronizeDevice());
}

TEST(Device, OtherNumbersAreRefused) {
  aclrtContext context = nullptr;
  for (int32_t device : {-1, 1}) {
    EXPECT_EQ(aclrtSetDevice(device), ACL_ERROR_RT_INVALID_DEVICEID);
    EXPECT_TRUE(ErrorMentions({"aclrtSetDevice", std::to_string(device)}));
    EXPECT_EQ(aclrtResetDevice(device), ACL_ERROR_RT_INVALID_DEVICEID);
    EXPECT_EQ(aclrtCreateContext(&context, device), ACL_ERROR_RT_INVALID_DEVICEID);
  }
}

TEST(Device, MemoryAndHandlesOutliveAReset) {
  void* memory = nullptr;
  EXPECT_OK(aclrtSetDevice(0));
  const auto stream = NewStream(), event = NewEvent();
  EXPECT_OK(aclrtMalloc(&memory, 64, ACL_MEM_MALLOC_HUGE_FIRST));
  EXPECT_OK(aclrtResetDevice(0));
  EXPECT_OK(aclrtMemsetAsync(memory, 64, 0, 64, stream));
  EXPECT_OK(aclrtFree(memory));
}

aclrtContext CurrentContext() {
  aclrtContext context = nullptr;
  EXPECT_OK(aclrtGetCurrentContext(&context));
  return context;
}

TEST(Context, TheLastOneSetWinsOnItsOwnThread) {
  EXPECT_OK(aclrtSetDevice(0));
  aclrtContext standard = CurrentContext();
  EXPECT_NE(standard, nullptr);
  aclrtContext first = nullptr, second = nullptr;
  EXPECT_OK(aclrtCreateContext(&first, 0));
  EXPECT_OK(aclrtCreateContext(&second, 0));
  EXPECT_NE(first, second);
  EXPECT_EQ(CurrentContext(), second);
  EXPECT_OK(aclrtSetCurrentContext(first));
  std::thread([&] {
    EXPECT_NE(CurrentContext(), first);
    EXPECT_OK(aclrtSetCurrentContext(second));
  }).join();
  EXPECT_EQ(CurrentContext(), first);
  EXPECT_OK(aclrtSetCurrentContext(standard));
  EXPECT_OK(aclrtDestroyContext(first));
  EXPECT_OK(aclrtDestroyContext(second));
  EXPECT_INVALID(aclrtDestroyContext(first));
  EXPECT_INVALID(aclrtSetCurrentContext(first));
}

TEST(Context, NoCallFailsForWantOfOne) {
  aclrtContext context = nullptr;
  EXPECT_OK(aclrtCreateContext(&context, 0));
  std::thread([&] {
    EXPECT_TRUE(MatchesReference(Call({&ApplyAdadelta()}, {{5}})));
    EXPECT_OK(aclrtDestroyContext(context));
  }).join();
  EXPECT_TRUE(MatchesReference(Call({&ApplyAdadelta()}, {{5}})));
}

TEST(Stream, WorkRunsInOrderOnEveryKindOfStream) {
  aclrtStream plain = nullptr, configured = nullptr;
  EXPECT_OK(aclrtCreateStream(&plain));
  EXPECT_OK(
      aclrtCreateStreamWithConfig(&configured, 0, ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC));
  for (aclrtStream stream : {plain, configured, aclrtStream{}}) {
    const Buffer device(4);
    Bytes host(4);
    EXPECT_OK(aclrtMemsetAsync(device.data(), 4, 1, 4, stream));
    EXPECT_OK(aclrtMemsetAsync(device.data(), 4, 2, 2, stream));
    EXPECT_OK(aclrtMemcpyAsync(host.data(), 4, device.data(), 4, ACL_MEMCPY_DEFAULT, stream));
    EXPECT_OK(aclrtSynchronizeStreamWithTimeout(stream, -1));
    EXPECT_EQ(host, (Bytes{2, 2, 1, 1}));
    aclrtStreamStatus status = ACL_STREAM_STATUS_RESERVED;
    EXPECT_OK(aclrtStreamQuery(stream, &status));
    EXPECT_EQ(status, ACL_STREAM_STATUS_COMPLETE);
  }
  EXPECT_OK(aclrtDestroyStream(plain));
  EXPECT_OK(aclrtDestroyStreamForce(configured));
}

TEST(Event, OrdersWorkAcrossStreamsAndTimesIt) {
  const auto producer = NewStream(), consumer = NewStream(), start = NewEvent();
  aclrtEvent end = nullptr;
  EXPECT_OK(aclrtCreateEventWithFlag(&end, ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE));
  constexpr size_t kSize = 1 << 20;
  const Buffer device(kSize);
  Bytes host(kSize);
  EXPECT_OK(aclrtRecordEvent(start, producer));
  EXPECT_OK(aclrtMemsetAsync(device.data(), kSize, 7, kSize, producer));
  EXPECT_OK(aclrtRecordEvent(end, producer));
  EXPECT_OK(aclrtStreamWaitEvent(consumer, end));
  EXPECT_OK(aclrtMemcpyAsync(host.data(), kSize, device.data(), kSize, ACL_MEMCPY_DEVICE_TO_HOST,
                             consumer));
  EXPECT_OK(aclrtSynchronizeStream(consumer));
  EXPECT_TRUE(host == Bytes(kSize, 7));

  EXPECT_OK(aclrtSynchronizeEvent(end));
  aclrtEventRecordedStatus recorded = ACL_EVENT_RECORDED_STATUS_NOT_READY;
  aclrtEventWaitStatus waited = ACL_EVENT_WAIT_STATUS_RESERVED;
  EXPECT_OK(aclrtQueryEventStatus(end, &recorded));
  EXPECT_OK(aclrtQueryEventWaitStatus(end, &waited));
  EXPECT_EQ(recorded, 1);
  EXPECT_EQ(waited, 0);
  float ms = -1;
  EXPECT_OK(aclrtEventElapsedTime(&ms, start, end));
  EXPECT_GT(ms, 0);

  EXPECT_OK(aclrtResetEvent(end, producer));
  EXPECT_OK(aclrtSynchronizeStream(producer));
  EXPECT_INVALID(aclrtEventElapsedTime(&ms, start, end));
  EXPECT_OK(aclrtDestroyEvent(end));
}

TEST(Event, WaitingOnOneNeverRecordedReturnsAtOnce) {
  const auto event = NewEvent();
  EXPECT_OK(aclrtSynchronizeEvent(event));
  EXPECT_OK(aclrtStreamWaitEvent(nullptr, event));
  EXPECT_OK(aclrtSynchronizeStream(nullptr));
}

TEST(Handles, DestroyedUnknownAndMistakenOnesAreRefused) {
  aclrtStream dead_stream = nullptr, stream = nullptr;
  aclrtEvent dead_event = nullptr, event = nullptr;
  for (aclrtStream* handle : {&dead_stream, &stream}) EXPECT_OK(aclrtCreateStream(handle));
  for (aclrtEvent* handle : {&dead_event, &event}) EXPECT_OK(aclrtCreateEvent(handle));
  EXPECT_OK(aclrtDestroyStream(dead_stream));
  EXPECT_OK(aclrtDestroyEvent(dead_event));
  char byte = 1;
  const char zero = 0;
  aclrtStreamStatus status;
  for (void* bad : {dead_stream, event, static_cast<void*>(&byte)}) {
    EXPECT_INVALID(aclrtSynchronizeStream(bad));
    EXPECT_TRUE(ErrorMentions({"aclrtSynchronizeStream", "stream"}));
    EXPECT_INVALID(aclrtSynchronizeStreamWithTimeout(bad, 1));
    EXPECT_INVALID(aclrtStreamQuery(bad, &status));
    EXPECT_INVALID(aclrtStreamWaitEvent(bad, event));
    EXPECT_INVALID(aclrtRecordEvent(event, bad));
    EXPECT_INVALID(aclrtMemsetAsync(&byte, 1, 0, 1, bad));
    EXPECT_INVALID(aclrtMemcpyAsync(&byte, 1, &zero, 1, ACL_MEMCPY_DEFAULT, bad));
    EXPECT_INVALID(aclrtMemcpy2dAsync(&byte, 1, &zero, 1, 1, 1, ACL_MEMCPY_DEFAULT, bad));
    EXPECT_INVALID(aclrtDestroyStream(bad));
    EXPECT_INVALID(aclrtDestroyStreamForce(bad));
    EXPECT_INVALID(aclrtSetCurrentContext(bad));
    EXPECT_INVALID(aclrtDestroyContext(bad));
  }
  EXPECT_EQ(byte, 1);
  aclrtEventRecordedStatus recorded;
  aclrtEventWaitStatus waited;
  float ms = 0;
  for (void* bad : {dead_event, stream, static_cast<void*>(&byte), aclrtEvent{}}) {
    EXPECT_INVALID(aclrtRecordEvent(bad, stream));
    EXPECT_INVALID(aclrtResetEvent(bad, stream));
    EXPECT_INVALID(aclrtSynchronizeEvent(bad));
    EXPECT_INVALID(aclrtStreamWaitEvent(stream, bad));
    EXPECT_INVALID(aclrtQueryEventStatus(bad, &recorded));
    EXPECT_INVALID(aclrtQueryEventWaitStatus(bad, &waited));
    EXPECT_INVALID(aclrtEventElapsedTime(&ms, bad, bad));
    EXPECT_INVALID(aclrtDestroyEvent(bad));
  }
  EXPECT_INVALID(aclrtQueryEventStatus(event, nullptr));
  EXPECT_INVALID(aclrtQueryEventWaitStatus(event, nullptr));
  EXPECT_OK(aclrtDestroyStream(stream));
  EXPECT_OK(aclrtDestroyEvent(event));
}

TEST(Handles, ANullResultPointerIsRefused) {
  size_t bytes = 0;
  EXPECT_INVALID(aclrtGetRunMode(nullptr));
  EXPECT_INVALID(aclrtGetDeviceCount(nullptr));
  EXPECT_INVALID(aclrtGetDevice(nullptr));
  EXPECT_INVALID(aclrtDeviceCanAccessPeer(nullptr, 0, 0));
  EXPECT_INVALID(aclrtCreateContext(nullptr, 0));
  EXPECT_INVALID(aclrtGetCurrentContext(nullptr));
  EXPECT_INVALID(aclrtCreateStream(nullptr));
  EXPECT_INVALID(aclrtCreateStreamWithConfig(nullptr, 0, 0));
  EXPECT_INVALID(aclrtStreamQuery(nullptr, nullptr));
  EXPECT_INVALID(aclrtCreateEvent(nullptr));
  EXPECT_INVALID(aclrtCreateEventWithFlag(nullptr, 0));
  EXPECT_INVALID(aclrtMalloc(nullptr, 1, ACL_MEM_MALLOC_HUGE_FIRST));
  EXPECT_INVALID(aclrtMallocAlign32(nullptr, 1, ACL_MEM_MALLOC_HUGE_FIRST));
  EXPECT_INVALID(aclrtMallocHost(nullptr, 1));
  EXPECT_INVALID(aclrtGetMemInfo(ACL_HBM_MEM, nullptr, &bytes));
  EXPECT_INVALID(aclrtGetMemInfo(ACL_HBM_MEM, &bytes, nullptr));
}

void ExpectUsableThenFree(void* memory, size_t size, aclError (*release)(void*)) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 128, 0u);
  EXPECT_OK(aclrtMemset(memory, size, 1, size));
  EXPECT_OK(release(memory));
}

TEST(Memory, EverySizeAndPolicyIsAlignedAndUsable) {
  for (const char* disabled : {"", "huge_pages"}) {
    const ScopedSetting setting("OPSNN_DISABLE", disabled);
    for (size_t size : {0, 1, 129, 4096, (2 << 20) - 1, (4 << 20) + 1}) {
      void* memory = nullptr;
      for (int policy = 0; policy <= 5; ++policy) {
        for (auto* allocate : {aclrtMalloc, aclrtMallocAlign32}) {
          EXPECT_OK(allocate(&memory, size, aclrtMemMallocPolicy{policy}));
          ExpectUsableThenFree(memory, size, aclrtFree);
        }
      }
      EXPECT_OK(aclrtMallocHost(&memory, size));
      ExpectUsableThenFree(memory, size, aclrtFreeHost);
    }
  }
}

TEST(Memory, BadRequestsAreRefused) {
  void* memory = nullptr;
  for (size_t size : {SIZE_MAX, SIZE_MAX - 4096, size_t{1} << 60, size_t{1} << 40}) {
    EXPECT_EQ(aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST),
              ACL_ERROR_RT_MEMORY_ALLOCATION);
    EXPECT_TRUE(ErrorMentions({"aclrtMalloc", std::to_string(size)}));
    EXPECT_EQ(aclrtMallocHost(&memory, size), ACL_ERROR_RT_MEMORY_ALLOCATION);
  }
  EXPECT_INVALID(aclrtMalloc(&memory, 1, aclrtMemMallocPolicy{6}));
}

TEST(Memory, OnlyNullAndLiveAllocationsCanBeFreed) {
  EXPECT_OK(aclrtFree(nullptr));
  EXPECT_OK(aclrtFreeHost(nullptr));
  void* memory = nullptr;
  EXPECT_OK(aclrtMalloc(&memory, 256, ACL_MEM_MALLOC_NORMAL_ONLY));
  EXPECT_INVALID(aclrtFree(static_cast<char*>(memory) + 128));
  EXPECT_INVALID(aclrtFreeHost(static_cast<void*>(&memory)));
  EXPECT_OK(aclrtFree(memory));
  EXPECT_INVALID(aclrtFree(memory));
}

TEST(Memory, InfoIsTheSameForEveryAttribute) {
  size_t available = 0, first_total = 0, total = 0;
  EXPECT_OK(aclrtGetMemInfo(ACL_DDR_MEM, &available, &first_total));
  for (int attribute = 0; attribute <= 5; ++attribute) {
    EXPECT_OK(aclrtGetMemInfo(aclrtMemAttr{attribute}, &available, &total));
    EXPECT_EQ(total, first_total);
    EXPECT_GT(available, 0u);
    EXPECT_LE(available, total);
  }
}

TEST(Copy, EveryKindMovesExactlyTheBytesAskedFor) {
  Bytes source(9), middle(9), result(9);
  std::iota(source.begin(), source.end(), 1);
  const Buffer first(16), second(16);
  void* inside = static_cast<char*>(first.data()) + 3;
  EXPECT_OK(aclrtMemcpy(inside, 13, source.data(), 9, ACL_MEMCPY_HOST_TO_DEVICE));
  EXPECT_OK(aclrtMemcpy(second.data(), 16, inside, 9, ACL_MEMCPY_DEVICE_TO_DEVICE));
  EXPECT_OK(aclrtMemcpy(middle.data(), 9, second.data(), 9, ACL_MEMCPY_DEVICE_TO_HOST));
  EXPECT_OK(aclrtMemcpy(&result[1], 8, middle.data(), 7, ACL_MEMCPY_HOST_TO_HOST));
  EXPECT_EQ(result, (Bytes{0, 1, 2, 3, 4, 5, 6, 7, 0}));
  EXPECT_OK(aclrtMemset(&result[2], 7, 0x1FE, 3));
  EXPECT_EQ(result, (Bytes{0, 1, 0xFE, 0xFE, 0xFE, 5, 6, 7, 0}));
}

TEST(Copy, RowsKeepTheirPitch) {
  const Bytes source = {1, 2, 9, 3, 4, 9, 5, 6};
  Bytes direct(10), queued(10);
  EXPECT_OK(aclrtMemcpy2d(direct.data(), 4, source.data(), 3, 2, 3, ACL_MEMCPY_HOST_TO_HOST));
  EXPECT_OK(aclrtMemcpy2dAsync(queued.data(), 4, source.data(), 3, 2, 3, ACL_MEMCPY_HOST_TO_HOST,
                               nullptr));
  EXPECT_OK(aclrtSynchronizeDevice());
  EXPECT_EQ(direct, (Bytes{1, 2, 0, 0, 3, 4, 0, 0, 5, 6}));
  EXPECT_EQ(queued, direct);
}

TEST(Copy, RowsMayBeShiftedWithinOneMatrix) {
  Bytes rows = {1, 9, 2, 9, 3, 9, 4};
  EXPECT_OK(aclrtMemcpy2d(&rows[2], 2, rows.data(), 2, 1, 3, ACL_MEMCPY_HOST_TO_HOST));
  EXPECT_EQ(rows, (Bytes{1, 9, 1, 9, 2, 9, 3}));
  EXPECT_OK(aclrtMemcpy2d(rows.data(), 2, &rows[2], 2, 1, 3, ACL_MEMCPY_HOST_TO_HOST));
  EXPECT_EQ(rows, (Bytes{1, 9, 2, 9, 3, 9, 3}));
}

TEST(Copy, NothingToDoSucceedsAndABadRequestWritesNothing) {
  const Bytes source(8, 1);
  Bytes target(8);
  constexpr aclrtMemcpyKind kKind = ACL_MEMCPY_HOST_TO_HOST;
  EXPECT_OK(aclrtMemcpy(nullptr, 0, nullptr, 0, kKind));
  EXPECT_OK(aclrtMemset(target.data(), 8, 1, 0));
  EXPECT_OK(aclrtMemcpy2d(target.data(), 4, source.data(), 4, 4, 0, kKind));
  EXPECT_INVALID(aclrtMemcpy(target.data(), 4, source.data(), 5, kKind));
  EXPECT_TRUE(ErrorMentions({"aclrtMemcpy", "count", "4", "5"}));
  EXPECT_INVALID(aclrtMemcpyAsync(target.data(), 4, source.data(), 5, kKind, nullptr));
  EXPECT_INVALID(aclrtMemcpy(nullptr, 8, source.data(), 8, kKind));
  EXPECT_INVALID(aclrtMemcpy(target.data(), 8, nullptr, 8, kKind));
  EXPECT_INVALID(aclrtMemcpy(target.data(), 8, source.data(), 8, aclrtMemcpyKind{5}));
  EXPECT_INVALID(aclrtMemcpy2d(target.data(), 2, source.data(), 4, 3, 2, kKind));
  EXPECT_INVALID(aclrtMemcpy2d(target.data(), 4, source.data(), 2, 3, 2, kKind));
  EXPECT_INVALID(aclrtMemcpy2d(target.data(), SIZE_MAX / 2, source.data(), 1, 1, 4, kKind));
  EXPECT_INVALID(aclrtMemset(target.data(), 4, 1, 5));
  EXPECT_INVALID(aclrtMemsetAsync(target.data(), 4, 1, 5, nullptr));
  EXPECT_INVALID(aclrtMemset(nullptr, 4, 1, 4));
  EXPECT_EQ(target, Bytes(8));
}

}  // namespace
}  // namespace opsnn::test
