"""A model's named sites, and what can be asked of it. Each view reads here whether it applies."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from canviz.arrays import Array

UNLABELLED = "embedding"  # the field of every gate, where a user has not said

Need = Literal[
    "attention",
    "attention heads",
    "gates",
    "gate heads",
    "heads",  # of either sort
    "other gates",  # than `behaviour_gates`
    "experts",
    "hidden units",
    "history",
    "empty history",
    "fields",
    "co-action",
    "second target",
    "embeddings",
    "layers",
    "rescoring",
]


def site_name(scope: str, part: str) -> str:
    """The name of `part` within `scope`, such as "click/gates"."""
    return f"{scope}/{part}" if scope else part


@dataclass(frozen=True)
class Site:
    """A place inside a model that a trace reads, or an intervention changes."""

    scope: str  # the behaviour sequence or field that it belongs to, if any
    part: str
    sequence: int | None = None  # set where it has a value for each behaviour of that sequence

    @property
    def name(self) -> str:
        """What a trace and an intervention know it by."""
        return site_name(self.scope, self.part)


@dataclass(frozen=True, kw_only=True)
class AttentionSite(Site):
    """The candidate's attention over one sequence. Traced as an `AttentionTrace`."""

    type: Literal["attention"] = "attention"
    maps: tuple[str, ...] = ()  # where there are several; the attention is their mean
    normalised: bool = True  # the weights come from a softmax
    of_layers: bool = False  # it only sums up the heads of the layers


@dataclass(frozen=True, kw_only=True)
class SelfAttentionSite(Site):
    """One layer of attention among tokens. Traced as [cases, heads, queries, keys].

    The tokens are `fields`, or else the sequence's behaviours, oldest first and then padding.
    With `candidate`, one more token comes last, and a layer may have no other query. That is the
    candidate, unless the `reader` is a summary token.
    """

    type: Literal["self-attention"] = "self-attention"
    heads: int = 1
    fields: tuple[str, ...] = ()
    candidate: bool = False
    reader: Literal["candidate", "summary token", "newest behaviour"] | None = None

    @property
    def reading_query(self) -> str | None:
        """The one query that reaches the score, or None if every behaviour's does."""
        return self.reader or ("candidate" if self.candidate else None)


@dataclass(frozen=True, kw_only=True)
class GateSite(Site):
    """Gates on each behaviour of a sequence, or else on each case. Traced as a `GateTrace`."""

    type: Literal["gates"] = "gates"
    fields: tuple[str, ...]  # what each gated dimension is part of
    heads: int = 1
    initial: float | None = None  # where the gates stood before training
    limits: tuple[float, float] = (0, 1)  # shut and fully open; a trace scales them to 0 and 1
    bounded: bool = True  # else they never open fully, and the upper limit is only a scale
    experts: bool = False  # they are a router: one softmax, over the experts that `fields` names
    tasks: tuple[str, ...] = ()  # which outputs they reach, of a model that has several

    @property
    def width(self) -> int:
        """How many gates there are."""
        return len(self.fields)

    @property
    def dimension_heads(self) -> Array:
        """[width]: the head of each gate."""
        return np.arange(self.width) // (self.width // self.heads)


@dataclass(frozen=True, kw_only=True)
class HiddenSite(Site):
    """Hidden units after their activation. Traced as [behaviours or cases, width]."""

    type: Literal["hidden"] = "hidden"
    width: int
    rate: str = ""  # the recipe option that sets how fast they learn


@dataclass(frozen=True, kw_only=True)
class EmbeddingSite(Site):
    """The vectors of a sequence's behaviours. Traced as [behaviours, width]."""

    type: Literal["embeddings"] = "embeddings"


@dataclass(frozen=True, kw_only=True)
class TermSite(Site):
    """What each behaviour adds to a sum. Traced as [behaviours, fields, orders, numbers]."""

    type: Literal["terms"] = "terms"


@dataclass(frozen=True, kw_only=True)
class BiasSite(Site):
    """What is added to the scores of the attention between fields. Traced as [queries, keys]."""

    type: Literal["bias"] = "bias"


@dataclass(frozen=True, kw_only=True)
class OutputSite(Site):
    """A prediction beside the logit. `at_output` reads the model there."""

    type: Literal["output"] = "output"


AnySite = (
    AttentionSite
    | SelfAttentionSite
    | GateSite
    | HiddenSite
    | EmbeddingSite
    | TermSite
    | BiasSite
    | OutputSite
)


@dataclass(frozen=True)
class Capabilities:
    """A model's account of itself. A run stores it, so pages draw without loading the model."""

    kind: str
    description: str
    sites: tuple[Annotated[AnySite, Field(discriminator="type")], ...] = ()
    built_in: bool = False  # trained by canviz, so its layers are within reach
    rescores: bool = True  # False for a recording
    separable: bool = False  # any subset of a history can be scored from one pass
    exportable: bool = False
    hiding: str = ""  # how a behaviour is hidden, where the others may not keep their places
    inexact_ranks: str = ""  # why rivals cannot be scored exactly, in words that follow its name
    reads_history: bool = True
    takes_empty_history: bool = True
    found: tuple[str, ...] = ()  # in a user's model: a line on each thing found, or left out

    def of_type[S: Site](self, site_type: type[S]) -> list[S]:
        """The model's sites of `site_type`, in order."""
        return [site for site in self.sites if isinstance(site, site_type)]

    def lacks(self, *needs: Need) -> str | None:
        """Why the first unmet of `needs` is unmet, in words that follow the model's name."""
        return next(filter(None, map(self._unmet, needs)), None)

    @property
    def has_attention(self) -> bool:
        """Whether the candidate attends to the history."""
        return bool(self.of_type(AttentionSite))

    @property
    def normalised(self) -> bool:
        """Whether all such attention comes from a softmax."""
        return all(site.normalised for site in self.of_type(AttentionSite))

    @property
    def attention_maps(self) -> tuple[str, ...]:
        """The names of the maps that it is the mean of, if there are several."""
        return next((site.maps for site in self.of_type(AttentionSite)), ())

    @property
    def attention_layers(self) -> list[SelfAttentionSite]:
        """The layers of self-attention over behaviours."""
        return [site for site in self.of_type(SelfAttentionSite) if not site.fields]

    @property
    def attended_fields(self) -> tuple[str, ...]:
        """The fields that attend to one another, if any do."""
        return next((site.fields for site in self.of_type(SelfAttentionSite) if site.fields), ())

    @property
    def gates(self) -> list[GateSite]:
        """The sites of gates, `behaviour_gates` first. Gates are numbered through each in turn."""
        return self.of_type(GateSite)

    @property
    def has_gates(self) -> bool:
        """Whether any site is of gates."""
        return bool(self.gates)

    @property
    def routers(self) -> list[GateSite]:
        """The sites that share a case or a behaviour out among experts."""
        return [site for site in self.gates if site.experts]

    @property
    def behaviour_gates(self) -> list[GateSite]:
        """The gates that a history's table shows, and whose heads are compared: one site at most
        for each sequence, all of one width and one number of heads."""
        found: list[GateSite] = []
        for site in self.gates:
            like = (site.width, site.heads) == (self.gates[0].width, self.gates[0].heads)
            if site.experts or not like or site.sequence in (None, *(s.sequence for s in found)):
                break
            found.append(site)
        return found

    @property
    def has_behaviour_gates(self) -> bool:
        """Whether there are gates on behaviours, where a head can respond to one."""
        return bool(self.behaviour_gates)

    @property
    def gate_scopes(self) -> list[str]:
        """The name of each site of gates: its sequence, field or submodule."""
        return [site.scope for site in self.gates]

    @property
    def gate_sites(self) -> Array:
        """[gates]: the number of each gate's site."""
        return np.repeat(np.arange(len(self.gates)), [site.width for site in self.gates])

    @property
    def head_gates(self) -> list[Array]:
        """The gates' numbers, for each head of each site in turn. An expert is a head."""
        by_site = zip(self.gates, self.by_gate_site(np.arange(len(self.gate_sites))), strict=True)
        return [head for site, numbers in by_site for head in np.split(numbers, site.heads)]

    def by_gate_site(self, values: Array) -> list[Array]:
        """`values` [gates, ...], divided among the sites of gates."""
        return np.split(values, np.cumsum([site.width for site in self.gates])[:-1])

    def _unmet(self, need: Need) -> str | None:
        match need:
            case "history" | "attention" if not self.reads_history:
                return "reads no history"
            case "empty history" if not self.takes_empty_history:
                return "fails on an empty history, which this is measured from"
            case "attention" if not self.has_attention:
                return self._absent("attention over the history")
            case "attention heads" if not self.attention_layers:
                return "has no attention heads"
            case "gates" if not self.gates:
                return self._absent("gates")
            case "heads" if not self.attention_layers:
                return self._unmet("gate heads")
            case "gate heads" if not self.gates:
                return self._absent("gates" if self.attention_layers else "gates or heads")
            case "gate heads" if not self.has_behaviour_gates:
                return f"has no heads: its gates are on {'experts' if self.routers else 'fields'}"
            case "other gates" if self.gates == self.behaviour_gates:
                return "has no gates but those on its behaviours"
            case "experts" if not self.routers:
                return "has no router over experts"
            case "hidden units" if not self.of_type(HiddenSite):
                return self._absent("ReLU layers")
            case "fields" if not self.attended_fields:
                return "has no attention between fields"
            case "co-action" if not self.of_type(TermSite):
                return "has no co-action unit"
            case "second target" if not self.of_type(OutputSite):
                return "has one target"
            case "embeddings" if not self.of_type(EmbeddingSite):
                return self._absent("embedding tables")
            case "layers" if not self.built_in:
                return "was not trained by canviz, which cannot reach its layers"
            case "rescoring" if not self.rescores:
                return "is a recording, so it cannot be asked again"
        return None

    def _absent(self, part: str) -> str:
        if self.built_in:
            return f"has no {part}"
        if not self.rescores:
            return f"was recorded with no {part}"
        return f"has no {part} that canviz could find"
