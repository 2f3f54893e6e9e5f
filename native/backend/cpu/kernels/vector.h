// Loads, stores, reductions and elementary functions on vectors.

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLog2E = 1.44269504f;

// These take the number of values left in the row. Lanes past its end read as `padding` and are not written.
SB_INLINE F32 load(const float* from, int left = kLanes, float padding = 0) {
  return left >= kLanes ? load<F32>(from) : load_part(from, std::max(left, 0), splat(padding));
}

SB_INLINE F32 load(const Bf16* from, int left = kLanes) {
  return F32(widen_halves(left >= kLanes ? load<HalfU16>(from) : load_part(from, std::max(left, 0), HalfU16{})) << 16);
}

template <class T, class Vector>
SB_INLINE void store_lanes(T* to, Vector vector, int left) {
  if (left < kLanes) return store_part(to, std::max(left, 0), vector);
  memcpy(to, &vector, sizeof vector);
}

SB_INLINE void store(float* to, F32 vector, int left = kLanes) { store_lanes(to, vector, left); }
SB_INLINE void store(Bf16* to, F32 vector, int left = kLanes) { store_lanes(to, round_to_bf16(vector), left); }

// A NaN in `a` is dropped and one in `b` is kept.
SB_INLINE F32 max(F32 a, F32 b) { return a > b ? a : b; }
SB_INLINE I32 max(I32 a, I32 b) { return a > b ? a : b; }

SB_INLINE F32 lane_numbers() {
  F32 numbers;
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = static_cast<float>(lane);
  return numbers;
}

template <int kDistance, class Vector, size_t... kLane>
SB_INLINE Vector swap_lanes(Vector vector, std::index_sequence<kLane...>) {
  return __builtin_shufflevector(vector, vector, (kLane ^ kDistance)...);
}

template <int kDistance = kLanes / 2>
SB_INLINE float sum_lanes(F32 vector) {
  if constexpr (kDistance == 0) {
    return vector[0];
  } else {
    return sum_lanes<kDistance / 2>(vector + swap_lanes<kDistance>(vector, std::make_index_sequence<kLanes>()));
  }
}

template <int kDistance = kLanes / 2, class Vector>
SB_INLINE auto max_lanes(Vector vector) {
  if constexpr (kDistance == 0) {
    return vector[0];
  } else {
    return max_lanes<kDistance / 2>(max(vector, swap_lanes<kDistance>(vector, std::make_index_sequence<kLanes>())));
  }
}

// The terms are from the highest power down.
template <class... Terms>
SB_INLINE F32 polynomial(F32 x, float highest, Terms... terms) {
  F32 sum = splat(highest);
  ((sum = fma(sum, x, splat(terms))), ...);
  return sum;
}

// 2^x within 3e-7. Exactly 0 at minus infinity, and exactly 1 at 0.
SB_INLINE F32 exp2(F32 x) {
  return exp2_by(x, [](auto fraction) SB_FLAT {
    return polynomial(fraction, 1.33813025e-3f, 9.66636852e-3f, 5.55038101e-2f, 2.40223490e-1f, 6.93147181e-1f, 1.0f);
  });
}

// The same within 1.1e-4, far less than a rounding to bf16.
SB_INLINE F32 rough_exp2(F32 x) {
  return exp2_by(x,
                 [](auto fraction) SB_FLAT { return polynomial(fraction, 5.50089e-2f, 0.242211f, 0.693283f, 1.0f); });
}

// x * sigmoid(gate)
SB_INLINE F32 times_sigmoid(F32 x, F32 gate) { return x / (1 + exp2(gate * -kLog2E)); }

SB_INLINE F32 gelu_tanh(F32 x) { return times_sigmoid(x, x * fma(x * x, splat(0.0713548163f), splat(1.59576912f))); }

// erfc is Abramowitz and Stegun's 7.1.26, within 1.5e-7.
SB_INLINE F32 gelu_erf(F32 x) {
  const F32 z = max(x, -x) * 0.707106781f;
  const F32 t = 1 / fma(z, splat(0.3275911f), splat(1));
  const F32 series = polynomial(t, 1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f);
  const F32 tail = 0.5f * series * t * exp2(z * z * -kLog2E);
  return x * (x < 0 ? tail : 1 - tail);
}

// Calls body(row) for each row, in tasks of several rows. `row_work` is as ThreadPool::for_each counts it.
template <class Body>
void for_each_row(const Context& context, int rows, int row_work, const Body& body) {
  constexpr int kTaskRows = 8;
  context.pool.for_each(ceil_div(rows, kTaskRows), 1.0 * rows * row_work, [&](int task, int) {
    for (int row = task * kTaskRows; row < std::min(rows, (task + 1) * kTaskRows); ++row) body(row);
  });
}
