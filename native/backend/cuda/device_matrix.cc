#include "backend/cuda/device_matrix.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "backend/cuda/compress.h"
#include "backend/cuda/device.h"

namespace swimbird::cuda {
namespace {

constexpr size_t kSlabBytes = 2 << 20;
constexpr int kMostLoadThreads = 16;

size_t data_bytes(MatrixShape shape, WeightFormat format) {
  return ceil_div(shape.rows, kGroupRows) * group_bytes(format, shape.columns);
}

// Calls work(i) for each i below `count`, on up to `threads` threads, and passes on an error.
void in_parallel(int count, int threads, const std::function<void(int)>& work) {
  std::atomic<int> next = 0;
  const auto take_turns = [&] {
    for (int i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> others;
  for (int i = 1; i < std::min(threads, count); ++i) others.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (auto& other : others) other.get();
}

}  // namespace

size_t DeviceMatrix::bytes(MatrixShape shape, WeightFormat format) {
  constexpr size_t kWeightsPerEscape = 1000;  // normally distributed weights have one in several thousand
  const size_t rows = round_up(shape.rows, kGroupRows);
  size_t total = data_bytes(shape, format) + rows * factors_per_row(format, shape.columns) * sizeof(Bf16);
  if (format == WeightFormat::kPacked) {
    total += rows * sizeof(int32_t) + rows * shape.columns / kWeightsPerEscape * sizeof(Escape);
  }
  return total;
}

template <class T>
const T* DeviceMatrix::keep(const std::vector<T>& values, Stream& stream) {
  std::byte* data = memory_.emplace_back(allocate_device(values.size() * sizeof(T))).get();
  stream.upload(data, values.data(), values.size() * sizeof(T));
  return reinterpret_cast<const T*>(data);
}

DeviceMatrix::DeviceMatrix(MatrixShape shape, WeightFormat format, const RowReader& read, Stream& stream, int threads)
    : Matrix(shape) {
  std::byte* data = memory_.emplace_back(allocate_device(data_bytes(shape, format))).get();
  view_ = {format, shape.rows, shape.columns, data, nullptr, nullptr, nullptr};

  const size_t slab_groups = ceil_div(kSlabBytes, group_bytes(WeightFormat::kBf16, shape.columns));
  const int slab_rows = static_cast<int>(slab_groups) * kGroupRows;
  std::vector<CompressedRows> slabs(ceil_div(shape.rows, slab_rows));
  std::mutex stream_mutex;
  in_parallel(static_cast<int>(slabs.size()), std::min(threads, kMostLoadThreads), [&](int index) {
    const int first = index * slab_rows, count = std::min(slab_rows, shape.rows - first);
    std::vector<Bf16> weights(static_cast<size_t>(round_up(count, kGroupRows)) * shape.columns);
    read(first, count, weights.data());
    const auto upload = [&](const auto& values) {
      const std::lock_guard lock(stream_mutex);
      stream.upload(data + index * slab_groups * group_bytes(format, shape.columns), values.data(),
                    std::span(values).size_bytes());
    };
    if (format == WeightFormat::kBf16) return upload(weights);
    slabs[index] = compress(format, weights, shape.columns);
    upload(std::vector(std::move(slabs[index].words)));
  });
  if (format == WeightFormat::kBf16) return;

  std::vector<Bf16> factors;
  std::vector<int32_t> escape_starts = {0};
  std::vector<Escape> escapes;
  for (const CompressedRows& slab : slabs) {
    factors.insert(factors.end(), slab.factors.begin(), slab.factors.end());
    for (const int32_t count : slab.escape_counts) escape_starts.push_back(escape_starts.back() + count);
    escapes.insert(escapes.end(), slab.escapes.begin(), slab.escapes.end());
  }
  view_.factors = keep(factors, stream);
  if (format != WeightFormat::kPacked) return;
  view_.escape_starts = keep(escape_starts, stream);
  view_.escapes = keep(escapes, stream);
}

}  // namespace swimbird::cuda
