// Sharing work among threads that belong to XLA.
//
// No result may depend on the number of threads. So work is cut up by its shape alone, and each part of a sum has
// memory of its own, to be added up in order.
#pragma once

#include <algorithm>
#include <functional>

#include "vectors.h"

namespace jaxtd {

struct Range {
  Index begin, end;

  Index size() const { return end - begin; }
  // One of `parts` nearly equal parts.
  Range Part(Index part, Index parts) const {
    return {begin + size() * part / parts, begin + size() * (part + 1) / parts};
  }
};

// The `number`th piece of `size`, out of `total`. The last may be shorter.
inline Range Piece(Index number, Index size, Index total) {
  return {number * size, std::min((number + 1) * size, total)};
}

constexpr Index kMostTasks = 64;

struct Workers {
  Index threads;
  std::function<void(std::function<void()>)> schedule;

  // Calls `task` with each number below `count`. The caller works too, and waits only for tasks that are running, so
  // it finishes even if every other thread is taken. Throws std::bad_alloc if a task did.
  void Each(Index count, const std::function<void(Index)>& task) const;

  // For many small pieces of work, which a task takes several of.
  template <typename Work>
  void EachRow(Index rows, Work work) const {
    const Index tasks = std::min(rows, kMostTasks);
    Each(tasks, [&](Index task) {
      const Range own = Range{0, rows}.Part(task, tasks);
      for (Index row = own.begin; row < own.end; ++row) work(row);
    });
  }
};

// `total[i]` becomes the sum of `parts[part * stride + i]`, for each `i` below `size`.
void AddUp(const Workers& workers, const float* parts, Index count, Index stride, Index size, float* total);

}  // namespace jaxtd
