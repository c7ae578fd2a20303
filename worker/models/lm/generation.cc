#include "worker/models/lm/generation.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <utility>

#include "common/base/random.h"

namespace vla::lm {
namespace {

// An answer as it is being written.
struct Draft {
  RandomStream random;
  // Of the token that goes in next.
  int64_t id;
  int64_t position;
  Ids answer = {};
  bool done = false;
};

int64_t DrawToken(const Shortlist& shortlist, int64_t row, double uniform) {
  const auto probabilities = shortlist.probabilities.accessor<double, 2>()[row];
  int64_t place = 0;
  for (; place + 1 < probabilities.size(0) && probabilities[place + 1] > 0;
       ++place) {
    uniform -= probabilities[place];
    if (uniform < 0) break;
  }
  return shortlist.ids.accessor<int64_t, 2>()[row][place];
}

// The rows that go through the network, with their keys and values.
class Rows {
 public:
  Rows(const Network& network, const Prompts& prompts)
      : network_(network),
        cache_(network.Prefill(prompts)),
        visible_(prompts.real),
        tokens_(visible_.size(1)) {}

  // Goes on with those of the present rows, for at most that many steps.
  void Keep(const std::vector<int64_t>& rows, int64_t steps) {
    const at::Tensor kept = at::tensor(rows).to(visible_.device());
    for (nn::KeyValues& layer : cache_) layer = layer.WithRoom(kept, steps);
    visible_ = at::constant_pad_nd(
        visible_.narrow(1, 0, tokens_).index_select(0, kept), {0, steps}, 1);
  }

  at::Tensor Step(std::span<Draft* const> drafts) {
    std::vector<int64_t> inputs;
    for (const Draft* draft : drafts)
      inputs.insert(inputs.end(), {draft->id, draft->position});
    const at::Tensor pairs =
        at::tensor(inputs).to(visible_.device()).view({-1, 2});
    return network_.Step(pairs.select(1, 0), pairs.select(1, 1),
                         visible_.narrow(1, 0, ++tokens_), cache_);
  }

 private:
  const Network& network_;
  nn::Decoder::Cache cache_;
  at::Tensor visible_;
  int64_t tokens_;
};

// Removes the finished ones, and returns where the others were.
std::vector<int64_t> DropFinished(std::vector<Draft*>& drafts) {
  std::vector<int64_t> places;
  for (int64_t i = 0; i < std::ssize(drafts); ++i) {
    if (!drafts[i]->done) places.push_back(i);
  }
  std::erase_if(drafts, [](const Draft* draft) { return draft->done; });
  return places;
}

}  // namespace

Shortlist ShortlistOf(const at::Tensor& logits,
                      const v1::TextSampling& sampling) {
  const bool greedy = sampling.temperature() == 0;
  int64_t count = logits.size(1);
  if (sampling.top_k() > 0) count = std::min<int64_t>(count, sampling.top_k());
  const auto [values, ids] = logits.topk(greedy ? 1 : count);
  const at::Tensor scores = values.to(at::kCPU, at::kDouble);
  at::Tensor shares = ((scores - scores.narrow(1, 0, 1)) /
                       (greedy ? 1 : sampling.temperature()))
                          .softmax(1);
  if (sampling.top_p() < 1)
    shares.masked_fill_(shares.cumsum(1) - shares >= sampling.top_p(), 0);
  return {ids.cpu(), shares / shares.sum(1, /*keepdim=*/true)};
}

std::vector<Ids> Generate(const Network& network, const Chat& chat,
                          const Prompts& prompts,
                          std::span<const uint64_t> seeds,
                          const Generation& generation) {
  const at::NoGradGuard no_gradients;
  const nn::AdapterScope no_dropout(nn::AdapterScope::Mode::kNoDropout);
  const at::Tensor lasts = prompts.last.cpu();
  const at::Tensor positions = prompts.real.sum(1).cpu();
  std::vector<Draft> drafts;
  std::vector<int64_t> groups;
  for (int64_t i = 0; i < std::ssize(seeds); ++i) {
    for (int member = 0; member < generation.count; ++member) {
      drafts.push_back(
          {RandomStream(
               DeriveSeed("answer", {seeds[i], static_cast<uint64_t>(member)})),
           lasts[i].item<int64_t>(), positions[i].item<int64_t>()});
      groups.push_back(i);
    }
  }
  std::vector<Draft*> running(drafts.size());
  std::ranges::transform(drafts, running.begin(),
                         [](Draft& draft) { return &draft; });

  int64_t steps = std::min<int64_t>(generation.sampling.max_new_tokens(),
                                    generation.max_length);
  Rows rows(network, prompts);
  rows.Keep(groups, steps);
  for (; steps > 0; --steps) {
    const int64_t finished = std::ranges::count_if(running, &Draft::done);
    if (finished == std::ssize(running)) break;
    // Dropping rows copies the cache, so it waits until that pays.
    if (4 * finished >= std::ssize(running))
      rows.Keep(DropFinished(running), steps);
    // The embedding may have rows for which there is no token.
    const Shortlist shortlist =
        ShortlistOf(rows.Step(running).narrow(1, 0, chat.tokenizer().size()),
                    generation.sampling);
    for (int64_t row = 0; row < std::ssize(running); ++row) {
      Draft& draft = *running[row];
      if (draft.done) continue;
      draft.id = DrawToken(shortlist, row, draft.random.Uniform());
      draft.answer.push_back(draft.id);
      ++draft.position;
      draft.done =
          chat.IsStop(draft.id) || draft.position + 1 >= generation.max_length;
    }
  }
  std::vector<Ids> answers(drafts.size());
  std::ranges::transform(drafts, answers.begin(), &Draft::answer);
  return answers;
}

}  // namespace vla::lm
