// The error bounds of the vector functions that docs/precision.md states, over the whole range of
// fp32, against the C library in float64. OPSNN_TEST_STRIDE=1 takes every value, in some hours.
// The functions that have polynomials for float64 too are held against long double.
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <random>

#include "opsnn/opsnn.h"
#include "support/launch.h"
#include "support/number.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

struct Function {
  const char* name;
  double (*exact)(double);
  double ulps;
  double floor = 0;  // Results below this are held to the ulp of this.
  long double (*wider)(long double) = nullptr;
};

Function InBoth(const char* name, auto exact, double ulps) { return {name, exact, ulps, 0, exact}; }

double Gelu(double x) { return x * 0.5 * std::erfc(-x * std::sqrt(0.5)); }

template <class T>
T Sinc(T x) {
  const T r = std::remainder(x, T{2}), folded = std::abs(r) > 0.5 ? std::copysign(T{1}, r) - r : r;
  return x == 0 ? 1 : std::sin(std::numbers::pi_v<T> * folded) / (std::numbers::pi_v<T> * x);
}

// By Newton's method, which climbs a concave function from below.
template <class T>
T Erfinv(T x) {
  const T a = std::abs(x);
  if (!(a < 1)) return a == 1 ? x * HUGE_VAL : NAN;
  T y = 0, step = 0;
  do {
    const T miss = a < 0.5 ? a - std::erf(y) : std::erfc(y) - (1 - a);
    y += step = miss * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi_v<T>);
  } while (step > 1e-11 * y);
  return std::copysign(y, x);
}

const Function kFunctions[] = {
    {"Exp", [](double x) { return std::exp(x); }, 1.5},
    {"Log", [](double x) { return std::log(x); }, 1.5},
    {"Log1p", [](double x) { return std::log1p(x); }, 2},
    {"Erf", [](double x) { return std::erf(x); }, 2},
    {"Floor", [](double x) { return std::floor(x); }, 0},
    {"Tanh", [](double x) { return std::tanh(x); }, 2},
    {"Sin", [](double x) { return std::sin(x); }, 3},
    {"Cos", [](double x) { return std::cos(x); }, 3},
    {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {"Gelu", Gelu, 8, 1e-36},
    InBoth(
        "Ceil", [](auto x) { return std::ceil(x); }, 0),
    InBoth(
        "Trunc", [](auto x) { return std::trunc(x); }, 0),
    InBoth(
        "Round", [](auto x) { return std::nearbyint(x); }, 0),
    InBoth(
        "Exp2", [](auto x) { return std::exp2(x); }, 1.5),
    InBoth(
        "Expm1", [](auto x) { return std::expm1(x); }, 3),
    InBoth(
        "Log2", [](auto x) { return std::log2(x); }, 2),
    InBoth(
        "Log10", [](auto x) { return std::log10(x); }, 2),
    InBoth(
        "Tan", [](auto x) { return std::tan(x); }, 4),
    InBoth(
        "Asin", [](auto x) { return std::asin(x); }, 3),
    InBoth(
        "Acos", [](auto x) { return std::acos(x); }, 3),
    InBoth(
        "Atan", [](auto x) { return std::atan(x); }, 3),
    InBoth(
        "Sinh", [](auto x) { return std::sinh(x); }, 2),
    InBoth(
        "Cosh", [](auto x) { return std::cosh(x); }, 2),
    InBoth(
        "Asinh", [](auto x) { return std::asinh(x); }, 3),
    InBoth(
        "Acosh", [](auto x) { return std::acosh(x); }, 3),
    InBoth(
        "Atanh", [](auto x) { return std::atanh(x); }, 3),
    InBoth(
        "Erfc", [](auto x) { return std::erfc(x); }, 6),
    InBoth(
        "Erfinv", [](auto x) { return Erfinv(x); }, 4),
    InBoth(
        "Sinc", [](auto x) { return Sinc(x); }, 3),
};

template <class T = float>
std::vector<T> Evaluate(const Function& function, std::vector<T> values) {
  const Tensor x =
      Tensor::At(values.data(), sizeof(T) == 4 ? ACL_FLOAT : ACL_DOUBLE, {{std::ssize(values)}});
  const auto plan = [&](const aclTensor* both, uint64_t* size, aclOpExecutor** executor) {
    const opsnnArgument arguments[] = {{OPSNN_TENSOR, {both}}, {OPSNN_TENSOR, {both}}};
    return opsnnGetWorkspaceSize(function.name, arguments, 2, size, executor);
  };
  EXPECT_OK(Launch(plan, opsnnRun, x).Run());
  return values;
}

double ErrorInUlps(const Function& function, float x, float result) {
  const double exact = function.exact(x);
  if (std::isnan(exact) || std::isnan(result)) {
    return std::isnan(exact) && std::isnan(result) ? 0 : HUGE_VAL;
  }
  if (std::abs(exact) > FLT_MAX) return result == Round(exact, ACL_FLOAT) ? 0 : HUGE_VAL;
  return std::abs(result - exact) / Spacing(std::max(std::abs(exact), function.floor), ACL_FLOAT);
}

std::vector<float> HardValues() {
  std::vector<float> values;
  for (const float x :
       {0.F,     FLT_TRUE_MIN, FLT_MIN,   0.5F,      0.625F,    0.75F,   0.9966F,   1.F,
        2.5F,    10.05F,       87.33654F, 88.72283F, 89.41598F, 103.97F, 128.F,     150.F,
        0x1p23F, 0x1p32F,      104.F,     32768.F,   1e30F,     FLT_MAX, HUGE_VALF, NAN}) {
    for (const float near : {std::nextafter(x, 0.F), x, std::nextafter(x, HUGE_VALF)}) {
      values.insert(values.end(), {near, -near});
    }
  }
  // The inverse functions are steepest beside 1.
  for (int k = -999; k < 999; ++k)
    values.push_back(1 + 0x1p-24F * static_cast<float>(k * std::abs(k)));
  // Where a sine or a cosine is nearly 0, every bit of pi counts.
  for (int k = 1; k < 21000; ++k) values.push_back(static_cast<float>(k * M_PI_2));
  return values;
}

TEST(ElementaryFunctions, KeepTheirErrorBounds) {
  const char* chosen = std::getenv("OPSNN_TEST_STRIDE");
  const uint64_t stride = chosen != nullptr ? std::strtoull(chosen, nullptr, 10) : 32749;
  ForEachIsa([&] {
    for (const Function& function : kFunctions) {
      std::pair<double, float> worst{};
      std::vector<float> values = HardValues();
      for (uint64_t bits = 0; bits <= UINT32_MAX; values.clear()) {
        for (; bits <= UINT32_MAX && values.size() < (1 << 16); bits += stride) {
          values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
        }
        const std::vector<float> results = Evaluate(function, values);
        for (size_t i = 0; i < values.size(); ++i) {
          const double error = ErrorInUlps(function, values[i], results[i]);
          if (error > worst.first) worst = {error, values[i]};
        }
      }
      EXPECT_LE(worst.first, function.ulps) << function.name << " at " << worst.second;
      if (chosen != nullptr) std::cout << function.name << ": " << worst.first << " ulps\n";
    }
  });
}

// Of every size, of ordinary sizes, and beside 1, the ends of the ranges and the tangent's poles.
std::vector<double> Float64Values(int count) {
  std::vector<double> values;
  for (const double x : {0.0,    DBL_TRUE_MIN, DBL_MIN, 0.5,     0.75,     1.0,        2.5,
                         27.2,   709.78,       709.79,  710.47,  710.48,   1024.0,     1074.0,
                         1075.0, 0x1p32,       0x1p52,  DBL_MAX, HUGE_VAL, double{NAN}}) {
    for (const double near : {std::nextafter(x, 0), x, std::nextafter(x, HUGE_VAL)}) {
      values.insert(values.end(), {near, -near});
    }
  }
  std::mt19937_64 random;
  const auto within = [&](double reach) {
    return std::uniform_real_distribution(-reach, reach)(random);
  };
  for (int k = 0; k < count; ++k) {
    values.insert(values.end(),
                  {std::bit_cast<double>(random()), within(1), within(4), within(30), within(1100),
                   1 + std::ldexp(within(1), -k % 53), std::round(within(21000)) * M_PI_2});
  }
  return values;
}

TEST(ElementaryFunctions, KeepTheirErrorBoundsInFloat64) {
  const bool is_long = std::getenv("OPSNN_TEST_STRIDE") != nullptr;
  const std::vector<double> values = Float64Values(is_long ? 50'000 : 1000);
  ForEachIsa([&] {
    for (const Function& function : kFunctions) {
      if (function.wider == nullptr) continue;
      const std::vector<double> results = Evaluate(function, values);
      std::pair<double, double> worst{};
      for (size_t i = 0; i < values.size(); ++i) {
        const long double exact = function.wider(values[i]);
        const auto rounded = static_cast<double>(exact);
        double error =
            std::isnan(rounded) ? !std::isnan(results[i]) * 99 : (results[i] != rounded) * 99;
        if (std::isfinite(rounded) && std::isfinite(results[i])) {
          const int exponent = std::max(rounded == 0 ? -1022 : std::ilogb(rounded), -1022);
          error = static_cast<double>(std::ldexp(std::abs(results[i] - exact), 52 - exponent));
        }
        if (error > worst.first) worst = {error, values[i]};
      }
      EXPECT_LE(worst.first, function.ulps) << function.name << " at " << worst.second;
      if (is_long) std::cout << function.name << ": " << worst.first << " ulps\n";
    }
  });
}

TEST(ElementaryFunctions, KeepTheSignOfZero) {
  ForEachIsa([] {
    for (const Function& function : kFunctions) {
      if (function.exact(0) != 0) continue;
      const std::vector<float> results = Evaluate(function, {0.F, -0.F});
      EXPECT_FALSE(std::signbit(results[0])) << function.name;
      EXPECT_TRUE(std::signbit(results[1])) << function.name;
      EXPECT_TRUE(std::signbit(Evaluate<double>(function, {-0.0})[0])) << function.name;
    }
  });
}

}  // namespace
}  // namespace opsnn::test
