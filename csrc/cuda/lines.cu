// The kernels along one axis: scans, top-k, the softmax loss, picks, and coordinates to row ids.
#include <bit>

#include "core/line_calls.h"
#include "cuda/stream.cuh"

namespace tfgrad::cuda {
namespace {

// A thread for each line. Neighbours read neighbours, unless the lines are rows.
template <class T, class Rule>
struct ScanLines {
  const T* x;
  T* out;
  int64_t lines, length, inner;
  bool exclusive, reverse;

  TFGRAD_DEVICE void operator()() const {
    const int64_t line = grid_thread(), step = reverse ? -inner : inner;
    if (line >= lines) return;
    int64_t at = (line / inner * length + (reverse ? length - 1 : 0)) * inner + line % inner;
    double total = Rule::kIdentity;
    for (int64_t i = 0; i < length; ++i, at += step) out[at] = Rule::step(total, x[at], exclusive);
  }
};

Tensor scan(Tensor x, int64_t dim, bool exclusive, bool reverse, bool multiplies) {
  const Lines lines("scan", x, dim);
  const Tensor out = empty(x.sizes(), x.scalar_type(), x);
  if (out.numel() == 0) return out;
  const Stream stream("scan", x);
  const int64_t count = lines.outer * lines.inner;
  dispatch_scan(x, multiplies, [&](auto type, auto rule) {
    using T = typename decltype(type)::type;
    stream.launch_threads(
        count, ScanLines<T, decltype(rule)>{static_cast<const T*>(lines.x.const_data_ptr()),
                                            static_cast<T*>(out.mutable_data_ptr()), count,
                                            lines.length, lines.inner, exclusive, reverse});
  });
  return out;
}

// The threads that share a row: a power of two of them, side by side in a block.
struct Members {
  static int size_for(int64_t length) {
    return std::bit_floor<uint64_t>(std::clamp<int64_t>(length / 8, 1, kThreads));
  }

  int size;

  TFGRAD_DEVICE int member() const { return threadIdx.x % size; }
  TFGRAD_DEVICE bool has(int64_t place) const { return place % size == member(); }

  template <class Visit>
  TFGRAD_DEVICE void each(int64_t length, const Visit& visit) const {
    for (int64_t i = member(); i < length; i += size) visit(i);
  }
};

template <class V>
struct Team : Members {
  struct Shared {
    V slots[kThreads];
  };

  Shared& shared;

  // Every thread of the block must call this and `reduce`, and each member gets the result.
  template <class Combine>
  TFGRAD_DEVICE V fold(V mine, const Combine& combine) const {
    const int thread = threadIdx.x;
    shared.slots[thread] = mine;
    __syncthreads();
    for (int reach = size / 2; reach > 0; reach /= 2) {
      if (member() < reach) {
        shared.slots[thread] = combine(shared.slots[thread], shared.slots[thread + reach]);
      }
      __syncthreads();
    }
    const V result = shared.slots[thread - member()];
    __syncthreads();
    return result;
  }

  template <class Combine, class Element>
  TFGRAD_DEVICE V reduce(int64_t length, V mine, const Combine& combine,
                         const Element& element) const {
    for (int64_t i = member(); i < length; i += size) mine = combine(mine, element(i));
    return fold(mine, combine);
  }
};

// A team finds the k largest of one piece of a row's candidates. Each member offers the first of
// its own elements that is left, and a round takes the first offer.
template <class T>
struct FindLargest {
  using Ranked = functors::Ranked<T>;
  using Shared = typename Team<Ranked>::Shared;
  static constexpr int kResidentBlocks = sizeof(T) == 8 ? 3 : 4;  // Against spills.

  const T* x;
  int64_t rows, length, k;
  // The places of `count` elements of each row. Null stands for all of them.
  const int64_t* candidates;
  int64_t count;
  // The last piece also takes what is left over, so that each has at least k.
  int64_t pieces, piece_length;
  int team_size;
  int64_t* places;

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    const Team<Ranked> team{{team_size}, shared};
    const int64_t task = grid_thread() / team_size, row = task / pieces, piece = task % pieces;
    const int64_t begin = piece * piece_length;
    const int64_t own = row >= rows ? 0 : piece == pieces - 1 ? count - begin : piece_length;
    const auto first_after = [&](Ranked taken) {
      Ranked first{T(-INFINITY), length};
      team.each(own, [&](int64_t i) {
        const int64_t place =
            candidates == nullptr ? begin + i : candidates[row * count + begin + i];
        const Ranked element{x[row * length + place], place};
        if (taken.precedes(element) && element.precedes(first)) first = element;
      });
      return first;
    };
    Ranked mine = first_after({T(NAN), -1});
    for (int round = 0; round < k; ++round) {
      const Ranked taken =
          team.fold(mine, [](Ranked a, Ranked b) { return b.precedes(a) ? b : a; });
      if (own > 0 && taken.place == mine.place) {
        places[task * k + round] = mine.place;
        mine = first_after(mine);
      }
    }
  }
};

// Where the rows are too few to fill the device, long ones are cut into pieces, whose largest are
// the candidates of the next launch. Ties go by place, so the cuts do not change the result.
Tensor largest(Tensor x, int64_t k) {
  constexpr int64_t kPieceLength = 16 * kThreads, kRowsPerMultiprocessor = 8;
  static_assert(kPieceLength >= 2 * kMostLargest, "each launch must leave fewer candidates");
  const Lines rows("largest", x, -1);
  const Tensor out = empty_places(rows, k);
  const Stream stream("largest", x);
  const bool cuts = rows.outer < kRowsPerMultiprocessor * stream.multiprocessors();
  dispatch<kPrecise>(x.scalar_type(), [&](auto type) {
    using T = typename decltype(type)::type;
    Scratch<int64_t> candidates;
    for (int64_t count = rows.length;;) {
      const int64_t pieces = cuts ? std::max<int64_t>(count / kPieceLength, 1) : 1;
      auto found =
          pieces > 1 ? stream.scratch<int64_t>(rows.outer * pieces * k) : Scratch<int64_t>();
      const int team = Members::size_for(count / pieces);
      int64_t* const places =
          pieces > 1 ? found.data() : static_cast<int64_t*>(out.mutable_data_ptr());
      stream.launch_threads(
          rows.outer * pieces * team,
          FindLargest<T>{static_cast<const T*>(rows.x.const_data_ptr()), rows.outer, rows.length, k,
                         candidates.data(), count, pieces, kPieceLength, team, places});
      if (pieces == 1) return;
      candidates = std::move(found);
      count = pieces * k;
    }
  });
  return out;
}

template <class T>
struct SoftmaxLosses {
  using Shared = typename Team<T>::Shared;
  static constexpr int kResidentBlocks = sizeof(T) == 8 ? 3 : 4;  // Against spills.

  functors::SoftmaxLoss<T> loss;
  int64_t rows, length;
  int team_size;

  // A team past the last row still meets the others at each barrier.
  TFGRAD_DEVICE void operator()(Shared& shared) const {
    const int64_t row = grid_thread() / team_size;
    loss(Team<T>{{team_size}, shared}, row, row < rows ? length : 0);
  }
};

std::tuple<Tensor, Tensor> softmax_loss(Tensor x, Tensor labels) {
  const SoftmaxLossCall call(x, labels);
  const Stream stream("softmax_loss", x);
  dispatch<kPrecise>(x.scalar_type(), [&](auto type) {
    using T = typename decltype(type)::type;
    const int team = Members::size_for(call.rows.length);
    stream.launch_threads(
        call.rows.outer * team,
        SoftmaxLosses<T>{call.functor<T>(), call.rows.outer, call.rows.length, team});
  });
  return {call.losses, call.slopes};
}

template <class Functor>
struct OnRows {
  Functor functor;
  int64_t rows, length;
  Members team;

  TFGRAD_DEVICE void operator()() const {
    const int64_t row = grid_thread() / team.size;
    if (row < rows) functor(team, row, length);
  }
};

struct EachRow : Stream {
  using Stream::Stream;

  template <class Functor>
  void operator()(int64_t rows, int64_t length, const Functor& functor) const {
    const Members team{Members::size_for(length)};
    launch_threads(rows * team.size, OnRows<Functor>{functor, rows, length, team});
  }
};

template <class Index>
struct FindRowIds {
  const Index* indices;
  int64_t* ids;
  int64_t count;
  // If not null, it gets how far from the end the first dropped id is.
  unsigned long long* first_dropped;
  functors::Grid grid;

  TFGRAD_DEVICE void operator()() const {
    const int64_t i = grid_thread();
    if (i >= count) return;
    const int64_t id = ids[i] = grid.position(indices + i * grid.depth);
    if (id < 0 && first_dropped != nullptr) {
      atomicMax(first_dropped, static_cast<unsigned long long>(count - i));
    }
  }
};

Tensor row_ids(Tensor indices, Shape sizes, bool is_nd, std::string policy, std::string caller) {
  const RowIdsCall call(indices, sizes, is_nd, policy, caller);
  const int64_t count = call.ids.numel(), depth = call.grid.depth;
  if (count == 0) return call.ids;
  const Stream stream(call.op.c_str(), indices);
  Scratch<unsigned long long> first_dropped;
  if (call.raises) first_dropped = stream.zeros<unsigned long long>(1);
  dispatch<kIndices>(indices.scalar_type(), [&](auto type) {
    using Index = typename decltype(type)::type;
    const Index* const data = static_cast<const Index*>(call.indices.const_data_ptr());
    stream.launch_threads(
        count, FindRowIds<Index>{data, static_cast<int64_t*>(call.ids.mutable_data_ptr()), count,
                                 first_dropped.data(), call.grid});
    const int64_t row = call.raises ? count - stream.read(first_dropped.data(), 1)[0] : count;
    if (row < count) call.check(row, stream.read(data + row * depth, depth).data());
  });
  return call.ids;
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) {
  m.impl("scan", boxed<scan>);
  m.impl("largest", boxed<largest>);
  m.impl("softmax_loss", boxed<softmax_loss>);
  m.impl("pick", boxed<pick<EachRow>>);
  m.impl("put_back", boxed<put_back<EachRow>>);
  m.impl("row_ids", boxed<row_ids>);
}

}  // namespace tfgrad::cuda
