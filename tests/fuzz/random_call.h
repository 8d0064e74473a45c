// A call of any operator, drawn from its definition alone.
#pragma once

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "opsnn/opsnn.h"
#include "support/tensor.h"

namespace opsnn::test {

struct Parameter {
  std::string name;
  opsnnArgumentKind kind;
  bool output, writes, optional;
  std::vector<aclDataType> dtypes;
  std::vector<std::string> choices;
  std::vector<double> defaults;  // None or one.
};

struct Signature {
  std::string name;
  std::vector<Parameter> parameters;
};

std::vector<Signature> AllSignatures();

class RandomCall {
 public:
  RandomCall(const Signature& signature, uint64_t seed);

  // Redraws whichever argument the library objects to, until it objects to none. Returns whether
  // that came about.
  bool MakeValid();

  // Changes one argument for the worse: an extreme number, a null, another shape, shared memory.
  void Spoil(uint64_t seed);

  // Both phases, on memory of exactly the size that the views need.
  aclnnStatus Run() const;

  // Of every buffer, or of those that no written tensor uses.
  std::vector<Bytes> Contents(bool inputs_only = false) const;
  void Restore(const std::vector<Bytes>& contents) const;

  std::string Describe() const;

 private:
  struct View {
    aclDataType dtype;
    Dims shape, strides;
    int64_t offset;
    std::shared_ptr<Bytes> memory;
  };
  struct Argument {
    bool null = false;
    std::vector<View> views;
    std::vector<double> numbers;
    Dims integers;
  };
  class Packed;

  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  template <class T>
  T Pick(const std::vector<T>& options) {
    return options[Below(std::ssize(options))];
  }

  Dims DrawShape();
  View DrawView(aclDataType dtype, const Dims& shape);
  void Draw(size_t p);
  void Repair(const std::string& complaint);

  const Signature& signature_;
  std::mt19937_64 random_;
  // Arguments mostly share these, or few calls would be valid.
  Dims shape_;
  aclDataType dtype_;
  int64_t list_length_;
  std::vector<Argument> arguments_;
};

}  // namespace opsnn::test
