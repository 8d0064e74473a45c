// The error bounds of the vector functions that docs/precision.md states, over the whole range of
// fp32, against the C library in float64. OPSNN_TEST_STRIDE=1 takes every value, in some hours.
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdlib>

#include "opsnn/elementwise.h"
#include "support/launch.h"
#include "support/number.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

struct Function {
  const char* name;
  decltype(&aclnnExpGetWorkspaceSize) plan;
  decltype(&aclnnExp) run;
  double (*exact)(double);
  double ulps;
  double floor = 0;  // Results below this are held to the ulp of this.
};

double Gelu(double x) { return x * 0.5 * std::erfc(-x * std::sqrt(0.5)); }

const Function kFunctions[] = {
    {"Exp", aclnnExpGetWorkspaceSize, aclnnExp, [](double x) { return std::exp(x); }, 1.5},
    {"Log", aclnnLogGetWorkspaceSize, aclnnLog, [](double x) { return std::log(x); }, 1.5},
    {"Log1p", aclnnLog1pGetWorkspaceSize, aclnnLog1p, [](double x) { return std::log1p(x); }, 2},
    {"Erf", aclnnErfGetWorkspaceSize, aclnnErf, [](double x) { return std::erf(x); }, 2},
    {"Floor", aclnnFloorGetWorkspaceSize, aclnnFloor, [](double x) { return std::floor(x); }, 0},
    {"Tanh", aclnnTanhGetWorkspaceSize, aclnnTanh, [](double x) { return std::tanh(x); }, 2},
    {"Sin", aclnnSinGetWorkspaceSize, aclnnSin, [](double x) { return std::sin(x); }, 3},
    {"Cos", aclnnCosGetWorkspaceSize, aclnnCos, [](double x) { return std::cos(x); }, 3},
    {"Sigmoid", aclnnSigmoidGetWorkspaceSize, aclnnSigmoid,
     [](double x) { return 1 / (1 + std::exp(-x)); }, 3},
    {"Gelu", aclnnGeluGetWorkspaceSize, aclnnGelu, Gelu, 8, 1e-36},
};

std::vector<float> Evaluate(const Function& function, std::vector<float> values) {
  const Tensor x = Tensor::At(values.data(), ACL_FLOAT, {{std::ssize(values)}});
  EXPECT_OK(Launch(function.plan, function.run, x, x).Run());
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
  for (const float x : {0.F, FLT_TRUE_MIN, FLT_MIN, 1.F, 0.625F, 87.33654F, 88.72283F, 103.97F,
                        104.F, 32768.F, 1e30F, FLT_MAX, HUGE_VALF, NAN}) {
    for (const float near : {std::nextafter(x, 0.F), x, std::nextafter(x, HUGE_VALF)}) {
      values.insert(values.end(), {near, -near});
    }
  }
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

TEST(ElementaryFunctions, KeepTheSignOfZero) {
  ForEachIsa([] {
    for (const Function& function : kFunctions) {
      if (function.exact(0) != 0) continue;
      const std::vector<float> results = Evaluate(function, {0.F, -0.F});
      EXPECT_FALSE(std::signbit(results[0])) << function.name;
      EXPECT_TRUE(std::signbit(results[1])) << function.name;
    }
  });
}

}  // namespace
}  // namespace opsnn::test
