// Every command on an operation that only tests/toy/toy_op.cpp knows.
#include "harness/cases/npy.hpp"
#include "harness/files.hpp"
#include "tests/support.hpp"

namespace rnntlab::tests {
namespace {

class ToyOperation : public InFolder {
 protected:
  static Exit toy(const std::string& arguments) { return run_program("rnntlab_with_toy", arguments); }

  /// As plain JSON, since this program does not know the operation.
  static harness::Json toy_sweep(const std::string& arguments, int expected_status) {
    const Exit exit = toy(arguments + " --op toy --out run.json");
    EXPECT_EQ(exit.status, expected_status) << exit.output;
    return harness::Json::parse(harness::read_text("run.json"));
  }
};

TEST_F(ToyOperation, PassesVerifyAlongItsOwnAxes) {
  const harness::Json run = toy_sweep(
      "verify -T 2,9 -U 4 -V 5 -H 1,4 --gain 0.5 --blank last --lengths full,ragged --weights uneven "
      "--backend toy-right,reference-toy",
      0);
  ASSERT_EQ(run["results"].size(), 16U);
  for (const harness::Json& result : run["results"]) EXPECT_EQ(result["outcome"], "passed") << result;
  EXPECT_EQ(run["results"].back()["case"]["H"], 4);
  EXPECT_EQ(run["results"].back()["case"]["gain"], 0.5);
  EXPECT_TRUE(contains(toy("verify -T 4 --gain 2").output, "gain: applies to toy, not to rnnt"));
}

TEST_F(ToyOperation, CatchesShrinksAndSavesAFaultInEachGradient) {
  const harness::Json run = toy_sweep("verify -N 5 -T 12 -U 5 -V 9 -H 4 --weights uneven --backend 'toy-wrong-*'", 1);
  std::map<std::string, std::string> shapes;
  for (const harness::Json& finding : run["findings"]) {
    if (finding["failure"]["check"] != "gradient") continue;
    const std::string backend = finding["backend"];
    const std::string input = backend.substr(backend.rfind('-') + 1);
    EXPECT_EQ(finding["failure"]["symptom"], "value in " + input);
    shapes[input] = finding["shape"];

    const std::string folder = finding["saved_to"];
    EXPECT_EQ(harness::NpyArray(folder + "/classes.npy").shape(), (harness::Shape{2, 4}));
    EXPECT_EQ(toy(fmt::format("verify --shrink-seconds 0 --case {} --backend {}", folder, backend)).status, 1);
    EXPECT_EQ(toy(fmt::format("verify --case {} --backend toy-right", folder)).status, 0);
  }
  EXPECT_EQ(shapes,
            (std::map<std::string, std::string>{{"states", "N=1 T=2 U=2 V=2"}, {"classes", "N=2 T=2 U=2 V=2"}}));
  ASSERT_EQ(toy("report run.json --out report.md").status, 0);
  EXPECT_TRUE(contains(harness::read_text("report.md"), "classes: row "));
}

TEST_F(ToyOperation, WritesBothGradientsOfACaseFolder) {
  // Two utterances of one frame and no labels. Each costs minus its state times the blank's row.
  save("case/states.npy", {2, 1, 2}, std::vector<float>{1, 2, 3, 4});
  save("case/classes.npy", {2, 2}, std::vector<float>{0.5, -1, 7, 7});
  save("case/frame_lengths.npy", {2}, std::vector{1, 1});
  save("case/label_lengths.npy", {2}, std::vector{0, 0});
  const Exit exit = toy("loss --op toy --case case --out out --backend toy-right");
  ASSERT_EQ(exit.status, 0) << exit.output;
  for (const auto& [name, wanted] : std::map<std::string, std::vector<double>>{
           {"costs", {1.5, 2.5}}, {"states_grads", {-0.5, 1, -0.5, 1}}, {"classes_grads", {-4, -6, 0, 0}}}) {
    const harness::NpyArray got("out/" + name + ".npy");
    ASSERT_EQ(got.size(), std::ssize(wanted)) << name;
    for (int i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], wanted[i], 1e-6) << name << i;
  }
  save("case/classes.npy", {1, 4}, std::vector<float>(4));
  EXPECT_TRUE(
      contains(toy("loss --op toy --case case --out out").output, "classes.npy: disagrees with the other files"));
}

TEST_F(ToyOperation, IsTimedAndReportedWithItsOwnWork) {
  const harness::Json run =
      toy_sweep("bench -N 2 -T 6 -U 3 -V 5 -H 4 --backend toy-right,toy-wrong-classes --benchmark_repetitions=3", 1);
  const harness::Json& timing = run["results"][0]["timing"];
  EXPECT_EQ(timing["bytes"], 2 * sizeof(float) * (2 * 6 * 4 + 5 * 4));
  EXPECT_EQ(timing["flops"], 6 * 2 * 6 * 3 * 4);
  EXPECT_EQ(run["results"][0]["figures"]["frames visited"], 12);
  EXPECT_FALSE(run["results"][1].contains("timing"));
  for (const std::string type : {"html", "csv", "md"}) EXPECT_EQ(toy("report run.json --out report." + type).status, 0);
  for (const char* part : {"op=toy H=4", "TFLOP/s", "frames visited"}) {
    EXPECT_TRUE(contains(harness::read_text("report.md"), part));
  }
}

}  // namespace
}  // namespace rnntlab::tests
