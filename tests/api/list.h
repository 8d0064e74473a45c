// A tensor list with its data, for the tests of the optimizers' entry points.
#pragma once

#include "support/launch.h"

namespace opsnn::test {

// One list per operand, each with a vector body and tail, an empty tensor and a scalar.
class List {
 public:
  List(aclDataType dtype, double value, const std::vector<Dims>& shapes = {{600}, {0, 3}, {}}) {
    for (const Dims& shape : shapes) tensors_.push_back(Tensor::Of(dtype, shape, {value}));
    list_ = Pass(tensors_);
  }
  explicit List(const Tensor& tensor) : tensors_{tensor}, list_(Pass(tensors_)) {}

  operator const aclTensorList*() const { return list_; }
  const Tensor& front() const { return tensors_.front(); }

  void Fill(double value) const {
    for (const Tensor& tensor : tensors_) tensor.Write({value});
  }
  void ExpectAll(double expected, double tolerance = 0) const {
    for (const Tensor& tensor : tensors_) {
      for (const double value : tensor.Read()) ASSERT_NEAR(value, expected, tolerance);
    }
  }

 private:
  std::vector<Tensor> tensors_;
  Owned<aclTensorList> list_;
};

}  // namespace opsnn::test
