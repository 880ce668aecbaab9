"""`can decode` against cantools and python-can."""

import csv
import io
import math
import random
from pathlib import Path

import can
import cantools
import pytest
from cantools.database.can import Database, Message
from support.program import Program

FRAMES_PER_MESSAGE = 60


def load(path: Path) -> Database:
    database = cantools.database.load_file(path, strict=False)
    assert isinstance(database, Database)
    return database


def random_payload(rng: random.Random, message: Message) -> bytes:
    """Random bytes. A multiplexer mostly gets a value that selects something, as random ones seldom do."""
    payload = bytearray(rng.randbytes(message.length))
    for switch in (signal for signal in message.signals if signal.is_multiplexer):
        pages = [
            page for it in message.signals if it.multiplexer_signal == switch.name for page in it.multiplexer_ids or []
        ]
        if not pages or rng.random() < 0.1:
            continue
        page, bit, little = rng.choice(pages), switch.start, switch.byte_order == "little_endian"
        for place in range(switch.length) if little else reversed(range(switch.length)):
            payload[bit // 8] = payload[bit // 8] & ~(1 << bit % 8) | (page >> place & 1) << bit % 8
            bit += 1 if little else 15 if bit % 8 == 0 else -1
    return bytes(payload)


def compare_with_cantools(vocfleet: Program, dbc: Path, work: Path) -> int:
    """The number of values compared."""
    database, rng, lines, expected = load(dbc), random.Random(dbc.name), ["(0.000000) can0 000#R\n"], {}
    for message in (message for message in database.messages if message.length <= 64):
        identifier = f"{message.frame_id:08X}" if message.is_extended_frame else f"{message.frame_id:03X}"
        for _ in range(FRAMES_PER_MESSAGE):
            payload, second = random_payload(rng, message), len(lines)
            lines.append(f"({second}.000000) can0 {identifier}{'##0' if len(payload) > 8 else '#'}{payload.hex()}\n")
            try:
                values = message.decode_simple(payload, decode_choices=False)
            except cantools.database.DecodeError:
                continue
            expected |= {(second, message.name, name): value for name, value in values.items()}
    (work / "random.log").write_text("".join(lines))
    rows = csv.DictReader(io.StringIO(vocfleet.run("can", "decode", work / "random.log", "--dbc", dbc)))
    decoded = {(int(float(row["time"])), row["message"], row["signal"]): row["value"] for row in rows}
    assert decoded.keys() == expected.keys(), dbc.name
    for key, value in expected.items():
        if isinstance(value, float):
            assert float(decoded[key]) == value or math.isnan(value) and decoded[key] == "NaN", (dbc.name, key)
        else:
            assert int(decoded[key]) == value, (dbc.name, key)
    return len(expected)


def test_every_dbc_decodes_exactly_as_cantools_does(vocfleet: Program, data: Path, tmp_path: Path) -> None:
    (tmp_path / "reference.dbc").write_text(vocfleet.run("can", "dbc"))
    files = [*sorted((data / "can/cantools").glob("*.dbc")), tmp_path / "reference.dbc"]
    assert len(files) > 20
    assert sum(compare_with_cantools(vocfleet, dbc, tmp_path) for dbc in files) > 30_000


@pytest.mark.parametrize("seed", range(3))
def test_random_layouts_decode_exactly_as_cantools_does(vocfleet: Program, tmp_path: Path, seed: int) -> None:
    rng, text, floats = random.Random(seed), 'VERSION ""\n', ""
    for number in range(150):
        length, size, big = rng.choice([8, 8, 12, 64]), rng.choice([32, 64, *range(1, 65, 3)]), rng.random() < 0.5
        first = rng.randint(0, 8 * length - size)
        identifier = number | rng.choice([0, 1 << 31])
        scale = rng.choice(["1,0", "-3,7", "0.1,-40", "1e-3,2.5E+2"])
        layout = f"{first ^ 7 if big else first}|{size}@{int(not big)}{rng.choice('+-')}"
        text += f'BO_ {identifier} M{number}: {length} N\n SG_ s : {layout} ({scale}) [0|0] "" N\n'
        if size in (32, 64) and rng.random() < 0.5:
            floats += f"SIG_VALTYPE_ {identifier} s : {size // 32};\n"
    (tmp_path / f"{seed}.dbc").write_text(text + floats)
    assert compare_with_cantools(vocfleet, tmp_path / f"{seed}.dbc", tmp_path) == 150 * FRAMES_PER_MESSAGE


def frames_of(log: Path) -> list[tuple[str, int, int]]:
    """The time, identifier and first byte of each frame: by python-can, which lacks only the screen form."""
    lines = [line for line in log.read_text().splitlines() if line.strip() and not line.startswith("#")]
    if "[" in lines[0]:
        return [("", int(line.split()[1], 16), int(line.split()[3], 16)) for line in lines]
    frames = can.CanutilsLogReader(io.StringIO("\n".join(lines)))
    return [(f"{frame.timestamp:.6f}", frame.arbitration_id, frame.data[0]) for frame in frames]


def test_every_frame_of_the_real_captures_is_read(vocfleet: Program, data: Path, tmp_path: Path) -> None:
    logs = [path for path in (data / "can/canboat").iterdir() if path.name != "LICENSE"]
    assert len(logs) >= 5
    for log in logs:
        frames = frames_of(log)
        message = 'BO_ {} M{}: 1 N\n SG_ first : 0|8@1+ (1,0) [0|0] "" N\n'
        (tmp_path / "all.dbc").write_text("".join(message.format(it | 1 << 31, it) for it in {f[1] for f in frames}))
        result = vocfleet.attempt("can", "decode", log, "--dbc", tmp_path / "all.dbc")
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout.splitlines()[1:] == [f"{time},M{number},first,{byte}" for time, number, byte in frames]
        assert len(vocfleet.run("can", "decode", log, "--dbc", tmp_path / "all.dbc", "--wide").splitlines()) > 1
