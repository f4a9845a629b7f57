// A list of tensors as one table on the device, so that one launch serves any number of them.
#pragma once

#include "cuda/ids.cuh"
#include "cuda/move_rows.cuh"

namespace tfgrad::cuda {

struct alignas(16) Part {
  Ids ids;
  int64_t first;  // The number of rows in earlier parts.
  int64_t count;
  char* rows;
  int64_t stride;
  int32_t step;

  TFGRAD_DEVICE Move read(int64_t row, char* to) const { return {rows + row * stride, to, step}; }
  TFGRAD_DEVICE Move write(int64_t row, const char* from) const {
    return {from, rows != nullptr ? rows + row * stride : nullptr};
  }
};

struct Parts {
  const Part* parts;
  int64_t size;

  // The part that holds a position among the rows of all parts.
  TFGRAD_DEVICE int64_t find(int64_t position) const {
    int64_t low = 0;
    for (int64_t high = size; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (parts[middle].first <= position ? low : high) = middle;
    }
    return low;
  }
  // The id at such a position.
  TFGRAD_DEVICE int64_t operator[](int64_t position) const {
    const Part& part = parts[find(position)];
    return part.ids[position - part.first];
  }
};

// Builds Parts, and keeps alive what they point to. Call `add` for each part, then give that part
// its ids and its rows.
class PartList {
 public:
  PartList(const Stream& stream, int64_t size) : stream_(stream), size_(size) {}

  void add(int64_t count);
  void set_ids(const Tensor& ids);
  void read_from(const Tensor& data, int64_t leading_dims);
  void write_to(const Tensor& fresh, int64_t row_bytes);

  Parts send();
  // For `move_rows`.
  uint64_t alignment() const { return alignment_; }

 private:
  // A 0-d CPU tensor, which travels with the table.
  struct HostScalar {
    size_t part;
    bool is_id;
    Tensor tensor;
  };

  bool read_in_place(const Tensor& data, int64_t leading_dims);

  const Stream& stream_;
  int64_t size_;
  uint64_t alignment_ = 0;
  std::vector<Part> parts_;
  std::vector<HeldIds> held_ids_;
  std::vector<ByteRows> held_rows_;
  std::vector<HostScalar> scalars_;
  std::optional<Upload> upload_;
};

}  // namespace tfgrad::cuda
