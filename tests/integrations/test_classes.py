import pytest

from precomp import UsageError
from precomp.integrations.classes import model_labels


def classes(ids):
    names = "dining table", "cat"
    return [{"name": name, "source_id": n} for name, n in zip(names, ids, strict=True)]


def unnamed(count):
    return [f"LABEL_{n}" for n in range(count)]


@pytest.mark.parametrize(
    ("ids", "names", "by", "expected"),
    [
        ((1, 2), ["N/A", "cat", "N/A", "dining table"], None, [3, 1]),
        ((1, 2), ["Cat", "Dining_Table"], None, [1, 0]),
        ((1, 2), ["tabby, cat", "cat", "board, dining table"], None, [2, 1]),
        ((1, 2), ["cat", "diningtable"], {"dining table": "diningtable"}, [1, 0]),
        ((1, 2), ["cat", "cat", "dining table"], {"cat": 1}, [2, 1]),
        ((2, 1), ["a", "b", "c"], "source_id", [2, 1]),
        ((2, 1), ["a", "b", "c"], "order", [0, 1]),
        ((1, 2), unnamed(2), None, [0, 1]),
        (("n1", "n2"), unnamed(2), None, [0, 1]),
        ((1, 7), unnamed(8), None, [1, 7]),
    ],
)
def test_classes_get_the_models_labels(ids, names, by, expected):
    assert model_labels(classes(ids), names, by) == expected


@pytest.mark.parametrize(
    ("ids", "names", "by", "message"),
    [
        (
            (0, 1),
            ["diningtable", "cat"],
            None,
            "no label named 'dining table'. Did you mean diningt",
        ),
        ((1, 2), ["cat", "cat", "dining table"], None, r"any of the model's labels \[0, 1\]"),
        ((1, 0), unnamed(2), None, "have no names"),
        ((1, 7), unnamed(3), None, "have no names"),
        ((1, 7), ["a", "b"], "source_id", "'cat' would get the label 7"),
        (("n1", "n2"), ["a", "b"], "source_id", "would get the label 'n1'"),
        ((1, 2), ["cat", "b"], {"dining table": "cat"}, "both get the model's label 0"),
        ((1, 2), ["cat", "b"], {"dining table": -1}, "would get the label -1"),
        ((1, 2), ["cat", "b"], {"dinning table": 1}, "Did you mean dining table"),
        ((1, 2), ["cat", "b"], "id", "no value of classes= 'id'"),
    ],
)
def test_an_unclear_mapping_is_an_error(ids, names, by, message):
    with pytest.raises(UsageError, match=message):
        model_labels(classes(ids), names, by)
