// What may stand where the cursor is, whichever shell asks.
#ifndef VLA_CLI_COMPLETION_CANDIDATES_H_
#define VLA_CLI_COMPLETION_CANDIDATES_H_

#include <cstdint>
#include <string>
#include <vector>

namespace vla {

// The grammar of vlactl, or of one of its commands, without the parser's types.
struct Syntax {
  struct Argument {
    // Such as "--follow" and "-f". None for a positional argument.
    std::vector<std::string> flags;
    // What the help calls its value, which decides how that is completed: JOB,
    // GROUP, WORKER, FAMILY, DIR, FILE, NAME.ending, KEY=..., or a|b|c. Empty
    // for a flag that takes none.
    std::string value;
    std::string description;
    bool repeats = false;
  };

  std::string name;
  std::string description;
  std::vector<Argument> arguments;
  std::vector<Syntax> commands;
};

struct Candidates {
  struct Word {
    // The whole word, unquoted. One that ends in "." or "=" goes on.
    std::string text;
    std::string description;
  };
  enum class Paths : uint8_t { kNone, kFiles, kFolders };

  // Printable, and each starts with what was typed.
  std::vector<Word> words;
  // The shell lists these itself, for the part of the word after `before_path`.
  Paths paths = Paths::kNone;
  std::string before_path;
};

// `words` follow the program's name; the last, perhaps empty, is being typed.
// Asks a coordinator that is running, for a second at most, and starts none.
Candidates FindCandidates(const Syntax& program,
                          const std::vector<std::string>& words);

}  // namespace vla

#endif  // VLA_CLI_COMPLETION_CANDIDATES_H_
