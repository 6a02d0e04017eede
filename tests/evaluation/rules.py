"""Rules that make the simulator answer each probe rightly, but only if its media arrives."""

HEARD = r'transcribe the content.", audio 3.6 s at'
HEARD_LONG = r'transcribe the content.", audio 24.0 s[^,]*$'
SENTENCE = "The yellow train leaves the station before breakfast."
SEEN = r'stock of copper.*", image 448x448'
BREAD = (
    "Mix flour, water, salt and yeast. Knead the dough, let it rise, shape it and bake it in a "
    "hot oven until it sounds hollow."
)
STORY = (
    "The keeper climbed the stairs at dusk and lit the lamp. A storm came in from the west, and "
    "a small boat found the harbour by his light."
)
RIGHT = [
    {"when": "France", "say": "Paris."},
    {"when": "首都", "say": "北京。"},
    {"when": "my cat called", "say": "Walnut"},
    {"when": r"The password is (\w+)", "say": r"\1"},
    {"when": HEARD, "say": SENTENCE},
    {"when": HEARD_LONG, "say": SENTENCE},
    # A bare engine gets a second clip in a turn of its own, after the question.
    {"when": "^audio 3.6 s at", "say": SENTENCE},
    {"when": "lighthouse", "say": STORY},
    {"when": SEEN, "say": "4172"},
    {"when": "bread", "say": BREAD},
    {"when": "朗读", "say": "Good morning, friends."},
]
