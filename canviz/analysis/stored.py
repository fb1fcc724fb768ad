"""The summaries that training stores with each model."""

from canviz.analysis.attention import AttentionStudy
from canviz.analysis.faithfulness import Faithfulness
from canviz.analysis.fields import FieldStudy
from canviz.analysis.gate_health import GateHealth
from canviz.analysis.gate_logits import GateLogits
from canviz.analysis.gate_prices import GatePrices, SingleGatePrices
from canviz.analysis.gate_profile import GateProfile
from canviz.analysis.heads import HeadStudy
from canviz.analysis.summary import Summary
from canviz.analysis.vitals import Vitals

STORED: tuple[type[Summary], ...] = (
    GateHealth,
    GateProfile,
    GateLogits,
    GatePrices,
    SingleGatePrices,
    FieldStudy,
    HeadStudy,
    AttentionStudy,
    Faithfulness,
    Vitals,
)
