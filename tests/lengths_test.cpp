// Lengths files, and the models that draw lengths.
#include "harness/cases/lengths.hpp"

#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

class LengthsFile : public InFolder {
 protected:
  static std::string lengths_in(const std::string& text) {
    harness::write_text("lengths.csv", text);
    std::string read;
    const std::string error = usage_error_of([&] {
      for (const auto [frames, labels] : harness::read_lengths_file("lengths.csv"))
        read += fmt::format("{}/{} ", frames, labels);
    });
    return read.empty() ? error : read;
  }
};

TEST_F(LengthsFile, ReadsLengthsAsPeopleSaveThem) {
  for (const char* text :
       {"frames,labels\n433,101\n288,0", "\xEF\xBB\xBFLabels;Frames\r\n101;433\r\n0;288\r\n",
        "My corpus\n\nFRAMES\tid\tlabels\n433\ta\t101\n\n288\tb\t0\n\t\t\n", "frames,labels\r433,101\r288,0\r",
        "# frames,labels\n# Two of them.\n4.33e+02,1.01e+02\n2.88e+02,0.0e+00\n",
        ",text,frames,labels\n0,\"one, \"\"two\"\"\nthree\",433.0,101.0\n1,5\" nail, 288 ,\"0\"\n"}) {
    EXPECT_EQ(lengths_in(text), "433/101 288/0 ") << text;
  }
}

TEST_F(LengthsFile, ReadsTranscriptsWhetherOrNotTheirWriterQuotedThem) {
  for (const char* text : {"text\tframes\tlabels\n\"He said\t433\t101\n\"Go\" home\t288\t0\n",
                           "frames\tlabels\ttext\n433\t101\t\"never closed\n288\t0\tb\n",
                           "|text|frames|labels\n0|\"one\ntwo\"|433|101\n1|b|288|0\n",
                           "text,frames,labels\n\"# 1 hit\",433,101\n# A \"comment\nb\",288,0\n"}) {
    EXPECT_EQ(lengths_in(text), "433/101 288/0 ") << text;
  }
}

TEST_F(LengthsFile, NamesALineOfLengthsThatHasTwoMeanings) {
  EXPECT_TRUE(contains(lengths_in("text\tframes\tlabels\n\"He said\t12\t3\ngo home\"\t40\t7\n"), "line 2: a quote"));
  EXPECT_TRUE(contains(lengths_in("a\tb\tframes\tlabels\tid\n\"x\ty\"\t9\t2\t7\n"), "line 2: a quote"));
  EXPECT_TRUE(contains(lengths_in("text,frames,labels\n\"a\nb\",4,1\n# 1 hit,5,2\n"), "line 4: starts with '# '"));
}

TEST_F(LengthsFile, RefusesLengthsPastItsLimits) {
  std::string quotes;
  for (int i = 0; i < 100'000; ++i) quotes += "\" \"";
  EXPECT_TRUE(contains(lengths_in("frames,labels\n" + quotes), "line 2: frames"));
  EXPECT_TRUE(contains(lengths_in("frames,labels\n" + std::string(1'000'001, '"')), "line 2: is longer than 1 MB"));
  EXPECT_TRUE(contains(lengths_in(std::string(1000, '\n') + "frames,labels\n4,1\n"), "none of the first 1000 lines"));
}

TEST_F(LengthsFile, NamesTheLineOfLengthsThatItCannotRead) {
  EXPECT_TRUE(contains(lengths_in("frames,labels\n4,1\n\n1.000,2\n"), "line 4: frames: expected a whole number"));
  EXPECT_TRUE(contains(lengths_in("frames,labels\n1,433,101\n"), "line 2: has 3 values under 2 headings"));
  EXPECT_TRUE(contains(lengths_in("frames,labels\n0,1\n"), "line 2: frames"));
  EXPECT_TRUE(contains(lengths_in("frames,labels\n5\n"), "line 2: labels"));
  EXPECT_TRUE(contains(lengths_in("frames,labels\n#N/A,1\n"), "line 2: frames"));
  EXPECT_TRUE(contains(lengths_in("433,101\n"), "no line has the headings"));
  EXPECT_TRUE(contains(lengths_in(std::string("\xFF\xFE"
                                              "f\0r\0",
                                              6)),
                       "UTF-16"));
}

TEST(LengthModels, KeepWithinTheTensorAndTightCtcSitsOnTheEdge) {
  for (const auto [frames, labels] : batch_of("N=200 T=437 U=102 lengths=speech").lengths) {
    EXPECT_TRUE(frames >= 1 && frames <= 437 && labels >= 0 && labels <= 101);
  }
  const harness::Batch tight = batch_of("op=ctc N=2 T=99 U=10 labels=repeated lengths=tight");
  EXPECT_EQ(tight.lengths[0].frames, 9 + tight.repeats(0));
  EXPECT_EQ(tight.lengths[1].frames, 8 + tight.repeats(1));
}

}  // namespace
}  // namespace rnntlab::tests
