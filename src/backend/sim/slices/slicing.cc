#include "backend/sim/slices/slicing.h"

#include "core/error.h"

namespace opsnn::sim::slices {
namespace {

// The view's row-major numbering, regrouped into axes of these sizes.
std::vector<GlobalAxis> Regrouped(const TensorView& view, const Dims& dims) {
  std::vector<GlobalAxis> axes(dims.size());
  const GlobalAxis all = JoinedAxis(view, ~0U);
  int next = 0;
  int64_t taken = 1;  // Of that axis of `all`.
  for (size_t k = dims.size(); k-- > 0;) {
    if (view.size == 0) axes[k].Add(dims[k].size, {0});
    for (int64_t wanted = dims[k].size; view.size > 0 && wanted > 1;) {
      const int64_t left = next < all.rank() ? all[next].size / taken : 1;
      const int64_t part = std::min(wanted, left);
      if (left == 1 || std::max(wanted, left) % part != 0) {
        Fail(Fault::kUnsupported, "a view of shape ", view.shape(), " has no rows of ",
             dims[k].size, " elements with even strides");
      }
      axes[k].Add(part, {all[next].strides[0] * taken});
      wanted /= part;
      taken = part == left ? 1 : taken * part;
      next += part == left ? 1 : 0;
    }
    axes[k].Merge();
  }
  return axes;
}

}  // namespace

Interval Dim::Own(const Ranges& ranges) const {
  if (along == kWhole) return {0, size};
  if (per_slice == kUneven) return reach(ranges[along]);
  return Interval::Clipped(ranges[along].first * per_slice, ranges[along].end() * per_slice, size);
}

bool Operand::Follows(int axis) const {
  return std::ranges::any_of(dims, [=](const Dim& dim) { return dim.along == axis; });
}

int Slicing::AddAxis(std::string_view name, int64_t size, bool is_last_resort) {
  axes.at(axis_count_) = {name, std::max<int64_t>(size, 1), is_last_resort};
  return axis_count_++;
}

int Slicing::AddCarriedAxis(std::string_view name, int64_t size, int64_t bytes) {
  carry_bytes = bytes;
  return carried = AddAxis(name, size, true);
}

int Slicing::Add(GlobalTensor tensor, Dims dims, double operations) {
  double elements = 1;
  for (Dim& dim : dims) {
    elements *= static_cast<double>(dim.size);
    if (dim.along != Dim::kWhole && axes[dim.along].size == 1) dim = {dim.size};
  }
  if (elements > static_cast<double>(kMaxExtentBytes))
    Fail(Fault::kUnsupported, tensor.name, " has ", elements, " elements once it is broadcast");
  operands.push_back({std::move(tensor), std::move(dims), operations, nullptr});
  return static_cast<int>(operands.size()) - 1;
}

void Slicing::AddArgument(const TensorView& view, GlobalTensor::Role role, Dims dims,
                          double operations) {
  GlobalTensor tensor = ArgumentOf(call, view, Regrouped(view, dims));
  tensor.role = role;
  const int number = Add(std::move(tensor), std::move(dims), operations);
  operands[number].argument = &call.tensors[&view - call.tensors.data()];
}

void Slicing::Read(const TensorView* view, Dims dims, double operations) {
  if (view != nullptr) AddArgument(*view, GlobalTensor::Role::kInput, std::move(dims), operations);
}

void Slicing::Write(const TensorView* view, Dims dims, double operations) {
  if (view != nullptr) AddArgument(*view, GlobalTensor::Role::kOutput, std::move(dims), operations);
}

void Slicing::Sum(const TensorView& view) {
  Write(&view, WholeDims(&view), 1);
  operands.back().is_sum = true;
  if (!IsHalf(view.dtype) || view.size == 0) return;
  Fail(Fault::kUnsupported, "cores would add to ", operands.back().tensor.name, ", whose ",
       view.dtype, " is too narrow for that");
}

void Slicing::Clear(const TensorView* view) {
  if (view != nullptr && view->size > 0)
    cleared.push_back(ArgumentOf(call, *view, {JoinedAxis(*view, ~0U)}));
}

int64_t Slicing::MostRoom(const Dim& dim, const Counts& tile) const {
  if (dim.along == Dim::kWhole) return dim.size;
  const int64_t step = tile[dim.along], size = axes[dim.along].size;
  if (!dim.reach) return std::min(step * dim.per_slice, dim.size);
  const auto [known, is_new] = most_rooms_.try_emplace({&dim, step}, 0);
  for (int64_t first = 0; is_new && first < size; first += step) {
    known->second = std::max(known->second, dim.reach({first, std::min(step, size - first)}).count);
  }
  return known->second;
}

Dims WholeDims(const TensorView* view) {
  Dims dims;
  for (int axis = 0; view != nullptr && axis < std::max(view->rank, 1); ++axis)
    dims.push_back({DimOf(*view, axis)});
  return dims;
}

}  // namespace opsnn::sim::slices
