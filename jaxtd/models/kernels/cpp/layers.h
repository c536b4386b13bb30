// What the library computes. Maps are [images, height, width, channels], and kernels [side, side, inputs, outputs].
// Channels come in whole vectors, except the inputs of a direct convolution. bindings.cc checks every shape.
#pragma once

#include <cstdint>
#include <vector>

#include "product.h"
#include "workers.h"

namespace jaxtd {

struct Shape {
  Index images, height, width, channels;

  Index pixels() const { return images * height * width; }
  Index Offset(Index image, Index y, Index x) const { return ((image * height + y) * width + x) * channels; }
};

// relu(maps × gain + shift), by channel. A layer applies it as it reads, so the activated maps are never stored.
// With null pointers, the maps are read as they are.
struct Activation {
  const float *gain = nullptr, *shift = nullptr;
};

// Where a layer's gradients go.
struct Gradients {
  float *maps, *kernel, *gain, *shift;
};

// How a layer multiplies.
struct Products {
  bool may_be_narrow = false;     // forward in 16-bit integers, as narrow.h explains
  const float* packed = nullptr;  // the kernel as the layer's Pack left it. Without it, each call packs it again
};

// A 3 × 3 convolution of the activated maps, padded to keep their size.
struct WinogradLayer {
  Shape shape;
  Index outputs;
  const float *maps, *kernel;
  Activation activation;
  Products products;
  Epilogue epilogue = {};

  Index PackedSize() const;
  void Pack(const Workers& workers, float* packed) const;
  void Forward(const Workers& workers, float* result) const;
  void Backward(const Workers& workers, const float* result_gradient, Gradients gradients) const;
};

// A convolution of any odd side and any stride, padded by half of the side.
struct DirectLayer {
  Shape shape;
  Index outputs, side, stride;
  const float* maps;
  Products products;
  Epilogue epilogue = {};

  Shape ResultShape() const {
    return {shape.images, CeilDiv(shape.height, stride), CeilDiv(shape.width, stride), outputs};
  }
  Index PackedSize() const;
  void Pack(const Workers& workers, const float* kernel, float* packed) const;
  void Forward(const Workers& workers, const float* kernel, float* result) const;
  void KernelGradient(const Workers& workers, const float* result_gradient, float* gradient) const;
  // Each channel by itself, with a kernel [side, side, 1, channels], a side of 3 or 5 and a stride of 1 or 2.
  void Depthwise(const Workers& workers, const float* kernel, float* result) const;
  // Depthwise, of what a pointwise layer gives. That is made a strip at a time, and never leaves the cache.
  void DepthwiseAfter(const Workers& workers, const DirectLayer& pointwise, const float* pointwise_kernel,
                      const float* kernel, float* result) const;
  // For a side of 7 and a stride of 2, with a ReLU: Forward, and then a 3 × 3 max pool with a stride of 2, padded by 1.
  void Stem(const Workers& workers, const float* kernel, float* result) const;
};

// A 2 × 2 max pool of the activated maps. `winners` holds the place in its square that each result came from.
struct PoolLayer {
  Shape shape;
  const float* maps;  // Backward needs them only for the gain's gradient, which is zero if this is null
  Activation activation;

  Shape ResultShape() const { return {shape.images, shape.height / 2, shape.width / 2, shape.channels}; }
  void Forward(const Workers& workers, float* result, std::uint8_t* winners) const;
  void Backward(const Workers& workers, const float* result_gradient, const std::uint8_t* winners,
                Gradients gradients) const;
};

// One layer of a network that needs no gradient. models/kernels/frozen.py explains the roles.
struct FrozenLayer {
  enum Role { kPlain, kProjection, kResidual, kSqueeze, kExcite } role;
  Index side, stride, inputs, outputs;
  bool depthwise, pooled;
  const float* kernel;
  Products products;
  Epilogue epilogue;

  // For maps of that shape. A depthwise or a pooled layer is never packed, and its size is zero.
  Index PackedSize(Shape shape) const;
  void Pack(const Workers& workers, Shape shape, float* packed) const;
};

using Unit = std::vector<FrozenLayer>;

Shape ResultOf(const Unit& unit, Shape shape);
void RunFrozen(const Workers& workers, const std::vector<Unit>& units, Shape shape, const float* maps, float* result);

// Each image's sums and sums of squares, as [images, channels].
void Moments(const Workers& workers, Shape shape, const float* maps, float* sums, float* squares);

}  // namespace jaxtd
