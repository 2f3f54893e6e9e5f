// Turns compressed weights back into bf16 for cuBLASLt, a block to a group of rows.
#include "backend/cuda/kernels/weights.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kWarps = kGroupRows;

template <WeightFormat kFormat>
struct ExpandShared {
  typename WeightReader<kFormat>::Slot slots[kWarps];
};

template <WeightFormat kFormat>
__global__ void __launch_bounds__(kWarps* kWarp) expand_kernel(const WeightView weights, int first_group, Bf16* out) {
  await_inputs();
  const int group = first_group + static_cast<int>(blockIdx.x), lane = lane_index();
  out += size_t{blockIdx.x} * kGroupRows * weights.columns;
  auto& slot = shared_memory<ExpandShared<kFormat>>().slots[warp_index()];
  WeightReader<kFormat> reader;
  reader.open(weights, group, warp_index());
  for (int step = warp_index(); step * kStepColumns < weights.columns; step += kWarps) {
    reader.fetch(0, weights.columns - piece_column(step, 0, lane), slot);
    commit_copies();
    await_copies<0>();
    const auto chunk = reader.take(slot);
    reader.advance(kWarps);
#pragma unroll
    for (int piece = 0; piece < kPieces; ++piece) {
      const int column = piece_column(step, piece, lane);
      if (column < weights.columns) {
        *reinterpret_cast<uint4*>(out + lane / 4 * weights.columns + column) = reader.piece(chunk, piece);
      }
    }
  }
  if constexpr (kFormat == WeightFormat::kPacked) {
    __syncthreads();  // escapes overwrite the zeros that other warps stored
    const int32_t* starts = weights.escape_starts + group * kGroupRows + warp_index();
    for (int i = starts[0] + lane; i < starts[1]; i += kWarp) {
      out[warp_index() * weights.columns + weights.escapes[i].column] = to_bf16(weights.escapes[i].value);
    }
  }
}

}  // namespace

void expand_weights(const Queue& queue, const WeightView& weights, int first, int count, Bf16* out) {
  with_format(weights.format, [&](auto format) {
    constexpr WeightFormat kFormat = decltype(format)::value;
    if constexpr (kFormat != WeightFormat::kBf16) {
      launch<expand_kernel<kFormat>, ExpandShared<kFormat>>(queue, count / kGroupRows, kWarps * kWarp, weights,
                                                            first / kGroupRows, out);
    }
  });
}

}  // namespace swimbird::cuda
