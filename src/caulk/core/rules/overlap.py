"""The rules of `caulk overlap`. It also reports `shared-group`, which `caulk split` lists."""

from caulk.core.rules import Rule

RULES = (
    Rule(
        "exact-copy",
        "A test row's text is also in an earlier split, apart from case, spacing and punctuation; "
        "or its image is, pixel for pixel.",
        "Remove the copies from one side, or drop duplicates before the split.",
        "Reworded copies (see near-copy and paraphrase), and data that a downloaded model was "
        "trained on but that is not among the files.",
    ),
    Rule(
        "contained-text",
        "A test row's text appears, whole or lightly edited, inside a longer text of an earlier "
        "split.",
        "Remove those documents from the training data, or score without those rows.",
        "Texts shorter than --min-contained, edited texts under 50 characters, and heavier edits.",
    ),
    Rule(
        "near-copy",
        "A test row is almost the same as a row of an earlier split: a text with small edits, a "
        "table row that differs in one cell, or a lightly changed image.",
        "Read the pairs, and keep true copies on one side.",
        "Short texts, in which one changed word takes the similarity below the threshold; "
        "paraphrases; images that were rotated or heavily cropped.",
    ),
    Rule(
        "paraphrase",
        "A sentence-embedding model finds that a test row says the same as an earlier row.",
        "Read the pairs, and keep those that say the same thing on one side.",
        "Whatever lies past the model's input length, and differences in numbers or negation, "
        "which it may overlook. Many paraphrases fall below the threshold.",
    ),
    Rule(
        "similar-image",
        "A vision model finds that a test image shows the same scene as an earlier image.",
        "Look at the pairs, and keep all shots of one scene on one side.",
        "Shots from far apart. It may also take two things of one kind for the same.",
    ),
    Rule(
        "unreadable-image",
        "An image is missing, damaged or too large to decode, so it could not be checked for "
        "copies.",
        "Repair or remove those rows.",
        "Damage that still decodes, such as a grey band at the end of a JPEG file.",
    ),
    Rule(
        "conflicting-labels",
        "A test row and its copy in an earlier split have different labels.",
        "Correct the wrong label, or remove both rows.",
        "Conflicts within one split, and between paraphrases.",
    ),
    Rule(
        "missing-group",
        "Rows have no value in a group column, so caulk cannot tell whether their group is in "
        "both train and test.",
        "Fill in the group of those rows, or leave them out of the evaluation.",
        "Placeholders such as NA or unknown, which count as a group like any other.",
    ),
    Rule(
        "text-discarded",
        "ASCII normalisation threw letters or digits away, so different texts may look the same.",
        "Use the default normalisation, which keeps the letters of every language.",
        "Operators, signs and symbols, which it discards without a warning.",
    ),
)
