#include "worker/models/lm/network.h"

#include <utility>

#include "worker/kernels/operations.h"
#include "worker/models/sources.h"

namespace vla::lm {

Prompts Prompts::From(std::span<const std::vector<int64_t>> rows) {
  std::vector<std::vector<int64_t>> heads;
  std::vector<int64_t> lasts;
  for (const std::vector<int64_t>& row : rows) {
    heads.emplace_back(row.begin(), row.end() - 1);
    lasts.push_back(row.back());
  }
  const PaddedIds padded = PadIds(heads);
  return {padded.ids, padded.real, at::tensor(lasts)};
}

Network::Network(const Sizes& sizes)
    : decoder_(Add<nn::Decoder>("model", ShapeOf(sizes))) {
  if (sizes.tie_word_embeddings()) return;
  head_ = Add<nn::Linear>(kHeadModule, sizes.hidden_size(), sizes.vocab_size(),
                          nn::Normal(sizes.initializer_range()), nn::kNoBias);
}

at::Device Network::device() const {
  return decoder_->embedding().Weights()[0].tensor.device();
}

at::Tensor Network::Logits(const at::Tensor& outputs) const {
  return (head_ ? head_->Forward(outputs)
                : kernels::Linear(outputs, decoder_->embedding().Values()))
      .to(at::kFloat);
}

at::Tensor Network::PackedLogits(const at::Tensor& ids,
                                 std::vector<int64_t> lengths,
                                 const at::Tensor& wanted) const {
  std::vector<at::Tensor> positions(lengths.size());
  for (size_t i = 0; i < lengths.size(); ++i)
    positions[i] = at::arange(lengths[i], ids.options());
  nn::Decoder::Cache cache;
  return Logits(decoder_->Forward(
      nn::DecoderPass{.inputs = decoder_->embedding().Rows(ids.unsqueeze(0)),
                      .positions = at::cat(positions).view({1, -1, 1}),
                      .wanted = wanted,
                      .packed = std::move(lengths)},
      cache));
}

nn::DecoderPass Network::HeadPass(const Prompts& prompts) const {
  const at::Tensor& ids = prompts.head;
  return {.inputs = decoder_->embedding().Rows(ids),
          .positions = at::arange(ids.size(1), ids.options()).view({1, -1, 1}),
          .wanted = ids.new_empty({0})};
}

at::Tensor Network::AnswerLogProbabilities(const Prompts& prompts,
                                           const at::Tensor& answers,
                                           const at::Tensor& wanted) const {
  const int64_t rows = answers.size(0);
  const int64_t length = answers.size(1);
  const at::Tensor groups = at::arange(rows, answers.options())
                                .floor_divide(rows / prompts.last.size(0));
  const at::Tensor real = prompts.real.index_select(0, groups).unsqueeze(1);
  const at::Tensor ids =
      at::cat({prompts.last.index_select(0, groups).unsqueeze(1),
               answers.narrow(1, 0, length - 1)},
              1);
  const nn::DecoderPass pass = {
      .inputs = decoder_->embedding().Rows(ids),
      .positions =
          (real.sum(2) + at::arange(length, ids.options())).unsqueeze(2),
      .visible = at::cat(
          {real.expand({-1, length, -1}),
           nn::CausalMask(length, length, ids.device()).expand({rows, -1, -1})},
          2),
      .wanted = wanted,
      .continued = groups};
  nn::Decoder::Cache cache;
  const at::Tensor found = kernels::LogProbabilities(
      Logits(decoder_->Forward(std::vector{HeadPass(prompts), pass}, cache)[1]),
      answers.flatten().index_select(0, wanted));
  return found.new_zeros({rows * length})
      .index_copy(0, wanted, found)
      .view({rows, length});
}

nn::Decoder::Cache Network::Prefill(const Prompts& prompts) const {
  nn::Decoder::Cache cache;
  decoder_->Forward(HeadPass(prompts), cache);
  return cache;
}

at::Tensor Network::Step(const at::Tensor& ids, const at::Tensor& positions,
                         const at::Tensor& visible,
                         nn::Decoder::Cache& cache) const {
  const nn::DecoderPass pass = {
      .inputs = decoder_->embedding().Rows(ids.unsqueeze(1)),
      .positions = positions.view({-1, 1, 1}),
      .visible = visible.unsqueeze(1)};
  return Logits(decoder_->Forward(pass, cache).squeeze(1));
}

}  // namespace vla::lm
