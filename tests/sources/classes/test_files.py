import json

import pytest

from precomp import DataError
from precomp.sources.classes.files import read_class_table, read_names

SKY, ROAD = (70, 130, 180), (128, 64, 128)
XML = '<SLabel Name="sky" fromColour=" 70 130 180" toValue=" 2"/>'
XML += '<SLabel Name="wet road" fromColour="128 64 128" toValue="1"/>'


def read(tmp_path, text, name="classes.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_class_table(tmp_path / name)[0]


@pytest.mark.parametrize(
    "text",
    [
        "name,r,g,b\nsky,70,130,180\nwet road,128,64,128",
        "sky,70,130,180\nwet road,128,64,128\n",
        'Name;R;G;B;used\r\n"sky"; 70; 130; 180; 1\r\n\r\n"wet road"; 128; 64; 128; 0\r\n'.encode(
            "utf-16"
        ),
        "sep=;\nMy classes;;;\nblue;green;red;class\n180;130;70;sky\n128;64;128;wet road\n;;;",
        "70 130 180\tsky\n128 64 128\twet road",
        "sky 70 130 180\nwet road 128 64 128",
        "1,wet road,128,64,128\n0,sky,70.0,130.0,180.0",
        "id|label|color\n0|sky|#4682b4\n1|wet road|#804080",
        "sky,#4682B4\nwet road,#804080",
        "# label:color_rgb:parts:actions\nsky:70,130,180::\nwet road:128,64,128::",
        json.dumps({"sky": SKY, "wet road": ROAD}),
        json.dumps([{"name": "sky", "color": SKY}, {"name": "wet road", "color": "#804080"}]),
        json.dumps(
            {
                "labels": [
                    {"name": "wet road", "id": 1, "rgb": ROAD},
                    {"name": "sky", "id": 0, "rgb": SKY},
                ]
            }
        ),
        f"<IKALabelDefinition>{XML}</IKALabelDefinition>",
        json.dumps(
            {"label_map": {"0": "sky", "1": "wet road"}, "segmentation_colors": [SKY, ROAD]}
        ),
        f"The classes:\n\n```json\n{json.dumps({'sky': SKY, 'wet road': ROAD}, indent=1)}\n```\n",
        "| name | color |\n|---|---|\n| sky | #4682b4 |\n| wet road | #804080 |",
        "#name,r,g,b\n# the weather\nsky,70,130,180\nwet road,128,64,128",
        "#4682b4 sky\n#804080 wet road",
        ",name,r,g,b\n5,sky,70,130,180\n2,wet road,128,64,128",
        "\tname\tr\tg\tb\n0\tsky\t70\t130\t180\n1\twet road\t128\t64\t128",
        ",r,g,b\nsky,70,130,180\nwet road,128,64,128",
        ",0,1,2,3\n0,sky,70,130,180\n1,wet road,128,64,128",
        "0,1,2,3\nsky,70,130,180\nwet road,128,64,128",
        ",kind,color\n0,sky,#4682b4\n1,wet road,#804080",
    ],
    ids=range(25),
)
def test_every_form_gives_the_same_classes_and_colours(tmp_path, text):
    table = read(tmp_path, text)
    assert [(c.name, c.source_id) for c in table.classes] == [("sky", 0), ("wet road", 1)]
    assert dict(table.colours) == {SKY: 0, ROAD: 1}


@pytest.mark.parametrize(
    ("text", "names", "ids"),
    [
        ("sky\nroad", ["sky", "road"], {0: 0, 1: 1}),
        ("name\nsky\nroad", ["sky", "road"], {0: 0, 1: 1}),
        ("__ignore__\n_background_\nroad", ["_background_", "road"], {0: 0, 1: 1}),
        ("stop\nlimit 30\nlimit 50", ["stop", "limit 30", "limit 50"], {0: 0, 1: 1, 2: 2}),
        ("7 road\n3 sky\n255 void", ["sky", "road"], {3: 0, 7: 1, 255: None}),
        ("Pixel Value, Class\n0, background\n1, road", ["background", "road"], {0: 0, 1: 1}),
        ("Tu\u0308r\nwet\u00a0road", ["Tür", "wet road"], {0: 0, 1: 1}),
        ("grade 1\ngrade 2", ["grade 1", "grade 2"], {0: 0, 1: 1}),
        ("id,name\n0,background\n255,polyp", ["background", "polyp"], {0: 0, 255: 1}),
        ("id\n3\n7", ["class_3", "class_7"], {3: 0, 7: 1}),
        ("Id,Class\n0,0\n1,1", ["0", "1"], {0: 0, 1: 1}),
        ('{"id2label": {"0": "sky", "1": "road"}}', ["sky", "road"], {0: 0, 1: 1}),
        ('```json\n["sky", "road"]\n```', ["sky", "road"], {0: 0, 1: 1}),
        ('{"labels": ["sky", "road"]}', ["sky", "road"], {0: 0, 1: 1}),
        ("1 light (red)\n2 tv: old", ["light (red)", "tv: old"], {1: 0, 2: 1}),
        ("id,name\n0,#\n1,A\n2,a", ["#", "A", "a"], {0: 0, 1: 1, 2: 2}),
        ("#,4\n$,7", ["#", "$"], {4: 0, 7: 1}),
        ('["sky", "road"]', ["sky", "road"], {0: 0, 1: 1}),
        ('{"7": "road", "3": "sky"}', ["sky", "road"], {3: 0, 7: 1}),
        ('{"road": 7, "sky": 3}', ["sky", "road"], {3: 0, 7: 1}),
        *(
            (saved_by_pandas, ["sky", "road"], {0: 0, 1: 1})
            for saved_by_pandas in (
                ",name\n0,sky\n1,road",
                ",0\n0,sky\n1,road",
                ",surface\n0,sky\n1,road",
                "\tname\n0\tsky\n1\troad",
                ",Unnamed: 0,class\n0,0,sky\n1,1,road",
                "|    | name |\n|---:|:-----|\n|  0 | sky |\n|  1 | road |",
                '{"name": {"0": "sky", "1": "road"}}',
                '{"columns": ["name"], "index": [0, 1], "data": [["sky"], ["road"]]}',
            )
        ),
        *(
            (saved_by_pandas, ["sky", "road"], {3: 0, 7: 1})
            for saved_by_pandas in (
                ",id,name\n0,3,sky\n1,7,road",
                "\tid\tname\n0\t3\tsky\n1\t7\troad",
                "\tname\tid\n0\tsky\t3\n1\troad\t7",
                "index,name,value\n0,sky,3\n1,road,7",
                ",0,1\n0,3,sky\n1,7,road",
                ",0\nsky,3\nroad,7",
                ",id\nsky,3\nroad,7",
                '{"name": {"0": "sky", "1": "road"}, "id": {"0": 3, "1": 7}}',
            )
        ),
    ],
)
def test_tables_without_colours_give_ids(tmp_path, text, names, ids):
    table = read(tmp_path, text)
    assert ([c.name for c in table.classes], dict(table.ids), table.colours) == (names, ids, ())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no class"),
        ("sky,70,130,300", "line 1 has a colour"),
        ("sky,70,130,180\nroad", "line 2"),
        ("name,r,g,b\nsky,70,130", "line 2 has too few"),
        ("sky,1,70,130,180", "add a line of headings"),
        ("id,name\n1,sky\n1,road", "same id"),
        ('["sky", null', "not valid JSON"),
        ('"sky:70","130","180::"', "CVAT"),
        ("['sky', 'road']", "not valid JSON"),
        (",name\n1,road\n0,sky", "row index.*index=False"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, cause):
    with pytest.raises(DataError, match=rf"classes\.csv.*{cause}"):
        read(tmp_path, text)


@pytest.mark.parametrize("first", ["#", "[", "{", "<", "<unk>", ",", '"', "#1"])
def test_punctuation_is_a_class_and_shifts_no_other(tmp_path, first):
    names = [first, '"', "|", ";", "A", "a", "7"]
    table = read(tmp_path, "\n".join([*names, "# the end", "#####"]), "classes.txt")
    assert [c.name for c in table.classes] == names
    assert read_names(tmp_path / "classes.txt") == (dict(enumerate(names)), [])


def test_a_name_that_may_be_a_comment_is_a_class_with_a_warning(tmp_path):
    (tmp_path / "obj.names").write_text("#tag\ngrade 1\n")
    names, (warning,) = read_names(tmp_path / "obj.names")
    assert names == {0: "#tag", 1: "grade 1"}
    assert "'#tag' on line 1" in warning


def test_a_yaml_config_gives_its_names(tmp_path):
    table = read(tmp_path, "path: .\nnames:\n  0: sky\n  2: road\n", "data.yaml")
    assert [(c.name, c.source_id) for c in table.classes] == [("sky", 0), ("road", 2)]


def test_cam2bevs_palettes_give_its_classes(real):
    folder = real / "data" / "cam2bev"
    answers = json.loads((folder / "classes.json").read_text())
    assert len(answers) == 6
    for name, classes in answers.items():
        table, warnings = read_class_table(folder / "model" / "one_hot_conversion" / name)
        first = {tuple(c): n for n, colours in reversed(list(enumerate(classes))) for c in colours}
        assert (len(table.classes), dict(table.colours)) == (len(classes), first)
        assert len(warnings) == (name == "convert_30.xml")
