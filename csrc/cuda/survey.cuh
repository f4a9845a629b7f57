// Looks ids over for a call that must learn its output's size. One wait brings back both the size
// and all that an error message needs.
#pragma once

#include "cuda/block.cuh"

namespace tfgrad::cuda {

struct Survey {
  int64_t largest, last;
  // The first negative id, and the first that is less than the one before. A position of -1 means
  // that there is none.
  int64_t negative_at, negative;
  int64_t fall_at, fall, before_fall;
};

// Each is a maximum that starts at 0. A position counts back from the end, so the first one wins.
struct Peaks {
  unsigned long long largest, negative, fall;
};

template <class Source>
struct FindPeaks {
  Source ids;
  int64_t count, threads;
  bool seeks_falls;
  Peaks* peaks;

  struct Shared {
    Peaks slots[kThreads];
  };

  static TFGRAD_DEVICE Peaks higher(Peaks a, Peaks b) {
    return {a.largest > b.largest ? a.largest : b.largest,
            a.negative > b.negative ? a.negative : b.negative, a.fall > b.fall ? a.fall : b.fall};
  }

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    Peaks mine{};
    for (int64_t i = grid_thread(); i < count; i += threads) {
      const int64_t id = ids[i];
      const unsigned long long from_end = count - i;
      const bool falls = seeks_falls && i > 0 && id < ids[i - 1];
      mine = higher(mine, {id < 0 ? 0ull : id, id < 0 ? from_end : 0, falls ? from_end : 0});
    }
    scan_before(shared.slots, mine, Peaks{}, 1, [](Peaks a, Peaks b) { return higher(a, b); });
    if (threadIdx.x > 0) return;
    const Peaks all = shared.slots[kThreads - 1];
    atomicMax(&peaks->largest, all.largest);
    atomicMax(&peaks->negative, all.negative);
    atomicMax(&peaks->fall, all.fall);
  }
};

template <class Source>
struct WriteSurvey {
  Source ids;
  int64_t count;
  const Peaks* peaks;
  Survey* survey;

  TFGRAD_DEVICE void operator()() const {
    if (threadIdx.x > 0) return;
    Survey found{static_cast<int64_t>(peaks->largest), ids[count - 1], -1, 0, -1, 0, 0};
    if (peaks->negative > 0) {
      found.negative_at = count - peaks->negative;
      found.negative = ids[found.negative_at];
    }
    if (peaks->fall > 0) {
      found.fall_at = count - peaks->fall;
      found.fall = ids[found.fall_at];
      found.before_fall = ids[found.fall_at - 1];
    }
    *survey = found;
  }
};

template <class Source>
Survey survey_ids(const Stream& stream, const Source& ids, int64_t count, bool seeks_falls) {
  if (count == 0) return {-1, -1, -1, 0, -1, 0, 0};
  const auto peaks = stream.zeros<Peaks>(1);
  const auto survey = stream.scratch<Survey>(1);
  const int64_t blocks = std::min(ceil_div(count, 4 * kThreads), 8 * stream.multiprocessors());
  stream.launch(blocks,
                FindPeaks<Source>{ids, count, blocks * kThreads, seeks_falls, peaks.data()});
  stream.launch(1, WriteSurvey<Source>{ids, count, peaks.data(), survey.data()});
  return stream.read(survey.data(), 1)[0];
}

}  // namespace tfgrad::cuda
