// What the arguments of the inference attention operators mean. The operators differ only in which
// of them they have, and in their order, so the rules find each by its name.
#pragma once

#include "engine/arguments.h"
#include "engine/cached_attention.h"

namespace opsnn::ops::caches {

// Each is the axes of the inputs, and after an underscore those of the output, if they differ.
inline constexpr std::string_view kInferenceLayouts =
    "BSH,BSND,BNSD,BNSD_BSND,TND,NSD,NTD,NTD_TND,TND_NTD,BSH_BNSD,BSND_BNSD,BSH_NBSD,BSND_NBSD,"
    "BNSD_NBSD";

// The numbers of an operator's parameters, or -1 for those that it lacks.
struct InferencePlaces {
  constexpr explicit InferencePlaces(std::span<const Param> all) : params(all) {}

  constexpr int Find(std::string_view name) const {
    for (size_t p = 0; p < params.size(); ++p) {
      if (params[p].name == name) return static_cast<int>(p);
    }
    return -1;
  }

  std::span<const Param> params;
  int q = Find("q"), k = Find("k"), v = Find("v"), bias = Find("bias"), mask = Find("mask"),
      q_lens = Find("qLens"), kv_lens = Find("kvLens"), table = Find("blockTable"),
      joint_scale = Find("antiScale"), joint_offset = Find("antiOffset"),
      k_scale = Find("kAntiScale"), k_offset = Find("kAntiOffset"), v_scale = Find("vAntiScale"),
      v_offset = Find("vAntiOffset"), k_prefix = Find("kPrefix"), v_prefix = Find("vPrefix"),
      prefix_len = Find("prefixLen"), q_rope = Find("qRope"), k_rope = Find("kRope"),
      sinks = Find("sinks"), heads = Find("heads"), kv_heads = Find("kvHeads"),
      scale = Find("scale"), before = Find("preTokens"), after = Find("nextTokens"),
      layout = Find("layout"), sparse_mode = Find("sparseMode"), block_size = Find("blockSize"),
      joint_mode = Find("antiMode"), k_mode = Find("kAntiMode"), v_mode = Find("vAntiMode"),
      out = Find("out"), lse = Find("lse");
};

// Checks the inputs, and gives the shapes of the outputs.
void InferInference(const Call& call, const InferencePlaces& places, Shape& out, Shape& lse);
CachedAttentionProblem LowerInference(const Call& call, const InferencePlaces& places);

}  // namespace opsnn::ops::caches
