"""The guard's files of prompts."""

import pytest

from whycert import InputError
from whycert.cli.prompt_files import Prompt, read_prompts


@pytest.mark.parametrize(
    ("name", "text", "cases"),
    [
        ("p.txt", "\ufeffone, two\r\n\r\na\u2028b\n", [Prompt("one, two"), Prompt("a\u2028b")]),
        (
            "p.jsonl",
            '"a"\n{"prompt": "b", "expected": "block"}',
            [Prompt("a"), Prompt("b", "block")],
        ),
        ("p.json", '["a"]', [Prompt("a")]),
        ("p.CSV", 'prompt,expected\n"a,\nb",allow\nc,\n', [Prompt("a,\nb", "allow"), Prompt("c")]),
        ("p.csv", "Title\nExpected;Prompt\nBlock ;a, b\n", [Prompt("a, b", "block")]),
        (
            "p.csv",
            "prompt\na; b; c\nd; e; f\ng; h; i\n",
            [Prompt(f"{x}; {y}; {z}") for x, y, z in ("abc", "def", "ghi")],
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_prompt_files(tmp_path, name, text, cases, encoding):
    (tmp_path / name).write_bytes(
        (text if encoding == "utf-8" else text.lstrip("\ufeff")).encode(encoding)
    )
    assert read_prompts(tmp_path / name) == cases


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("p.txt", b"\n", "no list"),
        ("p.txt", b"\x81\0\0", "not a text file"),
        ("p.jsonl", b"{", "Cannot read"),
        ("p.jsonl", b'{"prompt": "a", "expected": false}', "'allow' or 'block'"),
        ("p.csv", b"text\na\n", "named 'prompt'"),
        ("p.csv", b"prompt\na, then a kiwi\n", "quote any cell"),
    ],
)
def test_bad_prompt_files(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / name)
