#include "kernels/engine.hpp"

#include <cmath>
#include <limits>

#include "kernels/packing.hpp"
#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

// The number of rows of a that share one packing of b.
constexpr Index block_rows = 960;

// The contribution of one column to a pair. The difference terms need more registers, so they
// process fewer rows at once.
struct ProductTerm {
  static constexpr Index rows = strip_rows;
  template <class Value>
  [[gnu::always_inline]] static Value add(Value total, Value x, Value y, Value /*weight*/) {
    return madd(x, y, total);
  }
};

// ‖x‖² + ‖y‖² − 2x·y: a product whose accumulator is initialized with the squared norms.
struct NormExpansionTerm : ProductTerm {};

struct SquaredDifferenceTerm {
  static constexpr Index rows = strip_rows / 2;
  template <class Value>
  [[gnu::always_inline]] static Value add(Value total, Value x, Value y, Value weight) {
    const Value difference = (x - y) * weight;
    return madd(difference, difference, total);
  }
};

struct AbsoluteDifferenceTerm {
  static constexpr Index rows = strip_rows / 2;
  template <class Value>
  [[gnu::always_inline]] static Value add(Value total, Value x, Value y, Value weight) {
    return madd(abs(x - y), weight, total);
  }
};

// Evaluates one block of a against one block of b, one ColumnBlock at a time.
template <class Term, class T>
class BlockEvaluator {
 public:
  // Row i is paired with the rows of b from i + lead on.
  BlockEvaluator(const WeightedMetric& weighted_metric, CutoffFunction cutoff, const Sample& a,
                 const Sample& b, Index diagonal_offset)
      : weighted_metric_(weighted_metric),
        cutoff_(cutoff),
        a_(a),
        b_(b),
        diagonal_offset_(diagonal_offset),
        column_block_count_(ceil_div(a.feature_count(), max_depth<T>)),
        depth_(round_up(ceil_div(a.feature_count(), column_block_count_), packet_size<T>)),
        width_(round_up(b.rows(), panel_width<T>)),
        stride_(width_ + row_padding),
        workspace_(width_ * (depth_ + 1) +
                   stride_ *
                       (column_block_count_ > 1 ? round_up(a.rows(), strip_rows) : strip_rows)),
        panels_(workspace_.data()),
        b_norms_(panels_ + width_ * depth_),
        values_(b_norms_ + width_) {}

  // Returns the number of rows passed to `callback`. Only NormExpansionTerm can stop early.
  Index run(RowCallback<T> callback) {
    for (Index begin = 0; begin < a_.feature_count(); begin += depth_) {
      if (begin > 0) check_interrupt();
      const ColumnBlock<T> column_block = make_column_block(begin);
      const bool is_last = begin + depth_ >= a_.feature_count();
      column_block.pack(b_, panels_, b_norms_);
      if (has_overflow(b_norms_, b_.rows())) return 0;
      for (Index i = 0; i < a_.rows(); i += strip_rows) {
        T* values = values_ + (column_block_count_ > 1 ? i * stride_ : 0);
        if (!add_strip(column_block, i, values)) return is_last ? i : 0;
        if (!is_last) continue;
        for (Index row = i; row < std::min(i + strip_rows, a_.rows()); ++row, values += stride_) {
          const Index first = std::max<Index>(0, row + diagonal_offset_);
          if (uses_norm_expansion && !recompute_near_pairs(row, first, values)) return row;
          callback(row, first, values + first, b_.rows() - first);
        }
      }
    }
    return a_.rows();
  }

 private:
  static constexpr bool uses_norm_expansion = std::is_same_v<Term, NormExpansionTerm>;
  using Value = Lanes<T, 1>;

  ColumnBlock<T> make_column_block(Index begin) {
    ColumnBlock<T> column_block(begin, std::min(depth_, a_.feature_count() - begin));
    if constexpr (uses_norm_expansion) {
      column_block.center_on(a_);
      column_block.copy_parameters(weighted_metric_.weights, column_block.scale);
    } else {
      column_block.copy_parameters(weighted_metric_.origin, column_block.center);
      column_block.copy_parameters(weighted_metric_.weights, weights_);
    }
    return column_block;
  }

  bool has_overflow(const T* norms, Index count) const {
    const T limit = std::numeric_limits<T>::max() / static_cast<T>(8 * column_block_count_);
    return uses_norm_expansion &&
           !std::all_of(norms, norms + count, [&](T norm) { return norm < limit; });
  }

  bool add_strip(const ColumnBlock<T>& column_block, Index i, T* values) {
    column_block.load(a_, i, strip_rows, uses_norm_expansion ? -2 : 1, strip_, strip_norms_);
    if (has_overflow(strip_norms_, strip_rows)) return false;
    if (column_block_count_ > 1) column_block.prefetch(a_, i + strip_rows, strip_rows);
    for (Index row = 0; row < strip_rows; ++row) {
      a_norms_[i + row] = (column_block.begin > 0 ? a_norms_[i + row] : 0) + strip_norms_[row];
    }
    for (Index p = std::max<Index>(0, i + diagonal_offset_) / panel_width<T>;
         p * panel_width<T> < b_.rows(); ++p) {
      const Index packets = ceil_div(b_.rows() - p * panel_width<T>, packet_size<T>);
      for (Index row = 0; row < strip_rows; row += Term::rows) {
        if (packets >= panel_packets) {
          add_panel<panel_packets>(column_block, row, p, values);
        } else if (packets == 2) {
          add_panel<2>(column_block, row, p, values);
        } else {
          add_panel<1>(column_block, row, p, values);
        }
      }
    }
    return true;
  }

  // The register block: Term::rows rows of the strip against the first packets of panel p.
  template <int Packets>
  [[gnu::always_inline]] void add_panel(const ColumnBlock<T>& column_block, Index row, Index p,
                                        T* values) const {
    using Row = Lanes<T, Packets>;
    const Index column = p * panel_width<T>;
    const T* x = strip_ + row * max_depth<T>;
    const T* y = panels_ + p * column_block.panel_size();
    Row totals[Term::rows];
#pragma GCC unroll 8
    for (Index r = 0; r < Term::rows; ++r) {
      totals[r] =
          uses_norm_expansion ? Row::load(b_norms_ + column) + strip_norms_[row + r] : Row(T{0});
    }
    accumulate_block(
        totals, column_block.depth, [x](Index r, Index k) { return x[r * max_depth<T> + k]; }, y,
        panel_width<T>,
        [this](Row total, Row from_a, Row from_b, Index k) {
          return Term::template add<Row>(total, from_a, from_b, weights_[k]);
        });
    const Index stride = stride_;
    const bool should_accumulate = column_block.begin > 0;
    T* out = values + row * stride + column;
#pragma GCC unroll 8
    for (Index r = 0; r < Term::rows; ++r, out += stride) {
      (should_accumulate ? totals[r] + Row::load(out) : totals[r]).store(out);
    }
  }

  // Recomputes the pairs of one row whose error is significant. Returns false if they are so many
  // that SquaredDifferenceTerm is faster. Only near pairs qualify, and for those ‖y‖² ≤ 2‖x‖² up to
  // a multiple of the distance, so the norm of x alone bounds the error.
  bool recompute_near_pairs(Index row, Index first, T* values) {
    const double error = error_per_norm_ * a_norms_[row];
    const double cutoff = cutoff_(error);
    if (cutoff <= 0) return true;
    const auto bound =
        static_cast<T>(std::min<double>(cutoff + error, std::numeric_limits<T>::max()));
    using Chunk = Lanes<T, 2>;
    for (Index j = first; j < b_.rows(); j += Chunk::size) {
      if (j + Chunk::size <= b_.rows() && !Chunk::load(values + j).any_below(bound)) continue;
      for (Index k = j; k < std::min(j + Chunk::size, b_.rows()); ++k) {
        if (values[k] >= bound) continue;
        if (++recomputed_count_ * pairs_per_recomputation_ > (row + strip_rows) * b_.rows())
          return false;
        values[k] = static_cast<T>(weighted_metric_.evaluate_pair(a_, row, b_, k));
      }
    }
    return true;
  }

  alignas(64) T strip_[strip_rows * max_depth<T>];
  alignas(64) std::array<T, max_depth<T>> weights_;
  const WeightedMetric& weighted_metric_;
  CutoffFunction cutoff_;
  const Sample& a_;
  const Sample& b_;
  Index diagonal_offset_;
  Index column_block_count_;
  Index depth_;
  Index width_;
  Index stride_;
  // The rounding error of a sum grows as the square root of its length, and each column block is a
  // separate sum.
  double error_per_norm_ =
      std::numeric_limits<T>::epsilon() *
      (6 + 2 * std::sqrt(to_double(std::min(depth_, a_.feature_count()) + column_block_count_)));
  // Recomputing a pair takes about 64 cycles. SquaredDifferenceTerm takes one extra cycle per
  // column and packet.
  Index pairs_per_recomputation_ = std::max<Index>(32, 64 * packet_size<T> / a_.feature_count());
  Index recomputed_count_ = 0;
  Scratch<T> workspace_;
  T* panels_;
  T* b_norms_;
  T* values_;
  T strip_norms_[strip_rows];
  T a_norms_[block_rows + strip_rows];
};

template <class Term, class T>
[[gnu::noinline]] Index run_block(const WeightedMetric& weighted_metric, CutoffFunction cutoff,
                                  const Sample& a, const Sample& b, Index diagonal_offset,
                                  RowCallback<T> callback) {
  return BlockEvaluator<Term, T>(weighted_metric, cutoff, a, b, diagonal_offset).run(callback);
}

// A single long row does not amortize the packing of b, so it is vectorized along its columns.
template <class T>
void sweep_row(const WeightedMetric& weighted_metric, const Sample& a, const Sample& b,
               RowCallback<T> callback) {
  constexpr Index chunk_size = 240;
  T values[chunk_size + row_padding]{};
  for (Index column = 0; column < b.rows(); column += chunk_size) {
    if (column > 0) check_interrupt();
    const Index count = std::min(chunk_size, b.rows() - column);
    for (Index j = 0; j < count; ++j) {
      values[j] = static_cast<T>(weighted_metric.evaluate_pair(a, 0, b, column + j));
    }
    callback(0, column, values, count);
  }
}

}  // namespace

double WeightedMetric::evaluate_pair(const Sample& a, Index i, const Sample& b, Index j) const {
  constexpr Index chunk_size = 256;
  alignas(64) double x_values[chunk_size];
  alignas(64) double y_values[chunk_size];
  double total = 0;
  for (Index k = 0; k < a.feature_count(); k += chunk_size) {
    const Index count = std::min(chunk_size, a.feature_count() - k);
    const ConstVectorMap x(a.get_doubles(i, k, count, x_values), count);
    const ConstVectorMap y(b.get_doubles(j, k, count, y_values), count);
    if (metric == Metric::dot) {
      total += (x - origin.segment(k, count)).dot(y - origin.segment(k, count));
    } else {
      const auto difference = (x - y).cwiseProduct(weights.segment(k, count));
      total += metric == Metric::squared ? difference.squaredNorm() : difference.cwiseAbs().sum();
    }
  }
  return total;
}

template <class T>
void sweep_pairs(const WeightedMetric& weighted_metric, CutoffFunction cutoff, const Sample& a,
                 const Sample& b, Part part, RowCallback<T> callback) {
  if (a.feature_count() != weighted_metric.weights.size() ||
      b.feature_count() != a.feature_count()) {
    throw std::logic_error("feature_count() of a and b must equal the number of metric weights");
  }
  if (a.rows() == 1 && part == Part::full && a.feature_count() >= 24 && std::is_same_v<T, double>) {
    sweep_row(weighted_metric, a, b, callback);
    return;
  }
  const Index block_columns = a.feature_count() <= max_depth<T> / 4 ? 480 : 240;
  for (Index column = 0; column < b.rows(); column += block_columns) {
    const Sample columns = b.slice(column, std::min(block_columns, b.rows() - column));
    const Index rows = part == Part::upper ? column + columns.rows() - 1 : a.rows();
    bool use_expansion = a.feature_count() > 1 && a.rows() > 2;
    for (Index row = 0; row < rows;) {
      if (row + column > 0) check_interrupt();
      const Sample block = a.slice(row, std::min(block_rows, rows - row));
      const Index diagonal_offset = part == Part::upper ? row + 1 - column : -block_rows;
      const auto forward_row = [&](Index i, Index j, T* values, Index count) {
        callback(row + i, column + j, values, count);
      };
      auto run = run_block<ProductTerm, T>;
      if (weighted_metric.metric == Metric::absolute) run = run_block<AbsoluteDifferenceTerm, T>;
      if (weighted_metric.metric == Metric::squared) {
        run = use_expansion ? run_block<NormExpansionTerm, T> : run_block<SquaredDifferenceTerm, T>;
      }
      const Index completed_rows =
          run(weighted_metric, cutoff, block, columns, diagonal_offset, forward_row);
      if (completed_rows < block.rows()) use_expansion = false;
      row += completed_rows;
    }
  }
}

template void sweep_pairs(const WeightedMetric&, CutoffFunction, const Sample&, const Sample&, Part,
                          RowCallback<float>);
template void sweep_pairs(const WeightedMetric&, CutoffFunction, const Sample&, const Sample&, Part,
                          RowCallback<double>);

}  // namespace meanmap
