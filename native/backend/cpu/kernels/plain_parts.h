// Loads and stores of a vector's first few lanes, for targets that cannot mask them.

template <class Vector, class T>
SB_INLINE Vector load_part(const T* from, int count, Vector padding) {
  T lanes[kLanes];
  memcpy(static_cast<void*>(lanes), &padding, sizeof padding);
  std::copy_n(from, count, lanes);
  return load<Vector>(lanes);
}

template <class T, class Vector>
SB_INLINE void store_part(T* to, int count, Vector vector) {
  T lanes[kLanes];
  memcpy(static_cast<void*>(lanes), &vector, sizeof vector);
  std::copy_n(lanes, count, to);
}
