// Hosts' names and addresses, as text. Nothing here asks the DNS.
#ifndef VLA_COMMON_NET_ADDRESS_H_
#define VLA_COMMON_NET_ADDRESS_H_

#include <string>
#include <string_view>

namespace vla {

// Of a URL or of HOST[:PORT], in lower case and without brackets.
std::string HostOf(std::string_view address);

// Of either version.
bool IsIpAddress(const std::string& host);

// "localhost", or an address that never leaves the machine.
bool IsLoopback(const std::string& host);

}  // namespace vla

#endif  // VLA_COMMON_NET_ADDRESS_H_
