#include "worker/train/profiler.h"

#include <torch/csrc/autograd/profiler_kineto.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/base/text.h"
#include "worker/nn/exceptions.h"
#include "worker/train/device.h"
#include "worker/train/trace_summary.h"

namespace vla {
namespace {

namespace kineto = torch::autograd::profiler;

constexpr size_t kListedOperations = 20;
constexpr char kStepLabel[] = "step ";

// On a GPU, backward runs on a thread of its own.
std::atomic<int64_t> traced_operations = 0;

std::unique_ptr<at::ObserverContext> CountOperation(const at::RecordFunction&) {
  ++traced_operations;
  return nullptr;
}

kineto::ProfilerConfig TraceConfig() {
  return kineto::ProfilerConfig(kineto::ProfilerState::KINETO,
                                /*report_input_shapes=*/true);
}

std::set<kineto::ActivityType> TracedActivities(at::Device device) {
  std::set activities = {kineto::ActivityType::CPU};
  if (device.is_cuda()) activities.insert(kineto::ActivityType::CUDA);
  return activities;
}

std::vector<TraceSpan> SpansOf(const kineto::ProfilerResult& trace) {
  std::set<std::string> labels;
  std::vector<TraceSpan> spans;
  for (const kineto::KinetoEvent& event : trace.events()) {
    // An exchange with other ranks goes on beside the calls that follow it.
    if (event.isAsync()) continue;
    const auto start = static_cast<int64_t>(event.startNs());
    TraceSpan& span = spans.emplace_back(TraceSpan{
        event.name(), start, start + static_cast<int64_t>(event.durationNs()),
        event.startThreadId(), event.deviceType() != at::kCPU});
    if (!span.on_gpu &&
        event.scope() == static_cast<uint8_t>(at::RecordScope::USER_SCOPE)) {
      labels.insert(span.name);
      span.name = span.name.starts_with(kStepLabel)
                      ? "(step)"
                      : absl::StrCat("(", span.name, ")");
    }
  }
  // A label is repeated on the GPU's track, around its kernels.
  std::erase_if(spans, [&](const TraceSpan& span) {
    return span.on_gpu && labels.contains(span.name);
  });
  return spans;
}

// Kineto keeps quiet about a file that it could not write whole.
absl::Status SaveTrace(kineto::ProfilerResult& trace, const fs::path& path) {
  VLA_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  VLA_RETURN_IF_ERROR(RemoveAll(path));
  trace.save(path);
  std::string tail(path.string().size() + 16, ' ');
  const absl::StatusOr<FileReader> file = FileReader::Open(path);
  // Its own name is the last thing in it.
  if (file.ok() && file->size() > std::ssize(tail) &&
      file->Read(file->size() - std::ssize(tail), tail).ok() &&
      tail.find(path.filename().string()) != std::string::npos) {
    return absl::OkStatus();
  }
  RemoveAll(path).IgnoreError();
  return absl::UnavailableError(absl::StrCat(
      "cannot write ", path.string(),
      "; check the folder's permissions and the room on its disk"));
}

}  // namespace

Profiler::Profiler(const Run& run, int64_t last_step, int64_t max_operations)
    : run_(run), max_operations_(max_operations) {
  if (!run.job.has_profile() || run.ranks.rank() != 0) return;
  const v1::ProfileSettings& settings = run.job.profile();
  const int64_t first = settings.wait() + settings.warmup() + 1;
  if (first <= last_step) {
    planned_ = {0, settings.wait() + 1, first, first + settings.active() - 1};
  } else {
    run.supervisor.OnWarning(absl::StrCat(
        "the run ends before step ", first,
        ", so it records no trace; lower profile.wait or profile.warmup"));
  }
}

Profiler::~Profiler() { Drop(); }

std::optional<Profiler::Window> Profiler::TakeWindow(int64_t step) {
  if (planned_ && planned_->last < step) planned_.reset();
  if (planned_ && planned_->warm <= step) {
    planned_->first = std::max(planned_->first, step);
    return std::exchange(planned_, std::nullopt);
  }
  const v1::ProfileOrder order = run_.supervisor.ProfileWanted();
  if (order.id() <= last_order_ || order.rank() != run_.ranks.rank())
    return std::nullopt;
  // Starting to trace a GPU disturbs the step that follows.
  const int64_t first = step + (run_.ranks.device().is_cuda() ? 1 : 0);
  const Window window = {order.id(), step, first, first + order.steps() - 1};
  if (planned_ && planned_->warm <= window.last) return std::nullopt;
  last_order_ = order.id();
  return window;
}

void Profiler::BeginStep(int64_t step) {
  if (!present_) present_ = TakeWindow(step);
  if (!present_) return;
  if (const absl::Status status = Guarded([&] { return Advance(step); });
      !status.ok()) {
    Report({}, status);
  }
}

absl::Status Profiler::Advance(int64_t step) {
  const at::Device device = run_.ranks.device();
  if (!prepared_) {
    kineto::prepareProfiler(TraceConfig(), TracedActivities(device));
    prepared_ = true;
  }
  if (step == present_->first) {
    WaitForDevice(device);
    kineto::enableProfiler(TraceConfig(), TracedActivities(device));
    traced_operations = 0;
    counter_ =
        at::addThreadLocalCallback(at::RecordFunctionCallback(CountOperation));
    began_ = std::chrono::steady_clock::now();
  }
  if (counter_) step_label_.emplace(absl::StrCat(kStepLabel, step));
  return absl::OkStatus();
}

void Profiler::EndStep(int64_t step, bool stopping) {
  step_label_.reset();
  if (!counter_ || (step < present_->last && !stopping &&
                    traced_operations < max_operations_)) {
    return;
  }
  v1::Profile profile;
  profile.set_first_step(present_->first);
  profile.set_last_step(step);
  const absl::Status status = Guarded([&] { return Finish(profile); });
  Report(std::move(profile), status);
}

absl::Status Profiler::Finish(v1::Profile& profile) {
  WaitForDevice(run_.ranks.device());
  profile.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - began_)
          .count());
  // Or the pause might be taken for a hang.
  run_.supervisor.OnActivity(Supervisor::Activity::kSaving);
  at::removeCallback(*std::exchange(counter_, std::nullopt));
  prepared_ = false;
  const std::unique_ptr<kineto::ProfilerResult> trace =
      kineto::disableProfiler();
  for (v1::Profile::Operation& operation :
       CostliestOperations(SpansOf(*trace), kListedOperations)) {
    *profile.add_operations() = std::move(operation);
  }
  const fs::path path =
      run_.destination.job_folder / "profiles" /
      absl::StrFormat("steps-%d-%d-rank-%d.json", profile.first_step(),
                      profile.last_step(), run_.ranks.rank());
  VLA_RETURN_IF_ERROR(SaveTrace(*trace, path));
  profile.set_path(path);
  return absl::OkStatus();
}

void Profiler::Drop() {
  step_label_.reset();
  present_.reset();
  if (!std::exchange(prepared_, false)) return;
  Guarded([&] {
    // Kineto can be stopped only once it has started.
    if (counter_) {
      at::removeCallback(*std::exchange(counter_, std::nullopt));
    } else {
      kineto::enableProfiler(TraceConfig(),
                             TracedActivities(run_.ranks.device()));
    }
    kineto::disableProfiler();
    return absl::OkStatus();
  }).IgnoreError();
}

void Profiler::Report(v1::Profile profile, const absl::Status& status) {
  profile.set_id(present_->id);
  profile.set_rank(run_.ranks.rank());
  profile.set_error(Printable(status.message()));
  Drop();
  run_.supervisor.OnProfile(profile);
}

}  // namespace vla
