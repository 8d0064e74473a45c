#include "workload/workload.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <random>
#include <sstream>
#include <stdexcept>

namespace opsnn::bench {
namespace {

// Random values repeat with this prime period, which lets memcpy fill gigabytes.
constexpr size_t kPeriod = 4099;
constexpr size_t kSamplesPerTensor = 64;

// bf16 is truncated, which is good enough for making inputs.
void Store(aclDataType dtype, void* data, size_t index, double value) {
  const auto single = static_cast<float>(value);
  if (dtype == ACL_FLOAT) {
    static_cast<float*>(data)[index] = single;
  } else {
    static_cast<uint16_t*>(data)[index] =
        dtype == ACL_BF16 ? std::bit_cast<uint32_t>(single) >> 16 : aclFloatToFloat16(single);
  }
}

double Load(aclDataType dtype, const void* data, size_t index) {
  if (dtype == ACL_FLOAT) return static_cast<const float*>(data)[index];
  const uint16_t bits = static_cast<const uint16_t*>(data)[index];
  return dtype == ACL_BF16 ? std::bit_cast<float>(uint32_t{bits} << 16) : aclFloat16ToFloat(bits);
}

// One rounding to the dtype, plus a few fp32 roundings of terms of size about 1.
double Tolerance(aclDataType dtype, double expected) {
  const double rounding = dtype == ACL_FLOAT ? 0x1p-24 : dtype == ACL_FLOAT16 ? 0x1p-11 : 0x1p-8;
  return rounding * std::abs(expected) + 4 * FLT_EPSILON * std::max(1.0, std::abs(expected));
}

Stream WithSubnormals(Stream stream) {
  if (stream.role == Role::kGradient) return {stream.role, 0, 0};
  if (stream.role == Role::kState) return {stream.role, FLT_MIN / 16, FLT_MIN / 2};
  return stream;
}

limits::Access AccessOf(Role role) {
  if (role == Role::kResult) return limits::Access::kWrite;
  const bool updated = role == Role::kWeight || role == Role::kState;
  return updated ? limits::Access::kUpdate : limits::Access::kRead;
}

}  // namespace

Workload::List::List(const std::vector<Shape>& shapes, aclDataType dtype,
                     const std::vector<void*>& data) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    members.push_back(demo::Describe(shapes[i], dtype, data[i]));
  }
  whole.reset(aclCreateTensorList(members.data(), members.size()), aclDestroyTensorList);
}

Workload::Workload(std::string_view optimizer, aclDataType dtype, const std::vector<Shape>& shapes,
                   const char* device)
    : device_(device),
      optimizer_(FindOptimizer(optimizer)),
      dtype_(dtype),
      element_size_(aclDataTypeSize(dtype)),
      steps_(std::vector(shapes.size(), Shape{1}), ACL_INT64,
             std::vector<void*>(shapes.size(), &steps_done_)) {
  for (const Shape& shape : shapes)
    segments_.push_back({{}, demo::ElementCount(shape) * element_size_});
  for (size_t s = 0; s < optimizer_.streams.size(); ++s) {
    std::vector<void*> data;
    for (limits::Segment& segment : segments_) {
      data.push_back(segment.buffers.emplace_back(memory_.emplace_back(segment.bytes).data()));
    }
    streams_.emplace_back(shapes, dtype, data);
  }
  for (const double value : optimizer_.scalars) {
    void* data = memory_.emplace_back(element_size_).data();
    Store(dtype, data, 0, value);
    scalars_.emplace_back(aclCreateScalar(data, dtype), aclDestroyScalar);
    scalar_tensors_.emplace_back(demo::Describe({}, dtype, data), aclDestroyTensor);
  }
  Fill(Values::kOrdinary);
}

void Workload::Fill(Values values) {
  std::mt19937 random(1);
  std::vector<float> pattern(kPeriod);
  const size_t period_bytes = kPeriod * element_size_;
  for (size_t s = 0; s < streams_.size(); ++s) {
    const Stream stream =
        values == Values::kOrdinary ? optimizer_.streams[s] : WithSubnormals(optimizer_.streams[s]);
    std::uniform_real_distribution<double> draw(stream.low, stream.high);
    for (size_t i = 0; i < kPeriod; ++i) Store(dtype_, pattern.data(), i, draw(random));
#pragma omp parallel for schedule(dynamic) num_threads(demo::Threads())
    for (const limits::Segment& segment : segments_) {
      for (size_t at = 0; at < segment.bytes; at += period_bytes) {
        std::memcpy(static_cast<char*>(segment.buffers[s]) + at, pattern.data(),
                    std::min(period_bytes, segment.bytes - at));
      }
    }
  }
}

void Workload::Step(int count) {
  device_.MakeCurrent();
  for (int i = 0; i < count; ++i, ++steps_done_) {
    optimizer_.launch(*this);
    device_.Synchronize();
  }
}

std::vector<double> Workload::ValuesAt(size_t tensor, size_t element) const {
  std::vector<double> values;
  for (const void* data : segments_[tensor].buffers) values.push_back(Load(dtype_, data, element));
  return values;
}

void Workload::CheckedStep() {
  struct Sample {
    size_t tensor, element;
    std::vector<double> expected;
  };
  std::vector<Sample> samples;
  for (size_t tensor = 0; tensor < tensor_count(); ++tensor) {
    const size_t last = segments_[tensor].bytes / element_size_ - 1;
    for (size_t i = 0; i < kSamplesPerTensor; ++i) {
      const size_t element = last * i / (kSamplesPerTensor - 1);
      samples.push_back({tensor, element, ValuesAt(tensor, element)});
      optimizer_.reference(samples.back().expected, steps_done_);
    }
  }
  Step();
  for (const auto& [tensor, element, expected] : samples) {
    const std::vector<double> actual = ValuesAt(tensor, element);
    for (size_t s = 0; s < actual.size(); ++s) {
      if (std::abs(actual[s] - expected[s]) <= Tolerance(dtype_, expected[s])) continue;
      std::ostringstream message;
      message.precision(9);
      message << optimizer_.name << ": stream " << s << ", tensor " << tensor << ", element "
              << element << " is " << actual[s] << ", expected " << expected[s];
      throw std::runtime_error(message.str());
    }
  }
}

limits::MemoryLimit Workload::MemoryLimit() const {
  std::vector<limits::Access> accesses;
  for (const Stream& stream : optimizer_.streams) accesses.push_back(AccessOf(stream.role));
  return {accesses, segments_, demo::Threads()};
}

}  // namespace opsnn::bench
