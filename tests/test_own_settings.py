import os
import subprocess
import sys

from tests.support.captures import REPOSITORY

PROBE = """
import os

def test_only_the_tests_own_variable_is_left():
    assert [name for name, value in os.environ.items() if value == "mine"] == ["TRACEGRADE_TEST_CAPTURES"]
"""


def test_a_developers_settings_do_not_reach_the_tests(tmp_path):
    names = "TRACEGRADE_CLICKHOUSE", "TRACEGRADE_URL", "OTEL_SDK_DISABLED", "OPENAI_API_KEY", "ANTHROPIC_BASE_URL"
    env = os.environ | dict.fromkeys([*names, "GITHUB_STEP_SUMMARY", "TRACEGRADE_TEST_CAPTURES"], "mine")
    (probe := tmp_path / "test_probe.py").write_text(PROBE)
    command = [sys.executable, "-m", "pytest", "-c", REPOSITORY / "pyproject.toml", "-p", "no:cacheprovider", probe]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
