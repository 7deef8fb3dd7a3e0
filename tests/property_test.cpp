// Every check of verify, on seeded random shapes and settings.
#include "harness/cases/op.hpp"
#include "harness/cases/random.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/text.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

std::string random_settings(const api::KernelInfo& info, int seed) {
  const harness::Random random(seed);
  int draws = 0;
  const auto up_to = [&](int most) { return 1 + random.at(++draws).below(most); };
  const auto one_of = [&](const char* choices) {
    const std::vector<std::string> words = harness::split(choices, ',');
    return words[up_to(static_cast<int>(words.size())) - 1];
  };
  const harness::Op& op = *harness::find_op(info.operation->name);
  const auto pick = [&](const auto& offered) { return name_of(offered[up_to(static_cast<int>(offered.size())) - 1]); };
  // One draw to a statement: the order of a call's arguments is the compiler's to choose.
  std::string settings = fmt::format("seed={} op={}", seed, op.name());
  const auto add = [&](const char* key, const auto& value) {
    if (op.takes(harness::find_axis(key))) settings += fmt::format(" {}={}", key, value);
  };
  add("N", up_to(6));
  add("T", up_to(seed % 4 == 0 ? 150 : 20));
  add("U", up_to(seed % 5 == 0 ? 100 : 12) + (op.name() == "ranges" ? 1 : 0));
  add("V", (op.name() == "tdt" ? 6 : 1) + up_to(seed % 7 == 0 ? 300 : 12));
  add("H", up_to(seed % 3 == 0 ? 150 : 20));
  add("model", one_of("untrained,trained,decoys"));
  add("dropout", one_of("0,0.2"));
  add("input", one_of(info.layouts.front() == "gather" ? "log-probs" : "logits,log-probs"));
  add("dtype", pick(info.element_types));
  add("lengths", one_of("full,ragged,overpadded,speech,tight"));
  add("scores", kNames<harness::ScorePattern>[up_to(kNames<harness::ScorePattern>.size()) - 1]);
  add("labels", one_of("random,repeated"));
  add("blank", one_of("first,middle,last"));
  add("weights", one_of("ones,uneven"));
  add("clamp", one_of("0,0,0.2"));
  add("zero_infinity", one_of("false,true"));
  add("misalign", one_of("none,scores,both"));
  add("index_type", one_of("int32,int64"));
  add("batch_major", one_of("false,true"));
  add("fastemit_lambda", one_of("0,0.01,2"));
  return settings;
}

class RandomCases : public testing::TestWithParam<std::string> {};

TEST_P(RandomCases, PassEveryCheck) {
  SKIP_UNLESS_AVAILABLE(GetParam());
  const api::Kernel& backend = *api::find_kernel(GetParam());
  const int seeds = backend.info().operation->name == "joiner" ? 40 : 150;
  for (int seed = 0; seed < seeds; ++seed)
    ASSERT_TRUE(passes_every_check(backend, random_settings(backend.info(), seed)));
}

INSTANTIATE_TEST_SUITE_P(, RandomCases, testing::ValuesIn(backend_names([](const api::KernelInfo&) { return true; })),
                         test_name);

class Suites : public InFolder {};

TEST_F(Suites, CiPassesOnTheCpu) { EXPECT_GT(sweep("verify --suite ci --backend 'cpu-*'", 0).results.size(), 2000U); }

TEST_F(Suites, SmokePassesOnTheGpu) {
  SKIP_UNLESS_AVAILABLE("cuda-dense");
  EXPECT_TRUE(sweep("verify --suite smoke --backend 'cuda-*' --require-gpu", 0).findings.empty());
}

TEST_F(Suites, TheReferenceBackendsRoundToTheStrictGrade) {
  EXPECT_TRUE(sweep("verify --suite smoke --backend 'reference*'", 0).findings.empty());
}

}  // namespace
}  // namespace rnntlab::tests
