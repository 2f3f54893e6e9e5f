// Vector types of kLanes lanes, in the compiler's portable notation.

using F32 = float __attribute__((vector_size(4 * kLanes)));
using I32 = int32_t __attribute__((vector_size(4 * kLanes)));
using U32 = uint32_t __attribute__((vector_size(4 * kLanes)));
using I16 = int16_t __attribute__((vector_size(4 * kLanes)));
using U16 = uint16_t __attribute__((vector_size(4 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(4 * kLanes)));
using HalfU16 = uint16_t __attribute__((vector_size(2 * kLanes)));

template <class Vector>
SB_INLINE Vector load(const void* from) {
  Vector vector;
  memcpy(&vector, from, sizeof vector);
  return vector;
}

// Subtracting zero keeps the sign of -0, so it compiles to a plain broadcast.
SB_INLINE F32 splat(float value) { return value - F32{}; }
SB_INLINE I32 splat_word(const void* from) { return load<int32_t>(from) - I32{}; }
