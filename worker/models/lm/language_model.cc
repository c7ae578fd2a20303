#include "worker/models/lm/language_model.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "worker/kernels/operations.h"
#include "worker/models/lm/generation.h"
#include "worker/models/lm/token_weights.h"
#include "worker/models/sources.h"

namespace vla::lm {
namespace {

Prompts PromptsIn(const Batch& batch) {
  return {batch.at("prompt_head"), batch.at("prompt_real"),
          batch.at("prompt_last")};
}

Ids AsIds(const at::Tensor& row) {
  const at::Tensor own = (row.is_cpu() ? row : row.cpu()).contiguous();
  const auto* first = own.const_data_ptr<int64_t>();
  return {first, first + own.numel()};
}

// [n], from a value for each token that is learnt.
at::Tensor SumBySample(const Batch& batch, const at::Tensor& values) {
  return values.new_zeros({batch.at("host.lengths").size(0)})
      .index_add(0, batch.at("owners"), values * batch.at("weights"));
}

Grader ExactMatch(std::string truth) {
  return [truth = std::move(truth)](std::span<const std::string> answers) {
    std::vector<Grade> grades;
    for (const std::string& answer : answers) {
      const bool same = absl::StripAsciiWhitespace(answer) ==
                        absl::StripAsciiWhitespace(truth);
      grades.push_back({same ? 1.0 : 0.0});
    }
    return grades;
  };
}

}  // namespace

LanguageModel::LanguageModel(Settings settings, Chat chat, Reference reference,
                             const v1::DataProfile& data)
    : TextModel(data),
      settings_(std::move(settings)),
      chat_(std::move(chat)),
      max_length_(std::min(settings_.max_length(),
                           settings_.decoder().max_position_embeddings())),
      objective_(Objective::Create(settings_)),
      frozen_copy_(objective_ && reference == Reference::kFrozenCopy
                       ? Add<Network>("reference", settings_.decoder())
                       : nullptr),
      network_(Add<Network>("", settings_.decoder())) {}

int64_t LanguageModel::MaxPromptLength(const v1::TextSampling& sampling) const {
  return max_length_ -
         std::min<int64_t>(sampling.max_new_tokens(), max_length_ / 2);
}

bool LanguageModel::Fits(const Conversation& conversation) const {
  const int64_t longest = MaxPromptLength(Explores() ? objective_->sampling()
                                                     : settings_.sampling());
  if (conversation.empty() ||
      conversation.back().role != Turn::Role::kAssistant)
    return std::ssize(chat_.Prompt(conversation)) <= longest;
  const Chat::Transcript transcript = chat_.Spell(conversation);
  return std::ssize(transcript.ids) <= max_length_ &&
         transcript.answers.back().first <= longest;
}

absl::StatusOr<std::vector<std::string>> LanguageModel::Answer(
    std::span<const Conversation> prompts, std::span<const uint64_t> seeds,
    int count, const v1::TextSampling& changes) const {
  Generation generation = {settings_.sampling(), count, max_length_};
  generation.sampling.MergeFrom(changes);
  const int64_t longest = MaxPromptLength(generation.sampling);
  std::vector<Ids> rows;
  for (const Conversation& prompt : prompts) {
    VLA_RETURN_IF_ERROR(CheckIsText(prompt));
    if (std::ssize(rows.emplace_back(chat_.Prompt(prompt))) <= longest)
      continue;
    return absl::InvalidArgumentError(
        absl::StrCat("the prompt has ", rows.back().size(),
                     " tokens, and the model's length of ", max_length_,
                     " leaves it ", longest,
                     "; shorten it, lower max_new_tokens, or train with a "
                     "higher model.lm.max_length"));
  }
  std::vector<std::string> texts;
  if (rows.empty()) return texts;
  for (const Ids& answer :
       Generate(*network_, chat_, Prompts::From(rows).To(network_->device()),
                seeds, generation))
    texts.push_back(chat_.Text(answer));
  return texts;
}

Batch LanguageModel::Arrange(Samples samples,
                             std::span<const uint64_t> seeds) const {
  return Explores() ? ArrangePrompts(samples.conversations, seeds)
                    : Pack(samples.conversations);
}

Batch LanguageModel::Pack(std::span<const Conversation> conversations) const {
  Ids ids;
  Ids lengths;
  std::vector<float> truncated;
  // For each token that is learnt: the place before it, its sample, its weight.
  Ids wanted;
  Ids owners;
  std::vector<float> weights;
  for (const Conversation& conversation : conversations) {
    const Chat::Transcript transcript = chat_.Spell(conversation);
    const int64_t length = std::min(std::ssize(transcript.ids), max_length_);
    for (const auto& [begin, end] : transcript.answers) {
      const std::vector<float> own = WeighTokens(
          settings_,
          chat_.Pieces(std::span(transcript.ids).subspan(begin, end - begin)));
      for (int64_t place = begin; place < std::min(end, length); ++place) {
        if (own[place - begin] == 0) continue;
        wanted.push_back(std::ssize(ids) + place - 1);
        owners.push_back(std::ssize(lengths));
        weights.push_back(own[place - begin]);
      }
    }
    ids.insert(ids.end(), transcript.ids.begin(),
               transcript.ids.begin() + length);
    lengths.push_back(length);
    truncated.push_back(length < std::ssize(transcript.ids) ? 1 : 0);
  }
  return {{"ids", at::tensor(ids)},
          {"host.lengths", at::tensor(lengths)},
          {"truncated", at::tensor(truncated)},
          {"wanted", at::tensor(wanted)},
          {"owners", at::tensor(owners)},
          {"weights", at::tensor(weights)}};
}

Batch LanguageModel::ArrangePrompts(std::span<const Conversation> conversations,
                                    std::span<const uint64_t> seeds) const {
  const int64_t longest =
      std::max<int64_t>(MaxPromptLength(objective_->sampling()), 2);
  std::vector<Ids> rows;
  std::vector<Ids> truths;
  std::vector<float> truncated;
  for (const Conversation& conversation : conversations) {
    const std::span<const Turn> turns = BeforeLastAnswer(conversation);
    const Ids prompt = chat_.Prompt(turns);
    rows.emplace_back(prompt.end() - std::min(longest, std::ssize(prompt)),
                      prompt.end());
    truncated.push_back(std::ssize(prompt) > longest ? 1 : 0);
    const Chat::Transcript last =
        chat_.Spell(std::span(conversation).subspan(turns.size(), 1));
    truths.emplace_back(last.ids.begin() + last.answers[0].first,
                        last.ids.end());
  }
  const Prompts prompts = Prompts::From(rows);
  const PaddedIds truth = PadIds(truths);
  return {{"prompt_head", prompts.head},
          {"prompt_real", prompts.real},
          {"prompt_last", prompts.last},
          // A stop spells nothing.
          {"truths", truth.ids.masked_fill(~truth.real, chat_.stops()[0])},
          {"seeds", at::tensor(Ids(seeds.begin(), seeds.end()))},
          {"truncated", at::tensor(truncated)}};
}

absl::StatusOr<TensorMap> LanguageModel::Explore(
    const Batch& batch, std::span<const Grader> graders) const {
  const Ids seeds = AsIds(batch.at("seeds"));
  return Assess(
      batch,
      Generate(*network_, chat_, PromptsIn(batch),
               std::vector<uint64_t>(seeds.begin(), seeds.end()),
               {objective_->sampling(), objective_->group_size(), max_length_}),
      graders);
}

absl::StatusOr<TensorMap> LanguageModel::Assess(
    const Batch& batch, std::span<const Ids> answers,
    std::span<const Grader> graders) const {
  const int64_t group = objective_->group_size();
  std::vector<float> rewards;
  std::vector<at::Tensor> advantages;
  std::vector<at::Tensor> weights;
  for (int64_t i = 0; i < std::ssize(answers) / group; ++i) {
    std::vector<std::string> texts;
    for (const Ids& answer : answers.subspan(i * group, group)) {
      texts.push_back(chat_.Text(answer));
      weights.push_back(
          at::tensor(WeighTokens(settings_, chat_.Pieces(answer))));
    }
    const Grader grader =
        i < std::ssize(graders) && graders[i]
            ? graders[i]
            : ExactMatch(chat_.Text(AsIds(batch.at("truths")[i])));
    VLA_ASSIGN_OR_RETURN(const std::vector<Grade> grades, grader(texts));
    for (const Grade& grade : grades)
      rewards.push_back(static_cast<float>(grade.reward));
    advantages.push_back(at::tensor(objective_->Advantages(grades)));
  }
  const PaddedIds padded = PadIds(answers);
  const at::Tensor all_weights =
      at::pad_sequence(weights, /*batch_first=*/true);
  const at::Tensor wanted = all_weights.flatten().nonzero().squeeze(1);
  TensorMap found = {
      {"answers", padded.ids},
      {"answer_lengths", padded.real.sum(1).view({-1, group}).to(at::kFloat)},
      {"weights", all_weights},
      {"wanted", wanted},
      {"rewards", at::tensor(rewards).view({-1, group})},
      {"advantages", at::stack(advantages)}};
  if (frozen_copy_ != nullptr) return found;
  // Now, because a pass of training may go through the blocks only once.
  const at::NoGradGuard no_gradients;
  const nn::AdapterScope off(nn::AdapterScope::Mode::kOff);
  const at::Device device = network_->device();
  found["reference"] =
      network_
          ->AnswerLogProbabilities(PromptsIn(batch), padded.ids.to(device),
                                   wanted.to(device))
          .cpu();
  return found;
}

std::vector<LossTerm> LanguageModel::LossTerms() const {
  if (!Explores())
    return {{"text_loss"}, {"token_accuracy", 0}, {"truncated_rate", 0}};
  std::vector<LossTerm> terms = objective_->Terms();
  for (const char* name :
       {"reward", "reward_std", "completion_length", "truncated_rate"})
    terms.push_back({name, 0});
  return terms;
}

std::vector<at::Tensor> LanguageModel::LossCounts(const Batch& batch) const {
  std::vector<at::Tensor> counts(LossTerms().size(),
                                 at::ones_like(batch.at("truncated")));
  if (!Explores())
    counts[0] = counts[1] =
        SumBySample(batch, at::ones_like(batch.at("weights")));
  return counts;
}

std::vector<at::Tensor> LanguageModel::LossSums(const Batch& batch) const {
  std::vector<at::Tensor> sums =
      Explores() ? GroupSums(batch) : SupervisedSums(batch);
  sums.push_back(batch.at("truncated"));
  return sums;
}

std::vector<at::Tensor> LanguageModel::SupervisedSums(
    const Batch& batch) const {
  const at::Tensor& wanted = batch.at("wanted");
  const at::Tensor targets = batch.at("ids").index_select(0, wanted + 1);
  const at::Tensor logits = network_->PackedLogits(
      batch.at("ids"), AsIds(batch.at("host.lengths")), wanted);
  return {SumBySample(batch, -kernels::LogProbabilities(logits, targets)),
          SumBySample(batch, (logits.argmax(1) == targets).to(at::kFloat))};
}

std::vector<at::Tensor> LanguageModel::GroupSums(const Batch& batch) const {
  const auto under = [&](const Network& network) {
    return network.AnswerLogProbabilities(PromptsIn(batch), batch.at("answers"),
                                          batch.at("wanted"));
  };
  const auto by_group = [&](const at::Tensor& rows) {
    return rows.unflatten(0, {-1, objective_->group_size()});
  };
  const at::Tensor reference = [&] {
    const at::NoGradGuard no_gradients;
    return frozen_copy_ ? under(*frozen_copy_) : batch.at("reference");
  }();
  std::vector<at::Tensor> sums = objective_->Losses(
      {by_group(under(*network_)), by_group(reference),
       by_group(batch.at("weights")), batch.at("advantages")});
  const at::Tensor& rewards = batch.at("rewards");
  sums.insert(sums.end(), {rewards.mean(1), rewards.std(1),
                           batch.at("answer_lengths").mean(1)});
  return sums;
}

}  // namespace vla::lm
