// The harness on the transducer lattices and on pruning: our kernels pass it, wrong ones do not, and bad settings are
// refused by name.

#include "harness/cases/case_folder.hpp"
#include "harness/cases/crop.hpp"
#include "harness/cases/npy.hpp"
#include "harness/cases/random.hpp"
#include "harness/checks/verifier.hpp"
#include "harness/text.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests::transducers {
namespace {

std::string drawn_settings(const std::string& kind, int seed) {
  const harness::Random random(seed);
  int draws = 0;
  std::string settings = fmt::format("seed={}", seed);
  const auto add = [&](const char* key, const char* choices) {
    const std::vector<std::string> words = harness::split(choices, '|');
    settings += fmt::format(" {}={}", key, words[random.at(++draws).below(std::ssize(words))]);
  };
  add("N", "1|2|5");
  add("T", "1|2|7|20|45");
  add("U", "2|3|9|34");
  add("lengths", "full|ragged|overpadded|speech|tight");
  add("dtype", "f32|f32|f16|bf16");
  add("index_type", "int32|int64");
  add("misalign", "none|scores|both");
  if (kind == "ranges" || kind == "pruned") add("range_width", "1|2|5|7|12|33");
  const bool has_jumps = kind == "tdt" || ((kind == "dense" || kind == "compact") && seed % 3 == 0);
  if (!has_jumps) add("topology", "regular|modified|constrained");
  if (kind == "ranges") return settings + " op=ranges";
  add("V", "9|16|70");
  add("scores", "random|flat|peaked|certain|wide|spread|offset|masked|masked-finite|all-masked|no-path|non-finite");
  add("labels", "random|repeated");
  add("blank", has_jumps ? "2|last" : "first|middle|last");
  add("weights", "ones|uneven");
  add("zero_infinity", "false|true");
  add("delay_penalty", kind == "tdt" ? "0|0|0.2" : "0.001|0.2");
  if (kind == "simple") {
    add("lm_only_scale", "0|0.25|1");
    return settings + " op=simple";
  }
  add("clamp", "0|0|0.2");
  add("fastemit_lambda", "0|0.01|2");
  if (kind != "pruned") add("sigma", "0|0.05");
  if (has_jumps && kind != "tdt") add("big_blank_durations", "2|8,3");
  const bool hat = !has_jumps && kind != "gather" && seed % 2 == 0;
  add("input", hat ? "logits" : kind == "gather" ? "log-probs" : "logits|log-probs");
  if (hat) settings += " hat=true";
  if (kind == "tdt") {
    add("durations", "0,1,2,3,4|1|2,0|3,1,2|0,1,2,3,4,30");
    add("split_durations", "false|true");
  }
  return kind == "tdt" || kind == "pruned" ? settings + " op=" + kind : settings;
}

class RandomTransducers : public testing::TestWithParam<std::string> {};

TEST_P(RandomTransducers, PassEveryCheck) {
  SKIP_UNLESS_AVAILABLE(GetParam());
  const std::string kind = harness::split(GetParam(), '-').back();
  for (int seed = 0; seed < 60; ++seed)
    ASSERT_TRUE(passes_every_check(*api::find_kernel(GetParam()), drawn_settings(kind, seed)));
}

INSTANTIATE_TEST_SUITE_P(, RandomTransducers,
                         testing::Values("cpu-dense", "cpu-gather", "cpu-compact", "cpu-tdt", "cpu-pruned",
                                         "cpu-simple", "cpu-ranges", "cuda-dense", "cuda-gather", "cuda-compact",
                                         "cuda-tdt", "cuda-pruned", "cuda-simple", "cuda-ranges"),
                         test_name);

using Tamper = void (*)(api::Call&, api::Pass);

struct Fault {
  const char* name;
  const char* backend;
  const char* settings;
  const char* check;
  Tamper before;
  Tamper after;
};

/// One of our kernels, with something done to its calls.
class Tampered final : public WrappedKernel {
 public:
  explicit Tampered(const Fault& fault) : WrappedKernel(*api::find_kernel(fault.backend)), fault_(fault) {}

  void execute(const api::Call& given, api::Pass pass) const override {
    api::Call call = given;
    if (fault_.before != nullptr) fault_.before(call, pass);
    inner().execute(call, pass);
    if (fault_.after != nullptr) fault_.after(call, pass);
  }

 private:
  const Fault& fault_;
};

void multiply(const api::Call& call, const char* tensor, void* elements, float factor) {
  const double count = call.elements(api::index_named(call.operation().tensors, tensor));
  if (elements != nullptr)
    Eigen::Map<Eigen::ArrayXf>(static_cast<float*>(elements), static_cast<Eigen::Index>(count)) *= factor;
}

void scale_gradient(api::Call& call, const char* tensor, float factor) {
  multiply(call, tensor, call.tensor(tensor).gradient, factor);
}

void reverse_list(api::Call& call, const char* option) {
  call.set_list(option, {call.list(option).rbegin(), call.list(option).rend()});
}

void lower_first(api::Call& call, api::Pass pass, const char* tensor) {
  if (pass == api::Pass::kAlign) --*static_cast<std::int32_t*>(call.tensor(tensor).data);
}

using api::Call;
using api::Pass;

const Fault kFaults[] = {
    {"durations_taken_as_sorted", "cpu-tdt", "op=tdt durations=2,1,0", "cost",
     [](Call& call, Pass) { reverse_list(call, "durations"); }, nullptr},
    {"sigma_left_out", "cpu-tdt", "op=tdt sigma=0.05", "cost", [](Call& call, Pass) { call.set_option("sigma", 0); },
     nullptr},
    {"duration_gradient_off", "cpu-tdt", "op=tdt split_durations=true", "gradient", nullptr,
     [](Call& call, Pass) { scale_gradient(call, "duration_scores", 1.01F); }},
    {"biased_tdt_gradient", "cpu-tdt", "op=tdt N=1 T=60 U=3 input=log-probs scores=flat", "identities", nullptr,
     [](Call& call, Pass) { scale_gradient(call, "scores", 1.0001F); }},
    {"token_duration_off", "cpu-tdt", "op=tdt", "alignment", nullptr,
     [](Call& call, Pass pass) { lower_first(call, pass, "token_durations"); }},
    {"big_blanks_reversed", "cpu-dense", "big_blank_durations=2,4 blank=last", "cost",
     [](Call& call, Pass) { reverse_list(call, "big_blank_durations"); }, nullptr},
    {"constrained_as_modified", "cpu-dense", "topology=constrained", "cost",
     [](Call& call, Pass) { call.set_choice("topology", "modified"); }, nullptr},
    {"biased_modified_gradient", "cpu-gather", "topology=modified input=log-probs", "identities", nullptr,
     [](Call& call, Pass) { scale_gradient(call, "scores", 1.0001F); }},
    {"half_the_delay_penalty", "cpu-dense", "delay_penalty=0.002", "cost",
     [](Call& call, Pass) { call.set_option("delay_penalty", 0.001); }, nullptr},
    {"hat_as_a_softmax", "cpu-pruned", "op=pruned hat=true", "cost",
     [](Call& call, Pass) { call.set_option("hat", 0); }, nullptr},
    {"pruned_gradient_off", "cpu-pruned", "op=pruned", "gradient", nullptr,
     [](Call& call, Pass) { scale_gradient(call, "scores", 1.001F); }},
    {"am_gradient_off", "cpu-simple", "op=simple", "gradient", nullptr,
     [](Call& call, Pass) { scale_gradient(call, "am", 1.001F); }},
    {"lm_gradient_off", "cpu-simple", "op=simple", "gradient", nullptr,
     [](Call& call, Pass) { scale_gradient(call, "lm", 1.001F); }},
    {"smoothing_left_out", "cpu-simple", "op=simple lm_only_scale=0.01", "cost",
     [](Call& call, Pass) { call.set_option("lm_only_scale", 0); }, nullptr},
    {"occupancies_off", "cpu-simple", "op=simple", "report", nullptr,
     [](Call& call, Pass) { multiply(call, "label_occupancies", call.tensor("label_occupancies").data, 1.001F); }},
    {"ranges_too_steep", "cpu-ranges", "op=ranges topology=modified T=30 U=20", "report",
     [](Call& call, Pass) { call.set_choice("topology", "regular"); }, nullptr},
    {"span_ends_early", "cpu-ctc", "op=ctc", "alignment", nullptr,
     [](Call& call, Pass pass) { lower_first(call, pass, "ends"); }},
    {"joiner_durations_reversed", "cpu-joiner", "op=joiner H=6 durations=0,1,2", "cost",
     [](Call& call, Pass) { reverse_list(call, "durations"); }, nullptr},
    {"joiner_penalty_left_out", "cpu-joiner", "op=joiner H=6 range_width=3 topology=modified delay_penalty=0.1", "cost",
     [](Call& call, Pass) { call.set_option("delay_penalty", 0); }, nullptr},
};

class WrongTransducers : public testing::TestWithParam<Fault> {};

TEST_P(WrongTransducers, FailWhereTheRightKernelDoesNot) {
  const Fault& fault = GetParam();
  const harness::Batch batch = batch_of(fmt::format("{} N=2 T=12 U=5 V=9", fault.settings));
  EXPECT_EQ(verdict_of(*api::find_kernel(fault.backend), batch).outcome, harness::Outcome::kPassed);
  const harness::Result wrong = verdict_of(Tampered(fault), batch);
  EXPECT_GT(std::ranges::count(wrong.failures, fault.check, &harness::Failure::check), 0)
      << harness::Json(wrong.failures);
}

INSTANTIATE_TEST_SUITE_P(, WrongTransducers, testing::ValuesIn(kFaults),
                         [](const auto& fault) { return fault.param.name; });

TEST(TransducerSettings, ThatDoNotGoTogetherAreRefusedByName) {
  for (const auto& [settings, message] : {
           std::pair{"op=tdt durations=0,1,1", "durations: expected each one once, got 1 more than once"},
           {"op=tdt durations=0,-1", "durations: expected a whole number from 0"},
           {"op=tdt durations=0", "durations: expected at least one above 0"},
           {"op=tdt durations=0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16", "durations: expected at most 16"},
           {"op=tdt V=5", "V: 5 leaves no token beside the 5 durations"},
           {"op=tdt V=8 blank=3", "blank: 3 is outside the 3 tokens"},
           {"big_blank_durations=2,4", "blank: expected 2 or more, since the big blanks"},
           {"big_blank_durations=2 blank=last topology=modified", "topology: expected regular"},
           {"hat=true input=log-probs", "hat: expected logits"},
           {"op=simple am_only_scale=0.1", "only with N = 1"},
           {"op=joiner durations=0,1 range_width=2", "ranges: expected no durations"},
           {"durations=0,1", "durations: applies to joiner and tdt"},
       }) {
    EXPECT_TRUE(contains(usage_error_of([settings = settings] { spec_of(settings); }), message));
  }
}

TEST(TransducerSettings, AListIsTheSameHoweverItIsWritten) {
  const auto lists_of = [](const char* durations) {
    const std::string suite =
        fmt::format(R"({{"format_version": 1, "sweeps": [{{"op": "tdt", "durations": {}}}]}})", durations);
    harness::Json lists = harness::Json::array();
    for (const harness::CaseSpec& spec : harness::expand(harness::parse_suite(suite, "suite", ".")))
      lists.push_back(spec.setting("durations"));
    return lists.dump();
  };
  for (const char* one : {"[0, 2]", "[0.0, 2]", "[[0, 2]]", R"("0,2")", R"(" 0, 2 ")", R"("[0, 2]")"})
    EXPECT_EQ(lists_of(one), "[[0,2]]") << one;
  for (const char* two : {"[[0, 2], [1]]", R"("0,2/1")", R"(["0,2", "1"])"})
    EXPECT_EQ(lists_of(two), "[[0,2],[1]]") << two;
}

class TransducerFolders : public InFolder {};

TEST_F(TransducerFolders, ACroppedCaseIsSavedAndReadBackAsTheSameCase) {
  for (const auto& [backend, settings] : {std::pair{"cpu-tdt", "op=tdt blank=last"},
                                          {"cpu-tdt", "op=tdt split_durations=true durations=2,1"},
                                          {"cpu-dense", "big_blank_durations=2,3 blank=last"},
                                          {"cpu-pruned", "op=pruned range_width=6"},
                                          {"cpu-simple", "op=simple lm_only_scale=0.25"},
                                          {"cpu-ranges", "op=ranges range_width=3"},
                                          {"cpu-joiner", "op=joiner H=4 durations=0,1,2 blank=last"},
                                          {"cpu-joiner", "op=joiner H=4 range_width=3"}}) {
    SCOPED_TRACE(settings);
    const harness::Batch part =
        cropped(batch_of(fmt::format("N=3 T=14 U=8 V=14 {}", settings)), {1, 3, 2, 13, 1, 6, 9});
    std::filesystem::remove_all("case");
    write_case_folder(part, "case");
    const harness::Batch read = make_batch(harness::expand({harness::folder_sweep("case")}).at(0));
    EXPECT_EQ(harness::Oracle(read).cost(1), harness::Oracle(part).cost(1));
    EXPECT_EQ(verdict_of(*api::find_kernel(backend), read).outcome, harness::Outcome::kPassed);
  }
}

TEST_F(TransducerFolders, RangesThatAreNotConsecutiveAreRefusedByName) {
  write_case_folder(batch_of("op=pruned N=1 T=1 U=3 V=3 range_width=2"), "case");
  save("case/ranges.npy", {1, 1, 2}, std::vector{0, 2});
  const Exit exit = rnntlab("loss --case case --out out");
  EXPECT_EQ(exit.status, 2);
  EXPECT_TRUE(
      contains(exit.output, "ranges.npy: utterance 0, frame 0: expected consecutive columns from 0 to 2, got 0, 2"));
}

TEST_F(TransducerFolders, LossWritesTheRanges) {
  write_case_folder(batch_of("op=ranges N=2 T=9 U=6 range_width=3"), "case");
  ASSERT_EQ(rnntlab("loss --case case --out out").status, 0);
  const harness::NpyArray ranges("out/ranges.npy");
  ASSERT_EQ(ranges.shape(), (harness::Shape{2, 9, 3}));
  EXPECT_EQ(ranges[0], 0);
  EXPECT_EQ(ranges[ranges.size() - 1], 5);
}

}  // namespace
}  // namespace rnntlab::tests::transducers
