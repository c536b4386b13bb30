// Depthwise convolution: each channel has a filter of its own, so a vector of channels is filtered at once.
#include <algorithm>

#include "layers.h"

namespace jaxtd {
namespace {

constexpr int kColumnsAtOnce = 7;  // divides the sides of the usual maps, and fits AVX2's registers

template <int Side, int Stride>
void FilterRow(const DirectLayer layer, const float* kernel, Index image, Index y, float* result) {
  const Shape shape = layer.shape, target = layer.ResultShape();
  const Index top = y * Stride - Side / 2, channels = shape.channels;
  const Range taps{std::max<Index>(-top, 0), std::min<Index>(shape.height - top, Side)};
  for (Index x = 0; x < target.width; x += kColumnsAtOnce) {
    const Index left = x * Stride - Side / 2;
    for (Index c = 0; c < channels; c += kLanes) {
      Vector sums[kColumnsAtOnce] = {};
      for (Index row = taps.begin; row < taps.end; ++row) {
        Vector weights[Side];
        JAXTD_UNROLL
        for (int tap = 0; tap < Side; ++tap) weights[tap] = Load(kernel + (row * Side + tap) * channels + c);
        Index offset = shape.Offset(image, top + row, left) + c;
        _Pragma("GCC unroll 32") for (int i = 0; i < (kColumnsAtOnce - 1) * Stride + Side; ++i, offset += channels) {
          if (std::uint64_t(left + i) >= std::uint64_t(shape.width)) continue;
          const Vector value = Load(layer.maps + offset);
          JAXTD_UNROLL
          for (int column = 0; column < kColumnsAtOnce; ++column) {
            if (const int tap = i - column * Stride; 0 <= tap && tap < Side) sums[column] += value * weights[tap];
          }
        }
      }
      JAXTD_UNROLL
      for (int column = 0; column < kColumnsAtOnce; ++column) {
        const Index offset = target.Offset(image, y, x + column) + c;
        if (x + column < target.width) Store(result + offset, layer.epilogue(sums[column], c, offset));
      }
    }
  }
}

}  // namespace

void DirectLayer::Depthwise(const Workers& workers, const float* kernel, float* result) const {
  const auto filter =
      side == 3 ? (stride == 1 ? FilterRow<3, 1> : FilterRow<3, 2>) : (stride == 1 ? FilterRow<5, 1> : FilterRow<5, 2>);
  const Index height = ResultShape().height;
  workers.EachRow(shape.images * height, [&](Index row) { filter(*this, kernel, row / height, row % height, result); });
}

}  // namespace jaxtd
