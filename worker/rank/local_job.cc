#include "worker/rank/local_job.h"

#include <chrono>
#include <future>
#include <iostream>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "worker/data/episode_choice.h"
#include "worker/data/recipes.h"
#include "worker/hub/pins.h"
#include "worker/weights/load_rules.h"
#include "worker/weights/weights_names.h"

namespace vla {
namespace {

// False for a LeRobot file whose name shows that the job leaves it out.
bool MayNeed(const v1::DatasetSettings& settings, EpisodeChoice& episodes,
             const fs::path& file) {
  // CALVIN numbers its files by frame, and a folder of data sets numbers their
  // episodes anew.
  if (HoldsConversations(settings) || file.extension() == ".npz" ||
      (std::distance(file.begin(), file.end()) > 2 &&
       MatchesAny({"data", "videos"}, *std::next(file.begin()))))
    return true;
  for (const fs::path& folder : file.parent_path()) {
    if (folder.native().starts_with("observation.image") &&
        !MayNeedCamera(settings, folder))
      return false;
  }
  const std::string stem = file.stem();
  std::string_view number = stem;
  int64_t episode = 0;
  return !absl::ConsumePrefix(&number, "episode_") ||
         !absl::SimpleAtoi(number, &episode) || episodes.Wants(episode);
}

absl::StatusOr<fs::path> FetchDataset(const Hub& hub,
                                      const v1::DatasetSettings& settings) {
  VLA_ASSIGN_OR_RETURN(const HubPath path,
                       HubPath::Parse(settings.path(), v1::Rule::DATASET));
  EpisodeChoice episodes(settings);
  return WithContext(hub.Fetch(path, v1::Rule::DATASET,
                               [&](const std::string& file) {
                                 return MayNeed(settings, episodes, file);
                               }),
                     path.ToString());
}

}  // namespace

bool UsesHub(v1::Job job) {
  return !ForEachHubPath(job, [](v1::Rule::Contents, std::string&) {
            return absl::CancelledError();
          }).ok();
}

v1::Job WithoutHubModels(v1::Job job) {
  ForEachHubPath(job, [](v1::Rule::Contents holds, std::string& path) {
    if (holds != v1::Rule::DATASET) path.clear();
    return absl::OkStatus();
  }).IgnoreError();
  auto& sources = *job.mutable_pretrained();
  for (auto entry = sources.begin(); entry != sources.end();)
    entry = entry->has_path() || entry->has_job() ? entry + 1
                                                  : sources.erase(entry);
  return job;
}

absl::StatusOr<LocalJob> Localize(const v1::Job& job, Needed needed,
                                  const fs::path& job_folder,
                                  const Hub::Reporter& report) {
  const Hub hub(HubSettings::FromEnvironment(), report);
  LocalJob result = {job, {}};
  VLA_RETURN_IF_ERROR(ForEachHubPath(
      result.pinned,
      [&](v1::Rule::Contents holds, std::string& text) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(HubPath path, HubPath::Parse(text, holds));
        VLA_ASSIGN_OR_RETURN(
            path, WithContext(PinForJob(hub, path, job_folder), text));
        text = path.ToString();
        return absl::OkStatus();
      }));
  result.local = result.pinned;
  for (int i = 0; i < job.data().datasets_size(); ++i) {
    auto& settings = *result.local.mutable_data()->mutable_datasets(i);
    if (!IsHubPath(settings.path())) continue;
    VLA_ASSIGN_OR_RETURN(
        const fs::path folder,
        WithContext(FetchDataset(hub, settings), DatasetKey(i) + ".path"));
    settings.set_path(folder.string());
  }
  // A data set may need a model of its own.
  Message& wanted = needed == Needed::kData
                        ? static_cast<Message&>(*result.local.mutable_data())
                        : result.local;
  VLA_RETURN_IF_ERROR(ForEachHubPath(
      wanted, [&](v1::Rule::Contents holds, std::string& text) -> absl::Status {
        VLA_ASSIGN_OR_RETURN(const HubPath path, HubPath::Parse(text, holds));
        const bool small =
            needed == Needed::kAllButWeights && holds == v1::Rule::WEIGHTS;
        const auto is_wanted = [&](const std::string& file) {
          return !small || !LooksLikeWeights(file);
        };
        VLA_ASSIGN_OR_RETURN(
            text,
            WithContext(hub.Fetch(path, small ? v1::Rule::SMALL_FILES : holds,
                                  is_wanted),
                        text));
        return absl::OkStatus();
      }));
  return result;
}

absl::StatusOr<LocalJob> LocalizeOnRanks(WorkerChannel& channel,
                                         const Collective& ranks) {
  const v1::Assignment& assignment = channel.orders().assignment();
  std::packaged_task<absl::StatusOr<LocalJob>()> task(
      [&channel, &assignment, first = ranks.rank() == 0] {
        return Localize(
            assignment.job(),
            assignment.resume_from().empty() ? Needed::kEverything
                                             : Needed::kData,
            assignment.checkpoint_dir(), [&](const std::string& line) {
              first ? channel.ReportDownload(line) : channel.Log(line);
            });
      });
  std::future<absl::StatusOr<LocalJob>> download = task.get_future();
  // So that the loss of a peer is reported at once, and not after the download.
  std::thread(std::move(task)).detach();
  // A request that stalls ends by its own timeout.
  absl::StatusOr<LocalJob> result = LocalJob();
  do {
    channel.OnActivity(Supervisor::Activity::kStarting);
    if (download.valid() && download.wait_for(std::chrono::seconds(1)) ==
                                std::future_status::ready) {
      result = download.get();
    }
  } while (result.ok() && ranks.Sum(download.valid() ? 1 : 0) > 0);
  return result;
}

absl::StatusOr<fs::path> DownloadDataset(const std::string& text) {
  const Hub hub(HubSettings::FromEnvironment(), [](const std::string& line) {
    std::cerr << Printable(line) << '\n';
  });
  VLA_ASSIGN_OR_RETURN(HubPath path, HubPath::Parse(text, v1::Rule::DATASET));
  VLA_ASSIGN_OR_RETURN(path, hub.Pin(path));
  return hub.Fetch(path, v1::Rule::DATASET);
}

}  // namespace vla
