"""One static page for a batch. It has no script, and loads nothing."""

import base64
import json
import os
from collections import Counter
from html import escape
from urllib.parse import quote

from colorseg import __version__
from colorseg.batch.ownership import read_report
from colorseg.batch.plan import Job, Task
from colorseg.batch.summaries import Results, Summary, text_draft
from colorseg.io.model_file import to_bytes
from colorseg.io.text import one_line
from colorseg.measure.table import Row
from colorseg.plots.preview import MaskPreview, shrunk

START = '<!doctype html>\n<meta name="generator" content="colorseg">'
_ORDER = ("failed", "warning", "pending", "ok")
_NUMBERS = {
    "area_fraction": ("Area", "{:.2%}"),
    "area_um2": ("Area, µm²", "{:,.1f}"),
    "object_pixels": ("Pixels", "{:,}"),
    "objects": ("Objects", "{:,}"),
    "mean_score": ("Mean score", "{:.1f}"),
    "unexplained": ("Unexplained", "{:.0%}"),
    "drift": ("Drift", "{:.1f}"),
}
_HEAD = """
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>colorseg report</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; color: #1a1a1a; margin: 2rem; }
main { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(280px, 1fr)); }
article { border: 1px solid #ccc; border-radius: 6px; padding: .7rem; overflow-wrap: anywhere;
  content-visibility: auto; contain-intrinsic-size: auto 420px; }
img { width: 100%; height: 220px; object-fit: contain; background: #eee; }
h3 { font-size: 1em; margin: 0 0 .4rem; } p { margin: .4rem 0; }
dl { display: grid; grid-template-columns: auto 1fr; gap: 0 1rem; margin: .3rem 0; }
dt { color: #555; } dd { margin: 0; overflow-wrap: anywhere; }
article dd { text-align: right; font-variant-numeric: tabular-nums; }
.failed { border: 3px solid #b33c00; } .warning { border: 3px dashed #b38600; }
pre { white-space: pre-wrap; }
</style>
<h1>colorseg report</h1>
"""


def write_report(path: str, job: Job, results: Results) -> None:
    counts: Counter[str] = Counter()
    found = measured = 0
    for _, rows in results():
        counts[_status(rows)] += 1
        found += sum(row["object_pixels"] or 0 for row in rows)
        measured += sum(row["measured_pixels"] or 0 for row in rows) // len(job.model.classes)
    side = 512 if counts.total() <= 200 else 160
    here = os.path.realpath(os.path.dirname(path))
    links = ", ".join(f'<a href="#{s}">{counts[s]:,} {s}</a>' for s in _ORDER if counts[s])
    with text_draft(path) as page:
        page.write(f"{START}\n<!-- {job.recipe} -->{_HEAD}<p>{counts.total():,} images: {links}.")
        if measured:
            page.write(f" The object covers {found / measured:.2%} of all measured pixels.")
        page.write(' See the <a href="#method">model and settings</a>.</p>\n')
        for status in filter(counts.get, _ORDER):
            page.write(
                f'<h2 id="{status}">{"OK" if status == "ok" else status.title()}</h2><main>\n'
            )
            for task, rows in results():
                if _status(rows) == status:
                    page.write(_card(job, task, rows, here, side))
            page.write("</main>\n")
        settings = {
            "colorseg": __version__,
            "recipe": job.recipe,
            "model (SHA-256)": job.model_hash,
        }
        settings |= {k: json.dumps(v) for k, v in job.described.items() if v is not None}
        model = escape(to_bytes(job.model).decode())
        page.write(f'<h2 id="method">Model and settings</h2>{_pairs(settings)}')
        page.write(f"<details><summary>The model</summary><pre>{model}</pre></details>\n")


REPORT = Summary(lambda path: START, write_report, lambda path, job, tasks: read_report(path))


def _status(rows: list[Row]) -> str:
    return min((str(row["status"]) for row in rows), key=_ORDER.index)


def _card(job: Job, task: Task, rows: list[Row], here: str, side: int) -> str:
    parts = [f'<article class="{_status(rows)}"><h3>{_text(task.path)}</h3>']
    if rows[0]["recipe"]:
        preview = task.stem + MaskPreview.ending(job.model.classes)
        link = quote(os.fsencode(os.path.relpath(preview, here)))
        data = base64.b64encode(shrunk(preview, side)).decode()
        parts.append(f'<a href="./{link}"><img loading="lazy" alt="The outline of the mask" ')
        parts.append(f'src="data:image/jpeg;base64,{data}"></a>')
    for row in rows:
        if row["message"]:
            parts.append(f"<p>{_text(row['message'])}</p>")
        keys = [k for k in ("plane", "region", "class") if len({r.get(k) for r in rows}) > 1]
        numbers = {key.title(): str(row.get(key)) for key in keys}
        numbers |= {
            title: form.format(row.get(k))
            for k, (title, form) in _NUMBERS.items()
            if row.get(k) is not None
        }
        parts.append(_pairs(numbers))
    return "".join(parts) + "</article>\n"


def _pairs(values: dict[str, str]) -> str:
    return "<dl>" + "".join(f"<dt>{k}<dd>{_text(v)}" for k, v in values.items()) + "</dl>"


def _text(value: str) -> str:
    return escape(one_line(value))
