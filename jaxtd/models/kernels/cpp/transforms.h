// Winograd's transforms, derived by the compiler.
//
// Two polynomials with m and 3 coefficients can be multiplied with n = m + 2 multiplications: evaluate both at n
// points, multiply the values, and interpolate. Transposed, that gives m outputs of a 3-tap filter w over n pixels d:
//
//     y = Aᵀ (G w ⊙ Bᵀ d)
//
// where A and G evaluate, and B interpolates. Done along both axes, a tile of m × m outputs takes n² multiplications
// in place of 9 m². Call the n² transformed values a spectrum. The sum over input channels can be taken between
// spectra, where it is one matrix product for each of the n² points. (Lavin and Gray, arXiv:1509.09308.)
//
// The gradient for a layer's input x is the same convolution of the output's gradient g, by the mirrored kernel w'.
// The loss changes with w' as ⟨x, Aᵀ (G w' ⊙ Bᵀ g)⟩ does, so the gradient for w' is Gᵀ (A x ⊙ Bᵀ g), summed over the
// tiles. Both gradients therefore use one spectrum of g.
#pragma once

#include "vectors.h"

namespace jaxtd {

constexpr int kTaps = 3;
// Small numbers keep rounding errors small. The last point of every transform is infinity.
constexpr double kPoints[] = {0, 1, -1, 2, -2, 0.5, -0.5};

template <int Rows, int Columns>
struct Matrix {
  static constexpr int kRows = Rows, kColumns = Columns;
  float at[Rows][Columns] = {};

  constexpr Matrix<Columns, Rows> Transposed() const {
    Matrix<Columns, Rows> result;
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < Columns; ++j) result.at[j][i] = at[i][j];
    }
    return result;
  }
};

// A; or G, which also takes the denominators of Lagrange's polynomials.
template <int N, int Coefficients>
constexpr Matrix<N, Coefficients> Evaluation(bool with_denominators) {
  Matrix<N, Coefficients> result;
  for (int i = 0; i < N - 1; ++i) {
    double value = 1;
    for (int other = 0; with_denominators && other < N - 1; ++other) {
      if (other != i) value /= kPoints[i] - kPoints[other];
    }
    for (int power = 0; power < Coefficients; ++power, value *= kPoints[i]) result.at[i][power] = value;
  }
  result.at[N - 1][Coefficients - 1] = 1;
  return result;
}

// Bᵀ. Each row holds the coefficients of the polynomial whose roots are the other finite points.
template <int N>
constexpr Matrix<N, N> Interpolation() {
  Matrix<N, N> result;
  for (int i = 0; i < N; ++i) {
    auto& row = result.at[i];
    row[0] = 1;
    for (int root = 0; root < N - 1; ++root) {
      if (root == i) continue;
      for (int power = N - 1; power >= 0; --power) {
        row[power] = (power > 0 ? row[power - 1] : 0) - kPoints[root] * row[power];
      }
    }
  }
  return result;
}

template <int Side, int Taps = kTaps>
struct Transforms {
  static constexpr int kWindow = Side + Taps - 1;
  static constexpr auto kFromWindow = Interpolation<kWindow>();         // Bᵀ
  static constexpr auto kFromKernel = Evaluation<kWindow, Taps>(true);  // G
  static constexpr auto kFromTile = Evaluation<kWindow, Side>(false);   // A
  static constexpr auto kToKernel = kFromKernel.Transposed();
  static constexpr auto kToTile = kFromTile.Transposed();
};

// The rows, or the columns, of the points p and -p differ only in their signs. The first has an odd number.
template <int Rows, int Columns>
constexpr bool BeginsPair(const Matrix<Rows, Columns>& m, int row) {
  if (row % 2 == 0 || row + 1 >= Rows) return false;
  for (int j = 0; j < Columns; ++j) {
    if (m.at[row][j] != m.at[row + 1][j] && m.at[row][j] != -m.at[row + 1][j]) return false;
  }
  return true;
}

// M times a column. Once it is unrolled, no trace is left of the zeros and the ones, and a pair shares its products.
template <const auto& M, typename Read, typename Write>
JAXTD_INLINE inline void TransformLine(Read read, Write write) {
  static constexpr auto kPairs = [] {
    struct {
      bool rows[M.kRows + 1] = {}, columns[M.kColumns + 1] = {};  // each begins with a place for -1
    } pairs;
    for (int i = 0; M.kRows >= M.kColumns && i < M.kRows; ++i) pairs.rows[i + 1] = BeginsPair(M, i);
    for (int j = 0; M.kRows < M.kColumns && j < M.kColumns; ++j) pairs.columns[j + 1] = BeginsPair(M.Transposed(), j);
    return pairs;
  }();
  Vector line[M.kColumns];
  JAXTD_UNROLL
  for (int j = 0; j < M.kColumns; ++j) line[j] = read(j);
  JAXTD_UNROLL
  for (int i = 0; i < M.kRows; ++i) {
    if (kPairs.rows[i]) continue;
    Vector same = -Vector{}, opposite = -Vector{};  // adding to -0 is exact, so the compiler drops that addition
    JAXTD_UNROLL
    for (int j = M.kColumns - 1; j >= 0; --j) {
      if (M.at[i][j] == 0 || kPairs.columns[j]) continue;
      Vector value = line[j];
      if (kPairs.columns[j + 1]) value += M.at[i][j] == M.at[i][j + 1] ? line[j + 1] : -line[j + 1];
      (kPairs.rows[i + 1] && M.at[i][j] != M.at[i + 1][j] ? opposite : same) += M.at[i][j] * value;
    }
    write(i, same + opposite);
    if (kPairs.rows[i + 1]) write(i + 1, same - opposite);
  }
}

// M X Mᵀ, for a vector of channels. `read(row, column)` gives X, row by row, and `write(row, column, value)` takes the
// result.
template <const auto& M, typename Read, typename Write>
JAXTD_INLINE inline void Transform(Read read, Write write) {
  Vector half[M.kColumns][M.kRows];
  for (int row = 0; row < M.kColumns; ++row) {
    TransformLine<M>([&](int column) JAXTD_INLINE { return read(row, column); },
                     [&](int column, Vector value) JAXTD_INLINE { half[row][column] = value; });
  }
  for (int column = 0; column < M.kRows; ++column) {
    TransformLine<M>([&](int row) JAXTD_INLINE { return half[row][column]; },
                     [&](int row, Vector value) JAXTD_INLINE { write(row, column, value); });
  }
}

}  // namespace jaxtd
