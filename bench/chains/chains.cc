// Fused chains of pointwise operators, as compiled graphs and as the loops of loops.h. The command
// loads this module, and does the timing.
#include <cstring>
#include <functional>
#include <random>
#include <span>
#include <stdexcept>

#include "chains/formulas.h"
#include "chains/loops.h"
#include "opsnn/graph.h"
#include "tiling/cpu_copy.h"
#include "tiling/cpu_stream.h"
#include "workload/client.h"

namespace opsnn::bench {
namespace {

// A value of a graph. A chain is traced twice: the first time shows which nodes give the outputs.
struct Trace {
  opsnnGraph* graph = nullptr;
  std::vector<int> output_nodes;
  std::vector<aclTensor*> outputs;
  int nodes = 0;
};

struct Value {
  Trace* trace;
  aclTensor* tensor;
  int node = -1;
};

struct Argument : opsnnArgument {
  Argument(const Value& x) : opsnnArgument{OPSNN_TENSOR, {.tensor = x.tensor}} {}
  Argument(float x)
      : opsnnArgument{OPSNN_SCALAR, {.scalar = aclCreateScalar(&x, ACL_FLOAT)}},
        owner(value.scalar, aclDestroyScalar) {}
  std::shared_ptr<const aclScalar> owner;
};

void AddNode(Trace& trace, const char* name, const std::vector<opsnnArgument>& arguments) {
  if (trace.graph) Check(opsnnGraphAddNode(trace.graph, name, arguments.data(), arguments.size()));
}

Value Node(const char* name, const Value& x, const auto&... others) {
  Trace& trace = *x.trace;
  Value out{&trace, nullptr, trace.nodes++};
  if (trace.graph == nullptr) return out;
  const auto place = std::ranges::find(trace.output_nodes, out.node);
  if (place != trace.output_nodes.end()) {
    out.tensor = trace.outputs[place - trace.output_nodes.begin()];
  } else {
    Check(opsnnGraphAddValue(trace.graph, OPSNN_GRAPH_TEMPORARY, nullptr, &out.tensor));
  }
  AddNode(trace, name, {Argument(x), Argument(others)..., Argument(out)});
  return out;
}

// clang-format off
Value operator+(Value x, Value y) { return Node("Add", x, y, 1.0F); }
Value operator-(Value x, Value y) { return Node("Sub", x, y, 1.0F); }
Value operator*(Value x, Value y) { return Node("Mul", x, y); }
Value operator+(Value x, float y) { return Node("Adds", x, y, 1.0F); }
Value operator*(Value x, float y) { return Node("Muls", x, y); }
Value AddScaled(Value x, Value y, float alpha) { return Node("Add", x, y, alpha); }
Value Addcmul(Value x, Value a, Value b, float value) { return Node("Addcmul", x, a, b, value); }
Value Addcdiv(Value x, Value a, Value b, float value) { return Node("Addcdiv", x, a, b, value); }
Value Gelu(Value x) { return Node("Gelu", x); }
Value Silu(Value x) { return Node("Silu", x); }
Value Hardswish(Value x) { return Node("Hardswish", x); }
Value Sigmoid(Value x) { return Node("Sigmoid", x); }
Value Tanh(Value x) { return Node("Tanh", x); }
Value Sqrt(Value x) { return Node("Sqrt", x); }
// clang-format on

Value MaskedFill(Value x, Value mask, float value) {
  AddNode(*x.trace, "InplaceMaskedFillScalar", {Argument(x), Argument(mask), Argument(value)});
  return x;
}

struct Chain {
  const char* name;
  int columns;
  std::vector<chains::Operand> inputs;
  std::vector<Value> (*trace)(const Value* inputs);
};

template <class Formula>
std::vector<Value> TraceOf(const Value* inputs) {
  std::array<Value, Formula::kInputs.size()> given;
  std::copy_n(inputs, given.size(), given.begin());
  const auto outputs =
      std::apply([](auto... x) { return Formula::Of(std::identity(), x...); }, given);
  return {outputs.begin(), outputs.end()};
}

const auto kChains = std::apply(
    []<class... Each>(Each...) {
      return std::vector<Chain>{{Each::kName,
                                 Each::kColumns,
                                 {Each::kInputs.begin(), Each::kInputs.end()},
                                 &TraceOf<Each>}...};
    },
    chains::All());

class Race {
 public:
  Race(int index, int64_t elements, aclDataType dtype)
      : loop_(ChainLoopOf(index, static_cast<DType>(dtype))), dtype_(dtype) {
    const Chain& chain = kChains.at(index);
    if (loop_ == nullptr) throw std::runtime_error("expected float32, float16 or bfloat16");
    if (!runtime_.Describe().starts_with(kChainIsa)) {
      throw std::runtime_error(std::string("the loops were compiled for ") + kChainIsa);
    }
    rows_ = std::max<int64_t>(elements / chain.columns, 1);
    elements = rows_ * chain.columns;
    output_bytes_ = elements * SizeOf(static_cast<DType>(dtype));

    Trace trace;
    for (const Value& output :
         chain.trace(std::vector(chain.inputs.size(), Value{&trace}).data())) {
      trace.output_nodes.push_back(output.node);
    }
    trace.nodes = 0;
    Check(opsnnGraphCreate(&trace.graph));
    graph_.reset(trace.graph, opsnnGraphDestroy);
    std::vector<Value> inputs;
    for (const chains::Operand input : chain.inputs) {
      const Shape shape = {input == chains::kPerColumn ? 1 : rows_,
                           input == chains::kPerRow ? 1 : chain.columns};
      inputs.push_back({&trace, AddTensor(OPSNN_GRAPH_INPUT, shape, input)});
    }
    for (size_t k = 0; k < trace.output_nodes.size(); ++k) {
      trace.outputs.push_back(AddTensor(OPSNN_GRAPH_OUTPUT, {rows_, chain.columns}));
    }
    chain.trace(inputs.data());
    Check(opsnnGraphCompile(graph_.get(), &workspace_bytes_));
    if (workspace_bytes_ > 0) workspace_ = Allocate(workspace_bytes_);
    Check(aclrtCreateStream(&stream_));

    // The loop gets the threads, prefetching and streaming stores that the library would use.
    input_count_ = inputs.size();
    split_ = {rows_,
              SplitEvenly(elements, kCpuMinBlocksPerThread * kCpuBlockElements, runtime_.threads())
                  .parts};
  }
  Race(const Race&) = delete;
  Race& operator=(const Race&) = delete;
  ~Race() { aclrtDestroyStream(stream_); }

  void Run(bool as_graph, int calls) const {
    for (int call = 0; call < calls; ++call) as_graph ? RunGraph() : RunLoop();
    Check(aclrtSynchronizeStream(stream_));
  }

  // Both sides stay in fp32 until they store, so their bits must agree.
  void Compare() const {
    std::string results[2];
    for (const bool as_graph : {false, true}) {
      const std::span outputs = std::span(tensors_).subspan(input_count_);
      for (void* output : outputs) std::memset(output, as_graph ? 1 : 2, output_bytes_);
      Run(as_graph, 1);
      for (void* output : outputs) {
        results[as_graph ? 1 : 0].append(static_cast<char*>(output), output_bytes_);
      }
    }
    if (results[0] != results[1]) throw std::runtime_error("the graph and the loop disagree");
  }

 private:
  aclTensor* AddTensor(opsnnGraphRole role, const Shape& shape,
                       chains::Operand operand = chains::kFull) {
    const aclDataType dtype = operand == chains::kMask ? ACL_BOOL : dtype_;
    const int64_t count = ElementCount(shape), size = SizeOf(static_cast<DType>(dtype));
    auto* data = static_cast<char*>(memory_.emplace_back(Allocate(count * size)).get());
    tensors_.push_back(data);
    total_bytes_ += count * size;
    // Magnitudes from 1/8 to 2: four exponents, and any fraction.
    const int fraction = dtype == ACL_FLOAT ? 23 : dtype == ACL_FLOAT16 ? 10 : 7;
    const uint32_t eighth = (dtype == ACL_FLOAT16 ? 12U : 124U) << fraction;
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t random = random_(), sign = operand == chains::kPositive ? 0 : random >> 30;
      const uint32_t bits =
          dtype == ACL_BOOL ? sign : sign << (8 * size - 1) | (eighth + random % (4U << fraction));
      std::memcpy(data + i * size, &bits, size);
    }
    aclTensor* value = nullptr;
    Check(opsnnGraphAddValue(graph_.get(), role, TensorList({shape}, dtype, {data})[0], &value));
    return value;
  }

  void RunGraph() const {
    Check(opsnnGraphRun(graph_.get(), tensors_.data(), tensors_.size(), workspace_.get(),
                        workspace_bytes_, stream_));
  }

  void RunLoop() const {
    const auto run = [&](int part) {
      loop_({tensors_.data(), split_.FirstOf(part), split_.FirstOf(part + 1),
             total_bytes_ >= kCpuPrefetchBytes, output_bytes_ >= kStreamingBytes});
    };
    if (split_.parts == 1) return run(0);
#pragma omp parallel for num_threads(threads_) schedule(static, 1)
    for (int part = 0; part < split_.parts; ++part) run(part);
  }

  Runtime runtime_;
  int threads_ = runtime_.threads();
  ChainLoop loop_;
  aclDataType dtype_;
  int64_t rows_, output_bytes_, total_bytes_ = 0;
  size_t input_count_;
  EvenSplit split_;
  std::minstd_rand random_;
  std::vector<Owned<void>> memory_;
  std::vector<void*> tensors_;
  std::shared_ptr<opsnnGraph> graph_;
  Owned<void> workspace_;
  uint64_t workspace_bytes_ = 0;
  aclrtStream stream_ = nullptr;
};

// Null, or what went wrong.
const char* Attempt(const auto& work) {
  static thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

extern "C" {

const char* ChainName(int chain) {
  return chain < std::ssize(kChains) ? kChains[chain].name : nullptr;
}

const char* ChainCreate(int chain, int64_t elements, aclDataType dtype, void** made) {
  return Attempt([&] { *made = new Race(chain, elements, dtype); });
}

const char* ChainRun(void* made, bool as_graph, int calls) {
  return Attempt([&] { static_cast<Race*>(made)->Run(as_graph, calls); });
}

const char* ChainCheck(void* made) {
  return Attempt([&] { static_cast<Race*>(made)->Compare(); });
}

const char* ChainDestroy(void* made) {
  return Attempt([&] { delete static_cast<Race*>(made); });
}
}

}  // namespace opsnn::bench
