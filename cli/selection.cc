#include "cli/selection.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/base/text.h"
#include "utf8_validity.h"

namespace vla {
namespace {

absl::StatusOr<Selection> SelectGroup(Client& client,
                                      const std::string& group) {
  Selection selection;
  if (IsIdentifier(group)) {
    VLA_ASSIGN_OR_RETURN(selection.jobs, ListJobs(client, group));
  }
  std::erase_if(selection.jobs, [&](const v1::JobStatus& job) {
    return job.job().group() != group;
  });
  if (!selection.jobs.empty()) return selection;
  return absl::NotFoundError(absl::StrCat("there is no group ", Quoted(group),
                                          "; `vlactl jobs` lists them"));
}

absl::StatusOr<Selection> SelectByWord(Client& client, std::string word) {
  // No job has such a name, and Protobuf would refuse to carry it.
  if (!utf8_range::IsStructurallyValid(word)) word = Printable(word);
  const absl::StatusOr<v1::JobStatus> job = client.GetJob(word);
  if (!job.ok() && !absl::IsNotFound(job.status()) &&
      !absl::IsInvalidArgument(job.status()))
    return job.status();

  std::vector<v1::JobStatus> matches;
  if (IsIdentifier(word) && !(job.ok() && job->id() == word)) {
    VLA_ASSIGN_OR_RETURN(matches, ListJobs(client, word));
  }
  const auto members = std::ranges::count_if(
      matches, [&](const auto& match) { return match.job().group() == word; });
  const auto named = std::ranges::count_if(
      matches, [&](const auto& match) { return match.job().name() == word; });
  if (members == 0 || (job.ok() && matches.size() == 1)) {
    VLA_RETURN_IF_ERROR(job.status());
    return Selection{{*job}, /*single=*/true};
  }
  if (members == std::ssize(matches) && (named == 0 || named == members))
    return Selection{std::move(matches)};
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(word), " is the name of a group and of ", Counted(named, "job"),
      "; give --group ", word, ", or a job's id"));
}

}  // namespace

absl::StatusOr<Selection> SelectJobs(Client& client, const Options& options) {
  const size_t arguments = options.jobs.size() + options.groups.size();
  if (arguments == 0) {
    return absl::InvalidArgumentError(
        "give a JOB or a group; `vlactl jobs` lists them");
  }
  Selection all;
  std::set<std::string> ids;
  const auto add = [&](absl::StatusOr<Selection> part) -> absl::Status {
    VLA_RETURN_IF_ERROR(part.status());
    all.single = part->single && arguments == 1;
    for (v1::JobStatus& job : part->jobs) {
      if (ids.insert(job.id()).second) all.jobs.push_back(std::move(job));
    }
    return absl::OkStatus();
  };
  for (const std::string& word : options.jobs)
    VLA_RETURN_IF_ERROR(add(SelectByWord(client, word)));
  for (const std::string& group : options.groups)
    VLA_RETURN_IF_ERROR(add(SelectGroup(client, group)));
  return all;
}

absl::StatusOr<std::vector<v1::JobStatus>> ListJobs(
    Client& client, const std::string& matching) {
  std::vector<v1::JobStatus> jobs;
  v1::ListJobsRequest request;
  request.set_matching(matching);
  while (true) {
    request.set_offset(std::ssize(jobs));
    VLA_ASSIGN_OR_RETURN(auto page,
                         client.Call(&Client::Stub::ListJobs, request));
    if (page.jobs().empty()) return jobs;
    for (v1::JobStatus& job : *page.mutable_jobs())
      jobs.push_back(std::move(job));
  }
}

}  // namespace vla
