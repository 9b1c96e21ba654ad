"""An evaluation as JUnit XML: a test for each gate, case and scenario."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracegrade._shared.terminal import printable
from tracegrade_scorers.gate.report_fields import CaseSummary, ReportData
from tracegrade_scorers.reports import wording as say


def junit_report(report: ReportData) -> bytes:
    """A case with a failed run is a failed test only if the gate failed too, so that a pass never shows red."""
    root = Element("testsuites", name=_clean(report["suite"]))
    problem = {"passed": "system-out", "failed": "failure", "inconclusive": "error"}[report["verdict"]]
    gates = SubElement(root, "testsuite", name="gates")
    for gate in report["gates"]:
        _test(gates, gate["name"], 0, None if gate["passed"] else problem, say.gate_sentence(gate))
    if report["partial"]:
        _test(gates, "complete", 0, "error", report["reason"])
    for kind, tasks in (("cases", report["cases"]), ("scenarios", report["scenarios"])):
        if not tasks:
            continue
        suite = SubElement(root, "testsuite", name=kind)
        for task in tasks:
            seconds = (task["duration_ms"] or 0) * task["runs"] / 1000
            _test(suite, task["id"], seconds, problem if task["failures"] else None, failures_text(task, report))
    for group in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            group.set(total, str(len(list(group.iter(tag)))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def failures_text(task: CaseSummary, report: ReportData) -> str:
    lines = [f"{task['successes']} of {task['runs']} runs succeed"]
    for failure in task["failures"]:
        lines += [
            f"{say.failure_place(failure, task)}:",
            *(f"  {label:<9}{text}" for label, text in say.failure_lines(failure, report)),
        ]
    return _clean("\n".join(lines))


def _test(suite: Element, name: str, seconds: float, problem: str | None, text: str) -> None:
    test = SubElement(suite, "testcase", classname=suite.attrib["name"], name=_clean(name), time=f"{seconds:.3f}")
    if problem:
        message = {} if problem == "system-out" else {"message": _clean(text.partition("\n")[0])}
        SubElement(test, problem, message).text = _clean(text)


def _clean(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "?", printable(text))
