// Included by each target after it defines:
//   kName, kLanes, and kTileRows, the rows in a register tile two vectors wide
//   the vectors of types.h, fma, widen_halves, round_to_bf16, exp2_by, load_part and store_part
//   for bf16 products, either native_pairs.h or widened_pairs.h
//   for int8 and int4 products, dot_quads, which takes weights plus kWeightOffset and inputs up to kLargestInput

// clang-format off
#include "backend/cpu/kernels/vector.h"
#include "backend/cpu/kernels/tile.h"
#include "backend/cpu/kernels/plain_weights.h"
#include "backend/cpu/kernels/packed_weights.h"
#include "backend/cpu/kernels/quantize.h"
#include "backend/cpu/kernels/byte_product.h"
#include "backend/cpu/kernels/int8_weights.h"
#include "backend/cpu/kernels/int4_weights.h"
#include "backend/cpu/kernels/group_product.h"
#include "backend/cpu/kernels/linear.h"
#include "backend/cpu/kernels/norm.h"
#include "backend/cpu/kernels/rotary.h"
#include "backend/cpu/kernels/attention_tiles.h"
#include "backend/cpu/kernels/query_block.h"
#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/sample.h"
#include "backend/cpu/kernels/blend.h"
// clang-format on

template <class Int8Quads = LongQuads<>, class Int4Quads = LongQuads<>>
constexpr Kernels all_kernels(bool packs_by_default) {
  using Long = Int8Weights<LongQuads<Int8Quads::kLongestBlock>>;
  return {
      kName,
      packs_by_default,
      kFormat<PlainWeights>,
      kFormat<PackedWeights, &kFormat<PlainWeights>>,
      std::is_same_v<Int8Weights<Int8Quads>, Long> ? kFormat<Long> : kFormat<Int8Weights<Int8Quads>, &kFormat<Long>>,
      kFormat<Int4Weights<Int4Quads>>,
      norm,
      rotate_and_store,
      attention,
      sample,
      blend_lines};
}
