// The operations that the model graph is written in. Every pointer is device memory, and every array is dense
// and row-major. Widths are multiples of 8; the vocabulary may be any size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "backend/batch.h"
#include "backend/patches.h"
#include "backend/sampling.h"
#include "base/bf16.h"

namespace swimbird {

struct MatrixShape {
  int rows;  // outputs
  int columns;
  bool gated = false;        // the first half of the rows is the gate and the second the value
  bool quantizable = false;  // may be packed or quantized, as BackendOptions asks
  bool lookup = false;       // GatherInputs reads rows from it
  bool delicate = false;     // keeps at least 8 bits, whatever the quantization, and in a draft too
  bool draft = false;        // a copy that only guesses tokens, in the smallest format that the back end has
};

// Weights in whatever layout their back end chose.
struct Matrix {
  explicit Matrix(MatrixShape shape) : shape(shape) {}
  virtual ~Matrix() = default;
  const MatrixShape shape;
};

enum class Epilogue {
  kBf16,
  kF32,
  kAddF32,    // adds to the residual stream
  kGeluTanh,  // this and the rest write bf16
  kGeluErf,
  kSwiGlu,  // for gated matrices, which have no bias: silu(gate) * value, half as wide
};

// out = epilogue(in × weightsᵀ + bias), accumulated in float32.
struct Linear {
  const Bf16* in;
  int rows;
  const Matrix* weights;
  const float* bias;  // optional
  Epilogue epilogue;
  void* out;
  const Bf16* rounded_bias = nullptr;  // with `bias`, the same in bf16, which a GPU's library takes
};

// LayerNorm with a bias, RMSNorm without.
struct Norm {
  const float* in;
  int rows;
  int width;
  const float* weight;
  const float* bias;
  float epsilon;
  Bf16* out;
  float* out_f32 = nullptr;  // optionally, the same before rounding
};

// A norm of the residual stream, with the products on either side of it. All have the same rows. Afterwards
// `norm.out` holds nothing in particular.
struct NormedLinear {
  std::optional<Linear> addition;  // kAddF32, to `norm.in`
  Norm norm;
  Linear product;  // of `norm.out`
};

// Cuts patches [first, first + count) from an RGB image, each as [channel][y][x] of pixel * scale + shift,
// and starts their residual rows as the interpolated position embeddings.
struct Patchify {
  const uint8_t* pixels;
  PatchGrid grid;
  int patch_size;
  float scale[kChannels];
  float shift[kChannels];
  int first;
  int count;
  Bf16* patches;               // [count][kChannels * patch_size²]
  const float* position_grid;  // [grid_side²][width]
  int grid_side;
  int width;
  float* residual;  // [count][width]
};

// Fetches each row's input, as Source describes.
struct GatherInputs {
  const Row* rows;
  int count;
  const Matrix* embeddings;
  const Bf16* images;
  const Slot* slots;
  const float* feedback;  // [slot][width]
  const float* replay;
  float* out;
};

// Adds `features[row.index]` to each kImage row.
struct AddImageRows {
  const Row* rows;
  int count;
  int width;
  const Bf16* features;
  float* residual;
};

// out[i] = in[indices[i]], for rows of a multiple of 16 bytes.
struct GatherRows {
  const void* in;
  const int32_t* indices;
  int count;
  size_t row_bytes;
  void* out;
};

struct HeadShape {
  int heads;
  int kv_heads;
  int size;
};

// One layer's keys and values in the back end's own layout: `pages` × Backend::kv_page_bytes. Entries that no
// run covers may hold anything, NaN included. A sequence's entries are stored in order.
struct KvCache {
  void* data;
  int pages;
  HeadShape shape;
};

// Applies the optional per-head RMSNorm and rotate-half rotary embedding to Q and K, and stores K and V at kv_index.
// The rows of a sequence are consecutive.
struct RotateAndStore {
  const Bf16* qkv;  // [count][heads + 2 * kv_heads][size]
  const Row* rows;
  int count;
  const float* q_norm;  // both or neither
  const float* k_norm;
  float epsilon;
  const Frequency* frequencies;  // [size / 2]
  KvCache cache;
  Bf16* q;  // [count][heads][size]
};

// softmax(q × kᵀ / √size) × v. The encoder uses it too, with one run that is not causal.
struct Attention {
  const Bf16* q;
  KvCache cache;
  const Run* runs;  // in row order, covering rows [0, rows)
  int run_count;
  int single_row_runs;  // this many leading runs have one row each; later ones may too
  int rows;
  int longest_run;            // no run has more rows
  const int32_t* page_table;  // null when entry i is at kv_index i
  bool causal;
  Bf16* out;
};

// For each row: adjusts the logits; keeps those that pass min_p, then top_k, then top_p, ties included, all at the
// temperature; draws with gumbel_noise; calls advance(); and after a latent step copies `hidden` to the slot's
// feedback vector. Greedy ties go to the lowest id. Log-probabilities come from the raw logits. Whatever the
// logits hold, NaN included, the token is within the vocabulary.
struct Sample {
  const float* logits;  // [count][vocabulary.size]
  const float* hidden;
  const int32_t* slot_indices;  // a row with kNone is left alone
  int count;
  int width;
  Vocabulary vocabulary;
  Slot* slots;
  uint16_t* history;  // [slot][vocabulary.size]
  const float* bias;  // [slot][vocabulary.size]
  float* feedback;
  Sampled* out;
  const uint32_t* masks = nullptr;  // [slot][mask_words]
};

}  // namespace swimbird
