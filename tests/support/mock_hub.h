// The parts of the Hugging Face Hub's API that a download uses, on loopback.
#ifndef VLA_TESTS_SUPPORT_MOCK_HUB_H_
#define VLA_TESTS_SUPPORT_MOCK_HUB_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace vla::test {

// Like the Hub it lists files in pages, and redirects requests for large ones,
// here those of 1 kB or more, to a second server. Thread-safe.
class MockHub {
 public:
  // Contents by path.
  using Files = std::map<std::string, std::string>;
  static Files FilesIn(const fs::path& folder);

  MockHub();
  ~MockHub();

  std::string endpoint() const;
  // `repository` is such as "models/owner/name". Returns the new commit, which
  // `revision` then names.
  std::string Commit(const std::string& repository, const Files& files,
                     const std::string& revision = "main");

  struct Behaviour {
    // If set, the first server refuses requests without it.
    std::string token = {};
    // If set, the answer to every request.
    int status = 0;
    // The second server hangs up after this many bytes of an answer,
    int64_t cut_after = INT64_MAX;
    bool ignore_ranges = false;
    // or changes a byte.
    bool corrupt = false;
  };
  void Behave(const Behaviour& behaviour);

  struct Request {
    // Of the file, if it is for one.
    std::string file;
    bool to_second_server;
    std::string authorization;
    std::string range;
  };
  // Those since the last call.
  std::vector<Request> TakeRequests();
  // The files that the first server was asked for since then, sorted.
  std::vector<std::string> TakeDownloads();

 private:
  class Servers;
  std::unique_ptr<Servers> servers_;
};

}  // namespace vla::test

#endif  // VLA_TESTS_SUPPORT_MOCK_HUB_H_
