// A call as shape rules, tiling functions, kernels and references see it.
#ifndef OPSNN_AUTHOR_CALL_HPP_
#define OPSNN_AUTHOR_CALL_HPP_

#include <algorithm>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "opsnn/plugin.h"

namespace opsnn::author {
namespace detail {

// The library refuses a rank beyond the room that the result has.
inline opsnnShape ToShape(std::span<const int64_t> dims) {
  opsnnShape shape{std::ssize(dims), {}};
  std::copy_n(dims.begin(), std::min<int64_t>(shape.rank, OPSNN_MAX_RANK), shape.dims);
  return shape;
}

}  // namespace detail

// Shapes and numbers by name. A name that the operator lacks throws.
class Call {
 public:
  explicit Call(const opsnnCall& call) : call_(call) {}
  explicit Call(const opsnnTilingInput& input) : call_(*input.call) {}

  aclDataType dtype() const { return call_.dtype; }
  double Number(std::string_view name) const { return call_.params[Find(name, true)].number; }

  std::vector<int64_t> Shape(std::string_view name) const {
    const opsnnShape& shape = call_.params[Find(name, false)].shape;
    return {shape.dims, shape.dims + std::max<int64_t>(shape.rank, 0)};
  }

  // Of a name in the definition's `shapes`. That of "..." is the product of its sizes.
  int64_t Size(std::string_view name) const {
    for (const opsnnSize& size : std::span(call_.sizes, call_.sizeCount)) {
      if (size.name == name) return size.value;
    }
    throw Lacking("sizes", name);
  }

 protected:
  size_t Find(std::string_view name, bool is_number) const {
    for (size_t p = 0; p < call_.paramCount; ++p) {
      const opsnnGiven& given = call_.params[p];
      if (given.name == name && (given.role == OPSNN_ROLE_NUMBER) == is_number) return p;
    }
    throw Lacking(is_number ? "numbers" : "tensors", name);
  }

  const opsnnCall& call_;

 private:
  static std::invalid_argument Lacking(const std::string& kind, std::string_view name) {
    return std::invalid_argument("name: expected one of the operator's " + kind + ", given \"" +
                                 std::string(name) + "\"");
  }
};

// What a shape rule takes. The inputs have matched the definition's `shapes`.
class ShapeRule : public Call {
 public:
  explicit ShapeRule(opsnnCall& call) : Call(call) {}

  void SetShape(std::string_view output, const std::vector<int64_t>& shape) {
    call_.params[Find(output, false)].shape = detail::ToShape(shape);
  }
};

// What a reference of whole tensors takes: each is dense, row-major and in float64.
class Tensors : public Call {
 public:
  Tensors(const opsnnCall& call, double* const* data) : Call(call), data_(data) {}

  std::span<double> operator[](std::string_view name) const {
    size_t count = 1;
    for (const int64_t size : Shape(name)) count *= static_cast<size_t>(size);
    return {data_[Find(name, false)], count};
  }

 private:
  double* const* data_;
};

}  // namespace opsnn::author

#endif  // OPSNN_AUTHOR_CALL_HPP_
