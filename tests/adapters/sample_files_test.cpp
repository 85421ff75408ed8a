#include "qfuse/adapters/sample_files.hpp"

#include "support/protos.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::sample_files_test {

using doctest::Contains;
namespace fs = std::filesystem;

std::string npy(const std::string& type, const std::string& shape, const std::string& data,
                const std::string& fortran = "False") {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

struct Folder : detail::TemporaryFolder {
  fs::path file(const fs::path& name, const std::string& bytes) const { // NOLINT(*-nodiscard)
    fs::create_directories((path() / name).parent_path());
    detail::write_file(path() / name, bytes);
    return path() / name;
  }

  [[nodiscard]] fs::path npz(const std::map<std::string, std::string>& arrays,
                             int method = ZIP_CM_DEFLATE) const {
    zip_t* archive = zip_open((path() / "a.npz").c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    for (const auto& [name, bytes] : arrays) {
      const auto index = zip_file_add(archive, (name + ".npy").c_str(),
                                      zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
      zip_set_file_compression(archive, static_cast<zip_uint64_t>(index), method, 0);
    }
    REQUIRE(zip_close(archive) == 0);
    return path() / "a.npz";
  }
};

const Type row = {ElementType::float32, Shape{dynamic, 3}};

/// The numbers of each feed, input by input.
std::vector<Ints> read(const fs::path& path, const InputTypes& inputs = {{"x", row}}) {
  std::vector<Ints> feeds;
  const SampleFiles files(path);
  files.read(inputs, [&](const Feed& feed) {
    feeds.emplace_back();
    for (const auto& [name, type] : inputs) {
      const Ints numbers = feed.at(name).to_vector<std::int64_t>();
      feeds.back().insert(feeds.back().end(), numbers.begin(), numbers.end());
    }
    return true;
  });
  CHECK(files.count(inputs) == feeds.size());
  return feeds;
}

const std::vector<Ints> two_rows = {{1, 2, 3}, {4, 5, 6}};
const std::string plain = npy("|u1", "(2, 3)", "\1\2\3\4\5\6");

TEST_CASE("each byte order and memory order gives the same feeds, alone or in an archive") {
  const Folder folder;
  for (const std::string& array :
       {plain, npy("|i1", "(2L, 1L, 3L)", "\1\4\2\5\3\6", "True"),
        npy(">i2", "(2, 3)", std::string("\0\1\0\2\0\3\0\4\0\5\0\6", 12))}) {
    CHECK(read(folder.file("a.NPY", array)) == two_rows);
    CHECK(read(folder.npz({{"arr_0", array}})) == two_rows);
    CHECK(read(folder.npz({{"x", array}, {"labels", "unread"}}, ZIP_CM_STORE)) == two_rows);
  }
}

TEST_CASE("an archive's arrays are read side by side, past the first block of each") {
  std::string bytes(100'000, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<char>(i / 10'000);
  }
  const Type wide = {ElementType::float32, Shape{1, 10'000}};
  const std::string array = npy("|u1", "(10, 10000)", bytes);
  const auto feeds = read(Folder().npz({{"x", array}, {"y", array}}), {{"x", wide}, {"y", wide}});
  CHECK(feeds.at(6) == Ints(20'000, 6));
  CHECK(feeds.at(9) == Ints(20'000, 9));
}

TEST_CASE("a folder is read in natural order, without hidden and foreign files") {
  const Folder folder;
  folder.file("s10.npy", npy("|u1", "(3,)", "\4\5\6"));
  folder.file("s9.npy", npy("|u1", "(3,)", "\1\2\3"));
  folder.file("._s9.npy", "junk");
  folder.file("notes.txt", "junk");
  CHECK(read(folder.path()) == two_rows);
}

TEST_CASE("the tensors of a test data set go by name, or else by position") {
  const Folder folder;
  const auto put = [&](const std::string& file, const std::string& name, const Ints& numbers) {
    detail::onnx::TensorProto proto;
    proto.set_name(name);
    detail::write_header(Tensor({1, 3}, numbers), proto);
    detail::write_data(Tensor({1, 3}, numbers), proto);
    folder.file(file, proto.SerializeAsString());
  };
  put("test_data_set_2/input_0.pb", "", {1, 1, 1});
  put("test_data_set_2/input_1.pb", "", {2, 2, 2});
  put("test_data_set_10/input_0.pb", "a", {4, 4, 4});
  put("test_data_set_10/input_1.pb", "z", {3, 3, 3});
  CHECK(read(folder.path(), {{"z", row}, {"a", row}}) ==
        std::vector<Ints>{{1, 1, 1, 2, 2, 2}, {3, 3, 3, 4, 4, 4}});
}

std::vector<Feed> feeds_in(const fs::path& path, const InputTypes& inputs) {
  std::vector<Feed> feeds;
  SampleFiles(path).read(inputs, [&](const Feed& feed) {
    feeds.push_back(feed);
    return true;
  });
  return feeds;
}

TEST_CASE("strings are read from text and from bytes, as UTF-8 without their padding") {
  using namespace std::string_literals;
  const Folder folder;
  const InputTypes inputs = {{"x", {ElementType::string, Shape{dynamic, 2}}}};
  const auto words = [](const std::string& a, const std::string& b) {
    return Feed{{"x", Tensor({1, 2}, std::vector{a, b})}};
  };
  const std::vector<Feed> wanted = {words("a\xc3\xa9", ""),
                                    words("\xe2\x82\xac", "\xf0\x9f\x98\x80")};
  const std::u32string points = U"a\xe9\0\0\x20ac\0\x1f600\0"s;
  const std::string little(detail::as_text(std::as_bytes(std::span(points))));
  std::string big = little;
  detail::swap_byte_order(big, 4);
  for (const std::string& array :
       {npy("<U2", "(2, 2)", little), npy(">U2", "(2, 2)", big),
        npy("|S4", "(2, 2)", "a\xc3\xa9\0\xe2\x82\xac\0\0\0\0\0\xf0\x9f\x98\x80"s, "True")}) {
    CHECK(feeds_in(folder.file("a.npy", array), inputs) == wanted);
    CHECK(feeds_in(folder.npz({{"x", array}}), inputs) == wanted);
  }
  detail::onnx::TensorProto proto;
  detail::write_header(wanted[1].at("x"), proto);
  detail::write_data(wanted[1].at("x"), proto);
  CHECK(proto.string_data(0) == "\xe2\x82\xac");
  const fs::path file = folder.file("set/input_0.pb", proto.SerializeAsString());
  CHECK(feeds_in(file.parent_path(), inputs) == std::vector{wanted[1]});
}

TEST_CASE("an optional input needs no array") {
  const Folder folder;
  const InputTypes inputs = {{"extra", {ElementType::unknown, row.shape}}, {"x", row}};
  const auto names = [&](const fs::path& path) {
    return detail::quoted_keys(feeds_in(path, inputs).at(1));
  };
  CHECK(names(folder.file("a.npy", plain)) == "'x'");
  CHECK(names(folder.npz({{"arr_0", plain}})) == "'x'");
  CHECK(names(folder.npz({{"x", plain}, {"extra", plain}})) == "'extra', 'x'");
  CHECK_THROWS_WITH(names(folder.npz({{"extra", plain}})), Contains("no samples for input 'x'"));
}

TEST_CASE("an array stays whole if its first rows show that there is no batch") {
  const Folder folder;
  const SampleFiles files(folder.npz(
      {{"x", npy("|u1", "(100, 3)", std::string(300, 1))}, {"y", npy("|u1", "(2, 3)", "123456")}}));
  const Model model =
      model_from("g (float[s,3] x, float[t,3] y) => (float[u,3] z) { z = Add(x, y) }");
  std::vector<InputShapes> tried;
  const detail::Samples samples(files, model, {}, [&](const Feed& feed, const InputTypes&) {
    tried.push_back(detail::shapes_of(feed));
    return false;
  });
  CHECK(samples.expected() == 1);
  CHECK(detail::shapes_of(samples.first()) == InputShapes{{"x", {100, 3}}, {"y", {2, 3}}});
  CHECK(tried == std::vector<InputShapes>{{{"x", {64, 3}}, {"y", {2, 3}}}});
}

TEST_CASE("broken files are refused by name and cause") {
  const Folder folder;
  const std::map<std::string, const char*> causes = {
      {"", "empty"},
      {"1,2,3\n4,5,6\n7,8,9", "not a NumPy array"},
      {"PK\3\4", "damaged"},
      {plain.substr(0, plain.size() - 1), "cut short"},
      {plain.substr(0, 30), "malformed"},
      {npy("|O", "(1,)", ""), "pickle"},
      {npy("<U0", "(1, 3)", ""), "malformed"},
      {npy("<U4194304", "(1099511627776,)", ""), "malformed"},
      {npy("<U1", "(3,)", std::string(12, '\xff')), "no character"},
      {npy("<c8", "(0,)", ""), "'c8'"},
      {npy("<f4", "(68719476736, 3)", ""), "cut short"},
      {npy("<f4", "(-1, 3)", ""), "negative"},
      {npy("|u1", "(3, 2)", "123456"), "a.npy': the samples for input 'x' have shape [3, 2]"},
  };
  for (const auto& entry : causes) {
    CHECK_THROWS_WITH_AS(read(folder.file("a.npy", entry.first)), Contains(entry.second),
                         DataError);
  }
  const InputTypes both = {{"x", row}, {"y", row}};
  CHECK_THROWS_WITH(read(folder.file("a.npy", plain), both), Contains("numpy.savez"));
  CHECK_THROWS_WITH(read(folder.npz({{"x", plain}, {"z", plain}}), both),
                    Contains("no samples for input 'y'"));
  CHECK_THROWS_WITH(read(folder.npz({{"x", plain}, {"y", npy("|u1", "(1, 3)", "123")}}), both),
                    Contains("differs"));
  CHECK_THROWS_AS(read(Folder().path()), DataError);
  CHECK_THROWS_AS(read(folder.path() / "missing.npy"), FileError);

  std::string archive(detail::MappedFile(folder.npz({{"x", plain}}, ZIP_CM_STORE)).text());
  archive[archive.find("\1\2\3\4\5\6")] = 9;
  CHECK_THROWS_WITH(read(folder.file("b.npz", archive)), Contains("damaged"));
}

} // namespace qfuse::testing::sample_files_test
