import errno
import http.client
import json
import subprocess
import sys
import threading
import time
from functools import partial
from urllib.parse import urlsplit

import pandas as pd
import pytest

import moda_jax
from moda_jax import ModaError
from moda_jax.page import sheet_file


def fetch(url, body=None, headers=None):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", parts.path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read(), response.headers
    finally:
        connection.close()


class Tab:
    """Does what the page's script does, for a coder who knows the truth."""

    def __init__(self, url, truth, coder=""):
        self.url, self.coder = url, coder
        self.truth = dict(zip(truth["text"], truth["label"], strict=True))
        self.answer = self.post("open")

    def post(self, address, **body):
        _, content, _ = fetch(self.url + address, json.dumps({"coder": self.coder} | body))
        return json.loads(content)

    @property
    def item(self):
        while self.answer["is_waiting"]:
            time.sleep(0.01)
            self.answer = self.post("open")
        return self.answer["item"]

    def request(self, label=None):
        picked = [[label or self.truth[self.item["texts"][0]]]]
        return {"draw": self.item["draw"], "was": self.item["cells"], "picked": picked}

    def label(self, count=10_000, label=None):
        for _ in range(count):
            if self.item is None:
                break
            self.answer = self.post("save", **self.request(label))

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition(progress := self.post("progress")):
            assert time.monotonic() < deadline, progress
            time.sleep(0.02)
        return progress


def read(path):
    return pd.read_csv(path, keep_default_na=False)


def test_a_whole_study_is_targeted_blind_and_ends_in_adapts_own_report(serve, target, path):
    tab = Tab(serve(n=150).url, target)
    tab.label(35)
    tab.until(lambda progress: progress["has_model"])
    tab.label()
    assert tab.item is None
    sheet = read(path)
    assert sheet["label"].tolist() == target["label"][sheet["row_id"] - 1].tolist()
    assert len(sheet) == 150
    assert sheet["inclusion_probability"].nunique() > 20
    assert "domain" not in sheet

    tab.post("finish")
    progress = tab.until(lambda progress: progress["has_report"])
    saved = json.loads((path.parent / "labels-result" / "estimates.json").read_text())
    shares = moda_jax.adapt(None, target[["text"]], path, base="none").estimates["shares"]
    assert saved["shares"] == shares
    [width], share = progress["widths"], shares["positive"]
    assert width["now"] == pytest.approx(share["high"] - share["low"], rel=0.2)
    assert width["later"] < width["now"]
    assert b"Each label was worth" in fetch(tab.url + "report")[1]

    tab.answer = tab.post("more")
    assert {*tab.item} == {"draw", "texts", "shown", "cells", "picked", "note"}
    assert (tab.item["draw"], tab.item["shown"], tab.item["picked"]) == (150, [], [None])


def test_labelling_goes_on_while_the_model_fails(serve, target, tmp_path):
    tab = Tab(serve(base=tmp_path, n=70).url, target)
    tab.label()
    [problem] = tab.until(lambda progress: progress["problems"])["problems"]
    assert problem.startswith("The model cannot learn yet, so new rows are random.")
    assert tab.answer["progress"]["done"] == 70


def test_width_stops_the_labelling_at_the_end_of_a_round(serve, target):
    tab = Tab(serve(width=0.3).url, target)
    tab.label(60)
    tab.until(lambda progress: progress["widths"] and progress["widths"][0]["now"] < 0.3)
    tab.label()
    assert tab.answer["progress"]["done"] == 100
    resumed = Tab(serve(width=0.3).url, target)
    resumed.until(lambda progress: progress["has_reached_width"])
    assert resumed.post("open")["item"] is None
    assert tab.post("more")["item"]["draw"] == 100


def test_only_this_computer_and_this_address_are_served(serve, path):
    url = serve().url
    root, port = url.rsplit("/", 2)[0], urlsplit(url).port
    assert urlsplit(url).hostname == "127.0.0.1"
    status, _, headers = fetch(url)
    assert status == 200
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self'")
    for wrong in (f"{root}/", f"{root}/open", f"{url[:-2]}/", f"{root}/%C3%A9/page.js"):
        assert fetch(wrong)[0] == fetch(wrong, "{}")[0] == 403
    assert fetch(url, headers={"Host": f"other.example:{port}"})[0] == 400
    save = json.dumps({"draw": 0, "was": [""], "picked": [["positive"]]})
    for origin in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert fetch(url + "save", save, {"Origin": origin})[0] == 403
    assert not read(path)["label"].any()
    assert fetch(url + "save", save, {"Origin": root})[0] == 200


def test_a_label_sent_twice_or_from_an_old_tab_neither_doubles_nor_overwrites(serve, target, path):
    url = serve().url
    first, second = Tab(url, target), Tab(url, target)
    request = first.request("positive")
    assert first.post("save", **request)["item"] == first.post("save", **request)["item"]
    assert "another tab" in second.post("save", **second.request("negative"))["conflict"]
    assert "not in the codebook" in first.post("save", **first.request("maybe"))["error"]
    assert read(path)["label"].tolist() == ["positive"] + [""] * 49


def test_a_full_disk_keeps_the_sheet_and_the_text(serve, target, path, monkeypatch):
    tab = Tab(serve().url, target)
    tab.label(3)
    before = path.read_bytes()

    def half_written(staged, *_, **__):
        staged.write_bytes(before[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(sheet_file, "write_staged", half_written)
        assert "No space left" in tab.post("save", **tab.request())["error"]
        assert (path.read_bytes(), tab.post("open")["item"]["draw"]) == (before, 3)
    tab.label(1)
    assert (read(path)["label"] != "").sum() == 4
    assert [each.name for each in path.parent.iterdir()] == [path.name]


def test_a_kill_loses_no_label_and_the_same_command_goes_on(target, path):
    target[["text"]].to_csv(data := path.with_name("texts.csv"), index=False)
    flags = [f"--data={data}", f"--out={path}", "--classes=negative,positive", "--base=none"]
    command, confirmed = [sys.executable, "-m", "moda_jax", "label", *flags, "--nobrowser"], 0
    for delay in (0.31, 0.47):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            tab = Tab(process.stdout.readline().split()[-1], target)
            assert tab.item["draw"] - confirmed in (0, 1)
            tab.label(30)
            threading.Timer(delay, process.kill).start()
            with pytest.raises((OSError, http.client.HTTPException)):
                tab.label()
        confirmed, sheet = tab.answer["progress"]["done"], read(path)
        assert sheet["draw_order"].tolist() == list(range(1, len(sheet) + 1))
        truth = target["label"][sheet["row_id"] - 1]
        assert sheet["label"][:confirmed].tolist() == truth[:confirmed].tolist()


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_people_move_between_page_and_spreadsheet(serve, target, path, kind):
    path = path.with_suffix(f".{kind}")
    moda_jax.save(moda_jax.sample(target[["text", "domain"]], 60), path)
    load = read if kind == "csv" else partial(pd.read_excel, engine="openpyxl", na_filter=False)
    tab = Tab(serve(out=path, n=60).url, target)
    tab.label(2)

    sheet = load(path).assign(mine="kept")
    sheet.loc[2:4, "label"] = " POSITIVE"
    sheet.loc[9, "label"] = "negative"
    getattr(sheet[::-1], "to_csv" if kind == "csv" else "to_excel")(path, index=False)
    assert tab.post("open", draw=3)["item"]["picked"] == [["positive"]]
    tab.answer = tab.post("open")
    assert tab.item["draw"] == 5

    (sign := path.with_name(f"~${path.name}")).touch()
    assert "open in a spreadsheet" in tab.post("save", **tab.request())["error"]
    sign.unlink()
    tab.label(4)
    assert tab.item["draw"] == 10
    assert ((load(path)["label"] != "").sum(), {*load(path)["mine"]}) == (10, {"kept"})
    assert len([*path.parent.glob("*backup*")]) == (kind == "xlsx")


def test_labels_that_an_old_copy_saves_over_are_kept_beside_it(serve, target, path):
    tab = Tab(serve().url, target)
    tab.label(2)
    old = path.read_bytes()
    tab.label(3)
    path.write_bytes(old)
    [notice] = tab.post("open")["progress"]["problems"]
    assert "without 3 of its labels" in notice
    path.with_name("labels-backup-1.csv").replace(path)
    assert tab.post("open")["item"]["draw"] == 5


def test_a_choice_cannot_be_added_halfway_but_a_variable_can(serve, target, path):
    serve(classes="negative,other")
    Tab(serve().url, target).label(3)
    with pytest.raises(ModaError, match="without the choice 'neutral'"):
        serve(classes="Negative,neutral,positive")
    codebook = {"label": ["negative", "positive"], "neutral": "Shows no feeling."}
    item = Tab(serve(codebook=codebook).url, target).item
    assert (item["draw"], item["picked"]) == (0, [[read(path)["label"][0]], None])


def test_a_ruling_stays_listed_when_the_coders_come_to_agree(serve, target):
    url = serve(overlap=1).url
    for coder, label in (("A", "negative"), ("B", "positive"), ("ruling", "positive")):
        Tab(url, target, coder).label(1, label)
    second = Tab(url, target, "B")
    second.post("save", draw=0, was=["positive"], picked=[["negative"]])
    assert [each["picked"] for each in second.post("disagreements")["items"]] == [[["positive"]]]


def test_a_coder_adopts_unnamed_labels_and_sees_what_another_left_open(serve, target):
    url = serve(overlap=0).url
    Tab(url, target).label(3)
    assert Tab(url, target, "A").post("open", adopts=True)["progress"]["own"] == [0, 1, 2]
    (second := Tab(url, target, "B")).label(2)
    assert second.answer["progress"]["gaps"] == [3]


def test_a_sheet_that_somebody_broke_is_left_as_it_is(serve, target, path):
    tab = Tab(serve().url, target)
    tab.label(5)
    sheet = read(path)
    sheet.assign(text=sheet["text"].sort_values().to_numpy()).to_csv(path, index=False)
    before = path.read_bytes()
    assert "Undo the last sort" in tab.post("save", **tab.request())["error"]
    assert path.read_bytes() == before


@pytest.mark.parametrize("pages", [1, 2])
def test_coders_share_the_rows_overlap_on_some_and_are_overruled(serve, target, path, pages):
    urls = [serve(n=80).url for _ in range(pages)]
    first, second = Tab(urls[0], target, "A"), Tab(urls[-1], target, "B")
    while first.item or second.item:
        first.label(1)
        second.label(1, "positive")
    sheet = read(path).query("label != ''")
    counts = sheet.groupby("draw_order")["coder"].agg(["size", "nunique"])
    assert counts.index.tolist() == list(range(1, 81))
    assert counts["size"].equals(counts["nunique"])
    assert (counts["size"][4::5] == 2).all()
    assert counts["size"].sum() <= 80 + 16 + 2
    assert sheet["coder"].value_counts().min() > 40

    judge = Tab(urls[0], target, "ruling")
    disputed = judge.post("disagreements")["items"]
    assert len(disputed) == (sheet.groupby("draw_order")["label"].nunique() > 1).sum() > 5
    assert {name for name, *_ in judge.item["others"]} == {"A", "B"}
    judge.label()
    agreement = moda_jax.adapt(None, target[["text"]], path, base="none").estimates["agreement"]
    assert [agreement[k] for k in ("coders", "rulings", "ties")] == [2, len(disputed), 0]


def test_the_row_of_a_coder_who_left_goes_to_another(serve, target, path):
    url = serve(n=40, overlap=0).url
    Tab(url, target, "A").label(2)
    Tab(url, target, "B").label(20)
    labelled = read(path).query("label != ''")
    assert labelled["draw_order"].tolist() == list(range(1, 23))


def test_a_skip_is_remembered_and_widens_the_interval(serve, target, path):
    tab = Tab(serve(n=30, classes="NA,negative,positive").url, target)
    tab.answer = tab.post("save", draw=0, was=[""], is_skipped=True, note="=unclear")
    tab.label()
    resumed = Tab(serve(n=30, classes="NA,negative,positive").url, target)
    assert (resumed.item, resumed.answer["progress"]["skipped"]) == (None, [0])
    assert resumed.post("open", draw=0)["item"]["note"] == "=unclear"
    assert read(path)["notes"][0] == "'=unclear"
    assert moda_jax.adapt(None, target[["text"]], path, base="none").estimates["skipped"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": None}, "Give --classes=a,b, a --codebook or a --bundle"),
        ({"width": 5}, "For 5 points, give 0.05"),
        ({"width": 0.1, "codebook": {"a": "", "b": {"scale": "1 to 5"}}}, "several scales"),
        ({"overlap": 20}, "from 0 to 1"),
        ({"coder": "Ruling"}, "kept for rulings"),
        ({"aim": "neutral"}, "--aim names 'neutral'"),
        ({"port": 70_000}, "another --port"),
    ],
)
def test_wrong_flags_are_refused_before_anything_is_written(serve, path, options, message):
    with pytest.raises(ModaError, match=message):
        serve(**options)
    assert not path.exists()


def test_a_file_that_is_no_sheet_is_never_replaced(serve, target, path):
    target.to_csv(path, index=False)
    before = path.read_bytes()
    with pytest.raises(ModaError, match="not a file from `moda sample`"):
        serve()
    with pytest.raises(ModaError, match="overwrite an input"):
        serve(data=path)
    assert path.read_bytes() == before
