// The gradients of the GEMM. They are a composite of built-in operators, and need no kernel.
#pragma once

#include "opsnn/author.hpp"

namespace tutorial {

using namespace opsnn::author;

inline void GemmBackward(const Value& dc, const Value& a, const Value& b, const Value& bias,
                         const Value& c, double slope, Value& da, Value& db, Value& dbias) {
  // The result has the sum's sign, unless the slope turns it.
  const Value sign = slope < 0 ? Matmul(a, b) + bias : c;
  const Value dsum = Select(sign > 0, dc, dc * slope);
  da = Matmul(dsum, Transposed(b));
  db = Matmul(Transposed(a), dsum);
  dbias = SumOver(dsum, {0}, /*keep=*/false);
}

inline void GemmBackwardReference(const Tensors& t) {
  const int64_t m = t.Size("m"), n = t.Size("n"), k = t.Size("k");
  const double *a = t["a"].data(), *b = t["b"].data(), *bias = t["bias"].data();
  const double *c = t["c"].data(), *dc = t["dc"].data();
  double *da = t["da"].data(), *db = t["db"].data(), *dbias = t["dbias"].data();
  const double slope = t.Number("slope");
  for (const char* name : {"da", "db", "dbias"}) std::fill_n(t[name].data(), t[name].size(), 0);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double sum = bias[j];
      for (int64_t p = 0; p < k; ++p) sum += a[i * k + p] * b[p * n + j];
      const double dsum = dc[i * n + j] * ((slope < 0 ? sum : c[i * n + j]) > 0 ? 1 : slope);
      dbias[j] += dsum;
      for (int64_t p = 0; p < k; ++p) {
        da[i * k + p] += dsum * b[p * n + j];
        db[p * n + j] += dsum * a[i * k + p];
      }
    }
  }
}

inline void AddGemmBackward(const char* name) {
  AddComposite({.name = name,
                .summary = "The gradients of a linear layer with its activation.",
                .params = {Input("dc", "gradient of c"), Input("a", "left matrix"),
                           Input("b", "right matrix"), Input("bias", "added to each row"),
                           Input("c", "forward result"), Number("slope", "of negative sums", 0.01),
                           Output("da", "gradient of a"), Output("db", "gradient of b"),
                           Output("dbias", "gradient of bias")},
                .shapes = "dc[m, n], a[m, k], b[k, n], bias[n], c[m, n] -> "
                          "da[m, k], db[k, n], dbias[n]"},
               GemmBackward, GemmBackwardReference);
}

}  // namespace tutorial
