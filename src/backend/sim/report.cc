#include "backend/sim/report.h"

#include <algorithm>
#include <functional>

namespace opsnn::sim {
namespace {

constexpr size_t kMostStoresListed = 256;
constexpr std::string_view kCaveat = "a model, never calibrated on hardware";

double Microseconds(int64_t cycles, const HardwareProfile& profile) {
  return static_cast<double>(cycles) / static_cast<double>(profile.clock_mhz);
}

Json OrNull(const std::optional<int64_t>& value) { return value ? Json(*value) : Json(); }

Json Describe(const Finding& finding) {
  const Place& place = finding.place;
  return Json::Object()
      .Add("severity", IsError(finding.problem) ? "error" : "warning")
      .Add("kind", NameOf(finding.problem))
      .Add("message", finding.message)
      .Add("core", OrNull(place.core))
      .Add("tile", OrNull(place.tile))
      .Add("buffer", place.buffer.empty() ? Json() : Json(place.buffer))
      .Add("begin", place.bytes ? Json(place.bytes->begin) : Json())
      .Add("end", place.bytes ? Json(place.bytes->end) : Json())
      .Add("count", finding.count);
}

Json Describe(int64_t core, std::span<const GlobalMemory::Stored> stores) {
  int64_t start = INT64_MAX;
  int64_t end = 0;
  int64_t elements = 0;
  for (const auto& store : stores) {
    start = std::min(start, store.start);
    end = std::max(end, store.end);
    elements += store.elements;
  }
  return Json::Object()
      .Add("core", core)
      .Add("start", start)
      .Add("end", end)
      .Add("elements", elements)
      .Add("tiles", stores.size())
      .Add("tail", stores.back().elements)
      .Add("stores",
           Json::Array(stores.first(std::min(stores.size(), kMostStoresListed)),
                       [](const auto& store) {
                         return Json::Array().Add(store.start).Add(store.end).Add(store.tile);
                       }));
}

// The axes along which the cores' elements are numbered, if they are those of one tensor.
Json SharedShape(const GlobalTensors& tensors) {
  const auto chosen = std::ranges::count_if(tensors, &GlobalTensor::shows_shares);
  const auto shown = std::ranges::find_if(tensors, [=](const GlobalTensor& tensor) {
    using enum GlobalTensor::Role;
    return chosen > 0 ? tensor.shows_shares : tensor.role == kOutput || tensor.role == kInOut;
  });
  if (chosen > 1 || shown == tensors.end()) return {};
  return Json::Array(shown->axes, [](const GlobalAxis& axis) { return axis.size(); });
}

Json Describe(const Timeline& timeline, const HardwareProfile& profile) {
  Json json = Json::Object()
                  .Add("cycles", timeline.cycles)
                  .Add("microseconds", Microseconds(timeline.cycles, profile))
                  .Add("core", timeline.core);
  for (const Unit unit : kUnits) json.Add(kUnitNames[unit], timeline.busy[unit]);
  return json.Add("wait", timeline.cycles - timeline.computing)
      .Add("overlap", timeline.overlap)
      .Add("events", Json::Array(timeline.events, [](const Timeline::Event& event) {
             return Json::Object()
                 .Add("unit", kUnitNames[event.unit])
                 .Add("tile", event.tile)
                 .Add("buffer", event.buffer)
                 .Add("begin", event.begin)
                 .Add("end", event.end);
           }));
}

int64_t UsedBytes(std::span<const QueueShape> queues, Space space) {
  int64_t bytes = 0;
  for (const QueueShape& queue : queues)
    bytes += queue.space == space ? queue.depth * queue.bytes : 0;
  return bytes;
}

Json Summarise(const Report& report, const HardwareProfile& profile) {
  const Timeline& planned = report.timelines->front();
  return Json::Object()
      .Add("cycles", planned.cycles)
      .Add("least_cycles", report.LeastCycles(profile))
      .Add("bound", planned.is_bound_by_copies() ? "copies" : "compute")
      .Add("bytes_read", report.moved.read)
      .Add("bytes_written", report.moved.written)
      .Add("least_bytes_read", report.needed.read)
      .Add("least_bytes_written", report.needed.written)
      .Add("vector_flops", report.arithmetic.vector_flops)
      .Add("matrix_flops", report.arithmetic.matrix_flops);
}

// What a search may vary, with the present values.
Json KnobsOf(const Launch& launch) {
  constexpr std::string_view kKindNames[] = {"fixed", "tile", "buffers", "cores", "choice"};
  Json knobs = Json::Object();
  const auto add = [&](std::string_view name, int64_t value, const Knob& knob) {
    if (knob.kind == Knob::kFixed) return;
    knobs.Add(name, Json::Object()
                        .Add("kind", kKindNames[knob.kind])
                        .Add("value", value)
                        .Add("most", knob.most)
                        .Add("step", knob.step));
  };
  for (const auto& [name, value, knob] : launch.rule_inputs) add(name, value, knob);
  for (const PlanField& field : launch.layout().fields)
    add(field.name, launch.Get(field), field.knob);
  if (launch.buffer_num > 0) add("bufferNum", launch.buffer_num, {Knob::kBuffers, kDeepestQueue});
  return knobs;
}

void ExplainLaunch(const Launch& launch, Json& explanation) {
  Json plan = Json::Object();
  for (const PlanField& field : launch.layout().fields) plan.Add(field.name, launch.Get(field));
  Json start = Json::Object().Add("blockDim", launch.block_dim).Add("tilingKey", launch.tiling_key);
  if (launch.buffer_num > 0) start.Add("bufferNum", launch.buffer_num);
  explanation.Add("plan", plan)
      .Add("launch", start.Add("magic", launch.magic()))
      .Add("knobs", KnobsOf(launch))
      .Add("notes", Json::Array(launch.notes, std::identity()));
}

void ExplainHardware(const HardwareProfile& profile, const Arithmetic& arithmetic,
                     Json& explanation) {
  Json keys = Json::Object();
  for (const ProfileKey& key : kProfileKeys) keys.Add(key.name, profile.*key.member);
  const double cycles_per_second = 1e6 * static_cast<double>(profile.cores * profile.clock_mhz);
  const double flops_per_cycle = arithmetic.matrix_flops > 0
                                     ? arithmetic.matrix_flops / arithmetic.matrix_cycles
                                     : profile.Lanes();
  const auto both_ways = static_cast<double>(2 * profile.copy_bytes_per_cycle);
  explanation.Add("profile", keys)
      .Add("roofline", Json::Object()
                           .Add("flops_per_second", cycles_per_second * flops_per_cycle)
                           .Add("bytes_per_second", cycles_per_second * both_ways))
      .Add("time_is", kCaveat);
}

}  // namespace

void Explain(const Program& program, const Report& report, Json& explanation) {
  ExplainLaunch(program.launch, explanation);
  ExplainHardware(program.profile, report.arithmetic, explanation);

  Json timelines;
  if (report.timelines) {
    timelines = Json::Object();
    for (size_t depth = 0; depth < report.timelines->size(); ++depth) {
      timelines.Add(kBufferingNames[depth], Describe((*report.timelines)[depth], program.profile));
    }
  }
  Json stages = Json::Array();
  for (size_t k = 0; k < std::min(program.kernel.stages.size(), report.stages.size()); ++k) {
    stages.Add(Json::Object()
                   .Add("name", program.kernel.stages[k])
                   .Add("cores", report.stages[k].cores)
                   .Add("cycles", report.stages[k].cycles));
  }
  explanation.Add("simulated", report.simulated)
      .Add("stages", stages)
      .Add("shared_shape", SharedShape(program.kernel.tensors))
      .Add("cores", Json::Array(report.stores,
                                [](const auto& core) { return Describe(core.first, core.second); }))
      .Add("buffers", Json::Array(report.queues,
                                  [](const QueueShape& queue) {
                                    return Json::Object()
                                        .Add("name", queue.name)
                                        .Add("space", kSpaceNames[queue.space])
                                        .Add("depth", queue.depth)
                                        .Add("bytes", queue.bytes)
                                        .Add("address", queue.address);
                                  }))
      .Add("ub_used", UsedBytes(report.queues, kUnified))
      .Add("operand_used", UsedBytes(report.queues, kOperands))
      .Add("accumulator_used", UsedBytes(report.queues, kAccumulators))
      .Add("model", report.timelines ? Summarise(report, program.profile) : Json())
      .Add("findings", Json::Array(report.findings.all(),
                                   [](const Finding& finding) { return Describe(finding); }))
      .Add("timelines", timelines);
}

void AddToTrace(const Call& call, const HardwareProfile& profile, const Report& report,
                Trace& trace) {
  Json events = Json::Array();
  const std::string_view name = call.op->name;
  for (const Finding& finding : report.findings.all()) {
    events.Add(Trace::Slice(NameOf(finding.problem), "finding", Trace::ThisThread(), trace.Now(), 0,
                            Describe(finding)));
  }
  if (!report.timelines) {
    trace.Write(events);
    return;
  }

  // Modelled time may outrun the clock, and slices on one track must not overlap.
  const double origin = trace.Reserve(Microseconds((*report.timelines)[1].cycles, profile) + 1);
  for (const int depth : {1, 2}) {
    const Timeline& timeline = (*report.timelines)[depth];
    const int group = Trace::kMeasuredGroup + depth;
    // Track 0 shows calls, then comes one per unit. Ids are unique across groups, as threads' are.
    const auto track = [=](int row) {
      return Trace::Track{group, (int64_t{1} << 30) + 8 * group + row};
    };
    const auto add = [&](std::string_view label, std::string_view category, int row, int64_t begin,
                         int64_t end, const Json& details) {
      events.Add(Trace::Slice(label, category, track(row), origin + Microseconds(begin, profile),
                              Microseconds(end - begin, profile), details));
    };
    events
        .Add(Trace::GroupName(group,
                              Concat("sim, ", kBufferingNames[depth], " buffered: ", kCaveat)))
        .Add(Trace::TrackName(track(0), "slowest core"));
    for (const Unit unit : kUnits) {
      if (unit == kMatrix && timeline.busy[kMatrix] == 0) continue;
      events.Add(Trace::TrackName(track(1 + unit), kUnitNames[unit]));
    }

    add(name, "modelled", 0, 0, timeline.cycles, Json::Object().Add("core", timeline.core));
    int64_t idle_since = 0;
    for (const Timeline::Event& event : timeline.events) {
      const Json details = Json::Object().Add("tile", event.tile).Add("buffer", event.buffer);
      if (event.unit == kCompute) {
        if (event.begin > idle_since)
          add("wait", "modelled", 1 + kCompute, idle_since, event.begin, details);
        idle_since = event.end;
      }
      add(kUnitNames[event.unit], "modelled", 1 + event.unit, event.begin, event.end, details);
    }
    if (timeline.events.size() < Timeline::kMostEvents && idle_since < timeline.cycles) {
      add("wait", "modelled", 1 + kCompute, idle_since, timeline.cycles, Json::Object());
    }
  }
  trace.Write(events);
}

}  // namespace opsnn::sim
