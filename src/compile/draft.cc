#include "compile/draft.h"

#include "core/overlap.h"

namespace opsnn {
namespace {

bool Meet(const TensorView& a, const TensorView& b) {
  return a.begin_address() < b.end_address() && b.begin_address() < a.end_address() &&
         SharesMemory(a, b) != Overlap::kNo;
}

}  // namespace

ProgramDraft::ProgramDraft(const Graph& graph, std::span<const Uses> uses, const Shape& shape,
                           const Call* anchor)
    : graph_(&graph), uses_(uses), shape_(shape), anchor_(anchor) {
  if (anchor == nullptr) return;
  const TensorView& result = anchor->tensor(std::countr_zero(anchor->written), 0);
  places_.push_back({.view = result, .value = input_count_++, .written = true});
}

bool ProgramDraft::Add(const Call& call) {
  if (steps_.size() == kMaxProgramSteps) return false;
  const std::vector<Place> places = places_;
  const int input_count = input_count_, result_count = result_count_;
  const size_t step_count = steps_.size();
  if (Append(call)) {
    const auto stored = std::ranges::count_if(places_, [&](const Place& p) { return IsStored(p); });
    if (input_count_ + stored <= kMaxProgramTensors) return true;
  }
  places_ = places;
  input_count_ = input_count;
  result_count_ = result_count;
  steps_.resize(step_count);
  return false;
}

bool ProgramDraft::Append(const Call& call) {
  PointwiseProgram::Step step = StepOf(call);
  step.operands.fill(PointwiseProgram::kNoValue);
  step.results.fill({});
  // A step reads all its operands before it writes any result.
  for (const bool writes : {false, true}) {
    ParamsIn given(writes ? call.written : call.used & call.op->sorts.read);
    int slot = -1;
    for (const int p : ParamsIn(step.op->sorts.streamed)) {
      ++slot;
      const Param& param = step.op->params[p];
      if ((step.on & BitOf(p)) == 0 || !(writes ? param.writes : param.reads)) continue;
      const std::optional<TensorView> view = Reshaped(call.tensor(*given, 0), shape_);
      ++given;
      Place* place = view ? PlaceOf(*view, writes) : nullptr;
      if (place == nullptr || (!writes && !Read(*place))) return false;
      if (writes) {
        place->value = step.results[slot].value = kFirstResult + result_count_++;
        place->written = true;
        place->is_cast = call.op->lowering != nullptr;
      } else {
        step.operands[slot] = place->value;
      }
    }
  }
  steps_.push_back(step);
  return true;
}

// Null if one element of the program would depend on another.
ProgramDraft::Place* ProgramDraft::PlaceOf(const TensorView& view, bool writes) {
  Place* found = nullptr;
  for (Place& place : places_) {
    if (SameView(place.view, view)) {
      found = &place;
    } else if ((writes || place.written) && Meet(place.view, view)) {
      return nullptr;
    }
  }
  bool spoils_anchor = false;
  if (writes && anchor_ != nullptr) {
    ForEachTensor(*anchor_, [&](const TensorView& other, bool reads, bool /*writes*/) {
      spoils_anchor |= reads && Meet(other, view);
    });
  }
  if (spoils_anchor) return nullptr;
  return found != nullptr ? found : &places_.emplace_back(Place{view, PointwiseProgram::kNoValue});
}

// False if the value cannot pass from step to step as it would through memory.
bool ProgramDraft::Read(Place& place) {
  if (!place.written) {
    if (place.input < 0) place.value = place.input = input_count_++;
    return true;
  }
  ++place.forwarded;
  const DType dtype = place.view.dtype;
  if (dtype == kFloat32) return true;
  if (!IsHalf(dtype) && dtype != kBool) return false;
  // Only a temporary may keep more precision than its dtype has, and not even that after a cast.
  if (IsHalf(dtype) && !place.is_cast && graph_->BufferOf(place.view).is_temporary()) return true;
  for (PointwiseProgram::Step& step : steps_) {
    for (PointwiseProgram::Result& result : step.results) {
      if (result.value == place.value) result.rounded_to = dtype;
    }
  }
  return place.value >= kFirstResult;
}

bool ProgramDraft::IsStored(const Place& place) const {
  return place.written && (!graph_->BufferOf(place.view).is_temporary() ||
                           place.forwarded < uses_[graph_->IndexOf(place.view)].reads);
}

ProgramDraft::Finished ProgramDraft::Finish() const {
  Finished finished{{input_count_, input_count_ + result_count_, steps_}};
  const auto renumber = [&](int& value) {
    if (value >= kFirstResult) value += input_count_ - kFirstResult;
  };
  for (PointwiseProgram::Step& step : finished.program.steps) {
    std::ranges::for_each(step.operands, renumber);
    for (PointwiseProgram::Result& result : step.results) renumber(result.value);
  }
  for (const Place& place : places_) {
    if (place.input >= 0) finished.inputs.push_back(place.view);
    if (!IsStored(place)) continue;
    finished.outputs.push_back(place.view);
    renumber(finished.program.outputs.emplace_back(place.value));
  }
  return finished;
}

std::optional<ProgramDraft::Finished> ProgramDraft::FinishFor(const TensorView& view) const {
  if (!std::ranges::equal(view.shape(), shape_) || view.dtype == kBool) return std::nullopt;
  ProgramDraft draft = *this;
  Place* place = draft.PlaceOf(view, /*writes=*/false);
  if (place == nullptr || !place->written || !draft.Read(*place)) return std::nullopt;
  Finished finished = draft.Finish();
  if (!finished.outputs.empty()) return std::nullopt;
  finished.program.outputs = {place->value - kFirstResult + input_count_};
  return finished;
}

}  // namespace opsnn
