// Products for decode steps, where time is the time to read the weights.
//
// Weights are the left operand of mma, and up to eight input rows are its right operand, so eight rows cost what one
// does. A sum does not care about the order of its columns, so each lane takes 16 contiguous bytes of both and no
// shuffle is needed. A block takes a few groups of weight rows, its warps share out the columns, and their sums meet
// in shared memory in a fixed order.
//
// Weights come through a ring in shared memory, because cp.async can wait for the oldest copy alone. Loads into
// registers share a few scoreboards, and waiting for one of them waits for the prefetch too.
#include "backend/cuda/kernels/activations.cuh"
#include "backend/cuda/kernels/split_norm.cuh"
#include "backend/cuda/kernels/weights.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kTileRows = 8;

template <WeightFormat kFormat, int kRowTiles>
struct Shape {
  // One mma takes two groups. With more input rows a block takes more, or it would read more inputs than weights.
  // A split norm counts on this being the same for every format.
  static constexpr int kGroups = kRowTiles == 1 ? 2 : 4;
  static constexpr int kWeightRows = kGroups * kGroupRows;
  static constexpr int kPairs = kGroups / 2;
  // Steps whose weights are in flight, in up to 64 KiB a block.
  static constexpr int kStages = 16 / (kGroups * WeightReader<kFormat>::kVectors);
  static constexpr int kBlocksAtOnce = kRowTiles == 1 ? 3 : kRowTiles == 2 ? 2 : 1;
  static constexpr bool kHasEscapes = kFormat == WeightFormat::kPacked;

  using Ring = typename WeightReader<kFormat>::Slot[kStages][kGroups];
  using Sums = float[kRowTiles * kTileRows][kWeightRows + 4];  // padded against bank conflicts

  struct Shared {
    union {
      Ring ring;
      Sums sums;
    } warps[kWarps];
    Sums escape_sums;
    float norm_weights[kWeightRows];
    float norm_scales[kRowTiles * kTileRows];
  };
};

// A warp's walk through every kWarps'th step of the block's groups.
template <WeightFormat kFormat, int kRowTiles>
class ColumnWalk {
  using S = Shape<kFormat, kRowTiles>;

 public:
  // Fills the ring, which needs nothing that an earlier kernel writes.
  template <class GroupAt>
  __device__ ColumnWalk(const WeightView& weights, GroupAt group_at, typename S::Ring& ring)
      : ring_(ring), columns_left_(weights.columns - piece_column(warp_index(), 0, lane_index())) {
#pragma unroll
    for (int g = 0; g < S::kGroups; ++g) readers_[g].open(weights, group_at(g), warp_index());
#pragma unroll
    for (int i = 0; i < S::kStages * S::kPairs; ++i) fetch(i / S::kPairs, i % S::kPairs, i / S::kPairs * kWarps);
  }

  // Leaves the warp's sums where its ring was.
  __device__ void multiply(const Linear& op, int columns, typename S::Sums& out) {
    const int lane = lane_index();
    const Bf16* in = op.in + lane / 4 * columns + piece_column(warp_index(), 0, lane);
    float sums[S::kPairs][kRowTiles][4] = {};
#pragma unroll 1
    for (int step = warp_index(), stage = 0; step * kStepColumns < columns; step += kWarps) {
      uint4 x[kPieces][kRowTiles];
#pragma unroll
      for (int i = 0; i < kPieces * kRowTiles; ++i) {
        const int piece = i % kPieces, tile = i / kPieces, column = piece_column(0, piece, 0);
        const bool valid = tile * kTileRows + lane / 4 < op.rows && column < columns_left_;
        x[piece][tile] = valid ? *reinterpret_cast<const uint4*>(in + tile * kTileRows * columns + column) : uint4{};
      }
#pragma unroll
      for (int pair = 0; pair < S::kPairs; ++pair) multiply_pair(stage, pair, x, sums[pair]);
#pragma unroll
      for (int g = 0; g < S::kGroups; ++g) readers_[g].advance(kWarps);
      in += kWarps * kStepColumns;
      columns_left_ -= kWarps * kStepColumns;
      stage = (stage + 1) % S::kStages;
    }

    await_copies<0>();  // of zeros, from past the last column
    __syncwarp();
#pragma unroll
    for (int g = 0; g < S::kGroups; ++g) {
#pragma unroll
      for (int i = 0; i < 2 * kRowTiles; ++i) {
        const int row = i / 2 * kTileRows + lane % 4 * 2 + i % 2;
        out[row][g * kGroupRows + lane / 4] = sums[g / 2][i / 2][g % 2 * 2 + i % 2];
      }
    }
  }

 private:
  __device__ __forceinline__ void fetch(int stage, int pair, int steps_ahead) {
#pragma unroll
    for (int g = 2 * pair; g < 2 * pair + 2; ++g) readers_[g].fetch(steps_ahead, columns_left_, ring_[stage][g]);
    commit_copies();
  }

  __device__ __forceinline__ void multiply_pair(int stage, int pair, const uint4 (&x)[kPieces][kRowTiles],
                                                float (&sums)[kRowTiles][4]) {
    const WeightReader<kFormat>&first = readers_[2 * pair], &second = readers_[2 * pair + 1];
    await_copies<S::kStages * S::kPairs - 1>();
    const auto first_chunk = first.take(ring_[stage][2 * pair]), second_chunk = second.take(ring_[stage][2 * pair + 1]);
    fetch(stage, pair, S::kStages * kWarps);
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const uint4 upper = first.piece(first_chunk, piece), lower = second.piece(second_chunk, piece);
#pragma unroll
      for (int tile = 0; tile < kRowTiles; ++tile) {
        mma(sums[tile], {upper.x, lower.x, upper.y, lower.y}, x[piece][tile].x, x[piece][tile].y);
        mma(sums[tile], {upper.z, lower.z, upper.w, lower.w}, x[piece][tile].z, x[piece][tile].w);
      }
    }
  }

  typename S::Ring& ring_;
  int columns_left_;  // from this lane's first column of the current step
  WeightReader<kFormat> readers_[S::kGroups];
};

// The group that is the block's `index`th, perhaps past the last. A gate's group and its value's are neighbours.
template <int kGroups>
__device__ int group_at(int index, bool gated, int weight_rows) {
  const int position = static_cast<int>(blockIdx.x) * kGroups + index;
  return gated ? position / 2 + position % 2 * (weight_rows / 2 / kGroupRows) : position;
}

__device__ float sum_escapes(const WeightView& weights, int weight_row, const Bf16* in) {
  float sum = 0;
  for (int i = weights.escape_starts[weight_row]; i < weights.escape_starts[weight_row + 1]; ++i) {
    sum += weights.escapes[i].value * to_float(in[weights.escapes[i].column]);
  }
  return sum;
}

// Returns what it stored, before any rounding.
__device__ float store_output(const Linear& op, size_t index, float sum, float gated_value) {
  if (op.epilogue == Epilogue::kF32) return static_cast<float*>(op.out)[index] = sum;
  if (op.epilogue == Epilogue::kAddF32) return static_cast<float*>(op.out)[index] += sum;
  const float activated = activation(op.epilogue, sum, gated_value);
  static_cast<Bf16*>(op.out)[index] = to_bf16(activated);
  return activated;
}

template <WeightFormat kFormat, int kRowTiles>
__global__ void __launch_bounds__(kWarps* kWarp, Shape<kFormat, kRowTiles>::kBlocksAtOnce)
    small_product_kernel(const Linear op, const WeightView weights, const SplitNorm norm, bool overlap) {
  using S = Shape<kFormat, kRowTiles>;
  auto& shared = shared_memory<typename S::Shared>();
  const int lane = lane_index(), warp = warp_index(), columns = weights.columns;
  const bool gated = op.epilogue == Epilogue::kSwiGlu;
  const auto weight_row_at = [&](int i) {
    return group_at<S::kGroups>(i / kGroupRows, gated, weights.rows) * kGroupRows + i % kGroupRows;
  };

  const auto group_within = [&](int g) { return min(weight_row_at(g * kGroupRows), weights.rows - 1) / kGroupRows; };
  ColumnWalk<kFormat, kRowTiles> walk(weights, group_within, shared.warps[warp].ring);
  // What the epilogue needs is fetched while the first weights are on their way, and not by the warp that sums escapes.
  if (norm.half == SplitNorm::kFirst && warp == kWarps - 1 && lane < S::kWeightRows) {
    shared.norm_weights[lane] = norm.weight[min(weight_row_at(lane), weights.rows - 1)];
  }
  await_inputs(overlap);
  if (norm.half == SplitNorm::kSecond) {
#pragma unroll 1
    for (int row = kWarps - 1 - warp; row < op.rows; row += kWarps) {
      const float scale = norm.scale_of<S::kWeightRows>(row, columns);
      if (lane == 0) shared.norm_scales[row] = scale;
    }
  }
  if constexpr (S::kHasEscapes) {
    for (int i = thread_index(); i < op.rows * S::kWeightRows; i += kWarps * kWarp) {
      const int row = i / S::kWeightRows, at = i % S::kWeightRows;
      shared.escape_sums[row][at] =
          sum_escapes(weights, min(weight_row_at(at), weights.rows - 1), op.in + row * columns);
    }
  }
  walk.multiply(op, columns, shared.warps[warp].sums);
  __syncthreads();

  const int outputs = gated ? weights.rows / 2 : weights.rows;
  for (int i = thread_index(); i < round_up(op.rows * S::kWeightRows, int{kWarp}); i += kWarps * kWarp) {
    const int row = i / S::kWeightRows, at = i % S::kWeightRows, output = weight_row_at(at);
    const size_t index = static_cast<size_t>(row) * outputs + output;
    const bool active = row < op.rows && output < outputs;  // or padding, or a value, which its gate's thread takes
    float stored = 0;
    if (active) {
      float sum = 0, value = 0;
#pragma unroll
      for (int term = 0; term < kWarps + S::kHasEscapes; ++term) {
        const typename S::Sums& sums = term < kWarps ? shared.warps[term].sums : shared.escape_sums;
        sum += sums[row][at];
        if (gated) value += sums[row][at + kGroupRows];
      }
      const float scale = norm.half == SplitNorm::kSecond ? shared.norm_scales[row] : 1;
      stored = store_output(op, index, sum * scale + (op.bias ? op.bias[output] : 0), value * scale);
    }
    if (norm.half != SplitNorm::kFirst) continue;
    if (active) norm.weighted[index] = to_bf16(stored * shared.norm_weights[at]);
    norm.store_squares<S::kWeightRows>(row, active, stored);
  }
}

template <WeightFormat kFormat, int kRowTiles = 1>
void launch_for_rows(const Queue& queue, const Linear& op, const WeightView& weights, const SplitNorm& norm) {
  if constexpr (kRowTiles * kTileRows < kMostSmallProductRows) {
    if (op.rows > kRowTiles * kTileRows) return launch_for_rows<kFormat, 2 * kRowTiles>(queue, op, weights, norm);
  }
  using S = Shape<kFormat, kRowTiles>;
  launch<small_product_kernel<kFormat, kRowTiles>, typename S::Shared>(
      queue, ceil_div(weights.rows, S::kWeightRows), kWarps * kWarp, op, weights, norm, queue.overlap);
}

void launch_for_format(const Queue& queue, const Linear& op, const WeightView& weights, const SplitNorm& norm) {
  with_format(weights.format, [&](auto format) { launch_for_rows<decltype(format)::value>(queue, op, weights, norm); });
}

}  // namespace

void small_product(const Queue& queue, const Linear& op, const WeightView& weights) {
  launch_for_format(queue, op, weights, {});
}

void small_products_around_norm(const Queue& queue, const NormedLinear& op, const WeightView& addition,
                                const WeightView& product, Bf16* weighted, float* squares) {
  SplitNorm norm{SplitNorm::kFirst, op.norm.weight, op.norm.epsilon, weighted, squares};
  launch_for_format(queue, *op.addition, addition, norm);
  Linear of_weighted = op.product;
  of_weighted.in = weighted;
  norm.half = SplitNorm::kSecond;
  launch_for_format(queue, of_weighted, product, norm);
}

}  // namespace swimbird::cuda
