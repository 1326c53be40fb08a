#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "quark/core/error.h"

namespace quark::test {

/// Whether `action` throws an `E` whose message is one line that contains `part`.
template <class E = InputError>
::testing::AssertionResult throws(const std::function<void()>& action, std::string_view part) {
  try {
    action();
  } catch (const E& error) {
    const std::string_view message = error.what();
    if (message.find(part) != std::string_view::npos &&
        message.find('\n') == std::string_view::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << "wanted one line with \"" << part << "\", but got \"" << message << '"';
  } catch (const std::exception& error) {
    return ::testing::AssertionFailure() << "another type of error was thrown: " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace quark::test

/// Expects an `InputError` whose message contains `part`.
#define EXPECT_REFUSED(statement, part) EXPECT_TRUE(::quark::test::throws([&] { statement; }, part))
