// The recoding engine's problem: a copy to or from a dtype that is only stored.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

inline constexpr DTypeSet kStoredOnly = kFloat8s | DTypeSet{kInt4};

struct RecodingProblem {
  static constexpr std::string_view kEngine = "recoding";

  const TensorView& to;
  const TensorView& from;  // It broadcasts.
};

}  // namespace opsnn
