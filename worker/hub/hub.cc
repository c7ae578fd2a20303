#include "worker/hub/hub.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "worker/hub/file_choice.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

constexpr size_t kConnections = 8;
constexpr int kMaxPages = 10'000;
constexpr absl::Duration kLeastReportInterval = absl::Seconds(10);

absl::Status Offline(std::string_view what) {
  return absl::FailedPreconditionError(
      absl::StrCat("the cache lacks ", what,
                   ", and HF_HUB_OFFLINE forbids a download; unset it where "
                   "the worker runs"));
}

std::string ApiUrl(const HubSettings& settings, const HubPath& path,
                   std::string_view topic) {
  return absl::StrCat(settings.endpoint, "/api/",
                      path.dataset ? "datasets/" : "models/", path.repository,
                      "/", topic, "/",
                      PercentEncoded(path.revision, /*keep_slashes=*/false));
}

// Some files of one commit, on a few connections at once.
class Transfer {
 public:
  Transfer(const HubSettings& settings, const HubPath& path, Listing files)
      : settings_(settings),
        path_(path),
        cache_(settings.cache, path),
        files_(files.begin(), files.end()) {}

  absl::Status Run(const Hub::Reporter& report) {
    HubPath shown = path_;
    shown.revision.resize(7);
    int64_t total = 0;
    for (const auto& [name, file] : files_) total += file.size;
    const std::string what =
        absl::StrCat(Counted(std::ssize(files_), "file"), " (",
                     FormatBytes(total), ") of ", shown.ToString());
    report(
        absl::StrCat("downloading ", what, " into ", settings_.cache.string()));

    const absl::Time start = absl::Now();
    std::vector<std::future<absl::Status>> threads(
        std::min(kConnections, files_.size()));
    for (auto& thread : threads)
      thread = std::async(std::launch::async, [this] { return Work(); });
    absl::Time next_report = start + kLeastReportInterval;
    absl::Status status;
    for (auto& thread : threads) {
      while (thread.wait_for(absl::ToChronoMilliseconds(
                 next_report - absl::Now())) == std::future_status::timeout) {
        const absl::Duration spent = absl::Now() - start;
        report(absl::StrFormat("downloaded %s of %s in %s", FormatBytes(bytes_),
                               FormatBytes(total),
                               FormatSeconds(absl::ToDoubleSeconds(spent))));
        next_report = absl::Now() + std::max(kLeastReportInterval, spent / 10);
      }
      status.Update(thread.get());
    }
    VLA_RETURN_IF_ERROR(status);
    report(absl::StrCat(
        "downloaded ", what, " in ",
        FormatSeconds(absl::ToDoubleSeconds(absl::Now() - start))));
    return absl::OkStatus();
  }

 private:
  absl::Status Work() {
    HubConnection connection(settings_);
    for (size_t i = next_++; i < files_.size(); i = next_++) {
      const auto& [name, file] = files_[i];
      int64_t counted = 0;
      const auto count = [&](int64_t bytes) {
        bytes_ += bytes - std::exchange(counted, bytes);
      };
      absl::Status status = cache_.FetchBlob(
          file,
          absl::StrCat(settings_.endpoint, path_.dataset ? "/datasets/" : "/",
                       path_.repository, "/resolve/", path_.revision, "/",
                       PercentEncoded(name, /*keep_slashes=*/true)),
          connection, count);
      if (status.ok()) status = cache_.Link(path_.revision, name, file);
      if (!status.ok()) {
        next_ = files_.size();
        return WithContext(status, Printable(name));
      }
      count(file.size);
    }
    return absl::OkStatus();
  }

  const HubSettings& settings_;
  const HubPath& path_;
  const RepositoryCache cache_;
  const std::vector<std::pair<std::string, HubFile>> files_;
  std::atomic<size_t> next_ = 0;
  std::atomic<int64_t> bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::string> Hub::AskCommit(const HubPath& path) const {
  VLA_ASSIGN_OR_RETURN(const auto page, HubConnection(settings_).GetPage(ApiUrl(
                                            settings_, path, "revision")));
  const nlohmann::json info = ParseLargeJson(page.body).value_or(nullptr);
  if (const auto sha = info.find("sha"); sha != info.end() &&
                                         sha->is_string() &&
                                         IsHash(sha->get<std::string>(), 40))
    return sha->get<std::string>();
  return absl::FailedPreconditionError(
      settings_.endpoint +
      " does not answer as the Hub does; check HF_ENDPOINT");
}

absl::StatusOr<HubPath> Hub::Pin(HubPath path) const {
  if (IsHash(path.revision, 40)) return path;
  const RepositoryCache cache(settings_.cache, path);
  const std::optional<std::string> cached = cache.ReadRef(path.revision);
  if (settings_.offline && !cached) return Offline("it");
  absl::StatusOr<std::string> commit =
      settings_.offline ? *cached : AskCommit(path);
  if (absl::IsUnavailable(commit.status()) && cached) {
    report_(absl::StrCat("using the cache's copy of ", path.ToString(), ": ",
                         commit.status().message()));
    commit = *cached;
  }
  VLA_RETURN_IF_ERROR(commit.status());
  VLA_RETURN_IF_ERROR(cache.WriteRef(path.revision, *commit));
  path.revision = *commit;
  return path;
}

absl::StatusOr<Listing> Hub::AskListing(const HubPath& path) const {
  HubConnection connection(settings_);
  Listing listing;
  std::string url = ApiUrl(settings_, path, "tree") + "?recursive=true";
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMaxPages) {
      return absl::FailedPreconditionError(absl::StrCat(
          "its list of files exceeds the limit of ", kMaxPages, " pages"));
    }
    VLA_ASSIGN_OR_RETURN(const auto page, connection.GetPage(url));
    VLA_RETURN_IF_ERROR(
        WithContext(AddTreePage(page.body, listing), "its list of files"));
    url = page.next;
  }
  return listing;
}

absl::StatusOr<Listing> Hub::List(const HubPath& path) const {
  const auto complete = [](const Listing& listing) {
    return std::ranges::none_of(
        listing, [](const auto& entry) { return entry.second.Blob().empty(); });
  };
  const RepositoryCache cache(settings_.cache, path);
  if (auto cached = cache.ReadListing(path.revision);
      cached && complete(*cached))
    return *std::move(cached);
  absl::StatusOr<Listing> listing =
      settings_.offline ? Offline("it") : AskListing(path);
  if (listing.ok() && complete(*listing)) {
    // Others may have filled a cache that we can only read.
    cache.WriteListing(path.revision, *listing).IgnoreError();
  } else if (settings_.offline || absl::IsUnavailable(listing.status())) {
    // huggingface_hub leaves no list when it fetches single files.
    if (Listing present = cache.ListSnapshot(path.revision); !present.empty())
      return present;
  }
  return listing;
}

absl::Status Hub::FetchFiles(const HubPath& path, const Listing& listing,
                             const std::vector<std::string>& names) const {
  const RepositoryCache cache(settings_.cache, path);
  Listing lacking;
  for (const std::string& name : names) {
    const auto listed = listing.find(name);
    if (listed == listing.end())
      return absl::NotFoundError("it lacks the shard " + Quoted(name));
    const HubFile& file = listed->second;
    if (cache.Has(path.revision, name, file)) continue;
    if (file.Blob().empty()) {
      return absl::PermissionDeniedError(
          "it is gated. Accept its terms on the Hub, and set HF_TOKEN where "
          "the worker runs");
    }
    if (cache.HasBlob(file)) {
      VLA_RETURN_IF_ERROR(cache.Link(path.revision, name, file));
    } else {
      lacking.insert(*listed);
    }
  }
  if (lacking.empty()) return absl::OkStatus();
  if (settings_.offline) return Offline(Quoted(lacking.begin()->first));
  return Transfer(settings_, path, std::move(lacking)).Run(report_);
}

absl::StatusOr<fs::path> Hub::Fetch(const HubPath& path,
                                    v1::Rule::Contents holds,
                                    const Filter& wanted) const {
  VLA_ASSIGN_OR_RETURN(const Listing listing, List(path));
  VLA_ASSIGN_OR_RETURN(std::vector<std::string> names,
                       ChooseFiles(listing, path.subpath, holds));
  if (wanted) std::erase_if(names, std::not_fn(wanted));
  VLA_RETURN_IF_ERROR(FetchFiles(path, listing, names));

  const fs::path snapshot =
      RepositoryCache(settings_.cache, path).Snapshot(path.revision);
  std::set<std::string> shards;
  for (const fs::path name : names) {
    if (holds != v1::Rule::WEIGHTS || !IsShardIndex(name.native())) continue;
    VLA_ASSIGN_OR_RETURN(const auto index, ReadShardIndex(snapshot / name));
    for (const auto& [tensor, shard] : index)
      shards.insert(name.parent_path() / shard);
  }
  VLA_RETURN_IF_ERROR(
      FetchFiles(path, listing, {shards.begin(), shards.end()}));
  return path.subpath.empty() ? snapshot : snapshot / path.subpath;
}

}  // namespace vla
