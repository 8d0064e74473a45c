// One thread's share of one pass of a convolution, by any of the three methods.
#pragma once

#include "backend/cpu/convolution/epilogue.h"
#include "backend/cpu/convolution/unit_queue.h"
#include "engine/convolution.h"

namespace opsnn::cpu {

// It keeps a plan and no address. The pass that it runs must have the shapes that it was made for.
class PassRunner {
 public:
  // The call supplies the epilogue, if it has one.
  PassRunner(const Call& call, const ConvolutionPass& pass, ConvolutionMethod method,
             const Settings& settings);

  const ConvolutionPlan& plan() const { return plan_; }
  const ImageEpilogue* epilogue() const { return epilogue_.get(); }
  // Whether the loops apply the epilogue to their registers, and its program does not run.
  bool finishes() const { return finishes_; }
  bool finds_filters() const { return shape_.finds_filters; }
  // Whether it multiplies pairs of input channels with the bfloat16 dot product.
  bool pairs() const { return gemm_.depth_per_word == 2; }

  // The scratch memory of all threads together, which holds the slices' sums, and of each alone.
  int64_t shared_bytes() const { return plan_.slices > 1 ? plan_.units * filter_bytes_ : 0; }
  int64_t own_bytes() const { return own_.bytes(); }

  void Run(const Call& call, const ConvolutionPass& pass, UnitQueue& queue, int part,
           std::byte* shared, std::byte* own) const;

  // Finishes the filters, if there are several slices. A block has a unit in each.
  static constexpr int kPiecesOfBlock = 4;
  void AddSlices(const Call& call, const ConvolutionPass& pass, int64_t first_piece,
                 int64_t end_piece, std::byte* shared, std::byte* own) const;

  // Writes the call's packed filters, which are all the blocks as Run would pack them.
  int64_t filter_blocks() const { return plan_.panels.count() * plan_.taps.count(); }
  int64_t packed_bytes() const { return filter_blocks() * filter_bytes_; }
  void PackOnce(const Call& call, const ConvolutionPass& pass, int64_t first_block,
                int64_t end_block, std::byte* own) const;

 private:
  class Worker;

  bool CanFinish() const;
  bool takes_whole_blocks() const { return plan_.part == plan_.taps.steps; }
  bool folds() const { return plan_.method == ConvolutionMethod::kIm2col && shape_.transposed(); }

  const Isa isa_;
  const ConvolutionShape shape_;
  const WindowKernels& kernels_;
  const GemmKernel& gemm_;
  const LaneCounts lanes_;
  const ConvolutionPlan plan_;
  const Stager stager_;
  const int64_t filter_bytes_;
  const int packed_param_;
  const bool stages_input_;
  std::shared_ptr<const ImageEpilogue> epilogue_;
  bool finishes_ = false;
  ScratchLayout own_;
  int64_t input_at_, output_at_, filters_at_, bias_at_, columns_at_, segments_at_, places_at_;
  int64_t sums_at_ = 0;
};

}  // namespace opsnn::cpu
