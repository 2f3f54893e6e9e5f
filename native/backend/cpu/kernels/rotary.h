// QK-norm, rotary embedding and the KV store.

// sin(π x) within 2e-7. The compiler can vectorise it, as it cannot the library's.
SB_INLINE float sine_of_half_turns(double x) {
  const double rounded = x + 0x1.8p52;  // leaves the nearest integer in the low bits
  const float angle = static_cast<float>((x - (rounded - 0x1.8p52)) * std::numbers::pi), square = angle * angle;
  float series = 1;
  SB_UNROLL
  for (int power = 13; power > 1; power -= 2) series = 1 - series * (square * (1.0f / (power * (power - 1))));
  const auto sign = static_cast<uint32_t>(std::bit_cast<uint64_t>(rounded) << 31);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(angle * series) ^ sign);
}

struct Rotation {
  void set(const Row& row, const Frequency* frequencies, int count) {
    float angles[kMaxHeadSize / 2];
    for (int i = 0; i < count; ++i)
      angles[i] = static_cast<float>(row.position[frequencies[i].axis]) * frequencies[i].radians;
    for (int i = 0; i < count; ++i) {
      sin[i] = sine_of_half_turns(angles[i] * std::numbers::inv_pi);
      cos[i] = sine_of_half_turns(angles[i] * std::numbers::inv_pi + 0.5);
    }
  }

  float cos[kMaxHeadSize / 2];
  float sin[kMaxHeadSize / 2];
};

void rotate_head(const Bf16* in, int size, const float* norm_weight, float epsilon, const Rotation& rotation,
                 Bf16* out) {
  float scale = 1;
  if (norm_weight) {
    F32 squares{};
    for (int i = 0; i < size; i += kLanes) squares = fma(load(in + i, size - i), load(in + i, size - i), squares);
    scale = inverse_root_mean(squares, size, epsilon);
  }
  const int half = size / 2;
  const auto normed = [&](int i) SB_FLAT {
    return norm_weight ? load(in + i, half) * (scale * load(norm_weight + i, half)) : load(in + i, half);
  };
  for (int next = 0; next < half; next += kLanes) {
    const int i = std::max(std::min(next, half - kLanes), 0);  // a last vector that overlaps is quicker than a part
    const F32 low = normed(i), high = normed(half + i);
    const F32 cos = load(rotation.cos + i, half), sin = load(rotation.sin + i, half);
    store(out + i, low * cos - high * sin, half);
    store(out + half + i, high * cos + low * sin, half);
  }
}

// Writing the first token of a pair clears the second, so attention can read whole words.
void store_value(const Bf16* value, int size, int token, const KvLayout& layout, Bf16* page) {
  Bf16* words = page + layout.key_values + token / 2 * 2 * layout.padded_size;
  for (int i = 0; i < layout.padded_size; i += kLanes) {
    const U32 high = U32(load(value + i, size - i));
    const U32 pair = token % 2 == 0 ? high >> 16 : high | (load<U32>(words + 2 * i) & 0xffff);
    memcpy(static_cast<void*>(words + 2 * i), &pair, sizeof pair);
  }
}

// A key is a word in each of many lines, so a page's worth of rows is stored one head at a time, while those are at
// hand.
void rotate_and_store_rows(const RotateAndStore& op, int first, int end) {
  const int heads = op.cache.shape.heads, kv_heads = op.cache.shape.kv_heads, size = op.cache.shape.size;
  const KvLayout layout(size);
  const auto input = [&](int row, int head) {
    return op.qkv + (static_cast<size_t>(row) * (heads + 2 * kv_heads) + head) * size;
  };
  Rotation rotations[kPageTokens];
  for (int row = first; row < end; ++row) {
    rotations[row - first].set(op.rows[row], op.frequencies, size / 2);
    for (int head = 0; head < heads; ++head) {
      Bf16* query = op.q + (static_cast<size_t>(row) * heads + head) * size;
      rotate_head(input(row, head), size, op.q_norm, op.epsilon, rotations[row - first], query);
    }
  }

  // The values of a pair of entries share words, so whoever stores the first stores both.
  const auto past_pair = [&](int row) {
    return row + (row > 0 && row < op.count && op.rows[row].kv_index == (op.rows[row - 1].kv_index | 1));
  };
  for (int head = 0; head < kv_heads; ++head) {
    const auto page = [&](int row) { return layout.keys(op.cache, head, op.rows[row].kv_index / kPageTokens); };
    for (int row = first; row < end; ++row) {
      Bf16 key[kMaxHeadSize];
      rotate_head(input(row, heads + head), size, op.k_norm, op.epsilon, rotations[row - first], key);
      Bf16* words = page(row) + op.rows[row].kv_index % kPageTokens * 2;
      for (int i = 0; i < size; i += 2) memcpy(words + i * kPageTokens, key + i, 2 * sizeof(Bf16));
    }
    for (int row = past_pair(first), last = past_pair(end); row < last; ++row) {
      store_value(input(row, heads + kv_heads + head), size, op.rows[row].kv_index % kPageTokens, layout, page(row));
    }
  }
}

void rotate_and_store(const RotateAndStore& op, const Context& context) {
  const int task_rows = std::clamp(op.count / context.pool.threads(), 1, kPageTokens);
  const double work = 32.0 * op.count * op.cache.shape.heads * op.cache.shape.size;
  context.pool.for_each(ceil_div(op.count, task_rows), work, [&](int task, int) {
    rotate_and_store_rows(op, task * task_rows, std::min((task + 1) * task_rows, op.count));
  });
}
