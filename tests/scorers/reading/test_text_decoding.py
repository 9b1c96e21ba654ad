import json
import random

import pytest

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import decode_text
from tracegrade_scorers.reading.files.read import read_traces

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
WESTERN = ["é.", "€", "año ", "“x”", "ÁÉ ", "%$#@", "aB3xZ9qL", "the order ", "-----"]
OTHERS = ["😀", "→", "日本", "Привет", "\u200b"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_short_texts_with_few_accents_or_many_symbols(encoding):
    rng = random.Random(1)
    pieces = WESTERN + ([] if encoding == "cp1252" else OTHERS)
    for _ in range(200):
        text = 'x = "' + "".join(rng.choices(pieces, k=rng.choice([1, 2, 3, 10, 40]))) + '"\n'
        assert decode_text(text.encode(encoding), "file") == text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_only_accent_may_come_late(encoding):
    text = "a = 1\n" * 50_000 + "# é\n"
    assert decode_text(text.encode(encoding), "file") == text


@pytest.mark.parametrize(
    "data", ["año\n".encode() + "año".encode("cp1252"), b"a = 1\nb = \x81", "a\nbc".encode("utf-16")[:-1]]
)
def test_damage_is_reported_and_not_garbled(data):
    with pytest.raises(TracegradeError, match=r"file, line 2: not valid .* Save it as UTF-8"):
        decode_text(data, "file")


@pytest.mark.parametrize("encoding", ENCODINGS[:-1])
@pytest.mark.parametrize("shift", range(4))
def test_a_streamed_file_whose_first_block_ends_inside_a_character(tmp_path, encoding, shift):
    opening = '{"messages": [{"role": "user", "content": "'
    said = "a" * (2**16 // len("aa".encode(encoding)[len("a".encode(encoding)) :]) - len(opening) - shift) + "😀" * 9
    path = tmp_path / "trace.json"
    path.write_bytes(
        (opening + said + '"}, ' + json.dumps({"role": "assistant", "content": "ok"}) + "]}").encode(encoding)
    )
    (trace,) = read_traces([path])
    assert trace.spans[0].attributes["tracegrade.input"] == said
