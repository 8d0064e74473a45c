// The chains of `opsnn bench graphs`, each as a compiled graph and as the loop of loops.h.
#include <cstring>
#include <random>
#include <span>

#include "chains/formulas.h"
#include "chains/loops.h"
#include "exported.h"
#include "graph.h"
#include "tiling/cpu_copy.h"
#include "tiling/cpu_stream.h"

namespace opsnn::bench {
namespace {

using demo::Scalar;

// A chain is traced twice. The first time, with no graph, shows which nodes give the outputs.
struct Trace {
  demo::Graph* graph = nullptr;
  std::vector<int> output_nodes;
  std::vector<demo::Value> outputs;
  int nodes = 0;
};

struct Value : demo::Value {
  Trace* trace = nullptr;
  int node = -1;
};

Value Node(const char* name, const Value& x, const auto&... others) {
  Trace& trace = *x.trace;
  const int node = trace.nodes++;
  if (trace.graph == nullptr) return {{}, &trace, node};
  const size_t k = std::ranges::find(trace.output_nodes, node) - trace.output_nodes.begin();
  const demo::Value out = k < trace.outputs.size() ? trace.outputs[k] : trace.graph->Temporary();
  trace.graph->Add(name, {x, others..., out});
  return {out, &trace, node};
}

// clang-format off
Value operator+(Value x, Value y) { return Node("Add", x, y, Scalar(1)); }
Value operator-(Value x, Value y) { return Node("Sub", x, y, Scalar(1)); }
Value operator*(Value x, Value y) { return Node("Mul", x, y); }
Value operator+(Value x, float y) { return Node("Adds", x, Scalar(y), Scalar(1)); }
Value operator*(Value x, float y) { return Node("Muls", x, Scalar(y)); }
Value AddScaled(Value x, Value y, float alpha) { return Node("Add", x, y, Scalar(alpha)); }
Value Addcmul(Value x, Value a, Value b, float value) { return Node("Addcmul", x, a, b, Scalar(value)); }
Value Addcdiv(Value x, Value a, Value b, float value) { return Node("Addcdiv", x, a, b, Scalar(value)); }
Value Gelu(Value x) { return Node("Gelu", x); }
Value Silu(Value x) { return Node("Silu", x); }
Value Hardswish(Value x) { return Node("Hardswish", x); }
Value Sigmoid(Value x) { return Node("Sigmoid", x); }
Value Tanh(Value x) { return Node("Tanh", x); }
Value Sqrt(Value x) { return Node("Sqrt", x); }
// clang-format on

Value MaskedFill(Value x, Value mask, float value) {
  if (x.trace->graph) x.trace->graph->Add("InplaceMaskedFillScalar", {x, mask, Scalar(value)});
  return x;
}

struct Chain {
  const char* name;
  int columns;
  std::span<const chains::Operand> inputs;
  std::vector<Value> (*trace)(const std::vector<Value>& inputs);
};

template <class Formula>
std::vector<Value> TraceOf(const std::vector<Value>& inputs) {
  return [&]<size_t... k>(std::index_sequence<k...>) {
    const auto outputs = Formula::Of(std::identity(), inputs[k]...);
    return std::vector(outputs.begin(), outputs.end());
  }
  (std::make_index_sequence<Formula::kInputs.size()>());
}

constexpr auto kChains = []<class... Each>(std::tuple<Each...>) {
  return std::array{Chain{Each::kName, Each::kColumns, Each::kInputs, &TraceOf<Each>}...};
}(chains::All());

class Race {
 public:
  Race(int index, int64_t elements, aclDataType dtype) : dtype_(dtype) {
    const Chain& chain = kChains.at(index);
    loop_ = ChainLoopOf(index, static_cast<DType>(dtype));
    if (loop_ == nullptr) throw std::runtime_error("expected float32, float16 or bfloat16");
    const char* isa = nullptr;
    demo::Check(opsnnGetIsa(&isa));
    if (std::strcmp(isa, kChainIsa) != 0) {
      throw std::runtime_error(std::string("the loops were compiled for ") + kChainIsa);
    }
    const int64_t rows = (elements + chain.columns - 1) / chain.columns;

    Trace trace;
    std::vector inputs(chain.inputs.size(), Value{{}, &trace});
    for (const Value& output : chain.trace(inputs)) trace.output_nodes.push_back(output.node);
    trace.graph = &graph_;
    trace.nodes = 0;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const chains::Operand input = chain.inputs[k];
      const demo::Shape shape = {input == chains::kPerColumn ? 1 : rows,
                                 input == chains::kPerRow ? 1 : chain.columns};
      inputs[k] = {Declare(OPSNN_GRAPH_INPUT, shape, input), &trace};
    }
    while (trace.outputs.size() < trace.output_nodes.size()) {
      trace.outputs.push_back(Declare(OPSNN_GRAPH_OUTPUT, {rows, chain.columns}, chains::kFull));
    }
    chain.trace(inputs);
    if (const uint64_t bytes = graph_.Compile(); bytes > 0) workspace_ = demo::Buffer(bytes);

    // The loop gets the threads, prefetching and streaming stores that the library would use.
    input_count_ = inputs.size();
    const int64_t least = kCpuMinBlocksPerThread * kCpuBlockElements;
    split_ = {rows, SplitEvenly(rows * chain.columns, least, threads_).parts};
  }

  void Run(bool as_graph, int calls) const {
    for (int call = 0; call < calls; ++call) {
      as_graph ? graph_.Run(device_, addresses_, workspace_) : RunLoop();
    }
  }

  // Both sides stay in fp32 until they store, so their bits must agree.
  void Compare() const {
    const auto results = [&](bool as_graph) {
      std::string bytes;
      const std::span outputs = std::span(tensors_).subspan(input_count_);
      for (const demo::Buffer& output : outputs) output.Clear();
      Run(as_graph, 1);
      for (const demo::Buffer& each : outputs) {
        bytes.append(static_cast<char*>(each.data()), each.bytes());
      }
      return bytes;
    };
    if (results(true) != results(false)) throw std::runtime_error("the graph and the loop differ");
  }

 private:
  demo::Value Declare(opsnnGraphRole role, const demo::Shape& shape, chains::Operand operand) {
    const aclDataType dtype = operand == chains::kMask ? ACL_BOOL : dtype_;
    const int64_t count = demo::ElementCount(shape), size = SizeOf(static_cast<DType>(dtype));
    auto* data = static_cast<char*>(tensors_.emplace_back(count * size).data());
    addresses_.push_back(data);
    total_bytes_ += count * size;
    // Magnitudes from 1/8 to 2: four exponents, and any fraction.
    const int fraction = dtype == ACL_FLOAT ? 23 : dtype == ACL_FLOAT16 ? 10 : 7;
    const uint32_t eighth = (dtype == ACL_FLOAT16 ? 12U : 124U) << fraction;
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t random = random_(), sign = operand == chains::kPositive ? 0 : random >> 30;
      const uint32_t number = sign << (8 * size - 1) | (eighth + (random & ((4U << fraction) - 1)));
      std::memcpy(data + i * size, dtype == ACL_BOOL ? &sign : &number, size);
    }
    return graph_.Declare(role, shape, dtype);
  }

  void RunLoop() const {
    const auto run = [&](int part) {
      loop_({addresses_.data(), split_.FirstOf(part), split_.FirstOf(part + 1),
             total_bytes_ >= kCpuPrefetchBytes, tensors_.back().bytes() >= kStreamingBytes});
    };
    if (split_.parts == 1) return run(0);
#pragma omp parallel for num_threads(threads_) schedule(static, 1)
    for (int part = 0; part < split_.parts; ++part) run(part);
  }

  demo::Device device_;
  demo::Graph graph_;
  int threads_ = demo::Threads();
  aclDataType dtype_;
  ChainLoop loop_;
  EvenSplit split_;
  std::minstd_rand random_;
  std::vector<demo::Buffer> tensors_;  // The inputs, then the outputs.
  std::vector<void*> addresses_;
  size_t input_count_;
  int64_t total_bytes_ = 0;
  demo::Buffer workspace_;
};

}  // namespace

extern "C" {

const char* ChainName(int chain) {
  return chain < std::ssize(kChains) ? kChains[chain].name : nullptr;
}

const char* ChainCreate(int chain, int64_t elements, aclDataType dtype, void** made) {
  return Guarded([&] { *made = new Race(chain, elements, dtype); });
}

const char* ChainRun(void* made, bool as_graph, int calls) {
  return Guarded([&] { static_cast<Race*>(made)->Run(as_graph, calls); });
}

const char* ChainCheck(void* made) {
  return Guarded([&] { static_cast<Race*>(made)->Compare(); });
}

const char* ChainDestroy(void* made) {
  return Guarded([&] { delete static_cast<Race*>(made); });
}
}

}  // namespace opsnn::bench
