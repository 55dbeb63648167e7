"""The guard's files of prompts."""

import pytest

from whycert import InputError
from whycert.cli.options import TableOptions
from whycert.cli.prompt_files import Prompt, read_prompts
from whycert.cli.text_inputs import texts_of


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


@pytest.mark.parametrize("name", ["p.txt", "p.csv"])
@pytest.mark.parametrize(
    ("text", "page"),
    [("Привет", "cp1251"), ("Świetny film gorąco polecam", "cp1250"), ("Καλό", "cp1253")],
)
@pytest.mark.parametrize("english", ["", "This is one of the best films of the year\n" * 50])
def test_another_code_page_is_never_guessed(tmp_path, name, text, page, english):
    (path := tmp_path / name).write_bytes(f"prompt\n{english}{text}\n".encode(page))
    with pytest.raises(InputError, match="pass --encoding"):
        read_prompts(path)
    with pytest.raises(InputError, match="pass --encoding"):
        texts_of(path, "prompt", TableOptions())
    assert read_prompts(path, page)[-1] == Prompt(text)
    (part,) = texts_of(path, "prompt", TableOptions(encoding=page))(99)
    assert part.items[-1] == text


@pytest.mark.parametrize("name", ["p.txt", "p.csv"])
@pytest.mark.parametrize(
    "text",
    [
        "it\u2019s \u201cgood\u201d \u2013 really\u2026",
        "Un film très émouvant à voir absolument",
        "Der Film war großartig und überraschend schön",
    ],
)
def test_western_text_from_windows_is_read(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(f"prompt\n{text}\n".encode("cp1252"))
    assert read_prompts(path)[-1] == Prompt(text)
