// Reductions over pixels: the max pool, and batch norm's moments.
#include <algorithm>

#include "layers.h"
#include "memory.h"

namespace jaxtd {
namespace {

typedef std::uint8_t Bytes __attribute__((vector_size(kLanes), aligned(1), may_alias));

constexpr int kPlaces = 4;  // in a square; as a winner, it says that ReLU let none through

Index PlaceOffset(Shape shape, int place) { return shape.Offset(0, place / 2, place % 2); }

}  // namespace

void PoolLayer::Forward(const Workers& workers, float* result, std::uint8_t* winners) const {
  const Shape pooled = ResultShape();
  workers.EachRow(pooled.images * pooled.height, [=, *this](Index row) {
    const float* square = maps + shape.Offset(row / pooled.height, row % pooled.height * 2, 0);
    Index to = pooled.Offset(0, row, 0);
    for (Index x = 0; x < pooled.width; ++x, square += 2 * shape.channels) {
      for (Index c = 0; c < shape.channels; c += kLanes, to += kLanes) {
        const Vector gain = Load(activation.gain + c), shift = Load(activation.shift + c);
        Vector best = {};
        Integers winner = Integers{} + kPlaces;
        JAXTD_UNROLL
        for (int place = 0; place < kPlaces; ++place) {
          const Vector value = Load(square + PlaceOffset(shape, place) + c) * gain + shift;
          const Integers wins = (value > best) | (value != value);
          best = wins ? value : best;
          winner = wins ? Integers{} + place : winner;
        }
        Store(result + to, best);
        *reinterpret_cast<Bytes*>(winners + to) = __builtin_convertvector(winner, Bytes);
      }
    }
  });
}

void PoolLayer::Backward(const Workers& workers, const float* result_gradient, const std::uint8_t* winners,
                         Gradients gradients) const {
  const Shape pooled = ResultShape();
  const Index rows = pooled.images * pooled.height, tasks = std::min(rows, kMostTasks), channels = shape.channels;
  const Scratch partial(tasks * 2 * channels);
  workers.Each(tasks, [=, *this, sums = partial.data()](Index task) {
    const Scratch own_sums(2 * channels);  // apart, so that no two threads keep writing to one cache line
    float *for_gain = own_sums.data(), *for_shift = for_gain + channels;
    std::fill_n(for_gain, 2 * channels, 0.0f);
    const Range own = Range{0, rows}.Part(task, tasks);
    for (Index row = own.begin; row < own.end; ++row) {
      const Index image = row / pooled.height, y = row % pooled.height * 2;
      Index from = pooled.Offset(0, row, 0), square = shape.Offset(image, y, 0);
      for (Index x = 0; x < pooled.width; ++x, square += 2 * channels) {
        for (Index c = 0; c < channels; c += kLanes, from += kLanes) {
          const Integers winner = __builtin_convertvector(*reinterpret_cast<const Bytes*>(winners + from), Integers);
          const Vector gradient = Load(result_gradient + from), gain = Load(activation.gain + c);
          Vector input = {};
          JAXTD_UNROLL
          for (int place = 0; place < kPlaces; ++place) {
            const Index offset = square + PlaceOffset(shape, place) + c;
            if (maps) input += Where(winner == place, Load(maps + offset));
            Store(gradients.maps + offset, Where(winner == place, gradient * gain));
          }
          Add(for_gain + c, gradient * input);
          Add(for_shift + c, Where(winner != kPlaces, gradient));
        }
      }
      // An odd map's last column and row are in no square.
      for (Index i = 0; shape.width % 2 && i < 2; ++i) {
        std::fill_n(gradients.maps + shape.Offset(image, y + i, shape.width - 1), channels, 0.0f);
      }
      if (y + 3 == shape.height)
        std::fill_n(gradients.maps + shape.Offset(image, y + 2, 0), shape.width * channels, 0.0f);
    }
    std::copy_n(for_gain, 2 * channels, sums + task * 2 * channels);
  });
  AddUp(workers, partial.data(), tasks, 2 * channels, channels, gradients.gain);
  AddUp(workers, partial.data() + channels, tasks, 2 * channels, channels, gradients.shift);
}

void Moments(const Workers& workers, Shape shape, const float* maps, float* sums, float* squares) {
  const Index tasks = std::min(shape.images, kMostTasks), channels = shape.channels;
  workers.Each(tasks, [=](Index task) {
    const Range own = Range{0, shape.images}.Part(task, tasks);
    std::fill(sums + own.begin * channels, sums + own.end * channels, 0.0f);
    std::fill(squares + own.begin * channels, squares + own.end * channels, 0.0f);
    // Each row is summed first, which keeps more digits.
    for (Index row = own.begin * shape.height; row < own.end * shape.height; ++row) {
      for (Index c = 0; c < channels; c += kLanes) {
        Vector sum = {}, square = {};
        for (Index x = 0; x < shape.width; ++x) {
          const Vector value = Load(maps + shape.Offset(0, row, x) + c);
          sum += value, square += value * value;
        }
        const Index to = row / shape.height * channels + c;
        Add(sums + to, sum), Add(squares + to, square);
      }
    }
  });
}

}  // namespace jaxtd
