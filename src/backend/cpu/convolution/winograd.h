// One pass of a convolution by Winograd's method, which a direct method must stand behind.
#pragma once

#include <atomic>
#include <functional>

#include "backend/cpu/convolution/epilogue.h"
#include "backend/cpu/convolution/winograd_loops.h"
#include "engine/convolution.h"
#include "tiling/winograd.h"

namespace opsnn::cpu {

// It keeps a plan and no address.
class WinogradPass {
 public:
  // As CpuTask::InParallel.
  using Work = std::function<void(int part, int64_t first, int64_t end)>;
  using Team = std::function<void(const EvenSplit& split, const Work& work)>;

  virtual ~WinogradPass() = default;

  const WinogradPlan& plan() const { return plan_; }
  int64_t scratch_bytes() const { return shared_.bytes() + plan_.split.parts * own_.bytes(); }

  // Returns false if the results are not to be trusted: if anything was infinite or NaN, or if the
  // transforms cancelled too much. That does not depend on the threads. The inputs are then as they
  // were, for a direct method to start again.
  virtual bool Run(const Call& call, const ConvolutionPass& pass, std::byte* scratch,
                   const Team& team) const = 0;

 protected:
  WinogradPass(const WinogradPlan& plan, Isa isa);

  // The largest of some Magnitudes, which threads raise at once.
  class Peak {
   public:
    void Raise(const Magnitudes& magnitudes);
    Magnitudes value() const;

   private:
    std::atomic<uint32_t> results_, terms_;
  };

  // Whether results of these magnitudes are within the method's bound.
  static bool IsExactEnough(double results, double terms);

  // The layout of `panels` of `rows` rows each, and its size.
  Points PointsAt(std::byte* room, int64_t panels, int64_t rows) const;
  int64_t PointBytes(int64_t panels, int64_t rows) const;

  // The outputs of a block of tiles.
  Region PixelsOf(const Region& tiles, const ImageBlock& output) const;

  // Transform some channels of a block of tiles. `room` has StagedBytes.
  void TransformInputs(const ConvolutionPass& pass, const Region& tiles, int64_t group,
                       Interval channels, std::byte* room, const Points& to) const;
  void TransformGradients(const ConvolutionPass& pass, const Region& tiles, int64_t group,
                          Interval channels, std::byte* room, const Points& to) const;
  int64_t StagedBytes(const TensorView& images) const;

  // Calls visit(image, its number in the batch, its first tile in the block) for each image of a
  // block of pixels that lies under these tiles.
  template <class Visit>
  static void ForEachImage(const ImageBlock& block, const Region& tiles, const Visit& visit) {
    for (int64_t k = 0; k < tiles[0].count * tiles[1].count; ++k) {
      const int64_t image = k / tiles[1].count, plane = k % tiles[1].count;
      PixelGrid pixels = block.Grid();
      pixels.data = block.At(image * block.strides[0] + plane * block.strides[1]);
      visit(
          TiledImage{pixels, block.sizes[2], block.sizes[3], 0, 0, tiles[2].count, tiles[3].count},
          tiles[0].first + image, k * tiles[2].count * tiles[3].count);
    }
  }

  std::byte* OwnScratch(std::byte* scratch, int part) const {
    return scratch + shared_.bytes() + part * own_.bytes();
  }

  const WinogradPlan plan_;
  const WinogradLoops& loops_;
  const Stager stager_;
  ScratchLayout shared_, own_;

 private:
  static constexpr int64_t kStagedChannels = 64;

  using TileTransform = decltype(WinogradTileLoops::transform_inputs);
  void Transform(TileTransform transform, const TensorView& view, const Region& tiles,
                 std::array<int64_t, 2> padding, int64_t overlap, int64_t group, Interval channels,
                 std::byte* room, const Points& to) const;
};

// The epilogue may be null.
std::unique_ptr<WinogradPass> PlanWinogradOutputPass(const Call& call, const ConvolutionPass& pass,
                                                     int64_t side, const ImageEpilogue* epilogue,
                                                     Isa isa, int threads);
std::unique_ptr<WinogradPass> PlanWinogradFilterPass(const ConvolutionPass& pass, Isa isa,
                                                     int threads);

// Of a pass that finds outputs.
int64_t TransformedFilterBytes(const ConvolutionPass& pass, int64_t side, Isa isa);

}  // namespace opsnn::cpu
