#include "markov/score.hpp"

#include <cmath>
#include <string>

#include "linalg/transpose.hpp"
#include "markov/paired.hpp"
#include "runtime/thread_pool.hpp"
#include "spectral/graph_radius.hpp"
#include "spectral/perron.hpp"
#include "spectral/signed_radius.hpp"

namespace meanmap {
namespace {

// Scores below this are treated as zero.
constexpr double min_score = 1e-13;
// A stored graph takes 12 to 16 bytes per edge, so this limit is about 0.5 GB.
constexpr double max_edges = 3e7;
// An iteration on a graph takes two cycles per edge, and the amortized construction about one more.
constexpr double cycles_per_edge = 3;
// A graph is also stored if its mean degree is at most this, because elimination then stays sparse.
// For small graphs the limit is a quarter of this per `small_graph_size` nodes.
constexpr Index sparse_degree = 64;
constexpr Index small_graph_size = 256;
// If a graph is available as a fallback, Arnoldi's method is limited to `min_iterations` products,
// plus as many as cost the same as `graph_steps` iterations on the graph.
constexpr double min_iterations = 200;
constexpr double graph_steps = 500;
// For the work estimate: the number of products in a typical solve, and the overhead of each in
// cycles.
constexpr double typical_product_count = 20;
constexpr double product_overhead = 1000;

std::optional<double> compute_matrix_free_radius(const Component& p, const Component& q,
                                                 const PairedMatrix& paired_matrix,
                                                 double negligible, Index max_iterations) {
  double radius = 0;
  for (Index offset = 0; offset < PairedOperator::count_blocks(p, q); ++offset) {
    const PairedOperator matrix(p, q, paired_matrix, offset);
    const auto block_radius =
        p.is_non_negative && q.is_non_negative
            ? compute_perron_root(matrix, std::max(negligible, radius), max_iterations)
            : compute_signed_radius(matrix);
    if (!block_radius) return std::nullopt;
    radius = std::max(radius, *block_radius);
  }
  return radius;
}

// Dense pairs are first solved matrix-free. Sparse pairs, and dense ones that do not converge, are
// stored as a graph, which exposes their strong components and permits elimination.
double compute_paired_radius(const Component& p, const Component& q, double negligible) {
  const Index n = p.matrices.state_count();
  const Index m = q.matrices.state_count();
  if (n * m == 1) return std::abs(p.matrices.full.left.col(0).dot(q.matrices.full.left.col(0)));
  const PairedMatrix paired_matrix(p.matrices, q.matrices);
  const double edge_count = paired_matrix.max_edge_count();
  const bool is_storable = edge_count <= max_edges && estimate_work(n, m) <= max_edges;
  // A periodic pair takes many more matrix-free products.
  const double product_cost = paired_matrix.estimate_cost() *
                              to_double(std::max(p.periodicity.period, q.periodicity.period));
  const bool is_sparse = cycles_per_edge * edge_count < product_cost ||
                         edge_count <= estimate_work(sparse_degree / 4, n, m,
                                                     std::min<Index>(n * m / small_graph_size, 4));
  std::optional<double> radius;
  if (!is_storable || !is_sparse) {
    const auto iteration_budget =
        static_cast<Index>(std::min(to_double(default_max_iterations),
                                    min_iterations + graph_steps * edge_count / product_cost));
    radius = compute_matrix_free_radius(p, q, paired_matrix, negligible,
                                        is_storable ? iteration_budget : default_max_iterations);
  }
  // A complete graph has no structure that the signed solver could exploit.
  const bool skip_graph = !(p.is_non_negative && q.is_non_negative) && !is_sparse &&
                          edge_count == estimate_work(n, m, n, m);
  if (!radius && is_storable && !skip_graph)
    radius = compute_graph_radius(paired_matrix.build_graph(), negligible);
  if (!radius) {
    throw NumericalError("the largest eigenvalue for a block of " + std::to_string(n) + " by " +
                         std::to_string(m) +
                         " states did not converge, because too many others have nearly its "
                         "modulus or rounding moves it too far; ghmm_word_score compares such "
                         "models without eigenvalues");
  }
  return *radius;
}

// A model's components with their own radii, in descending order of radius.
class DecomposedModel {
 public:
  DecomposedModel() = default;

  explicit DecomposedModel(const MarkovModel& model) {
    for (Component& component : split_into_components(model)) {
      const double radius = compute_paired_radius(component, component, 0);
      if (radius == 0) continue;
      const double log_norm = std::log2(radius) / 2 + component.exponent;
      ranked_.push_back({std::move(component), radius, log_norm});
    }
    std::ranges::sort(ranked_, {}, [](const RankedComponent& entry) { return -entry.log_norm; });
    for (RankedComponent& entry : ranked_)
      entry.relative_norm = std::exp2(entry.log_norm - ranked_[0].log_norm);
  }

  bool is_nilpotent() const { return ranked_.empty(); }

  // λ(A, B) ≤ √(λ(A, A) λ(B, B)) by the Cauchy–Schwarz inequality, so a model's own radius is the
  // largest among its components, and pairs whose bound is below the best score are skipped.
  double compute_score(const DecomposedModel& other) const {
    double best = 0;
    for (const RankedComponent& a : ranked_) {
      for (const RankedComponent& b : other.ranked_) {
        const double upper_bound = a.relative_norm * b.relative_norm;
        const double threshold = std::max(best, min_score);
        if (upper_bound <= threshold) break;
        const double normalizer = std::sqrt(a.radius * b.radius) / upper_bound;
        best =
            std::max(best, compute_paired_radius(a.component, b.component, threshold * normalizer) /
                               normalizer);
      }
    }
    return std::min(best, 1.0);
  }

 private:
  struct RankedComponent {
    Component component;
    double radius;             // λ(A, A) of the scaled entries
    double log_norm;           // log₂ √λ(A, A) of the model's own entries
    double relative_norm = 1;  // √(λ(A, A) / λ(P, P))
  };

  std::vector<RankedComponent> ranked_;
};

}  // namespace

std::optional<Index> compute_score_matrix(std::span<const MarkovModel> models,
                                          std::span<const MarkovModel> others, View out) {
  const bool symmetric = others.empty();
  std::vector<MarkovModel> all_models(models.begin(), models.end());
  all_models.insert(all_models.end(), others.begin(), others.end());
  const Index count = std::ssize(all_models);
  const Index max_state_count =
      std::ranges::max(all_models, {}, &MarkovModel::state_count).state_count;
  const double cost = typical_product_count *
                      (product_overhead + estimate_work(all_models[0].symbol_count, max_state_count,
                                                        max_state_count, max_state_count) /
                                              2);
  // A few large problems run in sequence, each multithreaded. Otherwise the problems run in
  // parallel.
  const auto estimate_job_work = [&](Index job_count) {
    return max_state_count > 256 && job_count < 2 * Index{get_thread_count()}
               ? 0
               : cost * to_double(job_count);
  };
  Progress progress(to_double(count + (symmetric ? out.size() / 2 : out.size())));

  std::vector<DecomposedModel> decomposed(count);
  parallel_for(count, estimate_job_work(count), [&](Index k) {
    decomposed[k] = DecomposedModel(all_models[k]);
    progress.advance();
  });
  if (const auto nilpotent = std::ranges::find_if(decomposed, &DecomposedModel::is_nilpotent);
      nilpotent != decomposed.end()) {
    return nilpotent - decomposed.begin();
  }

  const Index first_other = symmetric ? 0 : out.rows();
  parallel_for_chunks(
      out.size(), ceil_div(out.size(), 4096), estimate_job_work(out.size()),
      [&](Index begin, Index size) {
        for (Index entry = begin; entry < begin + size; ++entry) {
          const Index i = entry / out.cols();
          const Index j = entry % out.cols();
          if (symmetric && j < i) continue;
          out(i, j) =
              symmetric && j == i ? 1 : decomposed[i].compute_score(decomposed[first_other + j]);
          progress.advance();
        }
      });
  if (symmetric) mirror_upper_triangle(out);
  return std::nullopt;
}

}  // namespace meanmap
