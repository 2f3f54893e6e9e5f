#include <cstring>

#include "backend/cuda/kernels/ptx.cuh"

// These touch only registers and shared addresses that were checked on the way in, and are most of the run time.
#define SB_UNCHECKED __attribute__((no_sanitize("address", "undefined")))

using cuda_host::Fault;
using cuda_host::machine;

uint32_t atomicAdd(uint32_t* sum, uint32_t term) {
  return std::exchange(*sum, machine().fault == Fault::kAtomicAdd ? term : *sum + term);
}

namespace swimbird::cuda {
namespace {

using cuda_host::fault;
using cuda_host::kLanes;

void check_shared_vector(size_t address) {
  if (address % 16 != 0 || address + 16 > cuda_host::shared_size()) fault("a misaligned or stray shared address");
}

struct MatrixLoad {
  uint32_t* registers;
  const uint16_t* row;
};

template <bool kTransposed>
SB_UNCHECKED void run_matrix_load(void* const* operands) {
  const auto* const* lanes = reinterpret_cast<const MatrixLoad* const*>(operands);
  for (int lane = 0; lane < kLanes; ++lane) {
    const int g = lane / 4, t = lane % 4 * 2;
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto* const* rows = lanes + 8 * matrix;
      const uint32_t low = kTransposed ? rows[t]->row[g] : rows[g]->row[t];
      const uint32_t high = kTransposed ? rows[t + 1]->row[g] : rows[g]->row[t + 1];
      lanes[lane]->registers[matrix] = low | high << 16;
    }
  }
}

template <bool kTransposed>
void matrix_load(uint32_t* registers, const uint4* row) {
  check_shared_vector(shared_address(row));
  MatrixLoad own{registers, reinterpret_cast<const uint16_t*>(row)};
  cuda_host::warp_instruction(run_matrix_load<kTransposed>, &own);
}

struct Factors {
  float (*c)[4];
  const uint32_t* a;
  uint32_t b[2] = {};       // mma
  uint64_t descriptor = 0;  // this and the rest are for wgmma
  int tiles = 1;
  bool transposed = false;
  bool accumulate = true;
};

SB_UNCHECKED float widen(uint32_t bits) { return __builtin_bit_cast(float, bits << 16); }

SB_UNCHECKED void gather_a(const Factors* const* lanes, float (&a)[16][16]) {
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) {
      float* pair = &a[lane / 4 + i % 2 * 8][lane % 4 * 2 + i / 2 * 8];
      pair[0] = widen(lanes[lane]->a[i]);
      pair[1] = widen(lanes[lane]->a[i] >> 16);
    }
  }
}

SB_UNCHECKED void multiply(const Factors* const* lanes, const float (&a)[16][16], const float (&b)[16][8], int tile) {
  using Four = float __attribute__((vector_size(16), aligned(4)));
  for (int g = 0; g < 8; ++g) {
    Four upper[2] = {}, lower[2] = {};
    for (int k = 0; k < 16; ++k) {
      for (int i = 0; i < 2; ++i) {
        upper[i] += a[g][k] * *reinterpret_cast<const Four*>(&b[k][4 * i]);
        lower[i] += a[g + 8][k] * *reinterpret_cast<const Four*>(&b[k][4 * i]);
      }
    }
    for (int t = 0; t < 4; ++t) {
      const Factors& lane = *lanes[4 * g + t];
      const int i = t / 2, n = t % 2 * 2;
      const Four sums = {upper[i][n], upper[i][n + 1], lower[i][n], lower[i][n + 1]};
      Four& c = *reinterpret_cast<Four*>(lane.c[tile]);
      c = lane.accumulate ? c + sums : sums;
    }
  }
}

SB_UNCHECKED void run_mma(void* const* operands) {
  const auto* const* lanes = reinterpret_cast<const Factors* const*>(operands);
  float a[16][16], b[16][8];
  gather_a(lanes, a);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i)
      b[lane % 4 * 2 + i / 2 * 8 + i % 2][lane / 4] = widen(lanes[lane]->b[i / 2] >> (i % 2 * 16));
  }
  multiply(lanes, a, b, 0);
}

// The canonical layouts without swizzle: the leading offset steps along K and the stride offset along N.
SB_UNCHECKED void run_wgmma(void* const* operands) {
  const auto* const* lanes = reinterpret_cast<const Factors* const*>(operands);
  const Factors& first = *lanes[0];
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lanes[lane]->descriptor != first.descriptor) fault("lanes disagree on a matrix descriptor");
  }
  if (first.descriptor >> 46 != 0) fault("swizzled matrices are not emulated");
  const size_t start = (first.descriptor & 0x3fff) << 4, leading = (first.descriptor >> 16 & 0x3fff) << 4;
  const size_t stride = (first.descriptor >> 32 & 0x3fff) << 4;
  float a[16][16], b[16][8];
  gather_a(lanes, a);
  for (int tile = 0; tile < first.tiles; ++tile) {
    for (int half = 0; half < 2; ++half) {
      const size_t address = start + tile * stride + half * leading;
      check_shared_vector(address + 7 * 16);
      const auto* core = reinterpret_cast<const uint16_t*>(cuda_host::shared_base() + address);
      for (int k = 0; k < 8; ++k) {
        for (int n = 0; n < 8; ++n) b[8 * half + k][n] = widen(core[first.transposed ? 8 * k + n : 8 * n + k]);
      }
    }
    multiply(lanes, a, b, tile);
  }
}

}  // namespace

uint32_t shared_address(const void* pointer) {
  const size_t address = reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(cuda_host::shared_base());
  if (address >= cuda_host::shared_size()) fault("an address outside shared memory");
  return static_cast<uint32_t>(address);
}

void copy_async(uint4* to, const uint4* from, bool valid) {
  check_shared_vector(shared_address(to));
  if (reinterpret_cast<uintptr_t>(from) % 16 != 0) fault("a misaligned global address");
  std::memset(to, 0xff, sizeof *to);
  auto& thread = cuda_host::this_thread();
  thread.copies.push_back({to, valid ? from : nullptr, thread.committed_groups});
}

void land_copies(size_t pending_groups) {
  auto& [awaited_inputs, committed, copies] = cuda_host::this_thread();
  for (; !copies.empty() && copies.front().group + pending_groups < committed; copies.pop_front()) {
    const auto& copy = copies.front();
    *static_cast<uint4*>(copy.to) = copy.from ? *static_cast<const uint4*>(copy.from) : uint4{};
  }
}

void load_matrices(uint32_t (&m)[4], const uint4* row) { matrix_load<false>(m, row); }

void load_matrices_transposed(uint32_t (&m)[4], const uint4* row) {
  matrix_load<true>(m, row);
  if (machine().fault == Fault::kTransposedLoad) std::swap(m[0], m[1]);
}

void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  Factors own{.c = &c, .a = a, .b = {b0, b1}};
  cuda_host::warp_instruction(run_mma, &own);
}

void run_warpgroup_mma(float (*c)[4], int tiles, const uint32_t (&a)[4], uint64_t b, bool transposed, bool accumulate) {
  if (blockDim.x % (4 * kLanes) != 0) fault("wgmma needs whole warpgroups");
  if (machine().fault == Fault::kWarpgroupProduct) accumulate = false;
  Factors own{.c = c, .a = a, .descriptor = b, .tiles = tiles, .transposed = transposed, .accumulate = accumulate};
  cuda_host::warp_instruction(run_wgmma, &own);
}

}  // namespace swimbird::cuda
