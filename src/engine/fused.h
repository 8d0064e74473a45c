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

struct AddedParam {
  Param param;
  std::span<const TensorView> tensors;
};

// A copy of a checked call and of its operator, with more tensor parameters, for which there must
// be room. What the call uses and writes stays as it is. A null lowering keeps the operator's.
FusedCall Extend(const Call& call, std::initializer_list<AddedParam> added,
                 const AnyLowering* lowering = nullptr, PointwiseProgram program = {});

// The same with the two lists, either of which may be empty.
FusedCall Fuse(const Call& call, PointwiseProgram program, std::span<const TensorView> operands,
               std::span<const TensorView> results, const AnyLowering* lowering = nullptr);

// The parameter through which a call reads a view. -1 unless there is just one, and that is a
// single required tensor which is not written.
int SoleReaderOf(const Call& call, const TensorView& view);

// A copy that neither reads nor writes tensor `p`. In its place stands a view without data, from
// which the lowering still takes sizes and strides.
Call WithoutData(Call call, int p, const TensorView& like, DType dtype);

// The operands, then the results.
inline std::span<const TensorView> ProgramTensors(const Call& fused) {
  return std::span(fused.tensors).subspan(fused.arguments[fused.param_count() - 2].first_tensor);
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
