"""Skip a module, of tests or of doctests, that imports the library of an absent extra."""

import re

import pytest

ABSENT = re.compile(
    r"No module named '(czifile|distributed|liffile|nd2|openslide|pillow_heif|pydicom)'"
)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.failed and (absent := ABSENT.search(report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 1, f"needs {absent[1]}")
    return report
