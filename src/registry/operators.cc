#include "registry/operators.h"

#include "core/error.h"
#include "ops/catalog.h"

namespace opsnn {

std::vector<const Operator*> AllOperators() {
  std::vector<const Operator*> all;
  all.reserve(ops::kCatalog.size());
  for (const Operator& op : ops::kCatalog) all.push_back(&op);
  return all;
}

const Operator& FindOperator(std::string_view name) {
  for (const Operator& op : ops::kCatalog) {
    if (op.name == name) return op;
  }
  Refuse("name: expected the name of an operator, given \"", name, "\"");
}

}  // namespace opsnn
