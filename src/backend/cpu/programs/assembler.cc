#include "backend/cpu/programs/assembler.h"

#include "math/float_mode.h"

namespace opsnn::cpu {
namespace {

using Step = PointwiseProgram::Step;
constexpr int kNone = PointwiseProgram::kNoValue;

// Its place among kProgramDTypes, or their number.
size_t IndexOf(DType dtype) { return std::ranges::find(kProgramDTypes, dtype) - kProgramDTypes; }

// Takes the steps in order, and stores each output as soon as it is known.
class Assembler {
 public:
  Assembler(const PointwiseProgram& program, std::span<const ProgramLane> lanes, Isa isa)
      : program_(program),
        lanes_(lanes),
        loops_(ProgramLoopsFor(isa)),
        find_formula_(FormulaInstructionsFor(isa)),
        zeros_(static_cast<int>(lanes.size())),
        values_(program.value_count) {
    for (int t = 0; t < zeros_; ++t) {
      // A broadcast is converted once for its whole row.
      const bool as_it_is =
          IndexOf(lanes[t].dtype) < std::size(kProgramDTypes) && lanes[t].stride != 0;
      assembly_.dtypes[t] = as_it_is ? lanes[t].dtype : kFloat32;
    }
    for (int input = 0; input < program.input_count; ++input) values_[input].place = input;
    for (const Step& step : program.steps) {
      for (const int operand : step.operands) {
        if (operand != kNone) ++values_[operand].uses;
      }
    }
    assembly_.instructions.reserve(2 * (program.steps.size() + lanes.size()));
    assembly_.places.reserve(assembly_.instructions.capacity());
  }

  Assembly Finish() && {
    for (int input = 0; input < program_.input_count; ++input) Deliver({input});
    for (const Step& step : program_.steps) {
      IsCopy(*step.op) ? Copy(step) : Apply(step);
      for (const auto& result : step.results) {
        if (result.value == kNone) continue;
        const bool is_flag = step.op->promotion == Promotion::kToBool;
        Deliver(is_flag ? PointwiseProgram::Result{result.value} : result);
      }
    }
    // Nothing after the last store has any effect.
    assembly_.instructions.resize(last_store_ + 1);
    assembly_.instructions.back().code = last_store_code_;
    return std::move(assembly_);
  }

 private:
  struct Value {
    int uses = 0;       // As an operand of the steps to come.
    int place = kNone;  // Of a copy in memory.
  };

  DType DTypeAt(int place) const { return place < zeros_ ? assembly_.dtypes[place] : kFloat32; }
  DTypeInstructions InstructionsAt(int place) const {
    return loops_.instructions_for(DTypeAt(place));
  }
  bool IsInFloat32Memory(int value) const {
    return values_[value].place != kNone && DTypeAt(values_[value].place) == kFloat32;
  }

  int TakeSlot() {
    if (free_slots_.empty()) return zeros_ + ++assembly_.spill_slots;
    const int slot = free_slots_.back();
    free_slots_.pop_back();
    return slot;
  }

  void ForgetPlace(Value& value) {
    if (value.place > zeros_) free_slots_.push_back(value.place);
    value.place = kNone;
  }

  void Use(int operand) {
    if (--values_[operand].uses == 0) ForgetPlace(values_[operand]);
  }

  void Emit(const Instruction& instruction, std::span<const int> places) {
    assembly_.instructions.push_back(instruction);
    for (const int place : places) {
      assembly_.places.push_back(place);
      if (place >= program_.input_count) continue;
      for (const int output : ParamsIn(stored_)) assembly_.read_later[output] |= 1U << place;
    }
  }

  // Gives the value a place of fp32, where a formula can read it.
  int PlaceOf(int value) {
    int& place = values_[value].place;
    if (IsInFloat32Memory(value)) return place;
    const int slot = TakeSlot();
    if (value == held_) {
      Emit({InstructionsAt(slot).store}, {{slot}});
    } else {
      Emit({InstructionsAt(place).widen}, {{place, slot}});
    }
    return place = slot;
  }

  // Before the accumulator is overwritten, by a step that itself has `uses` of it.
  void SpillIfLive(int uses = 0) {
    if (held_ != kNone && values_[held_].uses > uses) PlaceOf(held_);
  }

  void EmitLoad(int place) {
    if (assembly_.instructions.empty()) assembly_.sweep = InstructionsAt(place).sweep;
    Emit({InstructionsAt(place).load}, {{place}});
  }

  void Hold(int value) {
    if (value == held_) return;
    SpillIfLive();
    EmitLoad(values_[value].place);
    held_ = value;
  }

  void Copy(const Step& step) {
    const int operand = std::ranges::max(step.operands);
    Hold(operand);
    SpillIfLive(1);
    Use(operand);
    held_ = std::ranges::max(step.results, {}, &PointwiseProgram::Result::value).value;
  }

  // Best is the operand that is there already, and then one that has to be converted anyway.
  int AccumulatorSlot(const Step& step, const FormulaInstructions& codes) const {
    int best = 0, best_merit = 0;
    for (int slot = 0; slot < kAccumulatorSlots; ++slot) {
      const int operand = step.operands[slot];
      if (codes[slot][0] == nullptr || operand == kNone) continue;
      const int merit = operand == held_ ? 3 : IsInFloat32Memory(operand) ? 1 : 2;
      if (merit > best_merit) best = slot, best_merit = merit;
    }
    return best;
  }

  void Apply(const Step& step) {
    const FormulaInstructions codes = find_formula_(step.op->formula_key);
    const int held_slot = AccumulatorSlot(step, codes);
    const bool fills = step.operands[held_slot] == kNone;
    if (!fills) Hold(step.operands[held_slot]);
    if (assembly_.instructions.empty()) EmitLoad(zeros_);
    SpillIfLive(fills ? 0 : 1);

    Instruction instruction{.code = codes[held_slot][0], .on = step.on};
    std::ranges::copy(step.coefficients, instruction.coefficients);
    int places[2 * kMaxStreams], count = 0, slot = 0;
    for (const int p : ParamsIn(step.op->sorts.streamed)) {
      const int operand = step.operands[slot];
      if (slot++ == held_slot || !step.op->params[p].reads) continue;
      const int place = operand == kNone ? zeros_ : values_[operand].place;
      const InstructionCode as_it_is = codes[held_slot][IndexOf(DTypeAt(place))];
      if (count == 0 && as_it_is != nullptr) instruction.code = as_it_is;
      places[count] =
          place == zeros_ || (count == 0 && as_it_is != nullptr) ? place : PlaceOf(operand);
      ++count;
    }
    int results = 0, first_result = kNone;
    slot = 0;
    for (const int p : ParamsIn(step.op->sorts.streamed)) {
      const int result = step.results[slot++].value;
      if (!step.op->params[p].writes) continue;
      if (results++ == 0) {
        first_result = result;
      } else {
        places[count++] = TakeSlot();
        if (result != kNone) values_[result].place = places[count - 1];
      }
    }
    Emit(instruction, std::span(places, count));
    for (const int operand : step.operands) {
      if (operand != kNone) Use(operand);
    }
    held_ = first_result;
  }

  // Rounds a new value, and stores it to its outputs. A store to the same dtype rounds by itself,
  // which may leave nothing more to do.
  void Deliver(const PointwiseProgram::Result& result) {
    Value& value = values_[result.value];
    uint32_t outputs = 0, alike = 0;
    for (int t = program_.input_count; t < zeros_; ++t) {
      if (program_.outputs[t - program_.input_count] != result.value) continue;
      outputs |= 1U << t;
      if (lanes_[t].dtype == result.rounded_to) alike |= 1U << t;
    }
    const bool exact = result.rounded_to == kFloat32 || result.rounded_to == kFloat64;
    if (!exact && (value.uses > 0 || outputs != alike)) {
      const DTypeInstructions codes = loops_.instructions_for(result.rounded_to);
      Hold(result.value);
      ForgetPlace(value);
      for (const int t : ParamsIn(alike)) Store(t);
      outputs &= ~alike;
      if (alike != 0 && DTypeAt(assembly_.places.back()) == result.rounded_to) {
        assembly_.instructions.back().code = codes.store_and_round;
      } else {
        Emit({codes.round, result.rounded_to}, {});
      }
    }
    if (outputs != 0) Hold(result.value);
    for (const int t : ParamsIn(outputs)) Store(t);
    if (value.uses == 0) ForgetPlace(value);
  }

  void Store(int output) {
    last_store_ = assembly_.instructions.size();
    last_store_code_ = InstructionsAt(output).last_store;
    Emit({InstructionsAt(output).store}, {{output}});
    stored_ |= 1U << output;
  }

  const PointwiseProgram& program_;
  std::span<const ProgramLane> lanes_;
  const ProgramLoops& loops_;
  InstructionFinder find_formula_;
  int zeros_;  // The place after the tensors.
  std::vector<Value> values_;
  std::vector<int> free_slots_;
  int held_ = kNone;  // The value in the accumulator.
  uint32_t stored_ = 0;
  size_t last_store_ = 0;
  InstructionCode last_store_code_ = nullptr;
  Assembly assembly_;
};

}  // namespace

Assembly Assemble(const PointwiseProgram& program, std::span<const ProgramLane> lanes, Isa isa) {
  const FloatMode mode(Subnormals::kKeep);  // Coefficients are rounded to fp32 here.
  return Assembler(program, lanes, isa).Finish();
}

}  // namespace opsnn::cpu
