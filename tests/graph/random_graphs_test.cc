// Seeded random graphs, with each pass on and off, against the same calls made one by one.
#include <set>

#include "graph/script.h"

namespace opsnn::test {
namespace {

// Its values are square matrices and columns, which it reads through all kinds of views and updates
// in place, so that a pass that moves or drops the wrong thing shows.
class RandomScript : public Script {
 public:
  explicit RandomScript(uint32_t seed) : Script(seed), side_(Pick<int64_t>({3, 17, 40})) {
    for (const opsnnGraphRole role : {OPSNN_GRAPH_INPUT, OPSNN_GRAPH_INPUT, OPSNN_GRAPH_STATE,
                                      OPSNN_GRAPH_CONSTANT, OPSNN_GRAPH_CONSTANT}) {
      const Dims strides = Pick<Dims>({{}, {}, {1, side_}, {side_ + 3, 1}});
      written_.push_back(Add(role, {side_, side_}, AnyDType(), strides).value);
    }
    for (const size_t count = 2 + random() % 40; nodes.size() < count;) TryNode();
    for (int k = 0; k < 2; ++k) {
      const View last = values[written_[written_.size() - 1 - k]].whole;
      Emit("InplaceCopy", {Output(last.shape), last}, 0);
    }
  }

  // Sums may be cut at other places, and so what follows from one may differ in its last bits.
  double Tolerance(int value) const {
    return !inexact_.contains(value) ? 0 : values[value].dtype == ACL_FLOAT ? 1e-4 : 1e-2;
  }

 private:
  template <class T>
  T Pick(const std::vector<T>& choices) {
    return choices[random() % choices.size()];
  }
  bool OneIn(uint32_t count) { return random() % count == 0; }
  aclDataType AnyDType() {
    return Pick<aclDataType>({ACL_FLOAT, ACL_FLOAT, ACL_BF16, ACL_FLOAT16});
  }

  // Mostly the latest value, so that chains form.
  View Operand(int64_t rows) {
    View view = values[OneIn(2) ? written_.back() : Pick(written_)].whole;
    if (view.shape[1] == 1) view = {view.value, {side_, side_}, {1, 0}};
    if (OneIn(6)) view = view.Transposed();
    if (OneIn(8)) view.strides[random() % 2] = 0;
    return view.Sliced(0, rows < side_ ? random() % 2 : 0, rows);
  }

  // A 16-bit temporary may keep more precision than its calls would, unless a cast wrote it.
  View Result(int64_t rows, int64_t columns) {
    if (rows == side_ && (columns == 1 || !OneIn(5))) {
      return OneIn(8) ? Add(OPSNN_GRAPH_OUTPUT, {side_, columns}, AnyDType())
                      : Temporary({side_, columns});
    }
    View old = Operand(rows);
    while (values[old.value].role == OPSNN_GRAPH_TEMPORARY && values[old.value].dtype != ACL_FLOAT)
      old = Operand(rows);
    return old;
  }

  // A call by itself may overlap its input in ways that a graph or a capture refuses.
  bool LastNodeIsTaken() const {
    Memory scratch = initial;
    const auto stream = NewStream();
    aclnnStatus status = RunEach(scratch, nodes.size() - 1);
    if (status == ACLNN_SUCCESS)
      Capture(stream, [&] { status = RunEach(scratch, nodes.size() - 1, stream); });
    return status == ACLNN_SUCCESS;
  }

  // Keeps the call if the operator takes it. Returns whether it did.
  bool Emit(const char* name, const std::vector<Arg>& arguments, size_t result, bool exact = true) {
    const int out = std::get<View>(arguments[result]).value;
    if (values[out].role == OPSNN_GRAPH_INPUT || values[out].role == OPSNN_GRAPH_CONSTANT)
      return false;
    Call(name, arguments);
    if (!LastNodeIsTaken()) {
      nodes.pop_back();
      if (std::ranges::count(written_, out) == 0) values[out].role = OPSNN_GRAPH_TEMPORARY;
      return false;
    }
    for (const Arg& argument : arguments) {
      const View* view = std::get_if<View>(&argument);
      exact &= view == nullptr || !inexact_.contains(view->value);
    }
    if (!exact) inexact_.insert(out);
    if (values[out].dtype != ACL_BOOL) written_.push_back(out);
    return true;
  }

  void TryNode() {
    const int64_t rows = OneIn(8) ? side_ - 1 : side_;
    const View x = Operand(rows), y = Operand(rows), square = Operand(side_);
    // A jump, such as a rounding to 16 bits or a comparison, would magnify a last bit.
    const bool x_exact = !inexact_.contains(x.value),
               exact = x_exact && !inexact_.contains(y.value);
    const auto result = [&](int64_t height, int64_t width, bool stays_exact) {
      View view = Result(height, width);
      if (stays_exact || values[view.value].dtype == ACL_FLOAT) return view;
      if (std::ranges::count(written_, view.value) == 0)
        values[view.value].role = OPSNN_GRAPH_TEMPORARY;
      return height == side_ ? Temporary({side_, width}) : values[0].whole;
    };
    const Dims axis = {1};
    switch (random() % 16) {
      case 0:
      case 1:
      case 2:
        Emit(Pick<const char*>({"Relu", "Tanh", "Sigmoid", "Gelu", "Neg", "Sin"}),
             {x, result(rows, side_, x_exact)}, 1);
        break;
      case 3:
      case 4:
        Emit(Pick<const char*>({"Add", "Sub"}), {x, y, Number{0.5}, result(rows, side_, exact)}, 3);
        break;
      case 5:
      case 6:
        Emit(Pick<const char*>({"Mul", "Maximum"}), {x, y, result(rows, side_, exact)}, 2);
        break;
      case 7:
        if (values[x.value].dtype == ACL_FLOAT) Emit("InplaceAdd", {x, y, Number{-1}}, 0);
        break;
      case 8:
        if (const View mask = Add(OPSNN_GRAPH_TEMPORARY, {side_, side_}, ACL_BOOL);
            rows == side_ && x_exact && Emit("GtScalar", {x, Number{0.25}, mask}, 2)) {
          Emit("SWhere", {mask, y, square, Temporary({side_, side_})}, 3);
        }
        break;
      case 9:
        if (const aclDataType dtype = AnyDType(); rows == side_ && x_exact)
          Emit("Cast", {x, dtype, Add(OPSNN_GRAPH_TEMPORARY, x.shape, dtype)}, 2);
        break;
      case 10:
      case 11:
        if (const View product = Temporary({side_, side_});
            Emit("Matmul", {square, Operand(side_), product, int64_t{0}}, 2, false)) {
          Emit("Muls", {product, Number{1.0 / side_}, Temporary({side_, side_})}, 2);
        }
        break;
      case 12:
        Emit("Mean", {square, axis, true, ACL_FLOAT, result(side_, 1, false)}, 4, false);
        break;
      case 13:
        Emit(Pick<const char*>({"Amax", "LogSumExp"}),
             {square, axis, true, result(side_, 1, false)}, 3, false);
        break;
      case 14:
        Emit("Softmax", {square, int64_t{1}, result(side_, side_, false)}, 2, false);
        break;
      default:
        if (nodes.empty()) break;
        Node again = Pick(nodes);
        if (const View* out = std::get_if<View>(&again.arguments.back());
            out != nullptr && out->shape[0] == side_ && std::string(again.name) != "Cast") {
          const bool was_exact = !inexact_.contains(out->value);
          again.arguments.back() = Temporary(out->shape);
          Emit(again.name, again.arguments, again.arguments.size() - 1, was_exact);
        }
    }
  }

  int64_t side_;
  std::vector<int> written_;
  std::set<int> inexact_;
};

// The passes, and all of them at once.
const std::vector<std::string> kDisabled = [] {
  std::vector<std::string> each = {"expand_composites", "drop_dead",      "drop_repeated",
                                   "match_patterns",    "fold_constants", "pack_weights",
                                   "choose_layouts",    "fuse_pointwise", "fuse_stores",
                                   "fuse_loads",        "share_arena"};
  std::string all = each[0];
  for (size_t i = 1; i < each.size(); ++i) all += "," + each[i];
  each.insert(each.end(), {all, ""});
  return each;
}();

uint32_t SeedCount() {
  const char* asked = std::getenv("OPSNN_TEST_GRAPHS");
  return asked != nullptr ? std::stoul(asked) : 60;
}

TEST(RandomGraphs, AgreeWithTheirCallsWithEachPassOnAndOff) {
  int programs = 0;
  for (uint32_t seed = 0; seed < SeedCount(); ++seed) {
    RandomScript script(seed);
    for (const std::string& disabled : kDisabled) {
      const ScopedSetting setting("OPSNN_DISABLE", disabled.c_str());
      ASSERT_TRUE(script.Agrees([&](int value) { return script.Tolerance(value); }))
          << "seed " << seed;
    }
    programs += script.CountAfter("\"Program\"");
  }
  EXPECT_GT(programs, 20);
}

void ExpectTheSameBitsWhenCaptured(uint32_t seeds) {
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    const RandomScript script(seed);
    Memory expected = script.initial, given = script.initial;
    ASSERT_OK(script.RunEach(expected));
    ASSERT_OK(script.RunCaptured(given));
    ASSERT_TRUE(given == expected) << "seed " << seed;
  }
}

TEST(RandomGraphs, KeepEveryBitOfEveryValueWhenCaptured) {
  ExpectTheSameBitsWhenCaptured(3 * SeedCount());
}

TEST(RandomGraphs, AgreeWithTheirCallsOnTheSimulator) {
  const ScopedSetting device("OPSNN_DEVICE", "sim");
  ExpectTheSameBitsWhenCaptured(SeedCount() / 2);
  for (uint32_t seed = 0; seed < SeedCount() / 2; ++seed) {
    RandomScript script(seed);
    ASSERT_TRUE(script.Agrees([&](int value) { return script.Tolerance(value); }))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace opsnn::test
