#include "support/net.hpp"
#include "support/protos.hpp"

#include "qfuse/model/files/save.hpp"

namespace qfuse::testing::links_test {

namespace fs = std::filesystem;

Model seeded(unsigned seed) {
  Net net(17, seed);
  return net.finish({net.conv(net.input())});
}

std::ptrdiff_t files_in(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

TEST_CASE("external data may lie beside the file that the model's path leads to, and only there") {
  const detail::TemporaryFolder root;
  const fs::path blobs = root.path() / "blobs";
  const fs::path snapshot = root.path() / "snapshots" / "main" / "onnx";
  fs::create_directories(blobs);
  fs::create_directories(snapshot);
  save(seeded(1), snapshot / "model.onnx", {.external_data = true});
  const fs::path data = load(snapshot / "model.onnx").envelope.sources.front();
  for (const auto& [file, blob] : {std::pair{snapshot / "model.onnx", "a"}, std::pair{data, "b"}}) {
    fs::rename(file, blobs / blob);
    fs::create_symlink(fs::path("../../../blobs") / blob, file);
  }
  const Model model = load(snapshot / "model.onnx");
  CHECK(serialize(model) == serialize(seeded(1)));
  CHECK_THROWS_AS(save(model, blobs / "b"), FileError);

  fs::copy_file(blobs / "b", root.path() / "elsewhere");
  fs::remove(data);
  fs::create_symlink(root.path() / "elsewhere", data);
  CHECK_THROWS_WITH_AS(load(snapshot / "model.onnx"), doctest::Contains("outside"), ModelError);
}

TEST_CASE("a file is written through a chain of links, also one that leads to no file yet") {
  const detail::TemporaryFolder root;
  const fs::path first = root.path() / "first";
  const fs::path last = root.path() / "store" / "last";
  fs::create_directory(root.path() / "store");
  fs::create_symlink("store/second", first);
  fs::create_symlink("last", root.path() / "store" / "second");
  CHECK(detail::same_file(first, last));
  for (const char* text : {"new", "newer"}) {
    detail::write_file(first, text);
    CHECK(fs::is_symlink(first));
    CHECK(detail::MappedFile(last).text() == text);
  }
  detail::AtomicFile(first).write("abandoned");
  CHECK(detail::MappedFile(last).text() == "newer");
  CHECK(files_in(root.path() / "store") == 2);

  fs::create_symlink("circle", root.path() / "circle");
  CHECK_THROWS_AS(detail::write_file(root.path() / "circle", "x"), FileError);
}

TEST_CASE("a link to the input is refused as an output") {
  const detail::TemporaryFolder root;
  save(seeded(1), root.path() / "in.onnx");
  fs::create_symlink("in.onnx", root.path() / "out.onnx");
  CHECK_THROWS_AS(save(load(root.path() / "in.onnx"), root.path() / "out.onnx"), FileError);
}

TEST_CASE("external data written through a link is found by either path") {
  const detail::TemporaryFolder root;
  const fs::path store = root.path() / "store";
  const fs::path link = root.path() / "latest.onnx";
  fs::create_directory(store);
  fs::create_symlink("store/v1.onnx", link);
  for (const unsigned seed : {1U, 2U}) {
    save(seeded(seed), link, {.external_data = true});
    for (const fs::path& path : {link, store / "v1.onnx"}) {
      const Model model = load(path);
      CHECK(serialize(model) == serialize(seeded(seed)));
      CHECK(model.envelope.sources.front().parent_path() == path.parent_path());
    }
    CHECK(files_in(store) == 1 + seed);
    CHECK(files_in(root.path()) == 2 + seed);
  }
  fs::remove(link);
  fs::create_symlink("store/v2.onnx", link);
  save(seeded(3), link, {.external_data = true});
  CHECK(serialize(load(store / "v1.onnx")) == serialize(seeded(2)));
}

} // namespace qfuse::testing::links_test
