// What the scripts in this folder ask vlactl at each Tab:
//
//   vlactl __complete SHELL LINE [END]
//
// LINE is the command as typed, up to the cursor. END is the part of it that
// bash will replace. The answer's first line is "none", "files" or "folders", a
// tab, and what precedes the path in its word. Each further line is a
// candidate: for bash, quoted text to put in place of END; for the others the
// whole word, a tab, and a description. Nothing in it is ever evaluated.
#ifndef VLA_CLI_COMPLETION_SHELLS_H_
#define VLA_CLI_COMPLETION_SHELLS_H_

#include <span>
#include <string>

#include "cli/completion/candidates.h"

namespace vla {

inline constexpr char kCompleteCommand[] = "__complete";

// `request` is what follows kCompleteCommand.
std::string AnswerShell(const Syntax& program,
                        std::span<const std::string> request);

}  // namespace vla

#endif  // VLA_CLI_COMPLETION_SHELLS_H_
