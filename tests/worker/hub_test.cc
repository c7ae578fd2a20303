#include "worker/hub/hub.h"

#include <future>

#include "tests/support/mock_hub.h"
#include "tests/support/mutation.h"
#include "tests/support/testing.h"
#include "worker/hub/pins.h"

namespace vla::test {
namespace {

HubPath PathOf(const std::string& text) {
  return Must(HubPath::Parse(text, v1::Rule::WEIGHTS));
}

TEST(HubPathTest, ReadsWhatTheHubsOwnToolsWrite) {
  const HubPath path = PathOf("HF://datasets/a/b.c@refs/pr/1/x/y z/");
  EXPECT_TRUE(path.dataset);
  EXPECT_EQ(path.revision, "refs/pr/1");
  EXPECT_EQ(path.subpath, "x/y z");
  EXPECT_EQ(path.ToString(), "hf://datasets/a/b.c@refs%2Fpr%2F1/x/y z");
  EXPECT_TRUE(Must(HubPath::Parse("hf://a/b", v1::Rule::DATASET)).dataset);
  for (const char* bad :
       {"hf://", "hf://a", "hf://a/b@", "hf://a/..", "hf://a--b/c",
        "hf://a/b/../c", "hf://a/b@..%2Fx", "hf://a/b?c"}) {
    EXPECT_FALSE(HubPath::Parse(bad, v1::Rule::WEIGHTS).ok()) << bad;
  }
}

TEST(HubPathTest, NoDamageLeadsOutOfTheCache) {
  RandomStream random(1);
  const std::string page =
      R"([{"type": "file", "path": "a./.b/c", "size": 10, "oid": "1",
           "lfs": {"oid": "2"}}])";
  const auto expect_inside = [](const fs::path& relative) {
    EXPECT_TRUE(("/cache" / relative)
                    .lexically_normal()
                    .string()
                    .starts_with("/cache/"))
        << relative;
  };
  for (int round = 0; round < FuzzRounds(2000); ++round) {
    if (const auto path = HubPath::Parse(
            Mutated("hf://a/b@v.1%2F.x/c./.d", random), v1::Rule::WEIGHTS);
        path.ok()) {
      expect_inside(path->revision);
      expect_inside(path->subpath);
    }
    Listing listing;
    if (!AddTreePage(Mutated(page, random), listing).ok()) continue;
    for (const auto& [path, file] : listing) expect_inside(path);
    const std::string cached = CachedListingText(listing);
    EXPECT_EQ(Must(ParseCachedListing(cached)).size(), listing.size());
    for (const auto& [path, file] :
         ParseCachedListing(Mutated(cached, random)).value_or(Listing()))
      expect_inside(path);
  }
}

class HubTest : public ::testing::Test {
 protected:
  Hub NewHub() {
    return {settings_,
            [this](const std::string& line) { lines_.push_back(line); }};
  }
  absl::StatusOr<fs::path> Fetch(const std::string& text = "hf://a/b",
                                 v1::Rule::Contents holds = v1::Rule::WEIGHTS) {
    VLA_ASSIGN_OR_RETURN(const HubPath path,
                         NewHub().Pin(Must(HubPath::Parse(text, holds))));
    return NewHub().Fetch(path, holds);
  }
  std::vector<std::string> Ranges() {
    std::vector<std::string> ranges;
    for (const MockHub::Request& request : mock_.TakeRequests()) {
      if (request.to_second_server) ranges.push_back(request.range);
    }
    return ranges;
  }

  TempDir dir_;
  MockHub mock_;
  HubSettings settings_ = {.cache = dir_ / "hub",
                           .endpoint = mock_.endpoint(),
                           .retry_delay = absl::ZeroDuration()};
  const std::string weights_ = RandomHex(250) + RandomHex(250) + RandomHex(250);
  const std::string commit_ =
      mock_.Commit("models/a/b", {{"README.md", "words"},
                                  {"config.json", "{}"},
                                  {"empty.txt", ""},
                                  {"model.safetensors", weights_},
                                  {"onnx/model.onnx", "other"},
                                  {"pytorch_model.bin", "same"}});
  const fs::path folder_ = settings_.cache / "models--a--b";
  std::vector<std::string> lines_;
};

TEST_F(HubTest, DownloadsWhatIsNeededOnceInTheUsualLayout) {
  EXPECT_THAT(NamesIn(Must(Fetch("hf://a/b", v1::Rule::SMALL_FILES))),
              ElementsAre("config.json", "empty.txt"));
  const fs::path snapshot = Must(Fetch());
  EXPECT_EQ(snapshot, folder_ / "snapshots" / commit_);
  EXPECT_EQ(Contents(folder_ / "refs/main"), commit_);
  EXPECT_EQ(Contents(snapshot / "model.safetensors"), weights_);
  // From `git hash-object`.
  EXPECT_EQ(fs::read_symlink(snapshot / "config.json"),
            "../../blobs/9e26dfeeb6e641a33dae4961196235bdb965b21b");
  EXPECT_THAT(mock_.TakeDownloads(),
              ElementsAre("config.json", "model.safetensors"));
  EXPECT_THAT(lines_.back(), HasSubstr("downloaded 1 file ("));

  lines_.clear();
  Must(Fetch("hf://a/b@" + commit_));
  EXPECT_THAT(mock_.TakeRequests(), IsEmpty());
  mock_.Commit("models/a/b", {{"moved/model.safetensors", weights_}},
               "refs/pr/1");
  EXPECT_EQ(
      Contents(Must(Fetch("hf://a/b@refs/pr/1/moved")) / "model.safetensors"),
      weights_);
  EXPECT_THAT(mock_.TakeDownloads(), IsEmpty());
  EXPECT_THAT(lines_, IsEmpty());
}

TEST_F(HubTest, TakesTheShardsThatTheIndexNamesAndAllOfADataSet) {
  mock_.Commit("models/a/b",
               {{"x/model.safetensors.index.json",
                 R"({"weight_map": {"w": "one #1.safetensors"}})"},
                {"x/one #1.safetensors", "1"},
                {"x/stale.safetensors", "2"}});
  EXPECT_THAT(
      NamesIn(Must(Fetch("hf://a/b/x"))),
      ElementsAre("model.safetensors.index.json", "one #1.safetensors"));
  mock_.Commit(
      "datasets/a/b",
      {{".gitattributes", "1"}, {"talk.jsonl", "2"}, {"pictures/1.png", "3"}});
  const fs::path file = Must(Fetch("hf://a/b/talk.jsonl", v1::Rule::DATASET));
  EXPECT_THAT(NamesIn(file.parent_path()),
              ElementsAre("pictures", "talk.jsonl"));
}

TEST_F(HubTest, GoesOnWhereAConnectionBroke) {
  mock_.Behave({.cut_after = 600});
  EXPECT_EQ(Contents(Must(Fetch()) / "model.safetensors"), weights_);
  EXPECT_THAT(Ranges(), ElementsAre("", "bytes=600-", "bytes=1200-"));
}

TEST_F(HubTest, GoesOnWhereAnEarlierProcessStopped) {
  for (const bool ignore_ranges : {false, true}) {
    fs::remove_all(settings_.cache);
    mock_.Behave({.cut_after = 600, .ignore_ranges = true});
    EXPECT_TRUE(absl::IsUnavailable(Fetch().status()));
    mock_.TakeRequests();
    mock_.Behave({.ignore_ranges = ignore_ranges});
    EXPECT_EQ(Contents(Must(Fetch()) / "model.safetensors"), weights_);
    EXPECT_THAT(Ranges(), ElementsAre("bytes=600-"));
  }
}

TEST_F(HubTest, KeepsNothingThatDiffersFromItsChecksum) {
  mock_.Behave({.corrupt = true});
  EXPECT_THAT(ErrorOf(Fetch()),
              HasSubstr("model.safetensors: what came differs"));
  EXPECT_FALSE(Exists(folder_ / "snapshots" / commit_ / "model.safetensors"));
  mock_.Behave({});
  EXPECT_EQ(Contents(Must(Fetch()) / "model.safetensors"), weights_);
}

TEST_F(HubTest, TheTokenGoesToTheEndpointAlone) {
  mock_.Behave({.token = "hf_secret"});
  EXPECT_THAT(ErrorOf(Fetch()), HasSubstr("set HF_TOKEN"));
  settings_.token = "hf_wrong";
  EXPECT_THAT(ErrorOf(Fetch()), AllOf(HasSubstr("401"), Not(HasSubstr("hf_"))));
  mock_.TakeRequests();
  settings_.token = "hf_secret";
  Must(Fetch());
  int redirects = 0;
  for (const MockHub::Request& request : mock_.TakeRequests()) {
    redirects += request.to_second_server ? 1 : 0;
    EXPECT_EQ(request.authorization,
              request.to_second_server ? "" : "Bearer hf_secret");
  }
  EXPECT_EQ(redirects, 1);
  for (const auto& [path, bytes] : MockHub::FilesIn(dir_.path()))
    EXPECT_THAT(bytes, Not(HasSubstr("hf_secret"))) << path;
}

TEST_F(HubTest, UsesTheCacheWhenOfflineOrCutOff) {
  settings_.offline = true;
  EXPECT_THAT(ErrorOf(Fetch()), HasSubstr("HF_HUB_OFFLINE"));
  settings_.offline = false;
  const fs::path snapshot = Must(Fetch());
  mock_.Behave({.status = 503});
  EXPECT_EQ(Must(Fetch()), snapshot);
  EXPECT_THAT(lines_.back(), HasSubstr("using the cache's copy"));
  mock_.TakeRequests();
  settings_.offline = true;
  EXPECT_THAT(
      ErrorOf(Fetch("hf://a/b/pytorch_model.bin")),
      AllOf(HasSubstr("the cache lacks"), HasSubstr("pytorch_model.bin")));
  fs::remove_all(folder_ / "trees");
  EXPECT_EQ(Must(Fetch()), snapshot);
  EXPECT_THAT(mock_.TakeRequests(), IsEmpty());
}

TEST_F(HubTest, SaysWhatIsNotThere) {
  EXPECT_THAT(ErrorOf(Fetch("hf://a/c")), HasSubstr("404. Check the name"));
  EXPECT_THAT(ErrorOf(Fetch("hf://a/b@v2")), HasSubstr("no such revision"));
  EXPECT_THAT(ErrorOf(Fetch("hf://a/b/on")), HasSubstr("no file or folder"));
  EXPECT_THAT(ErrorOf(Fetch("hf://a/b/onnx")), HasSubstr("has no weights"));
  mock_.Commit("models/a/b", {{"../../../model.safetensors", "1"}});
  EXPECT_THAT(ErrorOf(Fetch()), HasSubstr("outside the repository"));
}

TEST_F(HubTest, SeveralAtOnceDownloadEachFileOnce) {
  const Hub hub(settings_, [](const std::string&) {});
  const HubPath path = Must(hub.Pin(PathOf("hf://a/b")));
  std::vector<std::future<fs::path>> others(4);
  for (auto& other : others) {
    other = std::async(std::launch::async, [&] {
      return Must(hub.Fetch(path, v1::Rule::WEIGHTS));
    });
  }
  for (auto& other : others)
    EXPECT_EQ(Contents(other.get() / "model.safetensors"), weights_);
  EXPECT_THAT(mock_.TakeDownloads(),
              ElementsAre("config.json", "model.safetensors"));
}

TEST_F(HubTest, AJobKeepsTheCommitThatItFirstSaw) {
  const auto pin = [&](const std::string& job, const std::string& text) {
    return Must(PinForJob(NewHub(), PathOf(text), dir_ / job)).revision;
  };
  EXPECT_EQ(pin("one", "hf://a/b"), commit_);
  const std::string newer = mock_.Commit("models/a/b", {});
  EXPECT_EQ(pin("one", "hf://a/b@main/config.json"), commit_);
  EXPECT_EQ(pin("two", "hf://a/b"), newer);
}

}  // namespace
}  // namespace vla::test
