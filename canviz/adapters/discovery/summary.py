"""What was found in a user's module, in words."""

from collections.abc import Iterator, Mapping, Sequence

from canviz.adapters.hooks import AttentionHook
from canviz.capabilities import EmbeddingSite, GateSite, HiddenSite
from canviz.report.wording import count

_NAMES_SHOWN = 6


def lines(
    histories: Sequence[str],
    attention: Mapping[str, Sequence[AttentionHook]],
    gates: Mapping[GateSite, str],
    tables: Sequence[EmbeddingSite],
    hidden: Sequence[HiddenSite],
) -> Iterator[str]:
    """A line on each thing. `gates` gives the submodule of each site."""
    for hook in (hook for hooks in attention.values() for hook in hooks):
        yield f"Attention over {histories[hook.tokens.sequence]}: {_attention(hook)}."
    for site, origin in gates.items():
        each = "each case" if site.sequence is None else f"each of {histories[site.sequence]}"
        tasks = f", for {' and '.join(site.tasks)}" if site.tasks else ""
        if site.experts:
            yield f"Router {site.scope}: {count(site.width, 'expert')} for {each}{tasks}."
            continue
        low, high = site.limits
        reach = f"from {low:g} to {high:g}" if site.bounded else "from 0 up"
        name = site.scope if site.sequence is None else origin
        yield f"Gates {name}: {site.width} for {each}, {reach}{tasks}."
    if tables:
        yield f"Embedding tables: {_few([table.scope for table in tables])}."
    if hidden:
        yield f"ReLU layers: {_few([layer.scope for layer in hidden])}."


def left_out(origin: str) -> str:
    """The line on a softmax that is neither attention over a history nor a router."""
    return (
        f"Left out: the softmax in {origin}. It could not be matched to a history or to experts, "
        "or changing it moves no score."
    )


def not_found(option: str, name: str, ran: bool) -> str:
    """Why the submodule `name`, given in the `option`, is refused."""
    if not ran:
        return (
            f"The submodule {name!r} did not run. `feed` must call the model that it is given, and "
            "`forward` must call the submodule."
        )
    wanted = "gates that multiply something" if option == "gates" else "weights on the history"
    return (
        f"{option}={name!r}: that submodule gives no {wanted}, or changing them moves no score. "
        f"Leave {option}= out, and canviz looks everywhere."
    )


def _attention(hook: AttentionHook) -> str:
    if not hook.is_layer:
        return f"{hook.origin}, {'with' if hook.normalised else 'without'} a softmax"
    if hook.has_last_token:
        reader = "the candidate" if hook.sees_candidate else "a summary token"
    else:
        reader = "the newest behaviour" if hook.reader else "every behaviour"
    if hook.has_last_token and not hook.reads_alone:
        reader = f"every token, and shown at {reader}"
    return f"{hook.name} ({hook.origin}), {count(hook.heads, 'head')}, read at {reader}"


def _few(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
