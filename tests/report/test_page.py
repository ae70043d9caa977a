"""The page in headless Chromium. `visit` fails on any console message or request."""

import math
import re

import pytest
from playwright.sync_api import expect

import simulator
from simulator.analysis.findings import clock_time
from simulator.audit import audit
from simulator.importers import read_pastes
from simulator.report.html.trace_chart import padded
from simulator.report.timeline import timeline_rows
from simulator.scenario import dump_scenario
from tests.real_groups.support import invoke, offsets, state, topics
from tests.report.support import OWNING, RESTART, Raising, Sharing, scenario
from tests.support.browser import LAPTOP, chromium, point, visit

PALETTE = "#0072b2", "#e69f00", "#56b4e9"
PHONE = {"width": 390, "height": 844}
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
            shown = page.locator("[data-member]:visible").all_text_contents()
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
        expect(page.locator("figure h2")).to_have_text(["Sharing", "roundrobin", "sticky"])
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
        expect(hover(page, 0.25, 0.3)).to_contain_text(re.compile("2 owners.*lag 1.*single-owner"))
        expect(hover(page, 0.25, 0.9)).to_contain_text(re.compile("no owner.*coverage"))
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


def figures(page):
    return page.locator(".figures:visible").first.inner_text().split("\n")


def test_a_group_both_broken_and_uneven_has_its_moves_drawn_and_listed(show):
    paste = offsets({"a": {"t": [0, 1, 2, 3]}, "b": {"t": [4]}, "-": {"t": [5]}})
    with show(audit(read_pastes(paste))) as page:
        expect(page.locator(".findings")).to_contain_text("2 moves would give the best balance")
        expect(page.locator(".moves li")).to_have_text(
            ["t[5] from no owner to b", re.compile(r"t\[[0-3]\] from a to b")]
        )
        assert (colour(page, 0.1, 0.9), colour(page, 0.6, 0.9)) == ("#ffffff", PALETTE[1])
        assert figures(page)[:3] == ["2 members", "1 topic", "6 partitions"]
        assert "`" not in page.locator("body").inner_text()
        expect(page.locator("code").first).to_contain_text("--describe")


def test_what_was_not_simulated_is_not_drawn(show):
    events = [{"at": "20s", "leave": "c"}, {"at": "5m", "join": "d"}]
    result = simulator.run(scenario(events, members=OWNING), Raising)
    with show(result) as page:
        expect(hover(page, 0.5, 0.05)).to_contain_text("not simulated, as the assignor failed")
        assert colour(page, 0.02, 0.05) == PALETTE[0] != colour(page, 0.5, 0.05)
        assert all(figure.startswith("- ") for figure in figures(page))
        assert "d joins" not in page.locator(".events").text_content()


def test_a_comparison_puts_the_failure_first_and_labels_its_figures(show):
    given = ["sticky", "range", "cooperative-sticky", "id-mod", Raising]
    data = scenario([RESTART], assignor="roundrobin")
    with show(simulator.compare(data, given, only=True, seeds=2)) as page:
        expect(page.locator(".verdict.bad")).to_contain_text("Raising breaks assignor-error")
        expect(page.locator("main > :first-child")).to_contain_text("raised KeyError")
        expect(page.locator("figure h2").first).to_have_text("Raising")
        expect(page.locator(".figures").nth(1)).to_contain_text("seed 0 alone")
        expect(page.locator("#comparison h2")).to_contain_text("over 2 seeds")
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.get_by_role("button", name="Copy").first.click()
        expect(page.locator(".copy").first).to_have_text("Copied")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied == page.locator("pre").first.text_content() != ""


def test_an_audit_of_several_groups_names_the_worst_and_opens_there(show):
    even = offsets({"a": {"t": [0, 1]}, "b": {"t": [2, 3]}}, "a-even")
    uneven = offsets({"a": {"t": [0, 1, 2]}, "b": {"t": [3]}}, "b-uneven")
    with show(audit(read_pastes(even + uneven))) as page:
        expect(page.locator(".verdict")).to_have_text("b-uneven has warnings: imbalance")
        expect(page.locator("#group")).to_have_value("b-uneven")
    unread = offsets({"a": {"t": [0, 1, 2]}, "-": {"t": [3]}}, "c-unread")
    with show(audit(read_pastes(even + uneven + unread))) as page:
        expect(page.locator(".verdict")).to_have_text("c-unread is broken: coverage")
    shared = offsets({"a": {"t": [0, 1, 2]}, "b": {"t": [2, 3]}}, "d-shared")
    with show(audit(read_pastes(uneven + unread + shared))) as page:
        expect(page.locator(".verdict")).to_have_text(
            "c-unread and d-shared are broken: coverage and single-owner"
        )


def test_any_partition_member_or_finding_can_be_found(show):
    owns = {f"w{m}": {f"t{t}": list(range(m % 5 * 2, m % 5 * 2 + 2)) for t in range(m // 5, 60, 12)}
            for m in range(60)}  # fmt: skip
    paste = offsets(owns, lag=lambda topic, p: 5_000 * (p == 9))
    with show(audit(read_pastes(paste, subscriptions="owned"))) as page:
        search, findings = page.get_by_role("searchbox"), page.locator(".findings li")
        expect(page.locator(".findings .count")).to_have_text("60")
        page.locator(".findings .more").click()
        expect(findings).to_have_count(60)
        for spelling in "t59[9]", "T59-9", "t59 9":
            search.fill(spelling)
            expect(page.locator(".owners li:visible")).to_have_text(["t59[9]w59; lag 5,000"])
            expect(findings).to_have_text([re.compile("t59 partition 9")])
        assert "t59[9]" in {hover(page, 0.5, n / 12 + 0.04).inner_text()[:6] for n in range(12)}
        search.fill("w59")
        expect(page.get_by_role("button", name="w59")).to_have_attribute("aria-pressed", "true")
        expect(page.locator(".owners li")).to_have_count(10)


STALL = [{"at": "20s", "stall": "a", "for": "80s"}]


def test_a_drifting_drag_zooms_one_axis_and_escape_goes_back(show):
    with show(simulator.run(scenario(STALL, members=OWNING))) as page:

        def corners():
            tips = (hover(page, *at).inner_text() for at in [(0.001, 0.01), (0.999, 0.99)])
            return list(zip(*(tip.split("\n")[0].split(" at ") for tip in tips), strict=True))

        def drag_by(across, down):
            x, y = point(page.locator("canvas.timeline"), 0.3, 0.2)
            page.mouse.move(x, y)
            page.mouse.down()
            page.mouse.move(x + across, y + down)
            page.mouse.up()

        rows, times = corners()
        drag_by(300, 8)
        same_rows, fewer_times = corners()
        assert (same_rows, fewer_times != times) == (rows, True)
        drag_by(8, 70)
        fewer_rows, same_times = corners()
        assert (fewer_rows != rows, same_times) == (True, fewer_times)
        page.keyboard.press("Escape")
        assert corners() == [rows, fewer_times]
        page.keyboard.press("Escape")
        assert corners() == [rows, times]


def test_an_overlap_has_a_start_and_an_end(show):
    lasting = re.compile(r"from 1:0\d\.\d+ to 1:43\.\d+")
    result = simulator.run(scenario(STALL, members=OWNING))
    with show(result) as page:
        tip = hover(page, 85_000 / padded(result.trace.end_ms), 0.05)
        expect(tip.locator("div", has_text="owners at once")).to_contain_text(lasting)
        expect(page.locator(".findings li", has_text="overlap").first).to_contain_text(lasting)


def test_a_phone_shows_everything_by_touch(show):
    data = scenario(STALL, members=OWNING) | {"producers": {"p": {"topic": "orders", "rate": 6}}}
    comparison = simulator.compare(data, ["sticky"], only=True, seeds=1)
    with show(comparison, viewport=PHONE, has_touch=True, is_mobile=True) as page:
        assert page.locator(".findings .text").first.bounding_box()["width"] > 300
        for figure in page.locator(".figures li, .bar span").all():
            box = figure.bounding_box()
            assert 0 <= box["x"] <= PHONE["width"] - box["width"]
        page.touchscreen.tap(*point(page.locator("canvas.timeline").first, 0.05, 0.05))
        expect(page.get_by_role("tooltip")).to_contain_text("a reads it")
        page.get_by_role("heading", name="Events").tap()
        expect(page.locator(".events li:visible").first).to_contain_text("a, b and c start")
        page.get_by_role("heading", name="Owners of each partition").tap()
        expect(page.locator(".owners li:visible").first).to_contain_text("a from 0:00.000 to")


def test_the_keyboard_reaches_the_detail_and_the_theme_can_be_dark(show):
    result = simulator.run(scenario(STALL, members=OWNING))
    with show(result, color_scheme="dark") as page:
        while page.evaluate("document.activeElement.tagName") != "CANVAS":
            page.keyboard.press("Tab")
        for key in "ArrowDown", "ArrowRight", "+":
            page.keyboard.press(key)
        expect(page.get_by_role("tooltip")).to_contain_text(re.compile(r"orders\[1\].*b reads it"))
        expect(page.get_by_role("button", name="Zoom out")).to_be_visible()
        expect(page.locator(".card").first).to_have_css("background-color", "rgb(27, 33, 41)")
        page.emulate_media(color_scheme="light")
        expect(page.locator(".card").first).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("kip-848-migration", "generation", "member epoch"),
        ("kip-848-rollback", "member epoch", "generation"),
        ("static-restart", "generation", "generation"),
        ("leader-lost", "generation", "generation"),
    ],
)
def test_every_event_of_the_terminals_timeline_is_on_the_page(show, name, first, last):
    result = simulator.run(name)
    with show(result) as page:
        listed = page.locator(".group:visible .events li").all_text_contents()
        for row in timeline_rows(result.trace):
            if row.group not in (None, next(iter(result.groups))):
                continue
            alike = [text for text in listed if clock_time(row.at_ms) in text and row.text in text]
            assert len(alike) == 1, row
        expect(hover(page, 15_000 / padded(result.trace.end_ms), 0.05)).to_contain_text(first)
        expect(hover(page, 0.99, 0.05)).to_contain_text(last)


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE])
@pytest.mark.parametrize("form", ["{long}-{n}", "{long}-{n}-{long}"])
def test_long_names_keep_the_part_that_differs(show, viewport, form):
    names = [form.format(long="consumer-payments-reconciliation-eu-west", n=n) for n in "xyz"]
    paste = offsets({name: {"t": [n]} for n, name in enumerate(names)})
    with show(audit(read_pastes(paste)), viewport=viewport) as page:
        cut = "each => each.scrollWidth > each.clientWidth"
        assert not any(n.evaluate(cut) for n in page.locator("[data-member], .bars th").all())
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        written = page.evaluate("""() => {
            const written = [];
            CanvasRenderingContext2D.prototype.fillText = (text) => written.push(text);
            dispatchEvent(new Event("resize"));
            return written;
        }""")
        assert all(any(re.search(rf"\b{n}\b", text) for text in written) for n in "xyz")


def test_a_search_for_a_name_leaves_out_the_longer_ones(show):
    pods = [f"pod-{n}" for n in (1, 10, 19)] + ["pod-1.eu", "my-pod-1"]
    events = [{"at": f"{20 * n}s", "leave": pod} for n, pod in enumerate(pods, 1)]
    with show(simulator.run(scenario(events, members=["a", *pods]))) as page:
        page.get_by_role("searchbox").fill("pod-1")
        expect(page.locator("[data-member]")).to_have_text(["pod-1"])
        found = page.locator(".events li .text").all_text_contents()
        assert "pod-1 shuts down" in found
        assert all("pod-1" in re.split("[ ,;]", text) for text in found)
        page.get_by_role("searchbox").fill("pod-")
        expect(page.locator("[data-member]")).to_have_count(5)


@pytest.mark.parametrize("width", [388, 389, 390])
def test_a_broken_row_has_its_bar_at_any_width(show, width):
    topic = "payments.reconciliation.settled-transactions.v2"
    paste = offsets({"a": {topic: [0]}, "-": {topic: [1]}})
    paste = re.sub(r" 40( +41 +)1 ", r" - \1- ", paste)  # So that it has a hazard too.
    with show(audit(read_pastes(paste)), viewport=PHONE | {"width": width}) as page:
        expect(page.locator(".findings")).to_contain_text("uncommitted")
        assert colour(page, 0.01, 0.75) == "#b3001b"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_no_member_has_nearly_the_colour_of_a_finding(show, scheme):
    with show(audit(read_pastes(offsets())), color_scheme=scheme) as page:

        def read(name):
            style = "name => getComputedStyle(document.body).getPropertyValue(name)"
            return bytes.fromhex(page.evaluate(style, f"--{name}")[1:])

        for finding in "hazard", "violation":
            assert min(math.dist(read(finding), read(f"m{n}")) for n in range(8)) > 90


def test_a_zoomed_view_pans_and_the_lag_chart_takes_the_keyboard(show):
    data = scenario(STALL, members=OWNING) | {"producers": {"p": {"topic": "orders", "rate": 6}}}
    with show(simulator.run(data)) as page:

        def middle():
            text = hover(page, 0.5, 0.3).inner_text()
            row, minutes, seconds = re.match(r"orders\[(.)\] at (.):(..)", text).groups()
            return int(row), 60 * int(minutes) + int(seconds)

        drag(page, (0.01, 0.01), (0.3, 0.33))
        row, time = middle()
        page.get_by_role("button", name="Later").click()
        page.get_by_role("button", name="Rows below").click()
        lower, later = middle()
        assert (lower, later > time) == (row + 1, True)
        page.keyboard.down("Shift")
        drag(page, (0.1, 0.5), (0.6, 0.5))
        page.keyboard.up("Shift")
        assert middle() == (lower, pytest.approx(time, abs=1))

        page.locator("canvas.timeline").focus()
        for key in "Tab", "End", *["ArrowRight"] * 25:
            page.keyboard.press(key)
        expect(page.get_by_role("tooltip")).to_contain_text(re.compile(r"Lag at .* records"))
        assert middle() == (lower, pytest.approx(later, abs=1))
