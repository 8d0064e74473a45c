// The library when memory runs out.
#include <optional>

#include "fuzz/heap.h"
#include "fuzz/random_call.h"
#include "opsnn/graph.h"
#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

// Runs `attempt` with its first allocation failing, then its second, and so on until none does:
// once with a passing shortage and once with a lasting one. `inspect` gets each status, and must
// release what a success made. Returns the number of allocations.
template <class Attempt, class Inspect>
int64_t FailEachAllocation(const Attempt& attempt, const Inspect& inspect) {
  inspect(attempt());  // Tables and pools that are made once are no leak.
  for (int64_t granted = 0;; ++granted) {
    for (const bool lasting : {false, true}) {
      SCOPED_TRACE(testing::Message() << "allocation " << granted << (lasting ? " and on" : ""));
      const HeapUse before = HeapInUse();
      const int status = [&] {
        const Shortage shortage(granted, lasting);
        return attempt();
      }();
      const bool struck = Shortage::Struck();
      if (status != 0) {
        EXPECT_TRUE(struck);
        EXPECT_TRUE(status == ACLNN_ERR_INNER || status == ACL_ERROR_RT_MEMORY_ALLOCATION)
            << status;
        EXPECT_TRUE(ErrorMentions({"out of memory"}));
      }
      inspect(status);
      EXPECT_EQ(HeapInUse().blocks, before.blocks) << "a leak";
      if (!struck || testing::Test::HasFailure()) return granted;
    }
  }
}

void ExpectAllOrNothing(const AnyCall& call) {
  SCOPED_TRACE(call.Describe());
  std::optional<PackedCall> packed(call);
  const std::vector<Bytes> before = call.Contents();
  ASSERT_OK(PackedCall(call).Run());
  const std::vector<Bytes> results = call.Contents();
  call.Restore(before);
  static Bytes workspace(64 << 20);
  const auto stream = NewStream();
  const auto both_phases = [&] {
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    int status = packed->Plan(&bytes, &executor);
    if (status == 0) status = opsnnRun(workspace.data(), workspace.size(), executor, stream);
    return status == 0 ? aclrtSynchronizeStream(stream) : status;
  };
  const int64_t allocations = FailEachAllocation(both_phases, [&](int status) {
    EXPECT_TRUE(call.Contents() == (status == 0 ? results : before)) << "a partial update";
    call.Restore(before);
    packed.emplace(call);  // A run shrinks the descriptor of an output that is sized by data.
  });
  EXPECT_GT(allocations, 0);
}

// Makes a result the very view of an input, which some kernels answer with a copy.
bool Alias(AnyCall& call) {
  for (size_t p = 0; p < call.arguments.size(); ++p) {
    if (!call.signature->parameters[p].output || call.arguments[p].views.empty()) continue;
    AnyCall::View& output = call.arguments[p].views[0];
    for (size_t q = 0; q < p; ++q) {
      for (const AnyCall::View& input : call.arguments[q].views) {
        if (input.shape != output.shape || input.dtype != output.dtype) continue;
        output = input;
        const std::vector<Bytes> before = call.Contents();
        const bool runs = PackedCall(call).Run() == ACLNN_SUCCESS;
        call.Restore(before);
        return runs;
      }
    }
  }
  return false;
}

using OutOfMemory = testing::TestWithParam<size_t>;

TEST_P(OutOfMemory, GivesAStatusAndNoLeakAndNoPartialUpdate) {
  const ScopedSetting threads("OPSNN_NUM_THREADS", "2");
  const Signature& op = AllSignatures()[GetParam()];
  std::vector<AnyCall> calls = CallsThatRun(op, 3);
  ASSERT_FALSE(calls.empty());
  for (const AnyCall& large : CallsThatRun(op, 1, Size::kLarge)) calls.push_back(large);
  for (AnyCall& call : calls) {
    ExpectAllOrNothing(call);
    if (Alias(call)) ExpectAllOrNothing(call);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, OutOfMemory, testing::Range<size_t>(0, AllSignatures().size()),
                         [](const auto& each) { return AllSignatures()[each.param].name; });

template <class Handle, class Create, class Destroy>
void ExpectCreatedOrNot(const Create& create, const Destroy& destroy) {
  Handle handle = nullptr;
  const int64_t allocations = FailEachAllocation([&] { return create(&handle); },
                                                 [&](int status) {
                                                   EXPECT_EQ(handle != nullptr, status == 0);
                                                   if (handle != nullptr) destroy(handle);
                                                   handle = nullptr;
                                                 });
  EXPECT_GT(allocations, 0);
}

template <class T, class Create>
void ExpectDescribedOrNot(const Create& create, aclnnStatus (*destroy)(const T*)) {
  ExpectCreatedOrNot<T*>([&](T** made) { return (*made = create()) ? 0 : ACLNN_ERR_INNER; },
                         destroy);
}

TEST(OutOfMemoryIn, Descriptors) {
  const int64_t dims[] = {2, 3};
  const bool flags[] = {true, false};
  float data[6] = {};
  ExpectDescribedOrNot(
      [&] { return aclCreateTensor(dims, 2, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, dims, 2, data); },
      aclDestroyTensor);
  ExpectDescribedOrNot([&] { return aclCreateScalar(data, ACL_FLOAT); }, aclDestroyScalar);
  ExpectDescribedOrNot([&] { return aclCreateIntArray(dims, 2); }, aclDestroyIntArray);
  ExpectDescribedOrNot([&] { return aclCreateBoolArray(flags, 2); }, aclDestroyBoolArray);
}

TEST(OutOfMemoryIn, TheRuntime) {
  for (const char* device : {"cpu", "sim"}) {
    const ScopedSetting setting("OPSNN_DEVICE", device);
    ExpectCreatedOrNot<aclrtStream>(aclrtCreateStream, aclrtDestroyStream);
    ExpectCreatedOrNot<aclrtEvent>(aclrtCreateEvent, aclrtDestroyEvent);
    ExpectCreatedOrNot<aclrtContext>([](aclrtContext* made) { return aclrtCreateContext(made, 0); },
                                     aclrtDestroyContext);
    ExpectCreatedOrNot<void*>(
        [](void** made) { return aclrtMalloc(made, 100, ACL_MEM_MALLOC_HUGE_FIRST); }, aclrtFree);
  }
}

TEST(OutOfMemoryIn, AFreeLeavesTheMemoryToDeferredWork) {
  const ScopedSetting setting("OPSNN_DEVICE", "sim");
  for (int64_t granted = 0; granted == 0 || Shortage::Struck(); ++granted) {
    void* memory = nullptr;
    ASSERT_OK(aclrtMalloc(&memory, 100, ACL_MEM_MALLOC_HUGE_FIRST));
    ASSERT_OK(aclrtMemsetAsync(memory, 100, 1, 100, nullptr));
    aclError status = ACL_SUCCESS;
    {
      const Shortage shortage(granted, true);
      status = aclrtFree(memory);
    }
    ASSERT_OK(status == ACL_SUCCESS ? status : aclrtFree(memory));
  }
}

TEST(OutOfMemoryIn, TheEndOfACaptureLeavesItToBeEndedAgain) {
  const auto stream = NewStream();
  for (int64_t granted = 0; granted == 0 || Shortage::Struck(); ++granted) {
    char byte = 0;
    ASSERT_OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    ASSERT_OK(aclrtMemsetAsync(&byte, 1, 7, 1, stream));
    aclmdlRI graph = nullptr;
    aclError status = ACL_SUCCESS;
    {
      const Shortage shortage(granted, true);
      status = aclmdlRICaptureEnd(stream, &graph);
    }
    if (status != ACL_SUCCESS) {
      ASSERT_EQ(graph, nullptr);
      ASSERT_OK(aclmdlRICaptureEnd(stream, &graph));
    }
    ASSERT_OK(aclmdlRIExecuteAsync(graph, stream));
    ASSERT_OK(aclrtSynchronizeStream(stream));
    EXPECT_EQ(byte, 7);
    ASSERT_OK(aclmdlRIDestroy(graph));
  }
}

TEST(OutOfMemoryIn, AddingANodeLeavesTheGraphAsItWas) {
  const int64_t half = 4;
  const auto like = Pass(Tensor{nullptr, ACL_FLOAT, {{8}}});
  for (int64_t granted = 0, status = 0; granted == 0 || Shortage::Struck(); ++granted) {
    opsnnGraph* graph = nullptr;
    aclTensor *whole = nullptr, *part = nullptr;
    ASSERT_OK(opsnnGraphCreate(&graph));
    ASSERT_OK(opsnnGraphAddValue(graph, OPSNN_GRAPH_TEMPORARY, like, &whole));
    ASSERT_OK(opsnnGraphAddView(graph, whole, &half, 1, nullptr, 0, &part));
    const opsnnArgument argument = {OPSNN_TENSOR, {.tensor = part}};
    {
      const Shortage shortage(granted, true);
      status = opsnnGraphAddNode(graph, "InplaceZero", &argument, 1);
    }
    EXPECT_EQ(status != 0, Shortage::Struck());
    opsnnGraphAddNode(graph, "Unknown", nullptr, 0);
    EXPECT_TRUE(ErrorMentions({status == 0 ? "node 1," : "node 0,"}));
    ASSERT_OK(opsnnGraphDestroy(graph));
  }
}

TEST(OutOfMemoryIn, TheSimulator) {
  const ScopedSetting setting("OPSNN_DEVICE", "sim:cores=2");
  for (const char* name : {"FusedAdam", "Add", "ReduceSum", "LayerNorm"}) {
    ExpectAllOrNothing(CallsThatRun(SignatureOf(name), 1).at(0));
  }
}

TEST(OutOfMemoryIn, ATraceLosesEventsAndNothingElse) {
  const ScopedSetting trace("OPSNN_TRACE", (testing::TempDir() + "opsnn_shortage.json").c_str());
  ExpectAllOrNothing(CallsThatRun(SignatureOf("FusedAdam"), 1).at(0));
}

}  // namespace
}  // namespace opsnn::test
