#include "qfuse/adapters/yaml_scheme_hash.hpp"

#include <doctest/doctest.h>

namespace qfuse::testing::scheme_hash_test {

using namespace detail::tuning;
using Kind = InsertionPoint::Kind;

TEST_CASE("SHA-256 gives the standard's digests") {
  CHECK(detail::sha256("") == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  CHECK(detail::sha256("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq") ==
        "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
}

TEST_CASE("a scheme's hash is ModelOpt's, with outputs of nodes before those of children") {
  CHECK(scheme_hash({{Kind::node_output, 1, 0}, {Kind::node_input, 0, 0}}) ==
        "03e336dd2883d42efe10cbab171b56dc");
  CHECK(scheme_hash({{Kind::child_output, 0, 0},
                     {Kind::node_output, 1, 0},
                     {Kind::child_input, 10, 1},
                     {Kind::child_input, 2, 0}}) ==
        detail::sha256("[]|[(2, 0), (10, 1)]|[(None, 1, 0), (0, None, 0)]").substr(0, 32));
}

} // namespace qfuse::testing::scheme_hash_test
