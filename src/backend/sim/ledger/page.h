// The report as HTML. page.js draws it from the ledger's JSON, and sets users' names only as text.
#pragma once

#include <string>

#include "core/json.h"

namespace opsnn::sim {

// page.html with its style and script, which the build puts here.
extern const char* const kReportPage;

inline std::string PageWith(const Json& ledger) {
  // Only a "<" can end the element that holds the JSON, and it occurs only in strings.
  std::string inert;
  for (const char& c : ledger.text()) inert += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  constexpr std::string_view kPlace = "%ledger%";
  std::string page = kReportPage;
  return page.replace(page.find(kPlace), kPlace.size(), inert);
}

}  // namespace opsnn::sim
