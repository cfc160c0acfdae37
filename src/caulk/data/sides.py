"""What a split column calls the sides, from the earliest to the latest."""

SIDE_NAMES = {
    "train": ("train", "training", "trn", "fit"),
    "validation": ("validation", "valid", "val", "validate", "dev", "devel", "development"),
    "evaluation": ("evaluation", "eval"),
    "test": ("test", "testing", "tst", "holdout", "heldout"),
}
"""`evaluation` is the validation side to some people, and the test side to others."""
