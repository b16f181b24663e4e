import os
import subprocess
import sys


def test_a_damaged_program_is_replaced_without_a_word(source, tmp_path):
    source[:100].to_csv(tmp_path / "t.csv", index=False)
    settings = {k: v for k, v in os.environ.items() if not k.startswith("JAX_COMPILATION")}

    def train():
        line = [sys.executable, "-m", "moda_jax", "train", "--data=t.csv", "--out=bundle"]
        env = settings | {"MODA_CACHE": str(tmp_path)}
        return subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, check=True).stderr

    train()
    entries = [*(tmp_path / "compiled").iterdir()]
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:20])
    assert b"cache" not in train()
    assert entries
    assert all(entry.stat().st_size > 20 for entry in entries)
