"""Live text, whatever happens to its deltas."""

from hypothesis import given, settings
from hypothesis import strategies as st

from midturn.server.chat.parts import TextEnd, TextPiece, TextStart
from midturn.server.chat.writing import Writing
from midturn.values.events import Delta


def delta(offset, text):
    return Delta("desk", "turn", "b", offset, text, after=1)


@settings(derandomize=True, max_examples=200)
@given(st.text(min_size=1), st.data())
def test_text_is_exact_when_deltas_are_lost_repeated_or_late(text, data):
    place = st.integers(0, len(text))
    pieces = st.lists(st.builds(lambda a, b: delta(a, text[a:b]), place, place))
    had = text[: data.draw(place)]
    writing = Writing({"b": had})
    parts = [part for piece in data.draw(pieces) for part in writing.delta(piece)]
    parts += writing.said("b", text)
    parts += [part for piece in data.draw(pieces) for part in writing.delta(piece)]
    assert had + "".join(part.text for part in parts[1:-1]) == text
    assert parts[:1] + parts[-1:] == ([] if had == text else [TextStart("b"), TextEnd("b")])


def test_block_that_ends_unlike_it_began_is_shown_whole():
    writing = Writing({})
    assert list(writing.delta(delta(0, "Sell"))) == [TextStart("b"), TextPiece("b", "Sell")]
    assert list(writing.said("b", "Buy")) == [
        TextEnd("b"),
        TextStart("b+"),
        TextPiece("b+", "Buy"),
        TextEnd("b+"),
    ]
