// A pointwise program while nodes are still being added to it.
#pragma once

#include "compile/passes.h"
#include "engine/program.h"

namespace opsnn {

class ProgramDraft {
 public:
  // With `anchor`, a product or a convolution, it is the epilogue of that call's result.
  ProgramDraft(const Graph& graph, std::span<const Uses> uses, const Shape& shape,
               const Call* anchor = nullptr);

  // Appends a call that CanBeStep. Returns false, and changes nothing, if its elements do not line
  // up with the program's, or the program would grow past its limits.
  bool Add(const Call& call);

  struct Finished {
    PointwiseProgram program;
    std::vector<TensorView> inputs;  // Without the anchor's result.
    std::vector<TensorView> outputs;
  };
  Finished Finish() const;

  // The program as a prologue: empty unless `view` is its only output, and has one reader left.
  std::optional<Finished> FinishFor(const TensorView& view) const;

 private:
  // Until Finish, the results of steps are numbered from here.
  static constexpr int kFirstResult = 1 << 16;

  // Memory that the program touches, and the value that it holds by now.
  struct Place {
    TensorView view;
    int value;
    int input = -1;  // Its number, if what it held at the start is read.
    bool written = false;
    bool is_cast = false;
    int forwarded = 0;  // How often a step has taken its value from an earlier step.
  };

  bool Append(const Call& call);
  Place* PlaceOf(const TensorView& view, bool writes);
  bool Read(Place& place);
  bool IsStored(const Place& place) const;

  const Graph* graph_;
  std::span<const Uses> uses_;
  Shape shape_;
  const Call* anchor_;
  std::vector<Place> places_;
  std::vector<PointwiseProgram::Step> steps_;
  int input_count_ = 0;
  int result_count_ = 0;
};

}  // namespace opsnn
