"""Which of a phrase's words describe its thing, and which belong to its name: "broken plate", but "dinner plate"."""

import re
from collections.abc import Sequence

from phrasebox.language import lexicon

_ADJECTIVES = frozenset(
    """abstract adult african airborne ajar alive amber american ancient angry antique artificial asian asleep athletic
    awake backlit bad bald bare barren bent big blank blind blond blonde blunt blurry bright brighter brightest brunette
    bumpy burnt bushy busy calm casual caucasian chinese choppy chubby circular classic clean clear cloudy cold colorful
    colourful complete cosy cozy crashing crispy curly curvy damp dark darker darkest dead decorative deep dense dim
    dirty dry dull dusty elderly electric emptier empty fake fancy fat fatter female filthy flat floral fluffy foamy
    foggy formal fresh full fuller furry fuzzy giant ginger glossy golden grassy greasy hairy handheld happy hard
    healthy heavy high hilly hollow homemade horizontal hot huge icy indian indoor inflatable intact japanese juicy knit
    large leafy lighter lightest lit little long longer longest loose low lush male massive matching matte messy mini
    miniature misty modern moldy mossy mouldy muddy murky muscular naked narrow neat neon new newborn nude oblong
    occupied old older oldest opaque open ornate outdoor oval overweight pale plain plump pointy pregnant rainy raw real
    rectangular retro ripe rocky rotten rough round rural rustic rusty sad sandy shady shaggy shallow sharp sheer shiny
    short shut sick silly skinny sleepy slender slim small smoky smooth snowy soft solid sparse spiky split spotty
    square steep sticky stormy straight stripy sunny tabby tall teenage thick thicker thin thinner tidy tight tiny toy
    traditional translucent transparent triangular unripe upright upside-down urban vacant vertical vintage wavy wet
    whole wide wild windy wooden woolen woollen woolly young younger youngest""".split()
)
# Those that their form does not give away, and those in -ing that never say what a thing is for.
_PARTICIPLES = frozenset(
    """bitten blooming blown boiling broken burning crying cut drawn dripping eaten fallen falling flashing floating
    flowing flying frozen glowing grown hanging hidden jumping kneeling laughing leaning lying melting moving overgrown
    resting shining shorn sitting sleeping smiling smoking sparkling spinning standing steaming stuck sunken swollen
    torn worn woven""".split()
)
_MATERIALS = frozenset(
    """aluminium aluminum bamboo brass bronze cardboard cement ceramic clay cloth copper crystal fabric foam fur granite
    lace metallic paper porcelain rubber straw styrofoam suede tile tin velvet wicker wire""".split()
)
_LISTED = _ADJECTIVES.union(_PARTICIPLES, _MATERIALS, lexicon.MATERIALS, lexicon.NAMED_COLOURS - {"orange"})
_ADJECTIVE_FORM = re.compile(r"[a-z-]{2,}[a-df-z]ed|[a-z]{3,}(?:less|ful|ous)|(?:.+-)(?:eaten|empty|full|open|cut)")
_SHADES = frozenset("light dark bright pale deep colored coloured".split())
_NAMES = frozenset(
    """adult male|adult female|american football|baked good|barbed wire|blue jean|brass instrument|cold cut|cream cheese
    |dry erase|electric guitar|electric drill|flat screen|flying disc|flying disk|fried egg|full moon|golden retriever
    |hard drive|hard hat|high chair|high heel|hot air|hot dog|hot tub|ice cream|mashed potato|mini fridge|olive oil
    |paper clip|paper towel|potted plant|rubber band|rubber duck|sleeping bag|stainless steel|steel drum|stuffed animal
    |stuffed toy|tissue paper|toilet paper|wire cutter|wrapping paper""".replace("\n    ", "").split("|")
)
_MOVERS = ("people", "animals", "vehicles")


def attributes_in(prompt: str, phrase_type: str) -> list[int]:
    """The positions of its adjectives, materials and participles. A detector knows names and colours, but not these."""
    words = prompt.replace(",", "").split()
    in_name = {at + step for at in range(len(words)) if " ".join(words[at : at + 2]) in _NAMES for step in (0, 1)}
    return [
        at
        for at, word in enumerate(words[:-1])
        if at not in in_name and _is_attribute(word, phrase_type) and not _is_shade(words, at)
    ]


def is_adjective(word: str) -> bool:
    return word in _ADJECTIVES


def is_participle(word: str) -> bool:
    return re.fullmatch(r"[a-z]*[aeiouy][a-z]*ing", word) is not None


def _is_attribute(word: str, phrase_type: str) -> bool:
    """A running dog runs, but a running shoe is for running."""
    if word in lexicon.OPINIONS:
        return False
    return word in _LISTED or bool(_ADJECTIVE_FORM.fullmatch(word)) or (phrase_type in _MOVERS and is_participle(word))


def _is_shade(words: Sequence[str], at: int) -> bool:
    """As "dark" is in "dark blue"."""
    return words[at] in _SHADES and not (lexicon.COLOURS | {"orange"}).isdisjoint(words[max(0, at - 1) : at + 2])
