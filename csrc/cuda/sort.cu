// Packs each row's id and position into one entry, and sorts those by the id's bits with CUB.
#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "cuda/sort.cuh"

namespace tfgrad::cuda {
namespace {

struct MakeEntries {
  Ids ids, cargo;
  int64_t count, size;
  int row_bits;
  uint64_t* entries;

  TFGRAD_DEVICE void operator()() const {
    const int64_t row = grid_thread();
    if (row >= count) return;
    const int64_t id = ids[row];
    const int64_t low = cargo.data != nullptr ? static_cast<uint32_t>(cargo[row]) : row;
    entries[row] = (is_below(id, size) ? id : size) << row_bits | low;
  }
};

struct InvertOrder {
  Order order;
  int64_t count;
  uint64_t* inverse;

  TFGRAD_DEVICE void operator()() const {
    const int64_t place = grid_thread();
    if (place >= count) return;
    const int64_t entry = order.entries[place], row = order.row(entry, place);
    inverse[row] = entry - row + place;
  }
};

// Stable. Afterwards the current buffer holds the keys, and the other rubbish.
void sort_by_bits(const Stream& stream, cub::DoubleBuffer<uint64_t>& keys, int64_t count,
                  int begin_bit, int end_bit) {
  size_t bytes = 0;
  const auto sort = [&](void* memory) {
    stream.queue([&](cudaStream_t handle) {
      return cub::DeviceRadixSort::SortKeys(memory, bytes, keys, count, begin_bit, end_bit, handle);
    });
  };
  sort(nullptr);  // Only finds how much memory it needs.
  sort(stream.scratch<char>(bytes).data());
}

}  // namespace

SortedRows::SortedRows(const Stream& stream, const Ids& ids, int64_t count, int64_t size,
                       const SortOptions& options) {
  if (count == 0) return;
  const int row_bits = options.cargo.data != nullptr ? 32 : std::bit_width<uint64_t>(count);
  const int id_bits = std::bit_width<uint64_t>(size | 1);
  if (row_bits + id_bits > 63) {
    fail<RuntimeError>(stream.op(), count, " rows in ", size, " groups are too many to sort");
  }
  Scratch<uint64_t> buffers[] = {stream.scratch<uint64_t>(count), stream.scratch<uint64_t>(count)};
  cub::DoubleBuffer<uint64_t> keys(buffers[0].data(), buffers[1].data());
  stream.launch_threads(count,
                        MakeEntries{ids, options.cargo, count, size, row_bits, keys.Current()});
  sort_by_bits(stream, keys, count, row_bits, row_bits + id_bits);
  if (options.inverts) {
    const Order sorted{{keys.Current(), 1, true}, row_bits};
    stream.launch_threads(count, InvertOrder{sorted, count, keys.Alternate()});
  }
  entries_ = std::move(buffers[keys.selector ^ options.inverts]);
  order_ = {{entries_.data(), 1, true}, row_bits};
}

}  // namespace tfgrad::cuda
