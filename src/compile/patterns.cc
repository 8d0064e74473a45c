// Finds computations that have been spelt out, and for which one operator has a faster kernel. A
// pattern's last node becomes that operator, and DropDead then takes the others.
#include "compile/passes.h"
#include "engine/checks.h"
#include "graph/value.h"
#include "registry/operators.h"

namespace opsnn {
namespace {

double NumberOf(const Call& call, std::string_view name) {
  return call.arguments[IndexOf(call.op->params, name)].number;
}

bool IsLastAxis(double axis, const TensorView& view) { return axis == -1 || axis == view.rank - 1; }

bool IsProduct(const Call* call) {
  return call != nullptr && call->op->name == "Matmul" && call->tensors[0].rank == 4 &&
         call->tensors[1].rank == 4 && call->tensors[0].dims[0] == call->tensors[1].dims[0] &&
         call->tensors[0].dims[1] == call->tensors[1].dims[1];
}

class Matcher {
 public:
  Matcher(Graph& graph, const Target& target)
      : graph_(graph), target_(target), uses_(CountUses(graph)) {}

  void Run() {
    last_write_.assign(graph_.buffers.size(), -1);
    for (int n = 0; n < std::ssize(graph_.nodes); ++n) {
      Call& call = graph_.nodes[n].call;
      first_ = n;
      std::optional<Call> match;
      if (call.op->name == "Mul") {
        for (int k = 0; k < 2 && !match; ++k) match = RmsNorm(call, k);
      } else if (IsProduct(&call)) {
        match = Attention(call);
      }
      const bool matched = match && IsSafe(*match) && target_.Adopts(*match, parts_);
      ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool writes) {
        if (writes) last_write_[graph_.IndexOf(view)] = n;
      });
      if (matched) call = std::move(*match);
    }
  }

 private:
  // The call of that name whose whole result `view` is, or is a broadcast of, if nothing else reads
  // it. A result of 16 bits would have been rounded, which a fused kernel may omit.
  const Call* Producer(const TensorView& view, std::string_view name) {
    if (view.size == 0 || view.base == nullptr) return nullptr;
    const auto buffer = static_cast<size_t>(graph_.IndexOf(view));
    if (buffer >= uses_.size() || !IsSingleValue(graph_, uses_, view)) return nullptr;
    const Call& call = graph_.nodes[uses_[buffer].last_writer].call;
    if (uses_[buffer].reads != 1 || call.op->name != name || !IsFloat(view.dtype)) return nullptr;
    const TensorView& result = call.tensors.back();
    if (!BroadcastsTo(result.shape(), view.shape())) return nullptr;
    if (!SameView(Expanded(result, view.shape()), view)) return nullptr;
    for (const TensorView& each : call.tensors) {
      if (!IsFloat(each.dtype) || each.dtype == kFloat64) return nullptr;
    }
    first_ = std::min(first_, uses_[buffer].last_writer);
    if (std::ranges::find(parts_, &call) == parts_.end()) parts_.push_back(&call);
    return &call;
  }

  // gamma * (x * rsqrt(mean(x^2, last axis) + eps)), with gamma as factor number `k`.
  std::optional<Call> RmsNorm(const Call& last, int k) {
    parts_ = {&last};
    const TensorView &gamma = last.tensors[k], &out = last.tensors[2];
    const Call* scaled = Producer(last.tensors[1 - k], "Mul");
    if (scaled == nullptr || out.rank == 0) return std::nullopt;
    for (int axis = 0; axis < out.rank - 1; ++axis) {
      if (StepOf(gamma, axis) != 0) return std::nullopt;
    }
    const int j = Producer(scaled->tensors[0], "Rsqrt") != nullptr ? 0 : 1;
    const TensorView& x = scaled->tensors[1 - j];
    const Call* root = Producer(scaled->tensors[j], "Rsqrt");
    const Call* sum = root != nullptr ? Producer(root->tensors[0], "Adds") : nullptr;
    const Call* mean = sum != nullptr ? Producer(sum->tensors[0], "Mean") : nullptr;
    if (mean == nullptr || !SameShape(x, out) || !SameShape(mean->tensors[0], x) ||
        mean->integers.size() != 1 || !IsLastAxis(static_cast<double>(mean->integers[0]), x) ||
        NumberOf(*mean, "keepDim") == 0 || mean->is_on(IndexOf(mean->op->params, "dtype"))) {
      return std::nullopt;
    }
    const Call* square = Producer(mean->tensors[0], "PowTensorScalar");
    if (square != nullptr && square->arguments[1].number != 2) return std::nullopt;
    if (square == nullptr) square = Producer(mean->tensors[0], "Mul");
    if (square == nullptr || !SameView(square->tensors[0], x) ||
        !SameView(square->tensors[square->tensors.size() - 2], x)) {
      return std::nullopt;
    }
    const int axis = out.rank - 1;
    return Checked("RmsNorm",
                   {{"x", At(x)},
                    {"gamma", At(Restrided(gamma, {out.dims[axis]}, {gamma.strides[axis]}))},
                    {"eps", NumberOf(*sum, "y") * NumberOf(*sum, "alpha")},
                    {"out", At(out)},
                    {"rstd", At(graph_.AddTemporary(kFloat32, mean->tensors[1].shape()))}});
  }

  // softmax(q @ keys * scale + bias, last axis) @ v, with or without the scale and the bias.
  std::optional<Call> Attention(const Call& last) {
    parts_ = {&last};
    const Call* softmax = Producer(last.tensors[0], "Softmax");
    if (softmax == nullptr || !IsLastAxis(NumberOf(*softmax, "dim"), softmax->tensors[0])) {
      return std::nullopt;
    }
    const TensorView* scores = softmax->tensors.data();
    Value bias{};
    double scale = 1;
    if (const Call* add = Producer(*scores, "Add"); add && NumberOf(*add, "alpha") == 1) {
      scores = add->tensors.data();
      bias = At(add->tensors[1]);
    }
    if (const Call* times = Producer(*scores, "Muls")) {
      scores = times->tensors.data();
      scale = NumberOf(*times, "y");
    } else if (const Call* over = Producer(*scores, "Divs")) {
      scores = over->tensors.data();
      scale = 1 / NumberOf(*over, "y");
    }
    const Call* product = Producer(*scores, "Matmul");
    if (!IsProduct(product) || !SameShape(product->tensors[2], last.tensors[0]))
      return std::nullopt;
    constexpr int kHeadsFirst = 2;  // The layout "BNSD".
    return Checked("FusedInferAttentionScoreV2", {{"q", At(product->tensors[0])},
                                                  {"k", At(Transposed(product->tensors[1], 2, 3))},
                                                  {"v", At(last.tensors[1])},
                                                  {"bias", bias},
                                                  {"heads", product->tensors[0].dims[1]},
                                                  {"scale", scale},
                                                  {"layout", kHeadsFirst},
                                                  {"out", At(last.tensors[2])}});
  }

  Value At(const TensorView& view) const { return {view, &graph_}; }

  // Empty if the operator would refuse the call, as it may for a dtype, a size or a number.
  static std::optional<Call> Checked(
      std::string_view name, std::initializer_list<std::pair<std::string_view, Operand>> named) {
    const Operator& op = FindOperator(name);
    const Operand* operands[kMaxParams] = {};
    for (const auto& [param, operand] : named) operands[IndexOf(op.params, param)] = &operand;
    Call call = BindOperands(op, operands);
    try {
      CheckArguments(call);
    } catch (const Error&) {
      return std::nullopt;
    }
    return call;
  }

  // The match reads its inputs later than the nodes did, and while it writes. It may compute in
  // fp32.
  bool IsSafe(const Call& match) const {
    const int out = graph_.IndexOf(match.tensor(std::countr_zero(match.written), 0));
    bool safe = true;
    ForEachTensor(match, [&](const TensorView& view, bool reads, bool /*writes*/) {
      const int buffer = graph_.IndexOf(view);
      safe &= view.dtype != kFloat64;
      if (!reads) return;
      safe &= buffer != out && (last_write_[buffer] < first_ || IsSingleValue(graph_, uses_, view));
    });
    return safe;
  }

  Graph& graph_;
  const Target& target_;
  const std::vector<Uses> uses_;
  std::vector<int> last_write_;     // By buffer, among the nodes so far.
  int first_ = 0;                   // The earliest node that the pattern in hand has reached.
  std::vector<const Call*> parts_;  // All that it has.
};

}  // namespace

void MatchPatterns(Graph& graph, const Target& target) { Matcher(graph, target).Run(); }

}  // namespace opsnn
