// Merges whole rows into a table. With the terms of a row side by side, its result stays in L1 and
// the table is written once.
#pragma once

#include "backend/cpu/movement/merging.h"

namespace opsnn::cpu {

using SortedTerms = std::span<const RowTerm>;

// A frequent token's row would lose its later terms to a total that has grown large.
inline constexpr int64_t kMostTermsAtOnce = 64;

// Whether a row with no more terms than that can go from its start to the table without a stop.
bool MergesInRegisters(const Indexing& at);

// By row, keeping the order within each. `terms` has room for twice their number.
SortedTerms SortByRow(RowTerm* terms, int64_t count, int64_t rows);

// If not, the table must have its start already, and only rows that have terms are visited.
bool WritesEveryRow(const Indexing& at);

// A unit is a term to merge, or a row that has to be written anyway.
EvenSplit SplitRows(const Indexing& at, int64_t terms, int threads);

// The first row with at least so many units before it.
int64_t RowAt(const Indexing& at, SortedTerms terms, int64_t units);

// Works out rows [first, end) of the table. Of the problem's picks it needs only these terms.
void MergeRows(const Settings& settings, const ScatterProblem& problem, SortedTerms terms,
               int64_t first, int64_t end);

}  // namespace opsnn::cpu
