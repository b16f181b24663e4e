import subprocess
import sys
from pathlib import Path

import pandas as pd


def test_the_launcher_kills_a_command_and_fills_its_disk(tmp_path):
    flags = f"--commands=export,label --kills=1 --fills=1 --notmpfs --out={tmp_path / 'rows.csv'}"
    command = [sys.executable, "-m", "experiments.faults", *flags.split()]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert rows["outcome"].tolist() == ["whole"] * 4
    assert rows["stopped"][rows["fault"] == "full disk"].all()
