// Several products as one call, which takes one parallel region.
#pragma once

#include "backend/cpu/products/team.h"
#include "engine/fused.h"

namespace opsnn::cpu {

inline constexpr std::string_view kMergedEngine = "merged_products";

struct MergedMember {
  FusedCall product;
  bool follows;  // As in ProductTeam::Add.
};

// Whether the call is a product whose kernel can be a member.
bool CanMerge(const Call& call, const Settings& settings);
// The plan of such a call.
std::shared_ptr<TeamProduct> PlanMember(const Call& call, const Settings& settings);
std::shared_ptr<TeamProduct> PlanIntegerMember(const Call& call, const Settings& settings);

// Apart from following, no member may write memory that it reads, or that another one touches.
// Each gives the bits that it would alone.
FusedCall Merge(std::vector<MergedMember> members);

}  // namespace opsnn::cpu
