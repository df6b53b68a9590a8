import pytest

from precomp.skeletons.sides import UnclearSides, left_first, mirror_partners


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("left_eye", "right_eye"),
        ("L_F_Paw", "R_F_Paw"),
        ("LEye", "REye"),
        ("ear_l", "ear_r"),
        ("forelegL1", "forelegR1"),
        ("Left Shoulder", "Right Shoulder"),
        ("plier_left_handle", "plier_right_handle"),
        ("LEFT_HIP", "right_hip"),
        ("lknee", "rknee"),
        ("leftWrist", "rightWrist"),
    ],
)
def test_partners_are_told_from_names(left, right):
    assert mirror_partners(["tail", right, "neck", left]) == (0, 3, 2, 1)
    assert left_first(left, right)
    assert not left_first(right, left)


@pytest.mark.parametrize(
    "names",
    [
        ["wrist", "thumb1", "ring_finger", "little_finger"],
        ["left_eye", "right_eye", "left_ear"],
        ["lknee", "rknee", "lwrist"],
        ["left_eye", "right_eye", "left eye"],
        ["L_eye", "R_eye", "Lelbow", "Rellbow"],
        ["left_ear", "right_ear", "flpaw", "frpaw"],
        ["L_R_paw", "R_R_paw", "L_L_paw", "R_L_paw"],
    ],
)
def test_unclear_names_are_never_guessed(names):
    with pytest.raises(UnclearSides):
        mirror_partners(names)


def test_among_classes_only_whole_words_are_sides():
    names = ["lock", "rock", "tower", "towel", "upright piano", "leftovers", "door", "door"]
    assert mirror_partners(names, loose=False) == tuple(range(8))
    assert mirror_partners(["Tür", "Öl", "Tu\u0308ren", "左手"], loose=False) == (0, 1, 2, 3)
    names = ["Left-arm", "hat", "Right-arm", "leftshoe", "rightshoe", "l_eye", "r_eye"]
    assert mirror_partners(names, loose=False) == (2, 1, 0, 4, 3, 6, 5)
    with pytest.raises(UnclearSides, match="only letters"):
        mirror_partners("KLMNOPQR", loose=False)
    with pytest.raises(UnclearSides, match="turn left"):
        mirror_partners(["stop", "turn left"], loose=False)
