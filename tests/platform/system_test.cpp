// What differs between operating systems and processors. It needs only Boost, so that
// scripts/platforms can run it elsewhere.
#include "qfuse/adapters/trtexec_process.hpp"
#include "qfuse/adapters/trtexec_process_windows.hpp"
#include "qfuse/autotune/glob.hpp"
#include "qfuse/calibrate/scan.hpp"
#include "qfuse/support/clock.hpp"
#include "qfuse/support/file.hpp"

#include <doctest/doctest.h>

#include <limits>
#include <numeric>

namespace qfuse::testing::system_test {

TEST_CASE("a file is replaced only by a commit, and no draft is left") {
  const detail::TemporaryFolder folder;
  const auto path = folder.path() / "file";
  const std::string bytes("a\r\n\0\x1a\n", 6);
  detail::write_file(path, bytes);
  detail::AtomicFile(path).write("lost");
  CHECK(detail::MappedFile(path).text() == bytes);

  detail::AtomicFile file(path);
  file.write(std::string(5'000'000, 'b'));
  file.commit();
  CHECK_THROWS_AS(file.commit(), FileError);
  CHECK(detail::MappedFile(path).text() == std::string(5'000'000, 'b'));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  CHECK_THROWS_AS(detail::AtomicFile(folder.path() / "missing" / "file"), FileError);
  CHECK_THROWS_AS(detail::MappedFile(folder.path() / "missing"), FileError);
}

TEST_CASE("the thread's clock advances with work") {
  const double start = detail::os::thread_milliseconds();
  for (const double end = detail::os::wall_milliseconds() + 20;
       detail::os::wall_milliseconds() < end;) {
  }
  CHECK(detail::os::thread_milliseconds() > start);
}

TEST_CASE("a child process gives its output and its status") {
#ifdef _WIN32
  const detail::TemporaryFolder folder;
  detail::write_file(folder.path() / "a b.bat", "@echo %~1\r\n@exit 3\r\n");
  detail::ChildProcess child({(folder.path() / "a b.bat").string(), "one two"});
  CHECK(detail::command_line({"a\"b", "c\\"}) == L"\"a\\\"b\" \"c\\\\\"");
#else
  detail::ChildProcess child({"/bin/sh", "-c", "echo \"$0\"; exit 3", "one two"});
#endif
  while (child.advance()) {
  }
  CHECK(child.output().starts_with("one two"));
  CHECK(child.failure() == "exited with status 3");
}

TEST_CASE("this processor's scans agree with the plain ones") {
  std::vector<float> numbers = {0.0F, -0.0F, 1e35F, std::numeric_limits<float>::quiet_NaN(),
                                -std::numeric_limits<float>::infinity()};
  for (int i = 0; i < 1000; ++i) {
    numbers.push_back(std::sin(static_cast<float>(i)) * 1.9F);
  }
  Range range;
  Range plain_range;
  detail::scan_extremes(numbers, 100, range);
  detail::Scan<1>::extremes(numbers, 100, plain_range);
  CHECK(range == plain_range);

  std::vector<std::uint64_t> counts(detail::slots);
  std::vector<std::uint64_t> plain(detail::slots);
  detail::scan_counts(numbers, 100, 1024, counts.data());
  detail::Scan<1>::tally(numbers, 100, 1024, plain.data());
  CHECK(std::equal(plain.begin(), plain.begin() + detail::zero_slots, counts.begin()));
  CHECK(std::accumulate(&counts[detail::zero_slots], &counts[detail::ignored_slots],
                        std::uint64_t{0}) == plain[detail::zero_slots]);
}

TEST_CASE("globs") {
  using detail::tuning::matches_glob;
  for (const char* glob : {"*", "/a/*", "*Conv_?", "*[0-9]", "*[!a-z]", "/*/*_[]1]", "*\\_1*"}) {
    CAPTURE(glob);
    CHECK(matches_glob(glob, "/a/Conv_1"));
  }
  for (const char* glob : {"", "/a", "*Conv", "*[2-9]", "*[!1]", "*_1?", "[", "*\\"}) {
    CAPTURE(glob);
    CHECK_FALSE(matches_glob(glob, "/a/Conv_1"));
  }
  CHECK(matches_glob("a[", "a["));
  CHECK(matches_glob("**", ""));
}

} // namespace qfuse::testing::system_test
