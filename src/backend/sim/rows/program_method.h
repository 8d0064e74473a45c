// Runs a program of the CPU's row engine on tiles in the unified buffer.
#pragma once

#include <deque>

#include "backend/cpu/rows/programs.h"
#include "backend/sim/rows/work.h"

namespace opsnn::sim {

// A program reaches the tensors of its request through a rows::Tile, and any others through its
// problem. So the caller replaces those others in the problem by the views that this class gives,
// which follow the operands through the buffer.
class ProgramMethod final : public RowMethod {
 public:
  // Starts a job with the tensors of the program's request. If they are empty, the job only fills
  // the results.
  template <class SomeProblem>
  static ProgramMethod& Begin(RowWork& work, const SomeProblem& problem, RowFlops flops) {
    auto method = std::make_shared<ProgramMethod>(work, *rows::ProgramFor(problem), flops);
    work.job().method = method;
    return *method;
  }

  ProgramMethod(RowWork& work, const rows::Program& program, RowFlops flops);

  // Null for an operand of -1.
  const TensorView* ViewOf(const RowWork& work, int operand);
  // Makes it an operand with a number for each row, or for each `rows_each` of them.
  void Replace(RowWork& work, const TensorView*& view, RowWork::Use use, int64_t rows_each = 1);

  // Once the problem has no other views left that its program would touch.
  template <class SomeProblem>
  void Run(const SomeProblem& problem) {
    make_ = [problem] { return rows::ProgramFor(problem); };
  }

  // Operands: for Program::BeginWith, and to take the two shared numbers that each row leaves.
  int label_weight = -1, class_weight = -1;
  int shared[2] = {-1, -1};

 private:
  void Gather(const RowTile& tile, int64_t before) override;
  void Merge(const RowTile& tile, int64_t before, int64_t added) override;
  void Settle(const RowTile& tile, const Reread& reread) override;
  void WritePiece(const RowTile& tile) override;
  void WriteRows(const RowTile& tile) override;

  struct Follower {
    int operand;
    int64_t rows_each;
    TensorView view;
  };
  class Piece;

  std::shared_ptr<rows::Program> ProgramOn(const RowTile& tile);
  rows::Block BlockOf(const RowTile& tile, bool is_settled) const;
  void Summarise(const RowTile& tile, const rows::Block& block, int64_t before);

  const Settings& settings_;
  rows::Request request_;
  int operands_[rows::kTensorRoles];  // By role; -1 for one that is absent or a constant.
  int scales_;                        // The field.
  int64_t length_;
  bool in_double_ = false;
  std::deque<Follower> followers_;
  std::function<std::shared_ptr<rows::Program>()> make_;
  std::vector<double> staged_;
};

}  // namespace opsnn::sim
