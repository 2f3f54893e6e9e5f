// Attention for runs of one row or a few, where time is the time to read the cache.
//
// A KV head's query heads, in as many of a run's rows as fit, are the rows of the product, so each page is read once.
// A sequence is split among blocks, and the last of them to finish merges their results, in a fixed order. The launch
// shape does not depend on the lengths, so a graph serves them all: each block works out its pages from the run, and
// spare blocks leave at once. Given a decode step's QKV, each block also rotates its own queries, and the one with
// the last page stores the new entry, so that one launch does all that lies between two products.
#include "backend/cuda/kernels/attention_tile.cuh"
#include "backend/cuda/kernels/rotary.cuh"

namespace swimbird::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kMostSplits = kWarp;  // a lane for each in the merge
constexpr int kFewestSplits = 8;    // so that one long sequence among many short ones is still spread out
constexpr int kFewestSplitPages = 2 * kWarps;

// One query head's attention to some of its keys. `out` is not yet divided by `sum`.
template <int kSize>
struct alignas(16) Partial {
  float out[kSize];
  float max;
  float sum;
};

// Each warp streams its own pages, so the loop needs no block-wide barrier.
template <int kSize>
union WarpShared {
  KvTile<kSize, 1> tiles[2];
  Partial<kSize> partials[kTileQueries];
};

template <int kSize>
struct DecodeShared {
  WarpShared<kSize> warps[kWarps];
  Bf16 queries[kTileQueries][kSize + 8];  // padded against bank conflicts
  bool is_last;
};

struct DecodeLaunch {
  Attention op;
  RotateAndStore rotation;  // its `qkv` is null if that has been done
  DecodeWorkspace workspace;
  float scale;
  int tile_rows;
  int tiles_per_run;
  bool overlap;
};

// Some rows of a run, and one KV head's queries in them. Query i is head i % group of row i / group.
struct Tile {
  Run run;  // cut off after those rows
  int rows;
  int kv_head;
  int heads;
  int group;

  __device__ int queries() const { return rows * group; }
  __device__ int row_of(int query) const { return run.first_row + run.rows - rows + query / group; }
  __device__ int head_of(int query) const { return kv_head * group + query % group; }
  __device__ size_t index_of(int query) const { return static_cast<size_t>(row_of(query)) * heads + head_of(query); }
  __device__ int keys_seen_by(int query) const { return run.kv_length - max(rows - 1 - query / group, 0); }
};

__device__ int pages_per_split(int pages, int splits) {
  return max(round_up(ceil_div(pages, splits), kWarps), int{kFewestSplitPages});
}

template <int kSize>
__device__ __forceinline__ void store_partials(const Queries<kSize>& set, int queries, Partial<kSize>* partials) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float sum = reduce_lanes<4>(set.sum[half], Sum());
    const int query = lane_index() / 4 + half * 8, column = lane_index() % 4 * 2;
    if (query >= queries) continue;
#pragma unroll
    for (int i = 0; i < 2 * Queries<kSize>::kChunks; ++i) {
      partials[query].out[i / 2 * 8 + column + i % 2] = set.out[i / 2][2 * half + i % 2];
    }
    if (column == 0) {
      partials[query].max = set.max[half];
      partials[query].sum = sum;
    }
  }
}

// A warp merges `count` partials. Lane i gets elements 4i to 4i + 3.
struct Merged {
  float4 out;
  float max;
  float sum;
};

template <int kSize, class PartialAt>
__device__ __forceinline__ Merged merge(int count, PartialAt partial_at) {
  const int lane = lane_index();
  const float own_max = lane < count ? partial_at(lane).max : -INFINITY;
  const float own_sum = lane < count ? partial_at(lane).sum : 0;
  const float best = reduce_lanes(own_max, Max()), own_weight = fast_exp2(own_max - best);
  Merged merged{splat(0), best, reduce_lanes(own_sum * own_weight, Sum())};
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    const float4 out = 4 * lane < kSize ? load4(partial_at(i).out + 4 * lane) : splat(0);
    merged.out = merged.out + out * splat(__shfl_sync(kAllLanes, own_weight, i));
  }
  return merged;
}

template <int kSize>
__device__ __forceinline__ void copy_queries(const Attention& op, const Tile& tile, DecodeShared<kSize>& shared) {
  const int size = op.cache.shape.size;
  for (int i = 4 * thread_index(); i < tile.queries() * size; i += 4 * thread_count()) {
    store4(&shared.queries[i / size][i % size], load4(op.q + tile.index_of(i / size) * size + i % size));
  }
}

// For a tile of one row. Its key and value follow its queries, if this block `stores` them.
template <int kSize>
__device__ __forceinline__ void rotate_queries(const RotateAndStore& op, const Tile& tile, bool stores,
                                               DecodeShared<kSize>& shared) {
  const int row = tile.run.first_row, count = tile.group + (stores ? 2 : 0);
  for (int first = 0; first < count; first += kWarps * kWarp / kHeadLanes) {
    const int i = first + thread_index() / kHeadLanes, plane = i - tile.group;
    const int head = plane < 0 ? tile.head_of(i) : tile.heads + plane * op.cache.shape.kv_heads + tile.kv_head;
    HeadPart part(op, row, head, i < count);
    if (!part.active()) continue;
    if (!part.is_value()) {
      float sin[4], cos[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) find_angle(op.rows[row], op.frequencies[part.element() + j], &sin[j], &cos[j]);
      part.rotate({sin[0], sin[1], sin[2], sin[3]}, {cos[0], cos[1], cos[2], cos[3]});
    }
    part.is_query() ? part.store_query(shared.queries[i]) : part.store_in_cache(op.rows[row].kv_index, kSize);
  }
}

// Joins the warps' partials, and then those of the `splits` blocks that have pages.
template <int kSize>
__device__ __forceinline__ void finish(const DecodeLaunch& launch, const Tile& tile, int splits,
                                       DecodeShared<kSize>& shared) {
  const int size = launch.op.cache.shape.size, element = 4 * lane_index();
  const auto partials_of = [&](int query) {
    return static_cast<Partial<kSize>*>(launch.workspace.partials) + tile.index_of(query) * gridDim.x;
  };
  const auto store_output = [&](int query, const Merged& merged) {
    if (element >= size) return;
    store4(launch.op.out + tile.index_of(query) * size + element, merged.out * splat(__fdividef(1, merged.sum)));
  };
  for (int query = warp_index(); query < tile.queries(); query += kWarps) {
    const Merged merged =
        merge<kSize>(kWarps, [&](int warp) -> const Partial<kSize>& { return shared.warps[warp].partials[query]; });
    if (splits == 1) {
      store_output(query, merged);
      continue;
    }
    Partial<kSize>& out = partials_of(query)[blockIdx.x];
    if (element < kSize) store4(out.out + element, merged.out);
    if (element == 0) {
      out.max = merged.max;
      out.sum = merged.sum;
    }
  }
  if (splits == 1) return;

  __threadfence();
  __syncthreads();
  if (thread_index() == 0) {
    // The count wraps to zero, ready for the next launch.
    const uint32_t others = splits - 1;
    shared.is_last = atomicInc(launch.workspace.arrivals + tile.index_of(0), others) == others;
  }
  __syncthreads();
  if (!shared.is_last) return;
  __threadfence();
  for (int query = warp_index(); query < tile.queries(); query += kWarps) {
    const Partial<kSize>* partials = partials_of(query);
    store_output(query, merge<kSize>(splits, [&](int split) -> const Partial<kSize>& { return partials[split]; }));
  }
}

// The grid is [tile][KV head][split].
template <int kSize>
__global__ void __launch_bounds__(kWarps* kWarp, 3) decode_kernel(const __grid_constant__ DecodeLaunch launch) {
  await_inputs(launch.overlap);
  auto& shared = shared_memory<DecodeShared<kSize>>();
  const Attention& op = launch.op;
  const HeadShape shape = op.cache.shape;
  const Run whole = op.runs[blockIdx.z / launch.tiles_per_run];
  const int rows_before = static_cast<int>(blockIdx.z) % launch.tiles_per_run * launch.tile_rows;
  const int rows_through = min(rows_before + launch.tile_rows, whole.rows);
  const Tile tile{{whole.first_row, rows_through, whole.kv_length - whole.rows + rows_through, whole.first_page},
                  rows_through - rows_before,
                  static_cast<int>(blockIdx.y),
                  shape.heads,
                  shape.heads / shape.kv_heads};
  const int pages = ceil_div(tile.run.kv_length, int{kPageTokens});
  const int share = pages_per_split(pages, static_cast<int>(gridDim.x));
  const int start = static_cast<int>(blockIdx.x) * share, end = min(pages, start + share);
  if (tile.rows <= 0 || start >= pages) return;

  WarpShared<kSize>& own = shared.warps[warp_index()];
  const auto fetch = [&](int page, KvTile<kSize, 1>& to) {
    if (page < end) {
      fetch_plane<kSize>(op, tile.run, tile.run.kv_length, page, tile.kv_head, kKeys, to.plane(kKeys));
      fetch_plane<kSize>(op, tile.run, tile.run.kv_length, page, tile.kv_head, kValues, to.plane(kValues));
    }
    commit_copies();
  };
  const int first = start + warp_index();
  const auto fetch_first_two = [&] {
    fetch(first, own.tiles[0]);
    fetch(first + kWarps, own.tiles[1]);
  };
  // The first pages are on their way during the rotation, unless it writes to them.
  const bool rotates = launch.rotation.qkv != nullptr;
  const bool fetches_late = rotates && first + kWarps >= pages - 1;
  if (!fetches_late) fetch_first_two();
  rotates ? rotate_queries(launch.rotation, tile, /*stores=*/end == pages, shared) : copy_queries(op, tile, shared);
  __syncthreads();
  if (fetches_late) fetch_first_two();
  Queries<kSize> sets[1];
  sets[0].start(shared.queries[0], kSize + 8, tile.queries(), shape.size);

  const int upper_sees = tile.keys_seen_by(lane_index() / 4), lower_sees = tile.keys_seen_by(lane_index() / 4 + 8);
  for (int page = first, stage = 0; page < end; page += kWarps, stage ^= 1) {
    await_copies<1>();
    __syncwarp();
    float scores[1][2][4];
    uint32_t odds[1][1][4];
    WarpProducts::score(sets, own.tiles[stage], scores);
    hide_keys(scores[0], upper_sees - page * kPageTokens, lower_sees - page * kPageTokens);
    sets[0].template soften<1>(scores[0], launch.scale, odds[0]);
    WarpProducts::blend(sets, own.tiles[stage], odds);
    __syncwarp();
    fetch(page + 2 * kWarps, own.tiles[stage]);
  }
  // Every copy has been waited for and read, so the tiles can make way.
  store_partials(sets[0], tile.queries(), own.partials);
  __syncthreads();
  finish(launch, tile, ceil_div(pages, share), shared);
}

}  // namespace

size_t DecodeWorkspace::partials_bytes(int rows, HeadShape shape) {
  return sizeof(Partial<kLargestHeadSize>) * kFewestSplits * rows * shape.heads;
}

void decode_attention(const Queue& queue, const Attention& op, const RotateAndStore* rotation,
                      const DecodeWorkspace& workspace) {
  if (op.run_count == 0) return;
  const HeadShape shape = op.cache.shape;
  const int tile_rows = kTileQueries / (shape.heads / shape.kv_heads);
  const int tiles_per_run = ceil_div(op.longest_run, tile_rows), tiles = op.run_count * tiles_per_run;
  const int splits = std::clamp(ceil_div(2 * queue.multiprocessors, tiles * shape.kv_heads), kFewestSplits,
                                std::min(kFewestSplits * workspace.rows / op.rows, kMostSplits));
  with_cached_size(shape.size, [&](auto size) {
    constexpr int kSize = decltype(size)::value;
    launch<decode_kernel<kSize>, DecodeShared<kSize>>(
        queue, dim3(splits, shape.kv_heads, tiles), kWarps * kWarp,
        DecodeLaunch{op, rotation ? *rotation : RotateAndStore{}, workspace, score_scale(shape.size), tile_rows,
                     tiles_per_run, queue.overlap});
  });
}

}  // namespace swimbird::cuda
