#include "worker/models/sources.h"

#include <algorithm>
#include <future>
#include <utility>

#include "common/base/proto_json.h"
#include "worker/text/tokenizer_fitting.h"
#include "worker/text/unicode.h"

namespace vla {
namespace {

constexpr int64_t kDefaultFittedVocabulary = 1024;
// Tokenizers are fitted to at most this many, over all data sets of a kind.
constexpr int64_t kRobotSamples = 8192;
constexpr int64_t kConversationSamples = 1024;

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

void CollectTexts(const Samples& samples, const std::string& before_task,
                  std::vector<std::string>& texts) {
  constexpr size_t kMaxBytes = 16 << 10;
  const auto add = [&](const std::string& words) {
    texts.push_back(text::RepairUtf8(words.substr(0, kMaxBytes)));
  };
  for (const std::string& task : samples.tasks) add(before_task + task);
  for (const Conversation& conversation : samples.conversations) {
    for (const Turn& turn : conversation) {
      for (const Turn::Part& part : turn.parts) {
        if (const auto* words = std::get_if<std::string>(&part)) add(*words);
      }
    }
  }
}

absl::StatusOr<Tokenizer> FitText(const TokenizerChoice& choice,
                                  const SampleSource& source) {
  std::vector<std::string> texts;
  for (const bool conversations : {false, true}) {
    VLA_RETURN_IF_ERROR(
        SkimEvenly(source, conversations, [&](const Samples& some) {
          CollectTexts(some, choice.before_task, texts);
        }));
  }
  VLA_ASSIGN_OR_RETURN(
      const Tokenizer fitted,
      FitTokenizer(texts, choice.phrases,
                   choice.fitted_vocab_size > 0 ? choice.fitted_vocab_size
                                                : kDefaultFittedVocabulary));
  return fitted.WithSpecialTokens(choice.special_tokens);
}

}  // namespace

fs::path FileIn(const fs::path& path, const char* name) {
  return IsFolder(path) ? path / name : path;
}

std::optional<fs::path> FolderWith(const v1::Pretrained& entry,
                                   const char* name) {
  const fs::path path = entry.path();
  fs::path folder = IsFolder(path) ? path : path.parent_path();
  if (entry.into().empty() && Exists(folder / name)) return folder;
  return std::nullopt;
}

std::optional<fs::path> SourceWith(const v1::Job& job, const char* name) {
  std::optional<fs::path> found;
  for (const v1::Pretrained& entry : job.pretrained()) {
    if (auto folder = FolderWith(entry, name)) found = std::move(folder);
  }
  return found;
}

absl::Status SkimEvenly(const SampleSource& source, bool conversations,
                        const std::function<void(Samples)>& visit) {
  const auto& datasets = source.profile().datasets();
  const int64_t sets = std::ranges::count(datasets, conversations,
                                          &v1::DatasetProfile::conversations);
  const size_t at_once = conversations ? 4 : 256;
  std::vector<int64_t> numbers;
  int64_t first = 0;
  for (const v1::DatasetProfile& dataset : datasets) {
    const int64_t size = dataset.training_samples();
    if (dataset.conversations() == conversations) {
      const int64_t count = std::min(
          size, (conversations ? kConversationSamples : kRobotSamples) / sets);
      for (int64_t i = 0; i < count; ++i)
        numbers.push_back(first + i * size / count);
    }
    first += size;
  }
  // A reader takes its thread for a loader's.
  return std::async(
             std::launch::async,
             [&]() -> absl::Status {
               const std::unique_ptr<SampleReader> reader = source.NewReader();
               for (std::span rest(numbers); !rest.empty();) {
                 const auto some = rest.first(std::min(at_once, rest.size()));
                 rest = rest.subspan(some.size());
                 VLA_ASSIGN_OR_RETURN(Samples samples, reader->Skim(some));
                 visit(std::move(samples));
               }
               return absl::OkStatus();
             })
      .get();
}

absl::StatusOr<Tokenizer> ReadTokenizer(const fs::path& file) {
  VLA_ASSIGN_OR_RETURN(const std::string json,
                       ReadFile(file, Tokenizer::kMaxFileBytes));
  return WithContext(Tokenizer::FromJson(json), file.string());
}

absl::StatusOr<Tokenizer> ChooseTokenizer(const v1::Job& job,
                                          const TokenizerChoice& choice,
                                          const SampleSource& samples) {
  const auto source = choice.tokenizer_path.empty()
                          ? SourceWith(job, kTokenizerFile)
                          : choice.tokenizer_path;
  if (choice.pretrained && choice.fitted_vocab_size > 0) {
    return absl::InvalidArgumentError(
        choice.section +
        ".fitted_vocab_size: pretrained embeddings need their own "
        "tokenizer; remove this key");
  }
  if (choice.pretrained && !source) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the pretrained model has no tokenizer.json; name the one that it was "
        "trained with in ",
        choice.section, ".tokenizer_path"));
  }
  if (!source) return FitText(choice, samples);
  const fs::path path = FileIn(*source, kTokenizerFile);
  VLA_ASSIGN_OR_RETURN(const Tokenizer tokenizer, ReadTokenizer(path));
  return WithContext(tokenizer.WithSpecialTokens(choice.special_tokens),
                     path.string());
}

absl::StatusOr<std::string_view> FindAsset(const Assets& assets,
                                           const char* name) {
  const auto found = assets.find(name);
  if (found != assets.end()) return found->second;
  return absl::DataLossError(absl::StrCat(name, " is missing"));
}

absl::StatusOr<Tokenizer> TokenizerFromAssets(const Assets& assets) {
  VLA_ASSIGN_OR_RETURN(const std::string_view text,
                       FindAsset(assets, kTokenizerFile));
  return WithContext(Tokenizer::FromJson(text), kTokenizerFile);
}

absl::Status ReadAsset(const Assets& assets, const char* name,
                       google::protobuf::Message& message) {
  VLA_ASSIGN_OR_RETURN(const std::string_view text, FindAsset(assets, name));
  return ParseJson(text, name, message);
}

absl::StatusOr<int> FitVocabulary(std::string_view key, int given,
                                  const Tokenizer& tokenizer) {
  if (given == 0) return static_cast<int>(tokenizer.size());
  if (tokenizer.size() <= given) return given;
  return absl::InvalidArgumentError(absl::StrCat(
      key, " is ", given, ", but the tokenizer has ", tokenizer.size(),
      " tokens; raise it, or check tokenizer_path"));
}

std::vector<int64_t> EncodeLeniently(const Tokenizer& tokenizer,
                                     std::string_view text) {
  // A repaired byte takes three.
  const std::string valid =
      text::RepairUtf8(text.substr(0, Tokenizer::kMaxTextBytes / 3));
  absl::StatusOr<std::vector<int64_t>> ids = tokenizer.Encode(valid);
  TORCH_CHECK(ids.ok(), ids.status().message());
  return *std::move(ids);
}

PaddedIds PadIds(std::span<const std::vector<int64_t>> rows) {
  std::vector<int64_t> ids;
  std::vector<int64_t> lengths;
  for (const std::vector<int64_t>& row : rows) {
    ids.insert(ids.end(), row.begin(), row.end());
    lengths.push_back(std::ssize(row));
  }
  const at::Tensor real =
      at::arange(std::ranges::max(lengths)) < at::tensor(lengths).unsqueeze(1);
  return {
      at::zeros(real.sizes(), at::kLong).masked_scatter_(real, at::tensor(ids)),
      real};
}

}  // namespace vla
