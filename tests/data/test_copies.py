import random

import numpy as np

from attacktrain.data import load_examples
from attacktrain.data.copies import KnownRows, copy_groups, row_sketches, split_apart

WORDS = [f"w{i}" for i in range(3000)]


def families(count, size, seed=0):
    """Rows of 20 words, each followed by variants with two of them changed."""
    rng, rows = random.Random(seed), []
    for family in range(count):
        words = rng.sample(WORDS, 20)
        for member in range(size):
            changed = rng.sample(range(20), 2) if member else ()
            rows.append((" ".join(rng.choice(WORDS) if i in changed else w for i, w in enumerate(words)), family % 2))
    return load_examples(rows)


def test_sketches_agree_as_much_as_the_sets_of_words_do():
    for shared in (0, 10, 20, 27):
        pairs = [(WORDS[i : i + 30], WORDS[i + 30 - shared : i + 60 - shared]) for i in range(0, 2900, 60)]
        first, second = (row_sketches(load_examples([(" ".join(p[side]), 0) for p in pairs])) for side in (0, 1))
        assert abs((first == second).mean() - shared / (60 - shared)) < 0.03


def counts(known, rows):
    """Of copies, validation rows and near copies."""
    return [int(seen.sum()) for seen in known.seen_in(rows).values()]


def test_copies_and_near_copies_are_counted_apart_and_other_rows_not_at_all():
    rows, others = families(100, 2), families(100, 2, seed=1)
    known = KnownRows.of(rows[::2])
    assert [counts(known, part) for part in (rows[::2], rows[1::2], others)] == [[100, 0, 0], [0, 0, 100], [0, 0, 0]]
    assert counts(known.with_validation(rows[:6]), rows) == [100, 3, 97]
    short = KnownRows.of(load_examples([("the film was good", 1)]))
    assert counts(short, load_examples([("the film was bad", 0)])) == [0, 0, 0]


def test_a_new_row_of_a_template_is_no_near_copy_and_a_variant_of_a_repeated_row_is():
    rows = families(2, 60)
    assert counts(KnownRows.of(rows[::2]), rows[1::2]) == [0, 0, 0]
    assert counts(KnownRows.of(rows.select([0] * 30)), rows[1:5]) == [0, 0, 4]


def test_a_row_is_held_out_with_its_variants():
    rows = families(100, 5)
    assert np.array_equal(copy_groups(rows), np.arange(500) // 5)
    train, validation = split_apart(rows, 50, seed=3, stratify=True)
    assert not set(train.row_ids // 5) & set(validation.row_ids // 5)
    assert (len(train), validation.label_counts()) == (450, {"0": 25, "1": 25})


def test_rows_without_copies_and_rows_that_are_all_copies_are_split_one_by_one():
    for rows in (families(60, 1), families(2, 30)):
        assert np.array_equal(split_apart(rows, 6, 1, True)[1].row_ids, rows.split(6, 1, True)[1].row_ids)
