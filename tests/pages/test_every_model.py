"""Every page either works for every model, or says in a line why it does not apply."""

import re
from pathlib import Path

import pytest

import canviz
from tests.conftest import FAMILY_RECIPE
from tests.support.own_model import OwnCan, feed, own_rows, recording
from tests.support.pages import drawn
from tests.support.rankers import Gated, Mixture, Transformer, opened, ranker_rows, task_rows

pytestmark = pytest.mark.spread

VIEWS = {
    "overview": [""],
    "cases": [""],
    "case": [
        "",
        "view=business",
        "tab=shares",
        "tab=what-if&hide=0",
        "tab=top",
        "tab=fields",
        "case=1&strip=mattered",
    ],
    "gates": ["gate=1", "tab=logits", "tab=gradients", "tab=cost", "tab=trial&temperature=2"],
    "heads": [""],
    "attention": ["", "tab=trust"],
    "fields": ["", "tab=case", "tab=learned", "tab=shift"],
    "training": [""],
    "compare": ["", "tab=slices", "tab=worth"],
    "launch": [""],
}
LACKING = {
    "gates": "^(din|pool|can-micro|dien|dsin|bst|x?deepfm|bare|scores)$",
    "heads": "^(din|pool|can-micro|can-fields|dien|x?deepfm|bare|scores)$",
    "fields": "^(?!can-fields)",
}


@pytest.fixture(scope="module")
def brought():
    rows = own_rows()
    recorded = recording(OwnCan(seed=2), rows).assign(scores_logit=rows["age"] - 0.5)
    named = canviz.adapt(
        OwnCan("no mask"), feed, rows, name="named", gates="gates", attention="score"
    )
    return canviz.open(
        [
            named,
            canviz.adapt(OwnCan(), feed, rows, name="bare", gates=[], attention=[]),
            canviz.recorded(recorded),
        ]
    )


def check_every_view(explorer, model, views=VIEWS):
    for page, queries in views.items():
        lacks = page in LACKING and re.search(LACKING[page], model)
        for query in queries[: 1 if lacks else None]:
            html = drawn(explorer, page, f"model={model}&{query}")
            assert not re.search(r"link&#39;s (tab|view|model)=", html), f"{page} has no {query}"
            answer = re.search(r'cv-answer">(.*?)</p>', html, re.S)
            assert answer and "nan" not in answer[1].lower().split(), (page, query)
            if page in LACKING:
                assert bool(
                    re.search(r"(has|with) no (gates|heads|attention between)", answer[1])
                ) == bool(lacks)


@pytest.mark.parametrize(
    "model", re.findall(r"^([a-z-]+) = ", FAMILY_RECIPE.split("[models]")[1], re.M)
)
def test_our_models(family, model):
    check_every_view(family, model)


@pytest.mark.parametrize("model", ["named", "bare", "prod", "scores"])
def test_a_users_models(brought, model):
    check_every_view(brought, model)


FOUND = {
    "transformer": (
        lambda: opened(Transformer("fused", "last"), ranker_rows()),
        {"case": ["tab=attention&map=my-model:1"], "attention": ["tab=heads"]},
    ),
    "experts": (
        lambda: opened(Mixture("dispatch"), task_rows()),
        {"case": ["tab=gates&output=ctr"], "gates": ["unit=routers.1&gate=2", "tab=values"]},
    ),
    "senet": (lambda: opened(Gated("relu senet"), task_rows()), {"case": ["tab=gates"]}),
}


@pytest.mark.parametrize("kind", FOUND)
def test_a_model_whose_sites_were_found(kind):
    make, own_views = FOUND[kind]
    run = make()
    for page in VIEWS:
        for query in VIEWS[page] + own_views.get(page, []):
            html = drawn(run, page, query)
            answer = re.search(r'cv-answer">(.*?)</p>', html, re.S)
            assert answer and "nan" not in re.sub("<[^>]*>", " ", html).split(), (page, query)
            assert query not in own_views.get(page, []) or "cannot be used" not in html


@pytest.mark.parametrize("page", ["case", "gates", "attention", "fields", "compare", "launch"])
def test_a_renamed_tab_would_be_noticed(family, page):
    with pytest.raises(AssertionError, match="has no tab=NOSUCH"):
        check_every_view(
            family, "can-fields" if page == "fields" else "can", {page: ["tab=NOSUCH"]}
        )


def test_a_recording_alone(tmp_path):
    recording(OwnCan(), own_rows()).to_parquet(tmp_path / "r.parquet")
    alone = VIEWS | {"compare": [""]}  # with one model, Compare has no tabs
    check_every_view(canviz.open(Path(tmp_path / "r.parquet")), "prod", alone)


@pytest.mark.parametrize(
    ("page", "query", "words"),
    [
        ("case", "model=can-micro&tab=co-action", "what each behaviour adds, by order"),
        ("case", "model=can-two&tab=targets", "it predicts"),
        ("case", "model=bst&tab=attention&map=bst:0", "the weight that the candidate gives"),
        ("case", "model=dsin&tab=attention&map=dsin:1", "each behaviour, on average"),
        ("attention", "model=bst&tab=heads", "By how far apart in time"),
        ("attention", "model=dsin&tab=heads", "By how far apart in time"),
        ("gates", "model=can-two&tab=targets", "The second target"),
        ("launch", "model=dien&check=export", "DIEN cannot be exported"),
        ("launch", "tab=ab", "each arm needs"),
        ("launch", "tab=ab&step=split", "in the treatment"),
    ],
)
def test_a_models_own_sections(family, page, query, words):
    assert words in drawn(family, page, query)
