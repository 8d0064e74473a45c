// The slots of the cells' formulas, which ops/recurrent/formulas.h gives. Inputs come first.
#pragma once

namespace opsnn::cells {

enum class Formula { kLstm, kGru, kLstmGradient, kGruGradient };

inline constexpr int kGates = 4;

// A gate is a function of four terms. The state is c in an LSTM, and h in a GRU.
struct Forward {
  enum Slot {
    kInputTerms = 0,
    kHiddenTerms = kInputTerms + kGates,
    kInputBiases = kHiddenTerms + kGates,
    kHiddenBiases = kInputBiases + kGates,
    kState = kHiddenBiases + kGates,
    kInputs,
    kActivations = kInputs,
    kH = kActivations + kGates,
    kC,
    kTanhC,
    kSlots
  };
};

// The gradient of the new h is dy + dh. kDhBefore lacks what reaches h through the hidden product.
struct Backward {
  enum Slot {
    kActivations = 0,
    kState = kActivations + kGates,
    kC,
    kDy,
    kDh,
    kDc,
    kInputs,
    kDinputTerms = kInputs,
    kDhiddenTerms = kDinputTerms + kGates,
    kDhBefore = kDhiddenTerms + kGates,
    kDcBefore,
    kSlots
  };
};

inline constexpr int kMostSlots = Forward::kSlots;

}  // namespace opsnn::cells
