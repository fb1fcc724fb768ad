"""What a viewer does in the browser."""

import re

from playwright.sync_api import expect

from tests.support.app import settle


def answer(page):
    return page.locator(".cv-answer").first


def plain(sentence):
    return re.sub("[“”]", "", sentence)


def press(page, words):
    buttons = page.get_by_test_id("stMain").locator("button, .cv-switch a, .cv-button")
    buttons.filter(has_text=re.compile(f"^{re.escape(words)}$"), visible=True).first.click()
    settle(page)


def go_to(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name, exact=True).click()
    expect(page).to_have_title(f"{name} · canviz")
    settle(page)


def box(page, label, number=0):
    return page.locator(f'[data-key][aria-label="{label}"]').nth(number)


def choose(page, label, option, number=0):
    box(page, label, number).select_option(label=option)
    settle(page)


def enter(page, label, text):
    box(page, label).fill(text)
    page.keyboard.press("Enter")
    settle(page)


def search_for(page, label, option):
    """For the boxes that list items, and narrow the list as one types."""
    page.get_by_role("combobox", name=label).last.fill(option)
    before = page.url
    page.get_by_role("listbox").get_by_role("option", name=option).first.click()
    expect(page).not_to_have_url(before)
    settle(page)


def back(page):
    page.go_back()
    settle(page)


def reload(page):
    page.reload()
    settle(page)


def click_mark(page, selector):
    mark = page.locator(selector).last
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    page.wait_for_timeout(200)
    page.mouse.down()
    page.mouse.up()
