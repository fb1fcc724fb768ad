"""What a behaviour type's name hints at. Names are in lower case."""

import re


def _any_of(stems: str, words: str) -> re.Pattern[str]:
    """Matches a stem anywhere in a name, and a word only where it stands alone."""
    return re.compile(rf"{stems}|(?<![a-z])({words})(?![a-z])")


_CLICK = _any_of("click|点击", "clk|tap|tapped")
_IMPRESSION = _any_of("impress|expos|曝光|展现|展示", "impr?s?|show|shown|displayed|served")
_VIEW = _any_of("view|浏览|查看", "i?pv")
_COMMITMENT = _any_of(
    "cart|basket|buy|bought|purchas|order|checkout|transaction|wish|favou?r|bookmark|comment"
    "|review|购|买|收藏|下单|支付|点赞|评论|分享",
    "fav|like|liked|share|shared|save|saved|rate|rated|rating|pay|paid|payment|collect|follow|atc",
)
_VISIT = _any_of("brows|detail|visit|watch|listen|播放|观看|阅读", "play|played|read|open|opened")
_REFUSAL = _any_of(
    "skip|dismiss|dislike|remove|ignore|(?<![a-z])(no|non|not|un)[ _-]?click"
    "|跳过|关闭|不感兴趣|未点击",
    "hide|close|closed",
)


def is_click(name: str) -> bool:
    """Whether the name says that the user clicked."""
    return bool(_CLICK.search(name)) and not is_refusal(name)


def is_refusal(name: str) -> bool:
    """Whether the name says that the user turned the item down."""
    return bool(_REFUSAL.search(name))


def is_impression(name: str) -> bool:
    """Whether the name says that the item was only put before the user."""
    return bool(_IMPRESSION.search(name)) and not _CLICK.search(name)


def is_choice(name: str, followers: list[str]) -> bool:
    """Whether the name says that the user chose the item, given the types that follow it.

    A view that leads to a click is an impression. One that leads to a cart is a visit to a page.
    """
    if is_click(name) or _COMMITMENT.search(name) or _VISIT.search(name):
        return True
    return bool(_VIEW.search(name)) and all(_COMMITMENT.search(other) for other in followers)
