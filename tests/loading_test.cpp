#include "harness/files.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

class Loading : public InFolder {};

TEST_F(Loading, HasAMessageForEachWayItFails) {
  harness::write_text("text.so", "not a library");
  for (const auto& [flags, message] : std::vector<std::pair<std::string, std::string>>{
           {" --load absent.so", "absent.so: there is no such file"},
           {" --load text.so", "text.so: cannot be loaded"},
           {load("no_interface"), "exports none of rnntlab_plugin_v2_entry, run_warp_rnnt"},
           {load("partial"), "get_workspace_size is missing"},
           {load("first_version"), "is a plugin of version 1, which no longer loads; CHANGELOG.md shows"},
           {load("fatal") + load("fatal"), "a backend is already called 'fatal-crash'"},
           {" --python torchaudio", "needs the rnntlab command that `pip install` gives"},
       }) {
    const Exit exit = rnntlab("list" + flags);
    EXPECT_EQ(exit.status, 2) << flags;
    EXPECT_TRUE(contains(exit.output, message));
  }
}

TEST_F(Loading, RecognisesTwoPeersWhoseSymbolsCollide) {
  const harness::Run run = sweep(
      "verify --op rnnt,ctc -T 20 -U 1,5 --lengths overpadded --blank last" + load("transducer") + load("ctc"), 0);
  for (const char* backend : {"transducer-cpu", "ctc-cpu"}) {
    EXPECT_EQ(std::count_if(run.results.begin(), run.results.end(),
                            [&](const harness::Result& result) {
                              return result.backend == backend && result.outcome == harness::Outcome::kPassed;
                            }),
              2);
  }
  EXPECT_FALSE(run.card("transducer-cuda").unavailable.empty());
}

TEST_F(Loading, NeverDemandsWhatAnInterfaceDoesNotPromise) {
  const harness::Run run = sweep("verify -T 5 --input log-probs --fastemit-lambda 0,0.1 --damage none,labels" +
                                     load("transducer") + "--backend '*r-cpu'",
                                 0);
  EXPECT_EQ(run.results.at(1).reason, "does not take fastemit_lambda");
  EXPECT_EQ(run.results.at(2).reason, "does not claim to check labels and lengths");
}

TEST_F(Loading, FindsFastEmitInAForkOfWarpTransducer) {
  const harness::Run run = sweep(
      "verify -T 5 --input log-probs --fastemit-lambda 0,0.5" + load("transducer_fork") + "--backend '*fork-cpu'", 0);
  ASSERT_EQ(run.results.size(), 2U);
  for (const harness::Result& result : run.results) EXPECT_EQ(result.outcome, harness::Outcome::kPassed);
}

TEST_F(Loading, OurWarpRnntPassesAtTheStrictGrade) {
  SKIP_UNLESS_AVAILABLE("cuda-dense");
  EXPECT_EQ(sweep("verify --suite smoke --grade strict" + load("warp_rnnt"), 0).backends.size(), 3U);
}

}  // namespace
}  // namespace rnntlab::tests
