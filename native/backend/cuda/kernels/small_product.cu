// Products for decode steps, where time is the time to read the weights.
//
// Weights go from global memory straight into the left operand of mma, and up to eight input rows are its right
// operand, so eight rows cost what one does. A sum does not care about the order of its columns, so each lane loads
// 16 contiguous bytes of both and no shuffle is needed. A block takes a few groups of weight rows, its warps share
// out the columns, and their sums meet in shared memory in a fixed order.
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
  // Steps whose weights are in flight, in about 64 registers.
  static constexpr int kDepth = (kFormat == WeightFormat::kFp8 && kRowTiles == 1 ? 8 : 4) / kGroups;
  static constexpr bool kHasEscapes = kFormat == WeightFormat::kPacked;
  static constexpr int kTerms = kWarps + (kHasEscapes ? 1 : 0);

  struct Shared {
    float sums[kTerms][kRowTiles * kTileRows][kWeightRows + 4];  // padded against bank conflicts
    float norm_weights[kWeightRows];
    float norm_scales[kRowTiles * kTileRows];
  };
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
__global__ void __launch_bounds__(kWarps* kWarp, kRowTiles <= 2 ? 2 : 1)
    small_product_kernel(const Linear op, const WeightView weights, const SplitNorm norm) {
  using S = Shape<kFormat, kRowTiles>;
  auto& shared = shared_memory<typename S::Shared>();
  const int lane = lane_index(), warp = warp_index(), columns = weights.columns;
  const bool gated = op.epilogue == Epilogue::kSwiGlu;
  const auto weight_row_at = [&](int i) {
    return group_at<S::kGroups>(i / kGroupRows, gated, weights.rows) * kGroupRows + i % kGroupRows;
  };

  int columns_left = columns - piece_column(warp, 0, lane);
  WeightReader<kFormat> readers[S::kGroups];
  typename WeightReader<kFormat>::Chunk chunks[S::kDepth][S::kGroups];
#pragma unroll
  for (int g = 0; g < S::kGroups; ++g) {
    readers[g].open(weights, min(weight_row_at(g * kGroupRows), weights.rows - 1) / kGroupRows, warp);
#pragma unroll
    for (int d = 0; d < S::kDepth; ++d) chunks[d][g] = readers[g].load(d * kWarps, columns_left);
  }
  // What the epilogue needs is fetched while the first weights are on their way, and not by the warp that sums escapes.
  if (norm.half == SplitNorm::kFirst && warp == kWarps - 1 && lane < S::kWeightRows) {
    shared.norm_weights[lane] = norm.weight[min(weight_row_at(lane), weights.rows - 1)];
  }
  await_inputs();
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
      shared.sums[kWarps][row][at] =
          sum_escapes(weights, min(weight_row_at(at), weights.rows - 1), op.in + row * columns);
    }
  }

  constexpr int kRoundSteps = S::kDepth * kWarps, kRoundColumns = kRoundSteps * kStepColumns;
  const Bf16* in = op.in + lane / 4 * columns + piece_column(warp, 0, lane);
  float sums[S::kGroups / 2][kRowTiles][4] = {};
  int rounds = ceil_div(columns, kRoundColumns);
  // A loop that could be skipped makes the compiler hold the epilogue's addresses through it, and spill.
#pragma unroll 1
  do {
#pragma unroll
    for (int d = 0; d < S::kDepth; ++d) {
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        const int column = piece_column(d * kWarps, piece, 0);
        uint4 x[kRowTiles];
#pragma unroll
        for (int tile = 0; tile < kRowTiles; ++tile) {
          const bool valid = tile * kTileRows + lane / 4 < op.rows && column < columns_left;
          x[tile] = valid ? *reinterpret_cast<const uint4*>(in + tile * kTileRows * columns + column) : uint4{};
        }
#pragma unroll
        for (int g = 0; g < S::kGroups; g += 2) {
          const uint4 upper = readers[g].piece(chunks[d][g], piece);
          const uint4 lower = readers[g + 1].piece(chunks[d][g + 1], piece);
#pragma unroll
          for (int tile = 0; tile < kRowTiles; ++tile) {
            mma(sums[g / 2][tile], {upper.x, lower.x, upper.y, lower.y}, x[tile].x, x[tile].y);
            mma(sums[g / 2][tile], {upper.z, lower.z, upper.w, lower.w}, x[tile].z, x[tile].w);
          }
        }
      }
#pragma unroll
      for (int g = 0; g < S::kGroups; ++g) chunks[d][g] = readers[g].load(kRoundSteps + d * kWarps, columns_left);
    }
#pragma unroll
    for (int g = 0; g < S::kGroups; ++g) readers[g].advance(kRoundSteps);
    in += kRoundColumns;
    columns_left -= kRoundColumns;
  } while (--rounds > 0);

#pragma unroll
  for (int g = 0; g < S::kGroups; ++g) {
#pragma unroll
    for (int i = 0; i < 2 * kRowTiles; ++i) {
      const int row = i / 2 * kTileRows + lane % 4 * 2 + i % 2;
      shared.sums[warp][row][g * kGroupRows + lane / 4] = sums[g / 2][i / 2][g % 2 * 2 + i % 2];
    }
  }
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
      for (int term = 0; term < S::kTerms; ++term) {
        sum += shared.sums[term][row][at];
        if (gated) value += shared.sums[term][row][at + kGroupRows];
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
  launch<small_product_kernel<kFormat, kRowTiles>, typename S::Shared>(queue, ceil_div(weights.rows, S::kWeightRows),
                                                                       kWarps * kWarp, op, weights, norm);
}

void launch_for_format(const Queue& queue, const Linear& op, const WeightView& weights, const SplitNorm& norm) {
  switch (weights.format) {
    case WeightFormat::kBf16: return launch_for_rows<WeightFormat::kBf16>(queue, op, weights, norm);
    case WeightFormat::kPacked: return launch_for_rows<WeightFormat::kPacked>(queue, op, weights, norm);
    case WeightFormat::kFp8: return launch_for_rows<WeightFormat::kFp8>(queue, op, weights, norm);
  }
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
