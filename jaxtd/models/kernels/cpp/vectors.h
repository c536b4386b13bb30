// Vectors of floats as wide as the instruction set's, by the vector extensions of GCC and Clang.
#pragma once

#include <cstdint>
#include <utility>

#define JAXTD_INLINE __attribute__((always_inline))
#define JAXTD_UNROLL _Pragma("GCC unroll 16")

namespace jaxtd {

using Index = std::int64_t;

#if defined(JAXTD_LANES)  // to test one processor's layout on another
constexpr Index kLanes = JAXTD_LANES;
#elif defined(__AVX512F__)
constexpr Index kLanes = 16;
#elif defined(__AVX2__)
constexpr Index kLanes = 8;
#else
constexpr Index kLanes = 4;
#endif

constexpr Index kCacheLine = 16;  // in floats, like every size here

typedef float Vector __attribute__((vector_size(4 * kLanes)));
typedef float UnalignedVector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef std::int32_t Integers __attribute__((vector_size(4 * kLanes)));
typedef std::uint32_t Words __attribute__((vector_size(4 * kLanes)));

JAXTD_INLINE inline Vector Load(const float* from) { return *reinterpret_cast<const UnalignedVector*>(from); }
JAXTD_INLINE inline void Store(float* to, Vector value) { *reinterpret_cast<UnalignedVector*>(to) = value; }
JAXTD_INLINE inline void Add(float* to, Vector value) { Store(to, Load(to) + value); }

// Starts bringing a line into the second cache. Any address will do, since nothing is read.
JAXTD_INLINE inline void Prefetch(const float* line) { __builtin_prefetch(line, 0, 2); }

// `value` in the lanes where a comparison held, and zero in the others.
JAXTD_INLINE inline Vector Where(Integers mask, Vector value) { return Vector(mask & Integers(value)); }

// NaN passes, so that a run which has diverged shows it.
JAXTD_INLINE inline Vector Relu(Vector value) { return Where(~(value <= 0), value); }

constexpr Index CeilDiv(Index number, Index divisor) { return (number + divisor - 1) / divisor; }

// In every square of 2 Step × 2 Step that these rows cross, exchanges the upper right and lower left quarters.
template <int Step, int... Lane>
JAXTD_INLINE inline void Exchange(Vector& upper, Vector& lower, std::integer_sequence<int, Lane...>) {
  const Vector a = upper, b = lower;
#ifdef __clang__
  upper = __builtin_shufflevector(a, b, (Lane & Step ? kLanes + Lane - Step : Lane)...);
  lower = __builtin_shufflevector(a, b, (Lane & Step ? kLanes + Lane : Lane + Step)...);
#else
  upper = __builtin_shuffle(a, b, Integers{(Lane & Step ? kLanes + Lane - Step : Lane)...});
  lower = __builtin_shuffle(a, b, Integers{(Lane & Step ? kLanes + Lane : Lane + Step)...});
#endif
}

template <int Step = 1>
JAXTD_INLINE inline void Transpose(Vector (&rows)[kLanes]) {
  JAXTD_UNROLL
  for (int row = 0; row < kLanes; ++row) {
    if (!(row & Step)) Exchange<Step>(rows[row], rows[row | Step], std::make_integer_sequence<int, kLanes>());
  }
  if constexpr (2 * Step < kLanes) Transpose<2 * Step>(rows);
}

}  // namespace jaxtd
