#include "worker/rooms/retrieval.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "worker/rooms/boxes.h"

namespace vla::rooms {
namespace {

constexpr double kMaxAssetVolume = 150;
constexpr double kSizeDeviation = 0.05;
constexpr double kReuseDistance = 0.5;

double SquaredDistance(const Vec3& a, const Vec3& b) {
  double sum = 0;
  for (int i = 0; i < 3; ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

absl::StatusOr<double> Cosine(std::span<const float> a,
                              std::span<const float> b) {
  if (a.size() != b.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the text encoder gives ", a.size(),
                     " numbers, and the catalogue's embeddings have ", b.size(),
                     "; use the encoder that made them, or remove ",
                     kCatalogueStem, "_embeds.pickle"));
  }
  // Several sums, so that the compiler may use vectors.
  constexpr size_t kLanes = 8;
  std::array<float, kLanes> sums = {};
  size_t i = 0;
  for (; i + kLanes <= a.size(); i += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane)
      sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < a.size(); ++i) sums[0] += a[i] * b[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

absl::StatusOr<std::vector<std::vector<float>>> EmbedChecked(
    const TextEmbedder& embedder, std::span<const std::string> texts) {
  VLA_ASSIGN_OR_RETURN(auto rows, embedder.Embed(texts));
  const auto is_sound = [](const std::vector<float>& row) {
    return !row.empty() && std::ranges::all_of(row, [](float number) {
      return std::abs(number) <= 1.01F;
    });
  };
  if (rows.size() == texts.size() && std::ranges::all_of(rows, is_sound))
    return rows;
  return absl::InternalError(
      "the text encoder did not give a unit vector for each text; check its "
      "weights");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Retriever>> Retriever::Create(
    const Catalogue& catalogue, const TextEmbedder& embedder) {
  std::unique_ptr<Retriever> retriever(new Retriever(embedder));
  std::vector<Group>& groups = retriever->groups_;
  absl::flat_hash_map<std::string_view, size_t> places;
  for (const Asset& asset : catalogue.assets) {
    if (Volume(asset.size) >= kMaxAssetVolume) continue;
    const auto [place, is_new] = places.emplace(asset.desc, groups.size());
    if (is_new) groups.emplace_back();
    Group& group = groups[place->second];
    group.assets.push_back(&asset);
    const auto stored = catalogue.embeddings.find(asset.desc);
    if (stored != catalogue.embeddings.end()) group.embedding = stored->second;
  }
  VLA_RETURN_IF_ERROR(retriever->EmbedMissing());
  // An encoder of another width fails now, and not at the first evaluation.
  if (retriever->has_assets())
    VLA_RETURN_IF_ERROR(retriever->Find({.desc = "chair"}).status());
  return retriever;
}

absl::Status Retriever::EmbedMissing() {
  constexpr size_t kBatch = 32;
  std::vector<Group*> missing;
  std::vector<std::string> texts;
  for (Group& group : groups_) {
    if (!group.embedding.empty()) continue;
    missing.push_back(&group);
    texts.push_back(group.assets[0]->desc);
  }
  for (size_t first = 0; first < texts.size(); first += kBatch) {
    const size_t count = std::min(kBatch, texts.size() - first);
    VLA_ASSIGN_OR_RETURN(
        auto rows,
        EmbedChecked(embedder_, std::span(texts).subspan(first, count)));
    for (size_t i = 0; i < count; ++i) {
      Group& group = *missing[first + i];
      group.computed = std::move(rows[i]);
      group.embedding = group.computed;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const std::vector<float>>> Retriever::EmbedQuery(
    const std::string& text) const {
  if (auto known = queries_.Find(text)) return known;
  VLA_ASSIGN_OR_RETURN(auto rows, EmbedChecked(embedder_, {&text, 1}));
  const int64_t bytes = std::ssize(rows[0]) * int64_t{sizeof(float)};
  return queries_.Add(text, std::move(rows[0]), bytes);
}

absl::StatusOr<const Asset*> Retriever::Find(const Object& object) const {
  VLA_ASSIGN_OR_RETURN(const auto query, EmbedQuery(object.desc));
  const Asset* best = nullptr;
  double best_score = std::numeric_limits<double>::lowest();
  for (const Group& group : groups_) {
    VLA_ASSIGN_OR_RETURN(const double cosine, Cosine(*query, group.embedding));
    for (const Asset* asset : group.assets) {
      const double fit = std::exp(-SquaredDistance(object.size, asset->size) /
                                  (2 * kSizeDeviation * kSizeDeviation));
      if (const double score = (cosine + fit) / 2; score > best_score) {
        best_score = score;
        best = asset;
      }
    }
  }
  if (best == nullptr) return absl::NotFoundError("the catalogue has no asset");
  return best;
}

absl::Status Retriever::AssignAssets(Scene& scene) const {
  // Those that reused no asset. Comparing with the rest would let sizes drift.
  std::vector<const Object*> firsts;
  for (Object& object : scene.objects) {
    const auto like = std::ranges::find_if(firsts, [&](const Object* first) {
      return first->desc == object.desc &&
             SquaredDistance(first->size, object.size) <=
                 kReuseDistance * kReuseDistance;
    });
    if (like != firsts.end()) {
      if (object.jid.empty()) object.jid = (*like)->jid;
      continue;
    }
    firsts.push_back(&object);
    if (!object.jid.empty()) continue;
    VLA_ASSIGN_OR_RETURN(const Asset* asset, Find(object));
    object.jid = asset->jid;
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Retriever::Similarity(const std::string& a,
                                             const std::string& b) const {
  VLA_ASSIGN_OR_RETURN(const auto first, EmbedQuery(a));
  VLA_ASSIGN_OR_RETURN(const auto second, EmbedQuery(b));
  return Cosine(*first, *second);
}

}  // namespace vla::rooms
