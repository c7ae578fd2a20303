#include "cli/completion/shells.h"

#include <algorithm>
#include <iostream>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "completion_scripts.h"

namespace vla {
namespace {

struct TypedLine {
  // Unquoted. The last is unfinished, and may be empty.
  std::vector<std::string> words = {""};
  // The quote that is still open, if any.
  char quote = 0;
};

bool BackslashEscapes(char letter, char quote, bool fish) {
  if (quote == '\'') return fish && absl::StrContains("'\\", letter);
  return quote == 0 || absl::StrContains("\"\\$`", letter);
}

TypedLine SplitTypedLine(std::string_view text, bool fish) {
  TypedLine line;
  bool in_word = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    const std::string_view next = text.substr(i + 1, 1);
    if (letter == '\\' && next == "\n" && line.quote != '\'') {
      ++i;
      continue;
    }
    if (line.quote == 0 && absl::ascii_isspace(letter)) {
      if (in_word) line.words.emplace_back();
      in_word = false;
      continue;
    }
    in_word = true;
    if (letter == '\\' &&
        (next.empty() || BackslashEscapes(next[0], line.quote, fish))) {
      line.words.back() += next;
      ++i;
    } else if (line.quote != 0 && letter == line.quote) {
      line.quote = 0;
    } else if (line.quote == 0 && (letter == '\'' || letter == '"')) {
      line.quote = letter;
    } else {
      line.words.back() += letter;
    }
  }
  return line;
}

// Bash inserts a candidate as it is. It closes an open quote, unless the
// candidate ends with one.
std::string QuoteForBash(std::string_view text, char open_quote) {
  std::string quoted;
  if (open_quote == '\'') {
    quoted = absl::StrReplaceAll(text, {{"'", R"('\'')"}});
  } else if (open_quote == '"') {
    quoted = absl::StrReplaceAll(text, {{"\"", R"(\")"},
                                        {"\\", R"(\\)"},
                                        {"$", R"(\$)"},
                                        {"`", R"(\`)"},
                                        {"!", R"("\!")"}});
  } else {
    for (const char letter : text) {
      if (absl::ascii_isprint(letter) && !absl::ascii_isalnum(letter) &&
          !absl::StrContains("-_.,=+/:@%", letter))
        quoted += '\\';
      quoted += letter;
    }
  }
  if (open_quote != 0 && quoted.ends_with(open_quote)) quoted += open_quote;
  return quoted;
}

std::string_view PathsName(Candidates::Paths paths) {
  if (paths == Candidates::Paths::kNone) return "none";
  return paths == Candidates::Paths::kFiles ? "files" : "folders";
}

}  // namespace

std::string AnswerShell(const Syntax& program,
                        std::span<const std::string> request) {
  if (request.size() < 2) return "";
  const std::string& shell = request[0];
  std::vector<std::string> words =
      SplitTypedLine(request[1], shell == "fish").words;
  // Variables may be set before the program's name.
  const auto name = std::ranges::find_if(words, [](const std::string& word) {
    return !absl::StrContains(word, '=');
  });
  if (words.end() - name < 2) return "";
  words.erase(words.begin(), name + 1);

  const Candidates found = FindCandidates(program, words);
  std::string answer =
      absl::StrCat(PathsName(found.paths), "\t", found.before_path, "\n");
  const TypedLine kept = SplitTypedLine(
      absl::StripSuffix(request[1], request.size() > 2 ? request[2] : ""),
      /*fish=*/false);
  for (const Candidates::Word& word : found.words) {
    std::string_view text = word.text;
    if (shell != "bash") {
      absl::StrAppend(&answer, text, "\t", word.description, "\n");
    } else if (absl::ConsumePrefix(&text, kept.words.back())) {
      absl::StrAppend(&answer, QuoteForBash(text, kept.quote), "\n");
    }
  }
  return answer;
}

absl::Status CompletionCommand(Client& /*client*/, const Options& options) {
  std::string_view script = kBashCompletion;
  if (options.shell == "zsh") script = kZshCompletion;
  if (options.shell == "fish") script = kFishCompletion;
  if (options.json) {
    PrintJson({{"shell", options.shell}, {"script", script}});
  } else {
    std::cout << script;
  }
  return absl::OkStatus();
}

}  // namespace vla
