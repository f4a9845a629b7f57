// A radix sort from the lowest digit up. Each block owns one stretch of the entries: it counts its
// digits, learns from a scan where they go, and deals them out.
#include <bit>

#include "cuda/block.cuh"
#include "cuda/sort.cuh"

namespace tfgrad::cuda {
namespace {

constexpr int kMostDigitBits = 10, kMostDigits = 1 << kMostDigitBits;
constexpr int kWarp = 32, kWarps = kThreads / kWarp;
constexpr unsigned kWholeWarp = 0xffffffff;
constexpr int kThreadEntries = 16, kTileEntries = kThreadEntries * kThreads;

struct SortPass {
  static constexpr int kResidentBlocks = 4;

  Ids source;
  bool reads_ids;  // The first pass makes the entries as it goes.
  int64_t count, size;
  int row_bits, low_bit, digit_bits;
  int64_t blocks, block_entries;
  int64_t* counts;  // By block, then digit.
  int64_t* totals;  // By digit.
  const uint8_t* gate;

  TFGRAD_HD int digits() const { return 1 << digit_bits; }
  TFGRAD_DEVICE int digit(int64_t entry) const { return entry >> low_bit & (digits() - 1); }
  // In the first pass, less what the entry says of its row.
  TFGRAD_DEVICE int64_t entry(int64_t value) const {
    return reads_ids ? (is_below(value, size) ? value : size) << row_bits : value;
  }

  TFGRAD_DEVICE int64_t begin() const { return blockIdx.x * block_entries; }
  TFGRAD_DEVICE int64_t end() const { return std::min(begin() + block_entries, +count); }
};

struct Plus {
  template <class V>
  TFGRAD_DEVICE V operator()(V a, V b) const {
    return a + b;
  }
};

struct CountDigits : SortPass {
  struct Shared {
    uint32_t by_digit[kMostDigits];
  };

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    if (!is_open(gate)) return;
    for (int d = threadIdx.x; d < digits(); d += kThreads) shared.by_digit[d] = 0;
    __syncthreads();
    source.for_each<kThreadEntries>(
        begin() + threadIdx.x, end(), kThreads,
        [&](int64_t, int64_t value) { atomicAdd(shared.by_digit + digit(entry(value)), 1u); });
    __syncthreads();
    for (int d = threadIdx.x; d < digits(); d += kThreads) {
      counts[blockIdx.x * digits() + d] = shared.by_digit[d];
    }
  }
};

// Replaces each count by the sum of those of earlier blocks. A thread takes a few of one digit's.
struct ScanCounts : SortPass {
  static constexpr int kPerThread = 8;
  int block_digits;

  struct Shared {
    int64_t slots[kThreads];
  };

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    if (!is_open(gate)) return;
    const int d = blockIdx.x * block_digits + threadIdx.x % block_digits;
    const int first = threadIdx.x / block_digits * kPerThread;
    int64_t mine[kPerThread], sum = 0;
    TFGRAD_UNROLL
    for (int k = 0; k < kPerThread; ++k) {
      sum += mine[k] = d < digits() && first + k < blocks ? counts[(first + k) * digits() + d] : 0;
    }
    int64_t before = scan_before(shared.slots, sum, int64_t{0}, block_digits, Plus());
    TFGRAD_UNROLL
    for (int k = 0; k < kPerThread; ++k) {
      if (d >= digits() || first + k >= blocks) continue;
      counts[(first + k) * digits() + d] = before;
      before += mine[k];
      if (first + k == blocks - 1) totals[d] = before;
    }
  }
};

// Sorts a tile at a time in shared memory, so that entries of one digit leave together: scattered
// words would cost five times as much.
struct DealEntries : SortPass {
  static constexpr int kThreadDigits = kMostDigits / kThreads;

  Ids cargo;
  bool inverts;
  int64_t* out;

  struct Shared {
    union {
      uint16_t dealt[kWarps][kMostDigits];
      int64_t tile[kTileEntries];
    };
    int64_t shift[kMostDigits];  // From a place in `tile` to one in the output.
    int64_t slots[kThreads];
  };

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    if (!is_open(gate)) return;
    find_starts(shared);
    for (int64_t first = begin(); first < end(); first += kTileEntries) {
      const int length = std::min<int64_t>(end() - first, +kTileEntries);
      const int warp_entries = (length + kThreads - 1) / kThreads * kWarp;
      const int warp_begin = threadIdx.x / kWarp * warp_entries;
      const int64_t mine = first + warp_begin + threadIdx.x % kWarp;
      const int64_t warp_end = first + std::min(warp_begin + warp_entries, length);
      int64_t entries[kThreadEntries];
      load_entries(entries, mine, warp_end);

      uint16_t* const dealt = shared.dealt[threadIdx.x / kWarp];
      for (int d = threadIdx.x % kWarp; d < digits(); d += kWarp) dealt[d] = 0;
      uint32_t ranks[kThreadEntries / 2] = {};  // Two in each, to spare registers.
      TFGRAD_UNROLL
      for (int k = 0; k < kThreadEntries; ++k) {
        if (k * kWarp < warp_entries) ranks[k / 2] |= rank(entries[k], dealt) << k % 2 * 16;
      }
      __syncthreads();
      const Ends ends = lay_out_tile(shared);
      __syncthreads();
      TFGRAD_UNROLL
      for (int k = 0; k < kThreadEntries; ++k) {
        if (entries[k] >= 0) ranks[k / 2] += dealt[digit(entries[k])] << k % 2 * 16;
      }
      __syncthreads();
      TFGRAD_UNROLL
      for (int k = 0; k < kThreadEntries; ++k) {
        if (entries[k] >= 0) place(shared, entries[k], ranks[k / 2] >> k % 2 * 16 & 0xffff);
      }
      __syncthreads();
      for (int at = threadIdx.x; at < length && !inverts; at += kThreads) {
        out[shared.shift[digit(shared.tile[at])] + at] = shared.tile[at];
      }
      __syncthreads();
      TFGRAD_UNROLL
      for (int k = 0; k < kThreadDigits; ++k) shared.shift[own_digit(k)] += ends.of[k];
    }
  }

 private:
  // Where a thread's own digits end in the tile.
  struct Ends {
    uint16_t of[kThreadDigits];
  };

  static TFGRAD_DEVICE int own_digit(int k) { return threadIdx.x * kThreadDigits + k; }

  // Between tiles, `shift` is where the block's next entry of each digit goes.
  TFGRAD_DEVICE void find_starts(Shared& shared) const {
    int64_t own[kThreadDigits] = {}, earlier[kThreadDigits] = {}, sum = 0;
    TFGRAD_UNROLL
    for (int k = 0; k < kThreadDigits; ++k) {
      if (own_digit(k) >= digits()) continue;
      sum += own[k] = totals[own_digit(k)];
      earlier[k] = counts[blockIdx.x * digits() + own_digit(k)];
    }
    int64_t start = scan_before(shared.slots, sum, int64_t{0}, 1, Plus());
    TFGRAD_UNROLL
    for (int k = 0; k < kThreadDigits; start += own[k++]) {
      shared.shift[own_digit(k)] = start + earlier[k];
    }
  }

  // From `end` on, -1.
  TFGRAD_DEVICE void load_entries(int64_t (&entries)[kThreadEntries], int64_t first,
                                  int64_t end) const {
    source.load(entries, first, kWarp, end);
    if (!reads_ids) return;
    const int left = end - first;
    const auto* const words = static_cast<const uint32_t*>(cargo.data);
    uint32_t carried[kThreadEntries] = {};
    TFGRAD_UNROLL
    for (int k = 0; k < kThreadEntries && words != nullptr; ++k) {
      if (k * kWarp < left) carried[k] = words[(first + k * kWarp) * cargo.stride];
    }
    TFGRAD_UNROLL
    for (int k = 0; k < kThreadEntries; ++k) {
      const int64_t low = words != nullptr ? carried[k] : first + k * kWarp;
      entries[k] = k * kWarp < left ? entry(entries[k]) | low : -1;
    }
  }

  // How many entries of this digit the warp has met before. All its lanes must call it.
  TFGRAD_DEVICE uint32_t rank(int64_t entry, uint16_t* dealt) const {
    const int lane = threadIdx.x % kWarp, d = digit(entry);
    unsigned alike = __ballot_sync(kWholeWarp, entry >= 0);
    TFGRAD_UNROLL
    for (int bit = 0; bit < kMostDigitBits; ++bit) {
      if (bit % 3 == 0 && bit >= digit_bits) break;
      const unsigned ones = __ballot_sync(kWholeWarp, d >> bit & 1);
      alike &= d >> bit & 1 ? ones : ~ones;
    }
    __syncwarp();
    const uint32_t before = dealt[d] + __popc(alike & ((1u << lane) - 1));
    __syncwarp();
    if (alike >> lane == 1) dealt[d] = before + 1;
    return before;
  }

  // Turns `dealt` from each warp's counts into where its entries start in the tile.
  TFGRAD_DEVICE Ends lay_out_tile(Shared& shared) const {
    int sum = 0;
    TFGRAD_UNROLL
    for (int k = 0; k < kThreadDigits; ++k) {
      if (own_digit(k) >= digits()) continue;
      TFGRAD_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) sum += shared.dealt[warp][own_digit(k)];
    }
    int start = scan_before(shared.slots, int64_t{sum}, int64_t{0}, 1, Plus());
    Ends ends{};
    TFGRAD_UNROLL
    for (int k = 0; k < kThreadDigits; ++k) {
      if (own_digit(k) >= digits()) continue;
      shared.shift[own_digit(k)] -= start;
      TFGRAD_UNROLL
      for (int warp = 0; warp < kWarps; ++warp) {
        const int own = shared.dealt[warp][own_digit(k)];
        shared.dealt[warp][own_digit(k)] = start;
        start += own;
      }
      ends.of[k] = start;
    }
    return ends;
  }

  TFGRAD_DEVICE void place(Shared& shared, int64_t entry, int at) const {
    if (!inverts) return void(shared.tile[at] = entry);
    const int64_t row = entry & ((int64_t{1} << row_bits) - 1);
    out[row] = entry - row + shared.shift[digit(entry)] + at;
  }
};

}  // namespace

SortedRows::SortedRows(const Stream& stream, const Ids& ids, int64_t count, int64_t size,
                       const SortOptions& options) {
  if (count == 0) return;
  const int row_bits = options.cargo.data != nullptr ? 32 : std::bit_width<uint64_t>(count);
  const int id_bits = std::bit_width<uint64_t>(size | 1);
  if (row_bits + id_bits > 63) {
    fail<RuntimeError>(stream.op(), count, " rows in ", size, " groups are too many to sort");
  }
  constexpr int64_t kFewestEntries = 4 * kThreads, kMostBlocks = 512;
  const int64_t most = std::min(SortPass::kResidentBlocks * stream.multiprocessors(), kMostBlocks);
  const int64_t block_entries = std::max(ceil_div(count, most * kWarp) * kWarp, kFewestEntries);
  const int64_t blocks = ceil_div(count, block_entries);
  const int block_digits =
      kThreads / std::bit_ceil<uint64_t>(ceil_div(blocks, ScanCounts::kPerThread));
  const int passes = ceil_div(id_bits, kMostDigitBits), digit_bits = ceil_div(id_bits, passes);
  const auto counts = stream.scratch<int64_t>((blocks + 1) << digit_bits);
  int64_t* const totals = counts.data() + (blocks << digit_bits);

  SortPass pass{ids,        true,   count,         size,          row_bits, row_bits,
                digit_bits, blocks, block_entries, counts.data(), totals,   options.gate};
  for (int p = 0; p < passes; ++p) {
    auto dealt = stream.scratch<int64_t>(count);
    const bool inverts = options.inverts && p == passes - 1;
    stream.launch(blocks, CountDigits{pass});
    stream.launch(ceil_div(pass.digits(), block_digits), ScanCounts{pass, block_digits});
    stream.launch(blocks, DealEntries{pass, options.cargo, inverts, dealt.data()});
    entries_ = std::move(dealt);
    pass.source = {entries_.data(), 1, true};
    pass.reads_ids = false;
    pass.low_bit += digit_bits;
  }
  order_ = {pass.source, row_bits};
}

}  // namespace tfgrad::cuda
