"""The HTML report of a batch: one static file, which has no script and loads nothing."""

from colorseg.batch.report.page import START, write_report
from colorseg.batch.summaries import Summary

REPORT = Summary("--report", (".html", ".htm"), lambda path: START, write_report)
