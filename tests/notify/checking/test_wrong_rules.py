"""A rule's verdict does not depend on the reduction, or on how the rule is spelled."""

import ast
from dataclasses import replace

import pytest

import sim
from sim.base import plugins
from sim.base.files import read_json
from sim.core.check import violated
from sim.notify.mechanism import NOTIFY
from sim.search.baseline import judge
from sim.search.explore import explore
from tests.marks import long_unless
from tests.paths import ROOT
from tools.studies import wrong_rules

ROWS = {row["name"]: row for row in read_json(ROOT / "results" / "wrong-rules.json")["rows"]}
QUICK = ("no-self-signal", "mark-outlives-error", "unlisten-beats-listen")
#: Names that the machine has on other objects than `m`.
RENAMED = {
    "own_readers": "laggards",
    "own_cache": "cause",
    "own_newest": "rank",
    "own_busy": "pos",
}
pytestmark = pytest.mark.usefixtures("no_plugins")


class Respelled(ast.NodeTransformer):
    """Renames a rule's own attributes, and reads every attribute by a computed name."""

    def visit_Constant(self, node):
        return ast.Constant(RENAMED.get(node.value, node.value))

    def visit_Attribute(self, node):
        self.generic_visit(node)
        node.attr = RENAMED.get(node.attr, node.attr)
        if not isinstance(node.ctx, ast.Load):
            return node
        name = ast.parse(f"{node.attr[::-1]!r}[::-1]", mode="eval").body
        return ast.Call(ast.Name("getattr", ast.Load()), [node.value, name], [])


def regressions(name, situation, *, reduced=True):
    models = (NOTIFY.model(sim.protocol(each), situation, {}) for each in (name, "pg19"))
    model, baseline = (replace(each, reduced=reduced) for each in models)
    return judge(explore, model, baseline, fail_fast=True)["regressions"]


EXHAUSTED = [n for n, r in ROWS.items() if r["check"]["situation"] not in (None, "anything")]


@pytest.mark.parametrize("name", long_unless(QUICK.__contains__, EXHAUSTED))
def test_a_wrong_rule_is_caught_reduced_whole_and_respelled(name, tmp_path):
    situation = ROWS[name]["check"]["situation"]
    wrong_rules.rules(*wrong_rules.WRONG)
    assert regressions(name, situation)
    assert regressions(name, situation, reduced=False)

    (source,) = (each for each in plugins.loaded if each.name == sim.protocol(name).source)
    copy = tmp_path / source.name
    copy.write_text(ast.unparse(Respelled().visit(ast.parse(source.read_text()))))
    plugins.loaded.clear()
    sim.load_plugin(copy)
    assert regressions(name, situation)


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row["harmless"]])
def test_a_harmless_change_is_not_flagged(name):
    wrong_rules.rules("harmless")
    result = sim.check(name, baseline="pg19", jobs=1)
    assert result.exit_status == 0
    whole = replace(NOTIFY.model(sim.protocol(name), "steady", {"entries": 2}), reduced=False)
    assert violated(explore(whole)) == []
