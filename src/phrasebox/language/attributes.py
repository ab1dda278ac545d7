"""Which of a phrase's words describe its thing, and which belong to its name: "broken plate", but "dinner plate"."""

import re
from collections.abc import Sequence

from phrasebox.language import lexicon

_ADJECTIVES = frozenset(
    """abstract adult african ajar alive amber american ancient angry antique artificial asian asleep awake bad bald bare
    bent blank blind blond blonde blunt blurry bright brunette bumpy burnt bushy busy calm casual caucasian chinese
    chubby circular classic clean clear cloudy cold colorful colourful complete cosy cozy crispy curly damp dark dead
    deep dense dim dirty dry dull dusty elderly electric empty fake fancy fat female filthy flat floral fluffy foamy
    foggy formal fresh full furry fuzzy ginger glossy golden grassy greasy hairy handheld happy hard healthy heavy high
    hilly hollow homemade horizontal hot huge icy indian indoor intact japanese juicy leafy lit long loose low lush male
    massive matte messy mini miniature misty modern moldy mossy mouldy muddy murky muscular naked narrow neat neon new
    nude oblong occupied old opaque open ornate outdoor oval overweight pale plain plump pointy pregnant rainy raw real
    rectangular retro ripe rocky rotten rough round rural rustic rusty sad sandy shady shaggy shallow sharp shiny short
    shut sick silly skinny sleepy slender slim smoky smooth snowy soft solid sparse spiky split spotty square steep
    sticky stormy straight stripy sunny tabby tall teenage thick thin tidy tight tiny toy translucent transparent
    triangular unripe upright upside-down urban vacant vertical vintage wavy wet whole wide wild windy wooden woolen
    woollen woolly young
    airborne athletic backlit barren choppy crashing curvy decorative inflatable knit matching newborn sheer traditional
    big large giant little small
    brighter brightest darker darkest emptier fatter fuller lighter lightest longer longest older oldest thicker thinner
    younger youngest
    bitten blown broken cut drawn eaten fallen frozen grown hidden overgrown shorn stuck sunken swollen torn woven worn
    blooming boiling burning crying dripping falling flashing floating flowing flying glowing hanging jumping kneeling
    laughing leaning lying melting moving resting shining sitting sleeping smiling smoking sparkling spinning standing
    steaming
    aluminium aluminum bamboo brass bronze cardboard cement ceramic clay cloth copper crystal fabric foam fur granite lace
    metallic paper porcelain rubber straw styrofoam suede tile tin velvet wicker wire""".split()
) | (lexicon.MATERIALS | lexicon.NAMED_COLOURS - {"orange"})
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


def is_participle(word: str) -> bool:
    return re.fullmatch(r"[a-z]*[aeiouy][a-z]*ing", word) is not None


def _is_attribute(word: str, phrase_type: str) -> bool:
    """A running dog runs, but a running shoe is for running."""
    if word in lexicon.OPINIONS:
        return False
    return (
        word in _ADJECTIVES or bool(_ADJECTIVE_FORM.fullmatch(word)) or (phrase_type in _MOVERS and is_participle(word))
    )


def _is_shade(words: Sequence[str], at: int) -> bool:
    """As "dark" is in "dark blue"."""
    return words[at] in _SHADES and not (lexicon.COLOURS | {"orange"}).isdisjoint(words[max(0, at - 1) : at + 2])
