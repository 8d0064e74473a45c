#include "backend/cpu/movement/sorted_rows.h"

namespace opsnn::cpu {
namespace {

using enum Indexing::Operand;
using Offsets = Indexing::Walk::Offsets;

size_t TermsBefore(SortedTerms terms, int64_t row) {
  return std::ranges::lower_bound(terms, row, {}, &RowTerm::row) - terms.begin();
}

class RowWriter {
 public:
  RowWriter(const Settings& settings, const ScatterProblem& problem)
      : at_(problem.at),
        rule_(problem.rule),
        across_(at_.lanes[0].strides),
        merge_(IndexLoopsFor(settings.isa).row_merge(rule_.merging, at_.dense.dtype)),
        writes_every_row_(WritesEveryRow(at_)),
        with_start_(at_.start && rule_.with_start),
        prefetches_(settings.enabled(Switch::kPrefetch)),
        is_direct_(MergesInRegisters(at_)),
        stager_(settings, problem,
                writes_every_row_ ? at_.table.size * SizeOf(at_.table.dtype) : 0) {}

  // Of those without terms.
  void StartRows(int64_t row, int64_t end) const {
    static constexpr std::byte kZero[8] = {};
    if (row == end || !writes_every_row_) return;
    const int64_t rows = end - row;
    at_.lanes.ForEachRun(0, at_.lanes.size(), [&](const Offsets& offsets, int64_t, int64_t count) {
      const Target to = TableAt(offsets, row);
      const Source from = at_.start ? StartAt(offsets, row) : Source{kZero, to.dtype, 0};
      const bool joined = to.pitch == count * to.stride && from.pitch == count * from.stride;
      stager_.out.Copy(from, to, joined ? 1 : rows, joined ? rows * count : count);
    });
  }

  // Of the first `count` terms. The others are only fetched ahead.
  void MergeRow(SortedTerms terms, int64_t count) {
    const int64_t lanes = at_.lanes.size(), row = terms[0].row;
    if (is_direct_ && count <= kMostTermsAtOnce) {
      const int64_t merged = rule_.merging == Merging::kMean ? count + (with_start_ ? 1 : 0) : 1;
      return merge_({at_.dense.data(), lanes, terms.data(), count, Known(terms, count),
                     with_start_ ? StartAt({}, row).data : nullptr, TableAt({}, row).data,
                     static_cast<double>(merged)});
    }
    for (int64_t first = 0; first < lanes; first += kTermStretch) {
      at_.lanes.ForEachRun(first, std::min(kTermStretch, lanes - first),
                           [&](const Offsets& offsets, int64_t /*done*/, int64_t length) {
                             MergeRun(offsets, length, terms, count);
                           });
    }
  }

 private:
  int64_t Known(SortedTerms terms, int64_t count) const {
    return prefetches_ ? std::ssize(terms) : count;
  }

  Target TableAt(const Offsets& offsets, int64_t row) const {
    return {ElementAt(at_.table, offsets[kTable] + row * at_.step), at_.table.dtype,
            across_[kTable], at_.step};
  }

  Source StartAt(const Offsets& offsets, int64_t row) const {
    const TensorView& start = at_.start.value();
    return {ElementAt(start, offsets[kStart] + row * at_.start_step), start.dtype, across_[kStart],
            at_.start_step};
  }

  void MergeRun(const Offsets& offsets, int64_t lanes, SortedTerms terms, int64_t count) {
    const int64_t row = terms[0].row;
    const DType type = stager_.type;
    if (with_start_) {
      stager_.cached.Copy(StartAt(offsets, row), {results_, type}, 1, lanes);
    } else {
      FillWithIdentity(rule_.merging, type, results_, lanes);
    }
    const bool adds = rule_.merging == Merging::kSum || rule_.merging == Merging::kMean;
    const bool has_totals = adds && type == kFloat32 && count > kMostTermsAtOnce;
    double totals[kTermStretch];
    if (has_totals) std::fill_n(totals, lanes, 0.0);
    for (int64_t first = 0; first < count; first += kMostTermsAtOnce) {
      MergeTerms(offsets, lanes, terms.subspan(first), std::min(kMostTermsAtOnce, count - first));
      if (!has_totals) continue;
      for (int64_t i = 0; i < lanes; ++i) totals[i] += LoadUnaligned<float>(results_ + 4 * i);
      FillWithIdentity(rule_.merging, type, results_, lanes);
    }
    if (has_totals) {
      stager_.cached.Copy({reinterpret_cast<std::byte*>(totals), kFloat64}, {results_, type}, 1,
                          lanes);
    }
    if (rule_.merging == Merging::kMean) {
      const auto merged = static_cast<double>(count);
      stager_.Average(results_, lanes, &merged, true, with_start_ ? 1 : 0);
    }
    stager_.Store(results_, {TableAt(offsets, row).data, at_.table.dtype, across_[kTable]}, 1,
                  lanes);
  }

  void MergeTerms(const Offsets& offsets, int64_t lanes, SortedTerms terms, int64_t count) {
    const TensorView& dense = at_.dense;
    if (across_[kDense] == 1 && IsFloat(dense.dtype)) {
      return merge_({ElementAt(dense, offsets[kDense]), lanes, terms.data(), count,
                     Known(terms, count), results_, results_, 1, true});
    }
    static constexpr std::byte kRowZero[4] = {};
    for (const RowTerm& term : terms.first(count)) {
      const std::byte* staged =
          stager_.Terms(offsets[kDense] + term.offset, across_[kDense], lanes, term.factor);
      MergeEach(rule_.merging, staged, {kRowZero, kInt32, 0}, lanes, {{results_, stager_.type}});
    }
  }

  const Indexing& at_;
  const ScatterRule& rule_;
  const Offsets& across_;
  const RowMerge merge_;
  const bool writes_every_row_, with_start_, prefetches_, is_direct_;
  MergeStager stager_;
  alignas(kCacheLine) std::byte results_[kTermStretchBytes] = {};
};

}  // namespace

// A radix sort, in as few passes as digits that suit the cache and the number of terms allow.
SortedTerms SortByRow(RowTerm* terms, int64_t count, int64_t rows) {
  constexpr int kLeastBits = 8, kMostBits = 12;
  const auto size = static_cast<size_t>(count);
  if (std::ranges::is_sorted(terms, terms + count, {}, &RowTerm::row)) return {terms, size};
  const int bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(rows - 1)));
  const int most = std::clamp(static_cast<int>(std::bit_width(size)), kLeastBits, kMostBits);
  const int64_t digit_bits = CeilDiv(bits, CeilDiv(bits, most));
  const int64_t digits = int64_t{1} << digit_bits;
  RowTerm* spare = terms + count;
  size_t next[(1 << kMostBits) + 1];
  for (int64_t shift = 0; shift < bits; shift += digit_bits) {
    const auto digit = [=](const RowTerm& term) { return term.row >> shift & (digits - 1); };
    std::fill_n(next, digits + 1, 0);
    for (const RowTerm& term : std::span(terms, size)) ++next[digit(term) + 1];
    for (int64_t k = 1; k < digits; ++k) next[k] += next[k - 1];
    for (const RowTerm& term : std::span(terms, size)) spare[next[digit(term)]++] = term;
    std::swap(terms, spare);
  }
  return {terms, size};
}

bool MergesInRegisters(const Indexing& at) {
  const Offsets& across = at.lanes[0].strides;
  const DType dtype = at.dense.dtype;
  return IsFloat(dtype) && at.lanes.rank() == 1 && at.lanes.size() >= 16 && across[kDense] == 1 &&
         at.table.dtype == dtype && across[kTable] == 1 &&
         (!at.start || (at.start->dtype == dtype && across[kStart] == 1));
}

bool WritesEveryRow(const Indexing& at) {
  if (!at.start) return true;
  return at.start->data() != at.table.data() && !at.empty() &&
         at.lanes.size() * at.extent == at.table.size;
}

EvenSplit SplitRows(const Indexing& at, int64_t terms, int threads) {
  if (at.table.size == 0) return {};
  return SplitEvenly(terms + (WritesEveryRow(at) ? at.extent : 0),
                     CeilDiv(kCopyBytesPerThread, at.lanes.size() * SizeOf(at.table.dtype)),
                     threads);
}

int64_t RowAt(const Indexing& at, SortedTerms terms, int64_t units) {
  const bool counts_rows = WritesEveryRow(at);
  int64_t low = 0;
  for (int64_t high = at.extent; low < high;) {
    const int64_t row = low + (high - low) / 2;
    if (static_cast<int64_t>(TermsBefore(terms, row)) + (counts_rows ? row : 0) < units) {
      low = row + 1;
    } else {
      high = row;
    }
  }
  return low;
}

void MergeRows(const Settings& settings, const ScatterProblem& problem, SortedTerms terms,
               int64_t first, int64_t end) {
  RowWriter writer(settings, problem);
  for (size_t k = TermsBefore(terms, first); k < terms.size() && terms[k].row < end;) {
    size_t count = 1;
    while (k + count < terms.size() && terms[k + count].row == terms[k].row) ++count;
    writer.StartRows(first, terms[k].row);
    writer.MergeRow(terms.subspan(k), static_cast<int64_t>(count));
    first = terms[k].row + 1;
    k += count;
  }
  writer.StartRows(first, end);
}

}  // namespace opsnn::cpu
