#include "graph/builder.h"

#include <set>

#include "core/complex_views.h"
#include "core/overlap.h"
#include "engine/addresses.h"
#include "engine/axes.h"
#include "engine/checks.h"

namespace opsnn {
namespace {

using Role = Buffer::Role;

constexpr int64_t kWordBits = 64;

// Calls visit(word, mask) for the bits of a view's elements, in a set that starts at `lowest`.
template <class Visit>
void ForEachWord(const TensorView& view, int64_t lowest, const Visit& visit) {
  Axes<1> axes;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (StepOf(view, axis) != 0) axes.Add(view.dims[axis], {std::abs(view.strides[axis])});
  }
  axes.SortBy(0);
  axes.Merge();
  const int64_t step = axes[0].strides[0];
  axes.ForEachRun(0, axes.size(), [&](const auto& offsets, int64_t /*done*/, int64_t left) {
    for (int64_t at = view.lowest - lowest + offsets[0]; left > 0;) {
      const int64_t bits = step == 1 ? std::min(left, kWordBits - at % kWordBits) : 1;
      visit(at / kWordBits, ~uint64_t{0} >> (kWordBits - bits) << at % kWordBits);
      at += bits * step;
      left -= bits;
    }
  });
}

TensorView InParts(const TensorView& view) {
  return IsComplex(view.dtype) ? ComplexPairs(view) : view;
}

std::vector<uint64_t> NoneOf(const TensorView& buffer) {
  return std::vector<uint64_t>((buffer.highest - buffer.lowest) / kWordBits + 1);
}

bool AreAmong(const TensorView& view, std::span<const uint64_t> members, int64_t lowest) {
  uint64_t missing = 0;
  ForEachWord(view, lowest, [&](int64_t word, uint64_t mask) { missing |= mask & ~members[word]; });
  return missing == 0;
}

void CheckExtent(std::string_view name, const TensorView& view) {
  if (IsComplex(view.dtype) && view.rank == kMaxRank) {
    Refuse(name, ": expected a complex value of a rank below ", kMaxRank, ", given shape ",
           view.shape());
  }
  const AddressRange range = AddressRangeOf(view);
  if (view.size == 0 || range.end - range.begin <= kMaxBufferBytes) return;
  Refuse(name, ": expected a value that spans at most 2^41 bytes, given shape ", view.shape());
}

}  // namespace

ElementSet::ElementSet(const TensorView& buffer) : buffer_(InParts(buffer)) {}

bool ElementSet::IsOfBuffer(const TensorView& given) {
  const TensorView view = InParts(given);
  if (view.size == 0) return true;
  if (buffer_.size == 0 || view.lowest < buffer_.lowest || view.highest > buffer_.highest)
    return false;
  const bool dense = buffer_.highest - buffer_.lowest + 1 == buffer_.size;
  if (dense && RepeatsElements(buffer_) == Overlap::kNo) return true;
  if (all_.empty()) {
    all_ = NoneOf(buffer_);
    ForEachWord(buffer_, buffer_.lowest, [&](int64_t word, uint64_t mask) { all_[word] |= mask; });
  }
  return AreAmong(view, all_, buffer_.lowest);
}

void ElementSet::MakeRoom(const TensorView& given) {
  const TensorView view = InParts(given);
  const bool partial = view.size > 0 && view.size < buffer_.size;
  if (partial && !full() && members_.empty()) members_ = NoneOf(buffer_);
}

void ElementSet::Add(const TensorView& given) {
  const TensorView view = InParts(given);
  if (full() || view.size == 0) return;
  if (view.size < buffer_.size) {
    ForEachWord(view, buffer_.lowest, [&](int64_t word, uint64_t mask) {
      count_ += std::popcount(mask & ~members_[word]);
      members_[word] |= mask;
    });
  } else {
    count_ = buffer_.size;
  }
  if (full()) members_ = std::vector<uint64_t>();
}

bool ElementSet::Holds(const TensorView& view) const {
  return full() || view.size == 0 ||
         (!empty() && AreAmong(InParts(view), members_, buffer_.lowest));
}

int GraphBuilder::AddValue(Role role, const TensorView* like) {
  const bool starts_unwritten = role == Role::kOutput || role == Role::kTemporary;
  if (!starts_unwritten) Required(like, "like");
  if (like != nullptr) {
    CheckExtent("like", *like);
    if (role == Role::kConstant && like->size > 0 && like->base == nullptr) {
      Fail(Fault::kNullPointer, "like: expected the data of a constant, given null");
    }
    if (role != Role::kInput && role != Role::kConstant && RepeatsElements(*like) != Overlap::kNo) {
      Refuse("like: expected a written view whose elements do not overlap, given shape ",
             like->shape(), " with strides ", std::span(like->strides, like->rank));
    }
  }
  // Room first, so that the three arrays stay in step if memory runs out.
  if (values_.size() == values_.capacity()) values_.reserve(2 * values_.size() + 1);
  if (written_.size() == written_.capacity()) written_.reserve(2 * written_.size() + 1);
  const TensorView view = graph_.AddBuffer(role, like != nullptr ? *like : DenseView(kFloat32, {}));
  if (role == Role::kConstant) graph_.buffers.back().address = DataOf(*like);
  written_.emplace_back(view);
  if (!starts_unwritten) written_.back().Add(view);
  values_.push_back({view, like != nullptr, false});
  return static_cast<int>(values_.size()) - 1;
}

int GraphBuilder::AddView(int of, DType dtype, std::span<const int64_t> dims,
                          const int64_t* strides, int64_t offset) {
  const TensorView& source = values_[of].view;
  if (!values_[of].shaped) Refuse("of: expected a value with a shape, given one that has none yet");
  if (dims.size() > kMaxRank || std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
    Refuse("dims: expected at most ", kMaxRank, " sizes, none negative, given ", dims);
  }
  if (PartOf(dtype) != PartOf(source.dtype)) {
    Refuse("dataType: expected ", source.dtype, " or its complex or real counterpart, given ",
           dtype);
  }
  int64_t first = source.offset;
  if (dtype != source.dtype && source.size > 0) {
    if (IsComplex(dtype) && first % 2 != 0)
      Refuse("of: expected an even offset in its value, given ", first);
    first = IsComplex(dtype) ? first / 2 : first * 2;
  }
  TensorView view;
  if (__builtin_add_overflow(first, offset, &first) ||
      !Describe(view, dtype, dims, strides, first, source.base) ||
      !written_[graph_.IndexOf(source)].IsOfBuffer(view)) {
    Refuse("view: expected elements of the value that `of` belongs to, whose shape is ",
           graph_.BufferOf(source).view.shape(), ", given shape ", dims, " from offset ", offset);
  }
  values_.push_back({view, true, true});
  return static_cast<int>(values_.size()) - 1;
}

void GraphBuilder::DropLastValue() {
  if (!values_.back().is_view) {
    graph_.buffers.pop_back();
    written_.pop_back();
  }
  values_.pop_back();
}

void GraphBuilder::CheckAccess(const Call& call, int p, size_t position, int value) const {
  const Named& named = values_[value];
  const Param& param = call.param(p);
  const ArgumentName name{param, position};
  const Role role = graph_.BufferOf(named.view).role;
  if (call.writes(p) && (role == Role::kInput || role == Role::kConstant)) {
    Refuse(name, ": expected a value that may be written, given value ", value, ", which is ",
           role == Role::kInput ? "an input" : "a constant");
  }
  if (param.reads && !(named.shaped && written_[graph_.IndexOf(named.view)].Holds(named.view))) {
    Refuse(name, ": expected a value that earlier nodes have written whole, given value ", value,
           ". Nodes take effect in order, and so cannot form a cycle");
  }
  if (!named.shaped && !param.is_output()) {
    Refuse(name, ": expected a value with a shape, given value ", value, ", which has none yet");
  }
}

void GraphBuilder::InferShapes(Call& call, std::span<const int> values) const {
  if (std::ranges::all_of(values, [&](int value) { return values_[value].shaped; })) return;
  Call inferred = call;
  CheckArguments(inferred, Outputs::kInfer);
  std::set<int> shaped_here;
  for (const int p : ParamsIn(call.written)) {
    for (TensorView& view : call.tensors_of(p)) {
      const size_t index = &view - call.tensors.data();
      if (values_[values[index]].shaped) continue;
      if (!shaped_here.insert(values[index]).second) {
        Refuse(call.param(p).name,
               ": expected a value that no other output gives a shape, given value ",
               values[index]);
      }
      view = DenseView(inferred.tensors[index].dtype, inferred.tensors[index].shape(), view.base);
      CheckExtent(call.param(p).name, view);
    }
  }
}

void GraphBuilder::AddNode(Call call, std::span<const int> values) {
  for (const int p : ParamsIn(call.written)) {
    if (!call.param(p).sized_by_data) continue;
    Refuse(call.param(p).name, ": expected an output whose shape a graph can know, given one ",
           "whose size depends on data. Call this operator between two graphs");
  }
  for (size_t i = 0; i < values.size(); ++i) call.tensors[i] = values_[values[i]].view;
  for (const int p : ParamsIn(call.used)) {
    for (size_t i = 0; i < call.arguments[p].tensor_count; ++i) {
      CheckAccess(call, p, i, values[call.arguments[p].first_tensor + i]);
    }
  }
  InferShapes(call, values);
  CheckArguments(call);
  CheckAddresses(call, MissingData::kRefuse);
  ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool writes) {
    if (writes) written_[graph_.IndexOf(view)].MakeRoom(view);
  });
  graph_.origin = {node_count(), call.op->name};
  graph_.Append(std::move(call));

  const Call& added = graph_.nodes.back().call;
  for (const int p : ParamsIn(added.written)) {
    for (const TensorView& view : added.tensors_of(p)) {
      const int buffer = graph_.IndexOf(view);
      if (Named& named = values_[values[&view - added.tensors.data()]]; !named.shaped) {
        named = {view, true, false};
        graph_.buffers[buffer].view = view;
        written_[buffer] = ElementSet(view);
      }
      written_[buffer].Add(view);
    }
  }
}

const Graph& GraphBuilder::Finish() const {
  for (size_t value = 0; value < values_.size(); ++value) {
    const TensorView& view = values_[value].view;
    if (graph_.BufferOf(view).role == Role::kOutput && !written_[graph_.IndexOf(view)].full()) {
      Refuse("graph: expected nodes that write each output whole, given none for all of value ",
             value);
    }
  }
  return graph_;
}

}  // namespace opsnn
