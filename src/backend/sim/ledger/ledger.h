// The account of a whole program on sim, from which the page that OPSNN_REPORT names is made.
#pragma once

#include <list>
#include <map>

#include "backend/sim/label.h"
#include "backend/sim/simulate.h"
#include "core/json.h"

namespace opsnn::sim {

// Calls that are alike share an entry. Once there are many entries, a call of a new kind is added
// to one for the rest of its operator, so the totals stay exact in bounded memory.
class Ledger {
 public:
  // Null unless a report is wanted.
  static Ledger* Of(const Settings& settings);

  // Writes the page of each report that this process owns, and that has a call to show.
  static void WriteAll();

  // `failure` is the error that ended the call, if any did.
  void AddSimulated(const Call& call, const Label& label, const HardwareProfile& profile,
                    const Launch& launch, const Report& report, std::string_view failure = {});
  void AddOnCpu(const Call& call, const Label& label, std::string_view reason);
  // A call that the client ran by itself.
  void AddOutside(std::string_view name, std::string_view reason);

  // docs/reports.md lists the keys.
  Json Describe() const;

 private:
  struct Remark {
    bool is_error;
    std::string message;  // The first.
    int64_t calls = 0;
  };

  struct Entry {
    Json heading;  // What its calls have in common.
    int64_t calls = 0;
    double microseconds = 0, least_microseconds = 0, moved_bytes = 0, saved_bytes = 0, flops = 0;
    std::map<std::string_view, Remark> findings;  // By kind.

    void Note(std::string_view kind, bool is_error, std::string_view message);
  };

  // Counts a call. `outcome` is "copies" or "compute" for what binds it, or "failed" or "cpu".
  Entry& Count(std::string_view name, std::string_view outcome, const Json& details);

  std::list<Entry> entries_;  // In the order of their first calls.
  std::map<std::string, Entry*, std::less<>> by_heading_;
};

}  // namespace opsnn::sim
