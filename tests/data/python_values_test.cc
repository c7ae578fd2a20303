#include "worker/data/python_values.h"

#include "tests/support/mutation.h"
#include "tests/support/testing.h"

namespace vla::test::python_values {
namespace {

constexpr std::array kPickles = {"2.pkl", "4.pkl", "5.pkl"};

std::string Written(const std::string& name) {
  return Contents(SourcePath("tests/reference/python_values") / name);
}

void ExpectTheNumbers(const NumberArray& array) {
  std::vector<double> values(array.size());
  for (int64_t i = 0; i < array.size(); ++i) values[i] = array[i];
  EXPECT_THAT(array.shape, ElementsAre(2, 3));
  EXPECT_THAT(values, ElementsAre(1, 2, 3, 4, 5, 200));
}

TEST(PythonValuesTest, ReadsEveryTypeOrderAndProtocol) {
  for (const char* name : kPickles) {
    SCOPED_TRACE(name);
    const Pickle pickle = Must(ParsePlainData(Written(name)));
    const auto all = [&](const char* key) {
      return Must(AsItems(*pickle.root().Find(key)));
    };
    EXPECT_EQ(all("numbers").size(), 17);
    for (const PickleValue* value : all("numbers"))
      ExpectTheNumbers(Must(AsNumbers(*value)));
    for (const PickleValue* value : all("integers"))
      EXPECT_EQ(Must(AsInteger(*value)), 7);
    for (const PickleValue* value : all("texts"))
      EXPECT_EQ(Must(AsText(*value)), "caf\u00e9");
  }
  ExpectTheNumbers(Must(ParseNpy(Written("fortran.npy"))));
}

TEST(PythonValuesTest, RefusesAnyOtherCallableEvenInsideATensor) {
  EXPECT_THAT(ErrorOf(ParsePlainData("\x80\x02"
                                     "cos\nsystem\n)R.")),
              HasSubstr("\"os.system\", which is not plain data"));
  std::string file = Written("4.pkl");
  file.replace(file.find("torch\nDoubleStorage"), 5, "other");
  const Pickle pickle = Must(ParsePlainData(file));
  EXPECT_THAT(ErrorOf(AsNumbers(*pickle.root().Find("numbers")->items[8])),
              HasSubstr("other.DoubleStorage"));
}

TEST(PythonValuesTest, DamageGivesAnErrorOrAnArrayThatHoldsItsShape) {
  RandomStream random(0);
  int arrays = 0;
  const auto check = [&](const absl::StatusOr<NumberArray>& array) {
    if (!array.ok()) return;
    uint64_t size = 1;
    for (const int64_t side : array->shape) size *= side;
    EXPECT_EQ(array->size(), size);
    ++arrays;
  };
  for (int round = 0; round < FuzzRounds(600); ++round) {
    check(ParseNpy(Mutated(Written("fortran.npy"), random)));
    const auto pickle =
        ParsePlainData(Mutated(Written(kPickles[round % 3]), random));
    if (!pickle.ok()) continue;
    for (const PickleValue& value : pickle->values()) {
      check(AsNumbers(value));
      AsText(value).IgnoreError();
    }
  }
  EXPECT_GT(arrays, 0);
}

}  // namespace
}  // namespace vla::test::python_values
