// How operators on real numbers extend to complex ones, and casts to the dtypes that are only
// stored. A rule adds nodes on real views to a graph, so no engine knows of these dtypes.
#pragma once

#include "graph/graph.h"

namespace opsnn::ops::complex {

struct Rule {
  enum class Result { kComplex, kReal, kAny };

  std::string_view names;  // Separated by spaces. They include their in-place forms.
  // Takes a checked call, and the operator that it would be a call of if it were real.
  void (*compose)(Graph& graph, const Operator& real, const Call& call);
  Result result = Result::kComplex;
  DTypeSet dtypes = kComplexes;
};

std::span<const Rule> Rules();

// The call with the real part of each complex number in its place.
Call RealCall(const Operator& real, const Call& call);

}  // namespace opsnn::ops::complex
