"""What a user does with the dashboard, on a desktop and on a phone. Set DASHBOARD_PICTURES to keep screenshots."""

import json
import os
import re
from contextlib import chdir

import pytest
from catalog.lakes import strata
from playwright.sync_api import expect
from server.dashboard.browsing import DESKTOP, PHONE
from server.dashboard.projects import travel
from server.servers import fresh, serving

from strata_adapters.server.dashboard.page import page as render
from support import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dashboard")]


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def screen(request):
    return request.param


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It has a principal before it is first served."""
    box = travel(Sandbox(tmp_path_factory.mktemp("travel")))
    with chdir(box.folder):
        assert strata("catalog", "add-principal", "ann").code == 0
    with serving(box.folder, "--check-every", "1h") as box.api:
        yield box


@pytest.fixture
def page(site, visit):
    opened = visit(f"{site.api.url}/#token={site.api.token}")
    expect(opened.locator("#headline")).to_have_text("4 of 10 models need attention")
    return opened


@pytest.fixture
def look(request, screen):
    def check_and_keep(page):
        assert page.evaluate("() => document.documentElement.scrollWidth") <= screen["viewport"]["width"]
        if folder := os.environ.get("DASHBOARD_PICTURES"):
            page.screenshot(path=f"{folder}/{request.node.name[5:25]}-{request.node.callspec.id}.png")

    return check_and_keep


def names(page):
    return page.locator("#rows .name")


def row(page, name):
    return page.locator("#rows .row").filter(has=page.get_by_text(name, exact=True))


def choose(page, name):
    row(page, name).click()
    expect(page.locator("#details h2")).to_have_text(name)
    expect(page.locator("#details .sql")).to_be_attached()
    return page.locator("#details")


def poll(page):
    """What the page does by itself every few seconds."""
    page.evaluate("() => refresh()")


def letters_are_readable(page):
    heights = page.locator(".node text").evaluate_all("texts => texts.map(t => t.getBoundingClientRect().height)")
    return min(heights) >= 10


def test_models_below_a_failure_are_blocked_and_one_that_failed_keeps_its_error(page, look):
    page.fill("#search", "blocked")
    expect(names(page)).to_have_text(["delays", "worst_delays"])
    expect(page.locator(".trouble.blocked .why")).to_have_text(["blocked, since departures failed"] * 2)
    expect(page.locator(".trouble.failed .why")).to_have_text([re.compile("no runway"), re.compile("no gate")])
    page.evaluate("() => scrollTo(0, 0)")
    look(page)
    choose(page, "worst_delays").locator(".causes button").click()
    expect(page.locator("#details h2")).to_have_text("departures")


def test_status_names_the_failure_too_and_keeps_its_states_and_codes(site):
    told = site.project.status(["delays", "worst_delays"]).models
    assert [(each.state, each.reasons[0].code, each.reasons[0].detail) for each in told] == [
        ("stale", "upstream_stale", "reads departures, which failed"),
        ("stale", "upstream_stale", "reads delays, which is blocked"),
    ]


def test_a_panel_opens_at_its_name_and_error_and_closes_back_to_the_row(page, screen, look):
    failed = row(page, "gates")
    failed.tap() if screen is PHONE else failed.click()
    expect(page.locator("#details .sql")).to_be_attached()
    for part in ("h2", "pre.failed"):
        expect(page.locator(f"#details {part}")).to_be_in_viewport(ratio=1)
    look(page)
    page.get_by_role("button", name="Close").click()
    expect(failed).to_be_in_viewport()


def test_the_graph_has_names_and_two_fingers_zoom_it(page, screen, look):
    page.locator("#graph").scroll_into_view_if_needed()
    assert letters_are_readable(page)
    look(page)
    node, frame = page.locator("[data-model=departures]"), page.locator("#graph").bounding_box()
    expect(node).to_be_in_viewport(ratio=0.9)
    before, box = node.bounding_box()["width"], node.bounding_box()
    x, y = max(frame["x"] + 50, box["x"] + box["width"] / 2), box["y"] + box["height"] / 2
    touch = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 20), ("touchMove", 30), ("touchMove", 40)):
        fingers = [{"x": x + side * apart, "y": y, "id": side + 1} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert node.bounding_box()["width"] == pytest.approx(2 * before, rel=0.05)
    expect(page.locator("#details")).to_be_hidden()
    node.tap() if screen is PHONE else node.click()
    expect(page.locator("#details h2")).to_have_text("departures")


def test_many_readers_have_names_and_all_can_be_listed(site, visit, look):
    overview = site.api.ok("GET", "dashboard")
    like = next(node for node in overview["nodes"] if node["name"] == "revenue")
    reads = {"hub": []} | {f"reader_{n}": [0] for n in range(55)} | {f"far_{n}": [1 + n % 55] for n in range(79)}
    overview |= {"nodes": [like | {"name": n, "reads": r} for n, r in reads.items()], "has_environments": False}
    details = site.api.ok("GET", "dashboard/model", name="revenue")
    report = {"overview": overview, "details": [[name, details] for name in reads], "objects": [], "described": []}
    (file := site.folder / "readers.html").write_text(render(report))
    page = visit(f"{file.as_uri()}#model=hub")
    expect(page.locator(".node")).to_have_count(56)
    assert letters_are_readable(page)
    page.get_by_role("button", name="and 94 more").click()
    expect(page.locator("#details .children button")).to_have_count(134)
    page.locator("#graph").scroll_into_view_if_needed()
    look(page)
    page.get_by_role("button", name="Draw 79 more").click()
    expect(page.locator(".node")).to_have_count(135)
    page.locator("#details").get_by_role("button", name="far_78").click()
    expect(page.locator("#details h2")).to_have_text("far_78")


def test_back_addresses_and_the_search_lead_where_they_say(site, page, look):
    title = page.locator("#details h2")
    choose(page, "departures").locator(".children button", has_text="delays").click()
    page.locator("#details .children button", has_text="worst_delays").click()
    for name in ("delays", "departures"):
        page.go_back()
        expect(title).to_have_text(name)
    page.go_back()
    expect(page.locator("#details")).to_be_hidden()
    page.go_forward()
    expect(title).to_have_text("departures")
    page.goto(f"{site.api.url}/#model=REVENUE")
    expect(title).to_have_text("revenue")
    page.goto(f"{site.api.url}/#model=revenu")
    expect(page.locator("#details [role=alert]")).to_contain_text("There is no model of this name")
    look(page)
    page.fill("#search", "revenue")
    expect(names(page)).to_have_text(["revenue_by_day", "revenue"])
    page.press("#search", "Enter")
    expect(title).to_have_text("revenue")
    page.click("#sign-out")
    expect(page.locator("#search")).to_have_value("")
    assert "revenue" not in page.url + page.content()


def test_edits_show_at_once_and_a_mistake_has_its_place(site, page, look):
    file, data = site.folder / "project.strata", site.folder / "trips.csv"
    written, rows, was = file.read_text(), data.read_text(), data.stat()
    try:
        site.write(rows + "4,2025-03-04,di,1\n", "trips.csv")
        expect(row(page, "revenue")).to_contain_text("stale")  # by its own timer, an hour before the next check
        data.write_text(rows)
        os.utime(data, ns=(was.st_atime_ns, was.st_mtime_ns))
        site.write(written + "model oops {{")
        page.click("#check")
        line = written.count("\n") + 1
        expect(page.locator("#banner")).to_contain_text(f"The project has a mistake in project.strata, line {line}: ")
        look(page)
    finally:
        site.write(written)
    page.click("#check")
    expect(page.locator("#banner")).to_be_hidden()
    expect(row(page, "revenue")).to_contain_text("fresh")


def test_check_now_finds_what_no_file_tells(site, page):
    site.sql("ALTER TABLE trips_ever RENAME TO aside")
    try:
        page.click("#check")
        expect(row(page, "trips_ever")).to_contain_text("missing")
    finally:
        site.sql("ALTER TABLE aside RENAME TO trips_ever")
    page.click("#check")
    expect(row(page, "trips_ever")).to_contain_text("fresh")


def test_a_hung_server_gets_a_banner_while_the_page_still_waits(page, look):
    held = []
    page.route("**/v1/dashboard?*", lambda route: held.append(route))
    page.clock.install()
    page.evaluate("() => { refresh(); }")
    page.clock.fast_forward(6000)
    expect(page.locator("#banner")).to_contain_text("The server has not answered for")
    look(page)
    held[-1].continue_()
    expect(page.locator("#banner")).to_be_hidden()


def test_the_first_start_gives_a_token_though_there_were_principals(site, visit, look):
    with chdir(site.folder):
        another = strata("catalog", "add-token", "owner", "--json").json["token"]
    page = visit(f"{site.api.url}/")
    look(page)
    for token in (site.api.token, another):
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator("#headline")).to_contain_text("10 models")
        page.click("#sign-out")


def test_each_run_says_what_it_replaced_and_saved(site, page, look):
    expect(row(page, "revenue").locator(".replaced")).to_have_text("1 key")
    expect(row(page, "revenue").locator(".saved")).to_have_text(re.compile(r"\d s"))
    details = choose(page, "revenue")
    expect(details.locator(".scope")).to_have_text(["Replaced 1 key of rider", "Replaced all rows"])
    whole, part = (run.seconds for run in site.project.history("revenue")["revenue"].runs)
    told = re.findall(r"\d+\.\d\d", details.locator(".saving").text_content())
    assert list(map(float, told)) == pytest.approx([abs(whole - part), whole], abs=0.006)
    look(page)
    expect(choose(page, "revenue_by_day").locator(".scope").first).to_contain_text("2025-03-03")


def test_kinds_of_model_are_told_apart(page, look):
    kinds = {
        "big_riders": ("view", "stores no rows", "SQL"),
        "trips_ever": ("merge", "merged by id", "SQL"),
        "trip_versions": ("scd2", "every version of each id", "SQL"),
        "scores": ("python", "Python code", "Python"),
    }
    for name, (kind, kept, language) in kinds.items():
        details = choose(page, name)
        expect(row(page, name).locator("[role=gridcell]").nth(2)).to_have_text(kind)
        expect(details.locator(".kept")).to_contain_text(kept)
        expect(details.locator("h3").last).to_have_text(language)
    expect(details.locator(".sql")).to_contain_text("def model(inputs):")
    look(page)


def test_an_environment_shows_its_diff(page, look):
    page.click("#show-environments")
    page.locator("#environments .entry", has_text="pr").click()
    details = page.locator("#details")
    expect(details.locator("h4")).to_have_text(["revenue"])
    expect(details.locator(".counts")).to_have_text("0 rows added, 0 removed, 3 changed, paired by rider.")
    expect(details.locator(".columns td:nth-child(2)")).to_have_text(["added", "differs in 3 rows"])
    expect(details.locator(".sample tr", has_text="<b>bo</b>")).to_contain_text("7 → 8")
    look(page)


def test_a_diff_needs_the_right_to_read_all_of_it(site, api):
    for owner, grants in ((site.api, []), (api, [("owner", "main.default")])):
        guest = owner.principal(*grants)
        guest.refused(403, "GET", "dashboard/environments")
        assert "revenue" not in guest.refused(403, "GET", "dashboard/diff", name="pr")
    assert guest.ok("GET", "dashboard")["has_environments"] is False
    assert api.principal(("viewer", "main")).ok("GET", "dashboard/environments") == {"environments": []}
    site.api.refused(400, "GET", "dashboard/diff", name="no such")
    site.api.refused(400, "GET", "dashboard/diff", name="other")


def test_the_catalog_follows_the_server_and_opens_a_table(api, visit, look):
    schema = api.create("schema", f"main.{fresh('s')}")["coordinate"]
    guest = api.principal(("viewer", schema))
    page = visit(f"{api.url}/#token={guest.token}", allowed=["ERR_FAILED"])
    expect(page.locator("#show-catalog")).to_be_visible()
    page.route("**/v1/**", lambda route: route.abort())
    page.click("#show-catalog")
    expect(page.locator("#catalog")).to_contain_text("The server cannot be reached")
    page.unroute("**/v1/**")
    api.load("id,who\n9007199254740993,<i>ann</i>\n", f"{schema}.visits")
    api.create("view", f"{schema}.visits_seen", sql=f"select who from {schema}.visits")
    secret = api.create("view", fresh("secret"), sql=f"select who from {schema}.visits")["name"]
    poll(page)
    page.fill("#search", "VISITS")
    expect(page.locator("#catalog .entry b")).to_have_text(["visits", "visits_seen"])
    page.locator("#catalog .entry").first.click()
    details = page.locator("#details")
    expect(details.locator(".columns td:first-child")).to_have_text(["id", "who"])
    expect(details.locator(".rows td")).to_have_text(["9007199254740993", "<i>ann</i>"])
    expect(details.locator(".snapshots td:nth-child(3)").first).to_have_text("1")
    expect(details.locator(".children button")).to_have_text([f"{schema}.visits_seen"])
    assert secret not in page.content() + json.dumps(guest.ok("GET", "dashboard/catalog"))
    look(page)
    api.ok("DELETE", "grants", principal=guest.ok("GET", "whoami")["principal"], on=schema)
    poll(page)
    expect(details).to_contain_text("There is no table of this name that you may see.")
    expect(page.locator("#catalog .entry")).to_have_count(0)
