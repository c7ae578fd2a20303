// Where a new run finds its small files: beside its pretrained weights, at a
// path of the job's, or by fitting them to its data.
#ifndef VLA_WORKER_MODELS_SOURCES_H_
#define VLA_WORKER_MODELS_SOURCES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "worker/models/model.h"
#include "worker/text/tokenizer.h"

namespace vla {

inline constexpr char kConfigFile[] = "config.json";
inline constexpr char kTokenizerFile[] = "tokenizer.json";
inline constexpr int64_t kMaxConfigBytes = 1 << 20;

// `path` itself, unless it is a folder.
fs::path FileIn(const fs::path& path, const char* name);

// The folder of the last pretrained model that has the file, if any has.
std::optional<fs::path> SourceWith(const v1::Job& job, const char* name);
// The same for one entry.
std::optional<fs::path> FolderWith(const v1::Pretrained& entry,
                                   const char* name);

// Calls `visit` with samples that are spread evenly over the data sets of one
// kind, a few at a time: at most 8192 of robots, or 1024 conversations.
absl::Status SkimEvenly(const SampleSource& source, bool conversations,
                        const std::function<void(Samples)>& visit);

absl::StatusOr<Tokenizer> ReadTokenizer(const fs::path& file);

struct TokenizerChoice {
  // The family's section, such as "model.wall_x", and two of its keys, which
  // are empty and 0 unless given.
  std::string section;
  std::string tokenizer_path;
  int64_t fitted_vocab_size;
  // The embeddings come from a file.
  bool pretrained;
  // For fitting: the fixed parts of a prompt, and what touches the start of an
  // instruction.
  std::vector<std::string> phrases;
  std::string before_task;
  // Added if the tokenizer lacks them.
  std::vector<std::string> special_tokens;
};
// The job's own, or else the source's, or else one fitted to the samples.
absl::StatusOr<Tokenizer> ChooseTokenizer(const v1::Job& job,
                                          const TokenizerChoice& choice,
                                          const SampleSource& samples);

// What a checkpoint has kept of them. DataLoss if it is missing.
absl::StatusOr<std::string_view> FindAsset(const Assets& assets,
                                           const char* name);
absl::StatusOr<Tokenizer> TokenizerFromAssets(const Assets& assets);
// Of one that ToJson() wrote.
absl::Status ReadAsset(const Assets& assets, const char* name,
                       google::protobuf::Message& message);

// The rows of an embedding table: `given`, unless that is 0, or else as many as
// there are tokens. Refuses too few. `key` is the job's.
absl::StatusOr<int> FitVocabulary(std::string_view key, int given,
                                  const Tokenizer& tokenizer);

// Takes any bytes, and reads a third of Tokenizer::kMaxTextBytes. What
// looks like a special token stays text.
std::vector<int64_t> EncodeLeniently(const Tokenizer& tokenizer,
                                     std::string_view text);

struct PaddedIds {
  // [n, longest], with zeros on the right, and true for the others.
  at::Tensor ids;
  at::Tensor real;
};
// REQUIRES: there is a row.
PaddedIds PadIds(std::span<const std::vector<int64_t>> rows);

}  // namespace vla

#endif  // VLA_WORKER_MODELS_SOURCES_H_
