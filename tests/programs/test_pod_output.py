"""Seeded fuzz tests of how a shared pod cuts, tags and rations its attempts' lines."""

import random

from rlsweep.metrics.lines import lines_of
from rlsweep.runtime.standalone import pod_protocol
from rlsweep.runtime.standalone.pod_output import BURST_BYTES, BYTES_PER_SECOND, Output

TAG = "12.3.a-b"
PIECES = [b"\n", b"\n", b"\r", b" ", b"|", b"7", b"\xff\0", b"1.1.x exit {}", b"4| ", b"start ", b"RLSWEEP"]


def chunks_of(data, rng):
    while data:
        size = rng.choice([1, 7, 4096, 65536, 65536, 65536])
        yield data[:size]
        data = data[size:]


def passed_on(chunks, keep_all):
    """The lines, and the seconds that it took, if each chunk is read as soon as it may be."""
    written, now = [], 0.0
    output = Output(TAG, keep_all, written.append, now)
    for chunk in chunks:
        output.feed(chunk, now)
        now = output.read_at
    output.finish(None)
    lines = [pod_protocol.split_line(line) for line in b"".join(written).split(b"\n")[:-1]]
    assert [line[:2] for line in lines] == [(TAG, number + 1) for number in range(output.lines)]
    return [text for _, _, text in lines], now


def test_lines_are_cut_as_the_operator_cuts_them_and_cannot_pass_for_events():
    for seed in range(150):
        rng = random.Random(seed)
        pieces = [*PIECES, rng.randbytes(rng.choice([10, 65535, 65536, 65537, 200_000])).replace(b"\n", b"n")]
        data = b"".join(rng.choices(pieces, k=rng.randrange(40)))
        assert passed_on(chunks_of(data, rng), keep_all=True)[0] == list(lines_of([data])), seed


def test_over_budget_every_line_is_shown_or_counted_and_every_report_is_shown():
    for seed in range(5):
        rng = random.Random(seed)
        kinds = [b"%d", b"%d " + b"x" * 900, b"%d RLSWEEP {}", b"rlsweep-note %d RLSWEEP {}"]
        weights = [100, rng.choice([0, 100]), rng.choice([0.01, 1, 100]), 0.1]
        given = [kind % number for number, kind in enumerate(rng.choices(kinds, weights, k=25_000))]
        lines, seconds = passed_on(chunks_of(b"\n".join(given), rng), keep_all=False)
        notes = [line for line in lines if b"were left out" in line]
        assert len(lines) - len(notes) + sum(int(note.split()[1]) for note in notes) == len(given)
        assert [line for line in lines if b"RLSWEEP" in line] == [
            line for line in given if b"RLSWEEP" in line
        ]
        assert set(given[-20:]) <= set(lines)
        assert sum(map(len, lines)) < BURST_BYTES + BYTES_PER_SECOND * (seconds + 1)


def test_any_line_either_splits_or_has_no_tag():
    rng = random.Random(0)
    pieces = [*PIECES[2:], b"1.2.", b"1.2.a ", b"exit ", b"9" * 5000, "٣".encode()]
    for _ in range(20_000):
        line = b"".join(rng.choices(pieces, k=rng.randrange(6)))
        if parts := pod_protocol.split_line(line):
            tag, kind, rest = parts
            assert pod_protocol.is_tag(tag) and line.startswith(tag.encode()) and line.endswith(rest)
            assert kind in ("start", "exit") or kind >= 0
