// Users' tensors, in and out.
#include "harness/cases/case_folder.hpp"

#include <Eigen/Core>

#include "harness/files.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

using harness::NpyArray;
using harness::Shape;

std::vector<double> values_of(const std::string& path) {
  const NpyArray array(path);
  std::vector<double> values;
  values.reserve(array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) values.push_back(array[i]);
  return values;
}

/// With a header of this version, and with these elements' bytes reversed if the type says '>'.
template <class Element>
void save_raw(const std::string& type, const std::string& rest, std::vector<Element> elements, int version = 1) {
  const std::string header = "{'descr': '" + type + "', " + rest + ", }\n";
  std::string bytes = std::string("\x93NUMPY") + static_cast<char>(version) + '\0' + static_cast<char>(header.size());
  bytes.append(version == 1 ? 1 : 3, '\0').append(header);
  for (Element& element : elements) {
    std::string own(reinterpret_cast<const char*>(&element), sizeof(Element));
    if (type[0] == '>') std::reverse(own.begin(), own.end());
    bytes += own;
  }
  harness::write_text("a.npy", bytes);
}

class Npy : public InFolder {};

TEST_F(Npy, ReadsEveryWidthInEitherByteOrder) {
  const auto check = []<class Element>(const std::string& type, Element /*example*/) {
    for (const std::string order : {"<", ">", "=", ""}) {
      save_raw(order + type, "'fortran_order': False, 'shape': (2,)", std::vector{Element(3), Element(100)},
               order == "<" ? 1 : 2);
      EXPECT_EQ(values_of("a.npy"), (std::vector{3.0, 100.0})) << order << type;
    }
  };
  check("i1", std::int8_t{});
  check("i2", std::int16_t{});
  check("i4", std::int32_t{});
  check("i8", std::int64_t{});
  check("u1", std::uint8_t{});
  check("u2", std::uint16_t{});
  check("u4", std::uint32_t{});
  check("u8", std::uint64_t{});
  check("f2", Eigen::half{});
  check("f4", float{});
  check("f8", double{});
  check("f16", 0.0L);
}

TEST_F(Npy, ReadsFortranOrder) {
  save_raw("<i4", "'fortran_order': True, 'shape': (2, 3, 2)", std::vector{0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11});
  EXPECT_EQ(values_of("a.npy"), (std::vector<double>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
}

TEST_F(Npy, NamesWhatIsWrong) {
  const auto error = [] { return usage_error_of([] { values_of("a.npy"); }); };
  EXPECT_TRUE(contains(error(), "a.npy: cannot be read"));
  save_raw("<f4", "'fortran_order': False, 'shape': (1000000000, 1000000000, 9)", std::vector{1.0F});
  EXPECT_TRUE(contains(error(), "is truncated: shape (1000000000, 1000000000, 9)"));
  save_raw("<c8", "'fortran_order': False, 'shape': (1,)", std::vector{1.0});
  EXPECT_TRUE(contains(error(), "holds '<c8', not floats or integers"));
  save_raw("<f4", "'fortran_order': False", std::vector{1.0F});
  EXPECT_TRUE(contains(error(), "damaged header"));
  harness::write_text("a.npy", "PK\3\4 and then an archive");
  EXPECT_TRUE(contains(error(), "zip archive"));
}

/// Two utterances with equal logits: (T=1, L=1) and (T=2, L=0), with junk in all the padding.
class Folder : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    save("case/scores.npy", {2, 2, 2, 2},
         std::vector<float>{0, 0, 0, 0, NAN, NAN, NAN, NAN, 0, 0, NAN, NAN, 0, 0, NAN, NAN});
    save("case/labels.npy", {2, 1}, std::vector{1, -77});
    save("case/frame_lengths.npy", {2}, std::vector{1, 2});
    save("case/label_lengths.npy", {2}, std::vector{1, 0});
  }

  static void expect_refusal(const std::string& message, const std::string& flags = "") {
    const Exit exit = rnntlab("loss --case case --out out " + flags);
    EXPECT_EQ(exit.status, 2);
    EXPECT_TRUE(contains(exit.output, message));
    EXPECT_FALSE(std::filesystem::exists("out"));
  }

  static void expect_near(const std::string& path, const std::vector<double>& wanted) {
    const std::vector<double> got = values_of(path);
    ASSERT_EQ(got.size(), wanted.size());
    for (std::size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], wanted[i], 1e-6) << i;
  }
};

TEST_F(Folder, NamesTransposedCtcScores) {
  save("case/scores.npy", {2, 3, 2}, std::vector<float>(12));
  expect_refusal("with N = 2, got (2, 3, 2); is it transposed?", "--op ctc");
}

TEST_F(Folder, RefusesIntegersThatMayBeTheBitsOfItsScores) {
  save("case/scores.npy", {2, 2, 2, 2}, std::vector(16, 0x3F80));
  expect_refusal("holds integers, which may be the bits of bf16 values", "--dtype bf16");
  EXPECT_EQ(rnntlab("loss --case case --out out").status, 0);
}

TEST_F(Folder, LossGivesGradientsInTheShapeOfTheScoresFromAnyLayout) {
  harness::write_text("case/case.json", "\xEF\xBB\xBF{\"Fastemit-Lambda\": \"0.5\", \"blank\": 0.0}\r\n");
  for (const std::string backend : {"reference", "cpu-dense", "cpu-compact"}) {
    ASSERT_EQ(rnntlab("loss --case case --out out --backend " + backend).status, 0);
    expect_near("out/costs.npy", {2 * std::log(2), 2 * std::log(2)});
    expect_near("out/grads.npy", {0.75, -0.75, -0.5, 0.5, 0, 0, 0, 0, -0.5, 0.5, 0, 0, -0.5, 0.5, 0, 0});
    EXPECT_EQ(NpyArray("out/grads.npy").shape(), (Shape{2, 2, 2, 2}));
  }
  ASSERT_EQ(rnntlab("loss --case case --out out --backend cpu-gather --input log-probs --fastemit-lambda 0").status, 0);
  expect_near("out/grads.npy", {0, -1, -1, 0, 0, 0, 0, 0, -1, 0, 0, 0, -1, 0, 0, 0});
}

TEST_F(Folder, TakesCompactScoresAndPackedLabels) {
  save("case/scores.npy", {4, 2}, std::vector<float>(8));
  save("case/labels.npy", {1}, std::vector{1});
  ASSERT_EQ(rnntlab("loss --case case --out out --backend cpu-dense").status, 0);
  expect_near("out/grads.npy", {0.5, -0.5, -0.5, 0.5, -0.5, 0.5, -0.5, 0.5});
  EXPECT_EQ(rnntlab("verify --case case").status, 0);
}

TEST_F(Folder, RefusesBadInputAndWritesNothing) {
  expect_refusal("utterance 0, position 0: label 1 is the blank", "--blank last");
  expect_refusal("blank: 2 is outside V = 2", "--blank 2");
  expect_refusal("expected shape (T, N, V)", "--op ctc");
  expect_refusal("does not take logits input", "--backend cpu-gather");
  expect_refusal("not a sweep of 2", "--fastemit-lambda 0,1");
  save("case/labels.npy", {2, 1}, std::vector{2, 0});
  expect_refusal("label 2 is not a class from 0 to 1");
  save("case/frame_lengths.npy", {2}, std::vector{1, 3});
  expect_refusal("frame_lengths.npy: utterance 1 has length 3; the scores allow 1 to 2");
  save("case/frame_lengths.npy", {3}, std::vector{1, 1, 1});
  expect_refusal("expected one length for each of 2 utterances, got shape (3,)");
  harness::write_text("case/case.json", R"({"fastemit_lambda": "0,5"})");
  expect_refusal("case.json: fastemit_lambda: expected one value, got 2");
  harness::write_text("case/case.json", R"({"lambda": 1})");
  expect_refusal("case.json: unknown setting 'lambda'");
  harness::write_text("case/case.json", R"({"format_version": 2})");
  expect_refusal("has format_version 2, and this rnntlab reads 1 to 1");
}

TEST_F(Folder, AlignWritesFramesShapedLikeTheLabels) {
  const Exit exit = rnntlab("align --case case --out out");
  EXPECT_TRUE(contains(exit.output, "mean emission frame 0.000 over 1 labels"));
  expect_near("out/frames.npy", {0, -1});
  expect_near("out/path_scores.npy", {-2 * std::log(2), -2 * std::log(2)});
  EXPECT_EQ(rnntlab("align --case case --out out --chunk 4").status, 2);
}

TEST_F(Folder, AlignGivesTheSameInChunks) {
  harness::write_case_folder(batch_of("op=ctc N=4 T=70 U=20 lengths=ragged labels=repeated dtype=bf16"), "case");
  expect_same_alignment_in_chunks(9);
  EXPECT_EQ(harness::NpyArray("whole/path.npy").shape(), (harness::Shape{4, 70}));
  EXPECT_EQ(harness::NpyArray("whole/ends.npy").shape(), (harness::Shape{4, 19}));
}

}  // namespace
}  // namespace rnntlab::tests
