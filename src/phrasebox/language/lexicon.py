"""The closed classes of English that the rules need, and a short list of nouns for each phrase type."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _phrases(text: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(phrase.split()) for phrase in text.split("|"))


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
NOT = _set("not never isn't aren't doesn't don't wasn't weren't hasn't haven't isnt arent doesnt dont")
WITHOUT = _set("without no nor neither lack lacks lacking sans minus")
EXCEPT = _phrases(
    """except | except for | excluding | exclude | other than | apart from | aside from | rather than | instead of
    | save for | ignoring | ignore | skipping | skip | leaving out | leave out | not counting | not including
    | with exception of | never mind"""
)
WEARING = _set("wear wears wearing dressed sporting clad")
HAVING = WEARING | _set(
    """with has have having contain contains containing hold holds holding carry carries carrying ride rides riding use
    uses using eat eats eating"""
)
TOUCHING = _set("in inside on onto at near beside by next atop behind against touching pushing pulling")
ABOVE, BELOW = _set("above over"), _set("below under underneath beneath")
PAST_PARTICIPLES = _set("full held made thrown worn drawn hung stuck built lit driven ridden laden strewn")

_SMALL_NUMBERS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
    " eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
NUMBERS = {word: value for value, word in enumerate(_SMALL_NUMBERS, start=1)} | {"both": 2, "dozen": 12}
NUMBERS |= {word: 10 * value for value, word in enumerate(_TENS, start=2)}
ORDINALS = {
    word: rank
    for rank, words in enumerate(
        "first 1st|second 2nd|third 3rd|fourth 4th forth|fifth 5th|sixth 6th|seventh 7th|eighth 8th|ninth 9th"
        "|tenth 10th|eleventh 11th|twelfth 12th".split("|"),
        start=1,
    )
    for word in words.split()
}
# An ordinal before one of these is part of a name, as in "first aid kit".
NAMED_BY_ORDINAL = _set("aid base baseman class floor story storey grade hand place responder prize lady")
SEVERAL = _set("some many several few multiple numerous various these those all")
COUNTING = _phrases("all | all of | each of | every one of | how many | number of | any")
COUNTING_VERBS = _set("count tally enumerate")
COURTESIES = _set("hi hello hey please pls plz thanks thx ok okay")
EVERYONE = _set("everybody everyone anybody anyone")
SOMEONE = EVERYONE | _set("who whoever somebody someone")
STANDS_FOR_NOUN = _set("one ones thing things what everything anything")
ANYTHING = STANDS_FOR_NOUN | {"object", "item"}
CROWDS = _set("group crowd couple family team band audience trio class choir orchestra crew")
# A band that is none of people.
BAND_MATERIALS = _set("rubber elastic hair head wrist arm watch wedding resistance sweat metal gold silver leather hat")
HERDS = _set("herd flock bunch")
GROUPS = CROWDS | HERDS | _set("pack pair line row pile stack lot number set")
COLOURS = _set("black white red blue green yellow pink purple gray grey brown")
# Each names a thing too, and is a colour only where it is worn: "a man in orange".
NAMED_COLOURS = _set(
    """orange navy olive lime peach salmon coral cream gold silver tan beige khaki maroon burgundy teal turquoise
    lavender lilac violet plum mint rose mustard camouflage camo denim plaid"""
)
MATERIALS = _set(
    "wood metal glass steel stone brick leather canvas chrome iron concrete cotton wool silk plastic marble"
)
# Words that describe a thing, and are seldom part of its name.
ATTRIBUTES = (COLOURS | NAMED_COLOURS) | _set(
    """, and very light dark bright colored coloured colorful colourful multicolored blond blonde small little tiny big
    large huge giant tall short long young younger old older elderly middle-aged wooden metal plastic striped floral
    spotted wet dry dirty muddy empty open closed bald bearded smiling happy fluffy furry shaggy snowy grassy sandy
    rocky"""
)
DRINKS = _set("wine beer champagne cocktail drinking shot water pint martini whiskey whisky juice empty full of")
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
PLACING = frozenset(PLACES) | frozenset(ORDINALS) | {"last"}
PICTURE = _set("picture photo photograph image frame screen pic img shot scene")
PLACE_FILLERS = _set("the far very most side hand corner of from to end row column") | PICTURE
GRAMMAR = DETERMINERS.union(
    *(CONJUNCTIONS, RELATIVE_PRONOUNS, AUXILIARIES, FILLERS, PREPOSITIONS, PLACING, PLACE_FILLERS, NOT, WITHOUT),
    ("except", "excluding", "has", "have"),
)
# They say nothing that a photo could show.
EMPTY_WORDS = _set(
    """i me you we us here what how if any every only too well again else either itself himself herself themselves even
    really quite somewhere currently nearby seen shown show shows showing visible pictured depicted displayed appear
    appears located situated placed positioned present found find locate detect box mark highlight select identify
    label outline point spot give get tell want need see could would should may might must had missing counting starting
    going way part number view views close-up closeup"""
)
OPINIONS = _set(
    "adorable amazing beautiful cool cute delicious good gorgeous great interesting lovely nice pretty tasty"
)
# A caption that opens with one of these and "of" speaks of the photo itself.
DEPICTIONS = (PICTURE - {"frame", "screen"}) | _set(
    "view close-up closeup up snapshot portrait drawing sketch illustration cartoon rendering"
)
# In "the position of the cup" these ask about the cup, and are no part of it.
PROPERTIES = _set(
    """age area bbox boundary bound box brand breed color colour contour coordinate count example extent height identity
    instance length location make mask name outline pixel place position rectangle region shape size species value
    whereabouts width"""
)
AMOUNTS = GROUPS | SEVERAL | _set("one ones both each any none most rest half piece slice bit kind type sort variety")
# Events, times and states: they are true of a photo or not, but have no place in it.
NO_THINGS = _set(
    """action activity adventure afternoon air attention autumn break ceremony competition concert conference contest
    conversation dark darkness dawn day daylight daytime demonstration direction disarray distance dusk evening event
    festival flight formation fun game gathering golf help hockey holiday lesson life match meeting mess mid-air midair
    moment morning motion move night nighttime occasion parade party performance play pose position practice
    preparation presentation progress protest race rally rest ride rugby run serve session show size soccer speech
    speed stunt style summer takeoff task tennis time tournament trick trip turn twilight use vacation walk weather
    wedding winter work"""
)
IDIOMS = tuple("jack in the box|toad in the hole|pigs in|pig in|mother in law|father in law|fly by wire".split("|"))
# Other spellings, and the ones that the detector knows better.
SPELLINGS = {
    "doughnut": "donut",
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "tyre": "tire",
    "moustache": "mustache",
    "pyjamas": "pajamas",
    "jewellery": "jewelry",
    "racquet": "racket",
    "kerb": "curb",
    "drier": "dryer",
    "lorry": "truck",
    "hardhat": "hard hat",
}

# Chosen so that none is a common English word too.
FOREIGN_FUNCTION_WORDS = _set(
    """un una une uno unos unas el la le les los las il gli del della du des et y e avec dans sur con en sobre sul
    der das ein eine einen einem einer und mit auf im dem een het op um uma com em na och ett på"""
)
SURELY_ENGLISH = (DETERMINERS | PREPOSITIONS | AUXILIARIES | _set("and or while")) - {"a"}

# What a general word stands for. The detector knows each of those far better than the word for them all.
HYPONYMS = {
    "animal": "dog cat horse cow sheep bird elephant giraffe zebra bear pig rabbit monkey deer fish".split(),
    "pet": "dog cat rabbit bird".split(),
    "vehicle": "car truck bus van motorcycle bicycle train boat airplane tractor".split(),
    "fruit": "apple banana orange pear lemon strawberry grape peach".split(),
    "vegetable": "carrot broccoli tomato potato onion cucumber pepper lettuce".split(),
    "food": "pizza sandwich cake donut bread salad meat banana apple carrot broccoli".split(),
    "furniture": "chair table couch bed cabinet shelf bench".split(),
    "person": "man woman child".split(),
    "human": "man woman child".split(),
    "face": ["human face"],
    "t-shirt": ["shirt"],
}
# Everyday things besides those. A box that one of them fits better is seldom what was asked for.
EVERYDAY = _set(
    """bottle cup bowl plate fork knife spoon laptop television phone keyboard book clock vase plant toilet sink oven
    refrigerator umbrella bag suitcase ball toy sign pole window door tree lamp box shirt hat hand face"""
)
COMMON_NOUNS = sorted(EVERYDAY.union(*HYPONYMS.values()))
HEADWEAR = _set(
    """hat cap helmet hardhat beanie hood headband glasses sunglasses eyeglasses spectacles goggles mask facemask
    respirator visor headphones earmuff earplug hairnet hijab turban bandana bandanna headscarf headgear"""
)
# What is seen where the thing is not worn.
COVERS = dict.fromkeys(_set("hat cap helmet hardhat beanie hood hairnet hijab turban headscarf headgear"), "hair")
COVERS |= {"hard hat": "hair", "vest": "shirt"}
NOUNS = {
    "people": _set(
        """person man woman boy girl child kid baby toddler infant teenager teen adult lady guy dude gentleman male
        female mother father mom dad parent son daughter sister brother grandmother grandfather friend couple family
        crowd group team audience band player worker rider driver biker cyclist skier surfer skater skateboarder
        snowboarder runner swimmer climber hiker dancer singer musician guitarist drummer violinist performer artist
        painter photographer chef cook baker waiter waitress vendor customer shopper tourist passenger pedestrian
        spectator student teacher doctor nurse patient officer soldier firefighter farmer athlete referee umpire
        catcher batter pitcher goalkeeper coach bride groom clown monk astronaut pilot sailor scientist mechanic
        employee visitor human cowboy jockey youth individual someone somebody bicyclist motorcyclist racer wrestler
        onlooker owner president politician traveler opponent competitor bartender attendant instructor youngster hitter
        jogger rower boarder windsurfer equestrian"""
    ),
    "clothing": _set(
        """shirt t-shirt tshirt top blouse sweater sweatshirt hoodie jacket coat raincoat vest suit tuxedo dress gown
        skirt jeans pants trousers shorts trunks overalls leggings uniform jersey outfit costume clothes clothing
        attire gear robe apron hat cap helmet hardhat beanie hood bandanna headband scarf tie glove mitten sock shoe
        boot sneaker sandal heel glasses sunglasses goggles mask belt collar bikini swimsuit wetsuit spacesuit diaper
        pajamas sari leotard necklace seatbelt harness lifejacket lifevest coverall lanyard ppe bra footwear"""
    )
    | HEADWEAR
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
