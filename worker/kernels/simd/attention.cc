// Scores exist only for a band of queries at a time, and only for the keys
// between the first and the last that the band sees.
#include "worker/kernels/simd/attention.h"

#include <cmath>

#include "worker/kernels/simd/products.h"

namespace vla::kernels::VLA_ISA {
namespace {

constexpr int64_t kBandQueries = 96;
constexpr float kHidden = -__builtin_inff();

// Some queries of one head.
class Band {
 public:
  Band(const Attention& all, int64_t sequence, int64_t head, Range queries)
      : all_(all),
        sequence_(sequence),
        head_(head),
        queries_(queries),
        keys_(SeenKeys()),
        step_(DivideUp(keys_.size(), 16) * 16 + 16),
        scores_(queries.size() * step_) {
    MultiplyOnThisThread(
        {queries_.size(), keys_.size(), all_.size, OfQueries(all_.queries),
         Shared(all_.keys).Transposed(), scores_.get(), step_});
    for (int64_t i = 0; i < queries_.size(); ++i) Hide(i);
  }

  void Forward() const {
    for (int64_t i = 0; i < queries_.size(); ++i) Softmax(i);
    MultiplyOnThisThread({queries_.size(),
                          all_.size,
                          keys_.size(),
                          {scores_.get(), step_},
                          Shared(all_.values),
                          all_.output.At(sequence_, head_, queries_.begin),
                          all_.output.token_step});
  }

  void Backward(const AttentionGradients& of) const {
    const Scratch of_scores(queries_.size() * step_);
    MultiplyOnThisThread(
        {queries_.size(), keys_.size(), all_.size, OfQueries(of.output),
         Shared(all_.values).Transposed(), of_scores.get(), step_});
    for (int64_t i = 0; i < queries_.size(); ++i)
      UndoSoftmax(i, of.output, of_scores.get() + i * step_);
    AddToKeys(scores_.get(), of.output, of.values);
    AddToKeys(of_scores.get(), all_.queries, of.keys);
    MultiplyOnThisThread({queries_.size(),
                          all_.size,
                          keys_.size(),
                          {of_scores.get(), step_},
                          Shared(all_.keys),
                          of.queries.At(sequence_, head_, queries_.begin),
                          of.queries.token_step});
  }

 private:
  const bool* Visible(int64_t query) const {
    return all_.visible + sequence_ * all_.visible_sequence_step +
           query * all_.visible_query_step;
  }

  // Never empty.
  Range SeenKeys() const {
    if (all_.causal) return {0, std::min(queries_.end, all_.key_count)};
    if (!all_.visible) return {0, all_.key_count};
    Range seen = {all_.key_count - 1, 0};
    for (int64_t query = queries_.begin; query < queries_.end; ++query) {
      const bool* const row = Visible(query);
      seen.begin = std::find(row, row + seen.begin, true) - row;
      int64_t end = all_.key_count;
      while (end > seen.end && !row[end - 1]) --end;
      seen.end = end;
    }
    return {seen.begin, std::max(seen.end, seen.begin + 1)};
  }

  Strided OfQueries(const Heads& heads) const {
    return {heads.At(sequence_, head_, queries_.begin), heads.token_step};
  }
  Strided Shared(const Heads& heads) const {
    return {heads.At(sequence_, head_ / all_.group, keys_.begin),
            heads.token_step};
  }
  float* Row(int64_t i) const { return scores_.get() + i * step_; }
  // Among all the queries of all heads.
  int64_t Number(int64_t i) const {
    return (sequence_ * all_.heads + head_) * all_.query_count +
           queries_.begin + i;
  }
  // Rows are worked on in whole vectors.
  int64_t Padded() const { return DivideUp(keys_.size(), kLanes) * kLanes; }

  void Hide(int64_t i) const {
    float* __restrict const row = Row(i);
    const int64_t query = queries_.begin + i;
    const int64_t size =
        all_.causal ? std::min(query + 1, keys_.size()) : keys_.size();
    std::fill(row + size, row + Padded(), kHidden);
    if (!all_.visible) return;
    const auto* const visible =
        reinterpret_cast<const uint8_t*>(Visible(query) + keys_.begin);
    for (int64_t j = 0; j < size; ++j) row[j] = visible[j] ? row[j] : kHidden;
  }

  // Leaves the weights of the values. A query that sees nothing gets zeros.
  void Softmax(int64_t i) const {
    float* const row = Row(i);
    const int64_t size = Padded();
    const float scale = all_.scale;
    const float largest = Largest(row, size);
    const float shift = largest == kHidden ? 0 : largest * scale;
    Floats sums = {};
    for (int64_t j = 0; j < size; j += kLanes) {
      const Floats weights = Exp(Load(row + j) * scale - shift);
      Store(row + j, weights);
      sums += weights;
    }
    float sum = Sum(sums);
    if (sum == 0) sum = 1;
    all_.log_sums[Number(i)] = shift + std::log(sum);
    const RowDropout dropout(all_.dropout, Number(i));
    const bool drops = all_.dropout.probability > 0;
    const float share = 1 / sum;
    for (int64_t j = 0; j < size; j += kLanes) {
      const Floats weights = Load(row + j) * share;
      Store(row + j, drops ? weights * dropout.From(keys_.begin + j) : weights);
    }
  }

  // Also leaves the weights of the values, and turns their gradient into that
  // of the scores.
  void UndoSoftmax(int64_t i, const Heads& of_output, float* gradient) const {
    const float* const output = OfQueries(all_.output).From(i, 0).data;
    const float* const given = OfQueries(of_output).From(i, 0).data;
    Floats products = {};
    Sweep(all_.size,
          [&](Lanes at) { products += at.Read(output) * at.Read(given); });
    const float mean = Sum(products);
    float* const row = Row(i);
    const int64_t size = Padded();
    const float scale = all_.scale;
    const float log_sum = all_.log_sums[Number(i)];
    const RowDropout dropout(all_.dropout, Number(i));
    const bool drops = all_.dropout.probability > 0;
    std::fill(gradient + keys_.size(), gradient + size, 0);
    for (int64_t j = 0; j < size; j += kLanes) {
      const Floats weights = Exp(Load(row + j) * scale - log_sum);
      const Floats kept =
          drops ? weights * dropout.From(keys_.begin + j) : weights;
      Store(row + j, kept);
      Store(gradient + j, (kept * Load(gradient + j) - weights * mean) * scale);
    }
  }

  void AddToKeys(const float* weights, const Heads& from,
                 const Heads& to) const {
    float* const sum = to.At(sequence_, head_, keys_.begin);
    MultiplyOnThisThread({keys_.size(),
                          all_.size,
                          queries_.size(),
                          {weights, 1, step_},
                          OfQueries(from),
                          sum,
                          to.token_step,
                          sum,
                          to.token_step});
  }

  const Attention& all_;
  int64_t sequence_;
  int64_t head_;
  Range queries_;
  Range keys_;
  int64_t step_;
  Scratch scores_;
};

// A head's bands go to one thread, in order: they add to the same keys.
template <typename Use>
void ForBands(const Attention& all, Use use) {
  const int64_t bands = DivideUp(all.query_count, kBandQueries);
  const int64_t cost = all.query_count * all.key_count * all.size / 4;
  ForShares(all.sequences * all.heads, cost, [&](Range heads) {
    for (int64_t i = heads.begin; i < heads.end; ++i) {
      for (int64_t band = 0; band < bands; ++band) {
        use(Band(all, i / all.heads, i % all.heads,
                 Share(all.query_count, bands, band, kTileRows)));
      }
    }
  });
}

}  // namespace

void Attend(const Attention& attention) {
  ForBands(attention, [](const Band& band) { band.Forward(); });
}

void FindAttentionGradients(const Attention& attention,
                            const AttentionGradients& gradients) {
  ForBands(attention, [&](const Band& band) { band.Backward(gradients); });
}

}  // namespace vla::kernels::VLA_ISA
