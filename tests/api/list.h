// A tensor list with its data, for the tests of the optimizers' entry points.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "support/tensor.h"

namespace opsnn::test {

// One list per operand, each with a vector body and tail, an empty tensor and a scalar.
class List {
 public:
  List(aclDataType dtype, double value, const std::vector<Dims>& shapes = {{600}, {0, 3}, {}}) {
    std::vector<aclTensor*> members;
    for (const Dims& shape : shapes) {
      tensors_.push_back(Tensor::Of(dtype, shape, {value}));
      members.push_back(tensors_.back().Describe(tensors_.back().data()));
    }
    list_.reset(aclCreateTensorList(members.data(), members.size()));
    first_ = members[0];
  }

  explicit List(const Tensor& tensor) : tensors_{tensor}, first_(tensor.Describe(tensor.data())) {
    list_.reset(aclCreateTensorList(&first_, 1));
  }

  operator const aclTensorList*() const { return list_.get(); }
  const aclTensor* first() const { return first_; }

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
  std::unique_ptr<aclTensorList, decltype(&aclDestroyTensorList)> list_{nullptr,
                                                                        aclDestroyTensorList};
  const aclTensor* first_;
};

}  // namespace opsnn::test
