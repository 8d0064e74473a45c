// The types by which torch_npu, as a 910B, asks for an LSTM cell, or for one direction of one layer
// of any LSTM that it does not give to aclnnLSTM.
#pragma once

#include "api/acl/legacy_operands.h"

namespace opsnn {

struct LegacyLstmType {
  std::string_view type;
  int inputs, outputs;
  bool is_gradient;
  bool joins_weights;  // The input and hidden weights are one [I + H, 4 H] tensor.
};

inline constexpr LegacyLstmType kLegacyLstmTypes[] = {{"DynamicRNN", 6, 8, false, true},
                                                      {"DynamicRNNGrad", 21, 5, true, true},
                                                      {"DynamicRNNV2", 7, 8, false, false},
                                                      {"DynamicRNNV2Grad", 21, 6, true, false}};

void RunLegacyLstm(const LegacyLstmType& type, std::span<const LegacyTensor> inputs,
                   std::span<const LegacyTensor> outputs, const LegacyAttributes& attributes,
                   aclrtStream stream);

}  // namespace opsnn
