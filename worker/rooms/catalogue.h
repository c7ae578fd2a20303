// The furniture that answers are matched to, and the words for it.
#ifndef VLA_WORKER_ROOMS_CATALOGUE_H_
#define VLA_WORKER_ROOMS_CATALOGUE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/base/random.h"
#include "worker/rooms/collection.h"

namespace vla::rooms {

struct Asset {
  std::string jid;
  std::string desc = {};
  Vec3 size = {};
};

// Any part may be empty.
struct Catalogue {
  // One of the asset's prompts, or else words drawn from its description.
  std::string DrawRequest(const Object& object, RandomStream& random) const;
  // Its category, or else the words in it that name the kind of furniture.
  std::string SimpleDescription(const std::string& desc) const;
  // CRC32C of what examples depend on: `prompts` and `simple_descs`.
  uint32_t Fingerprint() const;

  std::vector<Asset> assets = {};
  // Of the assets' descriptions, with unit length.
  std::map<std::string, std::vector<float>> embeddings = {};
  // By unscaled jid. No list is empty.
  std::map<std::string, std::vector<std::string>> prompts = {};
  // By description.
  std::map<std::string, std::string> simple_descs = {};
  // Has JID/raw_model.glb.
  fs::path mesh_folder = {};
};

// Each file's name starts so.
inline constexpr char kCatalogueStem[] = "model_info_3dfuture_assets";

struct CatalogueOptions {
  // Has any of STEM.json, STEM_scaled.json, STEM_prompts.json,
  // STEM_simple_descs.json and STEM_embeds.pickle, or none. May be empty.
  fs::path folder = {};
  // May be empty.
  fs::path mesh_folder = {};
  // The embeddings are large, and only a Judge with an embedder uses them.
  bool read_embeddings = true;
};

// Without STEM.json, the assets are the distinct objects of `collection`, which
// may be empty. Fails if a folder is named and is not there.
absl::StatusOr<Catalogue> OpenCatalogue(const CatalogueOptions& options,
                                        const Collection& collection);

// "ID-(0.9)-(1.0)-(1.1)" is ID, scaled. Any other jid is itself, at scale 1.
struct ScaledJid {
  std::string base;
  Vec3 scale = {1, 1, 1};
};
ScaledJid SplitJid(const std::string& jid);

}  // namespace vla::rooms

#endif  // VLA_WORKER_ROOMS_CATALOGUE_H_
