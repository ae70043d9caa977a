"""The page in headless Chromium. `visit` fails on any console message or request."""

import re

import pytest
from playwright.sync_api import expect

import simulator
from simulator.report.html.page import PALETTE
from simulator.report.html.trace_chart import padded
from simulator.scenario import dump_scenario
from tests.real_groups.support import invoke, offsets, state, topics
from tests.report.support import OWNING, RESTART, Sharing, scenario
from tests.support.browser import chromium, point, visit

HOSTILE = "</script><b>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def file(tmp_path):
    return tmp_path / "page.html"


@pytest.fixture
def show(browser, file):
    def show(outcome, **options):
        file.write_text(simulator.to_html(outcome), encoding="utf-8")
        return visit(browser, file, **options)

    return show


def hover(page, time, row, canvas="canvas.timeline"):
    page.mouse.move(*point(page.locator(f"{canvas}:visible").first, time, row))
    return page.get_by_role("tooltip")


def colour(page, time, row):
    """The pixel that the first timeline shows there."""
    canvas = page.locator("canvas.timeline").first
    (x, y), box = point(canvas, time, row), canvas.bounding_box()
    read = """(canvas, [x, y]) => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(canvas, -x, -y);
        return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    }"""
    return "#" + bytes(canvas.evaluate(read, [int(x - box["x"]), int(y - box["y"])])).hex()


def drag(page, start, end):
    canvas = page.locator("canvas.timeline").first
    page.mouse.move(*point(canvas, *start))
    page.mouse.down()
    page.mouse.move(*point(canvas, *end))
    page.mouse.up()


def test_hover_and_colour_tell_who_held_what_and_when(show):
    events = [{"at": "20s", "stall": "a", "for": "80s"}, {"at": "120s", "crash": "b"}]
    traffic = {"producers": {"p": {"topic": "orders", "rate": 6}}}
    result = simulator.run(scenario(events, members=OWNING) | traffic)
    second = 1_000 / padded(result.trace.end_ms)
    with show(result) as page:
        for row, member in enumerate("abcabc"):
            assert colour(page, 2 * second, (row + 0.5) / 6) == PALETTE[row % 3]
            expect(hover(page, 2 * second, (row + 0.5) / 6)).to_contain_text(
                re.compile(rf"orders\[{row}\] at 0:0[12].*{member} reads it from 0:00.000")
            )
        expect(hover(page, 40 * second, 0.05)).to_contain_text("a is paused (stall) from 0:20.000")
        expect(hover(page, 85 * second, 0.05)).to_contain_text("2 owners at once")
        expect(hover(page, 140 * second, 0.45)).to_contain_text("no owner")
        assert colour(page, 140 * second, 0.45) == "#ffffff"
        expect(hover(page, 120 * second, -0.09)).to_contain_text("2:00.000 b crashes")
        expect(hover(page, 50 * second, 0.5, "canvas.lag")).to_contain_text(
            re.compile(r"Lag at 0:\d\d.*: [1-9]\d records")
        )
        expect(page.locator(".findings")).to_contain_text("overlap")

        page.get_by_role("button", name="b", exact=True).click()
        assert colour(page, 2 * second, 0.25) == PALETTE[1]
        assert colour(page, 2 * second, 0.05) != PALETTE[0]
        page.mouse.move(0, 0)
        expect(page.locator("#tip")).to_be_hidden()


def test_users_text_stays_text(browser, file, tmp_path):
    names = [HOSTILE, "<img src=//localhost/x>", "{{ 7 * 7 }}", "\"'&amp; 注文 <!--"]
    group = {"members": {name: {"owns": {"t": n}} for n, name in enumerate(names)}}
    data = {"description": HOSTILE, "topics": {"t": 4}, "groups": {HOSTILE: group, "z": group}}
    data["events"] = [{"at": "20s", "stall": HOSTILE, "for": "60s", "group": HOSTILE}]
    (tmp_path / "<b>.yaml").write_text(dump_scenario(data), encoding="utf-8")
    paste = offsets({HOSTILE: {"t": [0, 1, 2]}, "idle": {"t": [3]}}, group=HOSTILE)
    for command, stdin in [
        (["run", tmp_path / "<b>.yaml"], None),
        (["compare", tmp_path / "<b>.yaml", "--only", "--assignor=sticky", "--seeds=1"], None),
        (["audit", "-"], paste),
    ]:
        file.unlink(missing_ok=True)
        assert invoke(*command, "--html", file, stdin=stdin).exit_code == 0
        with visit(browser, file) as page:
            expect(hover(page, 0.05, 0.1)).to_contain_text(HOSTILE)
            shown = page.locator(".members button:visible").all_text_contents()
            assert shown == (names if not stdin else [HOSTILE, "idle"])
            assert page.locator("script").count() == 2
            assert page.locator("img, b:not(.figures b)").count() == 0


def test_one_shared_partition_in_ten_thousand_can_be_seen_and_found(show, file):
    data = scenario([{"at": "30s", "leave": "member-7"}], {"orders": 10_000}, members=20)
    result = simulator.run(data, Sharing, optimum=False)
    with show(result) as page:
        assert file.stat().st_size < 100_000
        expect(page.locator(".verdict")).to_contain_text("single-owner")
        page.locator(".order").select_option("number")
        top = [colour(page, 0.5 + step / 1_000, 0.003) for step in range(6)]
        assert PALETTE[0] not in top
        assert colour(page, 0.5, 0.02) == PALETTE[0]
        for _ in range(2):
            drag(page, (0.5, 0), (0.5, 0.03))
        expect(hover(page, 0.5, 0.02)).to_contain_text(re.compile(r"orders\[0\].*2 owners at once"))
        page.get_by_role("button", name="Zoom out").click()
        expect(hover(page, 0.5, 0.999)).to_contain_text(re.compile(r"orders\[99\d\d\]"))


def test_a_comparison_shows_the_current_the_best_and_the_given(show):
    data = scenario([RESTART], assignor="roundrobin")
    comparison = simulator.compare(data, ["sticky", Sharing], only=True, seeds=1)
    with show(comparison, viewport={"width": 400, "height": 800}) as page:
        expect(page.locator("figure h2")).to_have_text(["roundrobin", "sticky", "Sharing"])
        expect(page.locator("#comparison tbody th")).to_have_text(
            ["sticky best", "roundrobin current", "Sharing breaks a rule"]
        )
        expect(page.locator("pre")).to_have_text(comparison.configuration)
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_an_audit_opens_at_the_broken_group_and_shows_the_moves(browser, file):
    uneven = offsets({"a": {"t": [0, 1, 2]}, "b": {"t": [3]}}, "a-uneven")
    shared = offsets({"a": {"t": [0, 1]}, "b": {"t": [1, 2]}, "-": {"t": [3]}}, "b-broken")
    moving = state("PreparingRebalance", group="c-moving")
    paste = uneven + shared + moving + topics({"t": 4})
    assert invoke("audit", "-", "--html", file, stdin=paste).exit_code == 1
    with visit(browser, file) as page:
        expect(hover(page, 0.5, 0.3)).to_contain_text(re.compile("2 owners.*lag 1.*single-owner"))
        expect(hover(page, 0.5, 0.9)).to_contain_text(re.compile("no owner.*coverage"))
        page.locator("#group").select_option("a-uneven")
        after = [hover(page, 0.75, (row + 0.5) / 4).text_content() for row in range(4)]
        assert all("after 1 move" in text for text in after)
        assert sum("b owns it" in text for text in after) == 2
        page.locator("#group").select_option("c-moving")
        expect(page.locator(".tag:visible")).to_have_text("rebalancing")


def test_a_run_with_nothing_to_draw(show):
    with show(simulator.run({"groups": {"g": None}})) as page:
        hover(page, 0.5, 0.5)
        drag(page, (0.1, 0.1), (0.9, 0.9))
        expect(page.locator(".verdict")).to_contain_text("PASS")
