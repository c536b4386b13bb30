#include "narrow.h"

#include <algorithm>

namespace jaxtd {
namespace {

typedef std::uint16_t Shorts __attribute__((vector_size(2 * kLanes), aligned(2), may_alias));

constexpr float kNarrowLength = 31500;     // leaves room for the error of a quick root, and for rounding
constexpr float kLostSquares = 1e-34f;     // more than all the squares that can underflow in a line
constexpr float kWholeNumbers = 0xc00000;  // adding it rounds a small float, and leaves the integer in the low bits

// Within 3.5%, by halving the exponent. Vector extensions have no square root.
JAXTD_INLINE inline Vector InverseRoot(Vector value) { return Vector(0x5f3759df - (Words(value) >> 1)); }

struct Scaling {
  Vector factor, scale;  // to the integers, and back

  JAXTD_INLINE explicit Scaling(Vector squares)
      : factor(kNarrowLength * InverseRoot(squares + kLostSquares)), scale((1 + 0 * squares) / factor) {}
};

// If either is NaN, the second.
JAXTD_INLINE inline Vector Larger(Vector a, Vector b) { return a > b ? a : b; }

JAXTD_INLINE inline Words Rounded(Vector value) { return Words(value + kWholeNumbers); }
JAXTD_INLINE inline Vector Paired(Vector low, Vector high) {
  return Vector((Rounded(low) & 0xffff) | Rounded(high) << 16);
}

template <int... Place>
JAXTD_INLINE inline Vector LowHalves(Words first, Words second, std::integer_sequence<int, Place...>) {
  typedef std::uint16_t Halves __attribute__((vector_size(4 * kLanes)));
#ifdef __clang__
  return Vector(__builtin_shufflevector(Halves(first), Halves(second), 2 * Place...));
#else
  return Vector(__builtin_shuffle(Halves(first), Halves(second), Halves{2 * Place...}));
#endif
}

// Lane `n` of the result is the sum of row `n`.
template <int Step = 1>
JAXTD_INLINE inline Vector SumEach(Vector (&rows)[kLanes]) {
  JAXTD_UNROLL
  for (int row = 0; row < kLanes; row += 2 * Step) {
    Exchange<Step>(rows[row], rows[row + Step], std::make_integer_sequence<int, kLanes>());
    rows[row] += rows[row + Step];
  }
  if constexpr (2 * Step < kLanes) return SumEach<2 * Step>(rows);
  return rows[0];
}

// Takes the columns from `first` on, `Vectors` at a time, and what is left over in smaller steps.
template <int Vectors>
void NarrowStrips(RowMajor<const float> from, Index depth, Index first, Index columns, RowMajor<float> to) {
  for (; first + Vectors * kLanes <= columns; first += Vectors * kLanes) {
    const auto each_pair = [&](auto visit) JAXTD_INLINE {
      const float* upper = from.data + first;
      for (Index pair = 0; pair < depth / 2; ++pair, upper += 2 * from.row_stride) {
        const float* lower = upper + from.row_stride;
        JAXTD_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          visit(pair, v, Load(upper + v * kLanes), Load(lower + v * kLanes));
        }
      }
      if (depth % 2 == 0) return;
      JAXTD_UNROLL
      for (int v = 0; v < Vectors; ++v) visit(depth / 2, v, Load(upper + v * kLanes), Vector{});
    };
    const auto place = [&](Index row, int v)
                           JAXTD_INLINE { return to.data + row * to.row_stride + first + v * kLanes; };
    Vector squares[Vectors] = {}, largest[Vectors] = {}, factors[Vectors];
    each_pair([&](Index, int v, Vector a, Vector b) JAXTD_INLINE {
      const Vector both = a * a + b * b;
      squares[v] += both;
      largest[v] = Larger(both, largest[v]);
    });
    JAXTD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      squares[v] = Larger(largest[v], squares[v] / 4);
      factors[v] = Scaling(squares[v]).factor;
    }
    each_pair([&](Index pair, int v, Vector a, Vector b)
                  JAXTD_INLINE { Store(place(pair, v), Paired(a * factors[v], b * factors[v])); });
    JAXTD_UNROLL
    for (int v = 0; v < Vectors; ++v) Store(place(CeilDiv(depth, 2), v), Scaling(squares[v]).scale);
  }
  if constexpr (Vectors > 1) NarrowStrips<Vectors / 2>(from, depth, first, columns, to);
}

}  // namespace

void NarrowRows(RowMajor<const float> from, Index rows, Index depth, RowMajor<float> to, RowMajor<float> scales) {
  for (Index first = 0; first < rows; first += kLanes) {
    const Index count = std::min(kLanes, rows - first);
    Vector squares[kLanes] = {};
    for (Index k = 0; k < depth; k += kLanes) {
      const float* next = from.data + first * from.row_stride + k;
      JAXTD_UNROLL
      for (int r = 0; r < kLanes; ++r, next += from.row_stride) {
        if (r < count) squares[r] += Load(next) * Load(next);
      }
    }
    const Scaling scaling(SumEach(squares));
    for (Index r = 0, row = first; r < count; ++r, ++row) {
      const float* values = from.data + row * from.row_stride;
      const float factor = scaling.factor[r];
      const auto rounded = [&](Index k) JAXTD_INLINE { return Rounded(Load(values + k) * factor); };
      float* pairs = to.data + row * to.row_stride;
      Index k = 0;
      _Pragma("GCC unroll 2") for (; k + 2 * kLanes <= depth; k += 2 * kLanes, pairs += kLanes) {
        Store(pairs, LowHalves(rounded(k), rounded(k + kLanes), std::make_integer_sequence<int, 2 * kLanes>()));
      }
      if (k < depth) *reinterpret_cast<Shorts*>(pairs) = __builtin_convertvector(rounded(k), Shorts);
      scales.data[row * scales.row_stride] = scaling.scale[r];
    }
  }
}

void NarrowColumns(RowMajor<const float> from, Index depth, Index columns, RowMajor<float> to) {
  NarrowStrips<4>(from, depth, 0, columns, to);
}

}  // namespace jaxtd
