#include "support/net.hpp"
#include "support/protos.hpp"

#include "qfuse/model/files/save.hpp"

#include <sys/resource.h>

#include <csignal>

namespace qfuse::testing::refusal_test {

inline std::string complaint(const std::filesystem::path& folder, const std::string& bytes) {
  detail::write_file(folder / "m.onnx", bytes);
  try {
    load(folder / "m.onnx");
  } catch (const ModelError& error) {
    return error.what();
  }
  return "no complaint";
}

inline void check_refused(const std::string& bytes, const char* word) {
  const detail::TemporaryFolder folder;
  const std::string message = complaint(folder.path(), bytes);
  CHECK(message.c_str() == doctest::Contains(word));
  CHECK(message.c_str() == doctest::Contains("m.onnx"));
}

const char* const weighted =
    "g (float[2] x) => (float[2] y) <float[2] w = {1.0, 2.0}> { y = Add(x, w) }";

TEST_CASE("a file that is no model is named for what it is") {
  check_refused("", "empty");
  check_refused("version https://git-lfs.github.com/spec/v1\n", "git lfs pull");
  check_refused("PK\x03\x04....", "PyTorch");
  check_refused("<!DOCTYPE html>", "web page");
  const std::string whole = proto_from(weighted).SerializeAsString();
  check_refused(whole.substr(0, whole.size() / 2), "cut short");
  CHECK_THROWS_AS(load("no/such/file.onnx"), FileError);
}

TEST_CASE("a malformed graph is refused") {
  const auto graph = [](const std::string& nodes, int opset = 17) {
    return proto_from("g (float[1, 1, 4] x) => (float[1, 1, 4] y) {" + nodes + "}", opset)
        .SerializeAsString();
  };
  check_refused(graph("a = Neg(y)  y = Add(x, a)"), "cycle");
  check_refused(graph("y = Neg(y)"), "cycle");
  check_refused(graph("y = Neg(ghost)"), "'ghost'");
  check_refused(graph("a = Neg(x)"), "output 'y'");
  check_refused(graph("y = Neg(x)  y = Abs(x)"), "more than once");
  check_refused(graph("y = Add(x)"), "Add node 'y' is not valid");
  check_refused(graph("y = MaxPool<kernel_shape = [2], strides = [0]>(x)"), "strides");
  check_refused(graph("y = Neg(x)", 999), "opset 999");
}

TEST_CASE("values without a type do not crash inference") {
  const Model model = model_from(
      "g (float[2, 2] x) => (float[2, 2] y) { a = my.Thing(x)  y = EyeLike<dtype = 1>(a) }");
  CHECK(model.graph.nodes().size() == 2);
  auto proto = proto_from("g (float[2] x) => (float[4] y) { y = Concat<axis = 0>(x, x) }");
  proto.mutable_graph()->mutable_node(0)->set_input(0, "");
  check_refused(proto.SerializeAsString(), "input 0 is empty");
}

TEST_CASE("bodies nest only as deeply as the limit") {
  std::string body = "y = Neg(x)";
  for (std::size_t depth = 0; depth <= detail::limits::body_depth; ++depth) {
    body = std::string("y = my.Run(x) <g = b () => (float y) {").append(body).append("}>");
  }
  check_refused(proto_from("g (float x) => (float y) {" + body + "}").SerializeAsString(),
                "nested");
}

TEST_CASE("a tensor's data must fit its shape") {
  for (const std::int64_t extent :
       {std::int64_t{3}, std::int64_t{-1}, std::int64_t{1} << 39, std::int64_t{1} << 62}) {
    auto proto = proto_from(weighted);
    proto.mutable_graph()->mutable_initializer(0)->set_dims(0, extent);
    check_refused(proto.SerializeAsString(), "tensor 'w'");
  }
}

TEST_CASE("external data must be whole and inside the model's folder") {
  const detail::TemporaryFolder outer;
  const auto folder = outer.path() / "model";
  std::filesystem::create_directory(folder);
  detail::write_file(outer.path() / "outside.bin", "12345678");
  detail::write_file(folder / "short.bin", "1234");
  std::filesystem::create_symlink(outer.path() / "outside.bin", folder / "link.bin");
  const auto at = [&](const std::string& location) {
    auto proto = proto_from(weighted);
    auto& weight = *proto.mutable_graph()->mutable_initializer(0);
    weight.set_data_location(onnx::TensorProto::EXTERNAL);
    weight.add_external_data()->set_key("location");
    weight.mutable_external_data(0)->set_value(location);
    return complaint(folder, proto.SerializeAsString());
  };
  CHECK(at("missing.bin").c_str() == doctest::Contains("missing.bin': No such file"));
  CHECK(at("short.bin").c_str() == doctest::Contains("has only 4"));
  CHECK(at("../outside.bin").c_str() == doctest::Contains("outside the model's folder"));
  CHECK(at("link.bin").c_str() == doctest::Contains("outside the model's folder"));
  CHECK(at((outer.path() / "outside.bin").string()).c_str() ==
        doctest::Contains("outside the model's folder"));
}

TEST_CASE("a write that fails leaves the earlier output whole, and nothing else") {
  const detail::TemporaryFolder folder;
  const auto path = folder.path() / "model.onnx";
  Net small(17, 1);
  const Model earlier = small.finish({small.conv(small.input())});
  save(earlier, path, {.external_data = true});
  Net large(17, 2);
  const Model later = large.finish({large.conv(large.input(), 512)});
  CHECK_THROWS_AS(save(later, folder.path() / "no" / "folder.onnx"), FileError);
  CHECK_THROWS_AS(save(later, folder.path()), FileError);

  // A limit on the size of files fails a write midway, as a full disk does.
  rlimit usual{};
  REQUIRE(::getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit tight{100'000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  int failures = 0;
  ::setrlimit(RLIMIT_FSIZE, &tight);
  for (const bool external : {false, true}) {
    try {
      save(later, path, {.external_data = external});
    } catch (const FileError&) {
      ++failures;
    }
  }
  ::setrlimit(RLIMIT_FSIZE, &usual);
  static_cast<void>(std::signal(SIGXFSZ, handler));
  CHECK(failures == 2);
  CHECK(serialize(load(path)) == serialize(earlier));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 2);
}

} // namespace qfuse::testing::refusal_test
