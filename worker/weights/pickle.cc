#include "worker/weights/pickle.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/text.h"

namespace vla {
namespace {

using Kind = PickleValue::Kind;
using Items = std::vector<const PickleValue*>;

constexpr std::string_view kOrderedDict = "collections.OrderedDict";

// The format's stack machine. After an error its steps do no harm, so that only
// Run() has to look for one.
class Machine {
 public:
  Machine(std::string_view bytes,
          absl::FunctionRef<bool(std::string_view)> allowed,
          std::deque<PickleValue>& values)
      : rest_(bytes), allowed_(allowed), values_(values) {}

  absl::StatusOr<const PickleValue*> Run() {
    while (status_.ok()) {
      const auto code = static_cast<uint8_t>(Unsigned(1));
      if (code == '.') {
        const PickleValue* root = Pop();
        if (status_.ok()) return root;
      } else if (!Scalar(code) && !Container(code) && !Object(code) &&
                 !Bookkeeping(code)) {
        Fail(
            absl::StrFormat("has the operation 0x%02x, which plain data of "
                            "protocols 2 to 5 does not",
                            code));
      }
      if (++operations_ > Pickle::kMaxOperations ||
          std::ssize(values_) > Pickle::kMaxValues) {
        Fail(absl::StrCat("exceeds the limits of ", Pickle::kMaxValues,
                          " values and ", Pickle::kMaxOperations,
                          " operations"));
      }
    }
    return status_;
  }

  std::string_view rest() const { return rest_; }

 private:
  // Each of these four returns whether the operation is one of its own.

  bool Scalar(uint8_t code) {
    switch (code) {
      case 'N':
        return Push({});
      case 0x88:  // NEWTRUE
      case 0x89:  // NEWFALSE
        return Push({.kind = Kind::kBool, .integer = code == 0x88 ? 1 : 0});
      case 'K':
        return PushInteger(static_cast<int64_t>(Unsigned(1)));
      case 'M':
        return PushInteger(static_cast<int64_t>(Unsigned(2)));
      case 'J':
        return PushSigned(Take(4));
      case 0x8a:  // LONG1
        return PushSigned(Take(Unsigned(1)));
      case 0x8b:  // LONG4
        return PushSigned(Take(Unsigned(4)));
      case 'I': {  // Python 2 wrote an int of over 32 bits as text.
        int64_t integer = 0;
        if (!absl::SimpleAtoi(Line(), &integer)) Fail("has a bad integer");
        return PushInteger(integer);
      }
      case 'G':
        return Push(
            {.kind = Kind::kFloat,
             .number = std::bit_cast<double>(__builtin_bswap64(Unsigned(8)))});
      case 'U':   // SHORT_BINSTRING
      case 0x8c:  // SHORT_BINUNICODE
        return PushText(Kind::kText, 1);
      case 'T':
      case 'X':
        return PushText(Kind::kText, 4);
      case 0x8d:  // BINUNICODE8
        return PushText(Kind::kText, 8);
      case 'C':
        return PushText(Kind::kBytes, 1);
      case 'B':
        return PushText(Kind::kBytes, 4);
      case 0x8e:  // BINBYTES8
      case 0x96:  // BYTEARRAY8
        return PushText(Kind::kBytes, 8);
      default:
        return false;
    }
  }

  bool Container(uint8_t code) {
    switch (code) {
      case ')':
      case ']':
      case 0x8f:  // EMPTY_SET
        return Push({.kind = Kind::kList});
      case '}':
        return Push({.kind = Kind::kDict});
      case 0x85:  // TUPLE1
      case 0x86:
      case 0x87:
        return Push({.kind = Kind::kList, .items = PopSome(code - 0x84)});
      case 't':
      case 0x91:  // FROZENSET
        return Push({.kind = Kind::kList, .items = PopToMark()});
      case 'a':
        return Extend(Kind::kList, PopSome(1));
      case 'e':
      case 0x90:  // ADDITEMS
        return Extend(Kind::kList, PopToMark());
      case 's':
        return Extend(Kind::kDict, PopSome(2));
      case 'u':
        return Extend(Kind::kDict, PopToMark());
      default:
        return false;
    }
  }

  bool Object(uint8_t code) {
    switch (code) {
      case 'c': {
        const std::string_view module = Line();
        return PushGlobal(module, Line());
      }
      case 0x93: {  // STACK_GLOBAL
        const PickleValue* name = Pop();
        return PushGlobal(Pop()->text, name->text);
      }
      case 'R':
      case 0x81: {  // NEWOBJ
        const PickleValue* arguments = Pop();
        return PushCall(*Pop(), *arguments);
      }
      case 'b': {
        const PickleValue* state = Pop();
        Top()->state = state;
        return true;
      }
      case 'Q':
        return Push({.kind = Kind::kPersistent, .items = PopSome(1)});
      default:
        return false;
    }
  }

  bool Bookkeeping(uint8_t code) {
    switch (code) {
      case 0x80:  // PROTO
        if (Unsigned(1) > 5) Fail("has a protocol above 5");
        break;
      case 0x95:  // FRAME
        Take(8);
        break;
      case '(':
        marks_.push_back(stack_.size());
        break;
      case '0':
        Pop();
        break;
      case '1':
        PopToMark();
        break;
      case 'q':
      case 'r':
        memo_[Unsigned(code == 'q' ? 1 : 4)] = Top();
        break;
      case 0x94:  // MEMOIZE
        memo_.insert_or_assign(memo_.size(), Top());
        break;
      case 'h':
      case 'j':
        if (const auto found = memo_.find(Unsigned(code == 'h' ? 1 : 4));
            found != memo_.end()) {
          stack_.push_back(found->second);
        } else {
          Fail("refers to a value that it lacks");
        }
        break;
      default:
        return false;
    }
    return true;
  }

  void Fail(std::string_view why,
            absl::StatusCode code = absl::StatusCode::kDataLoss) {
    status_.Update({code, absl::StrCat("the pickle ", why)});
  }

  std::string_view Take(uint64_t count) {
    if (count > rest_.size()) {
      Fail("is cut short", absl::StatusCode::kOutOfRange);
      return {};
    }
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::string_view Line() {
    const std::string_view line = Take(rest_.find('\n'));
    Take(1);
    return line;
  }

  static uint64_t LowestFirst(std::string_view bytes, uint64_t fill) {
    for (const char byte : bytes | std::views::reverse)
      fill = fill << 8 | static_cast<uint8_t>(byte);
    return fill;
  }
  uint64_t Unsigned(int bytes) { return LowestFirst(Take(bytes), 0); }

  size_t Depth() const {
    return stack_.size() - (marks_.empty() ? 0 : marks_.back());
  }

  PickleValue* Top() {
    if (Depth() == 0) {
      Fail("takes a value that it has not made");
      Push({});
    }
    return stack_.back();
  }

  PickleValue* Pop() {
    PickleValue* top = Top();
    stack_.pop_back();
    return top;
  }

  Items PopSome(size_t count) {
    Items items(count);
    for (const PickleValue*& item : items | std::views::reverse) item = Pop();
    return items;
  }

  Items PopToMark() {
    if (marks_.empty()) {
      Fail("ends a list that it has not begun");
      return {};
    }
    Items items = PopSome(Depth());
    marks_.pop_back();
    return items;
  }

  bool Push(PickleValue value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }

  bool PushInteger(int64_t integer) {
    return Push({.kind = Kind::kInteger, .integer = integer});
  }

  bool PushSigned(std::string_view bytes) {
    if (bytes.size() > 8)
      return Push({.kind = Kind::kLargeInteger, .text = std::string(bytes)});
    const bool negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
    return PushInteger(
        static_cast<int64_t>(LowestFirst(bytes, negative ? ~uint64_t{0} : 0)));
  }

  bool PushText(Kind kind, int length_bytes) {
    return Push(
        {.kind = kind, .text = std::string(Take(Unsigned(length_bytes)))});
  }

  bool PushGlobal(std::string_view module, std::string_view name) {
    std::string global = absl::StrCat(module, ".", name);
    operations_ += std::ssize(global) / 64;
    if (global != kOrderedDict && !allowed_(global)) {
      Fail(absl::StrCat("names ", Quoted(global), ", which is not plain data"),
           absl::StatusCode::kInvalidArgument);
    }
    return Push({.kind = Kind::kGlobal, .text = std::move(global)});
  }

  bool PushCall(const PickleValue& callee, const PickleValue& arguments) {
    if (callee.kind != Kind::kGlobal || arguments.kind != Kind::kList)
      Fail("calls what is no function");
    // Copies count, since a few bytes can ask for the same one again.
    operations_ += std::ssize(arguments.items) + std::ssize(callee.text) / 8;
    if (callee.text != kOrderedDict)
      return Push(
          {.kind = Kind::kCall, .text = callee.text, .items = arguments.items});
    Push({.kind = Kind::kDict});
    if (arguments.items.empty()) return true;
    // Python 2 passed the entries as a list of pairs.
    for (const PickleValue* pair : arguments.items[0]->items) {
      if (pair->items.size() != 2) {
        Fail("has an OrderedDict that is not made of pairs");
        break;
      }
      Extend(Kind::kDict, pair->items);
      operations_ += 2;
    }
    return true;
  }

  bool Extend(Kind kind, const Items& items) {
    PickleValue& target = *Top();
    if (target.kind != kind || (kind == Kind::kDict && items.size() % 2 != 0)) {
      Fail("adds to what is no list or dictionary");
    } else {
      target.items.insert(target.items.end(), items.begin(), items.end());
    }
    return true;
  }

  std::string_view rest_;
  absl::FunctionRef<bool(std::string_view)> allowed_;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  absl::flat_hash_map<uint64_t, PickleValue*> memo_;
  int64_t operations_ = 0;
  absl::Status status_;
};

}  // namespace

const PickleValue* PickleValue::Find(std::string_view key) const {
  // From the end, since a later entry replaces an earlier one.
  for (size_t end = items.size(); kind == Kind::kDict && end > 0; end -= 2) {
    if (items[end - 2]->kind == Kind::kText && items[end - 2]->text == key)
      return items[end - 1];
  }
  return nullptr;
}

absl::StatusOr<Pickle> Pickle::Parse(
    std::string_view bytes, absl::FunctionRef<bool(std::string_view)> allowed) {
  Pickle pickle;
  Machine machine(bytes, allowed, pickle.values_);
  const absl::StatusOr<const PickleValue*> root = machine.Run();
  if (!root.ok()) return root.status();
  pickle.root_ = *root;
  pickle.size_ = std::ssize(bytes) - std::ssize(machine.rest());
  return pickle;
}

}  // namespace vla
