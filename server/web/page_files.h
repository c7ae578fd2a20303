#ifndef VLA_SERVER_WEB_PAGE_FILES_H_
#define VLA_SERVER_WEB_PAGE_FILES_H_

#include <span>
#include <string_view>

namespace vla {

struct PageFile {
  std::string_view name;
  std::string_view content;
};

// Those of page/, which embed.cmake compiles in.
std::span<const PageFile> PageFiles();

}  // namespace vla

#endif  // VLA_SERVER_WEB_PAGE_FILES_H_
