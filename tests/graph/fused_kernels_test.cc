// Each kernel's path for an epilogue, a prologue or a packed weight, against the unfused calls.
#include <cmath>
#include <cstring>

#include "graph/script.h"

namespace opsnn::test {
namespace {

constexpr int64_t kNoCube = 0;

Dims OnesAt(Dims shape, uint32_t axes) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((axes >> axis & 1U) != 0) shape[axis] = 1;
  }
  return shape;
}

enum Ending { kOneOutput, kResultIsKept, kAddsToState };

// The sums of the first two end in scratch memory, and those of the others in an output.
constexpr std::pair<aclDataType, Ending> kVariants[] = {{ACL_FLOAT, kAddsToState},
                                                        {ACL_BF16, kOneOutput},
                                                        {ACL_FLOAT, kOneOutput},
                                                        {ACL_FLOAT16, kResultIsKept}};

struct FusedScript : Script {
  FusedScript(uint32_t seed, Dims whole, size_t fastest_axis, aclDataType stored)
      : Script(seed), shape(std::move(whole)), fastest(fastest_axis), dtype(stored) {}

  View Laid(opsnnGraphRole role, aclDataType as = ACL_FLOAT, uint32_t broadcast_axes = 0) {
    const Dims dims = OnesAt(shape, broadcast_axes);
    return Add(role, dims, as, StridesAlong(dims, fastest));
  }
  View Step(const char* name, std::vector<Arg> arguments) {
    View result = Laid(OPSNN_GRAPH_TEMPORARY);
    arguments.emplace_back(result);
    Call(name, arguments);
    return result;
  }
  View Sums(Ending ending) {
    return Laid(ending == kResultIsKept ? OPSNN_GRAPH_OUTPUT : OPSNN_GRAPH_TEMPORARY);
  }
  // Every step is in fp32, so that the fused call owes the same bits whatever the dtype.
  void End(const View& sums, Ending ending) {
    const View scaled = Step("Mul", {sums, Laid(OPSNN_GRAPH_INPUT, dtype, random())});
    const View active = Step("Gelu", {scaled});
    const View other = Laid(OPSNN_GRAPH_STATE, dtype);
    const View out = ending == kAddsToState ? other : Laid(OPSNN_GRAPH_OUTPUT, dtype);
    Call("Add", {active, other, Number{1}, out});
  }

  // The graph must be one node of that kernel, and its bits must not depend on the threads.
  testing::AssertionResult IsOneNode(const std::string& kernel, double tolerance = 0) {
    Memory alone = initial, shared = initial;
    for (const auto& [threads, memory] : {std::pair("1", &alone), std::pair("3", &shared)}) {
      const ScopedSetting setting("OPSNN_NUM_THREADS", threads);
      testing::AssertionResult agrees = Agrees([=](int /*value*/) { return tolerance; });
      if (!agrees) return agrees;
      RunGraph(*memory);
    }
    if (CountAfter("\"operator\"") != 1 || CountAfter(kernel) == 0) {
      return testing::AssertionFailure() << "expected only " << kernel << " in " << Explain();
    }
    return testing::AssertionResult(alone == shared) << "the bits depend on the threads";
  }

  Dims shape;
  size_t fastest;
  aclDataType dtype;
};

TEST(Epilogues, GiveTheBitsOfEachProductKernel) {
  const struct {
    Dims a, b, out;
    size_t fastest;
    const char* kernel;
  } cases[] = {
      {{3, 1100}, {1100, 203}, {3, 203}, 1, "gemm_few_rows"},
      {{2, 1, 9}, {9, 4200}, {2, 1, 4200}, 2, "gemm_few_rows"},  // Folded; two blocks of columns.
      {{300, 70}, {70}, {300}, 0, "gemm_few_rows"},              // Transposed.
      {{5, 53, 20}, {5, 20, 37}, {5, 53, 37}, 2, "gemm_small"},
      {{20, 700}, {700, 17}, {20, 17}, 0, "gemm_small"},
      {{3, 41, 40}, {40, 450}, {3, 41, 450}, 2, "gemm_packed"},  // One depth block.
      {{2, 1, 31, 1100}, {2, 1100, 131}, {2, 2, 31, 131}, 3, "gemm_packed"},
      {{131, 700}, {700, 50}, {131, 50}, 0, "gemm_packed"},
      {{1500, 600}, {600, 112}, {1500, 112}, 1, "gemm_packed"},  // Several slabs of held sums.
  };
  uint32_t seed = 0;
  for (const auto& [a, b, out, fastest, kernel] : cases) {
    for (int variant = 0; variant < (out[0] > 1000 ? 1 : 4); ++variant, ++seed) {
      const auto [dtype, ending] = kVariants[variant];
      FusedScript s(seed, out, fastest, dtype);
      const View x = s.Add(OPSNN_GRAPH_INPUT, a, s.dtype), w = s.Add(OPSNN_GRAPH_INPUT, b, s.dtype);
      const View sums = s.Sums(ending);
      if (out.size() == 2 && b.size() == 2) {
        s.Call("Addmm", {s.Input({out[1]}), x, w, Number{2}, Number{0.1}, sums, kNoCube});
      } else {
        s.Call("Matmul", {x, w, sums, kNoCube});
      }
      s.End(sums, ending);
      EXPECT_TRUE(s.IsOneNode(kernel)) << "seed " << seed;
    }
  }
}

TEST(Epilogues, GiveTheBitsOfEachConvolutionMethodInBothLayouts) {
  const struct {
    Dims x, w, out;
    int64_t groups;
    bool transposed;
    const char* kernel;
  } cases[] = {
      {{2, 140, 9, 7}, {37, 140, 3, 3}, {2, 37, 9, 7}, 1, false, "conv_implicit_gemm"},
      {{1, 4, 35, 33}, {64, 2, 3, 3}, {1, 64, 35, 33}, 2, false, "conv_implicit_gemm"},
      {{1, 5, 30, 31}, {83, 5, 3, 3}, {1, 83, 30, 31}, 1, false, "conv_implicit_gemm"},
      {{3, 5, 1}, {17, 5, 3}, {3, 17, 1}, 1, false, "conv_implicit_gemm"},
      {{2, 35, 9, 11}, {35, 1, 3, 3}, {2, 35, 9, 11}, 35, false, "conv_direct"},
      {{1, 9, 3, 4, 5}, {18, 1, 3, 3, 3}, {1, 18, 3, 4, 5}, 9, false, "conv_direct"},
      {{1, 8, 70, 75}, {8, 3, 3, 3}, {1, 3, 70, 75}, 1, true, "conv_im2col"},
  };
  uint32_t seed = 0;
  for (const auto& [x, w, out, groups, transposed, kernel] : cases) {
    for (int variant = 0; variant < 8; ++variant, ++seed) {
      const size_t fastest = variant % 2 == 0 ? 1 : out.size() - 1;
      const auto [dtype, ending] = kVariants[variant / 2];
      FusedScript s(seed, out, fastest, dtype);
      const View sums = s.Sums(ending);
      s.Call("Convolution", {s.Add(OPSNN_GRAPH_INPUT, x, s.dtype, StridesAlong(x, fastest)),
                             s.Add(OPSNN_GRAPH_INPUT, w, s.dtype), s.Input({out[1]}), Dims{1},
                             Dims{1}, Dims{1}, transposed, Dims{0}, groups, sums, kNoCube});
      s.End(sums, ending);
      EXPECT_TRUE(s.IsOneNode(kernel)) << "seed " << seed;
    }
  }
}

// The first two are deep enough for cores to share each sum, and the last has phases.
TEST(Epilogues, AreFusedOnTheSimulatorAndACaptureThereKeepsItsBits) {
  const ScopedSetting device("OPSNN_DEVICE", "sim");
  const struct {
    Dims x, w, out;
    bool transposed;
    const char* kernel;
  } cases[] = {
      {{3, 1100}, {1100, 35}, {3, 35}, false, "gemm_tiles"},
      {{1, 140, 5, 5}, {17, 140, 3, 3}, {1, 17, 3, 3}, false, "conv_implicit_gemm"},
      {{1, 20, 5, 6}, {20, 17, 3, 3}, {1, 17, 9, 11}, true, "conv_implicit_gemm"},
  };
  uint32_t seed = 0;
  for (const auto& [x, w, out, transposed, kernel] : cases) {
    for (int variant = 0; variant < 2; ++variant, ++seed) {
      const Ending ending = variant == 0 ? kAddsToState : kResultIsKept;
      FusedScript s(seed, out, variant == 0 ? 1 : out.size() - 1, ACL_FLOAT);
      const View sums = s.Sums(ending);
      if (out.size() == 2) {
        s.Call("Matmul", {s.Input(x), s.Input(w), sums, kNoCube});
      } else {
        s.Call("Convolution", {s.Input(x), s.Input(w), s.Input({out[1]}), Dims{2}, Dims{1}, Dims{1},
                               transposed, Dims{0}, int64_t{1}, sums, kNoCube});
      }
      s.End(sums, ending);
      EXPECT_TRUE(s.IsOneNode(kernel, 1e-5)) << "seed " << seed;
      Memory each = s.initial, captured = s.initial;
      ASSERT_OK(s.RunEach(each));
      ASSERT_OK(s.RunCaptured(captured));
      EXPECT_TRUE(s.Matches(captured, each)) << "seed " << seed;
    }
  }
}

// The loops apply these themselves. Other factors and a Sigmoid are left to the program.
TEST(Epilogues, OfABatchNormAResidualAndABoundGiveTheSameBits) {
  const struct {
    Dims w;
    int64_t groups, padding;
  } cases[] = {{{112, 48, 1, 1}, 1, 0},
               {{48, 24, 3, 3}, 2, 1},
               {{48, 4, 3, 3}, 12, 1},
               {{48, 1, 3, 3}, 48, 1},
               {{48, 48, 1, 1}, 1, 1}};  // Its border is the bias alone.
  for (const auto& [w, groups, padding] : cases) {
    for (uint32_t variant = 1; variant < 20; ++variant) {
      const bool scales = variant % 2 == 1, adds = variant / 2 % 2 == 1;
      const uint32_t ending = variant / 4;
      const int64_t side = 15 + 2 * padding - w[2];
      FusedScript s(variant, {2, w[0], side, side}, 1, ACL_FLOAT);
      const Dims x = {2, 48, 14, 14};
      View y = s.Sums(kOneOutput);
      s.Call("Convolution", {s.Add(OPSNN_GRAPH_INPUT, x, ACL_FLOAT, StridesAlong(x, 1)), s.Input(w),
                             s.Input({w[0]}), Dims{1}, Dims{padding}, Dims{1}, false, Dims{0},
                             groups, y, kNoCube});
      const auto per_channel = [&] { return s.Laid(OPSNN_GRAPH_INPUT, ACL_FLOAT, 0b1101); };
      const auto step = [&](const char* name, std::vector<Arg> arguments, bool last) {
        y = s.Laid(last ? OPSNN_GRAPH_OUTPUT : OPSNN_GRAPH_TEMPORARY);
        arguments.emplace_back(y);
        s.Call(name, arguments);
      };
      const Number factor{ending == 4 ? 0.5 : 1.0};
      if (scales) step("Addcmul", {per_channel(), y, per_channel(), factor}, !adds && ending == 0);
      if (adds) step("Add", {s.Laid(OPSNN_GRAPH_INPUT), y, factor}, ending == 0);
      if (ending == 1 || ending == 4) step("Relu", {y}, true);
      if (ending == 2) step("Hardtanh", {y, Number{-0.3}, Number{0.7}}, true);
      if (ending == 3) step("Sigmoid", {y}, true);
      EXPECT_TRUE(s.IsOneNode("conv_")) << groups << " groups, variant " << variant;
    }
  }
}

TEST(Epilogues, WaitForTheSmallStepsThatMakeTheirOperands) {
  Script s;
  const Dims shape = {1, 24, 9, 7}, per_channel = {24, 1, 1};
  const View sums = s.Temporary(shape), scale = s.Temporary(per_channel);
  s.Call("Convolution", {s.Input({1, 5, 9, 7}), s.Input({24, 5, 3, 3}), s.Input({24}), Dims{1},
                         Dims{1}, Dims{1}, false, Dims{0}, int64_t{1}, sums, kNoCube});
  s.Call("Sigmoid", {s.Input(per_channel), scale});
  s.Call("Mul", {sums, scale, s.Output(shape)});
  EXPECT_TRUE(s.Agrees([](int /*value*/) { return 1e-5; }));
  EXPECT_EQ(s.CountAfter("\"operator\""), 2);
}

TEST(Epilogues, AreDeclinedAcrossTheRowsOfAProduct) {
  Script s;
  const View sums = s.Temporary({40, 50});
  s.Call("Mm", {s.Input({40, 30}), s.Input({30, 50}), sums, kNoCube});
  s.Call("Mul", {sums, s.Input({50, 40}).Transposed(), s.Output({40, 50})});
  EXPECT_TRUE(s.Agrees());
  EXPECT_EQ(s.CountAfter("\"operator\""), 2);
}

TEST(Prologues, SumAlongAnyAxesWithoutATemporary) {
  uint32_t seed = 0;
  for (const Dims& shape : {Dims{9, 21, 70}, Dims{33, 300, 9}, Dims{40, 90, 8}}) {
    for (int variant = 0; variant < 7 * 3; ++variant, ++seed) {
      const uint32_t axes = 1 + variant / 3;
      FusedScript s(seed, shape, variant % 3, kVariants[seed % 2].first);
      const View x = s.Laid(OPSNN_GRAPH_INPUT, s.dtype);
      const View centred =
          s.Step("Sub", {x, s.Laid(OPSNN_GRAPH_INPUT, ACL_FLOAT, axes), Number{1}});
      const View terms = s.Step("Mul", {centred, s.Laid(OPSNN_GRAPH_INPUT, s.dtype, s.random())});
      Dims dims;
      for (int axis = 0; axis < 3; ++axis) {
        if ((axes >> axis & 1U) != 0) dims.push_back(axis);
      }
      s.Call("ReduceSum", {terms, dims, true, ACL_DT_UNDEFINED, s.Output(OnesAt(shape, axes))});
      EXPECT_TRUE(s.IsOneNode("reduce_strips", 1e-5)) << "seed " << seed;
      EXPECT_LT(s.workspace_size, ElementCount(shape));
    }
  }
}

TEST(Prologues, ServeEveryKindOfReducerAndTheSecondPass) {
  enum Kind { kHugeMean, kHugeNorm, kTinyNorm, kCubes, kNarrowed, kPlace, kLoss, kKinds };
  for (int variant = 0; variant < 2 * kKinds; ++variant) {
    FusedScript s(variant, {37, 600}, variant % 2, ACL_FLOAT);
    const auto kind = Kind(variant / 2);
    const double factor = std::array{8e37, 1e30, 1e-30, 1.0, 1.0, 1.0, 1.0}[kind];
    const View sum = s.Step("Add", {s.Laid(OPSNN_GRAPH_INPUT), s.Input({600}), Number{1}});
    const View terms = s.Step("Muls", {sum, Number{factor}});
    const View out = kind == kLoss
                         ? s.Output({})
                         : s.Add(OPSNN_GRAPH_OUTPUT, {37}, kind == kPlace ? ACL_INT64 : ACL_FLOAT);
    if (kind == kHugeMean || kind == kNarrowed) {
      s.Call("Mean", {terms, Dims{1}, false, kind == kNarrowed ? ACL_BF16 : ACL_FLOAT, out});
    } else if (kind == kPlace) {
      s.Call("ArgMax", {terms, int64_t{1}, false, out});
    } else if (kind == kLoss) {
      s.Call("MseLoss", {s.Laid(OPSNN_GRAPH_INPUT), terms, int64_t{1}, out});
    } else {
      s.Call("Norm", {terms, Number{kind == kCubes ? 3.0 : 2.0}, Dims{1}, false, out});
    }
    // A tolerance is at least absolute, and would let a tiny norm be 0.
    EXPECT_TRUE(s.IsOneNode("reduce_strips", 1e-6 * std::min(factor * 100, 1.0))) << variant;
  }
}

TEST(PackedWeights, GiveTheSameBitsAndTakeAnEpilogue) {
  for (uint32_t variant = 0; variant < 6; ++variant) {
    FusedScript s(variant, {2, 13, 203}, 2, variant < 4 ? ACL_FLOAT : ACL_BF16);
    const Dims shape = {1101, 203};
    const View x = s.Add(OPSNN_GRAPH_INPUT, {13, 2, 1101}, s.dtype).Transposed();
    const View w = s.Add(OPSNN_GRAPH_CONSTANT, shape, s.dtype, StridesAlong(shape, variant % 2));
    const View sums = s.Sums(variant < 2 ? kResultIsKept : kOneOutput);
    s.Call("Matmul", {x, w, sums, kNoCube});
    if (variant >= 2) s.End(sums, kOneOutput);
    EXPECT_TRUE(s.IsOneNode("gemm_packed")) << variant;
    EXPECT_NE(s.Explain().find(R"("constant","dtype":"uint8")"), std::string::npos) << variant;
  }
}

TEST(PackedFilters, GiveTheSameBitsByEachMethodAndTakeAnEpilogue) {
  const ScopedSetting direct_methods("OPSNN_DISABLE", "conv_winograd");
  const struct {
    Dims x, w, out;
    int64_t groups;
    bool transposed;
    const char* kernel;
  } cases[] = {
      {{2, 141, 5, 7}, {75, 141, 3, 3}, {2, 75, 5, 7}, 1, false, "conv_implicit_gemm"},
      {{1, 62, 9, 11}, {62, 1, 3, 3}, {1, 62, 9, 11}, 62, false, "conv_direct"},
      {{1, 40, 9, 11}, {40, 3, 3, 3}, {1, 3, 9, 11}, 1, true, "conv_im2col"},
  };
  uint32_t seed = 0;
  for (const auto& [x, w, out, groups, transposed, kernel] : cases) {
    for (int variant = 0; variant < 6; ++variant, ++seed) {
      const size_t fastest = variant % 2 == 0 ? 1 : 3;
      FusedScript s(seed, out, fastest, variant < 4 ? ACL_FLOAT : ACL_BF16);
      const View sums = s.Sums(variant < 2 ? kResultIsKept : kOneOutput);
      s.Call("Convolution",
             {s.Add(OPSNN_GRAPH_INPUT, x, s.dtype, StridesAlong(x, fastest)),
              s.Add(OPSNN_GRAPH_CONSTANT, w, s.dtype, StridesAlong(w, variant % 3 == 0 ? 1 : 3)),
              s.Input({out[1]}), Dims{1}, Dims{1}, Dims{1}, transposed, Dims{0}, groups, sums,
              kNoCube});
      if (variant >= 2) s.End(sums, kOneOutput);
      EXPECT_TRUE(s.IsOneNode(kernel)) << "seed " << seed;
      EXPECT_NE(s.Explain().find(R"("constant","dtype":"uint8")"), std::string::npos) << seed;
    }
  }
}

TEST(Winograd, TakesEveryEpilogueAndConstantFilters) {
  for (uint32_t variant = 0; variant < 16; ++variant) {
    const size_t fastest = variant % 2 == 0 ? 1 : 3;
    const auto [dtype, ending] = kVariants[variant / 2 % 4];
    const bool constant = variant < 8;
    const Dims x = {2, 80, 11, 12};
    FusedScript s(variant, {2, 75, 11, 12}, fastest, dtype);
    const View sums = s.Sums(ending);
    s.Call("Convolution",
           {s.Add(OPSNN_GRAPH_INPUT, x, s.dtype, StridesAlong(x, fastest)),
            s.Add(constant ? OPSNN_GRAPH_CONSTANT : OPSNN_GRAPH_INPUT, {75, 80, 3, 3}),
            s.Input({75}), Dims{1}, Dims{1}, Dims{1}, false, Dims{0}, int64_t{1}, sums, kNoCube});
    s.End(sums, ending);
    EXPECT_TRUE(s.IsOneNode("conv_winograd")) << "variant " << variant;
    EXPECT_EQ(s.Explain().find(R"("constant","dtype":"uint8")") != std::string::npos, constant);
  }
}

// The single call is direct.
TEST(Winograd, GainsOnFewPixelsOnlyWithConstantFilters) {
  for (const int64_t width : {7, 8}) {
    const Dims shape = {1, 256, 7, width};
    FusedScript s(0, shape, 1, ACL_FLOAT);
    s.Call("Convolution", {s.Laid(OPSNN_GRAPH_INPUT), s.Add(OPSNN_GRAPH_CONSTANT, {256, 256, 3, 3}),
                           s.Input({256}), Dims{1}, Dims{1}, Dims{1}, false, Dims{0}, int64_t{1},
                           s.Laid(OPSNN_GRAPH_OUTPUT), kNoCube});
    EXPECT_TRUE(s.IsOneNode("conv_winograd", 1e-5));
  }
}

// The direct method then needs the filters that were computed, and the residual as it was.
TEST(Winograd, CanStartAgainAfterAnInfiniteInput) {
  for (int variant = 0; variant < 4; ++variant) {
    const Dims shape = {1, 64, 16, 15}, w = {64, 32, 3, 3};
    FusedScript s(variant, shape, 1, ACL_FLOAT);
    const View x = s.Laid(OPSNN_GRAPH_INPUT), filters = s.Temporary(w);
    const View sums = s.Sums(kOneOutput), residual = s.Laid(OPSNN_GRAPH_STATE);
    s.Call("Neg", {s.Add(OPSNN_GRAPH_CONSTANT, w), filters});
    s.Call("Convolution", {x, filters, s.Input({64}), Dims{1}, Dims{1}, Dims{1}, false, Dims{0},
                           int64_t{2}, sums, kNoCube});
    const auto per_channel = [&] { return s.Laid(OPSNN_GRAPH_INPUT, ACL_FLOAT, 0b1101); };
    const View scaled = s.Step("Addcmul", {per_channel(), sums, per_channel(), Number{1}});
    const View added = s.Step("Add", {scaled, residual, Number{1}});
    s.Call("Relu", {added, variant % 2 == 0 ? residual : s.Laid(OPSNN_GRAPH_OUTPUT)});
    const float pixel = variant < 2 ? 1 : INFINITY;
    std::memcpy(&s.initial[x.value][4000], &pixel, sizeof pixel);
    EXPECT_TRUE(s.IsOneNode("conv_winograd")) << "variant " << variant;
  }
}

}  // namespace
}  // namespace opsnn::test
