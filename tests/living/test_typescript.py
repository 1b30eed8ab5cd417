import pytest

from tests.node import node_tests


@pytest.mark.soak
def test_the_node_client_speaks_and_is_answered(server, spoken, tmp_path):
    (wav := tmp_path / "snow.wav").write_bytes(spoken("It starts to snow."))
    node_tests("test/served/speech.test.ts", WORLDLOOM_SERVER=server.address, SPOKEN_WAV=wav)
