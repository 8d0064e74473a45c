// The native workload of `opsnn bench busy`: a chain of operators that each take microseconds.
#include "aclnnop/aclnn_softmax.h"
#include "aclnnop/aclnn_tanh.h"
#include "exported.h"
#include "graph.h"

using namespace opsnn::demo;
using opsnn::bench::Guarded;

class SmallChain {
 public:
  SmallChain() {
    std::vector<float> values(ElementCount(shape_));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 37) / 8;
    input_.memory.Upload(values.data());
    Value x = graph_.Declare(OPSNN_GRAPH_INPUT, shape_);
    for (int link = 1; link < kLinks; ++link) {
      x = graph_.Result("Tanh", {graph_.Result("Softmax", {x, 1})});
    }
    graph_.Add("Tanh",
               {graph_.Result("Softmax", {x, 1}), graph_.Declare(OPSNN_GRAPH_OUTPUT, shape_)});
    workspace_ = Buffer(graph_.Compile() + kSpareBytes);
  }

  void Run(bool as_graph) const {
    if (as_graph) {
      graph_.Run(device_, {input_.memory.data(), output_.memory.data()}, workspace_);
      return;
    }
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    for (int link = 1; link <= kLinks; ++link) {
      const Tensor& x = link == 1 ? input_ : output_;
      Check(aclnnSoftmaxGetWorkspaceSize(x.get(), 1, between_.get(), &bytes, &executor));
      Check(aclnnSoftmax(workspace_.data(), workspace_.bytes(), executor, device_.stream()));
      Check(aclnnTanhGetWorkspaceSize(between_.get(), output_.get(), &bytes, &executor));
      Check(aclnnTanh(workspace_.data(), workspace_.bytes(), executor, device_.stream()));
    }
    device_.Synchronize();
  }

  void Compare() const {
    const auto result = [&](bool as_graph) {
      output_.memory.Clear();
      Run(as_graph);
      return output_.memory.Download(0, ElementCount(shape_));
    };
    if (result(true) != result(false)) throw std::runtime_error("the graph and the calls differ");
  }

 private:
  static constexpr int kLinks = 32;
  static constexpr size_t kSpareBytes = 16 << 20;  // For the single calls.

  struct Tensor {
    explicit Tensor(const Shape& shape)
        : memory(ElementCount(shape) * sizeof(float)),
          descriptor(Describe(shape, ACL_FLOAT, memory.data()), aclDestroyTensor) {}
    aclTensor* get() const { return descriptor.get(); }

    Buffer memory;
    std::shared_ptr<aclTensor> descriptor;
  };

  Device device_;
  Shape shape_ = {int64_t{64} * Threads(), 512};
  Tensor input_{shape_}, between_{shape_}, output_{shape_};
  Graph graph_;
  Buffer workspace_;
};

extern "C" {

const char* SmallChainCreate(SmallChain** made) {
  return Guarded([&] { *made = new SmallChain; });
}

const char* SmallChainRun(const SmallChain* chain, bool as_graph) {
  return Guarded([&] { chain->Run(as_graph); });
}

const char* SmallChainCheck(const SmallChain* chain) {
  return Guarded([&] { chain->Compare(); });
}

const char* SmallChainDestroy(SmallChain* chain) {
  return Guarded([&] { delete chain; });
}
}
