#include "backend/cpu/steps/piece.h"

#include <algorithm>
#include <cstring>

#include "engine/strided_copy.h"

namespace opsnn::cpu {
namespace {

constexpr bool IsPlain(Codec codec) {
  return codec == Codec::kFloat32 || codec == Codec::kFloat64 || codec == Codec::kUnused;
}

}  // namespace

StepRoute::StepRoute(const Call& call, const StepRule& rule, const StepLoops& loops, Passes chosen,
                     size_t position)
    : pass(chosen) {
  StepCodecs decoded;
  for (int k = 0; k < kStepOperands; ++k) {
    codecs[k] = CodecOf(call, rule, k, position);
    decoded[k] = IsPlain(codecs[k]) ? codecs[k] : Codec::kFloat32;
  }
  plain = loops.find(rule.formula_key, pass, decoded.data());
  fused = codecs == decoded ? plain : loops.find(rule.formula_key, pass, codecs.data());
}

StepPiece::StepPiece(const Call& call, const StepRule& rule, const StepLoops& loops,
                     const StepRoute& route, size_t position, const StepArguments& arguments)
    : loops_(loops), route_(route), arguments_(arguments), origin_(arguments.noise.first) {
  ParamMask streamed = 0;
  bool row_major = true, has_blocks = false;
  for (int k = 0; k <= kCompanion; ++k) {
    const int p = k == kCompanion ? CompanionOf(rule, route.codecs[StepRule::kWeights]) : k;
    if (p < 0 || (k != kCompanion && route.codecs[k] == Codec::kUnused)) continue;
    const TensorView& tensor = call.tensor(p, position);
    const int slot = std::popcount(call.op->sorts.streamed & (BitOf(p) - 1));
    sources_[k] = {{p, slot}, tensor.data(), SizeOf(tensor.dtype)};
    streamed |= BitOf(p);
    row_major &= tensor.row_major;
    if (tensor.dtype != kUint8) continue;
    const TensorView& offsets = call.tensor(rule[StepRule::kBlockOffsets], position);
    sources_[k].offsets =
        offsets.data() + (k - StepRule::kFirstState) * offsets.dims[1] * sizeof(int16_t);
    has_blocks = true;
  }
  if (row_major) return;

  // Which elements share a block is part of the state, and must outlast a change of layout.
  const Streams streams(Call{.op = call.op, .used = streamed, .written = call.written});
  layout_.emplace(call, streams, position, has_blocks ? WalkOrder::kRowMajor : WalkOrder::kMemory);
  for (Source& source : sources_) {
    if (source.data != nullptr)
      contiguous_ &= source.contiguous = layout_->IsContiguous(source.stream);
  }
}

void StepPiece::Run(int64_t first, int64_t count, double* squares) {
  arguments_.squares = squares;
  int64_t done = route_.fused != nullptr && contiguous_ ? count - count % kStateBlock : 0;
  if (done > 0) {
    std::byte* data[kStepOperands + 1];
    for (int k = 0; k <= kCompanion; ++k) data[k] = Address(k, first);
    for (int k = 0; k < kStepOperands; ++k) arguments_.operands[k] = OperandAt(k, first, data);
    arguments_.count = done;
    arguments_.noise.first = origin_ + first;
    route_.fused(arguments_);
  }
  for (; done < count; done += kStateBlock) {
    RunBlock(first + done, std::min<int64_t>(kStateBlock, count - done));
  }
}

void StepPiece::RunBlock(int64_t first, int64_t count) {
  std::byte* data[kStepOperands + 1];
  for (int k = 0; k <= kCompanion; ++k) {
    const bool in_place = sources_[k].contiguous && count == kStateBlock;
    data[k] = in_place || sources_[k].data == nullptr ? Address(k, first) : packed_[k];
    if (data[k] == packed_[k] && PassReads(route_.pass, k)) Gather(k, first, count);
  }
  for (int k = 0; k < kStepOperands; ++k) {
    StepOperand& operand = arguments_.operands[k] = OperandAt(k, first, data);
    if (IsPlain(route_.codecs[k]) || !PassReads(route_.pass, k)) continue;
    loops_.decode(route_.codecs[k], operand, tiles_[k], arguments_.prefetch);
    operand.data = reinterpret_cast<std::byte*>(tiles_[k]);
  }

  arguments_.count = count;
  arguments_.noise.first = origin_ + first;
  route_.plain(arguments_);

  for (int k = 0; k < kStepOperands; ++k) {
    if (IsPlain(route_.codecs[k]) || !PassWrites(route_.pass, k)) continue;
    // What the formula made of the padding must not decide a block's offset.
    std::fill(tiles_[k] + count, tiles_[k] + kStateBlock, 0.0F);
    loops_.encode(route_.codecs[k], tiles_[k], OperandAt(k, first, data), arguments_.noise);
  }
  for (int k = 0; k <= kCompanion; ++k) {
    const bool written = PassWrites(route_.pass, k == kCompanion ? StepRule::kWeights : k);
    if (data[k] == packed_[k] && written) Scatter(k, first, count);
  }
}

StepOperand StepPiece::OperandAt(int k, int64_t first, std::byte* const* data) const {
  if (k == StepRule::kWeights) return {data[k], data[kCompanion]};
  std::byte* const offsets = sources_[k].offsets;
  return {data[k], offsets != nullptr ? offsets + first / kStateBlock * sizeof(int16_t) : nullptr};
}

std::byte* StepPiece::Address(int k, int64_t first) const {
  return sources_[k].data + first * sources_[k].size;
}

void StepPiece::Gather(int k, int64_t first, int64_t count) {
  const Source& source = sources_[k];
  if (source.contiguous) {
    CopyElements(source.size, packed_[k], 1, Address(k, first), 1, count);
  } else {
    layout_->Gather(source.stream, first, count, packed_[k]);
  }
  std::memset(packed_[k] + count * source.size, 0, (kStateBlock - count) * source.size);
}

void StepPiece::Scatter(int k, int64_t first, int64_t count) {
  const Source& source = sources_[k];
  if (source.contiguous) {
    CopyElements(source.size, Address(k, first), 1, packed_[k], 1, count);
  } else {
    layout_->Scatter(source.stream, first, count, packed_[k]);
  }
}

}  // namespace opsnn::cpu
