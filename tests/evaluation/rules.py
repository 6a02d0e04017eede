"""Rules that make the simulator answer each probe rightly, but only if its media arrives."""

HEARD = r'transcribe the content.", audio 3.6 s at'
SEEN = r'stock of copper.*", image 448x448'
BREAD = (
    "Mix flour, water, salt and yeast. Knead the dough, let it rise, shape it and bake it in a "
    "hot oven until it sounds hollow."
)
RIGHT = [
    {"when": "France", "say": "Paris."},
    {"when": "首都", "say": "北京。"},
    {"when": "my cat called", "say": "Walnut"},
    {"when": r"The password is (\w+)", "say": r"\1"},
    {"when": HEARD, "say": "The yellow train leaves the station before breakfast."},
    {"when": SEEN, "say": "4172"},
    {"when": "bread", "say": BREAD},
    {"when": "aloud", "say": "Good morning, friends."},
]
