"""The report in real Chromium, opened from a file."""

import io
import json
import os
import shutil
from itertools import product

import pytest
from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright

import sim
from sim.api.export import export
from sim.core import manifest, trace_text
from sim.notify.mechanism import NOTIFY
from tests.marks import long_unless
from tests.paths import ROOT
from tests.report.helpers import html

RACE = json.loads((ROOT / "results/truncation-race.json").read_text())
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
SESSION = "<i id=injected>$\\x$"
CHANNEL = "</script><img id=injected src=x onerror=alert(1)>"
PAYLOAD = "<b id=injected>"


@pytest.fixture(scope="module")
def browser():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=found, args=QUIET.split())
        yield started
        started.close()


@pytest.fixture(scope="module")
def context(browser):
    """One window for all, as a new one costs Chromium more than most of these tests do."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(20_000)
    context.new_page()  # the window would close with its last tab
    return context


@pytest.fixture
def show(context, tmp_path):
    """Open a page. Any error, dialog or request for another file ends up in `page.trouble`."""

    def open_page(content, width=1280, scheme="light"):
        file = tmp_path / "report.html"
        file.write_text(content, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.trouble = []
        page.on("pageerror", lambda error: page.trouble.append(error))
        page.on("dialog", lambda dialog: (page.trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url == file.as_uri() or page.trouble.append(r.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    for page in context.pages[1:]:
        page.close()


def race_check(**more):
    return {
        "protocol": "direct",
        "situation": "steady",
        "bounds": RACE["bounds"],
        "properties": {"NoTruncatedRead": "violated", "NoLost": "holds"},
        "counterexamples": {"NoTruncatedRead": RACE},
    } | more


def in_sight(page):
    """Are the backends' names and the current row both in the window, and uncovered?"""
    return page.evaluate("""[".headings .pill", ".step.current .pill"].every(selector => {
        const each = document.querySelector(selector), box = each.getBoundingClientRect();
        return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2) === each;
    })""")


def step(page):
    return int(page.locator(".stepper").first.get_attribute("data-step"))


def test_the_keyboard_steps_through_the_race_and_the_queue_follows(show):
    page = show(html({"checks": [race_check()]}))
    caption, queue = page.locator(".caption"), page.locator(".state")
    count = len(RACE["steps"])
    assert "entries 3" in page.inner_text("#verdicts")
    for number, each in enumerate(RACE["steps"], 1):
        said = f"Step {number} of {count}. {each['backend']}: {each['step']}"
        assert said in caption.inner_text()
        state, drawn = each["state"], queue.text_content()
        assert f"tail {state['tail']}, head {state['head']}" in drawn
        assert all(f"{name}: pos {slot['pos']}" in drawn for name, slot in state["slots"].items())
        assert ("deleted" in drawn) == (state["stopPage"] > 0)
        page.keyboard.press("ArrowRight")
    assert RACE["message"] in caption.inner_text()
    assert in_sight(page)

    for key, number in (("ArrowUp", count - 1), ("Home", 1), ("ArrowLeft", 1), ("End", count)):
        page.keyboard.press(key)
        assert caption.inner_text().startswith(f"Step {number} of")
    page.get_by_role("button", name="Back").click()
    assert caption.inner_text().startswith(f"Step {count - 1} of")
    assert not page.trouble


@pytest.mark.parametrize(
    ("width", "top"),
    long_unless(lambda each: each != (1280, 300), [(1280, 300), (1280, -200), (390, 100)]),
)
def test_next_stays_under_the_mouse_to_the_last_step(show, width, top):
    page = show(html({"checks": [race_check()]}), width)
    page.evaluate(
        f"scrollBy(0, document.querySelector('.stepper').getBoundingClientRect().y - {top})"
    )
    back, forward = (page.get_by_role("button", name=name) for name in ("Back", "Next"))
    assert back.is_disabled()
    box = forward.bounding_box()
    for number in range(2, len(RACE["steps"]) + 1):
        page.mouse.click(box["x"] + 10, box["y"] + 10)
        assert (step(page), in_sight(page)) == (number, True)
    assert forward.is_disabled()
    assert back.is_enabled()
    page.keyboard.press("Home")
    assert (step(page), in_sight(page)) == (1, True)


@pytest.mark.parametrize("link", ["#verdicts a", "nav a[href='#counterexamples']"])
def test_home_and_end_work_after_a_link_and_a_reload_keeps_the_step(show, link):
    page = show(html({"checks": [race_check()]}))
    page.click(link)
    for key in ("End", "ArrowLeft"):
        page.keyboard.press(key)
    page.reload()
    assert (step(page), in_sight(page)) == (len(RACE["steps"]) - 1, True)
    page.keyboard.press("Home")
    assert step(page) == 1


def test_a_focused_table_keeps_the_arrow_keys(show):
    page = show(html({"checks": [race_check()]}))
    page.focus(".wide")
    page.keyboard.press("ArrowRight")
    assert step(page) == 1


def test_the_trace_and_the_command_can_be_copied(show):
    command = "python -m sim check direct --situation 'a  b'"
    page = show(html({"checks": [race_check(command=command)]}))
    for what, wanted in {"trace": trace_text.render(RACE), "command": command}.items():
        button = page.get_by_role("button", name=f"Copy the {what}").first
        button.click()
        expect(button).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == wanted
    assert "n2: SendSignal" in page.inner_text(".rows")


def test_a_known_fault_is_called_so_and_its_reproducer_can_be_copied(show):
    trace = manifest.known_trace({"protocol": "pg18", "situation": "first-listen"}, "NoLost")
    found = {"properties": {"NoLost": "violated"}, "counterexamples": {"NoLost": trace}}
    page = show(html({"checks": [race_check(**found)]}))
    assert "known fault" in page.inner_text(".case > summary")
    assert "counterexamples/direct-steady-NoLost.psql" in page.inner_text(".runnable")
    button = page.get_by_role("button", name="Copy the reproducer").first
    button.click()
    expect(button).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == export(trace, ["psql"])["psql"]
    before = page.evaluate("scrollY")
    for key in ("ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert (page.evaluate("scrollY"), step(page)) == (before, 1)


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (360, 600), (700, 360)])
def test_a_stepper_low_in_the_window_keeps_room_for_its_rows(show, width, height):
    page = show(html({"checks": [race_check()]}), width)
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate(
        f"scrollBy(0, document.querySelector('.stepper').getBoundingClientRect().y - {height - 60})"
    )
    for _ in RACE["steps"][1:]:
        page.evaluate("document.querySelector('[data-move=\"1\"]').click()")
        assert in_sight(page)
    assert page.locator(".rows").bounding_box()["height"] >= height / 3


def test_printing_shows_every_step_and_splits_none(show):
    page = show(html({"checks": [race_check()]}))
    page.keyboard.press("ArrowRight")
    page.emulate_media(media="print")
    assert page.locator(".rows").evaluate("rows => rows.scrollHeight <= rows.clientHeight")
    assert (
        page.locator(".step").first.evaluate("row => getComputedStyle(row).breakInside") == "avoid"
    )


def test_an_unsafe_design_is_called_so_and_linked_to_its_counterexample(show):
    page = show(html(sim.run({"script": [{"n": "NOTIFY c"}]}, protocols=["pg18", "direct"]).data))
    cells = page.locator("#comparison tbody tr").nth(1).locator("td")
    assert cells.nth(1).inner_text() == "no violation"
    assert cells.nth(2).inner_text().startswith("unsafe")
    assert "NoTruncatedRead fails in pages" in cells.nth(2).inner_text()
    assert NOTIFY.properties["NoTruncatedRead"] not in cells.nth(2).inner_text()
    assert sim.protocol("direct").rule in cells.first.inner_text()
    cells.get_by_role("link", name="NoTruncatedRead").first.click()
    page.wait_for_selector(".case[open] .step.current")
    page.keyboard.press("End")
    assert "has been deleted" in page.inner_text(".case[open] .caption")
    explained = [*NOTIFY.properties.values(), *NOTIFY.temporal.values()]
    assert all(each in page.inner_text("#verdicts") for each in explained)


def test_a_failed_script_says_what_to_do_first(show):
    page = show(html(sim.run("queue-stays-full").data))
    assert page.locator("section").first.locator("dt").all_inner_texts()[:3] == [
        "Cause",
        "Workaround",
        "Fix",
    ]
    assert "pg_notification_queue_usage()" in page.locator("#advice dd").nth(1).inner_text()
    rows = [each.split("\t") for each in page.locator("#outcomes tbody tr").all_inner_texts()]
    assert [row[0] for row in rows] == ["0", "1", "2", "3"]
    assert rows[3][1:] == ["n: NOTIFY c", "succeeds"]
    assert "step" not in page.inner_text("#outcomes") + page.inner_text("#advice")
    case = page.locator("#counterexample-1")
    assert "steps not shown" in case.locator(".skipped").inner_text()
    assert case.locator(".statement").last.inner_text() == "Statement 1, n: NOTIFY c"
    case.locator(".step").last.click()
    assert "aborted" in case.locator(".state").text_content()
    assert page.locator("figure").count() == 0


#: Text that is under 11 px as drawn, or reaches past the window's sides.
UNREADABLE = """() => {
    for (const each of document.querySelectorAll("details")) each.open = true;
    const found = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let text; text = texts.nextNode();) {
        const range = new Range(), owner = text.parentElement;
        range.selectNode(text);
        const box = range.getBoundingClientRect(), matrix = owner.getScreenCTM?.();
        const scale = matrix ? Math.hypot(matrix.a, matrix.b) : 1;
        const size = parseFloat(getComputedStyle(owner).fontSize) * scale;
        if (text.data.trim() && box.width && (size < 10.99 || box.x < 0 || box.right > innerWidth))
            found.push(text.data);
    }
    return found;
}"""


@pytest.fixture(scope="module")
def pages():
    failing = dict.fromkeys([*NOTIFY.properties, *NOTIFY.temporal], "holds")
    many = [
        race_check(protocol=f"protocol-{p}", situation=f"long-situation-{s}", properties=failing)
        for p, s in product(range(31), range(15))
    ]
    sessions = {"l": {"setup": "LISTEN c"}, "n": {"transactions": 9, "loop": "NOTIFY c"}}
    results = [
        {"checks": [race_check(command="python -m sim check " + "pg19:key=value," * 9)]},
        {"checks": [race_check(), *many]},
        sim.run("queue-stays-full").data,
        sim.run({"sessions": sessions, "sweep": {"sessions.l.count": [1, 3]}}, jobs=1).data,
    ]
    return [html(each) for each in results]


@pytest.mark.parametrize("index", range(4))
def test_all_of_a_page_can_be_read_on_a_phone(show, pages, index):
    page = show(pages[index], 390)
    assert page.evaluate(UNREADABLE) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert len({each.bounding_box()["x"] for each in page.locator("figure").all()}) <= 1
    page.add_style_tag(content="h1 { font-size: 4px } footer { margin-left: 400px }")
    assert len(page.evaluate(UNREADABLE)) == 2


def test_the_dark_theme_covers_the_charts_too(show, pages):
    def lightness(scheme):
        page = show(pages[-1], 390, scheme)
        shots = (page.screenshot(), page.locator("figure").first.screenshot())
        return [imread(io.BytesIO(each))[..., :3].mean() for each in shots]

    assert max(lightness("dark")) < 0.25
    assert min(lightness("light")) > 0.75


def test_a_cell_of_a_large_matrix_opens_its_counterexample(show):
    page = show(html({"checks": [race_check(protocol=f"p{i}") for i in range(9)]}))
    page.locator(".signs a").nth(6).click()
    page.wait_for_selector("#counterexample-7[open] .step.current")
    page.keyboard.press("End")
    steps = [page.get_attribute(f"#counterexample-{n} .stepper", "data-step") for n in (1, 7)]
    assert steps == ["1", str(len(RACE["steps"]))]
    assert not page.trouble


def test_names_and_payloads_that_look_like_markup_stay_text(show):
    listen, notify = f'LISTEN "{CHANNEL}"', f"NOTIFY \"{CHANNEL}\", '{PAYLOAD}'"
    # A LISTEN again after an unread signal, which leaves alt1's listener stranded.
    steps = [(SESSION, listen), ("k", listen), (SESSION, "BEGIN"), ("n", notify)]
    steps += [(SESSION, "UNLISTEN *"), (SESSION, "COMMIT"), (SESSION, listen), ("n", notify)]
    script = [{who: sql} for who, sql in steps]
    scenario = {"description": PAYLOAD, "protocols": ["pg18", "alt1"], "script": script}
    page = show(html(sim.run(scenario).data))
    own = page.locator("#counterexamples")
    assert page.inner_text(".lead") == PAYLOAD
    assert PAYLOAD in page.inner_text("#outcomes")
    said = []
    for _ in range(own.locator(".step").count()):
        said.append(own.locator(".caption").inner_text())
        assert page.locator("#injected").count() == 0
        page.keyboard.press("ArrowRight")
    assert f"{SESSION}: PreCommit — LISTEN {CHANNEL}" in said[0]
    assert CHANNEL in said[-1]
    assert (page.locator("script").count(), page.trouble) == (1, [])


def test_those_checks_would_notice_markup(show):
    page = show(html({"checks": [race_check()]}).replace("<h1>", f"<h1>{CHANNEL}"))
    assert page.locator("#injected").count() == 1
    assert page.trouble


def test_a_sweep_has_its_table_charts_marks_and_inputs(show):
    loop = "BEGIN; INSERT INTO t DEFAULT VALUES; NOTIFY c; COMMIT"  # so that writers must wait
    scenario = {
        "protocols": ["pg18", "direct"],
        "seed": 77,
        "replications": 2,
        "sessions": {
            "l": {"setup": "LISTEN c"},
            SESSION: {"count": 1, "transactions": 20, "loop": loop},
        },
        "sweep": {f"sessions.{SESSION}.count": [1, 4]},
    }
    result = sim.run(scenario, jobs=1)
    page = show(html(result.data))
    rows = page.locator("#comparison tbody").nth(1).locator("tr").all_inner_texts()
    assert [row.split("\t")[1] for row in rows] == ["pg18", "direct †"] * 2
    charts = page.locator("figure").all_text_contents()
    assert page.locator("#comparison summary").count() == 2
    assert all("direct †" in chart and "† Unsafe" in chart for chart in charts)
    for label in (SESSION, "transactions per second", "p99 (ms)", "waiting for the writer"):
        assert any(label in chart for chart in charts), label
    assert "NoTruncatedRead" in page.inner_text("#verdicts")
    assert "seed\t77" in page.inner_text("#inputs")
    assert (page.locator("#injected").count(), page.trouble) == (0, [])


def test_a_hunt_in_another_model_steps_through_plain_values(show):
    steps = [
        {"backend": "w", "step": "Pop", "note": "", "state": {"ring": [n], "last": CHANNEL}}
        for n in range(2)
    ]
    found = {"counterexamples": {"NoLost": {"protocol": "p", "steps": steps}}}
    verdicts = {"properties": {"NoLost": "violated", "Other": "inconclusive"}}
    page = show(html({"checks": [race_check(method="hypothesis", seed=5, **found, **verdicts)]}))
    page.keyboard.press("ArrowRight")
    assert page.locator(".value").all_inner_texts() == ["ring = [1]", f"last = {CHANNEL}"]
    assert page.locator(".value.changed").all_inner_texts() == ["ring = [1]"]
    assert "holds" not in page.inner_text("body")
    assert "seed 5" in page.inner_text("#inputs")
    assert not page.trouble
