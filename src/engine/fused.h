// Calls that carry a pointwise program. Each is an ordinary Call of an operator that is made for
// it: the original's parameters, followed by the tensor lists "operands" and "results".
//
// All of a program's tensors have one shape, with strides of 0 where they broadcast, and any dtypes
// and strides. An output is apart from every other tensor, or has exactly the view of an input.
#pragma once

#include <memory>
#include <optional>

#include "engine/program.h"

namespace opsnn {

inline constexpr std::string_view kProgramEngine = "program";

struct FusedCall {
  std::shared_ptr<const Operator> op;  // Owns what call.op points to, with its program.
  Call call;
};

// A copy of a checked call, with the two lists added, for the kernels of `lowering`. The lowering
// must outlive it, and the call's operator must leave room for two parameters.
FusedCall Fuse(const Call& call, const AnyLowering& lowering, PointwiseProgram program,
               std::span<const TensorView> operands, std::span<const TensorView> results);

inline std::span<const TensorView> OperandsOf(const Call& fused) {
  return fused.tensors_of(fused.param_count() - 2);
}

inline std::span<const TensorView> ResultsOf(const Call& fused) {
  return fused.tensors_of(fused.param_count() - 1);
}

// The program by itself.
FusedCall ProgramCall(PointwiseProgram program, std::span<const TensorView> inputs,
                      std::span<const TensorView> outputs);

// Whether the call is a product or a convolution that may take an epilogue. Its result is then its
// one written tensor.
bool TakesEpilogue(const Call& call);

// Runs the program in the store of such a call. Input 0 of the program is the result in fp32, which
// is stored only if an output names it, and `operands` are the other inputs. No output meets a
// tensor that the call itself reads. Empty if the kernels cannot do it, or would gain nothing.
std::optional<FusedCall> WithEpilogue(const Call& call, PointwiseProgram program,
                                      std::span<const TensorView> operands,
                                      std::span<const TensorView> outputs);

// Whether the call is a reduction that may take a prologue.
bool TakesPrologue(const Call& call);

// Runs the program in the load of such a call. The program has one output, which stands for
// `replaced`, a tensor that the call reads; the fused call no longer touches that tensor's memory.
// Empty as above.
std::optional<FusedCall> WithPrologue(const Call& call, const TensorView& replaced,
                                      PointwiseProgram program, std::span<const TensorView> inputs);

}  // namespace opsnn
