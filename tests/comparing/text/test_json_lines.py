from substrate_pipeline.comparing.text.json_lines import json_lines


def test_each_key_and_each_object_in_a_list_has_its_line():
    text = """{"note": "a \\" { [ , b",
     "list": [1, "x",
       {"id":
          "a", "deep": {"id": 1}},
       {}],
     "caf\\u00e9": null}"""
    assert json_lines(text, depth=3) == {
        ("note",): 1,
        ("list",): 2,
        ("list", 2): 3,
        ("list", 2, "id"): 3,
        ("list", 2, "deep"): 4,
        ("list", 3): 5,
        ("café",): 6,
    }
