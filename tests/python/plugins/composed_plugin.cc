// The examples, with operators that use the rest of value.hpp and some that are wrong. One library,
// since each takes seconds to compile.
#include <cmath>
#include <numeric>

#include "opsnn/author.hpp"

#pragma push_macro("OPSNN_PLUGIN")
#undef OPSNN_PLUGIN
#define OPSNN_PLUGIN static void AddSwishExamples()
// NOLINTNEXTLINE(bugprone-suspicious-include)
#include "../../../examples/plugins/tutorial_swish/tutorial_swish.cc"
#undef OPSNN_PLUGIN
#define OPSNN_PLUGIN static void AddGemmExamples()
// NOLINTNEXTLINE(bugprone-suspicious-include)
#include "../../../examples/plugins/tutorial_gemm/tutorial_gemm.cc"
#pragma pop_macro("OPSNN_PLUGIN")

namespace {

constexpr opsnnParam kX = Input("x", ""), kZ = Input("z", ""), kY = Output("y", "");
constexpr opsnnParam kWhich = Number("which", "");

// The tests hold these operators to PyTorch.
void NoReference(const Tensors& /*tensors*/) {}

// As FORMULAS in composed_cases.py.
Value FormulaNumber(int which, const Value& x, const Value& z, const Value& c) {
  Value sum = 0;
  switch (which) {
    case 0:
      return (x + c) * (c - z) - 2 / (Abs(z) + 1) + 1 / (x * x + c) - (x - c) / c +
             -x / (c * 3 - 1);
    case 1:
      return Exp(x) + Expm1(z) + Log(Abs(x)) + Log1p(z * z) + Sqrt(Abs(x)) + Rsqrt(Abs(z));
    case 2:
      return Tanh(x) + Erf(z) + 2 * Erfc(x) + Sin(z) + 2 * Cos(x) + Floor(z) + 2 * Ceil(x);
    case 3:
      return Max(x, z) + 2 * Min(x, z) + 3 * Max(c, x) + 4 * Min(z, c);
    case 4:
      return (x < c) * 1 + (x <= z) * 2 + (c > z) * 4 + (x >= c) * 8 + (x == z) * 16 +
             (x != c) * 32;
    case 5:
      return Select((x > 0 && !(z > 0)) || IsNan(Log(z + 1)), x, c) + Select(c > 0, 1, z);
    case 6:
      return Pow(Abs(x), z) + Pow(x, 3) + Pow(c, z) + Exp(c) * x;
    case 7:  // More steps than one program holds.
      for (int k = 1; k <= 40; ++k) sum += Sin(x * (k / 32.0));
      return sum;
    case 8:
      return c;
    case 9:
      return ((x > 0) + (z > 0)) * 8 + ((x > 1) - (x < -1)) * 2 + (1 - (z > 1)) + -(z < -1) / 2;
    default:
      return x;
  }
}

// As COMPOSITES there.
void Compose(const Value& x, const Value& z, int which, Value& y) {
  switch (which) {
    case 0:
      y = Eval("Softmax", Matmul(x, Transposed(z)), -1);
      break;
    case 1:
      y = Eval("Cat", std::vector{Sliced(x, -1, 1, 2, 2), MaxOver(z, {1}) - MinOver(x, {1})}, 1);
      break;
    case 2:
      y = Reshaped(Transposed(x * z), {-1});
      break;
    case 3:
      y = Expanded(Unsqueezed(SumOver(x, {0}, false), -1), {x.size(-1), 2}) + MeanOver(z, {0, 1});
      break;
    case 4:
      y = Eval("TutorialSwish", Eval("Cast", x * z, ACL_BF16), 2);
      break;
    case 5:
      y = Tanh(Matmul(x, Transposed(z)));
      break;
    case 6:
      // NOLINTNEXTLINE(misc-redundant-expression)
      y = Matmul(x > 0, Transposed(z)) + MeanOver(x > z, {1}) / SumOver(z == z, {1});
      break;
    case 7:  // Sim lacks it.
      y = Eval("Histc", x * z, 4, -1, 1);
  }
}

// As MISTAKES there.
void Mistake(const Value& x, const Value& z, int which, Value& y) {
  Value unset;
  switch (which) {
    case 0:
      y = Matmul(x * 2, z);
      break;
    case 1:
      y = Eval("Sofmax", x, 0);
      break;
    case 2:
      y = Eval("Softmax", x);
      break;
    case 3:
      y = Eval("Softmax", x, 0.5);
      break;
    case 4:
      y = Eval("Exp", x, z);
      break;
    case 5:
      y = Eval("InplaceAdd", x, z);
      break;
    case 6:
      y = Sliced(z, 0, 1, 3);
      break;
    case 7:
      y = Reshaped(x, {5, -1});
      break;
    case 8:
      y = Transposed(x, 0, 2);
      break;
    case 9:
      y = Expanded(x, {2, 4});
      break;
    case 10:
      y = x + unset;
      break;
    case 11:
      y = Eval("Mistake", x, z, which);
      break;
    case 12:
      y = Transposed(x);
      break;
    case 13:
      throw std::invalid_argument("x: expected better");
  }
}

// Right in float32 but for the `slip`, and yet far from the reference in ulps of some results.
void Delicate(const Value& x, const Value& z, int which, double slip, Value& y) {
  if (which == 0) {  // The gradient of a gated RMS norm, which cancels in a row of one element.
    const Value gated = Eval("Silu", x) * z, scale = Rsqrt(MeanOver(gated * gated, {1}) + 1e-6);
    y = (z - gated * scale * MeanOver(z * gated * scale, {1})) * scale;
  } else {  // Tails that float32 flushes, and that it loses beside 1.
    const Value sum = Matmul(x, Transposed(z));
    y = which == 1 ? Eval("Silu", sum) * 64 : sum * (1 + Tanh(sum));
  }
  y *= 1 + slip;
}

void DelicateReference(const Tensors& t) {
  const int64_t m = t.Size("m"), n = t.Size("n");
  const double which = t.Number("which"), *z = t["z"].data();
  double* y = t["y"].data();
  for (const double* x = t["x"].data(); x != t["x"].data() + m * n; x += n) {
    for (int64_t i = 0; which > 0 && i < m; ++i) {
      const double sum = std::inner_product(x, x + n, z + i * n, 0.0);
      *y++ = sum * (which == 1 ? 64 * Logistic(sum) : 1 + std::tanh(sum));
    }
    if (which > 0) continue;
    double squares = 0, along = 0;
    for (int64_t j = 0; j < n; ++j) {
      GateReference(x[j], z[j], y[j]);
      squares += y[j] * y[j] / static_cast<double>(n);
      along += z[j] * y[j] / static_cast<double>(n);
    }
    for (const double* end = y + n; y != end; ++y)
      *y = (*z++ - *y * along / (squares + 1e-6)) / std::sqrt(squares + 1e-6);
  }
}

void Square(double x, double /*factor*/, double& y) { y = x * x; }
void Slope(double dy, double x, double factor, double& dx) { dx = factor * x * dy; }
void Rectified(double x, double& y) { y = x < 0 ? 0 : x; }
void Product(double x, double z, double& y) { y = x * z; }
void Twice(double x, double& y, double& w) { y = w = std::exp(x); }

void AddBackwards() {
  const opsnnParam factor = Number("factor", "", 2), dy = Input("dy", ""), dx = Output("dx", "");
  AddFormula(
      {.name = "Squared", .params = {kX, factor, kY}, .backward = "SquaredBackward"},
      [](float x, float, float& y) { y = x * x; }, Square);
  AddVectorFormula(
      {.name = "SquaredBackward", .params = {dy, kX, factor, dx}},
      [](auto g, auto x, auto f, auto& d) { d = f * x * g; }, Slope);
  AddVectorFormula(
      {.name = "Squashed", .params = {kX, kY}, .backward = "TanhBackward"},
      [](auto x, auto& y) { y = Tanh(x); }, +[](double x, double& y) { y = std::tanh(x); });
  AddVectorFormula(
      {.name = "Unpaired", .params = {kX, kY}, .backward = "SquaredBackwards"},
      [](auto x, auto& y) { y = Max(x, 0); }, Rectified);
  AddVectorFormula(
      {.name = "HalfServed", .params = {kX, kZ, kY}, .backward = "SquaredBackward"},
      [](auto x, auto z, auto& y) { y = x * z; }, Product);
}

}  // namespace

OPSNN_PLUGIN {
  AddSwishExamples();
  AddGemmExamples();
  AddBackwards();
  AddVectorFormula(
      {.name = "Formula", .params = {kX, kZ, kWhich, Number("c", "", 0.7), kY}},
      []<class V>(V x, V z, V which, V c, V& y) {
        y = FormulaNumber(static_cast<int>(*which.number()), x, z, c);
      },
      +[](double, double, double, double, double&) {});
  AddVectorFormula(
      {.name = "TwiceOver", .params = {Input("self", ""), kY, Output("w", "")}},
      [](auto x, auto& y, auto& w) { y = w = Exp(x); }, Twice);
  AddComposite({.name = "Composite", .params = {kX, kZ, kWhich, kY}}, Compose, NoReference);
  AddComposite({.name = "Delicate",
                .params = {kX, kZ, kWhich, Number("slip", ""), kY},
                .shapes = "x[m, n], z[m, n]"},
               Delicate, DelicateReference);
  AddComposite({.name = "Mistake", .params = {kX, kZ, kWhich, kY}, .shapes = "x[m, n] -> y[m, n]"},
               Mistake, NoReference);
}
