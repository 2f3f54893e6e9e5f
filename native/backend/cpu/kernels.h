// The operations that are compiled once for each instruction set. A file in targets/ defines a few primitives and
// then includes kernels/all.h, inside its own namespace. System headers must come first, so they are all here.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <type_traits>
#include <utility>

#include "backend/cpu/panel_matrix.h"
#include "backend/cpu/thread_pool.h"
#include "backend/ops.h"

#define SB_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define SB_BEGIN_TARGET(features) \
  SB_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define SB_END_TARGET SB_PRAGMA(clang attribute pop)
#else
#define SB_BEGIN_TARGET(features) SB_PRAGMA(GCC push_options) SB_PRAGMA(GCC target(features))
#define SB_END_TARGET SB_PRAGMA(GCC pop_options)
#endif

#define SB_INLINE [[gnu::always_inline]] inline
#define SB_FLAT __attribute__((always_inline))  // for lambdas
#define SB_UNROLL SB_PRAGMA(GCC unroll 32)

namespace swimbird::cpu {

inline constexpr int kMaxHeadSize = 256;
inline constexpr size_t kThreadScratchBytes = 512 << 10;
inline constexpr int kBlendBits = 22;   // of a weight's fraction
inline constexpr int kBlendBytes = 64;  // a blended length is a multiple of this

struct Context {
  ThreadPool& pool;
  std::byte* shared;  // the prepared inputs of a Linear, or an Attention's tasks or span results
  std::byte* scratch;
  size_t scratch_stride;  // at least kThreadScratchBytes, and two padded rows of logits

  template <class T>
  T* thread_scratch(int thread) const {
    return reinterpret_cast<T*>(scratch + thread * scratch_stride);
  }
};

// A page holds, for each KV head, its keys as [size / 2][token][2] and its values as [token / 2][padded size][2].
// Both are operands of the matrix kernel as they stand.
struct KvLayout {
  explicit KvLayout(int head_size) : key_values(kPageTokens * head_size), padded_size(round_up(head_size, 16)) {}

  int head_page_values() const { return key_values + kPageTokens * padded_size; }

  Bf16* keys(const KvCache& cache, int head, int page) const {
    return static_cast<Bf16*>(cache.data) + (static_cast<size_t>(head) * cache.pages + page) * head_page_values();
  }

  int key_values;
  int padded_size;
};

// Attention starts afresh on each span of keys, so that threads can take spans of one sequence.
inline constexpr int kSpanKeys = 1024;

struct SpanResult {
  float outputs[kMaxHeadSize];  // not yet divided by the total
  float base;                   // the score whose weight is 1, as a power of two
  float total;
};

// With more sequences than this, their heads alone share out evenly.
inline int most_split_runs(HeadShape shape, int threads) { return 2 * threads / shape.kv_heads; }

struct Kernels {
  const char* name;
  bool packs_by_default;  // it decodes packed weights faster than a core reads them from memory
  const WeightFormat &plain, &packed, &int8, &int4;
  void (*norm)(const Norm&, const Context&);
  void (*rotate_and_store)(const RotateAndStore&, const Context&);
  void (*attention)(const Attention&, const Context&);
  void (*sample)(const Sample&, const Context&);
  void (*blend_lines)(const uint8_t* const* lines, const int32_t* weights, int count, int length, uint8_t* out);
};

// Each is null where this processor cannot run it.
const Kernels* avx512_kernels();
const Kernels* avx2_kernels();
const Kernels* neon_kernels();
const Kernels* portable_kernels();

// Fastest first.
inline std::vector<const Kernels*> runnable_kernels() {
  std::vector<const Kernels*> all = {avx512_kernels(), avx2_kernels(), neon_kernels(), portable_kernels()};
  std::erase(all, nullptr);
  return all;
}

}  // namespace swimbird::cpu
