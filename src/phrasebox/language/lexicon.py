"""The closed classes of English that the rules need, and a short list of nouns for each phrase type."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


ARTICLES = _set("a an the")
DETERMINERS = ARTICLES | _set("this that these those his her its their my your our some another other each")
CONJUNCTIONS = _set(", and or but plus")
SUBORDINATORS = _set("while whilst as when where because although though before after until whereas so")
RELATIVE_PRONOUNS = _set("who that which whom whose")
SUBJECT_PRONOUNS = _set("he she they")
OBJECT_PRONOUNS = _set("him her them it")
AUXILIARIES = _set("is are was were be been being am 's")
FINITE_VERBS = _set("is are was were has have does do can will")
FILLERS = _set("also both all then just still each there very together one")
PREPOSITIONS = _set(
    """aboard about above across against along alongside amid amidst among amongst around at atop before behind below
    beneath beside besides between beyond by down during for from in inside into near nearest next of off on onto
    opposite out outside over past through to toward towards under underneath up upon with within without"""
)
# Words that build a longer preposition: "in front of", "close to", "to the left of".
PREPOSITION_PARTS = _set("front back top side middle left right close closest far away the edge foot bottom center")
NEGATIONS = _set("without no not nor neither lacking isn't aren't doesn't don't")
HEADWEAR = _set("hat cap helmet hardhat beanie hood headband glasses sunglasses goggles mask headphones")
WEARING = _set("wearing dressed sporting clad")
PAST_PARTICIPLES = _set("full held made thrown worn drawn hung stuck built lit driven ridden laden strewn")

NUMBERS = {
    word: value
    for value, word in enumerate("one two three four five six seven eight nine ten eleven twelve".split(), start=1)
} | {"both": 2}
CROWDS = _set("group crowd couple family team band audience trio class choir orchestra crew")
GROUPS = CROWDS | _set("herd flock pack bunch pair line row pile stack lot number set")
COLOURS = _set("black white red blue green yellow pink purple gray grey brown")
IRREGULAR_PLURALS = {
    "men": "man",
    "women": "woman",
    "children": "child",
    "people": "person",
    "feet": "foot",
    "teeth": "tooth",
    "geese": "goose",
    "mice": "mouse",
    "oxen": "ox",
    "cattle": "cow",
    "cacti": "cactus",
    "buses": "bus",
    "lenses": "lens",
    "canvases": "canvas",
}
# These only add an s, though their plurals look like "puppies", "beaches" or "tennis".
IRREGULAR_PLURALS |= {
    f"{noun}s": noun
    for noun in (
        "beanie bowtie brownie collie cookie hippie hoodie movie necktie pie selfie smoothie tie veggie zombie"
        " axe moustache mustache quiche bikini kiwi menu ski taxi tutu"
    ).split()
}
# Endings that a compound shares, as in "bookshelves".
IRREGULAR_ENDINGS = {
    "knives": "knife",
    "leaves": "leaf",
    "shelves": "shelf",
    "wolves": "wolf",
    "scarves": "scarf",
    "calves": "calf",
    "loaves": "loaf",
    "hooves": "hoof",
    "tomatoes": "tomato",
    "potatoes": "potato",
    "mangoes": "mango",
    "dominoes": "domino",
    "heroes": "hero",
}
FALSE_PLURALS = _set("abdomen atlas canvas christmas lens omen ramen series species specimen thermos")
# Plural in form, but one thing.
PAIRED = _set(
    "jeans pants shorts trousers trunks overalls glasses sunglasses eyeglasses goggles headphones scissors binoculars"
    " pajamas leggings tights slacks pliers clothes scrubs stairs"
)

PLACES = {
    word: place
    for place, words in {
        "left": "left leftmost left-most left-hand lefthand",
        "right": "right rightmost right-most right-hand righthand",
        "top": "top upper topmost uppermost highest",
        "bottom": "bottom lower lowest bottommost",
        "middle": "middle center centre central",
        "front": "front foreground closest nearest frontmost closer nearer",
        "back": "back background rear farthest furthest distant",
        "big": "biggest largest bigger larger tallest taller",
        "small": "smallest tiniest smaller shortest shorter",
        "second": "second 2nd",
        "third": "third 3rd",
    }.items()
    for word in words.split()
}
PLACE_NAMES = tuple(dict.fromkeys(PLACES.values()))
PLACE_FILLERS = _set("the far very most side hand corner of from picture photo image frame screen")

# Chosen so that none is a common English word too.
FOREIGN_FUNCTION_WORDS = _set(
    """un una une uno unos unas el la le les los las il gli del della du des et y e avec dans sur con en sobre sul
    der das ein eine einen einem einer und mit auf im dem een het op um uma com em na och ett på"""
)
SURELY_ENGLISH = (DETERMINERS | PREPOSITIONS | AUXILIARIES | _set("and or while")) - {"a"}

NOUNS = {
    "people": _set(
        """person man woman boy girl child kid baby toddler infant teenager teen adult lady guy dude gentleman male
        female mother father mom dad parent son daughter sister brother grandmother grandfather friend couple family
        crowd group team audience band player worker rider driver biker cyclist skier surfer skater skateboarder
        snowboarder runner swimmer climber hiker dancer singer musician guitarist drummer violinist performer artist
        painter photographer chef cook baker waiter waitress vendor customer shopper tourist passenger pedestrian
        spectator student teacher doctor nurse patient officer soldier firefighter farmer athlete referee umpire
        catcher batter pitcher goalkeeper coach bride groom clown monk astronaut pilot sailor scientist mechanic
        cowboy jockey youth individual someone somebody bicyclist motorcyclist racer wrestler onlooker"""
    ),
    "clothing": _set(
        """shirt t-shirt tshirt top blouse sweater sweatshirt hoodie jacket coat raincoat vest suit tuxedo dress gown
        skirt jeans pants trousers shorts trunks overalls leggings uniform jersey outfit costume clothes clothing
        attire gear robe apron hat cap helmet hardhat beanie hood bandanna headband scarf tie glove mitten sock shoe
        boot sneaker sandal heel glasses sunglasses goggles mask belt collar bikini swimsuit wetsuit spacesuit diaper
        pajamas sari leotard headphones necklace"""
    )
    | COLOURS,
    "bodyparts": _set(
        """hair head face eye ear nose mouth lip tongue tooth beard mustache ponytail neck shoulder arm elbow hand
        finger thumb chest stomach lap leg knee foot toe tail paw wing beak whisker fur mane skin tattoo smile"""
    ),
    "animals": _set(
        """animal dog puppy cat kitten horse pony cow bull calf sheep lamb goat pig donkey camel llama bird duck goose
        swan chicken pigeon seagull parrot owl eagle hawk crow fish shark dolphin whale seal turtle frog snake lizard
        elephant giraffe zebra lion tiger bear deer fox wolf monkey rabbit squirrel bee butterfly spider insect
        poodle terrier retriever labrador greyhound"""
    ),
    "vehicles": _set(
        """vehicle car truck lorry van minivan bus minibus taxi jeep tractor bulldozer trailer train tram bicycle bike
        tricycle unicycle motorcycle motorbike scooter boat ship ferry sailboat canoe kayak raft plane airplane jet
        helicopter cart wagon carriage ambulance atv rocket shuttle"""
    ),
    "instruments": _set(
        """instrument guitar violin cello piano drum trumpet trombone tuba saxophone flute clarinet accordion banjo
        harp ukulele bagpipe harmonica microphone"""
    ),
    "scene": _set(
        """street road sidewalk path trail alley beach shore sand ocean sea water lake river stream pond pool wave
        field grass lawn meadow park yard garden forest wood mountain hill slope cliff snow sky desert city town
        building house market store shop restaurant kitchen room stage court track stadium bridge harbor dock"""
    ),
}
