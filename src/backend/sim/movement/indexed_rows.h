// What gathers and scatters share. Both pair the *items* of a dense tensor with rows of a table,
// and an item's *key* is the number of its row. A row may be a single element.
#pragma once

#include "backend/sim/movement/tiled_task.h"
#include "engine/joint_indexing.h"

namespace opsnn::sim::movement {

// These two run on the host, before a launch.
int64_t CountTrue(const TensorView& mask);
void ExpectIndicesWithin(std::string_view name, const TensorView& index, int64_t least,
                         int64_t end);

class IndexedRows {
 public:
  // Items come in the order of the dense tensor's memory, unless a scatter needs their groups.
  enum class Use { kGather, kAtomicScatter, kScatter };

  // These add the tensors to the kernel, unless there are no items. With data, they refuse what cpu
  // refuses.
  IndexedRows(TiledKernel& kernel, const TiledCall& given, Use use, const Indexing& at);
  IndexedRows(TiledKernel& kernel, const TiledCall& given, Use use, const JointIndices& joint,
              const TensorView& dense);

  // For keys that follow from a number that is looked up for each item. A negative key leaves the
  // item out of a scatter.
  struct Lookup {
    std::string_view name;
    TensorView numbers;
    std::function<int64_t(int64_t item)> place;  // In row-major order.
    std::function<int64_t(int64_t item, int64_t number)> key;
  };
  // Of tensors that the kernel has already.
  IndexedRows(TiledKernel& kernel, const TiledCall& given, int dense, int table, Lookup lookup);

  bool empty() const { return dense_ < 0; }
  int dense() const { return dense_; }  // Items by the elements of a row.
  int table() const { return table_; }  // Keys by the same.
  // What a scatter merges into: the table, unless that has only a rounded copy of its start.
  int start() const { return start_; }
  int64_t items() const { return items_.size(); }
  // For kScatter: the items come in groups of so many, and no two groups have a key in common.
  int64_t group() const { return group_; }

  // Those of a KeyReader that holds `keys` at a time.
  std::vector<QueueNeed> Queues(int64_t keys) const;

 private:
  friend class KeyReader;

  // One of the tensors of indices, which adds to the key.
  struct Term {
    std::string name;
    DType dtype;
    int tensor;
    int64_t weight, wrap;
    int64_t trues = -1;  // Of a mask.
  };

  // Sorts the lanes into those of a row and those of the items. Returns the latter.
  Indexing::Walk Arrange(TiledKernel& kernel, Use use, const Indexing& at, GlobalAxis indexed,
                         const TensorView& table, bool may_reorder);

  // In place of the table's strides it has what each axis adds to the key.
  Indexing::Walk items_;
  std::vector<Term> terms_;
  std::optional<Lookup> lookup_;  // Of the sole term.
  int64_t group_ = 0, last_picks_ = 1, block_bytes_;
  int dense_ = -1, table_ = -1, start_ = -1;
};

// These add a stage, for rows that are not empty. A scatter takes its rule and its dtypes from the
// problem.
void AddGather(TiledKernel& kernel, std::string stage, const IndexedRows& rows);
void AddScatter(TiledKernel& kernel, const TiledCall& given, std::string stage,
                const IndexedRows& rows, const ScatterProblem& problem);

// Works out keys on one core, a stretch of items at a time.
class KeyReader {
 public:
  struct Keys {
    Buffer buffer;
    const int64_t* data;  // Null in a run without data.
    int64_t count;
  };

  // The stage's queues from `first_queue` on are rows.Queues(keys).
  KeyReader(Core& core, const IndexedRows& rows, int64_t first_queue, int64_t keys);

  // Those of `least` items or more, which are valid until the next call.
  Keys From(int64_t item, int64_t least);

 private:
  // Walks a mask from one true element to the next.
  struct MaskCursor {
    int64_t nth = -1, at = -1;
    int64_t first = 0, count = 0;  // The part that its buffer holds.
    Core::Operand held{};
  };

  void Read();
  void LookUp(const IndexedRows::Lookup& lookup);
  int64_t NthTrue(size_t term, int64_t nth);
  void Hold(size_t term, int64_t element);

  Core& core_;
  const IndexedRows& rows_;
  int64_t first_queue_, capacity_;
  int64_t first_ = 0, count_ = 0;
  Core::Operand keys_{};
  std::vector<MaskCursor> cursors_;  // By term.
};

}  // namespace opsnn::sim::movement
