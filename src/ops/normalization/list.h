#pragma once

#include "ops/normalization/channel_norm.h"
#include "ops/normalization/classification.h"
#include "ops/normalization/layer_norm.h"
#include "ops/normalization/softmax.h"

namespace opsnn::ops {

using Normalization =
    OperatorList<Softmax, LogSoftmax, SoftmaxBackward, LogSoftmaxBackward, LayerNorm,
                 LayerNormBackward, RmsNorm, RmsNormGrad, AddRmsNorm, BatchNorm, BatchNormBackward,
                 GroupNorm, GroupNormBackward, NLLLoss, NLLLossBackward, CrossEntropyLoss,
                 CrossEntropyLossGrad, SoftmaxCrossEntropyWithLogits>;

}  // namespace opsnn::ops
