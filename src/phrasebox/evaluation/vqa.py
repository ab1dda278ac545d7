"""VQAv2's official accuracy."""

import re
from collections.abc import Sequence

from phrasebox.language import lexicon

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_NUMBERS = {"none": "0"} | {
    word: str(n) for n, word in enumerate("zero one two three four five six seven eight nine ten".split())
}
_CONTRACTIONS = """ain't aren't can't could've couldn't didn't doesn't don't hadn't hasn't haven't he'd he's how'd
    how'll how's isn't it'd it'll ma'am mightn't might've mustn't must've needn't not've o'clock oughtn't shan't
    should've shouldn't somebody'll somebody's someone'd someone'll someone's something'd something'll that's
    there'd there're there's they'd they'll they're they've 'twas wasn't we've weren't what'll what're what's what've
    when's where'd where's where've who'd who'll who's who've why'll why're why's won't would've wouldn't y'all you'd
    you'll you're you've"""
_WITH_APOSTROPHE = {word.replace("'", ""): word for word in _CONTRACTIONS.split()}


def vqa_accuracy(answer: str, given: Sequence[str]) -> float:
    """The mean, over leaving each given answer out, of a third for each other one that matches, up to 1."""
    answer, *others = (re.sub("[\n\t]", " ", text).strip() for text in (answer, *given))
    if len(set(others)) > 1:
        answer, *others = map(_normalised, (answer, *others))
    matches = others.count(answer)
    return sum(min(1, (matches - (other == answer)) / 3) for other in others) / len(others)


def _normalised(text: str) -> str:
    has_grouped_digits = re.search(r"\d,\d", text)
    for mark in [mark for mark in _PUNCTUATION if has_grouped_digits or f"{mark} " in text or f" {mark}" in text]:
        text = text.replace(mark, "")
    text = re.sub(r"\.(?!\d)", "", text.translate(dict.fromkeys(map(ord, _PUNCTUATION), " ")))
    words = (_NUMBERS.get(word, word) for word in text.lower().split())
    return " ".join(_WITH_APOSTROPHE.get(word, word) for word in words if word not in lexicon.ARTICLES)
