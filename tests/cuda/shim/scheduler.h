// Runs a grid on the host, with a fiber for each thread of a block.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shim {

inline constexpr int kBlockThreads = 256;

struct Index {
  unsigned x;
};
extern Index thread_index, block_index;

// An asynchronous copy that has been read, and is written only when its thread waits for it.
struct PendingCopy {
  void* to;
  size_t bytes;
  unsigned char value[16];
};
struct PendingCopies {
  int count;
  PendingCopy copies[64];
};
PendingCopies& pending_copies();

enum class Meeting { kBlockBarrier, kExit };

// Waits for the rest of the block, and aborts unless all come to the same meeting at the same line.
// Returns whether any vote was true.
bool meet(Meeting meeting, bool vote, int line);

using Body = void (*)(const void* kernel, void* shared);

// `backwards` reverses the order of blocks and threads.
void run_grid(unsigned blocks, size_t shared_bytes, const void* kernel, Body body, bool backwards);

[[noreturn]] void die(const char* reason, int line = 0);

}  // namespace shim
