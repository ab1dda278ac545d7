"""The ways in which each kind is typed."""


def _lines(text: str) -> list[str]:
    return [part.strip() for part in text.replace("\n", "|").split("|") if part.strip()]


ORDINAL_WORDS = [("first", "1st"), ("second", "2nd"), ("third", "3rd"), ("fourth", "4th"), ("fifth", "5th")]
NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen".split()
ORDINALS = _lines("""
    the {nth} {thing} from the {side} | {digits} {thing} from {side} | the {thing} {nth} from the {side}
    {nth} {thing} from {side} | the {thing} that is {digits} from the {side} | {nth} from the {side} {thing}
    the {nth}-from-{side} {thing} | counting from the {side}, the {nth} {thing}
    the {digits} {thing} from the {side} side | The {nth} {thing}, starting from the {side}.
    find the {nth} {thing} from the {side} | the {nth} {side}most {thing}
""")
SIDES = {
    True: _lines("""
        the {thing} on the {side} | {side} {thing} | the {side}most {thing} | the far-{side} {thing}
        {thing}, far {side} | the {thing} furthest to the {side} | the {thing} at the {side} end
        the {side}-hand {thing}
    """),
    False: _lines("the {thing} at the {side} | {side} {thing} | the {side}most {thing} | {thing} at the very {side}"),
}
MIDDLE = _lines("the {} in the middle | middle {} | the center {} | the {} in the centre")
LEVELS = {"top": ["top", "upper"], "bottom": ["bottom", "lower"]}
CORNERS = _lines("""
    the {thing} in the {level}-{side} corner | the {level}-{side} {thing} | {thing}, {level}-{side}
    {thing} at the {level}-{side} | the {thing} in the {level}-{side} of the picture | {level}-{side}-hand {thing}
    the {level}-{side}most {thing}
""")
EVERY = _lines("""
    every {thing} | each {thing} | all {things} | all the {things} | each of the {things} | every single {thing}
    all of the {things} | every one of the {things} | each and every {thing} | box every {thing} in the photo
    count the {things} | How many {things} are there?
""")
ALL_BUT = _lines("""
    all {kinds} except the {out} | every {kind} but the {out} | the {kinds} other than the {out}
    all the {kinds} apart from the {out} | {kinds}, excluding the {out} | all {kinds} except for the {out}
    {kinds} but not the {out} | every {kind} that is not {an_out}
""")
THE_ONE_THAT_IS_NOT = _lines("""
    the {kind} that is not {an_out} | {kept} not {out} | the {kept}, not the {out} | the {kind} which isn't {an_out}
    the non-{out} {kind} | not the {out} but the {kept} | the {kind} other than the {out}
""")
CLASS_BUT = _lines("non-{out} {kind} | {kind} that is not {an_out} | {kind} other than {out} | {kind} (not {out})")
BESIDE = {
    True: [_lines("to the left of | left of | on the left of"), _lines("to the right of | right of | on the right of")],
    False: [_lines("above | over | just above"), _lines("below | under | beneath")],
}
REQUESTS = _lines("""
    is there {a_thing}? | segment the {thing} | What colour is the {thing}? | count the {things}
    Please draw a box around the {thing} | locate the {thing} in the image | Can you find the {thing} for me?
    Where's the {thing}? | do you see {a_thing} anywhere in this picture | highlight the {thing}
    I need the bounding box of the {thing} | Are there any {things} in this photo? | How big is the {thing}?
    In this image, where is the {thing}? | give me the coordinates of the {thing} | Does this photo contain {a_thing}?
    blur out the {thing} | point to the {thing} please | what kind of {thing} is this? | crop to the {thing}
    Tell me whether {a_thing} is visible. | I'm looking for {a_thing} | put a rectangle on the {thing}
    Could you circle the {thing}, thanks | isolate the {thing} from the background | zoom in on the {thing}
    what is the {thing} doing? | make a mask for the {thing} | Show the position of the {thing}. | tag the {thing}
    check if the picture has {a_thing} | pick out the {thing} | trace the outline of the {thing} | any {things} here?
""")
LACKS = _lines("""
    no-{thing} | no_{thing} | NO-{Thing} | without {thing} | person w/o {thing} | person (no {thing})
    person missing a {thing} | {thing}less person | worker not wearing a {thing} | No{Thing}
""")
LACKED = {"helmet": ("helmet", "hardhat"), "vest": ("vest",)}

NAMES_WITH_AND = _lines("""
    black and white dog | a salt and pepper shaker | ham and cheese pizza | a red and yellow bus
    the brown and white cow | a peanut butter and jelly sandwich | blue and green striped umbrella
    a fish and chips shop | a wood and metal bench | a bacon and egg roll | the black and tan puppy
    a tomato and basil salad | a glass and steel tower | a pink and purple kite | a chicken and mushroom pie
    an orange and white cat | a gin and tonic glass | a rock and roll band | a silver and gold clock
    a bed and breakfast sign | a strawberry and cream cake | a leather and canvas bag | a cheese and onion pasty
    a lemon and lime soda | a grey and black backpack | a beef and bean burrito | a stone and brick wall
    a track and field athlete | an apple and cinnamon muffin | a navy and white shirt | a spinach and feta wrap
    a hook and ladder truck | a spaghetti and meatballs dish | a chocolate and vanilla cone | a nut and bolt set
""")
PAIRS_WITH_AND = _lines("""
    a dog and a cat | cup and wine glass | a man and little girl | fork and knife | laptop and coffee mug
    dog and tennis ball | a bus and a fire truck | salt and a pepper mill | a pizza and a cheese plate
    horse and rider | chair and dining table | a boy and teddy bear | car and traffic light | sofa and potted plant
    bottle and cell phone
""")
COMPOUND_FRAMES = _lines("{} | {} on a table | a woman looks at {} | where is {}?")
LINKED_NAMES = {
    "clock": _lines("clip on clock | plug in clock | stick on clock"),
    "oven": _lines("built in oven | slide in oven"),
    "suitcase": _lines("carry on suitcase | check in suitcase | roll on suitcase"),
    "teddy bear": _lines("clip on teddy bear | ride on teddy bear"),
    "motorcycle": _lines("trail riding motorcycle | ride on motorcycle"),
    "tv": _lines("built in tv | all in one tv"),
    "laptop": _lines("two in one laptop"),
    "chair": _lines("clamp on chair | load carrying chair"),
    "microwave": _lines("built in microwave"),
    "refrigerator": _lines("built in refrigerator | walk in refrigerator"),
}
SPELLINGS = {"donut": "doughnut", "airplane": "aeroplane", "motorcycle": "motorbike", "tv": "tvmonitor"}
LISTS = _lines("""
    {} + {} + {} | 1. {} 2. {} 3. {} | 1) {} 2) {} 3) {} | {}; {}; {} | {} / {} / {} | - {} - {} - {} | {} & {} & {}
    (a) {} (b) {} (c) {} | * {} * {} * {} | {}+{}+{} | ["{}", "{}", "{}"]
""")
COLOURS = "black white red blue green yellow pink purple brown orange".split()
