// The bare loops that `opsnn info` and `opsnn bench` measure the machine with.
#include "limits/limits.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace nb = nanobind;
using namespace nb::literals;

namespace opsnn::python {
namespace {

using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Buffers = std::vector<std::vector<Bytes>>;  // By segment, then by stream.

std::vector<limits::Access> AccessOf(const std::vector<bool>& updated, bool overwrite) {
  const auto written = overwrite ? limits::Access::kWrite : limits::Access::kUpdate;
  std::vector<limits::Access> streams;
  streams.reserve(updated.size());
  for (const bool is_updated : updated) {
    streams.push_back(is_updated ? written : limits::Access::kRead);
  }
  return streams;
}

std::vector<limits::Segment> SegmentsOf(const Buffers& buffers) {
  std::vector<limits::Segment> segments;
  for (const std::vector<Bytes>& position : buffers) {
    limits::Segment& segment = segments.emplace_back();
    segment.bytes = position.empty() ? 0 : position.front().size();
    for (const Bytes& buffer : position) {
      if (buffer.size() != segment.bytes) {
        throw std::invalid_argument("MemoryLimit: the buffers of a segment must be equally long");
      }
      segment.buffers.push_back(buffer.data());
    }
  }
  return segments;
}

// Keeps alive the arrays that the loop runs over.
class OwningMemoryLimit : public limits::MemoryLimit {
 public:
  OwningMemoryLimit(const std::vector<bool>& updated, Buffers buffers, int threads, bool overwrite)
      : MemoryLimit(AccessOf(updated, overwrite), SegmentsOf(buffers), threads),
        buffers_(std::move(buffers)) {}

 private:
  Buffers buffers_;
};

}  // namespace

void BindLimits(nb::module_& module) {
  using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<OwningMemoryLimit>(module, "MemoryLimit")
      .def(nb::init<const std::vector<bool>&, Buffers, int, bool>(), "updated"_a,
           "segments"_a.noconvert(), "threads"_a, "overwrite"_a = false)
      .def("measure", &OwningMemoryLimit::Measure, ReleaseGil())
      .def_prop_ro("bytes", &OwningMemoryLimit::bytes);
  module.def("compute_limit", &limits::ComputeLimit, "threads"_a, ReleaseGil());
}

}  // namespace opsnn::python
