#include "api/acl/legacy_lstm.h"

#include <algorithm>
#include <array>

#include "api/acl/runtime.h"
#include "api/aclnn/entry.h"
#include "registry/operators.h"

namespace opsnn {
namespace {

// Each value that torch_npu sets for a plain LSTM. Any other asks for something else.
void CheckLstmAttributes(const LegacyAttributes& attributes) {
  static const std::multimap<std::string_view, LegacyAttributes::Value> plain = {
      {"activation", "tanh"},
      {"cell_clip", -1.0},
      {"cell_depth", 0.0},
      {"cell_depth", 1.0},
      {"cell_type", "LSTM"},
      {"cell_type", 1.0},  // The client's string, turned into a flag.
      {"direction", "UNIDIRECTIONAL"},
      {"forget_bias", 0.0},
      {"gate_order", "ifco"},
      {"gate_order", "ifjo"},
      {"is_training", 0.0},
      {"is_training", 1.0},
      {"keep_prob", -1.0},
      {"keep_prob", 1.0},
      {"merge_mode", "concat"},
      {"num_proj", 0.0},
      {"recurrent_activation", "sigmoid"},
      {"stateful", 0.0},
      {"time_major", 1.0},
      {"use_peephole", 0.0}};
  for (const auto& given : attributes.values) {
    const auto known = plain.equal_range(given.first);
    if (std::none_of(known.first, known.second,
                     [&](const auto& row) { return row.second == given.second; })) {
      Refuse(given.first, ": expected its value for a plain LSTM, given another");
    }
  }
}

class LegacyLstm {
 public:
  // `sequence` is any of the [T, B, H] tensors.
  LegacyLstm(const LegacyTensor& x, const LegacyTensor& sequence, aclrtStream stream)
      : dtype_(x.shape.dtype), stream_(stream) {
    const TensorView input = Described(x), steps = Described(sequence);
    if (input.rank < 2 || steps.rank != 3) {
      Refuse("x and y: expected shapes [T, B, I] and [T, B, H], given ", x.shape.dims, " and ",
             sequence.shape.dims);
    }
    times_ = steps.dims[0];
    rows_ = steps.dims[1];
    units_ = steps.dims[2];
    features_ = input.dims[input.rank - 1];
  }

  // `rest` is the bias, the lengths, h and c. `out` is y, h, c, the four gates and tanh(c).
  void Forward(const LegacyTensor& x, std::span<const LegacyTensor> weights,
               std::span<const LegacyTensor> rest, std::span<const LegacyTensor> out) {
    if (IsGiven(rest[1])) RefusePacked();
    std::vector<const aclTensor*> params = Weights(weights);
    if (IsGiven(rest[0])) params.insert(params.end(), {Bias(rest[0]), ZeroBias()});
    Run("LSTM", Input(x), List(params), List({State(rest[2]), State(rest[3])}), kNoTensor,
        IsGiven(rest[0]), int64_t{1}, 0.0, true, false, false, Sequence(out[0]),
        Scratch({1, rows_, units_}), Scratch({1, rows_, units_}), Saved(out[3]), Saved(out[4]),
        Saved(out[5]), Saved(out[6]), Saved(out[1]), Saved(out[2]), Saved(out[7]));
  }

  // `rest` is the first h and c, each step's h and c, dy, the gradients of the last h and c, the
  // four gates, tanh(c) and the lengths. `out` is the gradients of the bias, x, h and c.
  void Backward(const LegacyTensor& x, std::span<const LegacyTensor> weights,
                std::span<const LegacyTensor> rest, std::span<const LegacyTensor> dweights,
                std::span<const LegacyTensor> out) {
    if (rest[12].shape.dims.size() > 1) RefusePacked();
    std::vector<const aclTensor*> params = Weights(weights), dparams = Weights(dweights);
    // With the gates saved, no gradient depends on the biases.
    params.insert(params.end(), {ZeroBias(), ZeroBias()});
    dparams.insert(dparams.end(), {Bias(out[0]), Scratch({4 * units_})});
    Run("LstmBackward", Input(x), List({State(rest[0]), State(rest[1])}), List(params),
        Sequence(rest[4]), State(rest[5]), State(rest[6]), Saved(rest[7]), Saved(rest[8]),
        Saved(rest[9]), Saved(rest[10]), Saved(rest[2]), Saved(rest[3]), Saved(rest[11]), kNoTensor,
        true, int64_t{1}, 0.0, true, false, false, static_cast<const aclBoolArray*>(nullptr),
        Input(out[1]), State(out[2]), State(out[3]), List(dparams));
  }

 private:
  using Dims = std::vector<int64_t>;
  static constexpr const aclTensor* kNoTensor = nullptr;

  static bool IsGiven(const LegacyTensor& tensor) { return tensor.shape.dtype != ACL_DT_UNDEFINED; }

  [[noreturn]] static void RefusePacked() {
    Refuse(
        "seq_length: expected none, given one. A packed sequence needs an LSTM of one layer and "
        "one direction, with biases");
  }

  // A tensor may lack leading axes of size 1.
  static void ExpectDims(const LegacyTensor& tensor, const Dims& dims, std::string_view name) {
    Described(tensor);
    Dims given = tensor.shape.dims;
    if (given.size() < dims.size()) given.insert(given.begin(), dims.size() - given.size(), 1);
    if (given != dims) Refuse(name, ": expected shape ", dims, ", given ", tensor.shape.dims);
  }

  const aclTensor* Create(aclDataType dtype, void* data, const Dims& dims,
                          const int64_t* strides = nullptr, int64_t offset = 0) {
    return kept_.Keep(aclCreateTensor(dims.data(), dims.size(), dtype, strides, offset,
                                      ACL_FORMAT_ND, nullptr, 0, data),
                      &aclDestroyTensor);
  }

  const aclTensor* Dense(const LegacyTensor& tensor, const Dims& dims, std::string_view name) {
    ExpectDims(tensor, dims, name);
    return Create(tensor.shape.dtype, tensor.buffer.data, dims);
  }

  const aclTensor* Input(const LegacyTensor& x) {
    return Dense(x, {times_, rows_, features_}, "x");
  }
  const aclTensor* Sequence(const LegacyTensor& y) {
    return Dense(y, {times_, rows_, units_}, "sequence");
  }
  const aclTensor* State(const LegacyTensor& h) { return Dense(h, {1, rows_, units_}, "state"); }
  const aclTensor* Bias(const LegacyTensor& b) { return Dense(b, {4 * units_}, "bias"); }

  // The client's weights are the transposes of ours.
  std::vector<const aclTensor*> Weights(std::span<const LegacyTensor> weights) {
    const LegacyTensor &of_x = weights.front(), &of_h = weights.back();
    const int64_t gates = 4 * units_, strides[] = {1, gates};
    const int64_t rows_before_h = weights.size() == 1 ? features_ : 0;
    if (weights.size() > 1) ExpectDims(of_x, {features_, gates}, "weight");
    ExpectDims(of_h, {rows_before_h + units_, gates}, "weight");
    return {Create(of_x.shape.dtype, of_x.buffer.data, {gates, features_}, strides),
            Create(of_h.shape.dtype, of_h.buffer.data, {gates, units_}, strides,
                   rows_before_h * gates)};
  }

  const aclTensor* Scratch(const Dims& dims) {
    const TensorView view = DenseView(static_cast<DType>(dtype_), dims);
    const size_t bytes = std::max<int64_t>(view.size, 1) * SizeOf(view.dtype);
    scratch_.push_back(FindLiveStream(stream_)->device.Allocate(bytes, false));
    return Create(dtype_, scratch_.back().get(), dims);
  }

  // The client has added the two biases.
  const aclTensor* ZeroBias() {
    const aclTensor* const bias = Scratch({4 * units_});
    Run("InplaceZero", bias);
    return bias;
  }

  const aclTensorList* List(const std::vector<const aclTensor*>& members) {
    const aclTensorList* const list = aclCreateTensorList(members.data(), members.size());
    if (list == nullptr) PassOnRecentFailure();
    for (const aclTensor* member : members) kept_.GiveUp(member);
    return kept_.Keep(list, &aclDestroyTensorList);
  }
  const aclTensorList* Saved(const LegacyTensor& sequence) { return List({Sequence(sequence)}); }

  void Run(std::string_view name, auto... arguments) {
    RunAndWait(FindOperator(name), std::array{ToArgument(arguments)...}, stream_);
  }

  aclDataType dtype_;
  aclrtStream stream_;
  int64_t times_ = 0, rows_ = 0, units_ = 0, features_ = 0;
  std::vector<std::shared_ptr<std::byte>> scratch_;
  KeptDescriptors kept_;
};

}  // namespace

void RunLegacyLstm(const LegacyLstmType& type, std::span<const LegacyTensor> inputs,
                   std::span<const LegacyTensor> outputs, const LegacyAttributes& attributes,
                   aclrtStream stream) {
  const size_t count = type.joins_weights ? 1 : 2;
  const std::span<const LegacyTensor> weights = inputs.subspan(1, count);
  CheckLstmAttributes(attributes);
  if (type.is_gradient) {
    // Both forms have y as their fourth input.
    LegacyLstm(inputs[0], inputs[3], stream)
        .Backward(inputs[0], weights, inputs.subspan(4), outputs.first(count),
                  outputs.subspan(count));
  } else {
    LegacyLstm(inputs[0], outputs[0], stream)
        .Forward(inputs[0], weights, inputs.subspan(1 + count), outputs);
  }
}

}  // namespace opsnn
