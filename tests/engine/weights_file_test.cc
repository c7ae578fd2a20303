// Against the files that tests/reference/weights.py had PyTorch write.
#include "worker/weights/weights_file.h"

#include <bit>

#include "common/base/random.h"
#include "tests/support/engine.h"
#include "tests/support/mutation.h"
#include "worker/weights/pickle.h"

namespace vla::test {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

fs::path Reference(const std::string& name) {
  return SourcePath("tests/reference/weights") / name;
}

void ExpectSame(const StoredTensors& actual, const fs::path& expected_file) {
  const TensorMap expected = Must(ReadSafetensors(expected_file));
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    const at::Tensor read = Must(actual.at(name).Read());
    EXPECT_EQ(read.scalar_type(), tensor.scalar_type()) << name;
    EXPECT_TRUE(
        read.to(at::kComplexDouble).equal(tensor.to(at::kComplexDouble)))
        << name;
  }
}

TEST(WeightsFileTest, EveryFormatGivesTheSameTensors) {
  const TensorMap plain = Must(ReadSafetensors(Reference("plain.safetensors")));
  EXPECT_TRUE(plain.at("whole").allclose(at::arange(24.0).view({2, 3, 4}) / 7));
  EXPECT_EQ(plain.at("bfloat16")[2].item<float>(), 6);
  for (const char* name : {"zip.pt", "zip64.pt", "protocol5.pt", "old.pth",
                           "nested.ckpt", "safetensors_shards", "bin_shards",
                           "bin_shards/pytorch_model.bin.index.json"}) {
    SCOPED_TRACE(name);
    ExpectSame(Must(OpenWeights(Reference(name))),
               Reference("plain.safetensors"));
  }
  ExpectSame(Must(OpenWeights(Reference("new_types.pt"))),
             Reference("new_types.safetensors"));
}

TEST(WeightsFileTest, WithinChoosesADictionary) {
  const fs::path file = Reference("nested.ckpt");
  EXPECT_TRUE(Must(Must(OpenWeights(file, "ema")).at("layers.0.weight").Read())
                  .equal(at::full({2}, 5.0)));
  EXPECT_TRUE(Must(OpenWeights(file, "optimizer.state")).contains("0.exp_avg"));
  EXPECT_THAT(ErrorOf(OpenWeights(file, "avg")),
              AllOf(HasSubstr("has no key"), HasSubstr("optimizer")));
  EXPECT_THAT(ErrorOf(OpenWeights(Reference("plain.safetensors"), "ema")),
              HasSubstr("remove `within`"));
}

TEST(WeightsFileTest, SaysWhatItWillNotRead) {
  const TempDir dir;
  const auto error = [](const fs::path& path) {
    const std::string text = ErrorOf(OpenWeights(path));
    EXPECT_THAT(text, HasSubstr(path.string()));
    return text;
  };
  EXPECT_THAT(error(Reference("code.pt")),
              AllOf(HasSubstr("fractions.Fraction"), HasSubstr("state_dict")));
  EXPECT_THAT(error(Reference("compressed.pt")), HasSubstr("compressed"));
  EXPECT_THAT(error(dir.path()), HasSubstr("has no weights"));
  EXPECT_THAT(error(Write(dir / "a.pt", "<html>")), HasSubstr("is neither"));
  EXPECT_THAT(error(Write(dir / "b.pt", "version https://git-lfs.github.com")),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(error(dir.path()), HasSubstr("a.pt, b.pt; give the path"));
}

TEST(WeightsFileTest, RefusesSafetensorsWhoseHeaderDisagreesWithItsBytes) {
  const TempDir dir;
  const auto error = [&](const std::string& shape, const std::string& span) {
    const std::string header =
        R"({"a": {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]},
            "b": {"dtype": "U8", "shape": )" +
        shape + R"(, "data_offsets": )" + span + "}}";
    const auto size = std::bit_cast<std::array<char, 8>>(header.size());
    return ErrorOf(OpenWeights(Write(
        dir / "file", std::string(size.data(), 8) + header + "12345678")));
  };
  EXPECT_EQ(error("[2, 2]", "[4, 8]"), "ok");
  EXPECT_THAT(error("[4]", "[2, 6]"), HasSubstr("overlap"));
  EXPECT_THAT(error("[2]", "[4, 6]"), HasSubstr("goes on past"));
  EXPECT_THAT(error("[5]", "[4, 9]"), HasSubstr("outside the file"));
  EXPECT_THAT(error("[3]", "[4, 8]"), HasSubstr("differs from its size"));
  for (const char* shape : {"[4.5]", "[-2, -2]", "[4294967296, 4294967296]"})
    EXPECT_THAT(error(shape, "[4, 8]"), HasSubstr("not a whole")) << shape;
  EXPECT_THAT(error(std::string(99, '['), "[4, 8]"), HasSubstr("64 levels"));
}

class ShardsTest : public ::testing::Test {
 protected:
  ShardsTest() { fs::copy(Reference("safetensors_shards"), folder_); }
  std::string Error() const { return ErrorOf(OpenWeights(folder_)); }

  TempDir dir_;
  const fs::path folder_ = dir_ / "model";
  const fs::path index_ = folder_ / "model.safetensors.index.json";
  const std::string first_ = "model-00001-of-00002.safetensors";
};

TEST_F(ShardsTest, FollowsTheCachesLinksAndDiffusersNames) {
  fs::rename(folder_ / first_, dir_ / "blob");
  fs::create_symlink("../blob", folder_ / first_);
  fs::rename(index_,
             folder_ / "diffusion_pytorch_model.safetensors.index.json");
  ExpectSame(Must(OpenWeights(folder_)), Reference("plain.safetensors"));
}

TEST_F(ShardsTest, NeedsNoIndexButAllShards) {
  fs::rename(index_, dir_ / "index");
  ExpectSame(Must(OpenWeights(folder_)), Reference("plain.safetensors"));
  fs::remove(folder_ / first_);
  EXPECT_THAT(Error(), HasSubstr("not all of the shards"));
  fs::rename(dir_ / "index", index_);
  EXPECT_THAT(Error(), AllOf(HasSubstr("a shard of"), HasSubstr(first_)));
}

TEST_F(ShardsTest, RefusesAnIndexThatLeavesItsFolderOrDisagrees) {
  const std::string whole = Contents(index_);
  fs::copy(folder_ / first_, dir_ / first_);
  for (const fs::path& outside : {fs::path("..") / first_, dir_ / first_}) {
    Replace(Write(index_, whole), first_, outside.string());
    EXPECT_THAT(Error(), HasSubstr("outside the index's folder"));
  }
  Replace(Write(index_, whole), "\"whole\"", "\"other\"");
  EXPECT_THAT(Error(), HasSubstr("which is not listed"));
  Replace(Write(index_, whole), "\"whole\"",
          R"("other": ")" + first_ + R"(", "whole")");
  EXPECT_THAT(Error(), AllOf(HasSubstr("lacks"), HasSubstr("other")));
}

TEST(WeightsFileTest, RefusesEveryTruncation) {
  const TempDir dir;
  for (const std::string name : {"zip.pt", "old.pth", "plain.safetensors"}) {
    const fs::path cut = Write(dir / name, Contents(Reference(name)));
    for (auto size = static_cast<int64_t>(fs::file_size(cut)) - 1; size >= 0;
         size -= 7) {
      fs::resize_file(cut, size);
      EXPECT_THAT(ErrorOf(OpenWeights(cut)), HasSubstr(cut.string())) << size;
    }
  }
}

TEST(WeightsFileTest, WhatOpensAfterRandomDamageCanBeRead) {
  const TempDir dir;
  fs::copy(Reference("bin_shards"), dir.path());
  RandomStream random(1);
  for (const fs::path name :
       {"zip.pt", "zip64.pt", "protocol5.pt", "nested.ckpt", "old.pth",
        "plain.safetensors", "bin_shards/pytorch_model.bin.index.json"}) {
    const std::string whole = Contents(Reference(name));
    int opened = 0;
    for (int round = 0; round < FuzzRounds(300); ++round) {
      fs::remove(dir /
                 name.filename());  // Overwriting would wait for the disk.
      const auto tensors =
          OpenWeights(Write(dir / name.filename(), Mutated(whole, random)));
      if (!tensors.ok()) continue;
      ++opened;
      for (const auto& [key, tensor] : *tensors) Must(tensor.Read());
    }
    EXPECT_GT(opened, 0) << name;
  }
}

TEST(WeightsFileTest, ReadsLargeTensorsInPiecesIntoAnyLayout) {
  const at::Tensor values = at::randn({3, 700, 1100});
  const at::Tensor turned = values.permute({2, 0, 1});
  size_t largest_read = 0;
  const StoredTensor stored = Must(StoredTensor::Create(
      {at::kFloat, turned.sizes().vec(), turned.strides().vec()},
      [&](int64_t offset, std::span<char> out) {
        largest_read = std::max(largest_read, out.size());
        std::copy_n(static_cast<char*>(values.data_ptr()) + offset, out.size(),
                    out.begin());
        return absl::OkStatus();
      },
      static_cast<int64_t>(values.nbytes())));
  const at::Tensor target = at::empty(turned.sizes(), at::kDouble);
  Must(stored.ReadInto(target));
  EXPECT_TRUE(target.equal(turned.to(at::kDouble)));
  EXPECT_TRUE(
      Must(stored.Narrow(0, 5, 90).Read()).equal(turned.narrow(0, 5, 90)));
  EXPECT_LE(largest_read, 4 << 20);
}

absl::StatusOr<Pickle> Unpickle(const std::string& bytes) {
  return Pickle::Parse(bytes, [](std::string_view) { return false; });
}

TEST(PickleTest, ReadsPlainValues) {
  // pickle.dumps({"a": [-2, 2**40, -1.5, b"x", None, True]}, 4), and more
  // bytes.
  const std::string bytes =
      "\x80\x04\x95\x26\0\0\0\0\0\0\0}\x94\x8c\x01"
      "a\x94]\x94(J\xfe\xff\xff\xff\x8a\x06\0\0\0\0\0\x01G\xbf\xf8\0\0\0\0\0\0"
      "C\x01x\x94N\x88"
      "es."s;
  const Pickle pickle = Must(Unpickle(bytes + "more"));
  EXPECT_EQ(pickle.size(), bytes.size());
  const auto& items = pickle.root().Find("a")->items;
  ASSERT_EQ(items.size(), 6);
  EXPECT_EQ(items[0]->integer, -2);
  EXPECT_EQ(items[1]->integer, int64_t{1} << 40);
  EXPECT_EQ(items[2]->number, -1.5);
  EXPECT_EQ(items[3]->text, "x");
  EXPECT_EQ(items[4]->kind, PickleValue::Kind::kNone);
  EXPECT_EQ(items[5]->integer, 1);
}

TEST(PickleTest, RefusesCallablesAndWhatExceedsItsLimits) {
  EXPECT_THAT(ErrorOf(Unpickle("cmath\nsqrt\nK\x04\x85R.")),
              HasSubstr("math.sqrt"));
  EXPECT_THAT(ErrorOf(Unpickle("\x8c\x04math\x8c\x04sqrt\x93.")),
              HasSubstr("math.sqrt"));
  EXPECT_THAT(ErrorOf(Unpickle("(imath\nsqrt\n.")), HasSubstr("0x69"));
  EXPECT_THAT(ErrorOf(Unpickle(std::string(Pickle::kMaxOperations + 1, '('))),
              HasSubstr("limits"));
  // Depth alone costs no stack.
  Must(Unpickle("N" + std::string(200'000, '\x85') + "."));
}

TEST(PickleTest, AFileThatContainsItselfIsRefused) {
  const TempDir dir;
  const std::string old = Contents(Reference("old.pth"));
  const size_t contents = old.find("\x80\x02"s + "ccollections");
  const fs::path file =
      Write(dir / "loop.pth", old.substr(0, contents) + "]q\x01h\x01" + "a.].");
  EXPECT_THAT(ErrorOf(OpenWeights(file)), HasSubstr("32 levels"));
}

}  // namespace
}  // namespace vla::test
