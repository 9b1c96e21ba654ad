"""The terminal, the reports and the pages print a figure in the same way."""

import json
import random
import shutil
import subprocess
from importlib.resources import files

import pytest

from tracegrade._shared.formatting import duration, money, percent


def test_small_amounts_keep_their_digits():
    amounts = (None, 0, 1e-17, 0.01176, 0.05, 0.0026, 0.00000042, 0.123456, 0.99996, 1234.565, -0.0021)
    assert " ".join(map(money, amounts)) == (
        "unknown $0 $0 $0.01176 $0.05 $0.0026 $0.00000042 $0.1235 $1.00 $1,234.57 -$0.0021"
    )
    assert list(map(duration, (0, 2.25, 999.6, 1250, 6e5, 9e6))) == [
        "0 ms",
        "2.3 ms",
        "1.0 s",
        "1.3 s",
        "10.0 min",
        "2.5 h",
    ]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not on PATH")
def test_the_pages_print_what_python_prints(tmp_path):
    luck = random.Random(1)
    sizes = [None, 0, 1, 0.125, 1.005, 0.99996, 0.9991, 999.5, 120_000, 7_200_000, 1e-12, 1e-13]
    sizes += [float(f"{luck.random():.{luck.randint(1, 6)}f}e{luck.randint(-10, 9)}") for _ in range(3000)]
    (tmp_path / "format.mjs").write_bytes((files("tracegrade_collector.web.pages") / "static/format.js").read_bytes())
    (tmp_path / "main.mjs").write_text(f"""
        import {{ duration, money, percent }} from "./format.mjs";
        const sizes = {json.dumps(sizes)};
        console.log(JSON.stringify(sizes.map((x) => [money(x), money(x && -x), duration(x), percent(x)])));
    """)
    printed = json.loads(subprocess.check_output(["node", tmp_path / "main.mjs"]))
    assert printed == [[money(x), money(x and -x), duration(x), percent(x)] for x in sizes]
