"""Parallel tests must not take each other's ports."""

import socket
import subprocess
import sys

from tests.support.captures import REPOSITORY
from tests.support.ports import reserved_port


def test_a_reserved_port_is_given_to_no_one_else_and_can_be_listened_on():
    ours = {reserved_port(), reserved_port()}
    program = "from tests.support.ports import reserved_port; print(reserved_port())"
    theirs = int(subprocess.check_output([sys.executable, "-c", program], cwd=REPOSITORY))
    assert len(ours | {theirs}) == 3
    with socket.create_server(("127.0.0.1", max(ours))), socket.create_server(("127.0.0.1", 0)) as unnamed:
        assert unnamed.getsockname()[1] > max(ours)
