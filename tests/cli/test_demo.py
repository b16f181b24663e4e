import re
from pathlib import Path


def test_the_demo_runs_from_its_cache_and_its_commands_can_be_repeated(moda, trusted_demo_index):
    first = moda("demo")
    assert re.search(r"accuracy after +\d+\.\d% \(.*\) +\d+\.\d%", first.out)
    assert "400 tweets" in first.out
    assert re.search(r"length\[T.short\] +-?\d", first.out)
    trusted_demo_index.unlink()
    assert moda("demo").out == first.out

    estimates = Path("moda-demo/adapted/estimates.json").read_text()
    assert [moda(line).status for line in re.findall(r"\$ moda (.*)", first.out)] == [0] * 4
    assert Path("moda-demo/adapted/estimates.json").read_text() == estimates


def test_the_demo_gives_a_command_that_opens_the_page(moda, trusted_demo_index, monkeypatch):
    monkeypatch.setattr("webbrowser.open", (opened := []).append)
    monkeypatch.setattr("moda_jax.page.label.LabellingPage.wait", lambda _: None)
    run = moda(moda("demo").out.splitlines()[-1].removeprefix("moda "))
    assert f"Label at {opened[0]}\n" in run.out
    assert Path("moda-demo/mine.csv").exists()


def test_a_wrong_or_missing_archive_is_refused(moda, demo_index):
    assert "another file" in moda("demo").err
    (demo_index.parent / "index.html").write_text("")
    assert "could not fetch" in moda("demo").err
