"""The Fields, Compare and Launch pages."""

import json
import re

import onnxruntime
import pandas as pd
import pytest
from playwright.sync_api import expect

import canviz
from tests.support.app import WAIT, serving, settle
from tests.support.clicks import answer, choose, click_mark, plain, press
from tests.support.planted import shop_log


@pytest.fixture(scope="module")
def family_url(family_run):
    with serving(family_run) as (address, _):
        yield address


def test_fields_on_average_in_one_case_and_between_slices(visit, family_url, family):
    page = visit(f"{family_url}/fields?model=can-fields")
    expect(answer(page)).to_have_text(plain(family.fields().verdict()))
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    press(page, "Two slices")
    shift = family.fields(where="Candidate: in the history").shift("Candidate: not in the history")
    expect(answer(page)).to_have_text(plain(shift.verdict()))
    press(page, "One case")
    page.get_by_role("spinbutton", name="Case").fill("7")
    page.keyboard.press("Enter")
    expect(answer(page)).to_have_text(plain(family.fields(case=7).verdict()))
    settle(page)
    page.locator(".cv-linked a").first.click()
    expect(page.locator("h1")).to_have_text("Case 7")
    choose(page, "Beside", "CAN-micro")
    press(page, "Co-action")
    expect(page.locator(".barlayer .trace")).to_have_count(3)
    assert page.evaluate("window.hacked") is None


def test_a_slice_opens_its_cases_from_the_table_and_from_the_chart(visit, demo_url, demo):
    page, slices = visit(f"{demo_url}/compare?tab=slices"), demo.compare().slices()
    expect(answer(page)).to_contain_text(plain(demo.compare().slice_verdict()))
    page.get_by_role("link", name=(name := "Item popularity: low")).click()
    expect(answer(page)).to_contain_text(f"{slices['cases'][name]:,} cases")
    page = visit(f"{demo_url}/compare?tab=slices")
    click_mark(page, ".scatterlayer .point")
    expect(page).to_have_url(re.compile(r"/cases\?.*slice="))


def test_a_check_runs_on_request_and_an_export_downloads(visit, family_url):
    page = visit(f"{family_url}/launch?check=history")
    expect(page.locator(".js-plotly-plot")).to_have_count(0)
    press(page, "Run this check")
    expect(answer(page)).to_contain_text("Cutting each history from 6")
    expect(page.locator(".js-plotly-plot")).to_have_count(1)
    choose(page, "Check", "Export")
    other = visit(f"{family_url}/case?case=0")
    page.get_by_role("button", name="Run this check").click()
    for number in range(1, 4):  # another viewer, during the export
        press(other, "Next")
        expect(other.locator("h1")).to_have_text(f"Case {number}")
        expect(other.locator(".cv-error, [data-testid=stException]")).to_have_count(0)
    expect(answer(page)).to_contain_text("MB of ONNX", timeout=WAIT)
    files = []
    for button in ("ONNX file", "Inputs and vocabulary"):
        with page.expect_download() as download:
            press(page, button)
        files.append(download.value.path().read_bytes())
    inputs = [own.name for own in onnxruntime.InferenceSession(files[0]).get_inputs()]
    assert inputs == [own["name"] for own in json.loads(files[1])["inputs"]]
    choose(page, "Check", "Every check")
    expect(answer(page)).to_contain_text("2 have been run")


def test_the_split_downloads_as_typed_even_without_enter(visit, family_url):
    page, salt, treated = visit(f"{family_url}/launch?tab=ab&step=split"), "experiment-1", 50
    for label, typed, name in [
        ("Salt", "春/spring 2", "groups-春_spring_2-50-percent.csv"),
        ("Groups treated, of 100", "10", "groups-春_spring_2-10-percent.csv"),
        ("Salt", "autumn", "groups-autumn-10-percent.csv"),
    ]:
        salt, treated = (typed, treated) if label == "Salt" else (salt, int(typed))
        page.get_by_label(label, exact=True).fill(typed)
        with page.expect_download() as download:
            page.get_by_role("button", name="As CSV", exact=True).click()
        found = pd.read_csv(download.value.path())
        assert download.value.suggested_filename == name
        assert found.to_dict() == canviz.ab_groups(found["user"], salt, treated).to_dict()
        assert set(zip(found["salt"], found["treated_percent"], strict=True)) == {(salt, treated)}
        settle(page)


def test_an_experiments_log_is_uploaded_and_read(visit, family_url, tmp_path):
    log = shop_log()
    treated = log["user_id"].str[-1].astype(int) % 2 == 1
    log = log.assign(
        arm=treated.map({True: "<b>new", False: "control"}), label=log.index % 4 <= treated
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    page = visit(f"{family_url}/launch?tab=ab&step=result")
    page.locator("input[type=file]").set_input_files(tmp_path / "log.csv")
    expect(answer(page)).to_contain_text("<b>new raises the click rate")
