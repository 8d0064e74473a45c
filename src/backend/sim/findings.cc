#include "backend/sim/findings.h"

#include "core/error.h"

namespace opsnn::sim {

void Findings::Stop(Problem problem, const Place& place, std::string_view what) {
  if (error() == nullptr) Add(problem, place, what);
  Refuse(error()->message);
}

const Finding* Findings::error() const {
  return !all_.empty() && IsError(all_.front().problem) ? &all_.front() : nullptr;
}

void Findings::Add(Problem problem, const Place& place, std::string_view what) {
  std::string where;
  if (place.core) where += Concat(", core ", *place.core);
  if (place.tile) where += Concat(", tile ", *place.tile);
  if (!place.buffer.empty()) where += Concat(", buffer ", place.buffer);
  if (place.bytes) where += Concat(", bytes [", place.bytes->begin, ", ", place.bytes->end, ")");
  if (!where.empty()) where = Concat(" at", std::string_view(where).substr(1));
  all_.insert(IsError(problem) ? all_.begin() : all_.end(),
              {problem, place, Concat(NameOf(problem), where, ": ", what)});
}

}  // namespace opsnn::sim
