#include "cuda/upload.cuh"

namespace tfgrad::cuda {
namespace {

// A launch copies its arguments at once, and a graph keeps them, so no host memory has to last.
template <int kMost>
struct WriteWords {
  Word16 words[kMost];
  Word16* to;
  unsigned count;

  TFGRAD_DEVICE void operator()() const {
    if (threadIdx.x < count) to[threadIdx.x] = words[threadIdx.x];
  }
};

template <int kMost>
void write_words(const Stream& stream, const std::vector<Word16>& words, Word16* to) {
  static_assert(kMost <= kThreads);
  for (size_t at = 0; at < words.size(); at += kMost) {
    WriteWords<kMost> kernel{};
    kernel.to = to + at;
    kernel.count = std::min<size_t>(kMost, words.size() - at);
    std::copy_n(words.data() + at, kernel.count, kernel.words);
    stream.launch(1, kernel);
  }
}

}  // namespace

Upload::Upload(const Stream& stream, int64_t bytes)
    : stream_(stream), device_(empty({bytes}, ScalarType::Byte, stream.beside())) {}

const void* Upload::add(const void* piece, int64_t bytes) {
  const size_t at = words_.size();
  words_.resize(at + ceil_div(bytes, sizeof(Word16)));
  memcpy(words_.data() + at, piece, bytes);
  return static_cast<const Word16*>(device_.const_data_ptr()) + at;
}

void Upload::send() const {
  constexpr size_t kFew = 16, kMany = 254;
  Word16* const to = static_cast<Word16*>(device_.mutable_data_ptr());
  if (words_.size() <= kFew) return write_words<kFew>(stream_, words_, to);
  // A captured copy would read its host memory again at each replay, long after it was freed.
  if (words_.size() <= kMany || stream_.is_capturing()) {
    return write_words<kMany>(stream_, words_, to);
  }
  // PyTorch does not reuse its pinned memory before the stream has passed the copy.
  const Tensor staging = torch::stable::empty(
      device_.sizes(), ScalarType::Byte, std::nullopt,
      torch::stable::Device(torch::headeronly::DeviceType::CPU), platform::kPinsHostMemory);
  memcpy(staging.mutable_data_ptr(), words_.data(), words_.size() * sizeof(Word16));
  Tensor target = device_;
  torch::stable::copy_(target, staging, /*non_blocking=*/true);
}

Tensor on_device(const Stream& stream, const Tensor& tensor) {
  if (!is_host_scalar(tensor)) return tensor;
  // A word is written whole, so the element is the first of a word's worth.
  const int64_t bytes = tensor.element_size();
  const Tensor copy =
      empty({ceil_div(sizeof(Word16), bytes)}, tensor.scalar_type(), stream.beside());
  std::vector<Word16> word(1);
  memcpy(word.data(), tensor.const_data_ptr(), bytes);
  write_words<1>(stream, word, static_cast<Word16*>(copy.mutable_data_ptr()));
  return torch::stable::select(copy, 0, 0);
}

}  // namespace tfgrad::cuda
