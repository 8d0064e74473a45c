// Operators that the library runs on every device: two kinds of formula, a composite, and their
// gradients. Each reference takes another way to the same values, so that no slip is made twice.
#include <cmath>

#include "opsnn/author.hpp"

using namespace opsnn::author;

namespace {

double Logistic(double x) { return std::exp(-std::log1p(std::exp(-x))); }

void SwishReference(double x, double beta, double& y) { y = x * Logistic(beta * x); }

// A formula on floats may be any C++.
void AddSwish() {
  AddFormula(
      {.name = "TutorialSwish",
       .summary = "Gates each element by its own sigmoid.",
       .formula = "y = x / (1 + exp(-beta * x))",
       .params = {Input("x", "input"), Number("beta", "steepness", 1), Output("y", "result")},
       .flops_per_element = 4},
      [](float x, float beta, float& y) { y = x / (1 + std::exp(-beta * x)); }, SwishReference);
}

void GateReference(double g, double u, double& y) { y = u * (g * Logistic(g)); }

void GateBackwardReference(double dy, double g, double u, double& dg, double& du) {
  const double cosh = std::cosh(g / 2);
  dg = dy * u * (Logistic(g) + g / (4 * cosh * cosh));
  du = dy * (g * Logistic(g));
}

// A formula in the library's own functions runs as fast as a built-in one, and fuses in graphs.
void AddSiluGate() {
  const opsnnParam gate = Input("g", "the gate"), up = Input("u", "what it gates");
  AddVectorFormula(
      {.name = "TutorialSiluGate",
       .summary = "Gates one tensor by the SiLU of another.",
       .formula = "y = g * sigmoid(g) * u",
       .params = {gate, up, Output("y", "result")},
       .backward = "TutorialSiluGateBackward"},
      [](auto g, auto u, auto& y) { y = g * Sigmoid(g) * u; }, GateReference);

  // A backward's parameters go by name: the forward's own, and "d" before one for its gradient.
  AddVectorFormula(
      {.name = "TutorialSiluGateBackward",
       .summary = "The gradients of TutorialSiluGate.",
       .params = {Input("dy", "gradient of y"), gate, up, Output("dg", "gradient of g"),
                  Output("du", "gradient of u")}},
      [](auto dy, auto g, auto u, auto& dg, auto& du) {
        const auto s = Sigmoid(g);
        du = g * s * dy;
        dg = (Sigmoid(-g) * s * g + s) * u * dy;
      },
      GateBackwardReference);
}

void GatedNorm(const Value& g, const Value& u, const Value& w, double eps, Value& y) {
  const Value x = Eval("TutorialSiluGate", g, u);
  y = x * Rsqrt(MeanOver(x * x, {-1}) + eps) * w;
}

void GatedNormBackward(const Value& dy, const Value& g, const Value& u, const Value& w, double eps,
                       Value& dg, Value& du, Value& dw) {
  const Value x = Eval("TutorialSiluGate", g, u);
  const Value scale = Rsqrt(MeanOver(x * x, {-1}) + eps), normed = x * scale, dnormed = dy * w;
  const Value dx = (dnormed - normed * MeanOver(dnormed * normed, {-1})) * scale;
  const std::vector<Value> gradients = EvalAll("TutorialSiluGateBackward", dx, g, u);
  dg = gradients[0];
  du = gradients[1];
  dw = w.size(0) > 0 ? SumOver(Reshaped(dy * normed, {-1, w.size(0)}), {0}, /*keep=*/false) : w;
}

// Calls visit(first, x, rms) for each row, with its gated elements and their root mean square.
void ForEachGatedRow(const Tensors& t, const auto& visit) {
  const std::span<const double> g = t["g"], u = t["u"];
  std::vector<double> x(t["w"].size());
  for (size_t first = 0; first < g.size(); first += x.size()) {
    double squares = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      GateReference(g[first + i], u[first + i], x[i]);
      squares += x[i] * x[i];
    }
    visit(first, x, std::sqrt(squares / static_cast<double>(x.size()) + t.Number("eps")));
  }
}

void GatedNormReference(const Tensors& t) {
  const std::span<double> w = t["w"], y = t["y"];
  ForEachGatedRow(t, [&](size_t first, const std::vector<double>& x, double rms) {
    for (size_t i = 0; i < x.size(); ++i) y[first + i] = w[i] * x[i] / rms;
  });
}

void GatedNormBackwardReference(const Tensors& t) {
  const std::span<double> dy = t["dy"], g = t["g"], u = t["u"], w = t["w"];
  const std::span<double> dg = t["dg"], du = t["du"], dw = t["dw"];
  std::fill(dw.begin(), dw.end(), 0);
  ForEachGatedRow(t, [&](size_t first, const std::vector<double>& x, double rms) {
    double drms = 0;
    for (size_t i = 0; i < x.size(); ++i) drms -= dy[first + i] * w[i] * x[i] / (rms * rms);
    for (size_t i = 0, at = first; i < x.size(); ++i, ++at) {
      const double dx = (dy[at] * w[i] + drms * x[i] / static_cast<double>(x.size())) / rms;
      GateBackwardReference(dx, g[at], u[at], dg[at], du[at]);
      dw[i] += dy[at] * x[i] / rms;
    }
  });
}

// A composite is a function of other operators. Its outputs' shapes follow from theirs, and naming
// them as well lets torch.compile keep sizes dynamic.
void AddGatedNorm() {
  const opsnnParam gate = Input("g", "the gate"), up = Input("u", "what it gates");
  const opsnnParam weight = Input("w", "a factor for each column");
  const opsnnParam eps = Number("eps", "keeps the divisor from 0", 1e-6);
  AddComposite({.name = "TutorialGatedNorm",
                .summary = "A SiLU gate, and then an RMS norm along the last axis.",
                .formula = "x = g * sigmoid(g) * u\ny = x / sqrt(mean(x^2) + eps) * w",
                .params = {gate, up, weight, eps, Output("y", "result")},
                .shapes = "g[..., n], u[..., n], w[n]",
                .backward = "TutorialGatedNormBackward"},
               GatedNorm, GatedNormReference);
  AddComposite(
      {.name = "TutorialGatedNormBackward",
       .summary = "The gradients of TutorialGatedNorm.",
       .params = {Input("dy", "gradient of y"), gate, up, weight, eps,
                  Output("dg", "gradient of g"), Output("du", "gradient of u"),
                  Output("dw", "gradient of w")},
       .shapes = "dy[..., n], g[..., n], u[..., n], w[n] -> dg[..., n], du[..., n], dw[n]"},
      GatedNormBackward, GatedNormBackwardReference);
}

}  // namespace

OPSNN_PLUGIN {
  AddSwish();
  AddSiluGate();
  AddGatedNorm();
}
