// CALVIN as GR-1's converter leaves it: an LMDB with a pickle for each array of
// each annotated frame.
#include <lmdb.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/text.h"
#include "worker/data/calvin_store.h"
#include "worker/data/jpeg_decoder.h"

namespace vla {
namespace {

constexpr char kLmdbFile[] = "data.mdb";

using LmdbEnvironment = std::unique_ptr<MDB_env, decltype(&mdb_env_close)>;

std::string FrameKey(const std::string& array, int64_t frame) {
  if (array == "rel_actions") return absl::StrCat("rel_action_", frame);
  return absl::StrCat(array == "actions" ? "abs_action" : array, "_", frame);
}

absl::StatusOr<LmdbEnvironment> OpenEnvironment(const fs::path& path) {
  VLA_ASSIGN_OR_RETURN(const FileReader file, FileReader::Open(path));
  MDB_env* created = nullptr;
  int error = mdb_env_create(&created);
  LmdbEnvironment environment(created, mdb_env_close);
  // Or it maps the terabytes that its writer made room for.
  if (error == 0) error = mdb_env_set_mapsize(created, 1);
  // With no lock file, nothing is written. Samples are read at random.
  constexpr unsigned kFlags =
      MDB_RDONLY | MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOTLS | MDB_NORDAHEAD;
  if (error == 0) error = mdb_env_open(created, path.c_str(), kFlags, 0);
  if (error > 0 && file.size() > 0) {
    errno = error;
    return FileError("map", path);
  }
  // A read past the end of a mapped file would kill the process.
  MDB_envinfo pages;
  MDB_stat sizes;
  if (error != 0 || mdb_env_info(created, &pages) != 0 ||
      mdb_env_stat(created, &sizes) != 0 ||
      pages.me_last_pgno >= static_cast<size_t>(file.size()) / sizes.ms_psize)
    return NotWhole(path, "LMDB");
  return environment;
}

class LmdbCursor final : public CalvinStore::Cursor {
 public:
  LmdbCursor(MDB_env* environment, const fs::path& path) : path_(path) {
    MDB_txn* begun = nullptr;
    error_ = mdb_txn_begin(environment, nullptr, MDB_RDONLY, &begun);
    transaction_.reset(begun);
    if (error_ == 0) error_ = mdb_dbi_open(begun, nullptr, 0, &table_);
  }

  // `convert` is such as AsInteger.
  template <typename Value>
  absl::StatusOr<Value> Read(
      const std::string& key,
      absl::StatusOr<Value> (*convert)(const PickleValue&)) const {
    VLA_ASSIGN_OR_RETURN(const std::string_view bytes, Find(key));
    const absl::StatusOr<Pickle> pickle = ParsePlainData(bytes);
    absl::StatusOr<Value> value =
        pickle.ok() ? convert(pickle->root()) : pickle.status();
    if (value.ok()) return value;
    return Damaged(key, value.status());
  }

  absl::StatusOr<NumberArray> ReadNumbers(const std::string& array,
                                          const CalvinStore::Run& run,
                                          int64_t frame) override {
    return Read(FrameKey(array, run.first + frame), AsNumbers);
  }

  absl::StatusOr<ImageView> ReadPicture(const std::string& array,
                                        const CalvinStore::Run& run,
                                        int64_t frame) override {
    const std::string key = FrameKey(array, run.first + frame);
    VLA_ASSIGN_OR_RETURN(const NumberArray file, Read(key, AsNumbers));
    absl::StatusOr<ImageView> image = decoder_.Decode(file.bytes);
    if (image.ok()) return image;
    return Damaged(key, image.status());
  }

  absl::StatusOr<int64_t> Survey(
      const CalvinStore::Run& run,
      const std::vector<std::string>& cameras) override {
    int64_t bytes = 0;
    for (const std::string& camera : cameras) {
      for (int64_t frame = 0; frame < run.length; ++frame) {
        VLA_ASSIGN_OR_RETURN(const std::string_view value,
                             Find(FrameKey(camera, run.first + frame)));
        bytes += std::ssize(value);
      }
    }
    return bytes;
  }

 private:
  absl::StatusOr<std::string_view> Find(std::string key) const {
    MDB_val wanted = {key.size(), key.data()};
    MDB_val value;
    const int error =
        error_ != 0 ? error_
                    : mdb_get(transaction_.get(), table_, &wanted, &value);
    if (error == 0) {
      return std::string_view(static_cast<const char*>(value.mv_data),
                              value.mv_size);
    }
    if (error != MDB_NOTFOUND)
      return Damaged(key, absl::DataLossError(mdb_strerror(error)));
    return absl::NotFoundError(absl::StrCat(path_.string(), " has no key ", key,
                                            "; convert the data again"));
  }

  absl::Status Damaged(const std::string& key, const absl::Status& why) const {
    return absl::DataLossError(absl::StrCat(path_.string(), ": ", key, ": ",
                                            why.message(),
                                            "; convert the data again"));
  }

  const fs::path& path_;
  std::unique_ptr<MDB_txn, decltype(&mdb_txn_abort)> transaction_ = {
      nullptr, mdb_txn_abort};
  MDB_dbi table_ = 0;
  int error_;
  JpegDecoder decoder_;
};

class LmdbStore final : public CalvinStore {
 public:
  LmdbStore(LmdbEnvironment environment, fs::path path)
      : environment_(std::move(environment)), path_(std::move(path)) {}

  absl::Status FindRuns(Findings& findings) {
    const LmdbCursor cursor(environment_.get(), path_);
    VLA_ASSIGN_OR_RETURN(const int64_t last,
                         cursor.Read("cur_step", AsInteger));
    int64_t current = 0;
    for (int64_t frame = 0; frame <= last; ++frame) {
      VLA_ASSIGN_OR_RETURN(
          const int64_t episode,
          cursor.Read(FrameKey("cur_episode", frame), AsInteger));
      if (std::exchange(current, episode) != episode || frame == 0) {
        VLA_ASSIGN_OR_RETURN(
            std::string task,
            cursor.Read(absl::StrCat("inst_", episode), AsText));
        if (episode != std::ssize(runs_)) {
          findings.Warn(
              "numbers", "",
              "the values of cur_episode do not count up from 0, so "
              "the episodes are numbered in the order of their frames");
        }
        runs_.push_back({frame, 0, std::move(task)});
      }
      ++runs_.back().length;
    }
    return absl::OkStatus();
  }

  std::string format() const override { return "CALVIN in LMDB"; }
  const std::vector<Run>& runs() const override { return runs_; }
  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<LmdbCursor>(environment_.get(), path_);
  }

 private:
  LmdbEnvironment environment_;
  fs::path path_;
  std::vector<Run> runs_;
};

}  // namespace

bool IsCalvinLmdb(const fs::path& root) {
  std::error_code ignored;
  return Exists(root / kLmdbFile) ||
         (fs::is_regular_file(root, ignored) &&
          absl::EndsWithIgnoreCase(root.native(), "mdb"));
}

absl::StatusOr<std::unique_ptr<CalvinStore>> OpenCalvinLmdb(
    const fs::path& root, Findings& findings) {
  const fs::path path = Exists(root / kLmdbFile) ? root / kLmdbFile : root;
  VLA_ASSIGN_OR_RETURN(LmdbEnvironment environment, OpenEnvironment(path));
  auto store = std::make_unique<LmdbStore>(std::move(environment), path);
  VLA_RETURN_IF_ERROR(store->FindRuns(findings));
  return store;
}

}  // namespace vla
