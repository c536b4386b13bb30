// Memory that is quick to touch. Faulting in fresh pages would otherwise cost as much as the arithmetic.
#pragma once

#include <cstddef>

#include "vectors.h"

namespace jaxtd {

// Uninitialised floats, borrowed from blocks that are kept between calls. Their size is bounded, whatever the batch.
class Scratch {
 public:
  explicit Scratch(Index size);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  float* data() const { return data_; }

 private:
  Index size_;
  float* data_ = nullptr;
};

// XLA maps a step's memory anew each time. This asks Linux for huge pages where a large array lies, as NumPy does.
void PreferHugePages(void* data, std::size_t bytes);

}  // namespace jaxtd
