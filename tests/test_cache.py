import threading
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest

from canviz.cache import Cache
from canviz.errors import InputError
from canviz.ui import library


def test_the_result_used_longest_ago_makes_room():
    cache, computed = Cache(2), []
    for key in "abacab":
        cache.get(key, lambda key=key: computed.append(key) or key)
    assert computed == list("abcb")
    assert [cache.peek(key) for key in "abc"] == ["a", "b", None]


def test_callers_of_one_key_wait_for_the_first_and_others_do_not():
    cache, started, release, calls = Cache(4), threading.Event(), threading.Event(), []

    def slow():
        calls.append(1)
        started.set()
        assert release.wait(30)
        return object()

    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(cache.get, "slow", slow) for _ in range(3)]
        assert started.wait(30)
        assert pool.submit(cache.get, "other", lambda: 1).result(10) == 1
        assert not wait(waiting, 0.2).done and cache.peek("slow") is None
        release.set()
    assert len(calls) == 1 and len({future.result() for future in waiting}) == 1


def test_a_failure_is_not_kept():
    cache = Cache(1)
    with pytest.raises(ZeroDivisionError):
        cache.get("key", lambda: 1 / 0)
    assert cache.get("key", lambda: 2) == 2


def test_a_run_that_is_being_viewed_stays_open(monkeypatch):
    monkeypatch.setattr(library, "_opened", Cache(2))
    monkeypatch.setattr(library, "_default", [])
    unnamed = SimpleNamespace(name="")
    runs = {key: SimpleNamespace(fingerprint=lambda key=key: key, run=unnamed) for key in "abc"}
    for key in "abc":
        assert library.keep_open(runs[key]) == key
        assert library.find("a") is runs["a"]
    assert library.find("c") is runs["c"]
    with pytest.raises(InputError, match="cannot find"):
        library.find("b")
