#include "worker/rooms/catalogue.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/data/python_values.h"
#include "worker/rooms/checksum.h"
#include "worker/rooms/choice.h"
#include "worker/rooms/rounding.h"
#include "worker/rooms/wording.h"

namespace vla::rooms {
namespace {

constexpr int64_t kMaxCatalogueBytes = 512 << 20;

using EntryReader = absl::FunctionRef<absl::Status(
    const std::string& key, const nlohmann::json& value)>;

// Of a JSON object. A missing file has none.
absl::Status ReadEntries(const fs::path& path, EntryReader read) {
  if (!Exists(path)) return absl::OkStatus();
  VLA_ASSIGN_OR_RETURN(const std::string text,
                       ReadFile(path, kMaxCatalogueBytes));
  VLA_ASSIGN_OR_RETURN(const nlohmann::json json,
                       WithContext(ParseLargeJson(text), path.string()));
  if (!json.is_object())
    return absl::InvalidArgumentError(path.string() + " must be a JSON object");
  for (const auto& [key, value] : json.items()) {
    if (const absl::Status status = read(key, value); !status.ok())
      return WithContext(status,
                         absl::StrCat(path.string(), ": ", Quoted(key)));
  }
  return absl::OkStatus();
}

bool IsWording(const nlohmann::json& json) {
  if (!json.is_string()) return false;
  const auto& text = json.get_ref<const std::string&>();
  return !text.empty() && std::ssize(text) <= kMaxDescriptionBytes;
}

absl::Status NotWording(std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat(
      what, " must be a text of 1 to ", kMaxDescriptionBytes, " bytes"));
}

absl::Status AddAsset(Asset asset, const nlohmann::json& entry,
                      std::vector<Asset>& assets) {
  const auto size = entry.find("size");
  if (size == entry.end() || !size->is_array() || size->size() != 3 ||
      !std::ranges::all_of(*size,
                           [](const auto& item) { return item.is_number(); }))
    return absl::InvalidArgumentError("size must be [x, y, z] in metres");
  // Upstream retrieves by rounded sizes.
  for (int i = 0; i < 3; ++i) asset.size[i] = RoundLength((*size)[i]);
  assets.push_back(std::move(asset));
  return absl::OkStatus();
}

absl::Status ReadAssets(const std::string& stem, std::vector<Asset>& assets) {
  absl::flat_hash_map<std::string, std::string> summaries;
  VLA_RETURN_IF_ERROR(ReadEntries(
      stem + ".json", [&](const std::string& jid, const nlohmann::json& entry) {
        if (!entry.contains("summary") || !IsWording(entry["summary"]))
          return NotWording("summary");
        entry["summary"].get_to(summaries[jid]);
        return AddAsset({jid, summaries[jid]}, entry, assets);
      }));
  if (assets.empty()) return absl::OkStatus();
  return ReadEntries(stem + "_scaled.json", [&](const std::string& jid,
                                                const nlohmann::json& entry) {
    const auto base = entry.contains("jid") && entry["jid"].is_string()
                          ? summaries.find(entry["jid"].get<std::string>())
                          : summaries.end();
    if (base == summaries.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("jid must be a key of ", kCatalogueStem, ".json"));
    }
    return AddAsset({jid, base->second}, entry, assets);
  });
}

absl::Status ReadWordings(const std::string& stem, Catalogue& catalogue) {
  VLA_RETURN_IF_ERROR(ReadEntries(
      stem + "_prompts.json",
      [&](const std::string& jid, const nlohmann::json& list) {
        if (!list.is_array())
          return absl::InvalidArgumentError("it must be a list of requests");
        for (const nlohmann::json& prompt : list) {
          if (IsWording(prompt)) {
            catalogue.prompts[jid].push_back(prompt);
          } else if (!prompt.is_string() ||
                     !prompt.get<std::string>().empty()) {
            return NotWording("each request");
          }
        }
        return absl::OkStatus();
      }));
  return ReadEntries(stem + "_simple_descs.json",
                     [&](const std::string& desc, const nlohmann::json& kind) {
                       if (kind.is_null()) return absl::OkStatus();
                       if (!IsWording(kind)) return NotWording("its category");
                       kind.get_to(catalogue.simple_descs[desc]);
                       return absl::OkStatus();
                     });
}

std::vector<Asset> AssetsIn(const Collection& collection) {
  std::set<std::tuple<std::string_view, std::string_view, Vec3>> seen;
  std::vector<Asset> assets;
  for (const Room& room : collection.rooms) {
    for (const Object& object : room.scene.objects) {
      if (seen.emplace(object.jid, object.desc, object.size).second)
        assets.push_back({object.jid, object.desc, object.size});
    }
  }
  return assets;
}

absl::StatusOr<std::vector<float>> UnitRow(const NumberArray& rows,
                                           int64_t row) {
  const int64_t width = rows.shape[1];
  double squares = 0;
  for (int64_t i = 0; i < width; ++i)
    squares += rows[row * width + i] * rows[row * width + i];
  if (!std::isfinite(squares) || squares == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("embeds[", row, "] must be finite, and not all zeros"));
  }
  const double length = std::sqrt(squares);
  std::vector<float> unit(width);
  for (int64_t i = 0; i < width; ++i)
    unit[i] = static_cast<float>(rows[row * width + i] / length);
  return unit;
}

absl::StatusOr<Pickle> ReadPlainData(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const std::string bytes,
                       ReadFile(path, kMaxCatalogueBytes));
  return WithContext(ParsePlainData(bytes), path.string());
}

absl::Status TakeEmbeddings(const PickleValue& root, Catalogue& catalogue) {
  absl::Status misshapen = absl::InvalidArgumentError(
      "it must be a dictionary of jids, a list, and embeds, a NumPy array with "
      "a row for each");
  if (!root.Find("jids") || !root.Find("embeds")) return misshapen;
  VLA_ASSIGN_OR_RETURN(const auto jids,
                       WithContext(AsItems(*root.Find("jids")), "jids"));
  VLA_ASSIGN_OR_RETURN(const NumberArray rows,
                       WithContext(AsNumbers(*root.Find("embeds")), "embeds"));
  if (rows.shape.size() != 2 || rows.shape[0] != std::ssize(jids))
    return misshapen;
  absl::flat_hash_map<std::string, int64_t> row_of;
  for (int64_t row = 0; row < std::ssize(jids); ++row) {
    VLA_ASSIGN_OR_RETURN(const std::string jid,
                         WithContext(AsText(*jids[row]), "jids"));
    if (std::ssize(jid) > kMaxDescriptionBytes) return NotWording("each jid");
    row_of.emplace(jid, row);
  }
  for (const Asset& asset : catalogue.assets) {
    const auto row = row_of.find(asset.jid);
    if (row == row_of.end() || catalogue.embeddings.contains(asset.desc))
      continue;
    VLA_ASSIGN_OR_RETURN(catalogue.embeddings[asset.desc],
                         UnitRow(rows, row->second));
  }
  return absl::OkStatus();
}

}  // namespace

std::string Catalogue::DrawRequest(const Object& object,
                                   RandomStream& random) const {
  const auto stored = prompts.find(SplitJid(object.jid).base);
  return stored == prompts.end() ? RequestFrom(object.desc, random)
                                 : OneOf(stored->second, random);
}

std::string Catalogue::SimpleDescription(const std::string& desc) const {
  const auto stored = simple_descs.find(desc);
  return stored == simple_descs.end() ? KindOf(desc) : stored->second;
}

uint32_t Catalogue::Fingerprint() const {
  Checksum sum;
  sum.AddCount(prompts.size());
  for (const auto& [jid, list] : prompts) {
    sum.AddText(jid);
    sum.AddCount(list.size());
    for (const std::string& prompt : list) sum.AddText(prompt);
  }
  for (const auto& [desc, kind] : simple_descs) {
    sum.AddText(desc);
    sum.AddText(kind);
  }
  return sum.value();
}

absl::StatusOr<Catalogue> OpenCatalogue(const CatalogueOptions& options,
                                        const Collection& collection) {
  for (const fs::path& folder : {options.folder, options.mesh_folder}) {
    std::error_code error;
    if (!folder.empty() && !fs::is_directory(folder, error)) {
      return absl::NotFoundError(absl::StrCat(
          folder.string(), " is not a folder; correct it, or leave it out"));
    }
  }
  Catalogue catalogue = {.mesh_folder = options.mesh_folder};
  const std::string stem = options.folder / kCatalogueStem;
  if (!options.folder.empty()) {
    VLA_RETURN_IF_ERROR(ReadAssets(stem, catalogue.assets));
    VLA_RETURN_IF_ERROR(ReadWordings(stem, catalogue));
  }
  if (catalogue.assets.empty()) catalogue.assets = AssetsIn(collection);
  const std::string embeds = stem + "_embeds.pickle";
  if (!options.folder.empty() && options.read_embeddings && Exists(embeds)) {
    VLA_ASSIGN_OR_RETURN(const Pickle pickle, ReadPlainData(embeds));
    VLA_RETURN_IF_ERROR(
        WithContext(TakeEmbeddings(pickle.root(), catalogue), embeds));
  }
  return catalogue;
}

ScaledJid SplitJid(const std::string& jid) {
  const std::vector<std::string_view> parts = absl::StrSplit(jid, "-(");
  if (parts.size() != 4) return {jid};
  ScaledJid scaled = {std::string(parts[0])};
  for (int i = 0; i < 3; ++i) {
    const std::string_view part = parts[i + 1];
    if (!part.ends_with(')') ||
        !absl::SimpleAtod(part.substr(0, part.size() - 1), &scaled.scale[i]))
      return {jid};
  }
  return scaled;
}

}  // namespace vla::rooms
