#include "memory.h"

#include <sys/mman.h>

#include <map>
#include <mutex>
#include <new>

namespace jaxtd {
namespace {

constexpr std::uintptr_t kHugePage = 2 << 20;
constexpr std::align_val_t kAlignment{kCacheLine * sizeof(float)};

#ifdef JAXTD_EXACT_SCRATCH  // a sanitizer must see where each block ends
constexpr bool kKeepBlocks = false;
#else
constexpr bool kKeepBlocks = true;
#endif

constexpr Index kMostInOwnBlock = 1 << 20;

struct Pool {
  std::mutex mutex;
  std::multimap<Index, float*> idle;

  ~Pool() {
    for (const auto& block : idle) operator delete(block.second, kAlignment);
  }
};

// A small block stays with its thread, in whose cache it may still be.
Pool& PoolFor(Index size) {
  static Pool& shared = *new Pool;  // never destroyed, since XLA's threads may outlive static destructors
  thread_local Pool own;
  return size <= kMostInOwnBlock ? own : shared;
}

}  // namespace

Scratch::Scratch(Index size) : size_(size) {
  if (size == 0) return;
  auto& [mutex, idle] = PoolFor(size);
  const std::lock_guard lock(mutex);
  if (const auto fitting = idle.lower_bound(size); fitting != idle.end()) {
    size_ = fitting->first;
    data_ = fitting->second;
    idle.erase(fitting);
    return;
  }
  if (!idle.empty()) {  // replace one, so that there are never more blocks than were in use at once
    const auto largest = std::prev(idle.end());
    operator delete(largest->second, kAlignment);
    idle.erase(largest);
  }
  data_ = static_cast<float*>(operator new(size * sizeof(float), kAlignment));
  PreferHugePages(data_, size * sizeof(float));
}

Scratch::~Scratch() {
  if (kKeepBlocks && data_) {
    auto& [mutex, idle] = PoolFor(size_);
    const std::lock_guard lock(mutex);
    idle.emplace(size_, data_);
  } else {
    operator delete(data_, kAlignment);
  }
}

void PreferHugePages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t begin = address & -kHugePage, end = (address + bytes + kHugePage - 1) & -kHugePage;
  if (bytes >= kHugePage / 2) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace jaxtd
