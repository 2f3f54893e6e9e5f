// Attention for the encoder and for prefill chunks. A block takes 128 queries of one head through the run's pages,
// 64 keys at a time, copying the next tile while it works on this one.
#include "backend/cuda/kernels/warpgroup_products.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kBlockQueries = 128;
constexpr int kPages = 4;
constexpr int kTileKeys = kPages * kPageTokens;

template <int kSize, class Products>
struct Shape {
  // Two sets of queries to a warp halve its reads of shared memory, where its registers can hold them.
  static constexpr int kSets = std::is_same_v<Products, WarpProducts> && kSize <= 72 ? 2 : 1;
  static constexpr int kWarps = kBlockQueries / (kSets * kTileQueries);
  static constexpr int kBlocksAtOnce = kSize <= 72 ? 2 : 1;

  struct Shared {
    KvTile<kSize, kPages> tiles[2];
  };
};

template <int kSize>
__device__ __forceinline__ void store_outputs(const Queries<kSize>& set, Bf16* first, size_t stride, int count,
                                              int size) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float scale = __fdividef(1, reduce_lanes<4>(set.sum[half], Sum()));
    const int query = lane_index() / 4 + half * 8;
#pragma unroll
    for (int chunk = 0; chunk < Queries<kSize>::kChunks; ++chunk) {
      if (query >= count || chunk * 8 >= size) continue;
      *reinterpret_cast<uint32_t*>(first + query * stride + chunk * 8 + lane_index() % 4 * 2) =
          pack_bf16(set.out[chunk][2 * half] * scale, set.out[chunk][2 * half + 1] * scale);
    }
  }
}

template <int kSize, class Products>
__global__ void __launch_bounds__(Shape<kSize, Products>::kWarps* kWarp, Shape<kSize, Products>::kBlocksAtOnce)
    prefill_kernel(const Attention op, float scale) {
  using S = Shape<kSize, Products>;
  await_inputs();
  auto& shared = shared_memory<typename S::Shared>();
  const Run run = op.runs[op.single_row_runs + blockIdx.z];
  // Later queries see more keys, so their blocks go first.
  const int block_first = static_cast<int>(gridDim.x - 1 - blockIdx.x) * kBlockQueries;
  if (block_first >= run.rows) return;
  const HeadShape shape = op.cache.shape;
  const int head = static_cast<int>(blockIdx.y), kv_head = head / (shape.heads / shape.kv_heads);
  const int first_sees = op.causal ? run.kv_length - run.rows + 1 : run.kv_length;
  const int length = min(first_sees + block_first + kBlockQueries - 1, run.kv_length);  // what the last query sees
  const auto keys_seen_by = [&](int query) { return min(first_sees + query, length); };

  const auto fetch = [&](int tile) {
#pragma unroll
    for (int i = 0; i < 2 * kPages / S::kWarps; ++i) {
      const int page = warp_index() % kPages, plane = warp_index() / kPages + i;
      fetch_plane<kSize>(op, run, length, tile * kPages + page, kv_head, plane,
                         shared.tiles[tile % 2].plane(plane, page));
    }
    commit_copies();
  };
  fetch(0);

  const size_t stride = static_cast<size_t>(shape.heads) * shape.size;
  const auto first_of = [&](int set) { return block_first + (warp_index() * S::kSets + set) * kTileQueries; };
  const auto offset_of = [&](int row) { return row * stride + head * shape.size; };
  Queries<kSize> sets[S::kSets];
#pragma unroll
  for (int set = 0; set < S::kSets; ++set) {
    sets[set].start(op.q + offset_of(run.first_row + first_of(set)), stride, run.rows - first_of(set), shape.size);
  }

  // A warp that is past the run's end or has seen all its keys only helps to copy. Warpgroups must keep in
  // step, and two sets leave no register for this.
  const int own_length = first_of(0) < run.rows ? keys_seen_by(first_of(1) - 1) : 0;
  constexpr bool kSkips = std::is_same_v<Products, WarpProducts> && S::kSets == 1;
  float scores[S::kSets][2 * kPages][4] = {};
  for (int tile = 0; tile * kTileKeys < length; ++tile) {
    await_copies<0>();
    Products::publish_tile();
    __syncthreads();  // this tile has arrived, and every warp has left the other
    const int first_key = tile * kTileKeys;
    if (first_key + kTileKeys < length) fetch(tile + 1);
    if (kSkips && first_key >= own_length) continue;

    uint32_t odds[S::kSets][kPages][4];
    Products::score(sets, shared.tiles[tile % 2], scores);
#pragma unroll
    for (int set = 0; set < S::kSets; ++set) {
      if (first_key + kTileKeys > keys_seen_by(first_of(set))) {
        const int query = first_of(set) + lane_index() / 4;
        hide_keys(scores[set], keys_seen_by(query) - first_key, keys_seen_by(query + 8) - first_key);
      }
      sets[set].template soften<kPages>(scores[set], scale, odds[set]);
    }
    Products::blend(sets, shared.tiles[tile % 2], odds);
  }

  // Two sets leave no register to hold these through the loop, so they are found again.
  const Run again = op.runs[op.single_row_runs + blockIdx.z];
  int first = block_first + fresh_thread_index() / kWarp * S::kSets * kTileQueries;
#pragma unroll
  for (int set = 0; set < S::kSets; ++set, first += kTileQueries) {
    store_outputs(sets[set], op.out + offset_of(again.first_row + first), stride, again.rows - first, shape.size);
  }
}

template <int kSize, class Products>
void launch_with(const Queue& queue, const Attention& op) {
  using S = Shape<kSize, Products>;
  const dim3 blocks(ceil_div(op.longest_run, kBlockQueries), op.cache.shape.heads, op.run_count - op.single_row_runs);
  launch<prefill_kernel<kSize, Products>, typename S::Shared>(queue, blocks, S::kWarps * kWarp, op,
                                                              score_scale(op.cache.shape.size));
}

}  // namespace

void prefill_attention(const Queue& queue, const Attention& op) {
  with_cached_size(op.cache.shape.size, [&](auto size) {
    constexpr int kSize = decltype(size)::value;
    if constexpr (kSize >= 64) {
      if (queue.wgmma) return launch_with<kSize, WarpgroupProducts>(queue, op);
    }
    launch_with<kSize, WarpProducts>(queue, op);
  });
}

}  // namespace swimbird::cuda
