// Reading and writing the rows of a table at coordinates, which become the ids of rows.
#include "core/line_calls.h"
#include "cpu/isa.h"
#include "cpu/row_moves.h"

namespace tfgrad::cpu {
namespace {

// Says whether any coordinate was out of range.
template <int kDepth, class Index>
bool write_ids(const functors::Grid& grid, const Index* coordinates, int64_t* ids, Range rows) {
  int64_t signs = 0;
  vectorised<float>([=, &signs] {
    const int64_t depth = kDepth != 0 ? kDepth : grid.depth;
    int64_t so_far = 0;
    TFGRAD_SIMD
    for (int64_t i = rows.begin; i < rows.end; ++i)
      so_far |= ids[i] = grid.position<kDepth>(coordinates + i * depth);
    signs = so_far;
  });
  return signs < 0;
}

Tensor row_ids(Tensor indices, Shape sizes, bool is_nd, std::string policy, std::string caller) {
  const RowIdsCall call(indices, sizes, is_nd, policy, caller);
  int64_t* const ids = static_cast<int64_t*>(call.ids.mutable_data_ptr());
  const int64_t count = call.ids.numel(), depth = call.grid.depth;
  dispatch<kIndices>(indices.scalar_type(), [&]<class Index>(Type<Index>) {
    const Index* const data = static_cast<const Index*>(call.indices.const_data_ptr());
    const auto write = depth == 1   ? write_ids<1, Index>
                       : depth == 2 ? write_ids<2, Index>
                                    : write_ids<0, Index>;
    std::atomic<bool> drops = false;
    parallel_ranges(count, std::max<int64_t>(depth, 1), [&](Range mine) {
      if (write(call.grid, data, ids, mine)) drops = true;
    });
    for (int64_t i = 0; call.raises && drops && i < count; ++i) call.check(i, data + i * depth);
  });
  return call.ids;
}

// The rows of a table that the last axis of `indices` names. A miss raises in the caller's name.
struct Chosen {
  Chosen(const char* op, const Tensor& table, const Tensor& indices, const std::string& caller) {
    CommonDevice(op).add("table", table).add("indices", indices);
    check_dtype(op, "indices", indices, kIndices);
    depth = indices.dim() > 0 ? indices.size(indices.dim() - 1) : -1;
    if (depth < 0 || depth > table.dim()) {
      fail<ValueError>(op, "indices of shape ", describe(indices.sizes()), " do not fit ",
                       describe(table.sizes()));
    }
    const int64_t* const sizes = table.sizes().data();
    ids = row_ids(indices, Shape(sizes, sizes + depth), true, "ERROR", caller);
  }

  int64_t depth;
  Tensor ids;
};

std::tuple<Tensor, Tensor> get_rows(Tensor table, Tensor indices, std::string caller) {
  const char* op = "get_rows";
  const Chosen chosen(op, table, indices, caller);
  check_dtype(op, "table", table, kAnyDType);
  const Sizes row_shape = drop_front(table.sizes(), chosen.depth);
  const RowsCall call{op, &table, &table, row_shape, chosen.ids.numel(), product(row_shape)};
  return {gather_rows(call, table, chosen.ids, chosen.depth), chosen.ids};
}

// A copy of a table, with changes to the rows at some ids. Its first `depth` axes count its rows.
class Edit {
 public:
  Edit(const char* op, const Tensor& table, const Tensor& ids, int64_t depth) {
    CommonDevice(op).add("table", table).add("ids", ids);
    check_dtype(op, "table", table, kPrecise);
    if (ids.scalar_type() != ScalarType::Long) fail<ValueError>(op, "ids must have dtype int64");
    if (depth < 0 || depth > table.dim()) {
      fail<IndexError>(op, "depth is ", depth, ", but table has shape ", describe(table.sizes()));
    }
    const Sizes row_shape = drop_front(table.sizes(), depth);
    check_allocation(op, "the number of ids is", ids.numel(), ids.numel(), row_shape, table, table);
    table_ = packed(table), ids_ = packed(ids);
    rows_ = product({table.sizes().data(), static_cast<size_t>(depth)});
    width_ = product(row_shape);
    shape_of_chosen = concat(ids.sizes(), row_shape);
    copy = empty(table.sizes(), table.scalar_type(), table);
  }

  // Fills `copy`, and calls change(row of it, offset among the chosen rows, width) for each id in
  // range. A thread owns a part of the table, which is then in its cache.
  template <class T, class Change>
  void run(bool backwards, const Change& change) const {
    if (copy.numel() == 0) return;
    const T* const from = static_cast<const T*>(table_.const_data_ptr());
    T* const to = static_cast<T*>(copy.mutable_data_ptr());
    const int64_t* const ids = static_cast<const int64_t*>(ids_.const_data_ptr());
    const int64_t count = ids_.numel();
    const int64_t tasks = std::min(rows_, threads_for((rows_ + count) * width_));
    const auto place = [=](int64_t turn) { return backwards ? count - 1 - turn : turn; };
    parallel_tasks(tasks, [&](int64_t task) {
      const Range mine = piece(rows_, tasks, task);
      std::copy(from + mine.begin * width_, from + mine.end * width_, to + mine.begin * width_);
      with_width(width_, [&](auto w) {
        vectorised<T>([&] {
          for_each_chosen(
              {0, count},
              [=](int64_t turn) { return is_within(ids[place(turn)], mine.begin, mine.size()); },
              [=](int64_t turn) { prefetch_row(to, ids[place(turn)], w); },
              [=](int64_t turn) { change(to + ids[place(turn)] * w, place(turn) * w, w); });
        });
      });
    });
  }

  Shape shape_of_chosen;
  Tensor copy;

 private:
  Tensor table_, ids_;
  int64_t rows_, width_;
};

// Adds `sign` times each update to its row, or with a sign of 0 overwrites the row.
std::tuple<Tensor, Tensor> put_rows(Tensor table, Tensor indices, Tensor updates, int64_t sign,
                                    std::string caller) {
  const char* op = "put_rows";
  const Chosen chosen(op, table, indices, caller);
  const Edit edit(op, table, chosen.ids, chosen.depth);
  CommonDevice(op).add("table", table).add("updates", updates);
  check_same_dtype(op, "updates", updates, "table", table);
  check_shape(op, "updates", updates, edit.shape_of_chosen);
  const Tensor rows = packed(updates);
  dispatch<kPrecise>(table.scalar_type(), [&]<class T>(Type<T>) {
    const T* const from = static_cast<const T*>(rows.const_data_ptr());
    edit.run<T>(false, [from, by = static_cast<T>(sign)](T* row, int64_t at, int64_t width) {
      TFGRAD_SIMD
      for (int64_t c = 0; c < width; ++c)
        row[c] = by == 0 ? from[at + c] : row[c] + by * from[at + c];
    });
  });
  return {edit.copy, chosen.ids};
}

// The transpose of overwriting: the last id of each row takes it out, and leaves zeros.
std::tuple<Tensor, Tensor> take_rows(Tensor table, Tensor ids, int64_t depth) {
  const Edit edit("take_rows", table, ids, depth);
  const Tensor taken = empty(edit.shape_of_chosen, table.scalar_type(), table);
  dispatch<kPrecise>(table.scalar_type(), [&]<class T>(Type<T>) {
    T* const to = static_cast<T*>(taken.mutable_data_ptr());
    // An id out of range takes zeros.
    parallel_ranges(taken.numel(), 1,
                    [=](Range mine) { fill(to + mine.begin, mine.size(), T(0)); });
    edit.run<T>(true, [=](T* row, int64_t at, int64_t width) {
      TFGRAD_SIMD
      for (int64_t c = 0; c < width; ++c) to[at + c] = std::exchange(row[c], T(0));
    });
  });
  return {edit.copy, taken};
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(tfgrad, CPU, m) {
  m.impl("row_ids", boxed<row_ids>);
  m.impl("get_rows", boxed<get_rows>);
  m.impl("put_rows", boxed<put_rows>);
  m.impl("take_rows", boxed<take_rows>);
}

}  // namespace tfgrad::cpu
