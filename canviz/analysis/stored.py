"""The summaries that training stores with each model."""

from canviz.analysis.attention import AttentionStudy
from canviz.analysis.attention_heads import AttentionHeadStudy
from canviz.analysis.dead_units import DeadUnits
from canviz.analysis.faithfulness import Faithfulness
from canviz.analysis.fields import FieldStudy
from canviz.analysis.gate_ablation import GateAblation, SingleGateAblation
from canviz.analysis.gate_health import GateHealth
from canviz.analysis.gate_logits import GateLogits
from canviz.analysis.gate_profile import GateProfile
from canviz.analysis.heads import HeadStudy
from canviz.analysis.summary import Summary

STORED: tuple[type[Summary], ...] = (
    GateHealth,
    GateProfile,
    GateLogits,
    GateAblation,
    SingleGateAblation,
    FieldStudy,
    HeadStudy,
    AttentionStudy,
    AttentionHeadStudy,
    Faithfulness,
    DeadUnits,
)
