from importlib.metadata import distributions, requires

from tracegrade._cli.conflicts import Conflict, find_conflicts, mending_command


def test_a_pin_on_a_library_that_we_share_is_named_with_the_command_that_mends_it(tmp_path):
    packages = {
        "tracegrade 0.1.0": ["opentelemetry-sdk>=1.39", "chdb; extra == 'server'"],
        "opentelemetry_sdk 1.46.0": ["opentelemetry-api==1.46.0"],
        "opentelemetry_api 1.46.0": [],
        "Agent_Kit 2.0": ["OpenTelemetry.API<=1.45.2", "numpy<2", "opentelemetry-sdk<1; extra == 'old'", "not valid!"],
        "numpy 2.1": [],
    }
    for package, requirements in packages.items():
        name, version = package.split()
        (folder := tmp_path / f"{name}-{version}.dist-info").mkdir()
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requirements)]
        (folder / "METADATA").write_text("\n".join(lines))
    conflicts = find_conflicts(distributions(path=[str(tmp_path)]))
    assert conflicts == [Conflict("agent-kit", "2.0", "opentelemetry-api<=1.45.2", "1.46.0")]
    assert mending_command(conflicts) == "pip install tracegrade agent-kit==2.0"


def test_the_plain_install_needs_nothing_that_pins_the_sdk_or_protobuf():
    plain = [each for each in requires("tracegrade") if "extra ==" not in each]
    assert plain and not [each for each in plain if each.startswith(("opentelemetry-exporter", "googleapis"))]
