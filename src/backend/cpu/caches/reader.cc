#include "backend/cpu/caches/reader.h"

#include "backend/cpu/caches/loops.h"

namespace opsnn::cpu {
namespace {

bool HoldsForEachTensor(const CachedRows& source, bool (*holds)(const Heads&, int64_t features)) {
  const auto test = [&](const TensorView& tensor) {
    return holds(source.axes.Of(tensor, source.features), source.features);
  };
  return source.axes.chunk < 0 && std::ranges::all_of(source.tensors, test) &&
         (source.prefix == nullptr || test(*source.prefix));
}

}  // namespace

CacheReader::CacheReader(const CachedAttentionProblem& problem, const CachedRows& source, Isa isa,
                         Room& room)
    : problem_(problem),
      source_(source),
      isa_(isa),
      is_plain_(IsPlain(source)),
      chunk_features_(source.features),
      // The load of a last chunk may fill a vector up.
      staged_(AttentionLoopsOf<float>(isa), kMostStaged, source.features + kLoopStep, room),
      factors_(staged_.loops, source.scale ? 2 : 0, std::max(source.features, kMostStaged), room) {
  if (source.tensors.empty()) return;
  const TensorView& first = source.tensors.front();
  heads_ = source.axes.Of(first, source.features);
  if (source.axes.chunk < 0) return;
  chunk_features_ = first.shape().back();
  chunk_stride_ = StepOf(first, source.axes.chunk);
}

bool CacheReader::IsPlain(const CachedRows& source) {
  return HoldsForEachTensor(source, [](const Heads& heads, int64_t /*features*/) {
    return IsFloat(heads.first.dtype) && heads.first.column_stride == 1;
  });
}

bool CacheReader::HeadsAdjoin(const CachedRows& source) {
  return HoldsForEachTensor(
      source, [](const Heads& heads, int64_t features) { return heads.head_stride == features; });
}

auto CacheReader::Locate(const QueryBlock& block, int64_t key) const -> Stretch {
  const auto stretch = [&](const Heads& heads, int64_t page, int64_t place, int64_t count) {
    return Stretch{heads.At(page, block.key_head).From(place, 0), count, page, place};
  };
  if (problem_.page_table != nullptr) {
    const int64_t rows = problem_.page_rows, place = key % rows;
    return stretch(heads_, problem_.PageOf(block.entry, key / rows), place, rows - place);
  }
  const int64_t shared = problem_.prefix_length;
  if (key < shared) {
    return stretch(source_.axes.Of(*source_.prefix, features()), 0, key, shared - key);
  }
  // A member of a list has one entry, and so no step to the next.
  return stretch(source_.axes.Of(source_.TensorOf(block.entry), features()), block.entry,
                 block.sequence.keys.first + key - shared, block.sequence.keys.size() - key);
}

Matrix CacheReader::Read(const QueryBlock& block, IndexRange keys) const {
  for (int64_t key = keys.first; key < keys.end;) {
    Stretch stretch = Locate(block, key);
    stretch.count = std::min(stretch.count, keys.end - key);
    if (is_plain_ && stretch.count == keys.size()) return stretch.rows;
    const int64_t row = key - keys.first;
    if (source_.scale) {
      Decode(block, key, stretch, row);
    } else {
      for (int64_t j = 0; j < features(); j += chunk_features_) {
        staged_.loops.load(stretch.rows.Moved(j / chunk_features_ * chunk_stride_), stretch.count,
                           chunk_features_, 1, staged_.From(row, j));
      }
    }
    key += stretch.count;
  }
  return staged_.AsMatrix(0);
}

void CacheReader::Decode(const QueryBlock& block, int64_t key, const Stretch& stretch,
                         int64_t row) const {
  using enum CachedRows::Scaling;
  const bool by_row = source_.scaling != kByFeature, by_page = source_.scaling == kByPlaceInPage;
  const int64_t count = by_row ? stretch.count : features();
  const auto load = [&](const std::optional<Heads>& from, int64_t to) {
    if (!from) return factors_.Clear(to, 1);
    const Matrix first = by_page ? from->At(stretch.page, block.key_head).From(stretch.place, 0)
                                 : from->At(block.entry, block.key_head).From(key, 0);
    Convert(LoopsFor(isa_),
            {first.data, first.dtype, by_row ? first.row_stride : first.column_stride},
            {factors_.AsMatrix(to).data, kFloat32}, count);
  };
  load(source_.scale, 0);
  load(source_.offset, 1);
  for (int64_t j = 0; j < features(); j += chunk_features_) {
    const int64_t factor = by_row ? 0 : j;
    CacheLoopsFor(isa_).decode({stretch.rows.Moved(j / chunk_features_ * chunk_stride_),
                                stretch.count, chunk_features_, factors_.At(0, factor),
                                factors_.At(1, factor), by_row, staged_.At(row, j), staged_.pitch});
  }
}

}  // namespace opsnn::cpu
