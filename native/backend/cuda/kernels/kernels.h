// The kernels' launchers. Each only enqueues, and its launch shape depends on nothing but its arguments.
#pragma once

#include <cuda_runtime.h>

#include "backend/cuda/instructions.h"
#include "backend/cuda/weight_formats.h"
#include "backend/ops.h"

namespace swimbird::cuda {

// Where and how kernels are launched.
struct Queue {
  cudaStream_t stream;
  int multiprocessors;
  bool overlap;  // a kernel may start while the one before it drains
  bool wgmma;    // Hopper's warpgroup products in prefill attention
};

inline constexpr int kMostSmallProductRows = 32;
inline constexpr int kWidestSplitNorm = 16384;
inline constexpr int kMostSplitNormSums = kMostSmallProductRows * kWidestSplitNorm / kGroupRows;
inline constexpr int kLargestHeadSize = 128;
inline constexpr int kMostHeadsPerKvHead = 16;

// The attention kernels are compiled for a few head sizes. The cache pads others with zeros.
constexpr int cached_head_size(int size) { return size <= 32 ? 32 : size <= 64 ? 64 : size <= 72 ? 72 : 128; }

// On the default stream.
void probe_instructions(Instructions* out);

// Bound by reading the weights once, for at most kMostSmallProductRows rows.
void small_product(const Queue& queue, const Linear& op, const WeightView& weights);

// Two of those, which share the RMSNorm between them. `weighted` has room for the norm's output, and `squares` for
// kMostSplitNormSums.
void small_products_around_norm(const Queue& queue, const NormedLinear& op, const WeightView& addition,
                                const WeightView& product, Bf16* weighted, float* squares);

// Writes rows [first, first + count) of compressed weights as bf16. Both are multiples of kGroupRows.
void expand_weights(const Queue& queue, const WeightView& weights, int first, int count, Bf16* out);

// Inputs for the FP8 tensor cores, laid out as FP8 weights are, with a scale for each row.
struct Fp8Rows {
  void* codes;
  float* scales;
};

void quantize_inputs(const Queue& queue, const Bf16* in, int rows, int columns, const Fp8Rows& out);

// Turns the product of two sets of codes into the output. The operation has no bias, and its epilogue is not kF32.
void rescale_sums(const Queue& queue, const Linear& op, const WeightView& weights, const float* input_scales,
                  const Bf16* sums);

// What cuBLASLt's epilogues leave undone. `in` is twice as wide as `out` for kSwiGlu, and may be `out` otherwise.
void activate(const Queue& queue, Epilogue epilogue, const Bf16* in, int rows, int width, Bf16* out);
void add_bias(const Queue& queue, const float* bias, int rows, int width, float* out);

void norm(const Queue& queue, const Norm& op);
void patchify(const Queue& queue, const Patchify& op);
void gather_inputs(const Queue& queue, const GatherInputs& op, const WeightView& embeddings);
void add_image_rows(const Queue& queue, const AddImageRows& op);
void gather_rows(const Queue& queue, const GatherRows& op);
void rotate_and_store(const Queue& queue, const RotateAndStore& op);
void sample(const Queue& queue, const Sample& op);

// Where the blocks that share a sequence meet.
struct DecodeWorkspace {
  int rows;  // the most in one operation
  void* partials;
  uint32_t* arrivals;  // [row][head], zero between launches

  static size_t partials_bytes(int rows, HeadShape shape);
};

// For runs of one row, or a few causal rows in all. It does `rotation` first, if there
// is one: each run then has one row, and none reads an entry that another stores.
void decode_attention(const Queue& queue, const Attention& op, const RotateAndStore* rotation,
                      const DecodeWorkspace& workspace);

// For all but the leading single-row runs.
void prefill_attention(const Queue& queue, const Attention& op);

}  // namespace swimbird::cuda
