// The rows of a state never meet, so a unit of work is a band of rows of one head, which stays in
// the first cache while a sequence passes through it. A unit takes all sequences in order, so those
// that share a slot need no lock.
#include "backend/cpu/sequences/delta_rule.h"

#include <cmath>

#include "backend/cpu/matrix_copy.h"
#include "backend/cpu/sequences/delta_rule_loops.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/delta_rule.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

class DeltaRuleTask final : public CpuTask {
 public:
  DeltaRuleTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto p = Lower<DeltaRuleProblem>(call);
    pitch_ = RoundUp(p.key->dims[2], kDeltaColumnStep);
    bands_ = CeilDiv(p.value->dims[2], kBandRows);
    const bool writes = p.out->size > 0 || p.states->size > 0;
    const int64_t tokens = std::clamp<int64_t>(p.value->dims[0], 1, kLeastWork);
    split_ = SplitEvenly(writes ? p.value->dims[1] * bands_ : 0,
                         kLeastWork / tokens / kBandRows / std::max<int64_t>(pitch_, 1), team_);
    part_floats_ = (kBandRows + 2 * kTokens) * pitch_ + 2 * kTokens * kBandRows;
    scratch_bytes_ = split_.parts * part_floats_ * int64_t{sizeof(float)};
  }

  double Flops(const Call& call) const override {
    const auto p = Lower<DeltaRuleProblem>(call);
    return 7.0 * static_cast<double>(p.value->size) * static_cast<double>(p.key->dims[2]);
  }

 private:
  static constexpr int64_t kBandRows = 32;
  static constexpr int64_t kTokens = 8;  // So many are converted at a time.
  static constexpr int64_t kLeastWork = 1 << 15;

  struct Band {
    int64_t head, first_row, rows;
    float *state, *queries, *keys, *values, *out;
  };

  static int64_t IntegerAt(const TensorView& view, int64_t i) {
    return LoadInteger(view.dtype, ElementAt(view, i * StepOf(view, 0)));
  }

  static double NumberAt(const TensorView* view, int64_t token, int64_t head, double absent) {
    if (view == nullptr) return absent;
    return LoadElement(view->dtype,
                       ElementAt(*view, token * StepOf(*view, 0) + head * StepOf(*view, 1)));
  }

  static int64_t SequencesOf(const DeltaRuleProblem& p) {
    return p.lengths != nullptr ? p.lengths->size : 1;
  }

  static int64_t LengthOf(const DeltaRuleProblem& p, int64_t sequence) {
    return p.lengths != nullptr ? IntegerAt(*p.lengths, sequence) : p.value->dims[0];
  }

  static void CheckSequences(const DeltaRuleProblem& p) {
    int64_t used = 0;
    for (int64_t b = 0; b < SequencesOf(p); ++b) {
      const int64_t length = LengthOf(p, b), left = p.value->dims[0] - used;
      if (length < 0 || length > left) {
        Refuse("lengths: expected from 0 to the ", left, " tokens that are left, given ", length,
               " at position ", b);
      }
      used += length;
      if (p.accepted == nullptr || length == 0) continue;
      if (const int64_t accepted = IntegerAt(*p.accepted, b); accepted < 1 || accepted > length) {
        Refuse("accepted: expected from 1 to the sequence's length, ", length, ", given ", accepted,
               " at position ", b);
      }
    }
    for (int64_t token = 0; p.slots != nullptr && token < used; ++token) {
      if (const int64_t slot = IntegerAt(*p.slots, token); slot < 0 || slot >= p.states->dims[0]) {
        Refuse("stateIndices: expected an index below ", p.states->dims[0], ", given ", slot,
               " at position ", token);
      }
    }
  }

  static Matrix InScratch(float* data, int64_t pitch) {
    return {reinterpret_cast<std::byte*>(data), kFloat32, pitch, 1};
  }

  // The tokens from `token` on, by the features of one head from `feature` on.
  static Matrix TokensOf(const TensorView& x, int64_t token, int64_t head, int64_t feature) {
    return Matrix{DataOf(x), x.dtype, StepOf(x, 0), StepOf(x, 2)}
        .Moved(head * StepOf(x, 1))
        .From(token, feature);
  }

  static Matrix StateOf(const TensorView& states, int64_t slot, const Band& band) {
    return Matrix{DataOf(states), states.dtype, StepOf(states, 2), StepOf(states, 3)}
        .Moved(slot * StepOf(states, 0) + band.head * StepOf(states, 1))
        .From(band.first_row, 0);
  }

  void Copy(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns) const {
    if (rows > 0 && columns > 0) CopyMatrix(settings_, from, to, rows, columns);
  }

  void Store(const DeltaRuleProblem& p, const Band& band, int64_t slot) const {
    Copy(InScratch(band.state, pitch_), StateOf(*p.states, slot, band), band.rows, p.key->dims[2]);
  }

  // Up to kTokens tokens of one sequence.
  void Advance(const DeltaRuleProblem& p, const Band& band, int64_t first, int64_t count) const {
    const int64_t key_head = band.head / (p.value->dims[1] / p.key->dims[1]);
    const int64_t features = p.key->dims[2];
    Copy(TokensOf(*p.query, first, key_head, 0), InScratch(band.queries, pitch_), count, features);
    Copy(TokensOf(*p.key, first, key_head, 0), InScratch(band.keys, pitch_), count, features);
    Copy(TokensOf(*p.value, first, band.head, band.first_row), InScratch(band.values, kBandRows),
         count, band.rows);
    for (int64_t t = 0; t < count; ++t) {
      DeltaLoopFor(settings_.isa)(
          {band.state, RoundUp(band.rows, kDeltaRowStep), pitch_, band.queries + t * pitch_,
           band.keys + t * pitch_, band.values + t * kBandRows, band.out + t * kBandRows,
           std::exp(static_cast<float>(NumberAt(p.decay, first + t, band.head, 0))),
           static_cast<float>(NumberAt(p.rate, first + t, band.head, 1)),
           static_cast<float>(p.scale)});
      if (p.slots != nullptr) Store(p, band, IntegerAt(*p.slots, first + t));
    }
    Copy(InScratch(band.out, kBandRows), TokensOf(*p.out, first, band.head, band.first_row), count,
         band.rows);
  }

  void RunBand(const DeltaRuleProblem& p, const Band& band) const {
    const int64_t features = p.key->dims[2];
    int64_t token = 0;
    for (int64_t b = 0; b < SequencesOf(p); ++b) {
      const int64_t end = token + LengthOf(p, b);
      int64_t slot = b;
      if (p.slots != nullptr) {
        if (end == token) continue;
        slot = IntegerAt(*p.slots,
                         token + (p.accepted != nullptr ? IntegerAt(*p.accepted, b) - 1 : 0));
      }
      // A sequence that overflowed leaves NaN in the padding, which must not reach the next.
      if (p.initial == nullptr || features != pitch_)
        std::fill_n(band.state, kBandRows * pitch_, 0);
      if (p.initial != nullptr) {
        Copy(StateOf(*p.initial, slot, band), InScratch(band.state, pitch_), band.rows, features);
      }
      for (; token < end; token = std::min(token + kTokens, end)) {
        Advance(p, band, token, std::min(kTokens, end - token));
      }
      if (p.slots == nullptr) Store(p, band, b);
    }
    std::fill_n(band.out, kBandRows, 0);
    for (; token < p.out->dims[0]; ++token) {
      Copy(InScratch(band.out, kBandRows), TokensOf(*p.out, token, band.head, band.first_row), 1,
           band.rows);
    }
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<DeltaRuleProblem>(call);
    CheckSequences(p);
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      Band band{.state = reinterpret_cast<float*>(scratch) + part * part_floats_};
      band.queries = band.state + kBandRows * pitch_;
      band.keys = band.queries + kTokens * pitch_;
      band.values = band.keys + kTokens * pitch_;
      band.out = band.values + kTokens * kBandRows;
      std::fill_n(band.state, part_floats_, 0);
      for (int64_t unit = first; unit < end; ++unit) {
        band.head = unit / bands_;
        band.first_row = unit % bands_ * kBandRows;
        band.rows = std::min(kBandRows, p.value->dims[2] - band.first_row);
        RunBand(p, band);
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("bandRows", kBandRows),
            {"Threads take bands of rows of the heads' states."},
            split_};
  }

  int64_t pitch_, bands_, part_floats_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanDeltaRule(const Call& call, const Settings& settings, Device& device) {
  return Plan<DeltaRuleTask>(call, settings, device);
}

}  // namespace opsnn::cpu
