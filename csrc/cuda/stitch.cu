// dynamic_stitch and its backward pass. Every write first bids for its output row, and the latest
// bid wins whichever thread comes first. Only the winners' rows are then moved.
#include <bit>

#include "core/calls.h"
#include "cuda/parts.cuh"
#include "cuda/survey.cuh"

namespace tfgrad::cuda {
namespace {

// A part's number plus one, above `row_bits` bits for a row in it. Nobody has bid 0.
using Bid = unsigned long long;

struct Auction {
  Parts parts;
  int64_t count, size;
  int row_bits;
  Bid* best;  // By output row.

  struct Write {
    const Part& part;
    int64_t row, id;
    Bid bid;
  };

  TFGRAD_DEVICE Write write_at(int64_t position) const {
    const int64_t m = parts.find(position);
    const Part& part = parts.parts[m];
    const int64_t row = position - part.first;
    return {part, row, part.ids[row], static_cast<Bid>(m + 1) << row_bits | row};
  }

  // Blocks start roughly in order, so going backwards lets most losers give up after a read.
  TFGRAD_DEVICE void operator()() const {
    if (grid_thread() >= count) return;
    const Write write = write_at(count - 1 - grid_thread());
    if (is_below(write.id, size) && platform::load_relaxed(best + write.id) < write.bid) {
      atomicMax(best + write.id, write.bid);
    }
  }
};

struct StitchRoute {
  Auction auction;
  char* out;
  int64_t row_bytes;

  TFGRAD_DEVICE Move operator()(int64_t row) const {
    const Bid bid = auction.best[row];
    char* const to = out + row * row_bytes;
    if (bid == 0) return {nullptr, to};
    const Part& part = auction.parts.parts[(bid >> auction.row_bits) - 1];
    return part.read(bid & ((Bid{1} << auction.row_bits) - 1), to);
  }
};

struct UnstitchRoute {
  Auction auction;  // With no bids, overwritten rows are fed too.
  const char* grad;
  int64_t stride;

  TFGRAD_DEVICE Move operator()(int64_t position) const {
    const Auction::Write write = auction.write_at(position);
    const bool is_fed = is_below(write.id, auction.size) &&
                        (auction.best == nullptr || auction.best[write.id] == write.bid);
    return write.part.write(write.row, is_fed ? grad + write.id * stride : nullptr);
  }
};

Auction auction_for(const RowsCall& call, const Parts& parts, int64_t size, Bid* best) {
  const int row_bits = std::bit_width<uint64_t>(call.count);
  if (row_bits + std::bit_width<uint64_t>(parts.size) > 64) {
    fail<RuntimeError>(call.op, "indices holds ", call.count, " values in ", parts.size,
                       " tensors, too many to number in 64 bits");
  }
  return {parts, call.count, size, row_bits, best};
}

Tensor empty_stitched(const Stream& stream, const RowsCall& call, const Parts& parts,
                      const std::vector<Tensor>& indices) {
  const Survey survey = survey_ids(stream, parts, call.count, /*seeks_falls=*/false);
  for (int64_t m = 0, position = survey.negative_at; position >= 0; ++m) {
    if (position < indices[m].numel()) {
      fail_out_of_range(call.op, Name("indices", m), indices[m], position, survey.negative, 0);
    }
    position -= indices[m].numel();
  }
  return call.empty_rows(rows_to_hold(survey.largest), "indices holds", survey.largest);
}

Tensor dynamic_stitch(std::vector<Tensor> indices, std::vector<Tensor> data,
                      std::optional<int64_t> size, bool /*feed_overwritten*/) {
  const RowsCall call = check_stitch(indices, data, size);
  const Stream stream(call.op, *call.beside);
  PartList list(stream, data.size());
  for (size_t m = 0; m < data.size(); ++m) {
    list.add(indices[m].numel());
    list.set_ids(indices[m]);
    list.read_from(data[m], indices[m].dim());
  }
  const Parts parts = list.send();
  const Tensor out = size ? call.empty_rows(*size, "size is", *size)
                          : empty_stitched(stream, call, parts, indices);
  if (out.numel() == 0) return out;

  const auto best = stream.zeros<Bid>(out.size(0));
  const Auction auction = auction_for(call, parts, out.size(0), best.data());
  stream.launch_threads(call.count, auction);
  const StitchRoute route{auction, static_cast<char*>(out.mutable_data_ptr()), call.row_bytes()};
  move_rows(stream, route, out.size(0), call.row_bytes(), list.alignment());
  return out;
}

std::vector<Tensor> dynamic_stitch_backward(Tensor grad, std::vector<Tensor> indices,
                                            std::vector<int64_t> wanted, bool feed_overwritten) {
  const RowsCall call = check_stitch_backward(grad, indices, wanted);
  const Stream stream(call.op, *call.beside);
  std::vector<Tensor> gradients;
  PartList list(stream, indices.size());
  for (int64_t m = 0; m < static_cast<int64_t>(indices.size()); ++m) {
    list.add(indices[m].numel());
    list.set_ids(indices[m]);
    if (gradients.size() < wanted.size() && wanted[gradients.size()] == m) {
      list.write_to(gradients.emplace_back(empty_gathered(call, indices[m])), call.row_bytes());
    }
  }
  if (call.count == 0 || call.width == 0 || wanted.empty()) return gradients;

  const auto best = feed_overwritten ? Scratch<Bid>() : stream.zeros<Bid>(grad.size(0));
  const Auction auction = auction_for(call, list.send(), grad.size(0), best.data());
  if (!feed_overwritten) stream.launch_threads(call.count, auction);
  const ByteRows rows(grad, 1);
  move_rows(stream, UnstitchRoute{auction, rows.data, rows.stride}, call.count, call.row_bytes(),
            address(rows.data) | rows.stride);
  return gradients;
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) {
  m.impl("dynamic_stitch", boxed<dynamic_stitch>);
  m.impl("dynamic_stitch_backward", boxed<dynamic_stitch_backward>);
}

}  // namespace tfgrad::cuda
