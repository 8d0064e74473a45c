// An elementwise operator from a definition and a formula. The library tiles it for every device.
#include <cmath>

#include "opsnn/author.hpp"

using namespace opsnn::author;

namespace {

// Takes another way to the same value, so that one slip is not made twice.
void Reference(double x, double beta, double& y) {
  y = x * std::exp(-std::log1p(std::exp(-beta * x)));
}

}  // namespace

OPSNN_PLUGIN {
  AddFormula(
      {.name = "TutorialSwish",
       .summary = "Gates each element by its own sigmoid.",
       .formula = "y = x / (1 + exp(-beta * x))",
       .params = {Input("x", "input"), Number("beta", "steepness", 1), Output("y", "result")},
       .flops_per_element = 4},
      [](float x, float beta, float& y) { y = x / (1 + std::exp(-beta * x)); }, Reference);
}
