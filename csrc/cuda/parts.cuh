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
  uint32_t first_turn;  // See Rounds.

  TFGRAD_DEVICE Move read(int64_t row, char* to) const { return {rows + row * stride, to, step}; }
  TFGRAD_DEVICE Move write(int64_t row, const char* from) const {
    return {from, rows != nullptr ? rows + row * stride : nullptr};
  }
};

struct Parts {
  const Part* parts;
  int64_t size;

  // The last part whose `start` is at most `value`.
  template <class V>
  TFGRAD_DEVICE const Part& find(V Part::* start, V value) const {
    int64_t low = 0;
    for (int64_t high = size; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (parts[middle].*start <= value ? low : high) = middle;
    }
    return parts[low];
  }
  // The part that holds a position among the rows of all parts.
  TFGRAD_DEVICE const Part& holding(int64_t position) const { return find(&Part::first, position); }
  // The id at such a position.
  TFGRAD_DEVICE int64_t operator[](int64_t position) const {
    const Part& part = holding(position);
    return part.ids[position - part.first];
  }
};

// Shares tiles of the parts' rows out to blocks. In each round every part advances by the same
// share of its length, so parts whose indices interleave meet in the cache.
struct Rounds {
  int bits;        // There are 2^bits rounds,
  uint32_t turns;  // each of this many tiles, a few of them empty.

  int64_t row_tiles() const { return int64_t{turns} << bits; }

  TFGRAD_DEVICE const Part& part(const Parts& parts, uint32_t row_tile) const {
    return parts.find(&Part::first_turn, row_tile % turns);
  }
  // In the part's own rows. It may have none, or fewer.
  TFGRAD_DEVICE Tile tile(const Tiling& tiling, const Part& part) const {
    const uint32_t row_tile = tiling.row_tile();
    const int64_t round = row_tile / turns, turn = row_tile % turns - part.first_turn;
    const int64_t begin = round * part.count >> bits, end = (round + 1) * part.count >> bits;
    return tiling.tile_at(begin + turn * tiling.tile_rows, end);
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

  // Before `send`.
  Rounds plan_rounds(int tile_rows);
  Parts send();
  // For a RowMover.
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
