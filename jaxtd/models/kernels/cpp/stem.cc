// A ResNet's first convolution, by Winograd's method, and the max pool after it.
//
// With each square of 2 × 2 pixels laid out as the channels of one, a 7 × 7 kernel with a stride of 2 becomes a 4 × 4
// kernel with a stride of 1, whose first row and column of pixels are zero.
#include <algorithm>

#include "layers.h"
#include "memory.h"
#include "spectra.h"

namespace jaxtd {
namespace {

constexpr int kSide = 4;
using T = Transforms<kSide, 4>;
constexpr Index kSpectrum = T::kWindow * T::kWindow, kBlock = 4 * kRowsAtOnce;

void SpaceToDepth(const Workers& workers, Shape shape, const float* maps, Shape squares, float* to) {
  workers.EachRow(squares.images * squares.height, [=](Index row) {
    const Index image = row / squares.height, top = row % squares.height * 2;
    const Index pair = 2 * shape.channels, line = shape.width * shape.channels;
    const float* from = maps + shape.Offset(image, top, 0);
    float* square = to + squares.Offset(0, row, 0);
    Index at = 0;
    // A vector runs over the end of its pair, into places that are written later or never multiplied.
    for (; top + 1 < shape.height && at + pair + kLanes <= line; at += pair, square += squares.channels) {
      for (Index i = 0; i < pair; i += kLanes) Store(square + i, Load(from + at + i));
      for (Index i = 0; i < pair; i += kLanes) Store(square + pair + i, Load(from + line + at + i));
    }
    for (; at < line; at += pair, square += squares.channels) {
      std::fill_n(square, squares.channels, 0.0f);
      std::copy_n(from + at, std::min(pair, line - at), square);
      if (top + 1 < shape.height) std::copy_n(from + line + at, std::min(pair, line - at), square + pair);
    }
  });
}

void KernelToSpectra(const float* kernel, Index inputs, Index outputs, Spectra to) {
  for (Index k = 0; k < 4 * inputs; ++k) {
    const Index down = k / inputs / 2, across = k / inputs % 2;
    for (Index c = 0; c < outputs; c += kLanes) {
      Transform<T::kFromKernel>(
          [&](int row, int column) JAXTD_INLINE {
            const Index y = 2 * row + down - 1, x = 2 * column + across - 1;
            return y < 0 || x < 0 ? Vector{} : Load(kernel + ((y * 7 + x) * inputs + k % inputs) * outputs + c);
          },
          [&](int row, int column, Vector value)
              JAXTD_INLINE { Store(to.Point(row * T::kWindow + column) + k * to.row_stride + c, value); });
    }
  }
}

// What a ReLU gave is in the order of its bits. NaN comes last, so that a run which has diverged shows it.
JAXTD_INLINE inline Vector Max(Vector a, Vector b) { return Vector(Words(a) > Words(b) ? Words(a) : Words(b)); }

// One line of a 3 × 3 max pool with a stride of 2. At an edge, the middle pixel stands in for the one that is missing.
void Pool(const float* above, const float* middle, const float* below, Shape shape, float* to) {
  for (Index c = 0; c < shape.channels; c += kLanes) {
    const auto column = [&](Index x) JAXTD_INLINE {
      const Index at = std::min(x, shape.width - 1) * shape.channels + c;
      return Max(Max(Load(above + at), Load(middle + at)), Load(below + at));
    };
    Vector left = column(0);
    for (Index x = 0; x < shape.width; x += 2) {
      const Vector right = column(x + 1);
      Store(to + x / 2 * shape.channels + c, Max(Max(std::exchange(left, right), column(x)), right));
    }
  }
}

}  // namespace

void DirectLayer::Stem(const Workers& workers, const float* kernel, float* result) const {
  const Index depth = 4 * shape.channels, padded = CeilDiv(depth, kLanes) * kLanes;
  const Shape target = ResultShape(), source{target.images, target.height, target.width, padded};
  const Scratch squares(source.pixels() * padded), transformed(kSpectrum * Spectra::PointStride(depth, outputs));
  const Spectra weights{transformed.data(), outputs, Spectra::PointStride(depth, outputs)};
  SpaceToDepth(workers, shape, maps, source, squares.data());
  KernelToSpectra(kernel, shape.channels, outputs, weights);

  // A task pools each row of tiles while it is in the cache. For that it needs the last line of the row before.
  const Index across = CeilDiv(target.width, kSide), down = CeilDiv(target.height, kSide), rows = target.images * down;
  const Index tasks = workers.threads == 1 ? 1 : std::min(CeilDiv(rows, 4), 2 * workers.threads);
  const Index line = target.width * outputs, pooled_line = CeilDiv(target.width, 2) * outputs;
  workers.Each(tasks, [&](Index task) {
    const Index in_stride = Spectra::PointStride(kBlock, padded), out_stride = Spectra::PointStride(kBlock, kPanel);
    const Scratch room(kSpectrum * (in_stride + out_stride)), lines((1 + kSide) * line);
    const Spectra in{room.data(), padded, in_stride}, out{in.Point(kSpectrum), kPanel, out_stride};
    const Range own = Range{0, rows}.Part(task, tasks);
    for (Index row = own.begin - (own.begin % down > 0); row < own.end; ++row) {
      const Index top = row % down * kSide;
      const Shape strip{1, std::min<Index>(kSide, target.height - top), target.width, outputs};
      for (Index number = 0; number < CeilDiv(across, kBlock); ++number) {
        const Range block = Piece(number, kBlock, across), tiles{row * across + block.begin, row * across + block.end};
        MapsToSpectra<kSide, T::kFromWindow>(source, squares.data(), {}, tiles, {0, padded}, in);
        for (Index panel = 0; panel < CeilDiv(outputs, kPanel); ++panel) {
          const Range columns = Piece(panel, kPanel, outputs);
          for (Index point = 0; point < kSpectrum; ++point) {
            Multiply({in.Point(point), padded, 1}, {weights.Point(point) + columns.begin, outputs}, out.At(point),
                     {block.size(), depth, columns.size()}, false);
          }
          SpectraToMaps<T::kToTile>(out, block, columns, strip, epilogue, lines.data() + line);
        }
      }
      for (Index y = 0; row >= own.begin && y < strip.height; y += 2) {
        const float* middle = lines.data() + (1 + y) * line;
        float* to = result + (row / down * CeilDiv(target.height, 2) + (top + y) / 2) * pooled_line;
        Pool(top + y ? middle - line : middle, middle, y + 1 < strip.height ? middle + line : middle, strip, to);
      }
      std::copy_n(lines.data() + strip.height * line, line, lines.data());
    }
  });
}

}  // namespace jaxtd
