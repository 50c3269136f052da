import json

from sim.report.capacity_page import ACCURACY
from tests.paths import ROOT
from tools.studies import walls

ROWS = json.loads((ROOT / "results/walls.json").read_text())


def test_today_s_capacity_gives_the_saved_prediction():
    row = ROWS["writer lock"]
    assert walls.predict(row) == row, "run `python -m tools.studies walls ... --step predict`"


def test_the_study_fails_on_a_wrong_prediction():
    wrong = ROWS["chat"] | {"estimate": 3730, "range": [1500, 4000], "listeners": 0}
    assert walls.misses("chat", wrong) == ["estimate", "range", "width", "listeners"]


def test_the_page_of_capacity_states_the_study_s_errors():
    errors = [row["estimate"] / row["real"] - 1 for row in ROWS.values()]
    held = sum("range" not in walls.misses(*each) for each in ROWS.items())
    assert f"from {min(errors):+.0%} to {max(errors):+.0%}" in ACCURACY
    assert f"for {held} of them the range held" in ACCURACY
