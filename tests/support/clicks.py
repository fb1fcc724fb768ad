"""What a viewer does in the browser."""

import re

from tests.support.app import settle


def answer(page):
    return page.locator(".cv-answer").first


def plain(sentence):
    return re.sub("[“”]", "", sentence)


def press(page, words):
    page.get_by_test_id("stMain").locator("button", has_text=words).first.click()
    settle(page)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).fill(option)
    page.get_by_role("option", name=option).first.click()
    settle(page)


def click_mark(page, selector):
    mark = page.locator(selector).last
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    page.wait_for_timeout(200)
    page.mouse.down()
    page.mouse.up()
