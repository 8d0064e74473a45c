// Formulas that are all right on ordinary values. Those named Bad... go wrong elsewhere.
#include <algorithm>
#include <cmath>

#include "opsnn/author.hpp"

using namespace opsnn::author;

namespace {

template <class Function, class Exact>
void AddPair(const char* name, Function /*function*/, Exact /*exact*/) {
  AddFormula(
      {.name = name, .params = {Input("g", "first"), Input("u", "second"), Output("y", "result")}},
      [](float g, float u, float& y) { y = Function()(g, u); },
      +[](double g, double u, double& y) { y = Exact()(g, u); });
}

template <class Function>
void AddTwice(const char* name, Function function) {
  AddPair(name, function, function);
}

constexpr auto kSiluMul = [](double g, double u) {
  return g * std::exp(-std::log1p(std::exp(-g))) * u;
};
constexpr auto kReluMul = [](double g, double u) { return (g < 0 ? 0 : g) * u; };
constexpr auto kHypot = [](auto g, auto u) { return std::hypot(g, u); };
// It overflows beyond 709, where the formula must not be blamed.
constexpr auto kSoftplusPlus = [](double g, double u) { return std::log1p(std::exp(g)) + u; };

}  // namespace

OPSNN_PLUGIN {
  AddPair(
      "SiluMul", [](float g, float u) { return g / (1 + std::exp(-g)) * u; }, kSiluMul);
  AddPair(
      "SoftplusPlus",
      [](float g, float u) { return std::max(g, 0.0F) + std::log1p(std::exp(-std::abs(g))) + u; },
      kSoftplusPlus);
  AddPair(
      "SiluMulByTanh", [](float g, float u) { return g * u / (1 + std::exp(-g)); },
      [](double g, double u) { return g * (1 + std::tanh(g / 2)) / 2 * u; });
  AddTwice("SiluGradient", [](auto g, auto u) {
    const auto s = 1 / (1 + std::exp(-g));
    return u * s * (1 + g * (1 - s));
  });
  AddTwice("Hypot", kHypot);
  AddTwice("ExpMul", [](auto g, auto u) { return std::exp(g) * u; });
  AddTwice("SinOfProduct", [](auto g, auto u) { return std::sin(g * u); });
  AddTwice("LogOver", [](auto g, auto u) { return std::log(g) / u; });
  AddTwice("HardswishMul",
           [](auto g, auto u) { return g * std::clamp<decltype(g)>(g + 3, 0, 6) / 6 * u; });

  AddPair(
      "BadOverflow", [](float g, float u) { return g * std::exp(g) / (1 + std::exp(g)) * u; },
      kSiluMul);
  AddPair(
      "BadClamp",
      [](float g, float u) { return g / (1 + std::exp(-std::clamp(g, -6.0F, 6.0F))) * u; },
      kSiluMul);
  AddPair(
      "BadTail", [](float g, float u) { return g < -50 ? 0 : g / (1 + std::exp(-g)) * u; },
      kSiluMul);
  AddPair(
      "BadSquares", [](float g, float u) { return std::sqrt(g * g + u * u); }, kHypot);
  AddPair(
      "BadNearZero", [](float g, float /*u*/) { return std::abs(g) < 1e-20F ? 0 : std::tanh(g); },
      [](double g, double /*u*/) { return std::tanh(g); });
  AddPair(
      "BadAtZero", [](float g, float u) { return (g / std::abs(g) + 1) / 2 * g * u; }, kReluMul);
  AddPair(
      "BadAtInfinity", [](float g, float u) { return static_cast<float>(g > 0) * g * u; },
      kReluMul);
  AddPair(
      "BadAtNan", [](float g, float u) { return std::fmax(g, 0.0F) * u; }, kReluMul);
}
