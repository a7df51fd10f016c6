from substrate_pipeline.comparing.text.json_lines import json_lines


def test_each_key_and_each_item_has_its_line():
    text = """{"note": "a \\" { [ , b",
     "list": [1, "x",
       {"id":
          "a", "deep": {"id": 1}},
       {}],
     "caf\\u00e9": null}"""
    expected = {
        ("note",): 1,
        ("list",): 2,
        ("list", 0): 2,
        ("list", 1): 2,
        ("list", 2): 3,
        ("list", 2, "id"): 3,
        ("list", 2, "deep"): 4,
        ("list", 2, "deep", "id"): 4,
        ("list", 3): 5,
        ("café",): 6,
    }
    assert json_lines(text) == (expected, [])
