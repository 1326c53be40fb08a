// A slip in a rule should fail here, with the op's name, and not in some call.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "ops/launch.h"
#include "ops/registry.h"

namespace quark::ops {
namespace {

TEST(Signatures, UseOnlyKnownWords) {
  const std::set<std::string_view> for_tensors = {
      "optional", "out",  "in_place", "f32",     "i32",        "i8",      "u8",
      "any",      "half", "mma",      "strided", "contiguous", "aligned", "aligned_rows"};
  const std::set<std::string_view> for_numbers = {"finite", "positive"};
  std::set<std::string_view> names;
  for (const OpType& type : all_ops()) {
    const Signature signature = type.signature_of(type.blank);
    EXPECT_TRUE(names.insert(signature.op).second) << "two ops are called " << signature.op;
    for (const Field& field : signature.fields) {
      for (const std::string_view word : Rule(field.rule).words) {
        EXPECT_TRUE((field.tensor() != nullptr ? for_tensors : for_numbers).contains(word))
            << signature.op << ": the rule for '" << field.name << "' has the unknown word '"
            << word << "'";
      }
    }
  }
}

TEST(Signatures, AKernelThatMisreadsAFieldIsTold) {
  const std::shared_ptr<Device> device = open_offline_device(ir::Target::parse("sm_80"));
  Recording recording(device);
  const int count = 2;
  const Tensor absent;
  const auto message = [&](void (*body)(const Arguments&)) -> std::string {
    try {
      launch(recording, {"probe", {{"count", count}, {"x", absent}}}, body);
    } catch (const KernelError& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_EQ(message([](const Arguments& given) { given.scalar("count"); }),
            "probe: 'count' is not a float");
  EXPECT_EQ(message([](const Arguments& given) { given["count"]; }),
            "probe: 'count' is not a tensor");
  EXPECT_EQ(message([](const Arguments& given) { given["y"]; }),
            "probe: the launch has no tensor named 'y'");
  EXPECT_THAT(message([](const Arguments& given) { given["x"].extent(0); }),
              testing::HasSubstr("kernel 'probe' uses an absent tensor"));
}

}  // namespace
}  // namespace quark::ops
