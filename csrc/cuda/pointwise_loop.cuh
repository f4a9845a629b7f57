// How a pointwise kernel finds its elements. A thread takes one pack along the innermost dimension.
//
// Where a gradient is summed, a thread walks through several packs that share its elements, and
// leaves one partial sum. So the gradient of a broadcast operand never exists at full size.
#pragma once

#include "core/calls.h"
#include "cuda/stream.cuh"
#include "cuda/words.cuh"

namespace tfgrad::cuda {

// The tensors of a loop. The forward pass has the first three.
enum Role : int { kNoRole = -1, kX, kY, kOut, kDx = kOut, kDy, kGrad, kRoles };
inline constexpr int kForwardRoles = kOut + 1;

struct Operand {
  void* data;  // Null for a result that is not wanted, and for a 0-d CPU tensor.
  int64_t lane_stride;
  bool is_packed;   // Whether each whole pack is an aligned word.
  Word16 constant;  // The value of a 0-d CPU tensor.

  // Lanes past `lanes` get any value.
  template <class S>
  TFGRAD_DEVICE Word16 load(int64_t offset, int lanes) const {
    if (data == nullptr) return constant;
    const S* from = static_cast<const S*>(data) + offset;
    if (is_packed && lanes == kLanes<S>) return *reinterpret_cast<const Word16*>(from);
    Pack<S> pack;
    pack.lanes[0] = *from;
    TFGRAD_UNROLL
    for (int k = 1; k < kLanes<S>; ++k) {
      pack.lanes[k] = lane_stride != 0 && k < lanes ? from[k * lane_stride] : pack.lanes[0];
    }
    return bit_cast<Word16>(pack);
  }

  template <class S>
  TFGRAD_DEVICE void store(int64_t offset, int lanes, const Pack<S>& pack) const {
    S* const to = static_cast<S*>(data) + offset;
    if (is_packed && lanes == kLanes<S>) return pack.store(to);
    TFGRAD_UNROLL
    for (int k = 0; k < kLanes<S>; ++k) {
      if (k < lanes) to[k * lane_stride] = pack.lanes[k];
    }
  }
};

struct PointwiseLoop {
  // A dimension has at least 2 elements, and `check_allocation` allows 2^40 in all.
  static constexpr int kMaxRank = 40, kMaxQuickRank = 4;

  struct Dim {
    int64_t size;
    int64_t strides[kRoles];
  };

  // Divides a number below 2^31 by a multiplication.
  struct Reciprocal {
    uint32_t factor, shift;

    TFGRAD_DEVICE uint32_t divide(uint32_t n) const { return (__umulhi(n, factor) + n) >> shift; }
  };

  struct Place {
    int64_t offsets[kRoles];
    int64_t pack;    // Along the innermost dimension.
    int64_t walked;  // Along the walk's.
  };

  int64_t threads;
  int64_t inner_size;  // In elements.
  int rank;
  Operand operands[kRoles];

  // Or kNoRole. Its operand holds partial sums, in the type that they are computed in.
  Role summed;
  int walk_dim;
  int64_t walk_size;
  Dim walk;  // One step, whose size is that of dims[walk_dim].

  // Few dimensions, and sizes and strides of 31 bits. Otherwise finding a pack would take as many
  // instructions as there is time for while it is read and written.
  bool is_quick;
  Reciprocal reciprocals[kMaxQuickRank];

  Dim dims[kMaxRank];  // Of the threads, innermost first.

  template <int kUsedRoles>
  TFGRAD_DEVICE Place locate(int64_t thread) const {
    Place place{};
    if (is_quick) {
      uint32_t rest = thread;
      TFGRAD_UNROLL
      for (int d = 0; d < kMaxQuickRank; ++d) {
        const uint32_t whole = rest;
        rest = reciprocals[d].divide(whole);
        move_along<kUsedRoles>(place, d, whole - rest * static_cast<uint32_t>(dims[d].size));
        if (d + 1 == rank) break;
      }
      return place;
    }
    TFGRAD_NO_UNROLL
    for (int d = 0; d < rank; ++d) {
      const int64_t rest = d + 1 < rank ? static_cast<uint64_t>(thread) / dims[d].size : 0;
      move_along<kUsedRoles, uint64_t>(place, d, thread - rest * dims[d].size);
      thread = rest;
    }
    return place;
  }

  template <int kUsedRoles, class Number>
  TFGRAD_DEVICE void move_along(Place& place, int d, Number coordinate) const {
    if (d == 0) place.pack = coordinate;
    if (d == walk_dim) place.walked = coordinate;
    TFGRAD_UNROLL
    for (int role = 0; role < kUsedRoles; ++role) {
      place.offsets[role] += uint64_t{coordinate} * static_cast<Number>(dims[d].strides[role]);
    }
  }

  // False at the walk's end.
  TFGRAD_DEVICE bool advance(Place& place) const {
    place.walked += walk.size;
    if (place.walked >= walk_size) return false;
    if (walk_dim == 0) place.pack = place.walked;
    TFGRAD_UNROLL
    for (int role = 0; role < kRoles; ++role) place.offsets[role] += walk.strides[role];
    return true;
  }

  template <class S>
  TFGRAD_DEVICE int lanes_at(const Place& place) const {
    const int64_t left = inner_size - place.pack * kLanes<S>;
    return left < kLanes<S> ? left : kLanes<S>;
  }
};

using PointwiseLaunch = void (*)(const Stream&, const PointwiseLoop&);

Tensor run_forward(const char* op, const PointwiseCall& call, const Tensor& x, const Tensor& y,
                   PointwiseLaunch launch);

std::tuple<Tensor, Tensor> run_backward(const char* op, const PointwiseCall& call,
                                        const Tensor& grad, const Tensor& x, const Tensor& y,
                                        bool need_x, bool need_y, PointwiseLaunch launch);

}  // namespace tfgrad::cuda
