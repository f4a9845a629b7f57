// Every launch, copy and wait of a call goes through its Stream.
#pragma once

#include "core/checks.h"
#include "cuda/platform.cuh"

namespace tfgrad::cuda {

inline constexpr int kThreads = 256;

// The thread's number in its grid.
TFGRAD_DEVICE int64_t grid_thread() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

// A gate is a flag on the device, by which one kernel spares later ones their work with no wait on
// the host. Null is always open.
TFGRAD_DEVICE bool is_open(const uint8_t* gate) { return gate == nullptr || *gate; }

// Makes a tensor's device the current one, and queues work on PyTorch's current stream there.
// Scratch may be dropped while that work is pending: PyTorch reuses it only in stream order.
class Stream {
 public:
  Stream(const char* op, const Tensor& beside)
      : op_(op),
        beside_(beside),
        guard_(beside.get_device_index()),
        handle_(platform::current_stream(beside.get_device_index())) {}

  const char* op() const { return op_; }
  const Tensor& beside() const { return beside_; }

  // A kernel is a struct of arguments with a call operator. One that uses shared memory or
  // barriers declares a struct `Shared`, which the operator takes.
  template <class Kernel>
  void launch(int64_t blocks, const Kernel& kernel) const {
    static_assert(sizeof(Kernel) <= 4096, "a kernel's arguments must fit in 4 KiB");
    if (blocks > 0) check(platform::start<kThreads>(checked_grid(blocks), handle_, kernel));
  }
  template <class Kernel>
  void launch_threads(int64_t threads, const Kernel& kernel) const {
    launch(ceil_div(threads, kThreads), kernel);
  }

  // For a library's function, which takes the stream's handle and returns a status.
  template <class Call>
  void queue(const Call& call) const {
    check(call(handle_));
  }

  template <class T>
  Scratch<T> scratch(int64_t count) const {
    return {count, beside_};
  }
  template <class T>
  Scratch<T> zeros(int64_t count) const {
    Scratch<T> memory = scratch<T>(count);
    if (count > 0) check(cudaMemsetAsync(memory.data(), 0, count * sizeof(T), handle_));
    return memory;
  }

  // The only way to wait for the device.
  template <class T>
  std::vector<T> read(const T* from, int64_t count) const {
    std::vector<T> values(count);
    read_bytes(values.data(), from, count * sizeof(T));
    return values;
  }

  bool is_capturing() const;
  int64_t multiprocessors() const;

 private:
  void check(cudaError_t status) const;
  unsigned checked_grid(int64_t blocks) const;
  void read_bytes(void* to, const void* from, int64_t bytes) const;

  const char* op_;
  const Tensor& beside_;
  platform::DeviceGuard guard_;
  cudaStream_t handle_;
};

// Whether torch.use_deterministic_algorithms is on.
bool must_be_deterministic();

}  // namespace tfgrad::cuda
