// dynamic_stitch and its backward pass. A first pass moves the rows as if no index repeated, and a
// second mends those where one did.
#include "core/calls.h"
#include "cuda/claims.cuh"
#include "cuda/survey.cuh"

namespace tfgrad::cuda {
namespace {

// Calls route(part, row, id, first column of the tile, is_crowded) for the rows of all parts.
template <class Route>
struct MoveParts {
  using Shared = RowMover::Shared;

  RowMover mover;
  Parts parts;
  Rounds rounds;
  Route route;

  TFGRAD_DEVICE void operator()(Shared& shared) const {
    const bool is_crowded = route.claims.claimed != nullptr && route.claims.expects_crowds();
    const Part part = rounds.part(parts, mover.tiling.row_tile());
    const Tile tile = rounds.tile(mover.tiling, part);
    mover.move<false>(shared, tile, part.ids, [&](int64_t row, int64_t id) {
      return route(part, row, id, tile.first_column, is_crowded);
    });
  }
};

template <class Route>
void move_parts(const Stream& stream, const RowMover& mover, const Parts& parts,
                const Rounds& rounds, const Route& route) {
  stream.launch(rounds.row_tiles() * mover.tiling.column_tiles,
                MoveParts<Route>{mover, parts, rounds, route});
}

// The first write to claim a row fills it. With no `out`, every row is left to the auction.
struct StitchRoute {
  Claims claims;
  char* out;
  int64_t row_bytes;

  TFGRAD_DEVICE Move operator()(const Part& part, int64_t row, int64_t id, int64_t,
                                bool is_crowded) const {
    if (!is_below(id, claims.size)) return {};
    if (out == nullptr) return claims.contest(id, is_crowded), Move{};
    return claims.claim(id, is_crowded) ? part.read(row, out + id * row_bytes) : Move{};
  }
};

// Gives a contested row its winner, and zeros to a row that nobody wrote.
struct MendStitchRoute {
  static constexpr bool kStreams = false;

  Claims claims;
  Parts parts;
  char* out;
  int64_t row_bytes;

  TFGRAD_DEVICE Move operator()(int64_t row, int64_t) const {
    char* const to = out + row * row_bytes;
    const bool is_claimed = Claims::has(claims.claimed, row);
    if (!Claims::has(claims.contested, row)) return {nullptr, is_claimed ? nullptr : to};
    const int64_t position = claims.best[row];
    const Part& part = parts.holding(position);
    return part.read(position - part.first, to);
  }
};

// Feeds every write. With no bits to claim, overwritten rows stay so.
struct UnstitchRoute {
  Claims claims;
  const char* grad;
  int64_t stride;

  TFGRAD_DEVICE Move operator()(const Part& part, int64_t row, int64_t id, int64_t first_column,
                                bool is_crowded) const {
    if (!is_below(id, claims.size)) return part.write(row, nullptr);
    if (claims.claimed != nullptr && first_column == 0) claims.claim(id, is_crowded);
    return part.write(row, grad + id * stride);
  }
};

// Gives zeros to the overwritten rows.
struct MendUnstitchRoute {
  static constexpr bool kStreams = false;

  Claims claims;
  Parts parts;

  TFGRAD_DEVICE Move operator()(int64_t position, int64_t) const {
    const Part& part = parts.holding(position);
    const int64_t row = position - part.first, id = part.ids[row];
    const bool has_lost = claims.is_contested(id) && claims.best[id] != static_cast<Bid>(position);
    return has_lost ? part.write(row, nullptr) : Move{};
  }
};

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
  // Beside long rows an auction costs next to nothing, and then no row is written twice.
  constexpr int64_t kLongRow = 1024;
  const int64_t row_bytes = call.row_bytes();
  const bool defers = row_bytes >= kLongRow || row_bytes == 0;
  const RowMover mover(call.count, defers ? 1 : row_bytes, list.alignment());
  const Rounds rounds = list.plan_rounds(mover.tiling.tile_rows);
  const Parts parts = list.send();
  const Tensor out = size ? call.empty_rows(*size, "size is", *size)
                          : empty_stitched(stream, call, parts, indices);
  if (out.numel() == 0) return out;

  const HeldClaims claims(stream, out.size(0));
  char* const to = static_cast<char*>(out.mutable_data_ptr());
  move_parts(stream, mover, parts, rounds, StitchRoute{*claims, defers ? nullptr : to, row_bytes});
  claims.settle(stream, parts, call.count);
  const RowMover mender(out.size(0), row_bytes, list.alignment());
  move_rows(stream, defers ? mender : mender.sparse(stream), {},
            MendStitchRoute{*claims, parts, to, row_bytes});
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

  const ByteRows rows(grad, 1);
  const RowMover mover(call.count, call.row_bytes(), address(rows.data) | rows.stride);
  const Rounds rounds = list.plan_rounds(mover.tiling.tile_rows);
  const Parts parts = list.send();
  std::optional<HeldClaims> held;
  if (!feed_overwritten) held.emplace(stream, grad.size(0));
  const Claims claims = held ? **held : Claims{grad.size(0), nullptr, nullptr, nullptr, nullptr};
  move_parts(stream, mover, parts, rounds, UnstitchRoute{claims, rows.data, rows.stride});
  if (feed_overwritten) return gradients;
  held->settle(stream, parts, call.count);
  move_rows(stream, mover.sparse(stream), {}, MendUnstitchRoute{claims, parts},
            claims.any_contested);
  return gradients;
}

}  // namespace

TFGRAD_CUDA_LIBRARY(m) {
  m.impl("dynamic_stitch", boxed<dynamic_stitch>);
  m.impl("dynamic_stitch_backward", boxed<dynamic_stitch_backward>);
}

}  // namespace tfgrad::cuda
