#include "cuda/parts.cuh"

namespace tfgrad::cuda {

void PartList::add(int64_t count) {
  const int64_t first = parts_.empty() ? 0 : parts_.back().first + parts_.back().count;
  parts_.push_back({{}, first, count, nullptr, 0, kDense, 0});
}

void PartList::set_ids(const Tensor& ids) {
  parts_.back().ids = *held_ids_.emplace_back(ids);
  if (is_host_scalar(ids)) scalars_.push_back({parts_.size() - 1, true, ids});
}

void PartList::read_from(const Tensor& data, int64_t leading_dims) {
  if (is_host_scalar(data)) return scalars_.push_back({parts_.size() - 1, false, data});
  // Packing a part costs a launch, but keeps the words wide. That pays only while parts are few.
  constexpr int64_t kFewParts = 8;
  if (data.numel() == 0 || (size_ > kFewParts && read_in_place(data, leading_dims))) return;
  const ByteRows& rows = held_rows_.emplace_back(data, leading_dims);
  parts_.back().rows = const_cast<char*>(rows.data);
  parts_.back().stride = rows.stride;
  alignment_ |= address(rows.data) | (parts_.back().count > 1 ? rows.stride : 0);
}

// Takes rows whose elements are evenly spaced but not neighbours, such as an expanded gradient's.
bool PartList::read_in_place(const Tensor& data, int64_t leading_dims) {
  const Layout leading(data, 0, leading_dims), row(data, leading_dims, data.dim());
  const int64_t element_size = data.element_size(), step = row.strides[0] * element_size;
  if (leading.rank > 1 || row.rank > 1 || row.is_contiguous() || step > INT32_MAX) return false;
  Part& part = parts_.back();
  part.rows = static_cast<char*>(const_cast<void*>(data.const_data_ptr()));
  part.stride = leading.strides[0] * element_size;
  part.step = step;
  alignment_ |= element_size;
  return true;
}

void PartList::write_to(const Tensor& fresh, int64_t row_bytes) {
  parts_.back().rows = static_cast<char*>(fresh.mutable_data_ptr());
  parts_.back().stride = row_bytes;
}

Rounds PartList::plan_rounds(int tile_rows) {
  // A part's last tile in each round is partly empty, so it should have many.
  const int64_t fewest_turns = std::max(4 * stream_.multiprocessors(), 16 * size_);
  const int64_t tiles = (parts_.back().first + parts_.back().count) / tile_rows;
  // Few enough that a round's number times a count of rows fits in 63 bits.
  constexpr int kMostBits = 20;
  Rounds rounds{std::min<int>(std::bit_width<uint64_t>(tiles / fewest_turns / 2), kMostBits), 0};
  for (Part& part : parts_) {
    part.first_turn = rounds.turns;
    rounds.turns += ceil_div(part.count, int64_t{tile_rows} << rounds.bits);
  }
  return rounds;
}

Parts PartList::send() {
  const int64_t table_bytes = parts_.size() * sizeof(Part);
  Upload& upload = upload_.emplace(stream_, table_bytes + scalars_.size() * sizeof(Word16));
  for (const auto& [part, is_id, tensor] : scalars_) {
    const void* place = upload.add(tensor.const_data_ptr(), tensor.element_size());
    if (is_id) {
      parts_[part].ids.data = place;
    } else {
      parts_[part].rows = static_cast<char*>(const_cast<void*>(place));
    }
  }
  const void* table = upload.add(parts_.data(), table_bytes);
  upload.send();
  return {static_cast<const Part*>(table), size_};
}

}  // namespace tfgrad::cuda
