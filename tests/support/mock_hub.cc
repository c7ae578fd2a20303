#include "tests/support/mock_hub.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/escaping.h"
#include "httplib.h"
#include "nlohmann/json.hpp"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

constexpr size_t kLargeBytes = 1000;
constexpr size_t kPageSize = 3;

std::string Hash(const EVP_MD* kind, const std::string& bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned size = 0;
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), &size, kind, nullptr);
  return absl::BytesToHexString(
      {reinterpret_cast<const char*>(digest.data()), size});
}

nlohmann::json Entry(const std::string& path, const std::string& bytes) {
  nlohmann::json entry = {
      {"type", "file"},
      {"path", path},
      {"size", bytes.size()},
      {"oid",
       Hash(EVP_sha1(), absl::StrCat("blob ", bytes.size()) + '\0' + bytes)}};
  if (bytes.size() >= kLargeBytes)
    entry["lfs"] = {{"oid", Hash(EVP_sha256(), bytes)}, {"size", bytes.size()}};
  return entry;
}

// Listens from its construction on.
class Server {
 public:
  explicit Server(const httplib::Server::Handler& handler) {
    server_.Get(".*", handler).set_keep_alive_max_count(1);
    url_ = absl::StrCat("http://127.0.0.1:",
                        server_.bind_to_any_port("127.0.0.1"));
    thread_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
  }
  ~Server() { server_.stop(); }

  const std::string& url() const { return url_; }

 private:
  httplib::Server server_;
  std::string url_;
  std::jthread thread_;
};

}  // namespace

class MockHub::Servers {
 public:
  std::string endpoint() const { return first_.url(); }

  std::mutex mutex;
  // By "REPOSITORY@REVISION".
  std::map<std::string, std::string> refs;
  std::map<std::string, Files> commits;
  Behaviour behaviour;
  std::vector<Request> requests;

 private:
  void Note(const httplib::Request& request, const std::string& file,
            bool second) {
    requests.push_back({file, second, request.get_header_value("Authorization"),
                        request.get_header_value("Range")});
  }

  void AnswerFirst(const httplib::Request& request,
                   httplib::Response& response) {
    const std::scoped_lock lock(mutex);
    std::smatch parts;
    const bool api = std::regex_match(
        request.path, parts,
        std::regex("/api/(\\w+/[^/]+/[^/]+)/(revision|tree)/(.+)"));
    if (!api) {
      std::regex_match(request.path, parts,
                       std::regex("/(.+?)/resolve/([^/]+)/(.+)"));
    }
    Note(request, api ? "" : parts.str(3), false);
    std::string repository = parts.str(1);
    if (!api && !repository.starts_with("datasets/"))
      repository.insert(0, "models/");
    const auto ref = refs.find(repository + "@" + parts.str(api ? 3 : 2));
    if (behaviour.status != 0) {
      response.status = behaviour.status;
    } else if (!behaviour.token.empty() &&
               requests.back().authorization != "Bearer " + behaviour.token) {
      response.status = 401;
    } else if (ref == refs.end()) {
      response.status = 404;
      if (refs.contains(repository + "@main"))
        response.set_header("X-Error-Code", "RevisionNotFound");
    } else if (!api) {
      SendFile(ref->second, parts.str(3), response);
    } else if (parts.str(2) == "revision") {
      response.body = nlohmann::json{{"sha", ref->second}}.dump();
    } else {
      SendPage(commits.at(ref->second), request, response);
    }
  }

  void SendPage(const Files& files, const httplib::Request& request,
                httplib::Response& response) const {
    const size_t start = std::stoul("0" + request.get_param_value("cursor"));
    nlohmann::json page = {{{"type", "directory"}, {"path", "folder"}}};
    size_t position = 0;
    for (const auto& [path, bytes] : files) {
      if (position++ / kPageSize == start) page.push_back(Entry(path, bytes));
    }
    response.body = page.dump();
    if ((start + 1) * kPageSize >= files.size()) return;
    response.set_header("Link",
                        absl::StrCat("<", first_.url(), request.path,
                                     "?cursor=", start + 1, ">; rel=\"next\""));
  }

  void SendFile(const std::string& commit, const std::string& path,
                httplib::Response& response) {
    const std::string& bytes = commits.at(commit).at(path);
    if (bytes.size() < kLargeBytes) {
      response.body = bytes;
      return;
    }
    response.set_redirect(absl::StrCat(second_.url(), "/", redirected_.size()));
    redirected_.emplace_back(path, &bytes);
  }

  void AnswerSecond(const httplib::Request& request,
                    httplib::Response& response) {
    const std::scoped_lock lock(mutex);
    const auto& [path, stored] =
        redirected_.at(std::stoul(request.path.substr(1)));
    Note(request, path, true);
    std::string bytes = *stored;
    if (behaviour.corrupt) ++bytes.back();
    // httplib has no other way to send the whole.
    if (behaviour.ignore_ranges)
      const_cast<httplib::Request&>(request).ranges.clear();
    const size_t size = bytes.size();
    response.set_content_provider(
        size, "application/octet-stream",
        [bytes = std::move(bytes),
         most = static_cast<size_t>(behaviour.cut_after)](
            size_t offset, size_t length, httplib::DataSink& sink) {
          sink.write(bytes.data() + offset, std::min(length, most));
          return length <= most;
        });
  }

  std::vector<std::pair<std::string, const std::string*>> redirected_;
  Server second_{std::bind_front(&Servers::AnswerSecond, this)};
  Server first_{std::bind_front(&Servers::AnswerFirst, this)};
};

MockHub::Files MockHub::FilesIn(const fs::path& folder) {
  Files files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file())
      files[entry.path().lexically_relative(folder)] = Contents(entry.path());
  }
  return files;
}

MockHub::MockHub() : servers_(std::make_unique<Servers>()) {}
MockHub::~MockHub() = default;

std::string MockHub::endpoint() const { return servers_->endpoint(); }

std::string MockHub::Commit(const std::string& repository, const Files& files,
                            const std::string& revision) {
  const std::scoped_lock lock(servers_->mutex);
  std::string commit = Hash(EVP_sha1(), absl::StrCat(servers_->commits.size()));
  servers_->commits[commit] = files;
  servers_->refs[repository + "@" + revision] = commit;
  servers_->refs[repository + "@" + commit] = commit;
  return commit;
}

void MockHub::Behave(const Behaviour& behaviour) {
  const std::scoped_lock lock(servers_->mutex);
  servers_->behaviour = behaviour;
}

std::vector<MockHub::Request> MockHub::TakeRequests() {
  const std::scoped_lock lock(servers_->mutex);
  return std::exchange(servers_->requests, {});
}

std::vector<std::string> MockHub::TakeDownloads() {
  std::vector<std::string> files;
  for (const Request& request : TakeRequests()) {
    if (!request.file.empty() && !request.to_second_server)
      files.push_back(request.file);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace vla::test
