"""The trials of `experiments.faults` for `moda label`, which serves until it is stopped."""

import json
import os
import resource
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd


class Page:
    """`moda label` in a process of its own, and a coder who notes each label that it confirms."""

    def __init__(self, data: Path, sheet: Path, confirmed: dict[int, str]) -> None:
        given = [f"--data={data}", f"--out={sheet}", "--classes=a,b", "--n=600", "--base=none"]
        command = [sys.executable, "-m", "moda_jax", "label", *given, "--nobrowser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self._url, self._confirmed = self.process.stdout.readline().split()[-1], confirmed

    def label(self, count: int) -> bool:
        """Say whether the page took them all."""
        with suppress(OSError, HTTPException):
            for _ in range(count):
                while not (item := self._post("open")["item"]):
                    pass
                label = "ab"[len(item["texts"][0].split()[0].strip("aeiou")) % 2]
                self._post("save", draw=item["draw"], was=item["cells"], picked=[[label]])
                self._confirmed[item["draw"] + 1] = label
            return True
        return False

    def _post(self, address: str, **body: Any) -> Any:
        request = json.dumps({"coder": ""} | body).encode()
        with build_opener(ProxyHandler({})).open(self._url + address, request) as response:
            return json.load(response)


@contextmanager
def no_room(folder: Path, process: int, room: int) -> Iterator[None]:
    filler, is_tmpfs = folder / "filler", os.path.ismount(folder)
    filler.write_bytes(bytes(shutil.disk_usage(folder).free - room if is_tmpfs else 0))
    limits = resource.prlimit(process, resource.RLIMIT_FSIZE)
    if not is_tmpfs:
        resource.prlimit(process, resource.RLIMIT_FSIZE, (room, limits[1]))
    yield
    resource.prlimit(process, resource.RLIMIT_FSIZE, limits)
    filler.unlink()


def page_trials(
    data: Path, folder: Path, kills: int, fills: int, rng: np.random.Generator
) -> Iterator[dict[str, object]]:
    """All go on in one sheet. After a full disk, the same page must take labels again."""
    sheet, confirmed = folder / "page.csv", {}
    for fault in ["kill"] * kills + ["full disk"] * fills:
        page = Page(data, sheet, confirmed)
        with page.process:
            goes_on = page.label(2)
            if fault == "kill":
                threading.Timer(rng.uniform(0, 0.1), page.process.kill).start()
                stopped = not page.label(20)
            else:
                with no_room(folder, page.process.pid, int(rng.integers(sheet.stat().st_size))):
                    stopped = not page.label(2)
                goes_on &= page.label(2)
                page.process.kill()
        kept = pd.read_csv(sheet).dropna(subset="label").set_index("draw_order")["label"]
        yield {
            "command": "label",
            "fault": fault,
            "stopped": stopped,
            "while writing": any(folder.glob(".moda-partial-*")),
            "outcome": "whole" if goes_on and confirmed.items() <= {*kept.items()} else "FAILED",
        }
