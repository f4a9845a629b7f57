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

struct SortPass {
  Ids source;
  bool reads_ids;  // The first pass makes the entries as it goes.
  int64_t count, size;
  int row_bits, low_bit, digit_bits;
  int64_t blocks, warp_entries;
  int64_t* counts;  // By block, then digit.
  int64_t* totals;  // By digit.

  TFGRAD_HD int digits() const { return 1 << digit_bits; }
  TFGRAD_DEVICE int digit(int64_t entry) const { return entry >> low_bit & (digits() - 1); }
  TFGRAD_DEVICE int64_t entry(int64_t position, int64_t value) const {
    return reads_ids ? (is_below(value, size) ? value : size) << row_bits | position : value;
  }

  // The stretch of this thread's warp.
  TFGRAD_DEVICE int64_t begin() const { return grid_thread() / kWarp * warp_entries; }
  TFGRAD_DEVICE int64_t end() const {
    return begin() + warp_entries < count ? begin() + warp_entries : count;
  }

  TFGRAD_DEVICE void tally(uint32_t* by_digit) const {
    source.for_each(begin() + threadIdx.x % kWarp, end(), kWarp, [&](int64_t at, int64_t value) {
      atomicAdd(by_digit + digit(entry(at, value)), 1u);
    });
  }
};

struct Plus {
  TFGRAD_DEVICE int64_t operator()(int64_t a, int64_t b) const { return a + b; }
};

struct CountDigits : SortPass {
  struct Shared {
    uint32_t by_digit[kMostDigits];
  };

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    for (int d = threadIdx.x; d < digits(); d += kThreads) shared.by_digit[d] = 0;
    __syncthreads();
    tally(shared.by_digit);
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

struct DealEntries : SortPass {
  static constexpr int kResidentBlocks = 4;
  int64_t* out;

  struct Shared {
    int64_t block_start[kMostDigits];
    uint32_t dealt[kWarps][kMostDigits];  // How far past that a warp's next entry goes.
    int64_t slots[kThreads];
  };

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    uint32_t* const dealt = shared.dealt[threadIdx.x / kWarp];
    for (int d = threadIdx.x % kWarp; d < digits(); d += kWarp) dealt[d] = 0;
    __syncwarp();
    tally(dealt);
    find_starts(shared);
    __syncthreads();
    deal(shared.block_start, dealt);
  }

  TFGRAD_DEVICE void find_starts(Shared& shared) const {
    const int share = (digits() + kThreads - 1) / kThreads, first = threadIdx.x * share;
    const int last = first < digits() ? first + share : first;
    int64_t sum = 0;
    for (int d = first; d < last; ++d) sum += totals[d];
    // Its barriers also complete the tally.
    int64_t start = scan_before(shared.slots, sum, int64_t{0}, 1, Plus());
    for (int d = first; d < last; start += totals[d++]) {
      shared.block_start[d] = start + counts[blockIdx.x * digits() + d];
      uint32_t before = 0;
      for (int warp = 0; warp < kWarps; ++warp) {
        const uint32_t own = shared.dealt[warp][d];
        shared.dealt[warp][d] = before;
        before += own;
      }
    }
  }

  // The loops' bounds are the same across a warp, so all its lanes reach every vote.
  TFGRAD_DEVICE void deal(const int64_t* block_start, uint32_t* dealt) const {
    const int lane = threadIdx.x % kWarp;
    int64_t next = begin() + lane < end() ? source[begin() + lane] : 0;
    for (int64_t at = begin(); at < end(); at += kWarp) {
      const int64_t mine = at + lane < end() ? entry(at + lane, next) : -1;
      next = at + kWarp + lane < end() ? source[at + kWarp + lane] : 0;
      const int d = digit(mine);
      unsigned alike = __ballot_sync(kWholeWarp, mine >= 0);
      for (int bit = 0; bit < digit_bits; ++bit) {
        const unsigned ones = __ballot_sync(kWholeWarp, d >> bit & 1);
        alike &= d >> bit & 1 ? ones : ~ones;
      }
      const uint32_t place = dealt[d] + __popc(alike & ((1u << lane) - 1));
      __syncwarp();
      if (mine >= 0) {
        out[block_start[d] + place] = mine;
        if (alike >> lane == 1) dealt[d] = place + 1;
      }
      __syncwarp();
    }
  }
};

}  // namespace

SortedRows::SortedRows(const Stream& stream, const Ids& ids, int64_t count, int64_t size) {
  if (count == 0) return;
  const int row_bits = std::bit_width<uint64_t>(count),
            id_bits = std::bit_width<uint64_t>(size | 1);
  if (row_bits + id_bits > 63) {
    fail<RuntimeError>(stream.op(), count, " rows in ", size, " groups are too many to sort");
  }
  constexpr int64_t kFewestEntries = 8 * kThreads, kMostBlocks = 512;
  const int64_t blocks =
      std::min({ceil_div(count, kFewestEntries),
                DealEntries::kResidentBlocks * stream.multiprocessors(), kMostBlocks});
  const int block_digits =
      kThreads / std::bit_ceil<uint64_t>(ceil_div(blocks, ScanCounts::kPerThread));
  const int passes = ceil_div(id_bits, kMostDigitBits), digit_bits = ceil_div(id_bits, passes);
  const auto counts = stream.scratch<int64_t>(blocks << digit_bits);
  const auto totals = stream.scratch<int64_t>(1 << digit_bits);

  SortPass pass{ids,           true,         count,
                size,          row_bits,     row_bits,
                digit_bits,    blocks,       ceil_div(count, blocks * kThreads) * kWarp,
                counts.data(), totals.data()};
  for (int p = 0; p < passes; ++p) {
    auto dealt = stream.scratch<int64_t>(count);
    stream.launch(blocks, CountDigits{pass});
    stream.launch(ceil_div(pass.digits(), block_digits), ScanCounts{pass, block_digits});
    stream.launch(blocks, DealEntries{pass, dealt.data()});
    entries_ = std::move(dealt);
    pass.source = {entries_.data(), 1, true};
    pass.reads_ids = false;
    pass.low_bit += digit_bits;
  }
  order_ = {pass.source, row_bits};
}

}  // namespace tfgrad::cuda
