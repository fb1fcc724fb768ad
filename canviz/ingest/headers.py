"""What people usually call their columns, in English and Chinese."""

import re
import unicodedata


def header_key(name: str) -> str:
    """A header without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def plain_key(name: str) -> str:
    """The `header_key`, without any word on how the ids were disguised: `user_id_hash`."""
    return header_key(" ".join(word for word in words(name) if not _DISGUISE.fullmatch(word)))


def leaf(name: str) -> str:
    """A nested field's own name: `ts` for `events.ts`."""
    return name.rpartition(".")[2] or name


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.casefold())


_USERS = "customer|cust|visitor|household|member|client|account|reviewer|shopper|buyer|person"
_ITEMS = "product|movie|film|article|news|ad|adgroup|goods|video|song|track|book|content|listing"
_DISGUISE = re.compile("hash(ed)?|enc(oded|rypted)?|md5|sha256|masked")
_ZH_ID = "(id|编号|编码|号|标识)"

# For each role, patterns from surest to least sure. Two columns on one level are ambiguous.
ROLE_HEADERS: dict[str, tuple[str, ...]] = {
    "user": (
        f"user|uid|(user|{_USERS})(id|no|key|number|code)|(用户|会员|客户|顾客|买家){_ZH_ID}?",
        f"{_USERS}|username|login",
        f".*(user|{_USERS}|anonymous|distinct|device|cookie)(pseudo)?(id|uuid)|device|cookie",
        "(session|visit)(id|key)?",
    ),
    "item": (
        f"item|iid|sku|asin|isbn|stockcode|(item|sku|{_ITEMS})(id|no|key|number|code)"
        f"|(target|candidate)(item)?id|(商品|物品|产品|宝贝|电影|视频|广告|文章){_ZH_ID}?",
        f"{_ITEMS}|candidate|targetitem|business(id)?",
        f"[a-z]id|.*(item|sku|asin|{_ITEMS})(id)?",
    ),
    "time": (
        "ts|(event|unix|action|click|transaction|order|invoice|purchase|unixreview)?"
        "(timestamp|datetime|time|ts)(ms|s|utc)?|(行为|事件|点击|下单|购买|操作)?(时间戳?|日期时间)",
        "(event|transaction|order|invoice|purchase)?date|(created|occurred|clicked)at|epoch|日期",
        ".*(timestamp|datetime).*|day|dt|ds|when",
        ".*(time|date|时间|日期)",
    ),
    "behaviour": (
        "(behaviou?r|event|action|interaction)(type|name)?|btag|(用户)?(行为|事件|操作)(类型|类别)?",
        "type|activity|(item|product)action|类型",
    ),
    "label": (
        "label|clk|(is|was)?click(ed)?|是否点击",
        "y|target|outcome|response|(?!no|un|last|prev|hist).*(click(s|ed)?|clk|label)|点击.*|标签",
        "converted|(is|has)?(bought|buy|purchased?)|是否(购买|转化|下单)",
    ),
    "name": (
        f"(item|{_ITEMS})(name|title)|(商品|物品|产品|电影)(名称?|标题)",
        "name|title|名称|标题|名字",
        "(item|product)?description|(商品)?描述",
    ),
    "category": (
        "(item|product)?(category|cate|cat)|(商品)?(类目|类别|品类|分类)",
        f"(item|product)?(category|cate|cat)(id|name)|(商品)?(类目|类别|品类|分类)({_ZH_ID}|名称)",
        "categorycode|categories|genres?|class|department",
    ),
    "quantity": ("quantity|qty|数量",),
}

ID_WORD = re.compile(r"\b(u?u?id|key|code|no|index|idx)$")
ITEM_WORD = re.compile(rf"\b(item|iid|sku|asin|{_ITEMS})s?\b|商品|物品")
HISTORY = re.compile(r"hist|seq|历史|序列")
RECENT = re.compile(r"^(prev|last|recent|past|lag)")  # numbered from the newest
NEGATIVES = re.compile(r"\b(neg(ative)?s?|sampled?|no(n|t)?cl(ic)?k(ed)?)\b|负")
SHOWN = re.compile(r"impression|inview|slate|shown|display|expos|candidates|曝光|展示")
CLICKED = re.compile(r"click|clk|chosen|selected|点击")
TIMES = re.compile(r"time|date|\b(ts|t|steps?)\b|时间")
HISTORY_SIZE = re.compile(r"len(gth)?$|count|num(ber)?$|size$|no$|index|ctr|rate$|长度")
OUTCOME = re.compile(
    r"(play|watch|view|stay|read)(ed)?(time|duration|ratio)|dwell|longview|停留|(播放|观看)时长"
    r"|^is(like|follow|comment|forward|share|hate|buy)|^(like|follow|share)d?$"
)
PRICE = re.compile(r"price|价格|单价")
AMOUNT = re.compile(
    r"price|amount|cost|count|quantity|qty|rating|score|duration|age$|year|len|价|金额|数量|年龄|评分"
)
COUNT = re.compile(r"^(n|num|number of|total) ")
CODE = re.compile(r"id$|code|zip|brand|cate|type|level|group|store|编号|编码|品牌")
TAGS = re.compile(r"genres?$|tags$|keywords$|categories$|标签")
