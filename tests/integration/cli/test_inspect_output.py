import subprocess
import sys

import tile_tf
from tile_tf.cli.main import main

TABLE = tile_tf.Shop(3, 4).logs(1500, shuffled=0.1)


def test_inspect_summarizes_logs_without_importing_tensorflow(tmp_path):
    TABLE.to_csv(tmp_path / "logs.csv", index=False)
    python = [sys.executable, "-X", "importtime"]
    command = [*python, "-m", "tile_tf", "inspect", tmp_path, "--grid", "3x4"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "tensorflow" not in result.stderr and "warning:" not in result.stderr
    for text in ["click = click", "1,500 pages", f"{TABLE.click.sum():,} clicks", "item date"]:
        assert text in result.stdout
    assert f"{TABLE.click[(TABLE.row == 1) & (TABLE.col == 3)].mean():.1%}" in result.stdout


def test_inspect_fails_on_leak_and_escapes_column_names(tmp_path, capsys):
    is_bought = (TABLE.click == 1) & (TABLE.index % 19 == 0)
    TABLE.assign(**{"[red]\x1b[2J": is_bought}).to_csv(tmp_path / "logs.csv", index=False)
    assert main(["inspect", str(tmp_path), "--grid", "3x4"]) == 2
    output = capsys.readouterr()
    assert "[red]\ufffd[2J" in output.out and "\x1b" not in output.out + output.err


def test_inspect_prints_scroll_depth_only_if_logs_show_it(tmp_path, capsys):
    def run_inspect(table, *options):
        table.to_csv(tmp_path / "logs.csv", index=False)
        assert main(["inspect", str(tmp_path), "--grid", "3x4", *options]) == 0
        return capsys.readouterr().out

    full = TABLE[:2400]
    is_viewed = full.row <= full.index // 12 % 3
    assert "Short pages" not in run_inspect(full, "--short-pages", "complete")
    assert "scroll): 67% of the pages end early" in run_inspect(full[is_viewed])
    assert "--short-pages is set" in run_inspect(full[is_viewed], "--short-pages", "complete")
    flagged = full.assign(seen=is_viewed, click=full.click * is_viewed)
    assert f"{is_viewed.mean():.0%} of the items were" in run_inspect(flagged, "--viewed", "seen")
