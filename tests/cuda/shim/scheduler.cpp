// This file is never built with a sanitizer. ThreadSanitizer is told of each fiber, and of no order
// between them but what CUDA promises, so it finds a race whether or not this schedule loses it.
#include "scheduler.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" {
__attribute__((weak)) void* __tsan_get_current_fiber();
__attribute__((weak)) void* __tsan_create_fiber(unsigned flags);
__attribute__((weak)) void __tsan_switch_to_fiber(void* fiber, unsigned flags);
__attribute__((weak)) void __tsan_acquire(void* token);
__attribute__((weak)) void __tsan_release(void* token);
}

namespace shim {

Index thread_index, block_index;

namespace {

const bool kSeeksRaces = __tsan_create_fiber != nullptr;

// ThreadSanitizer orders what precedes a token's release before what follows its acquisition.
using Token = uint64_t;
void release(Token& token) { kSeeksRaces ? __tsan_release(&token) : void(); }
void acquire(Token& token) { kSeeksRaces ? __tsan_acquire(&token) : void(); }

struct Context {
  void* registers[5];
  void* tsan_fiber;
};

struct Fiber : Context {
  Meeting meeting;
  int line;
  bool vote;
  unsigned barriers;
  PendingCopies pending;
};

// The threads of one block. Neighbouring blocks run on different crews, so that nothing orders
// them.
struct Crew {
  Fiber fibers[kBlockThreads];
  void* shared;
  // Barriers alternate between two tokens. With one, a thread that is slow to leave a barrier would
  // acquire what a quick one has released at the next.
  Token tokens[2];
};

Context host;
Crew crews[2];
Crew* crew;
const void* kernel;
Body body;
Token grid_started, grid_ended;

Fiber& current() { return crew->fibers[thread_index.x]; }

// Unlike swapcontext, these make no system call.
[[noreturn]] __attribute__((noinline)) void jump(Context& to) {
  __builtin_longjmp(to.registers, 1);
}

__attribute__((noinline)) void switch_to(Context& to, Context& from) {
  constexpr unsigned kWithoutOrdering = 1;
  if (__builtin_setjmp(from.registers) != 0) return;
  if (kSeeksRaces) __tsan_switch_to_fiber(to.tsan_fiber, kWithoutOrdering);
  jump(to);
}

void work() {
  switch_to(host, current());
  for (;;) {
    acquire(grid_started);
    body(kernel, crew->shared);
    if (current().pending.count > 0) die("a thread ended without waiting for its copies");
    release(grid_ended);
    meet(Meeting::kExit, false, 0);
  }
}

__attribute__((noinline)) void start_fiber() {
  constexpr size_t kStackBytes = 256 << 10;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_size = kStackBytes;
  context.uc_stack.ss_sp =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (context.uc_stack.ss_sp == MAP_FAILED) die("no memory for a thread's stack");
  makecontext(&context, work, 0);
  if (kSeeksRaces) current().tsan_fiber = __tsan_create_fiber(0);
  if (__builtin_setjmp(host.registers) == 0) setcontext(&context);
}

bool start_crews() {
  for (crew = crews; crew < crews + 2; ++crew) {
    for (thread_index.x = 0; thread_index.x < kBlockThreads; ++thread_index.x) start_fiber();
  }
  return true;
}

unsigned nth(unsigned n, unsigned count, bool backwards) { return backwards ? count - 1 - n : n; }

void check_together(const Fiber& a, const Fiber& b) {
  if (a.meeting != b.meeting || a.line != b.line) {
    die("threads diverged around a barrier", a.line != 0 ? a.line : b.line);
  }
}

void run_block(bool backwards) {
  do {
    bool any = false;
    for (unsigned n = 0; n < kBlockThreads; ++n) {
      thread_index.x = nth(n, kBlockThreads, backwards);
      switch_to(current(), host);
      any |= current().vote;
    }
    for (Fiber& fiber : crew->fibers) {
      check_together(fiber, crew->fibers[0]);
      fiber.vote = any;
    }
  } while (crew->fibers[0].meeting != Meeting::kExit);
}

bool on_fibers;

}  // namespace

void die(const char* reason, int line) {
  std::fprintf(stderr, "emulated CUDA: %s (block %u, line %d)\n", reason, block_index.x, line);
  std::abort();
}

PendingCopies& pending_copies() { return current().pending; }

bool meet(Meeting meeting, bool vote, int line) {
  if (!on_fibers) die("a kernel with no Shared struct used a barrier", line);
  Fiber& me = current();
  me.meeting = meeting, me.vote = vote, me.line = line;
  // An exit orders memory too, since the crew's next block reuses its shared memory.
  Token& token = crew->tokens[me.barriers++ % 2];
  release(token);
  switch_to(host, me);
  acquire(token);
  return me.vote;
}

void run_grid(unsigned blocks, size_t shared_bytes, const void* its_kernel, Body its_body,
              bool backwards) {
  if (kSeeksRaces) host.tsan_fiber = __tsan_get_current_fiber();
  [[maybe_unused]] static const bool started = start_crews();
  kernel = its_kernel, body = its_body;
  on_fibers = shared_bytes > 0 || kSeeksRaces;
  // Shared memory has its exact size, for AddressSanitizer, and starts out as rubbish.
  for (Crew& each : crews) each.shared = std::memset(std::malloc(shared_bytes), 0xa5, shared_bytes);
  release(grid_started);
  for (unsigned n = 0; n < blocks; ++n) {
    block_index.x = nth(n, blocks, backwards);
    crew = &crews[n % 2];
    if (on_fibers) {
      run_block(backwards);
      continue;
    }
    for (unsigned thread = 0; thread < kBlockThreads; ++thread) {
      thread_index.x = nth(thread, kBlockThreads, backwards);
      body(kernel, nullptr);
    }
  }
  acquire(grid_ended);
  for (Crew& each : crews) std::free(each.shared);
}

}  // namespace shim
