"""A run loses nothing of the user's, and leaves nothing that contradicts its results."""

import errno
import fcntl
import hashlib
import os
import shutil
import sys
import threading
import time
from pathlib import Path

import click
import numpy as np
import PIL.Image
import pytest
import tifffile

from colorseg.batch import memory, ownership
from colorseg.cli import cli
from colorseg.cores import cgroup_quotas
from colorseg.io.formats.image import Reading
from colorseg.io.outputs import atomic
from tests.conftest import read_table, run

pytestmark = pytest.mark.usefixtures("lab")
DETECT = "detect -m model.json in -o out"
SUMMARIES = ("t.csv", "o.csv", "r.html")
ALL = f"{DETECT} --table t.csv --objects o.csv --report r.html"


def contents(*paths):
    return [Path(path).read_bytes() for path in paths or SUMMARIES]


def endings(folder="out"):
    return sorted(path.name[1:] for path in Path(folder).glob("a_*"))


def rewrite(path, edit):
    """As an editor that saves a new file."""
    data = edit(Path(path).read_bytes())
    os.remove(path)
    Path(path).write_bytes(data)


def test_a_refused_run_keeps_the_summaries_even_if_it_measures_a_new_image():
    run(ALL)
    before = contents()
    shutil.copy("in/a.tif", "in/d.tif")
    assert "t.csv: kept" in run(f"{ALL} --sigma 7", code=3).stderr
    assert contents() == before


@pytest.mark.parametrize("more", ["", "--overwrite"])
def test_an_empty_or_missing_folder_keeps_the_summaries(more):
    run(ALL)
    before = contents()
    shutil.rmtree("in")
    run(f"{ALL} {more}", code=3)
    os.mkdir("in")
    assert "no images were found in in" in run(f"{ALL} {more}").stderr
    assert contents() == before


def test_one_unmounted_folder_of_two_keeps_the_summaries():
    os.mkdir("share")
    os.rename("in/c.tif", "share/c.tif")
    run(f"{ALL} share")
    before = contents()
    os.remove("share/c.tif")
    assert "results from share" in run(f"{ALL} share", code=1).stderr and contents() == before
    run(f"{ALL} share --overwrite")
    assert len(read_table("t.csv")) == 2


EDITS = {
    "a column": lambda data: data.replace(b"\r\n", b",treated\r\n"),
    "a cell": lambda data: data.replace(b",ok,,", b",ok,out of focus,", 1),
    "a note": lambda data: data + b"checked\r\n",
    "saved by a script": lambda data: data.replace(b"\r\n", b"\n"),
    "saved by Excel": lambda data: b"\xef\xbb\xbf" + data,
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_table_is_the_users(edit):
    run(ALL)
    rewrite("t.csv", EDITS[edit])
    edited = contents()
    assert "t.csv: it has been edited" in run(ALL, code=1).stderr and contents() == edited
    run(f"{ALL} --overwrite")
    assert contents() != edited


@pytest.mark.parametrize("path", SUMMARIES)
def test_a_deleted_row_is_an_edit(path):
    run(ALL)
    Path(path).write_bytes(b"".join(Path(path).read_bytes().splitlines(keepends=True)[:-1]))
    assert "edited" in run(ALL, code=1).stderr


def test_a_copied_table_is_still_ours_after_another_run_has_redone_an_image(cells):
    run(ALL)
    for path in SUMMARIES:
        rewrite(path, lambda data: data)
    before = contents()
    tifffile.imwrite("in/a.tif", cells[0][:60])
    run(DETECT)
    run(ALL)
    assert read_table("t.csv")[0]["height"] == "60" and contents() != before


def forget_checksums():
    for path in SUMMARIES:
        os.remove(f".{path}.colorseg")


def test_tables_are_known_in_a_copy_of_their_folder(monkeypatch):
    run(ALL)
    shutil.copytree(".", "copy", copy_function=shutil.copyfile)
    monkeypatch.chdir("copy")
    os.remove("in/c.tif")
    assert not run(ALL).stderr and len(read_table("t.csv")) == 2
    rewrite("o.csv", lambda data: data[:-9])
    assert "o.csv: it has been edited" in run(ALL, code=1).stderr


def test_a_table_without_a_checksum_is_updated_and_never_lost():
    run(ALL)
    forget_checksums()
    rewrite("t.csv", EDITS["a cell"])
    edited = contents("t.csv")
    said = run(ALL).stderr
    (backup,) = Path().glob("*.bak")  # the other two are written as they were
    assert backup.name in said and contents(backup) == edited != contents("t.csv")
    backup.replace("t.csv")
    assert "edited" in run(ALL, code=1).stderr


def test_a_table_without_a_checksum_keeps_its_other_protections():
    os.mkdir('=a, "b"')
    os.rename("in/c.tif", '=a, "b"/c.tif')
    run(ALL, '=a, "b"')
    forget_checksums()
    before = contents()
    os.remove('=a, "b"/c.tif')
    assert "where no image is now" in run(ALL, '=a, "b"', code=1).stderr
    for summary in ("--table t.csv", "--objects o.csv", "--report r.html"):
        other = run(f"detect -m weights.json in -o other {summary}", code=1)
        assert "another model" in other.stderr
    assert contents() == before


def test_the_checksum_of_an_earlier_release_is_honoured():
    run(ALL)
    forget_checksums()
    try:
        for path in SUMMARIES:
            os.setxattr(path, "user.colorseg.sha256", hashlib.sha256(*contents(path)).digest())
    except OSError, AttributeError:
        pytest.skip("this file system has no extended attributes")
    (written,) = contents("t.csv")
    Path("t.csv").write_bytes(EDITS["a cell"](written))
    assert "edited" in run(ALL, code=1).stderr
    Path("t.csv").write_bytes(written)
    os.remove("in/c.tif")
    assert not run(ALL).stderr and len(read_table("t.csv")) == 2


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize("killed_at", [".t.csv.colorseg", "t.csv", ".o.csv.colorseg"])
def test_a_run_that_dies_while_it_writes_leaves_no_refused_table(
    monkeypatch, killed_at, has_checksum
):
    run(ALL)
    if not has_checksum:
        forget_checksums()
    os.remove("in/c.tif")
    commit = atomic.Draft.commit
    with monkeypatch.context() as dying:
        dying.setattr(
            atomic.Draft,
            "commit",
            lambda draft: sys.exit(9) if Path(draft.path).name == killed_at else commit(draft),
        )
        run(ALL, code=9)
    run(ALL)
    assert len(read_table("t.csv")) == 2


def test_overlapping_runs_without_locks_leave_a_known_table(monkeypatch):
    monkeypatch.setattr(fcntl, "fcntl", no_locks)
    commit = atomic.Draft.commit

    def after_another_run(draft):
        if Path(draft.path).name == "t.csv":
            monkeypatch.setattr(atomic.Draft, "commit", commit)
            os.remove(".t.csv.colorseg")  # the other run read the list before this one wrote it
            with ownership.text_draft("t.csv", back_up=False) as file:
                file.write("of the other run")
        commit(draft)

    monkeypatch.setattr(atomic.Draft, "commit", after_another_run)
    run(ALL)
    assert len(read_table("t.csv")) == 3 and ownership.is_edited("t.csv") is False


def test_overwrite_never_replaces_what_the_call_reads_or_writes():
    os.mkdir("rois")
    tifffile.imwrite("rois/a_mask.tif", np.ones((120, 160), "u1"))
    shutil.copy("in/a.tif", "rois/b_mask.tif")
    os.symlink("rois", "linked")
    os.symlink("rois/b_mask.tif", "b.tif")
    os.symlink("model.json", "model.csv")
    os.symlink("out/a_mask.tif", "mask.csv")
    kept = "rois/a_mask.tif", "rois/b_mask.tif", "model.json"
    before = contents(*kept)
    for words, code, cause in [
        ("in/a.tif --within rois -o linked", 3, "an input"),
        ("in/a.tif --regions rois -o rois", 3, "an input"),
        ("b.tif -o rois", 3, "an input"),
        ("in -o out --table model.csv", 1, "one of the inputs"),
        ("b.tif -o out --report rois/b_mask.tif", 1, "one of the inputs"),
        ("in -o out --table mask.csv", 1, "another output"),
    ]:
        assert cause in run(f"detect -m model.json {words} --overwrite", code=code).stderr
    assert contents(*kept) == before


def test_training_never_replaces_its_labels(cells):
    os.mkdir("labels")
    PIL.Image.fromarray(cells[1]).save("labels/a.png")
    before = contents("labels/a.png")
    for words in (
        "fit in --labels labels -o new.json --plot labels/a.png",
        "train-weights in/a.tif --roi labels/a.png:nonzero -o labels/a.png",
    ):
        assert "one of the inputs" in run(f"{words} --overwrite", code=1).stderr
    assert "another output" in run("fit in -o m.png --plot m.png", code=1).stderr
    assert contents("labels/a.png") == before


def test_two_output_folders_that_are_one_do_not_share_a_name():
    for name in ("x", "y"):
        os.makedirs(f"in/{name}")
        shutil.copy("in/a.tif", f"in/{name}/d.tif")
    os.makedirs("out/x")
    os.symlink("x", "out/y")
    assert "share one output name" in run(f"{DETECT} --recursive --overwrite", code=3).stderr
    assert not os.listdir("out/x")


def test_no_stale_output_stays_beside_a_new_mask(cells):
    weights, transform = "detect -m weights.json in -o out", "transform -m model.json in -o out"
    everything = f"{weights} --preview --save snr --save labels --overwrite"
    run(everything)
    run(f"{transform} --preview")
    Path("out/a_notes.tif").write_text("mine")
    run(f"{weights} --objects o.csv")  # writes the mask again, and the same
    assert len(endings()) == 7
    run(f"{weights} --min-area 30 --overwrite")
    assert endings() == ["_dp.tif", "_dp_preview.jpg", "_mask.tif", "_notes.tif"]
    run(f"{transform} --within 0,0,50,50 --overwrite")
    assert endings() == ["_dp.tif", "_mask.tif", "_notes.tif"]
    run(everything)
    tifffile.imwrite("in/a.tif", cells[0][:60])
    run(weights)
    assert endings() == ["_mask.tif", "_notes.tif"] and Path("out/b_snr.tif").exists()


def test_no_option_that_takes_one_value_is_repeated_in_silence():
    for name, command in cli.commands.items():
        for option in command.params:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                said = run(name, option.opts[0], "1", f"{option.opts[-1]}=2", code=2).stderr
                assert f"{option.opts[-1]} takes one value" in said
    run(f"{DETECT} --preview --preview --include a* --include b*")


def test_tables_are_valid_utf8_whatever_the_names():
    shutil.copy("in/a.tif", os.fsdecode(b"in/caf\xe9.tif"))
    for _ in range(2):
        run(ALL)
        for path in SUMMARIES:
            assert "xe9.tif" in Path(path).read_text("utf-8")
            rewrite(path, lambda data: data)


def test_a_file_from_the_future_is_aged_from_its_arrival():
    os.utime("in/a.tif", (time.time() + 1e6,) * 2)
    assert "dated in the future" in run(f"{DETECT} --min-age 60").stderr and not endings()
    time.sleep(0.02)
    run(f"{DETECT} --min-age 0.01")
    assert endings() == ["_mask.tif"]


def no_locks(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")


@pytest.mark.parametrize("lock", [no_locks, lambda *_: None], ids=["missing", "local"])
def test_shards_need_no_locks(monkeypatch, lock):
    monkeypatch.setattr(fcntl, "fcntl", lock)
    os.mkdir("out")
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(atomic, "_machine", lambda: "another")
        elsewhere.setattr(os, "getpid", lambda: 2**22 - 1)
        far, same_image = atomic.Draft("out/x_mask.tif"), atomic.Draft("out/a_mask.tif")
    with far, same_image, atomic.Draft("out/y_mask.tif") as near:
        run(f"{DETECT} --table t.csv")
        far.commit()
        near.commit()
        with pytest.raises(atomic.Busy):
            same_image.commit()
    assert sorted(os.listdir("out")) == [f"{name}_mask.tif" for name in "abcxy"]


def test_the_drafts_of_dead_runs_are_removed(monkeypatch):
    os.mkdir("out")
    monkeypatch.setattr(os, "getpid", lambda: 2**22 + 1)  # more than any process has
    with atomic.Draft("out/x"):
        atomic.sweep("out")
        assert not os.listdir("out")
    monkeypatch.setattr(atomic, "_machine", iter(["another", "this"]).__next__)
    with atomic.Draft("out/x") as draft:
        os.utime(draft.file.fileno(), (0, 0))
        atomic.sweep("out")
        assert not os.listdir("out")


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, [3]),
        ("0::/", {"cpu.max": "50000 100000"}, [1]),
        ("0::/", {}, []),
        (
            "5:memory:/a\n4:cpu,cpuacct:/docker/a",
            {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            [4],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_cgroup_quotas(lab, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert list(cgroup_quotas(lab)) == cores


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_images_wait_for_room_in_memory(monkeypatch, cells, suffix):
    PIL.Image.fromarray(cells[0]).save(f"a.{suffix}")
    monkeypatch.setattr(memory, "_BUDGET", 1.5 * memory._bytes_for(120 * 160))
    opened = threading.Event()

    def second():
        with memory.open_within_budget(f"a.{suffix}", Reading(), 2):
            opened.set()

    with memory.open_within_budget(f"a.{suffix}", Reading(), 2):
        threading.Thread(target=second).start()
        assert not opened.wait(0.1)
    assert opened.wait(30)
