// One back end's side of a case: seeded inputs, memory that lasts as long as the case, and reading answers back.
//
// Large inputs repeat a few rows, and so do matrices, so their answers repeat too. The device works at full size and
// every value that it gives is compared, while the reference, whose side is abridged, computes each value once.
#pragma once

#include <algorithm>
#include <sstream>
#include <vector>

#include "backend/backend.h"

namespace swimbird::check {

// Neither divides a power of two, so no slip of a tile or a block lands on an equal value.
inline constexpr int kRowPeriod = 11;
inline constexpr int kOutputPeriod = 8 * 13;

// Rounding to bf16, even several times over, gives under a third of this.
inline constexpr double kRoundingTolerance = 0.02;

struct Answer {
  std::string what;
  int width;
  std::vector<float> values;
  double tolerance;  // relative
};

using Answers = std::vector<Answer>;

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

inline std::vector<Bf16> narrow(const std::vector<float>& values) {
  std::vector<Bf16> out(values.size());
  std::ranges::transform(values, out.begin(), to_bf16);
  return out;
}

// Repeats a table whose rows are `period` wide, across and down.
template <class T>
std::vector<T> tiled(const std::vector<T>& table, int period, int rows, int width) {
  std::vector<T> out(static_cast<size_t>(rows) * width);
  for (size_t row = 0; row < static_cast<size_t>(rows); ++row) {
    for (int first = 0; first < width; first += period) {
      std::copy_n(&table[row * period % table.size()], std::min(period, width - first), &out[row * width + first]);
    }
  }
  return out;
}

class Bench {
 public:
  Bench(Backend& on, bool abridged, int& graphs) : backend(on), abridged_(abridged), graphs_(graphs) {}

  Backend& backend;

  // How many of `count` things that repeat with `period` this side has.
  int extent(int count, int period) const { return abridged_ ? std::min(count, period) : count; }

  int new_graph_key() { return ++graphs_; }

  // Near enough to normal, never beyond 3.5 deviations, and exact in bf16. Both sides must draw alike.
  std::vector<float> noise(size_t count, float deviation = 1, float mean = 0) {
    std::vector<float> values(count);
    for (float& value : values) {
      const uint64_t bits = mix_bits(0x9e3779b97f4a7c15 * ++drawn_);
      const auto sum = static_cast<int>((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48));
      value = to_float(to_bf16(mean + deviation * static_cast<float>(sum - 2 * 0xffff) / 37837));
    }
    return values;
  }

  // Whole multiples of a power of two, from -7 to 7 and with a 7 in every 32, which FP8 and int4 hold exactly.
  std::vector<float> coarse_noise(int rows, int columns, float deviation) {
    const float unit = std::exp2(std::round(std::log2(deviation / 2)));
    std::vector<float> values = noise(static_cast<size_t>(rows) * columns, 2);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = unit * (i % columns % 32 == 0 ? std::copysign(7.f, values[i]) : std::nearbyint(values[i]));
    }
    return values;
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    auto* data = reinterpret_cast<T*>(memory_.emplace_back(backend.allocate(values.size() * sizeof(T))).get());
    write(data, values);
    return data;
  }

  template <class T>
  void write(T* to, const std::vector<T>& values) {
    backend.upload(to, values.data(), values.size() * sizeof(T));
  }

  // NaN in every float format, so that a value which is never written shows.
  template <class T>
  T* blank(size_t count) {
    return reinterpret_cast<T*>(upload(std::vector<uint8_t>(count * sizeof(T), 0xff)));
  }

  KvCache blank_cache(int pages, HeadShape shape) {
    return {blank<std::byte>(pages * backend.kv_page_bytes(shape)), pages, shape};
  }

  // The rows of `weights` repeat down the matrix, or down each half of a gated one from each half of `weights`.
  const Matrix* matrix(MatrixShape shape, const std::vector<float>& weights) {
    const std::vector<Bf16> rows = narrow(weights);
    const size_t columns = shape.columns, parts = shape.gated ? 2 : 1;
    const size_t height = shape.rows / parts, period = rows.size() / columns / parts;
    const auto read = [&](size_t first, size_t count, Bf16* out) {
      for (size_t row = first; row < first + count; ++row) {
        out = std::copy_n(&rows[(row / height * period + row % height % period) * columns], columns, out);
      }
    };
    return matrices_.emplace_back(backend.load_matrix(shape, read)).get();
  }

  template <class T>
  std::vector<T> read(const T* from, size_t count) {
    const Memory host = backend.allocate_host(count * sizeof(T));
    backend.download(host.get(), from, count * sizeof(T));
    backend.wait(backend.mark());
    const auto* first = reinterpret_cast<const T*>(host.get());
    return {first, first + count};
  }

  Answer answer(std::string what, const float* from, int rows, int width, double tolerance = kRoundingTolerance) {
    return {std::move(what), width, read(from, static_cast<size_t>(rows) * width), tolerance};
  }

  Answer answer(std::string what, const Bf16* from, int rows, int width, double tolerance = kRoundingTolerance) {
    Answer out{std::move(what), width, std::vector<float>(static_cast<size_t>(rows) * width), tolerance};
    std::ranges::transform(read(from, out.values.size()), out.values.begin(), to_float);
    return out;
  }

 private:
  const bool abridged_;
  int& graphs_;
  uint64_t drawn_ = 0;
  std::vector<Memory> memory_;
  std::vector<std::unique_ptr<Matrix>> matrices_;
};

}  // namespace swimbird::check
