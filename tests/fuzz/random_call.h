// A call of any operator, drawn from its definition alone.
#pragma once

#include "fuzz/arguments.h"
#include "fuzz/choices.h"

namespace opsnn::test {

enum class Size {
  kTiny,  // Many tensors have one element.
  kSmall,
  kLarge,  // Enough for several threads.
  kVast,   // Up to the library's limits and beyond, with no memory: for phase 1 alone.
};

class RandomCall : public AnyCall {
 public:
  RandomCall(const Signature& op, Choices& choices, Size size);

  // Redraws whichever argument the library objects to, until it objects to none. Returns whether
  // that came about.
  bool MakeValid();

  // Changes one argument for the worse: an extreme number, a null, another shape, shared memory.
  void Spoil();

 private:
  bool Fits(const Dims& shape) const;
  Dims DrawShape();
  View DrawView(aclDataType dtype, const Dims& shape);
  void Place(View& view);
  void Draw(size_t p);
  void Repair(const std::string& complaint);
  void SpoilView(View& view);

  Choices* choose_;
  Size size_;
  // Arguments mostly share these, or few calls would be valid.
  Dims shape_;
  aclDataType dtype_;
  int64_t list_length_;
};

// Calls that the current device has run, on their contents from before. There may be fewer than
// `count` of an operator that is hard to satisfy by chance.
std::vector<AnyCall> CallsThatRun(const Signature& op, int count, Size size = Size::kSmall);

}  // namespace opsnn::test
