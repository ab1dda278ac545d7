"""Which phrases a caption denies: "without a helmet", "with no shirt", "not wearing a hat or a scarf"."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from phrasebox.language import lexicon
from phrasebox.language.words import COMMA, STOP
from phrasebox.values.query import Mention

# "Not" denies the thing only through these. In "not far from a tree" the tree is there.
_HAVING = lexicon.WEARING | {"wear", "have", "having", "hold", "holding", "carry", "carrying", "using", "in", "with"}


def negated_phrases(texts: Sequence[str], mentions: Sequence[Mention]) -> dict[int, range]:
    """For the index of each denied phrase, the words that deny it and its own."""
    denied: dict[int, range] = {}
    stop, is_after_denied = 0, False
    for index, mention in sorted(enumerate(mentions), key=lambda pair: pair[1].words.start):
        own = mention.words
        gap = list(texts[stop : own.start])
        said = [text for text in gap if text not in ("a", "an", "the", "any")]
        is_denied = (
            # But "no parking sign" is a sign.
            (texts[own.start] == "no" and len(own) > 1 and texts[own.stop - 1] not in ("sign", "signs"))
            or (texts[own.start] == "without" and len(own) > 1)
            or (said[-1:] in (["without"], ["no"], ["nor"], ["neither"], ["lacking"]))
            or (len(said) > 1 and said[-1] in _HAVING and bool(set(said[-3:-1]) & (lexicon.NEGATIONS - {"no"})))
            or (is_after_denied and bool(said) and set(said) <= {COMMA, "or", "and"} and _goes_on(said, mention))
        )
        if is_denied:
            after_stop = max((stop + place + 1 for place, text in enumerate(gap) if text == STOP), default=stop)
            denied[index] = range(min(after_stop, own.start), own.stop)
        stop, is_after_denied = max(stop, own.stop), is_denied
    return denied


def _goes_on(said: list[str], mention: Mention) -> bool:
    """In "a man without a hat and a dog" the dog is there; in "without a hat and gloves" the gloves are not."""
    return "or" in said or (said == ["and"] and mention.type == "clothing")


def cut_out(passages: Iterable[range], denials: Iterable[range], mentions: Sequence[Mention]) -> tuple[range, ...]:
    """Make each denial a passage of its own, or the words about a helmet would draw the rider towards one."""
    starts = {edge for denial in denials for edge in (denial.start, denial.stop)}
    starts -= {index for mention in mentions for index in mention.words[1:]}
    in_phrase = {index for mention in mentions for index in mention.words}
    runs = [
        list(run)
        for passage in passages
        for _, run in groupby(passage, lambda index: sum(start <= index for start in starts))
    ]
    return tuple(range(run[0], run[-1] + 1) for run in runs if in_phrase.intersection(run))
