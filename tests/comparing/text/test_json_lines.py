import tracemalloc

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
    found = json_lines(text)
    assert ({path: found.line(path) for path in expected}, found.repeated) == (expected, [])


def test_depth_costs_no_memory_for_each_value():
    def peak(depth):
        text = "[" * depth + "0," * 5000 + "0" + "]" * depth
        tracemalloc.start()
        json_lines(text)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(60) < 1.5 * peak(1)
