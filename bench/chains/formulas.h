// Chains of pointwise operators, each written once over a value type V. That is a vector in the
// compiled loops, and a value of a graph in the library's turn: there each operation adds a node.
// An output that is used again goes through `stored`, which rounds it to its dtype.
// Templates and plain data only, so that it can be included inside a target region.
#pragma once

#include <array>
#include <tuple>

namespace opsnn::bench::chains {

// How an input covers the matrix that a chain works on.
enum Operand { kFull, kPositive, kMask, kPerColumn, kPerRow };

struct Chain {
  static constexpr int kColumns = 768;
};

struct BiasGelu : Chain {
  static constexpr auto kName = "bias, GELU (2)";
  static constexpr std::array kInputs = {kFull, kPerColumn};
  static auto Of(auto /*stored*/, auto x, auto bias) { return std::array{Gelu(x + bias)}; }
};

struct SiluGate : Chain {
  static constexpr auto kName = "SiLU gate (2)";
  static constexpr std::array kInputs = {kFull, kFull};
  static auto Of(auto /*stored*/, auto gate, auto up) { return std::array{Silu(gate) * up}; }
};

struct LayerScale : Chain {
  static constexpr auto kName = "scale, residual (2)";
  static constexpr std::array kInputs = {kFull, kPerColumn, kFull};
  static auto Of(auto /*stored*/, auto x, auto scale, auto residual) {
    return std::array{x * scale + residual};
  }
};

struct Scores : Chain {
  static constexpr auto kName = "scale, bias, masked fill (3)";
  static constexpr std::array kInputs = {kFull, kPerColumn, kMask};
  static auto Of(auto /*stored*/, auto x, auto bias, auto mask) {
    return std::array{MaskedFill(x * 0.125F + bias, mask, -1e4F)};
  }
};

struct Channels {
  static constexpr auto kName = "96 channels: affine, Hardswish (3)";
  static constexpr int kColumns = 96;
  static constexpr std::array kInputs = {kFull, kPerColumn, kPerColumn};
  static auto Of(auto /*stored*/, auto x, auto scale, auto shift) {
    return std::array{Hardswish(x * scale + shift)};
  }
};

struct Norm : Chain {
  static constexpr auto kName = "normalize, affine (4)";
  static constexpr std::array kInputs = {kFull, kPerRow, kPerRow, kPerColumn, kPerColumn};
  static auto Of(auto /*stored*/, auto x, auto mean, auto rstd, auto weight, auto bias) {
    return std::array{(x - mean) * rstd * weight + bias};
  }
};

struct Nesterov : Chain {
  static constexpr auto kName = "Nesterov step, two outputs (5)";
  static constexpr std::array kInputs = {kFull, kFull, kFull};
  static auto Of(auto stored, auto weight, auto gradient, auto momentum) {
    const auto decayed = AddScaled(gradient, weight, 0.01F);
    const auto next = stored(momentum * 0.9F + decayed);
    return std::array{AddScaled(weight, AddScaled(decayed, next, 0.9F), -0.1F), next};
  }
};

struct Gru : Chain {
  static constexpr auto kName = "GRU update (6)";
  static constexpr std::array kInputs = {kFull, kPerColumn, kFull, kFull};
  static auto Of(auto /*stored*/, auto gate, auto bias, auto input, auto hidden) {
    const auto keep = Sigmoid(gate + bias), fresh = Tanh(input);
    return std::array{(hidden - fresh) * keep + fresh};
  }
};

struct Adam : Chain {
  static constexpr auto kName = "Adam step, three outputs (8)";
  static constexpr std::array kInputs = {kFull, kFull, kFull, kPositive};
  static auto Of(auto stored, auto weight, auto gradient, auto m, auto v) {
    m = stored(AddScaled(m * 0.9F, gradient, 0.1F));
    v = stored(Addcmul(v * 0.999F, gradient, gradient, 0.001F));
    return std::array{Addcdiv(weight, m, Sqrt(v) * 1.25F + 1e-8F, -0.01F), m, v};
  }
};

struct SpeltGelu : Chain {
  static constexpr auto kName = "GELU spelt out (9)";
  static constexpr std::array kInputs = {kFull};
  static auto Of(auto /*stored*/, auto x) {
    const auto gate = Tanh((x * x * x * 0.044715F + x) * 0.7978846F) + 1.0F;
    return std::array{x * 0.5F * gate};
  }
};

using All = std::tuple<BiasGelu, SiluGate, LayerScale, Scores, Channels, Norm, Nesterov, Gru, Adam,
                       SpeltGelu>;

}  // namespace opsnn::bench::chains
