#include "backend/sim/attention/key_reader.h"

#include "backend/cpu/convert.h"
#include "math/element.h"

namespace opsnn::sim::flash {
namespace {

KeyTensors AddCachedRows(AttentionOperands& x, const CachedAttentionProblem& problem,
                         const std::string& name, const CachedRows& source) {
  constexpr auto kInput = GlobalTensor::Role::kInput;
  const HeadAxes& axes = source.axes;
  const auto add = [&](const std::string& its_name, const TensorView& view) {
    if (view.dtype != source.tensors[0].dtype) {
      Fail(Fault::kUnsupported, "a tile of ", name, " has one dtype, and its tensors have ",
           source.tensors[0].dtype, " and ", view.dtype);
    }
    const int number = x.Add(its_name, kInput, axes.Of(view, source.features),
                             {axes.batch >= 0 ? view.dims[axes.batch] : 1, x.in.key_heads,
                              view.dims[axes.position], source.features});
    if (axes.chunk >= 0)
      x.tensors[number].axes[3] = JoinedAxis(view, 1U << axes.chunk | 1U << (axes.rank - 1));
    return number;
  };
  KeyTensors added{source.features, static_cast<int>(x.tensors.size()), source.tensors.size() > 1};
  for (const TensorView& view : source.tensors) add(name, view);
  if (source.prefix != nullptr) added.prefix = add(name + "'s prefix", *source.prefix);

  using enum CachedRows::Scaling;
  added.scaling = source.scaling;
  AttentionOperands::Shape4 shape{x.in.batch, x.in.key_heads, x.in.keys, 1};
  if (source.scaling == kByFeature) shape = {x.in.batch, x.in.key_heads, 1, source.features};
  if (source.scaling == kByPlaceInPage)
    shape = {problem.pages, x.in.key_heads, problem.page_rows, 1};
  if (source.scale) added.scale = x.Add(name + "'s scale", kInput, *source.scale, shape);
  if (source.offset) added.offset = x.Add(name + "'s offset", kInput, *source.offset, shape);
  return added;
}

}  // namespace

AttentionOperands OperandsOfCache(const CachedAttentionProblem& problem) {
  AttentionProblem plain = problem.attention;
  AttentionInputs& in = plain.in;
  if (in.batch == 0) return AttentionOperands::Of({}, false, GlobalTensor::Role::kOutput);
  in.rope_features = problem.rope_keys.features;
  in.query_rope = problem.rope_query;
  AttentionOperands x(plain, false, problem.packs_queries, in.queries, GlobalTensor::Role::kOutput);
  x.log_sum_of_nothing = -HUGE_VAL;
  x.keys[0] = AddCachedRows(x, problem, "key", problem.keys);
  if (in.rope_features > 0) x.keys[1] = AddCachedRows(x, problem, "key's rope", problem.rope_keys);
  x.values = AddCachedRows(x, problem, "value", problem.values);
  x.prefix_rows = problem.prefix_length;
  if (const TensorView* table = problem.page_table) {
    x.page_rows = problem.page_rows;
    x.page_table = AddTensor(x.tensors, {"blockTable",
                                         GlobalTensor::Role::kInput,
                                         table->dtype,
                                         DataOf(*table),
                                         {JoinedAxis(*table, 1), JoinedAxis(*table, 2)}});
  }

  ExpectFewUnits(static_cast<double>(in.batch));
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    const Sequence sequence = problem.SequenceOf(entry);
    x.segments.push_back({entry, sequence});
    const IndexRange padding{sequence.queries.end, in.queries};
    if (padding.empty() || (problem.packs_queries && entry + 1 < in.batch)) continue;
    x.segments.push_back({entry, {padding, {}}});  // Queries without keys, which do see the sinks.
  }
  return x;
}

PageNumbers::PageNumbers(QueueMaker& queues, const AttentionOperands& x)
    : core_(queues.core), x_(x) {
  if (x.page_table == kNoTensor) return;
  int64_t keys = 0;
  for (const AttentionSegment& segment : x.segments)
    keys = std::max(keys, segment.sequence.keys.size());
  queue_ = queues.Make("blockTable", x.DTypeOf(x.page_table),
                       keys > 0 ? CeilDiv(keys, x.page_rows) : 0, 2);
}

void PageNumbers::Load(const AttentionTile& tile) {
  if (x_.page_table == kNoTensor || std::exchange(entry_, tile.entry) == tile.entry) return;
  std::swap(pages_[0], pages_[1]);
  const int64_t count = CeilDiv(tile.sequence.keys.size(), x_.page_rows);
  VectorStep step;
  const Core::Operand& table =
      step.Reads(core_->Load(queue_, {x_.page_table, {{tile.entry, 1}, {0, count}}}), count);
  if (step.Run(*core_, count, 1)) {
    pages_[0].resize(count);
    for (int64_t k = 0; k < count; ++k)
      pages_[0][k] = LoadInteger(table.dtype, ElementIn(table, k));
  }
  core_->Release(table.buffer);
}

KeyReader::KeyReader(QueueMaker& queues, const AttentionOperands& x, const KeyTensors& source,
                     const AttentionPlan& plan)
    : core_(queues.core), x_(x), source_(source) {
  if (source.rows == kNoTensor) return;
  const int64_t elements = plan.keys * source.features;
  rows_ = queues.Make(x.tensors[source.rows].name, OperandDType(x, source), elements, plan.buffers,
                      kOperands);
  if (source.scale == kNoTensor) return;
  codes_ = queues.Make("codes", x.DTypeOf(source.rows), elements, plan.buffers);
  const int64_t factors =
      source.scaling == CachedRows::Scaling::kByFeature ? source.features : plan.keys;
  scales_ = queues.Make("scales", x.DTypeOf(source.scale), factors, plan.buffers);
  if (source.offset != kNoTensor)
    offsets_ = queues.Make("offsets", x.DTypeOf(source.offset), factors, plan.buffers);
}

// One copy for each stretch of rows: those of a page, of the shared prefix, or of the entry.
Buffer KeyReader::Gather(int64_t queue, int tensor, bool by_page, const AttentionTile& tile,
                         const PageNumbers& pages) const {
  const Buffer buffer = core_->local().Acquire(queue);
  const int64_t columns = x_.ColumnsOf(tensor);
  const IndexRange head{tile.key_head, tile.key_head + 1};
  const auto stretch = [&](IndexRange keys) -> GlobalBox {
    if (by_page) {
      const int64_t place = keys.first % x_.page_rows;
      return {tensor,
              {pages.Of(tile.entry, keys.first),
               {head.first, 1},
               {place, std::min(keys.size(), x_.page_rows - place)},
               {0, columns}}};
    }
    if (keys.first < x_.prefix_rows) {
      return x_.Box(source_.prefix, 0, head, keys.Within({0, x_.prefix_rows}), {0, columns});
    }
    return x_.Box(tensor + (source_.is_list ? static_cast<int>(tile.entry) : 0), tile.entry, head,
                  keys.Moved(tile.sequence.keys.first - x_.prefix_rows), {0, columns});
  };
  for (IndexRange keys = tile.keys; !keys.empty();) {
    const GlobalBox box = stretch(keys);
    core_->CopyIn(buffer.From((keys.first - tile.keys.first) * columns), box);
    keys.first += box.spans()[2].count;
  }
  return core_->Passed(buffer);
}

Buffer KeyReader::LoadFactors(int64_t queue, int tensor, const AttentionTile& tile,
                              const PageNumbers& pages) const {
  using enum CachedRows::Scaling;
  if (source_.scaling == kByPlaceInPage) return Gather(queue, tensor, true, tile, pages);
  return core_->Load(queue, x_.Box(tensor, tile.entry, {tile.key_head, tile.key_head + 1},
                                   source_.scaling == kByFeature ? IndexRange{0, 1} : tile.keys,
                                   {0, x_.ColumnsOf(tensor)}));
}

Buffer KeyReader::Load(const AttentionTile& tile, const PageNumbers& pages) const {
  const bool is_paged = x_.page_table != kNoTensor;
  if (source_.scale == kNoTensor) return Gather(rows_, source_.rows, is_paged, tile, pages);

  const bool by_row = source_.scaling != CachedRows::Scaling::kByFeature;
  const int64_t rows = tile.keys.size(), features = source_.features, count = rows * features;
  const int64_t factors = by_row ? rows : features;
  VectorStep step;
  const Core::Operand& numbers = step.Writes(core_->local().Acquire(rows_), count);
  const Core::Operand& codes =
      step.Reads(Gather(codes_, source_.rows, is_paged, tile, pages), count);
  const Core::Operand& scales =
      step.Reads(LoadFactors(scales_, source_.scale, tile, pages), factors);
  const Core::Operand* offsets = nullptr;
  if (source_.offset != kNoTensor)
    offsets = &step.Reads(LoadFactors(offsets_, source_.offset, tile, pages), factors);
  if (step.Run(*core_, count, 3)) {
    cpu::Convert(cpu::LoopsFor(core_->machine().settings.isa), {codes.data, codes.dtype},
                 {numbers.data, kFloat32}, count);
    for (int64_t f = 0; f < factors; ++f) {
      const auto factor = [f](const Core::Operand& x) {
        return static_cast<float>(LoadElement(x.dtype, ElementIn(x, f)));
      };
      const float scale = factor(scales), offset = offsets != nullptr ? factor(*offsets) : 0;
      float* number = ElementsIn<float>(numbers) + f * (by_row ? features : 1);
      for (int64_t k = 0; k < count / factors; ++k, number += by_row ? 1 : features)
        *number = (*number + offset) * scale;
    }
  }
  for (const Core::Operand* used : {&codes, &scales, offsets}) {
    if (used != nullptr) core_->Release(used->buffer);
  }
  return core_->Passed(numbers.buffer);
}

}  // namespace opsnn::sim::flash
