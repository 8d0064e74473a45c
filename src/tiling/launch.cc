#include "tiling/launch.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/unaligned.h"
#include "tiling/profile.h"

namespace opsnn {
namespace {

// Leaves room for a kernel to multiply a field by a core's index, and to add a few such products.
constexpr int64_t kLargestField = int64_t{1} << 48;

std::string Describe(const PlanField& field) {
  return Concat(field.name, " (", field.bytes, " bytes at offset ", field.offset, ")");
}

std::string FirstDifference(const PlanLayout& host, const PlanLayout& kernel) {
  for (size_t i = 0; i < std::max(host.fields.size(), kernel.fields.size()); ++i) {
    const std::string written = i < host.fields.size() ? Describe(host.fields[i]) : "nothing";
    const std::string read = i < kernel.fields.size() ? Describe(kernel.fields[i]) : "nothing";
    if (written != read)
      return Concat("the host wrote ", written, " where the kernel reads ", read);
  }
  if (host.bytes == kernel.bytes) return "the fields agree, so the number itself was changed";
  return Concat("the host wrote ", host.bytes, " bytes and the kernel reads ", kernel.bytes);
}

}  // namespace

uint32_t PlanLayout::Magic() const {
  std::string text = Concat(bytes);
  for (const PlanField& field : fields) text += Describe(field);
  uint32_t hash = 2166136261;  // FNV-1a.
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619;
  return hash;
}

Launch::Launch(PlanLayout layout, const void* plan, int64_t cores)
    : block_dim(cores), layout_(std::move(layout)), bytes_(layout_.bytes + sizeof(uint32_t)) {
  std::memcpy(bytes_.data(), plan, layout_.bytes);
  StoreUnaligned<uint32_t>(&bytes_[layout_.bytes], layout_.Magic());
}

Launch::Launch(std::span<const PlanEntry> entries, int64_t cores) {
  PlanLayout layout;
  std::vector<int64_t> values;
  for (const auto& [name, value, knob] : entries) {
    layout.fields.push_back({name, layout.bytes, 8, knob.kind == Knob::kChoice ? 0 : 1, knob});
    layout.bytes += 8;
    values.push_back(value);
  }
  *this = Launch(std::move(layout), values.data(), cores);
}

std::vector<int64_t> Launch::Values() const {
  std::vector<int64_t> values;
  values.reserve(layout_.fields.size());
  for (const PlanField& field : layout_.fields) values.push_back(Get(field));
  return values;
}

int64_t Launch::Get(const PlanField& field) const {
  const std::byte* at = &bytes_[field.offset];
  return field.bytes == 4 ? LoadUnaligned<uint32_t>(at) : LoadUnaligned<int64_t>(at);
}

uint32_t Launch::magic() const { return LoadUnaligned<uint32_t>(&bytes_[layout_.bytes]); }

void Launch::Override(std::string_view name, int64_t value) {
  const auto checked = [&](int64_t least, int64_t most) {
    if (value < least || value > most) {
      Refuse(name, ": expected a whole number from ", least, " to ", most, ", given ", value);
    }
    return value;
  };
  std::vector<std::string_view> names;
  for (const PlanField& field : layout_.fields) {
    names.push_back(field.name);
    if (field.name != name) continue;
    std::byte* at = &bytes_[field.offset];
    if (field.knob.kind == Knob::kChoice) checked(0, field.knob.most);
    return field.bytes == 4 ? StoreUnaligned<uint32_t>(at, checked(field.least, UINT32_MAX))
                            : StoreUnaligned<int64_t>(at, checked(field.least, kLargestField));
  }
  const auto input = std::ranges::find(rule_inputs, name, &PlanEntry::name);
  if (input != rule_inputs.end()) {
    input->value = checked(1, kLargestField);
    Launch made = rule(rule_inputs);
    bytes_ = std::move(made.bytes_);
    block_dim = made.block_dim;
  } else if (name == "blockDim") {
    block_dim = checked(1, kLargestField);
  } else if (name == "tilingKey") {
    tiling_key = checked(0, kLargestField);
  } else if (name == "bufferNum" && buffer_num > 0) {
    buffer_num = checked(1, kDeepestQueue);
  } else if (name == "magic") {
    StoreUnaligned<uint32_t>(&bytes_[layout_.bytes], checked(0, UINT32_MAX));
  } else {
    for (const PlanEntry& each : rule_inputs) names.push_back(each.name);
    if (buffer_num > 0) names.emplace_back("bufferNum");
    names.insert(names.end(), {"blockDim", "tilingKey", "magic"});
    Refuse("field: expected ", Alternatives(names), ", given \"", name, "\"");
  }
}

std::string Launch::Read(const PlanLayout& layout, void* plan) const {
  if (layout.bytes != layout_.bytes || magic() != layout.Magic()) {
    return Concat("the plan does not end in the kernel's magic number, ", layout.Magic(), ": ",
                  FirstDifference(layout_, layout));
  }
  std::memcpy(plan, bytes_.data(), layout.bytes);
  return {};
}

}  // namespace opsnn
