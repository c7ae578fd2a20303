#include "worker/models/lm/assets.h"

#include <algorithm>
#include <optional>
#include <string>

#include "common/base/json.h"
#include "common/base/proto_json.h"
#include "worker/models/adapters.h"
#include "worker/models/lm/token_weights.h"
#include "worker/models/sources.h"

namespace vla::lm {
namespace {

constexpr char kChatFile[] = "chat.json";
constexpr char kTemplateFile[] = "chat_template.jinja";
constexpr char kTokenizerConfigFile[] = "tokenizer_config.json";
constexpr int kQwenVocabulary = 151936;

// The layout and the system text that a model's folder asks for, if any.
absl::StatusOr<Settings> ReadChatSettings(const fs::path& folder) {
  Settings found;
  if (Exists(folder / kChatFile)) {
    VLA_RETURN_IF_ERROR(ReadJsonFile(folder / kChatFile, found));
  } else if (Exists(folder / kTemplateFile)) {
    VLA_ASSIGN_OR_RETURN(const std::string text,
                         ReadFile(folder / kTemplateFile, kMaxConfigBytes));
    found.set_system_prompt(DefaultSystemText(text));
  } else if (Exists(folder / kTokenizerConfigFile)) {
    VLA_ASSIGN_OR_RETURN(const hf::Json config,
                         hf::ReadConfigFile(folder / kTokenizerConfigFile));
    if (const hf::Json& text = hf::Member(config, "chat_template");
        text.is_string())
      found.set_system_prompt(DefaultSystemText(text.get<std::string>()));
  }
  return found;
}

absl::StatusOr<Settings> ChooseChatSettings(const v1::Job& job,
                                            const Tokenizer& tokenizer) {
  const Settings& own = job.model().lm();
  Settings chosen;
  if (const auto source = SourceWith(job, kTokenizerFile)) {
    VLA_ASSIGN_OR_RETURN(chosen, ReadChatSettings(*source));
  }
  if (own.has_system_prompt()) chosen.set_system_prompt(own.system_prompt());
  if (own.has_chat_layout()) chosen.set_chat_layout(own.chat_layout());
  if (chosen.has_chat_layout()) return chosen;
  const std::optional<Settings::ChatLayout> layout = LayoutOf(tokenizer);
  if (!layout && !job.pretrained().empty()) {
    return absl::FailedPreconditionError(
        "the tokenizer has the tokens of neither ChatML nor Llama 3. Start "
        "from a model that has, or set model.lm.chat_layout to add them.");
  }
  chosen.set_chat_layout(layout.value_or(Settings::CHATML));
  return chosen;
}

// peft changes only one of two tied modules, so then they must be two matrices.
bool ChangesATiedModule(const v1::LoraSettings& lora) {
  using Kind = nn::Matrix::Kind;
  return IsTarget(lora, kEmbeddingModule, Kind::kEmbedding) ||
         IsTarget(lora, kHeadModule, Kind::kLinear) ||
         IsSaved(lora, absl::StrCat(kEmbeddingModule, ".weight")) ||
         IsSaved(lora, absl::StrCat(kHeadModule, ".weight"));
}

absl::StatusOr<Sizes> ChooseSizes(const v1::Job& job,
                                  const Tokenizer& tokenizer) {
  const Sizes& own = job.model().lm().decoder();
  Sizes source;
  if (const auto folder = SourceWith(job, kConfigFile)) {
    const fs::path path = *folder / kConfigFile;
    VLA_ASSIGN_OR_RETURN(const hf::Json config, hf::ReadConfigFile(path));
    VLA_ASSIGN_OR_RETURN(source, WithContext(ReadSizes(config), path.string()));
  } else if (!job.pretrained().empty()) {
    source.set_vocab_size(kQwenVocabulary);
  }
  VLA_ASSIGN_OR_RETURN(
      Sizes sizes, WithContext(CompleteSizes(own, source), "model.lm.decoder"));
  VLA_ASSIGN_OR_RETURN(const int rows,
                       FitVocabulary("model.lm.decoder.vocab_size",
                                     sizes.vocab_size(), tokenizer));
  sizes.set_vocab_size(rows);
  if (!job.train().has_lora() || !ChangesATiedModule(job.train().lora()))
    return sizes;
  if (own.tie_word_embeddings()) {
    return absl::InvalidArgumentError(
        "model.lm.decoder.tie_word_embeddings: train.lora changes the "
        "embedding or the head, which unties them; remove this key, or set "
        "train.lora.targets to [all-linear]");
  }
  sizes.set_tie_word_embeddings(false);
  return sizes;
}

// Finds the usual mistakes before the first step.
absl::Status CheckConversations(const Settings& settings,
                                const SampleSource& source, const Chat& chat,
                                int64_t max_length) {
  absl::Status status;
  bool seen = false;
  bool learnable = false;
  bool weighted = !settings.has_token_weights();
  VLA_RETURN_IF_ERROR(
      SkimEvenly(source, /*conversations=*/true, [&](const Samples& some) {
        for (const Conversation& conversation : some.conversations) {
          seen = true;
          status.Update(CheckIsText(conversation));
          if (!status.ok() || (learnable && weighted)) continue;
          const Chat::Transcript transcript = chat.Spell(conversation);
          learnable |= transcript.answers[0].first < max_length;
          const auto [begin, end] = transcript.answers.back();
          weighted |= HasWeightedNumbers(
              settings,
              chat.Text(std::span(transcript.ids).subspan(begin, end - begin)));
        }
      }));
  if (!status.ok() || !seen) return WithContext(status, "data.datasets");
  if (!weighted) {
    return absl::InvalidArgumentError(
        "model.lm.token_weights: no answer is JSON with a number under one of "
        "its keys; correct `keys`, or remove the section");
  }
  if (learnable) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "no answer begins within ", max_length,
      " tokens, so there is nothing to learn; raise model.lm.max_length, up to "
      "the model's max_position_embeddings"));
}

absl::StatusOr<Assets> TokenizerFiles(const Chat& chat) {
  VLA_ASSIGN_OR_RETURN(const std::string end,
                       chat.tokenizer().TokenBytes(chat.stops().front()));
  VLA_ASSIGN_OR_RETURN(const std::string pad,
                       chat.tokenizer().TokenBytes(chat.stops().back()));
  return chat.tokenizer().Files({{"eos_token", end},
                                 {"pad_token", pad},
                                 {"chat_template", chat.Template()}});
}

}  // namespace

absl::StatusOr<Assets> GatherAssets(const v1::Job& job,
                                    const SampleSource& source) {
  const Settings& own = job.model().lm();
  if ((own.has_grpo() || own.has_dpo()) &&
      SourceWith(job, "adapter_config.json")) {
    return absl::InvalidArgumentError(
        "pretrained: the reference of GRPO and DPO would lack that PEFT "
        "adapter; start from its job, or from an export with the adapter "
        "merged");
  }
  VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer,
                       ChooseTokenizer(job,
                                       {"model.lm",
                                        own.tokenizer_path(),
                                        own.fitted_vocab_size(),
                                        !job.pretrained().empty(),
                                        {},
                                        "",
                                        {}},
                                       source));
  VLA_ASSIGN_OR_RETURN(const Settings chosen,
                       ChooseChatSettings(job, tokenizer));
  VLA_ASSIGN_OR_RETURN(
      const Chat chat,
      Chat::Create(tokenizer, chosen.chat_layout(), chosen.system_prompt()));
  VLA_ASSIGN_OR_RETURN(const Sizes sizes, ChooseSizes(job, chat.tokenizer()));
  VLA_RETURN_IF_ERROR(CheckConversations(
      own, source, chat,
      std::min(own.max_length(), sizes.max_position_embeddings())));
  hf::Json config = ConfigJson(sizes);
  config["eos_token_id"] = chat.stops()[0];
  VLA_ASSIGN_OR_RETURN(const std::string chat_json, ToJson(chosen));
  VLA_ASSIGN_OR_RETURN(const Assets files, TokenizerFiles(chat));
  return Assets{{kConfigFile, hf::Dump(config)},
                {kTokenizerFile, files.at(kTokenizerFile)},
                {kTokenizerConfigFile, files.at(kTokenizerConfigFile)},
                {kChatFile, chat_json}};
}

absl::StatusOr<Settings> SettingsFromAssets(const v1::Job& job,
                                            const Assets& assets) {
  VLA_ASSIGN_OR_RETURN(const std::string_view text,
                       FindAsset(assets, kConfigFile));
  VLA_ASSIGN_OR_RETURN(const hf::Json config,
                       WithContext(ParseJsonObject(text), kConfigFile));
  Settings settings = job.model().lm();
  VLA_ASSIGN_OR_RETURN(*settings.mutable_decoder(),
                       WithContext(ReadSizes(config), kConfigFile));
  return settings;
}

absl::StatusOr<Chat> ChatFromAssets(const Assets& assets) {
  Settings kept;
  VLA_RETURN_IF_ERROR(ReadAsset(assets, kChatFile, kept));
  VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer, TokenizerFromAssets(assets));
  return Chat::Create(tokenizer, kept.chat_layout(), kept.system_prompt());
}

absl::Status WriteTransformersFiles(const Settings& settings, const Chat& chat,
                                    const fs::path& folder) {
  const Ids& stops = chat.stops();
  VLA_ASSIGN_OR_RETURN(Assets files, TokenizerFiles(chat));

  const v1::TextSampling& sampling = settings.sampling();
  hf::Json generation = {{"eos_token_id", stops},
                         {"pad_token_id", stops.back()},
                         {"max_new_tokens", sampling.max_new_tokens()},
                         {"do_sample", sampling.temperature() > 0}};
  if (sampling.temperature() > 0) {
    generation["temperature"] = sampling.temperature();
    generation["top_k"] = sampling.top_k();
    generation["top_p"] = sampling.top_p();
  }
  files["generation_config.json"] = hf::Dump(generation);
  for (const auto& [name, content] : files)
    VLA_RETURN_IF_ERROR(WriteFileAtomically(folder / name, content));
  return absl::OkStatus();
}

}  // namespace vla::lm
