#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

#include "absl/synchronization/mutex.h"
#include "tests/support/engine.h"

namespace vla::test {
namespace {

// A disk that keeps only what was synced. After each fsync it writes out what a
// power cut at that moment would leave: once with only the names whose folder
// was synced, and once with all names, which a file system may keep sooner.
class ForgetfulDisk {
 public:
  struct Image {
    fs::path folder;
    // The checkpoints that had been reported.
    std::vector<fs::path> promised;
  };

  ForgetfulDisk(fs::path root, fs::path scratch, const Recorder& recorder)
      : root_(std::move(root)),
        scratch_(std::move(scratch)),
        recorder_(recorder) {}

  void OnSync(int fd) {
    const absl::MutexLock lock(mutex_);
    const fs::path path = absl::StrCat("/proc/self/fd/", fd);
    if (fs::is_directory(path)) {
      listings_[Identify(path)] = List(path);
    } else {
      contents_[Identify(path)] = Contents(path);
    }
    Cut();
  }

  void Cut() {
    for (const bool eager_names : {false, true}) {
      images.push_back(
          {scratch_ / absl::StrCat(images.size()), recorder_.checkpoints});
      Restore(Identify(root_), eager_names ? root_ : "", images.back().folder);
    }
  }

  std::vector<Image> images;

 private:
  struct Entry {
    std::string name;
    ino_t inode;
    bool is_folder;
  };

  // Keeps it open, so that its number is not used again.
  ino_t Identify(const fs::path& path) {
    Descriptor fd = Must(OpenFile(path, O_PATH));
    struct stat info = {};
    fstat(fd.get(), &info);
    return pinned_.emplace(info.st_ino, std::move(fd)).first->first;
  }

  std::vector<Entry> List(const fs::path& folder) {
    std::vector<Entry> entries;
    for (const std::string& name : NamesIn(folder))
      entries.push_back(
          {name, Identify(folder / name), fs::is_directory(folder / name)});
    return entries;
  }

  // With a `live` folder, the names are its present ones.
  void Restore(ino_t inode, const fs::path& live, const fs::path& to) {
    fs::create_directories(to);
    for (const Entry& entry : live.empty() ? listings_[inode] : List(live)) {
      if (entry.is_folder) {
        Restore(entry.inode, live.empty() ? "" : live / entry.name,
                to / entry.name);
      } else {
        std::ofstream(to / entry.name) << contents_[entry.inode];
      }
    }
  }

  fs::path root_;
  fs::path scratch_;
  const Recorder& recorder_;
  absl::Mutex mutex_;
  std::map<ino_t, Descriptor> pinned_;
  std::map<ino_t, std::vector<Entry>> listings_;
  std::map<ino_t, std::string> contents_;
};

std::atomic<ForgetfulDisk*> disk = nullptr;

TEST(PowerCutTest, ACheckpointIsWholeOnceReportedAndNeverHalfThere) {
  const TempDir dir;
  const v1::Job job = TinyJob(
      "train { optimizer { groups { match: '*action_head*' frozen: true } } }");
  const SyntheticData data(job, /*with_camera=*/false);
  Recorder recorder;
  const fs::path root = dir / "disk";
  fs::create_directory(root);
  ForgetfulDisk forgetful(root, dir / "images", recorder);
  disk = &forgetful;
  const absl::Status trained = Train(
      {job, data, Collective(TestDevice()), recorder, {root / "out/job"}});
  disk = nullptr;
  Must(trained);
  forgetful.Cut();

  ASSERT_GT(forgetful.images.size(), 40);
  ASSERT_EQ(forgetful.images.back().promised.size(), 3);
  for (const auto& [folder, promised] : forgetful.images) {
    std::set<std::string> names;
    for (const fs::path& checkpoint : promised)
      names.insert(checkpoint.filename());
    if (Exists(folder / "out/job"))
      std::ranges::copy(NamesIn(folder / "out/job"),
                        std::inserter(names, names.end()));
    for (const std::string& name : names) {
      if (name.ends_with(".partial")) continue;
      EXPECT_EQ(ErrorOf(Checkpoint::OpenToResume(folder / "out/job" / name,
                                                 Collective(at::kCPU))),
                "ok");
    }
  }
}

}  // namespace
}  // namespace vla::test

// Takes the place of the C library's in this program.
extern "C" int fsync(int fd) {
  if (auto* disk = vla::test::disk.load()) disk->OnSync(fd);
  return static_cast<int>(syscall(SYS_fsync, fd));
}
