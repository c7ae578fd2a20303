// Finding the asset that is most like an object.
#ifndef VLA_WORKER_ROOMS_RETRIEVAL_H_
#define VLA_WORKER_ROOMS_RETRIEVAL_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/rooms/bounded_cache.h"
#include "worker/rooms/catalogue.h"

namespace vla::rooms {

class TextEmbedder {
 public:
  virtual ~TextEmbedder() = default;

  // One vector of unit length for each text, which is valid UTF-8. Thread-safe.
  virtual absl::StatusOr<std::vector<std::vector<float>>> Embed(
      std::span<const std::string> texts) const = 0;
};

// Thread-safe. Embeds each query alone, so that no result depends on another.
class Retriever {
 public:
  // Both must outlive it. Embeds the descriptions that the catalogue has no
  // embedding of, which for a large one takes long.
  static absl::StatusOr<std::unique_ptr<Retriever>> Create(
      const Catalogue& catalogue, const TextEmbedder& embedder);

  // Whether there is an asset under 150 cubic metres. The next two need one.
  bool has_assets() const { return !groups_.empty(); }

  // The asset with the best score, half for the text and half for the size.
  absl::StatusOr<const Asset*> Find(const Object& object) const;
  // Gives a jid to each object that has none: that of an earlier one with the
  // same description and a size within 0.5, or else Find()'s.
  absl::Status AssignAssets(Scene& scene) const;

  // The cosine of their embeddings.
  absl::StatusOr<double> Similarity(const std::string& a,
                                    const std::string& b) const;

 private:
  // The assets that share a description.
  struct Group {
    std::span<const float> embedding = {};
    std::vector<float> computed = {};
    std::vector<const Asset*> assets = {};
  };

  explicit Retriever(const TextEmbedder& embedder) : embedder_(embedder) {}

  absl::Status EmbedMissing();
  absl::StatusOr<std::shared_ptr<const std::vector<float>>> EmbedQuery(
      const std::string& text) const;

  const TextEmbedder& embedder_;
  std::vector<Group> groups_;
  mutable BoundedCache<std::vector<float>> queries_{int64_t{64} << 20};
};

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_RETRIEVAL_H_
