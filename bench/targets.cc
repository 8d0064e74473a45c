#include "targets.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "allocations.h"
#include "limits/limits.h"
#include "workload/workload.h"

namespace opsnn::bench {
namespace {

using Shapes = std::vector<Shape>;

Shapes Repeated(const Shapes& shapes, int times) {
  Shapes all;
  for (int i = 0; i < times; ++i) all.insert(all.end(), shapes.begin(), shapes.end());
  return all;
}

// distilgpt2: 76 tensors, 81,912,576 elements.
Shapes Gpt() {
  constexpr int64_t kWidth = 768, kVocabulary = 50257, kPositions = 1024;
  const Shapes block = {
      {kWidth},
      {kWidth},  // layer norm
      {kWidth, 3 * kWidth},
      {3 * kWidth},  // query, key and value
      {kWidth, kWidth},
      {kWidth},  // attention output
      {kWidth},
      {kWidth},  // layer norm
      {kWidth, 4 * kWidth},
      {4 * kWidth},  // feed-forward
      {4 * kWidth, kWidth},
      {kWidth},
  };
  Shapes shapes = Repeated(block, 6);
  shapes.insert(shapes.begin(), {{kVocabulary, kWidth}, {kPositions, kWidth}});
  shapes.insert(shapes.end(), 2, {kWidth});  // final layer norm
  return shapes;
}

constexpr int64_t kLoraTensors = 192, kLoraRank = 8, kLoraWidth = 768;
Shapes Lora() { return Shapes(kLoraTensors, {kLoraRank, kLoraWidth}); }

template <class... Arguments>
std::string Format(const char* format, Arguments... arguments) {
  char text[128];
  std::snprintf(text, sizeof text, format, arguments...);
  return text;
}

// The mean time of `calls` calls in a row.
template <class Work>
double SecondsEach(int calls, Work work) {
  const auto all = [&] {
    for (int i = 0; i < calls; ++i) work();
  };
  return limits::Seconds(all) / calls;
}

double StepSeconds(Workload& workload, int steps) {
  return SecondsEach(steps, [&] { workload.Step(); });
}

// The least that each of two timings returns, when they take turns.
template <class First, class Second>
std::pair<double, double> BestOf(int rounds, First first, Second second) {
  std::pair<double, double> best{INFINITY, INFINITY};
  for (int round = 0; round < rounds; ++round) {
    best.first = std::min(best.first, first());
    best.second = std::min(best.second, second());
  }
  return best;
}

Measurement ShareOfMemoryLimit(const Runtime& runtime, const Optimizer& optimizer,
                               aclDataType dtype) {
  Workload workload(runtime, optimizer, dtype, Gpt());
  const Throughput result = MeasureThroughput(workload, /*rounds=*/20);
  return {result.share(), result.seconds,
          Format("%.1f of %.1f GB/s (%s)", result.bytes / result.seconds / 1e9,
                 result.bytes / result.limit_seconds / 1e9, result.limit_variant.c_str())};
}

Measurement ListOverOneTensor(const Runtime& runtime, aclDataType dtype) {
  Workload list(runtime, FusedAdam(), dtype, Lora());
  Workload one(runtime, FusedAdam(), dtype, {{kLoraTensors * kLoraRank, kLoraWidth}});
  list.CheckedStep();
  one.CheckedStep();
  // Several steps a turn, so that each side finds its own data in the cache.
  const auto [many, single] = BestOf(
      30, [&] { return StepSeconds(list, 8); }, [&] { return StepSeconds(one, 8); });
  return {many / single, many, Format("%.0f and %.0f us", many * 1e6, single * 1e6)};
}

Measurement CallInMallocPairs(const Runtime& runtime) {
  Workload tiny(runtime, FusedAdam(), ACL_FLOAT, {{16}});
  tiny.CheckedStep();
  const auto [call, pair] = BestOf(
      200, [&] { return StepSeconds(tiny, 500); },
      [] { return SecondsEach(30000, MallocAndFree); });
  return {call / pair, call, Format("%.0f and %.1f ns", call * 1e9, pair * 1e9)};
}

Measurement AllocationGrowth(const Runtime& runtime, const Optimizer& optimizer) {
  // aclCreateTensor must allocate, so this shows that the library's allocations are seen.
  const auto describe = [] {
    aclDestroyTensor(
        aclCreateTensor(nullptr, 0, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr));
  };
  if (BytesAllocatedBy(describe) == 0) throw std::runtime_error("cannot watch allocations");

  // The first step on the tensor counts, or a buffer that is grown and then kept would be missed.
  double seconds = 0;
  const auto bytes_for = [&](int64_t elements) {
    Workload workload(runtime, optimizer, ACL_FLOAT, {{elements}});
    const size_t bytes = BytesAllocatedBy([&] { seconds = StepSeconds(workload, 1); });
    workload.CheckedStep();
    return bytes;
  };
  bytes_for(1 << 18);  // starts the threads
  const size_t small = bytes_for(1 << 18), large = bytes_for(1 << 24);
  return {large == small ? 1 : static_cast<double>(large) / small, seconds,
          Format("%zu and %zu bytes", large, small)};
}

Measurement GrowthOfTimePerElement(const Runtime& runtime, int times) {
  Workload once(runtime, FusedAdam(), ACL_BF16, Gpt());
  Workload many(runtime, FusedAdam(), ACL_BF16, Repeated(Gpt(), times));
  once.CheckedStep();
  many.CheckedStep();
  // Turns of equal length, so that noise weighs alike on both sides.
  const auto [large, small] = BestOf(
      5, [&] { return StepSeconds(many, 1); }, [&] { return StepSeconds(once, times); });
  return {large / (small * times), large, Format("%.1f and %.1f ms", large * 1e3, small * 1e3)};
}

Measurement CostOfSubnormals(const Runtime& runtime, const Optimizer& optimizer, aclDataType dtype,
                             const Shapes& shapes, int rounds) {
  Workload workload(runtime, optimizer, dtype, shapes);
  workload.Fill(Values::kSubnormal);
  workload.CheckedStep();
  // A step may flush the state to zero, so every timed step gets fresh values.
  const auto step_on = [&](Values values) {
    return [&, values] {
      workload.Fill(values);
      return StepSeconds(workload, 1);
    };
  };
  const auto [slow, fast] = BestOf(rounds, step_on(Values::kSubnormal), step_on(Values::kOrdinary));
  return {slow / fast, slow, Format("%.2f and %.2f ms", slow * 1e3, fast * 1e3)};
}

constexpr int64_t kSimElements = 1'000'000;

Measurement SimOverCpu(const Runtime& runtime, const Optimizer& optimizer, aclDataType dtype) {
  Workload on_cpu(runtime, optimizer, dtype, {{kSimElements}});
  on_cpu.CheckedStep();
  const Runtime sim("sim");
  Workload on_sim(sim, optimizer, dtype, {{kSimElements}});
  on_sim.CheckedStep();
  const auto steps_of = [](Workload& workload) {
    return [&] {
      workload.runtime().MakeCurrent();
      return StepSeconds(workload, 4);
    };
  };
  const auto [slow, fast] = BestOf(20, steps_of(on_sim), steps_of(on_cpu));
  return {slow / fast, slow, Format("%.2f and %.3f ms", slow * 1e3, fast * 1e3)};
}

// All that a step asks for, freed or not, which bounds its peak.
Measurement GrowthOfSimMemory() {
  const Runtime sim("sim");
  double seconds = 0;
  const auto bytes_per_element = [&](int64_t elements) {
    Workload workload(sim, FusedAdam(), ACL_FLOAT, {{elements}});
    const size_t bytes = BytesAllocatedBy([&] { seconds = StepSeconds(workload, 1); });
    workload.CheckedStep();
    return static_cast<double>(bytes) / elements;
  };
  const double small = bytes_per_element(kSimElements),
               large = bytes_per_element(16 * kSimElements);
  return {large / small, seconds, Format("%.2f and %.2f bytes", large, small)};
}

}  // namespace

std::vector<Target> AllTargets(const Runtime& runtime) {
  std::vector<Target> targets;
  const auto add = [&](const char* group, const Optimizer& optimizer, aclDataType dtype,
                       const Goal& goal, std::function<Measurement()> measure) {
    targets.push_back(
        {Format("%s/%s/%s", group, optimizer.name, DtypeName(dtype)), goal, std::move(measure)});
  };

  std::vector<const Optimizer*> all_forms = InPlaceOptimizers();
  all_forms.push_back(&AdamApplyOneWithDecayOutOfPlace());
  for (const Optimizer* optimizer : all_forms) {
    for (const aclDataType dtype : optimizer->dtypes) {
      add("gpt", *optimizer, dtype,
          {"Share of the memory limit", Goal::kAtLeast, dtype == ACL_FLOAT ? 0.9 : 0.8},
          [=, &runtime] { return ShareOfMemoryLimit(runtime, *optimizer, dtype); });
    }
  }
  for (const aclDataType dtype : FusedAdam().dtypes) {
    add("lora", FusedAdam(), dtype,
        {"Time of 192 tensors over that of one with as many elements", Goal::kAtMost, 1.5},
        [=, &runtime] { return ListOverOneTensor(runtime, dtype); });
  }
  add("call", FusedAdam(), ACL_FLOAT,
      {"Time of both phases on 16 elements, in malloc/free pairs", Goal::kAtMost, 60},
      [&] { return CallInMallocPairs(runtime); });
  for (const Optimizer* optimizer : InPlaceOptimizers()) {
    add("allocation", *optimizer, ACL_FLOAT,
        {"Bytes allocated by a call on 2^24 elements over those on 2^18", Goal::kAtMost, 1},
        [=, &runtime] { return AllocationGrowth(runtime, *optimizer); });
  }
  for (const int times : {3, 10}) {
    add(Format("linear_%dx", times).c_str(), FusedAdam(), ACL_BF16,
        {"Time per element on copies of gpt over that on one", Goal::kAtMost, 1.1},
        [=, &runtime] { return GrowthOfTimePerElement(runtime, times); });
  }

  // lora stays in the cache, where waiting for memory cannot hide slow arithmetic. A subnormal
  // fp16 is an ordinary fp32, so that dtype has no such case.
  const Goal subnormal{"Time on subnormal state over that on ordinary state", Goal::kAtMost, 1.2};
  for (const Optimizer* optimizer : InPlaceOptimizers()) {
    for (const aclDataType dtype : optimizer->dtypes) {
      if (dtype == ACL_FLOAT16) continue;
      add("subnormal_lora", *optimizer, dtype, subnormal,
          [=, &runtime] { return CostOfSubnormals(runtime, *optimizer, dtype, Lora(), 40); });
    }
  }
  add("subnormal_gpt", FusedAdam(), ACL_FLOAT, subnormal,
      [&] { return CostOfSubnormals(runtime, FusedAdam(), ACL_FLOAT, Gpt(), 5); });

  for (const Optimizer* optimizer : {&FusedAdam(), &AdamApplyOneWithDecay()}) {
    for (const aclDataType dtype : optimizer->dtypes) {
      add("sim", *optimizer, dtype,
          {"Time on sim over that on cpu, for 1M elements", Goal::kAtMost, 100},
          [=, &runtime] { return SimOverCpu(runtime, *optimizer, dtype); });
    }
  }
  add("sim_memory", FusedAdam(), ACL_FLOAT,
      {"Bytes that sim allocates per element, on 16M elements over 1M", Goal::kAtMost, 1.1},
      GrowthOfSimMemory);
  return targets;
}

}  // namespace opsnn::bench
