// Every operator that the library lists gives the same bits on sim as on cpu.
#include <algorithm>
#include <cmath>

#include "sim/fixtures.h"

namespace opsnn::test {
namespace {

// The default; several tiles a core; an odd core count with small blocks; large blocks.
const Names kProfiles = {"sim", "sim:cores=2,ub_bytes=4096",
                         "sim:cores=7,ub_bytes=2000,block_bytes=8",
                         "sim:cores=3,ub_bytes=65536,block_bytes=512,headroom_bytes=0"};

// Which of two NaNs an instruction passes on depends on the order that the compiler chose.
void RunAndUnifyNans(const Call& call) {
  EXPECT_OK(Executor(call).Run());
  for (const Argument& argument : call.arguments) {
    if (!argument.given || !argument.parameter->IsElementwise()) continue;
    for (const Tensor& tensor : argument.tensors) {
      Values values = tensor.Read();
      const auto is_nan = [](double value) { return std::isnan(value); };
      if (std::none_of(values.begin(), values.end(), is_nan)) continue;
      std::replace_if(values.begin(), values.end(), is_nan, NAN);
      tensor.Write(values);
    }
  }
}

// The snapshots hold every byte of every buffer, so a stored tail or gap would show.
void ExpectAgreement(const Call& call, const Names& profiles = kProfiles) {
  const Snapshot before(call);
  RunAndUnifyNans(call);
  EXPECT_FALSE(before.IsCurrent()) << "the call wrote nothing";
  const Snapshot on_cpu(call);
  for (const std::string& profile : profiles) {
    const OnDevice device(profile);
    before.Restore();
    RunAndUnifyNans(call);
    EXPECT_TRUE(on_cpu.IsCurrent());
  }
}

template <class Body>
void ForEachOperatorAndDtype(const Body& body) {
  const OnDevice cpu("cpu");
  const Json definitions = DescribeOperators();
  ASSERT_GE(definitions.size(), 4U);
  for (const Json& definition : definitions) {
    if (definition["family"] != "optimizers" || definition["engine"] != "stream") continue;
    const Operator& op = Described(definition["name"]);
    for (const aclDataType dtype : op.dtypes) {
      SCOPED_TRACE(testing::Message() << op.name << " in dtype " << dtype);
      body(Variant{&op, dtype}, definition);
    }
  }
}

TEST(Agreement, OnTailsAndLists) {
  ForEachOperatorAndDtype([](const Variant& variant, const Json&) {
    for (const int64_t length : {1, 17, 384, 1543}) {
      SCOPED_TRACE(length);
      ExpectAgreement(Call(variant, {{length}, {3}, {2, 65}, {1}}));
    }
  });
}

TEST(Agreement, WithEachFlagAndWithoutOptionalTensors) {
  ForEachOperatorAndDtype([](const Variant& variant, const Json& definition) {
    for (size_t k = 0; k < definition["params"].size(); ++k) {
      const Json& param = definition["params"][k];
      Call call(variant, {{333}, {5}});
      if (param["kind"] == "bool") {
        call.arguments[k].number = 1;
      } else if (param["optional"] && param["used_if"].is_null()) {
        call.arguments[k].given = false;
      } else {
        continue;
      }
      SCOPED_TRACE(call.arguments[k].parameter->name);
      ExpectAgreement(call, {kProfiles[1]});
    }
  });
}

TEST(Agreement, InPlaceOnViews) {
  const LayoutRule mixed = [](const Parameter& parameter, const Dims& shape) {
    const Dims strides[] = {{}, {1, shape[0]}, {2 * shape[1] + 3, 2}};
    const int64_t position = std::string_view(parameter.name).size();
    return Layout{shape, strides[position % 3], position % 5};
  };
  ForEachOperatorAndDtype([&](Variant variant, const Json&) {
    variant.options.in_place = true;
    ExpectAgreement(Call(variant, {{23, 31}, {4, 5}}, mixed));
  });
}

TEST(Agreement, OnSpecialValuesWithEachInstructionSet) {
  const Values special = {0, -0.0, 1e-40, -3e-8, 6e4, -1, INFINITY, NAN, 3e38, 0.3, -INFINITY};
  ForEachIsa([&] {
    ForEachOperatorAndDtype([&](const Variant& variant, const Json&) {
      Call call(variant, {{301}});
      Values values = special;
      for (const Argument& argument : call.arguments) {
        if (!argument.parameter->IsElementwise()) continue;
        call.Set(argument.parameter->name, values);
        values.push_back(0.7);  // Another period, so that the values meet in many combinations.
      }
      ExpectAgreement(call, {kProfiles[1]});
    });
  });
}

TEST(Agreement, WithSingleBuffering) {
  const ScopedSetting single("OPSNN_DISABLE", "double_buffer");
  ForEachOperatorAndDtype([](const Variant& variant, const Json&) {
    ExpectAgreement(Call(variant, {{777}, {9}}), {kProfiles[1]});
  });
}

TEST(Agreement, OnListsOfMixedDtypes) {
  ForEachOperatorAndDtype([](const Variant& variant, const Json& definition) {
    if (!definition["mixed_dtypes"] || variant.dtype == ACL_FLOAT) return;
    Call call(variant, {{333}, {70}, {5}});
    const Call wide({variant.op, ACL_FLOAT}, {{333}, {70}, {5}});
    for (size_t k = 0; k < call.arguments.size(); ++k) {
      if (call.arguments[k].tensors.size() != 3) continue;
      call.arguments[k].tensors[1] = wide.arguments[k].tensors[1];
    }
    ExpectAgreement(call);
  });
}

TEST(Agreement, SimAlsoMatchesTheFloat64References) {
  const OnDevice sim(kProfiles[1]);
  for (const Variant& variant : FullVariants()) {
    EXPECT_TRUE(MatchesReference(Call(variant, {{515}, {7}}))) << variant;
  }
}

TEST(Agreement, EmptyAndSkippedCallsWriteNothing) {
  const OnDevice sim("sim");
  Call skipped = CallOf("FusedAdam", {100});
  skipped.Set("foundInfOptional", {1});
  for (const Call& call : {skipped, CallOf("AdamApplyOneWithDecay", {0}),
                           CallOf("ApplyCenteredRMSProp", {0}), CallOf("ApplyAdadelta", {3, 0})}) {
    const Snapshot before(call);
    EXPECT_OK(Executor(call).Run());
    EXPECT_TRUE(before.IsCurrent()) << call.op().name;
  }
}

}  // namespace
}  // namespace opsnn::test
