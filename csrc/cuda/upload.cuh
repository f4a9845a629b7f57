// Sends small host data to the device without waiting for it, also while a graph is captured.
#pragma once

#include "cuda/stream.cuh"
#include "cuda/words.cuh"

namespace tfgrad::cuda {

class Upload {
 public:
  // Makes room for pieces of `bytes` in all, each rounded up to 16.
  Upload(const Stream& stream, int64_t bytes);

  // Returns where the piece will be on the device.
  const void* add(const void* piece, int64_t bytes);
  void send() const;

 private:
  const Stream& stream_;
  std::vector<Word16> words_;
  Tensor device_;
};

// The tensor itself, or a copy on the stream's device if it is a 0-d CPU tensor.
Tensor on_device(const Stream& stream, const Tensor& tensor);

}  // namespace tfgrad::cuda
