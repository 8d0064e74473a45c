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

void GatedLinear(const Value& x, const Value& wg, const Value& wu, Value& y) {
  y = Eval("TutorialSiluGate", Matmul(x, wg), Matmul(x, wu));
}

void GatedLinearBackward(const Value& dy, const Value& x, const Value& wg, const Value& wu,
                         Value& dx, Value& dwg, Value& dwu) {
  const std::vector<Value> d =
      EvalAll("TutorialSiluGateBackward", dy, Matmul(x, wg), Matmul(x, wu));
  dx = Matmul(d[0], Transposed(wg)) + Matmul(d[1], Transposed(wu));
  dwg = Matmul(Transposed(x), d[0]);
  dwu = Matmul(Transposed(x), d[1]);
}

// Calls visit(i, j, g, u) with each element of the two products.
void ForEachPair(const Tensors& t, const auto& visit) {
  const int64_t m = t.Size("m"), n = t.Size("n"), k = t.Size("k");
  const double *x = t["x"].data(), *wg = t["wg"].data(), *wu = t["wu"].data();
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double g = 0, u = 0;
      for (int64_t p = 0; p < k; ++p) {
        g += x[i * k + p] * wg[p * n + j];
        u += x[i * k + p] * wu[p * n + j];
      }
      visit(i, j, g, u);
    }
  }
}

void GatedLinearReference(const Tensors& t) {
  const int64_t n = t.Size("n");
  double* y = t["y"].data();
  ForEachPair(t,
              [&](int64_t i, int64_t j, double g, double u) { GateReference(g, u, y[i * n + j]); });
}

void GatedLinearBackwardReference(const Tensors& t) {
  const int64_t n = t.Size("n"), k = t.Size("k");
  const double *dy = t["dy"].data(), *x = t["x"].data(), *wg = t["wg"].data(), *wu = t["wu"].data();
  double *dx = t["dx"].data(), *dwg = t["dwg"].data(), *dwu = t["dwu"].data();
  for (const char* name : {"dx", "dwg", "dwu"}) std::fill_n(t[name].data(), t[name].size(), 0);
  ForEachPair(t, [&](int64_t i, int64_t j, double g, double u) {
    double dg = 0, du = 0;
    GateBackwardReference(dy[i * n + j], g, u, dg, du);
    for (int64_t p = 0; p < k; ++p) {
      dx[i * k + p] += dg * wg[p * n + j] + du * wu[p * n + j];
      dwg[p * n + j] += dg * x[i * k + p];
      dwu[p * n + j] += du * x[i * k + p];
    }
  });
}

// A composite is a function of other operators. Its outputs' shapes follow from theirs, and naming
// them as well lets torch.compile keep sizes dynamic.
void AddGatedLinear() {
  const opsnnParam x = Input("x", "a row for each token");
  const opsnnParam wg = Input("wg", "the gate's weights"), wu = Input("wu", "the other weights");
  AddComposite({.name = "TutorialGatedLinear",
                .summary = "Two linear layers, of which one gates the other.",
                .formula = "y = silu(x wg) * (x wu)",
                .params = {x, wg, wu, Output("y", "result")},
                .shapes = "x[m, k], wg[k, n], wu[k, n]",
                .backward = "TutorialGatedLinearBackward"},
               GatedLinear, GatedLinearReference);
  AddComposite(
      {.name = "TutorialGatedLinearBackward",
       .summary = "The gradients of TutorialGatedLinear.",
       .params = {Input("dy", "gradient of y"), x, wg, wu, Output("dx", "gradient of x"),
                  Output("dwg", "gradient of wg"), Output("dwu", "gradient of wu")},
       .shapes = "dy[m, n], x[m, k], wg[k, n], wu[k, n] -> dx[m, k], dwg[k, n], dwu[k, n]"},
      GatedLinearBackward, GatedLinearBackwardReference);
}

}  // namespace

OPSNN_PLUGIN {
  AddSwish();
  AddSiluGate();
  AddGatedLinear();
}
