// Moving maps and kernels to Winograd's spectra and back, for tiles of Side × Side pixels.
#pragma once

#include <algorithm>
#include <utility>

#include "layers.h"
#include "product.h"
#include "transforms.h"

namespace jaxtd {

// A band is the channels that one product sums over: few enough for its operands to stay in the nearest caches.
constexpr Index kBand = 64;
constexpr Index kNarrowBand = 2 * kBand;  // as many bytes

// For each point of the spectrum, a matrix with a row for each tile or each summed channel.
struct Spectra {
  float* data;
  Index row_stride, point_stride;

  // The extra line keeps the points of one spectrum out of each other's cache sets.
  static Index PointStride(Index rows, Index columns) { return (CeilDiv(rows * columns, kCacheLine) | 1) * kCacheLine; }
  float* Point(Index point) const { return data + point * point_stride; }
  Spectra From(Index row) const { return {data + row * row_stride, row_stride, point_stride}; }
  RowMajor<float> At(Index point) const { return {Point(point), row_stride}; }
};

// Steps through the tiles of all images, row by row.
template <int Side>
struct Tile {
  Shape shape;
  Index image, y, x;

  Tile(Shape shape, Index number) : shape(shape) {
    const Index across = CeilDiv(shape.width, Side), down = CeilDiv(shape.height, Side);
    image = number / across / down, y = number / across % down * Side, x = number % across * Side;
  }
  void Next() {
    if ((x += Side) < shape.width) return;
    x = 0;
    if ((y += Side) < shape.height) return;
    y = 0, ++image;
  }
  JAXTD_INLINE bool Has(int row, int column) const {
    return std::uint64_t(y + row) < std::uint64_t(shape.height) &&
           std::uint64_t(x + column) < std::uint64_t(shape.width);
  }
  JAXTD_INLINE Index Offset(int row, int column) const { return shape.Offset(image, y + row, x + column); }
};

// Asks for the pixels of some tiles a few at a time, so that they arrive from memory while products are computed.
template <int Side>
class Prefetcher {
 public:
  Prefetcher(Shape shape, const float* maps, Range tiles, Range channels)
      : tile_(shape, tiles.begin), maps_(maps), left_(tiles.size()), channels_(channels) {}

  void Fetch(Index tiles) {
    for (; tiles > 0 && left_ > 0; --tiles, --left_, tile_.Next()) {
      for (Index c = channels_.begin; c < channels_.end; c += kCacheLine) {
        JAXTD_UNROLL
        for (int row = 0; row < Side; ++row) {
          JAXTD_UNROLL
          for (int column = 0; column < Side; ++column) {
            Prefetch(maps_ + tile_.Offset(row, column) + c);
          }
        }
      }
    }
  }

 private:
  Tile<Side> tile_;
  const float* maps_;
  Index left_;
  Range channels_;
};

// The spectra of `tiles` by M, which takes either the tiles or the windows around them.
template <int Side, const auto& M>
void MapsToSpectra(Shape shape, const float* maps, Activation activation, Range tiles, Range channels, Spectra to) {
  constexpr int kBorder = (M.kColumns - Side + 1) / 2;
  Tile<Side> tile(shape, tiles.begin);
  for (Index t = 0; t < tiles.size(); ++t, tile.Next()) {
    for (Index c = channels.begin; c < channels.end; c += kLanes) {
      float* spectrum = to.data + t * to.row_stride + c - channels.begin;
      Transform<M>(
          [&](int row, int column) JAXTD_INLINE {
            if (!tile.Has(row - kBorder, column - kBorder)) return Vector{};
            const Vector value = Load(maps + tile.Offset(row - kBorder, column - kBorder) + c);
            return activation.gain ? Relu(value * Load(activation.gain + c) + Load(activation.shift + c)) : value;
          },
          [&](int row, int column, Vector value)
              JAXTD_INLINE { Store(spectrum + (row * M.kRows + column) * to.point_stride, value); });
    }
  }
}

// Writes `tiles` of `result`, by M.
template <const auto& M>
void SpectraToMaps(Spectra from, Range tiles, Range channels, Shape shape, Epilogue epilogue, float* result) {
  Tile<M.kRows> tile(shape, tiles.begin);
  for (Index t = 0; t < tiles.size(); ++t, tile.Next()) {
    const Index corner = tile.Offset(0, 0), line = shape.width * shape.channels;
    const Index rows = shape.height - tile.y, columns = shape.width - tile.x;
    for (Index c = channels.begin; c < channels.end; c += kLanes) {
      const float* next = from.data + t * from.row_stride + c - channels.begin;
      Transform<M>([&](int, int) JAXTD_INLINE { return Load(std::exchange(next, next + from.point_stride)); },
                   [&](int row, int column, Vector value) JAXTD_INLINE {
                     const Index offset = corner + row * line + column * shape.channels + c;
                     if (row < rows && column < columns) Store(result + offset, epilogue(value, c, offset));
                   });
    }
  }
}

// Writes `tiles` of the gradient for `maps`. If those are activated, it is taken back through the activation, and added
// to the gradients of that.
template <int Side>
void SpectraToGradients(Spectra from, Range tiles, Range channels, Shape shape, const float* maps,
                        Activation activation, Gradients result) {
  constexpr auto& M = Transforms<Side>::kToTile;
  Tile<Side> tile(shape, tiles.begin);
  for (Index t = 0; t < tiles.size(); ++t, tile.Next()) {
    for (Index c = channels.begin; c < channels.end; c += kLanes) {
      const float* spectrum = from.data + t * from.row_stride + c - channels.begin;
      Vector for_gain = {}, for_shift = {};
      Transform<Transforms<Side>::kToTile>(
          [&](int row, int column)
              JAXTD_INLINE { return Load(spectrum + (row * M.kColumns + column) * from.point_stride); },
          [&](int row, int column, Vector value) JAXTD_INLINE {
            if (!tile.Has(row, column)) return;
            const Index offset = tile.Offset(row, column) + c;
            if (activation.gain) {
              const Vector input = Load(maps + offset), gain = Load(activation.gain + c);
              value = Where(input * gain + Load(activation.shift + c) > 0, value);
              for_gain += value * input, for_shift += value;
              value *= gain;
            }
            Store(result.maps + offset, value);
          });
      if (activation.gain) Add(result.gain + c, for_gain), Add(result.shift + c, for_shift);
    }
  }
}

// A panel's weights lie far apart, so the processor does not fetch them ahead by itself.
JAXTD_INLINE inline void PrefetchKernel(const WinogradLayer& layer, Range inputs, Range outputs) {
  for (Index input = inputs.begin; input < inputs.end; ++input) {
    for (int tap = 0; tap < kTaps * kTaps; ++tap) {
      const float* row = layer.kernel + (tap * layer.shape.channels + input) * layer.outputs;
      for (Index output = outputs.begin; output < outputs.end; output += kCacheLine) Prefetch(row + output);
    }
  }
}

// The part of a kernel that takes one band of channels to one panel, as [tap][band][panel].
class KernelPart {
 public:
  KernelPart(const WinogradLayer& layer, Range band, Range panel)
      : inputs_(layer.shape.channels), outputs_(layer.outputs), band_(band), panel_(panel) {}

  void Read(const float* kernel) {
    for (int tap = 0; tap < kTaps * kTaps; ++tap) {
      for (Index b = 0; b < band_.size(); ++b) {
        const float* from = kernel + (tap * inputs_ + band_.begin + b) * outputs_ + panel_.begin;
        for (Index p = 0; p < panel_.size(); p += kLanes) Store(&taps_[tap][b][p], Load(from + p));
      }
    }
  }

  // The backward pass's kernel is mirrored, and leads from the layer's outputs to its inputs.
  void ReadMirrored(const float* kernel) {
    EachMirroredSquare([&](float* own, Index offset)
                           JAXTD_INLINE { CopyTransposed(kernel + offset, outputs_, own, kPanel, false); });
  }

  void WriteMirrored(float* kernel, bool accumulate) {
    EachMirroredSquare([&](float* own, Index offset)
                           JAXTD_INLINE { CopyTransposed(own, kPanel, kernel + offset, outputs_, accumulate); });
  }

  template <int Side>
  void ToSpectra(Spectra to) const {
    constexpr int kWindow = Transforms<Side>::kWindow;
    for (Index b = 0; b < band_.size(); ++b) {
      for (Index p = 0; p < panel_.size(); p += kLanes) {
        float* spectrum = to.data + b * to.row_stride + p;
        Transform<Transforms<Side>::kFromKernel>(
            [&](int row, int column) JAXTD_INLINE { return Load(&taps_[row * kTaps + column][b][p]); },
            [&](int row, int column, Vector value)
                JAXTD_INLINE { Store(spectrum + (row * kWindow + column) * to.point_stride, value); });
      }
    }
  }

  template <int Side>
  void FromSpectra(Spectra from) {
    constexpr int kWindow = Transforms<Side>::kWindow;
    for (Index b = 0; b < band_.size(); ++b) {
      for (Index p = 0; p < panel_.size(); p += kLanes) {
        const float* spectrum = from.data + b * from.row_stride + p;
        Transform<Transforms<Side>::kToKernel>(
            [&](int row, int column)
                JAXTD_INLINE { return Load(spectrum + (row * kWindow + column) * from.point_stride); },
            [&](int row, int column, Vector value) JAXTD_INLINE { Store(&taps_[row * kTaps + column][b][p], value); });
      }
    }
  }

 private:
  template <typename Visit>
  JAXTD_INLINE void EachMirroredSquare(Visit visit) {
    for (int tap = 0; tap < kTaps * kTaps; ++tap) {
      for (Index p = 0; p < panel_.size(); p += kLanes) {
        const Index offset = ((kTaps * kTaps - 1 - tap) * inputs_ + panel_.begin + p) * outputs_ + band_.begin;
        for (Index b = 0; b < band_.size(); b += kLanes) visit(&taps_[tap][b][p], offset + b);
      }
    }
  }

  JAXTD_INLINE static void CopyTransposed(const float* from, Index from_stride, float* to, Index to_stride,
                                          bool accumulate) {
    Vector rows[kLanes];
    JAXTD_UNROLL
    for (int i = 0; i < kLanes; ++i) rows[i] = Load(from + i * from_stride);
    Transpose(rows);
    JAXTD_UNROLL
    for (int i = 0; i < kLanes; ++i, to += to_stride) Store(to, accumulate ? rows[i] + Load(to) : rows[i]);
  }

  Index inputs_, outputs_;
  Range band_, panel_;
  alignas(Vector) float taps_[kTaps * kTaps][kNarrowBand + 1][kPanel];  // one more row, again for the cache sets
};

}  // namespace jaxtd
