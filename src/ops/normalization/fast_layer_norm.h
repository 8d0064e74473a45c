#pragma once

#include "ops/derived.h"
#include "ops/normalization/layer_norm.h"

namespace opsnn::ops {

struct FastLayerNorm : Form<LayerNorm> {
  static constexpr Definition kDefinition = Named({.name = "FastLayerNorm",
                                                   .aten = "native_layer_norm",
                                                   .summary = "LayerNorm by another name."});
};

}  // namespace opsnn::ops
