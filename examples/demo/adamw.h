// Gradient clipping and AdamW. No value visits the host.
#pragma once

#include "layers.h"

namespace opsnn::demo {

class AdamW {
 public:
  AdamW(Stream& stream, std::span<const Parameter> parameters);
  void Step(double lr);

 private:
  Stream& stream_;
  Tensor step_, norms_, divisor_;
  std::vector<Tensor> moments_, squares_;
  TensorList values_, gradients_, moment_list_, square_list_, step_list_, norm_list_;
};

}  // namespace opsnn::demo
