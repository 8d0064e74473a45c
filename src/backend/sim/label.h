// What the report on a program says of a call, and its task cannot know.
#pragma once

#include <cstdint>
#include <string_view>

namespace opsnn::sim {

struct Label {
  std::string_view kernel;
  std::string_view part_of;  // The composite that it came from.
  int64_t saved_bytes = 0;   // That the nodes which were fused into it would also have moved.
};

// A second base of the tasks on sim. Whoever plans one fills it in.
struct Labelled {
  Label label;
};

}  // namespace opsnn::sim
