"""Both forms of the dashboard, in Chromium."""

import json
import re
from contextlib import chdir

import duckdb
import pytest
from catalog.lakes import strata
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from server.dashboard.projects import DESCRIBED, NAMED, SECRET, build
from server.servers import serving

from strata_adapters.server.dashboard.page import page as render
from support import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dashboard")]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DASHBOARD_SECRET", SECRET)
        box = build(Sandbox(tmp_path_factory.mktemp("shop")))
        assert box.strata("report", "-o", str(box.folder / "report.html")).code == 0
        with serving(box.folder) as box.api:
            yield box


@pytest.fixture(params=["report", "served"])
def page(request, shop, visit):
    report = (shop.folder / "report.html").as_uri()
    opened = visit(report if request.param == "report" else f"{shop.api.url}/#token={shop.api.token}")
    expect(opened.locator("#headline")).to_have_text("5 of 10 models need attention")
    return opened


def names(page):
    return page.locator("#rows [role=gridcell]:nth-child(2)")


def choose(page, name):
    names(page).get_by_text(name, exact=True).click()
    expect(page.locator("#details h3").last).to_have_text("SQL")
    return page.locator("#details")


def poll(page):
    """What the page does by itself every few seconds."""
    page.evaluate("() => refresh()")


def test_what_is_wrong_comes_first_and_the_table_sorts_and_filters(page):
    expect(page.locator("#counts b")).to_have_text(["1", "1", "2", "1", "0", "1", "4"])
    expect(page.locator(".trouble b")).to_have_text(["broken", "daily", "behind", "monthly", "after_broken"])
    expect(page.locator(".trouble .why").first).to_contain_text("<b>boom</b>")
    expect(page.locator(".node.failed")).to_have_attribute("data-model", "broken")
    expect(page.locator(".node")).to_have_count(11)
    overflows = "node => node.getBBox().width > node.querySelector('rect').getBBox().width"
    assert page.locator(".node").evaluate_all(f"nodes => nodes.filter({overflows}).length") == 0
    expect(page.locator("#banner")).to_be_hidden()
    page.get_by_role("button", name="Threshold", exact=True).dblclick()
    assert names(page).all_text_contents()[:2] == ["split", "regions"]
    page.locator("#counts .stale").first.click()
    expect(names(page)).to_have_text(["daily", "monthly"])
    for key in ("/", *"MONTH", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#details h2")).to_have_text("monthly")
    page.keyboard.press("Escape")
    expect(page.locator("#search")).to_be_focused()


def test_a_model_shows_its_history_partitions_lineage_and_sql(page):
    details = choose(page, "daily")
    expect(details).to_contain_text("expired: built 3 h")
    expect(details.locator(".history > .fresh:not(.span)")).to_have_count(2)
    expect(details.locator(".span title")).to_have_text([re.compile(f"^{state}") for state in ("fresh", "stale") * 2])
    expect(details.locator(".facts")).to_contain_text(re.compile(r"Within threshold(39\.\d|40)%"))
    days = ["2025-01-30: 1 row", "2025-02-02: 1 row", "2025-02-03: 1 row, last rebuilt"]
    expect(details.locator(".days .cell")).to_have_text(days)
    expect(details.locator(".sql")).to_have_text("select ds, region, amount from orders")
    expect(details.locator(".grain")).to_contain_text("ds")
    details.locator(".children button").click()
    expect(details.locator(".months .cell")).to_have_text(["2025-01: 1 row", "2025-02: 1 row, last rebuilt"])
    expect(choose(page, "split").locator(".days .cell")).to_have_text(days)
    expect(choose(page, "regions").locator(".chips").first.locator(".chip")).to_have_text(
        ["● south 2 rows", "<i>north</i> 1 row"]
    )
    expect(choose(page, "broken").locator("pre.failed")).to_contain_text("boom")
    expect(page.locator("pre.failed code")).to_contain_text("^")


def test_markup_is_text_and_secrets_are_not_rendered(page):
    details = choose(page, NAMED)
    expect(details.locator("h2")).to_have_text(NAMED)
    expect(details.locator(".description")).to_have_text(DESCRIBED)
    expect(details.locator(".sql")).to_contain_text(DESCRIBED)
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    expect(choose(page, "salted").locator(".sql")).to_contain_text('env_var("DASHBOARD_SECRET")')
    assert SECRET not in page.content()


def test_the_policy_lets_no_other_script_run(shop, visit):
    report = shop.folder / "altered.html"
    report.write_text((shop.folder / "report.html").read_text() + "<script>document.title = 'ran'</script>")
    expect(visit(report.as_uri(), allowed=["Content Security Policy"])).to_have_title(re.compile("Strata"))
    assert "frame-ancestors 'none'" in shop.api.http.get("/").headers["content-security-policy"]


def test_signing_in_and_out(shop, visit):
    page = visit(f"{shop.api.url}/", allowed=["401"])
    for token, where, text in (("wrong", "#refusal", "not valid"), (shop.api.token, "#headline", "10 models")):
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator(where)).to_contain_text(text)
    page.click("#sign-out")
    assert "after_broken" not in page.content()
    page.goto(f"{shop.api.url}/#token={shop.api.token}&model=daily")
    expect(page.locator("#details h2")).to_have_text("daily")
    assert page.url == f"{shop.api.url}/#model=daily"


def test_it_follows_runs_keeps_its_place_and_says_when_its_data_is_old(box, visit):
    box.write("model one { freshness 1h sql { select 1 as n } } model two { from one }")
    with serving(box.folder) as api:
        page = visit(f"{api.url}/#token={api.token}", allowed=["ERR_CONNECTION_REFUSED"])
        expect(page.locator("#headline")).to_contain_text("2 of 2")
        page.fill("#search", "one")
        choose(page, "one")
        page.click("#zoom-in")
        zoom = page.locator("#scene").get_attribute("transform")
        assert box.run().ok
        expect(page.locator("#headline")).to_have_text("2 models, all in order")  # by its own timer
        expect(page.locator("#details .title")).to_contain_text("one✓ fresh")
        expect(names(page)).to_have_text(["one"])
        assert page.locator("#scene").get_attribute("transform") == zoom
        age = page.locator(".facts b").first
        expect(age).not_to_have_text(age.text_content())

        assert box.run(full_refresh=True).ok
        with duckdb.connect(box.database):
            poll(page)
            expect(page.locator("#banner")).to_contain_text("A run has the warehouse")
            expect(names(page)).to_have_text(["one"])
    poll(page)
    expect(page.locator("#banner")).to_contain_text("The server cannot be reached")
    page.clock.set_system_time("2999-01-01")
    expect(page.locator("#banner")).to_contain_text("This data is old")


def test_two_thousand_models_are_windowed_and_focused(shop, visit):
    report = json.loads(re.search(r'application/json">(.*?)</script>', (shop.folder / "report.html").read_text())[1])
    like = next(node for node in report["overview"]["nodes"] if node["name"] == "regions")
    report["overview"]["nodes"] = [like | {"name": f"m{n}", "reads": [n // 3] if n else []} for n in range(2000)]
    report["details"] = [["m1999", dict(report["details"])["regions"]]]
    (file := shop.folder / "large.html").write_text(render(report))
    page = visit(file.as_uri())
    expect(page.locator(".node")).to_have_count(2000)
    assert names(page).count() < 40
    page.locator("#table").press("End")
    expect(names(page).last).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator(".node title")).to_have_text(["m222: fresh", "m666: fresh", "m1999: fresh"])
    page.locator("[data-model=m666]").click()
    expect(page.locator("#details h2")).to_have_text("m666")


def metrics(api, token):
    response = api.http.get("/metrics", headers={"Authorization": f"Bearer {token}"})
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4"), response.text
    return [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]


def test_metrics_parse_and_need_a_grant(shop):
    samples = metrics(shop.api, shop.api.token)
    states = {s.labels["model"]: s.labels["state"] for s in samples if s.name == "strata_model_state" and s.value}
    assert (len(states), states["broken"], states["daily"], states[NAMED]) == (10, "failed", "stale", "fresh")
    nobody = {"Authorization": f"Bearer {shop.api.principal().token}"}
    for path in ("/metrics", "/v1/dashboard", "/v1/dashboard/model?name=daily"):
        assert [shop.api.http.get(path, headers=each).status_code for each in ({}, nobody)] == [401, 403]
    assert shop.api.http.post("/v1/dashboard/check", headers=nobody).status_code == 403


def test_on_a_lake_there_is_a_catalog_and_grants_hide_models(box, visit):
    box.write("model payroll { sql { select 1 as n } } model totals { sql { select n from payroll } }")
    lake = ("--warehouse", "iceberg://./lake")
    with chdir(box.folder):
        assert strata("run", *lake).code == strata("report", *lake, "-o", "report.html").code == 0
        box.write("model payroll { sql { select 2 as n } } model totals { sql { select n from payroll } }")
        assert strata("run", *lake, "--env", "pr").code == 0
    with serving(box.folder, *lake) as api:
        diff = api.principal(("viewer", "main")).ok("GET", "dashboard/diff", name="pr")
        assert [each["name"] for each in diff["models"]] == ["payroll", "totals"]
        guest = api.principal(("viewer", "main.default.totals"))
        for url, tables in (
            ((box.folder / "report.html").as_uri(), ["payroll", "totals"]),
            (f"{api.url}/#token={guest.token}", ["totals"]),
        ):
            page = visit(url)
            expect(names(page)).to_have_text(tables)
            page.click("#show-catalog")
            page.locator("#catalog summary", has_text="default").click()
            expect(page.locator("#catalog b")).to_have_text(["main", "default", *tables])
            page.locator("#catalog .entry", has_text="totals").click()
            expect(page.locator("#details .columns td").first).to_have_text("n")
            expect(page.locator("#details .snapshots tbody tr")).not_to_have_count(0)
        expect(page.locator("#details .parents")).to_have_text("Made fromsomething that you may not see")
        page.click("#show-models")
        expect(choose(page, "totals")).to_contain_text("An input is hidden from you.")
        told = [guest.ok("GET", "dashboard"), guest.ok("GET", "dashboard/model", name="totals")]
        assert "payroll" not in json.dumps([*told, guest.ok("GET", "dashboard/catalog")])
        guest.refused(404, "GET", "dashboard/model", name="payroll")
        guest.refused(403, "GET", "dashboard/diff", name="pr")
        assert {sample.labels["model"] for sample in metrics(api, guest.token)} == {"totals"}
