#include "backend/sim/contraction/finisher.h"

#include "backend/cpu/convert.h"

namespace opsnn::sim {
namespace {

// Integers are finished without a sign, so that they wrap.
union WideNumber {
  double real;
  uint64_t whole;
};

}  // namespace

Finisher::Finisher(Core& core, const ContractionPass& pass, const ContractionLayout& layout,
                   const LoopSizes& strip, int64_t buffers, Merge merge)
    : core_(core),
      pass_(pass),
      merge_(merge),
      has_addend_(pass.finish.has_addend && merge == Merge::kReplace) {
  for (size_t k = pass.finish.has_addend && !has_addend_ ? 1 : 0; k < pass.finishing.size(); ++k) {
    const Contraction::Operand& operand = pass.problem.finishing[k];
    const GlobalTensor& tensor = core.tensor(pass.finishing[k]);
    const bool stays = layout.StaysWhole(operand);
    const int64_t elements =
        QueueElements(operand, stays ? layout.share : strip, core.machine().profile);
    lanes_.push_back(
        {k, core.local().MakeQueue(tensor.name, tensor.dtype, elements, stays ? 1 : buffers),
         stays});
  }
}

void Finisher::Begin(const Contraction& part, const LoopRanges& share) {
  part_ = &part;
  for (Lane& lane : lanes_) {
    if (lane.stays) Load(lane, share);
  }
}

void Finisher::Load(Lane& lane, const LoopRanges& ranges) {
  if (lane.view) core_.Release(lane.view->buffer);
  OperandTile tile(part_->finishing[lane.operand], pass_.finishing[lane.operand], ranges,
                   core_.machine().profile);
  tile.view.buffer = core_.Load(lane.queue, tile.box);
  lane.view = tile.view;
  lane.elements = tile.box.room();
}

void Finisher::Finish(const LoopRanges& strip, const Sums* sums) {
  std::vector<Core::Operand> operands;
  for (Lane& lane : lanes_) {
    if (part_->finishing[lane.operand].is_written) {
      operands.push_back({core_.local().Acquire(lane.queue), true});
      continue;
    }
    if (!lane.stays) Load(lane, strip);
    operands.push_back({lane.view->buffer, false, lane.elements});
  }
  if (sums != nullptr) operands.push_back({sums->view.buffer, false, sums->elements});
  const int64_t additions = sums != nullptr ? sums->count - 1 : 0;
  const int64_t flops = merge_ == Merge::kAtomicAdd ? 1 : pass_.problem.finishing_flops + additions;
  if (core_.Compute(operands, VolumeOf(strip, part_->result_loops()), static_cast<double>(flops))) {
    Evaluate(strip, sums, operands);
  }
  for (size_t k = 0; k < lanes_.size(); ++k) {
    if (!operands[k].writes) continue;
    const size_t operand = lanes_[k].operand;
    const OperandTile tile(part_->finishing[operand], pass_.finishing[operand], strip,
                           core_.machine().profile);
    core_.Store(tile.box, operands[k].buffer, merge_);
  }
}

// In float64 or int64, so that each result is rounded once.
void Finisher::Evaluate(const LoopRanges& strip, const Sums* sums,
                        std::span<const Core::Operand> operands) {
  const Settings& settings = core_.machine().settings;
  const SumFinish& finish = pass_.finish;
  const int64_t count = VolumeOf(strip, part_->result_loops());
  const DType wide = IsFloat(pass_.sums) ? kFloat64 : kInt64;
  std::vector<WideNumber> totals(count), terms(count);
  const auto add = [&](const LoopView& view, const Core::Operand& operand, double factor,
                       int64_t whole_factor) {
    view.Gather({operand.data, operand.dtype}, strip, loops(),
                {reinterpret_cast<std::byte*>(terms.data()), wide}, settings);
    if (wide == kInt64) {
      for (int64_t i = 0; i < count; ++i) totals[i].whole += terms[i].whole * whole_factor;
    } else {
      for (int64_t i = 0; i < count; ++i) totals[i].real += terms[i].real * factor;
    }
  };
  for (int64_t part = 0; sums != nullptr && part < sums->count; ++part) {
    LoopView view = sums->view;
    view.origin += part * sums->apart;
    add(view, operands.back(), finish.alpha, finish.whole_alpha);
  }
  if (has_addend_) add(*lanes_[0].view, operands[0], finish.beta, finish.whole_beta);

  const Core::Operand& out = operands[lanes_.size() - 1];
  const LocalElements result =
      finish.program != nullptr
          ? LocalElements{reinterpret_cast<std::byte*>(terms.data()), kFloat32}
          : LocalElements{out.data, out.dtype};
  cpu::Convert(cpu::LoopsFor(settings.isa),
               {reinterpret_cast<const std::byte*>(totals.data()), wide},
               {result.data, result.dtype}, count);
  if (finish.program != nullptr) RunProgram(strip, operands, result);
}

void Finisher::RunProgram(const LoopRanges& strip, std::span<const Core::Operand> operands,
                          LocalElements result) {
  const Settings& settings = core_.machine().settings;
  const int64_t count = VolumeOf(strip, part_->result_loops());
  std::vector<cpu::ProgramLane> lanes = {{result.dtype, 1}};
  std::vector<cpu::ProgramRows> rows = {{result.data, 0}};
  std::vector<std::vector<std::byte>> gathered;
  for (size_t k = has_addend_ ? 1 : 0; k < lanes_.size(); ++k) {
    const Core::Operand& operand = operands[k];
    std::byte* data = operand.data;
    if (!operand.writes) {
      data = gathered.emplace_back(count * SizeOf(operand.dtype)).data();
      lanes_[k].view->Gather({operand.data, operand.dtype}, strip, loops(), {data, operand.dtype},
                             settings);
    }
    lanes.push_back({operand.dtype, 1});
    rows.push_back({data, 0});
  }
  if (runner_ == nullptr)
    runner_ = std::make_unique<cpu::ProgramRunner>(*pass_.finish.program, lanes, settings.isa);
  runner_->Run(rows, 1, count);
}

}  // namespace opsnn::sim
