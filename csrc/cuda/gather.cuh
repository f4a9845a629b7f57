// The plainest ways to move rows, which the segment ops build on.
#pragma once

#include "cuda/ids.cuh"

namespace tfgrad::cuda {

// Fills `out` with table[ids], and with zeros for each id outside the table.
void gather_rows(const Stream& stream, const Tensor& table, const Ids& ids, int64_t count,
                 const Tensor& out);

// Fills the rows of a fresh matrix with `pattern`, less those that `written`, if given, flags.
void fill_rows(const Stream& stream, void* matrix, int64_t rows, int64_t row_bytes, Word16 pattern,
               const uint8_t* written = nullptr);

}  // namespace tfgrad::cuda
