"""Tables of images as pandas saves them, where the images have numbers as names."""

import pytest

from precomp.sources.splits.lists import read_lists


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",image\n0,5\n1,3\n2,4", "5 3 4"),
        (",0\n0,5\n1,3\n2,4", "5 3 4"),
        ("0,5\n1,3\n2,4", "5 3 4"),
        ("\timage\n0\t5\n1\t3\n2\t4", "5 3 4"),
        (",Unnamed: 0,id\n0,2,5\n1,0,3\n2,1,4", "5 3 4"),
        ("index,id\n2,5\n0,3\n1,4", "5 3 4"),
        (",file\n0,5.png\n1,3.png\n2,gone.png", "5.png 3.png gone.png"),
        (",id,split\n0,5,val\n1,3,val\n2,4,train", "5 3"),
        (",label\n5,1\n3,1\n4,1", "5 3 4"),
        ("0,cat\n1,dog\n2,cat", "0 1 2"),
    ],
)
def test_the_row_index_names_images_only_if_no_column_does(tmp_path, text, names):
    (tmp_path / "val.csv").write_text(text)
    found = read_lists(tmp_path / "val.csv")[0]
    assert found.names(lambda name: name.removesuffix(".png").isdigit()) == names.split()
