#include "worker/hub/listing.h"

#include <utility>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/job/hub_path.h"

namespace vla {
namespace {

using Json = nlohmann::json;

constexpr int kCacheFormat = 1;

// `sha256` is null unless it is in Git LFS. Throws as nlohmann::json does.
absl::Status Add(const std::string& path, const Json& size,
                 const Json& git_sha1, const Json* sha256, Listing& listing) {
  const auto hash = [](const Json& value, size_t digits) {
    const auto& text = value.get_ref<const std::string&>();
    return IsHash(text, digits) ? text : "";
  };
  HubFile file = {
      static_cast<int64_t>(size.get_ref<const Json::number_unsigned_t&>()),
      hash(git_sha1, 40), sha256 != nullptr, sha256 ? hash(*sha256, 64) : ""};
  constexpr int64_t kMaxBytes = int64_t{1} << 40;
  if (!IsPlainRelativePath(path) || file.size < 0 || file.size > kMaxBytes) {
    return absl::DataLossError(Quoted(path) +
                               " lies outside the repository, or exceeds 1 TB");
  }
  listing[path] = std::move(file);
  if (listing.size() <= kMaxHubFiles) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("it exceeds the limit of ", kMaxHubFiles, " files"));
}

}  // namespace

bool IsHash(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

absl::Status AddTreePage(std::string_view json, Listing& listing) try {
  VLA_ASSIGN_OR_RETURN(const Json page, ParseLargeJson(json));
  for (const Json& entry : page.get_ref<const Json::array_t&>()) {
    if (entry.at("type") != "file") continue;
    const bool large = entry.contains("lfs") && !entry["lfs"].is_null();
    VLA_RETURN_IF_ERROR(Add(
        entry.at("path").get<std::string>(), entry.at("size"), entry.at("oid"),
        large ? &entry["lfs"].at("oid") : nullptr, listing));
  }
  return absl::OkStatus();
} catch (const Json::exception& error) {
  return absl::DataLossError(Printable(error.what()));
}

absl::StatusOr<Listing> ParseCachedListing(std::string_view json) try {
  VLA_ASSIGN_OR_RETURN(const Json tree, ParseLargeJson(json));
  if (tree.at("format_version") != kCacheFormat)
    return absl::DataLossError("it has another format");
  Listing listing;
  for (const auto& [path, entry] :
       tree.at("files").get_ref<const Json::object_t&>()) {
    VLA_RETURN_IF_ERROR(
        Add(path, entry.at("size"), entry.at("blob_id"),
            entry.contains("lfs_sha256") ? &entry["lfs_sha256"] : nullptr,
            listing));
  }
  return listing;
} catch (const Json::exception& error) {
  return absl::DataLossError(Printable(error.what()));
}

std::string CachedListingText(const Listing& listing) {
  Json files = Json::object();
  for (const auto& [path, file] : listing) {
    Json& entry =
        files[path] = {{"size", file.size}, {"blob_id", file.git_sha1}};
    if (file.large)
      entry.update({{"lfs_sha256", file.sha256}, {"lfs_size", file.size}});
  }
  return Json{{"format_version", kCacheFormat}, {"files", std::move(files)}}
      .dump(1);
}

}  // namespace vla
