// Many products of small float32 matrices, as in attention. It reads any strides without a copy.
#include "core/checks.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"
#include "cpu/transpose.h"

namespace tfgrad::cpu {
namespace {

// The sums of kRows × kColumns results fill 16 AVX-512 registers, and a panel fits the first cache.
constexpr int64_t kLanes = 16, kVectors = 4, kColumns = kLanes * kVectors, kRows = 4, kDepth = 128;
typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

struct Matrix {
  const float* data;
  int64_t down, across;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * down + column * across, down, across};
  }
};

// The matrices of a tensor with two leading axes.
class Matrices {
 public:
  explicit Matrices(const Tensor& x)
      : first_{static_cast<const float*>(x.const_data_ptr()), x.stride(2), x.stride(3)},
        inner_size_(x.size(1)),
        outer_stride_(x.stride(0)),
        inner_stride_(x.stride(1)) {}

  Matrix operator[](int64_t at) const {
    const int64_t offset = at / inner_size_ * outer_stride_ + at % inner_size_ * inner_stride_;
    return {first_.data + offset, first_.down, first_.across};
  }

 private:
  Matrix first_;
  int64_t inner_size_, outer_stride_, inner_stride_;
};

// A block of the right matrix, row by row, and filled up with zeros.
struct Panel {
  alignas(kLine) float rows[kDepth][kColumns];
  int64_t depth, width;

  void fill(Matrix b) {
    if (width < kColumns) std::memset(rows, 0, depth * sizeof(rows[0]));
    if (b.down == 1) return transpose_block(b.data, b.across, rows[0], kColumns, width, depth);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < width; ++j) rows[k][j] = b.data[k * b.down + j * b.across];
    }
  }
};

// kCount rows of `a` times the panel, written or added to rows of `out`.
template <int kCount>
void multiply_rows(Matrix a, const Panel& panel, float* out, int64_t out_stride, bool adds) {
  Vector sums[kCount][kVectors] = {};
  for (int64_t k = 0; k < panel.depth; ++k) {
    for (int v = 0; v < kVectors; ++v) {
      Vector right;
      std::memcpy(&right, panel.rows[k] + v * kLanes, sizeof(right));
      for (int i = 0; i < kCount; ++i) sums[i][v] += a.data[i * a.down + k * a.across] * right;
    }
  }
  float results[kCount][kColumns];
  std::memcpy(results, sums, sizeof(results));
  for (int i = 0; i < kCount; ++i, out += out_stride) {
    TFGRAD_SIMD
    for (int64_t j = 0; j < panel.width; ++j) {
      out[j] = adds ? out[j] + results[i][j] : results[i][j];
    }
  }
}

// `width` columns of one product, whose left matrix is `height` × `depth`.
void multiply_columns(Matrix a, Matrix b, float* out, int64_t out_stride, int64_t height,
                      int64_t depth, int64_t width) {
  Panel panel;
  panel.width = width;
  for (int64_t k = 0; k < depth; k += kDepth) {
    panel.depth = std::min(kDepth, depth - k);
    panel.fill(b.from(k, 0));
    int64_t row = 0;
    for (; row + kRows <= height; row += kRows) {
      multiply_rows<kRows>(a.from(row, k), panel, out + row * out_stride, out_stride, k > 0);
    }
    for (; row < height; ++row) {
      multiply_rows<1>(a.from(row, k), panel, out + row * out_stride, out_stride, k > 0);
    }
  }
}

void check_operands(const Tensor& a, const Tensor& b) {
  const bool is_float = a.scalar_type() == ScalarType::Float && b.scalar_type() == a.scalar_type();
  if (!is_float || a.dim() != 4 || b.dim() != 4 || a.size(0) != b.size(0) ||
      a.size(1) != b.size(1) || a.size(3) != b.size(2) || a.numel() == 0 || b.numel() == 0) {
    fail<ValueError>("batch_product", "a has shape ", describe(a.sizes()), " and b ",
                     describe(b.sizes()), ", but they must be float32 [p, q, m, k] and ",
                     "[p, q, k, n], and not empty");
  }
}

Tensor batch_product(Tensor a, Tensor b) {
  check_operands(a, b);
  const int64_t height = a.size(2), depth = a.size(3), width = b.size(3);
  const Tensor out = empty({a.size(0), a.size(1), height, width}, ScalarType::Float, a);
  float* const results = static_cast<float*>(out.mutable_data_ptr());
  const Matrices lefts(a), rights(b);
  const int64_t strips = ceil_div(width, kColumns);
  parallel_ranges(a.size(0) * a.size(1) * strips, height * depth, [&](Range mine) {
    for (int64_t task = mine.begin; task < mine.end; ++task) {
      const int64_t at = task / strips, column = task % strips * kColumns;
      vectorised<float>([&] {
        multiply_columns(lefts[at], rights[at].from(0, column),
                         results + at * height * width + column, width, height, depth,
                         std::min(kColumns, width - column));
      });
    }
  });
  return out;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(tfgrad_cpu, m) {
  m.def("batch_product(Tensor a, Tensor b) -> Tensor");
}
STABLE_TORCH_LIBRARY_IMPL(tfgrad_cpu, CPU, m) { m.impl("batch_product", boxed<batch_product>); }

}  // namespace tfgrad::cpu
