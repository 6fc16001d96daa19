import re

from hypothesis import given
from hypothesis import strategies as st

from in_process import cli
from rlsweep.runtime.standalone.relay import Lines
from sweeps import SCORE, manifest, python

CHUNKS = st.lists(st.lists(st.sampled_from([b"a", b"1", b"\r", b"\n", b"\r\n", b"\xff"])).map(b"".join))


def relayed(chunks):
    lines = Lines()
    return b"".join(map(lines.feed, chunks)) + lines.end()


@given(CHUNKS)
def test_no_text_is_lost_or_joined_however_it_arrives(chunks):
    given, output = b"".join(chunks), relayed(chunks)
    assert re.findall(rb"[^\r\n]+", output) == re.findall(rb"[^\r\n]+", given)
    assert not re.search(rb"[^\n]\r", output)
    if b"\r" not in given:
        assert output.removesuffix(b"\n") == given.removesuffix(b"\n")


def test_a_redraw_is_passed_on_at_a_pause_but_half_a_line_is_not():
    lines = Lines()
    assert lines.feed(b"loss=0.") + lines.pause() + lines.feed(b"31\r\n") == b"loss=0.31\n"
    assert lines.feed(b"\r1/9") + lines.pause() == b"\r1/9\n"
    assert lines.feed(b"\r2/9 loss: ") + lines.pause() + lines.feed(b"1\n") == b"\r2/9 loss: 1\n"


def test_the_two_streams_keep_their_order(laptop):
    code = "for n in range(1, 6): print(f'epoch={n}'); print(f'score={n}', file=sys.stderr)"
    sweep = manifest(trainer=python(code) | {"reports": "KeyValue"}, objective=SCORE, stop={"epoch": 3})
    assert laptop.run(sweep)["status"]["best"]["value"] == 3


def test_a_relayed_program_gets_one_sigterm_and_keeps_its_exit_code(laptop):
    code = """
    import subprocess
    signals = []
    signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    print("score=1")
    while not signals:
        time.sleep(0.05)
    time.sleep(0.5)
    print("signals:", len(signals), end="")
    sys.exit(7)
    """
    laptop.run(manifest(trainer=python(code) | {"reports": "KeyValue"}, objective=SCORE, stop={"step": 1}))
    assert laptop.trials()[0]["status"]["exitCode"] == 7
    assert cli("logs", laptop.runs / "test").stdout.splitlines()[-1].endswith("signals: 1")
