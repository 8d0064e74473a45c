// Calls that are written down once, and then made one by one, as a graph, or in a capture.
#pragma once

#include <algorithm>
#include <functional>
#include <random>
#include <string>
#include <variant>

#include "opsnn/graph.h"
#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {

// Some elements of a script's value.
struct View {
  int value = -1;  // Absent by default.
  Dims shape = {}, strides = {};
  int64_t offset = 0;

  View Transposed(int a = 0, int b = 1) const;
  View Sliced(int axis, int64_t start, int64_t length) const;
};

struct Number {  // An aclScalar.
  double value;
};

using Arg = std::variant<View, std::vector<View>, Number, double, int64_t, bool, Dims, aclDataType>;
using Memory = std::vector<Bytes>;  // By value.

class Script {
 public:
  explicit Script(uint32_t seed = 0) : random(seed) {}

  // Its data is drawn from -2 to 2.
  View Add(opsnnGraphRole role, const Dims& shape, aclDataType dtype = ACL_FLOAT,
           const Dims& strides = {});
  View Input(const Dims& shape) { return Add(OPSNN_GRAPH_INPUT, shape); }
  View Output(const Dims& shape) { return Add(OPSNN_GRAPH_OUTPUT, shape); }
  View Temporary(const Dims& shape) { return Add(OPSNN_GRAPH_TEMPORARY, shape); }
  void Call(const char* name, std::vector<Arg> arguments);

  // These three change `memory`, which starts as a copy of `initial`, and give the first failure.
  aclnnStatus RunEach(Memory& memory, size_t first = 0, aclrtStream stream = nullptr) const;
  aclnnStatus RunCaptured(Memory& memory) const;
  aclnnStatus RunGraph(Memory& memory) const;

  // After Compile, RunGraph may be called from any thread.
  aclnnStatus Compile();
  std::string Explain() const;
  // How many nodes of the compiled graph hold the text.
  int CountAfter(const std::string& text) const;

  // The graph must give what the calls do, and leave inputs and constants alone. A value may be off
  // by `tolerance(value)` times 1 plus its largest magnitude; by default it must have the same
  // bits.
  testing::AssertionResult Agrees(const std::function<double(int)>& tolerance = nullptr);

  Values Read(const Memory& memory, int value) const;

  struct Value {
    opsnnGraphRole role;
    aclDataType dtype;
    View whole;
  };
  struct Node {
    const char* name;
    std::vector<Arg> arguments;
  };

  std::mt19937 random;
  std::vector<Value> values;
  std::vector<Node> nodes;
  Memory initial;
  std::shared_ptr<opsnnGraph> graph;
  uint64_t workspace_size = 0;
};

}  // namespace opsnn::test
