import pytest

from sim.api.importing import import_logs


@pytest.fixture
def log(tmp_path):
    """Import lines like `1 LOG:  ...` or `1 3/7 DEBUG:  ...`, which come 10 ms apart."""

    def imported(text, **options):
        written = []
        for number, line in enumerate(text.strip().splitlines()):
            pid, _, rest = line.strip().partition(" ")
            stamp = f"2026-03-01 10:00:{number // 100:02}.{number % 100:02}0 UTC"
            who = "u@shop " if rest[0].isalpha() else "shop "
            written.append(f"{stamp} [{pid}] {who}{rest}\n")
        (tmp_path / "in.log").write_text("".join(written), encoding="utf-8")
        return import_logs(tmp_path / "in.log", tmp_path / "out", **options)

    return imported
