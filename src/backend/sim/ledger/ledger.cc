#include "backend/sim/ledger/ledger.h"

#include <cerrno>
#include <cstdio>
#include <ctime>
#include <fstream>

#include "backend/sim/ledger/page.h"
#include "core/error.h"
#include "core/fork.h"
#include "core/report_file.h"
#include "engine/program.h"

namespace opsnn::sim {
namespace {

constexpr size_t kMostDetailedEntries = 1000;
constexpr size_t kMostEntries = 3000;  // Clients name their own calls, and may never repeat one.
constexpr size_t kMostListedTensors = 10;
constexpr size_t kLongestText = 600;

// The queues hold this lock while they run a call, and a fork waits for it.
struct LedgerLock : ActivityLock {
  LedgerLock() : ActivityLock(Activity::kSimulating) {}
};

constinit Lazy<std::map<const ReportFile*, Ledger>> ledgers;

// Cuts between the characters of UTF-8, whose later bytes start with the bits 10.
std::string Clipped(std::string_view text) {
  if (text.size() <= kLongestText) return std::string(text);
  size_t length = kLongestText;
  while (length > 0 && (static_cast<unsigned char>(text[length]) & 0xc0U) == 0x80) --length;
  return Concat(text.substr(0, length), "...");
}

// The name that OPSNN_DEVICE would give it.
std::string DeviceNameOf(const HardwareProfile& profile) {
  constexpr HardwareProfile kUsual;
  std::string changes;
  for (const ProfileKey& key : kProfileKeys) {
    if (profile.*key.member == kUsual.*key.member) continue;
    changes += Concat(changes.empty() ? ":" : ",", key.name, "=", profile.*key.member);
  }
  return "sim" + changes;
}

// That of the script, where an interpreter runs one.
std::string ProgramName() {
  const std::string_view name = program_invocation_short_name;
  if (!name.starts_with("python")) return std::string(name);
  std::ifstream words("/proc/self/cmdline");
  for (std::string word; std::getline(words, word, '\0');) {
    if (word.ends_with(".py")) return Clipped(word.substr(word.rfind('/') + 1));
  }
  return std::string(name);
}

Json DetailsOf(const Call& call, const Label& label) {
  Json tensors = Json::Array(), steps = Json::Array();
  size_t count = 0;
  for (const int p : ParamsIn(call.used)) {
    for (const TensorView& view : call.tensors_of(p)) {
      if (++count > kMostListedTensors) continue;
      tensors.Add(Json::Object()
                      .Add("name", Clipped(call.param(p).name))
                      .Add("type", Concat(NameOf(view.dtype), " ", view.shape()))
                      .Add("written", call.writes(p)));
    }
  }
  if (const PointwiseProgram* program = call.op->program) {
    for (const PointwiseProgram::Step& step : program->steps) steps.Add(Clipped(step.op->name));
  }
  return Json::Object()
      .Add("kernel", label.kernel)
      .Add("part_of", Clipped(label.part_of))
      .Add("steps", steps)
      .Add("tensors", tensors)
      .Add("tensor_count", count);
}

// After the client's own exit handlers, which may still wait for streams.
[[gnu::destructor]] void WriteReportsAtExit() {
  try {
    Ledger::WriteAll();
    for (const ReportFile* file : ReportFile::OwnedByThisProcess()) {
      const LedgerLock lock;
      if (ledgers.Get().contains(file)) continue;
      std::fprintf(stderr, "opsnn: OPSNN_REPORT: %s was not written, since nothing ran on sim\n",
                   file->path().c_str());
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "opsnn: %s\n", error.what());
  }
}

}  // namespace

Ledger* Ledger::Of(const Settings& settings) {
  if (settings.report.empty()) return nullptr;
  const ReportFile& file = ReportFile::Open(settings.report);
  const LedgerLock lock;
  return &ledgers.Get()[&file];
}

void Ledger::WriteAll() {
  for (const ReportFile* file : ReportFile::OwnedByThisProcess()) {
    const LedgerLock lock;
    const auto found = ledgers.Get().find(file);
    if (found != ledgers.Get().end()) file->Replace(PageWith(found->second.Describe()));
  }
}

void Ledger::Entry::Note(std::string_view kind, bool is_error, std::string_view message) {
  auto found = findings.find(kind);
  if (found == findings.end())
    found = findings.emplace(kind, Remark{is_error, Clipped(message)}).first;
  ++found->second.calls;
}

Ledger::Entry& Ledger::Count(std::string_view name, std::string_view outcome, const Json& details) {
  const auto heading_of = [&](std::string_view shown, const Json& known) {
    return Json::Object()
        .Add("operator", Clipped(shown))
        .Add("outcome", outcome)
        .Add("details", known);
  };
  Json heading = heading_of(name, details);
  const auto lacks_room = [&](size_t most) {
    return entries_.size() >= most && !by_heading_.contains(heading.text());
  };
  if (lacks_room(kMostDetailedEntries)) heading = heading_of(name, {});
  if (lacks_room(kMostEntries)) heading = heading_of("Other operators", {});
  Entry*& entry = by_heading_[heading.text()];
  if (entry == nullptr) entry = &entries_.emplace_back(Entry{heading});
  ++entry->calls;
  return *entry;
}

void Ledger::AddSimulated(const Call& call, const Label& label, const HardwareProfile& profile,
                          const Launch& launch, const Report& report, std::string_view failure) {
  Json plan = Json::Object().Add("blockDim", launch.block_dim);
  for (const PlanField& field : launch.layout().fields) {
    plan.Add(Clipped(field.name), launch.Get(field));
  }
  const Json details =
      DetailsOf(call, label).Add("device", DeviceNameOf(profile)).Add("plan", plan);

  const LedgerLock lock;
  if (!failure.empty() || !report.timelines) {
    const Finding* found = report.findings.error();
    Count(call.op->name, "failed", details)
        .Note(found != nullptr ? NameOf(found->problem) : "refused", true, failure);
    return;
  }
  const Timeline& timeline = report.timelines->front();
  Entry& entry =
      Count(call.op->name, timeline.is_bound_by_copies() ? "copies" : "compute", details);
  const auto clock = static_cast<double>(profile.clock_mhz);
  entry.microseconds += static_cast<double>(timeline.cycles) / clock;
  entry.least_microseconds += report.LeastCycles(profile) / clock;
  entry.moved_bytes += report.moved.read + report.moved.written;
  entry.saved_bytes += static_cast<double>(label.saved_bytes);
  entry.flops += report.arithmetic.vector_flops + report.arithmetic.matrix_flops;
  for (const Finding& finding : report.findings.all()) {
    entry.Note(NameOf(finding.problem), IsError(finding.problem), finding.message);
  }
}

void Ledger::AddOnCpu(const Call& call, const Label& label, std::string_view reason) {
  const LedgerLock lock;
  Count(call.op->name, "cpu", DetailsOf(call, label).Add("reason", Clipped(reason)));
}

void Ledger::AddOutside(std::string_view name, std::string_view reason) {
  const LedgerLock lock;
  Count(name, "cpu", Json::Object().Add("reason", Clipped(reason)));
}

Json Ledger::Describe() const {
  const auto describe_finding = [](const auto& each) {
    return Json::Object()
        .Add("kind", each.first)
        .Add("severity", each.second.is_error ? "error" : "warning")
        .Add("message", each.second.message)
        .Add("calls", each.second.calls);
  };
  const auto describe_entry = [&](const Entry& entry) {
    return Json(entry.heading)
        .Add("calls", entry.calls)
        .Add("microseconds", entry.microseconds)
        .Add("least_microseconds", entry.least_microseconds)
        .Add("moved_bytes", entry.moved_bytes)
        .Add("saved_bytes", entry.saved_bytes)
        .Add("flops", entry.flops)
        .Add("findings", Json::Array(entry.findings, describe_finding));
  };
  return Json::Object()
      .Add("program", ProgramName())
      .Add("written_at", std::time(nullptr))
      .Add("entries", Json::Array(entries_, describe_entry));
}

}  // namespace opsnn::sim
