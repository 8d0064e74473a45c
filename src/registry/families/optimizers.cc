#include "ops/catalog.h"
#include "ops/optim/list.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr auto kOperators = ops::RecordsOf(ops::Optimizers());

}  // namespace

constinit const Family families::kOptimizers = {"optimizers", kOperators};

}  // namespace opsnn
