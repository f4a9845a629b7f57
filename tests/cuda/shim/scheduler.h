// Runs a grid on the host, with a fiber for each thread of a block.
#pragma once

#include <cstddef>
#include <cstdint>

namespace shim {

inline constexpr int kBlockThreads = 256, kWarpThreads = 32;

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

enum class Meeting { kBlockBarrier, kWarpBarrier, kWarpVote, kExit };

// Waits for the rest of the block or warp, and aborts unless all come to the same meeting at the
// same line. Returns the votes: a bit for each lane of a warp, or whether any in a block was true.
unsigned meet(Meeting meeting, bool vote, int line);

using Body = void (*)(const void* kernel, void* shared);

// `backwards` reverses the order of blocks, warps and lanes.
void run_grid(unsigned blocks, size_t shared_bytes, const void* kernel, Body body, bool backwards);

[[noreturn]] void die(const char* reason, int line = 0);

}  // namespace shim
