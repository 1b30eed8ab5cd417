from tests.node import node_tests


def test_the_parts_that_need_no_server():
    node_tests("test/*.test.ts")
