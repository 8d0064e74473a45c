// Three rules for sharing a streaming call among AI Cores. Each is a pure function to a plan, whose
// fields have the names that operator authors know, and the kernel's reading of that plan.
#pragma once

#include <cstdint>

#include "core/shape.h"
#include "tiling/launch.h"
#include "tiling/profile.h"

namespace opsnn {

struct TilingProblem {
  int64_t elements;
  int64_t block_elements;  // How many fill a block.
  int64_t ub_per_element;  // Bytes of unified buffer that each element of a tile costs.
  bool whole_blocks;       // Whether the general rule rounds a core's share up to them.
};

// One core's work: `tiles` tiles from `start`, of `tile` elements but for the last.
struct CoreShare {
  int64_t start;
  int64_t tiles;
  int64_t tile;
  int64_t last_tile;
};

// Whole blocks are dealt out evenly, and the first tailBlockNum cores get one more.
struct BigSmallPlan {
  int64_t smallCoreDataNum;
  int64_t bigCoreDataNum;
  int64_t tileDataNum;
  int64_t tailBlockNum;
  int64_t smallCoreTileNum;
  int64_t bigCoreTileNum;
  int64_t smallCoreTailDataNum;
  int64_t bigCoreTailDataNum;

  static PlanLayout Layout();
  static Launch Make(const TilingProblem& problem, const HardwareProfile& profile);
  CoreShare ShareOf(int64_t core, const TilingProblem& problem) const;
};

// Every core gets the same whole number of blocks, until the data runs out.
struct BlockFactorPlan {
  int64_t totalElements;
  int64_t blockFactor;
  int64_t ubFactor;

  static PlanLayout Layout();
  static Launch Make(const TilingProblem& problem, const HardwareProfile& profile);
  CoreShare ShareOf(int64_t core, const TilingProblem& problem) const;
};

// Every core gets the same number of elements, and tiles leave some headroom.
struct GeneralPlan {
  int64_t totalLength;
  int64_t coreNum;
  int64_t tileSize;
  int64_t loopNum;

  static PlanLayout Layout();
  static Launch Make(const TilingProblem& problem, const HardwareProfile& profile);
  CoreShare ShareOf(int64_t core, const TilingProblem& problem) const;
};

}  // namespace opsnn
