// Finds the last write to each row of a stitch, whichever thread comes first.
//
// Indices seldom repeat. So each write only claims its row, by one bit, which is cheap enough to do
// while the rows are being moved. An auction then settles the rows that were claimed twice.
#pragma once

#include "cuda/parts.cuh"

namespace tfgrad::cuda {

// A write's position among those of all parts.
using Bid = unsigned long long;

struct Claims {
  int64_t size;
  unsigned *claimed, *contested;  // A bit for each row.
  uint8_t* any_contested;
  Bid* best;  // By row, and set only where that is contested.

  static TFGRAD_DEVICE unsigned bit(int64_t row) { return 1u << (row & 31); }
  static TFGRAD_DEVICE bool has(const unsigned* bits, int64_t row) {
    return bits[row >> 5] & bit(row);
  }
  // Whether this call set the bit. Looking first spares a crowded row its atomics.
  static TFGRAD_DEVICE bool set(unsigned* bits, int64_t row, bool looks_first) {
    if (looks_first && platform::load_relaxed(bits + (row >> 5)) & bit(row)) return false;
    return !(atomicOr(bits + (row >> 5), bit(row)) & bit(row));
  }

  TFGRAD_DEVICE bool expects_crowds() const { return platform::load_relaxed(any_contested); }

  // Whether this is the first claim to the row.
  TFGRAD_DEVICE bool claim(int64_t row, bool is_crowded) const {
    if (set(claimed, row, is_crowded)) return true;
    contest(row, is_crowded);
    return false;
  }
  TFGRAD_DEVICE void contest(int64_t row, bool is_crowded) const {
    if (!set(contested, row, true)) return;
    best[row] = 0;
    if (!is_crowded) platform::store_relaxed<uint8_t>(any_contested, 1);
  }

  // Once all claims are in.
  TFGRAD_DEVICE bool is_contested(int64_t id) const {
    return is_below(id, size) && has(contested, id);
  }
};

struct Auction {
  Claims claims;
  Parts parts;
  int64_t count, threads;

  // Going backwards lets most losers give up after a read.
  TFGRAD_DEVICE void operator()() const {
    if (!is_open(claims.any_contested)) return;
    for (int64_t position = count - 1 - grid_thread(); position >= 0; position -= threads) {
      const int64_t id = parts[position];
      const Bid bid = position;
      if (claims.is_contested(id) && platform::load_relaxed(claims.best + id) < bid) {
        atomicMax(claims.best + id, bid);
      }
    }
  }
};

// Keeps the memory of Claims alive.
class HeldClaims {
 public:
  HeldClaims(const Stream& stream, int64_t size)
      : words_(ceil_div(size, 32)),
        bits_(stream.zeros<unsigned>(2 * words_ + 1)),
        best_(stream.scratch<Bid>(size)),
        claims_{size, bits_.data(), bits_.data() + words_,
                reinterpret_cast<uint8_t*>(bits_.data() + 2 * words_), best_.data()} {}

  const Claims& operator*() const { return claims_; }

  void settle(const Stream& stream, const Parts& parts, int64_t count) const {
    const int64_t blocks = std::min(ceil_div(count, kThreads), 8 * stream.multiprocessors());
    stream.launch(blocks, Auction{claims_, parts, count, blocks * kThreads});
  }

 private:
  int64_t words_;
  Scratch<unsigned> bits_;
  Scratch<Bid> best_;
  Claims claims_;
};

}  // namespace tfgrad::cuda
