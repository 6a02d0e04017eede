from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.host.npu.smi_tables import LayoutError, parse_info, parse_mapping
from tests.support.fake_host import dies, draw, info_rows, info_table, mapping_table, process_rows

NOISE = [
    "",
    "Welcome to node 7",
    "DrvMngGetConsoleLogLevel failed. (g_conLogLevel=3)",
    "[WARNING] 2026-01-01 Health of the NPU is sampled every 5 s",
]
PROCESS = st.tuples(
    st.integers(1, 4_000_000), st.sampled_from(["", "python", "my engine"]), st.integers(0, 65536)
)


@st.composite
def machines(draw_value):
    name = draw_value(st.sampled_from(["910B1", "910B4-1", "Ascend910", "310P3", "910B", "310B4"]))
    listed = dies(name, draw_value(st.integers(1, 5)), draw_value(st.integers(0, 12)))
    for die in listed:
        die.health = draw_value(st.sampled_from(["OK", "Warning", "Alarm", "Critical", "UNKNOWN"]))
        die.total_mb = draw_value(st.sampled_from([21527, 32768, 131072]))
        die.used_mb = draw_value(st.integers(0, die.total_mb))
        die.processes = tuple(draw_value(st.lists(PROCESS, max_size=2)))
    return listed


def add_column(header, rows, line, cell, at, label, value):
    header[line][cell].insert(at, label)
    for row in rows[line :: len(header)]:
        row[cell].insert(at, value)


@st.composite
def layouts(draw_value, listed):
    header, rows = info_rows(listed)
    processes = process_rows(listed)
    if draw_value(st.booleans()):
        label = draw_value(st.sampled_from(["Volt(V)", "Fan Speed(%)", "L2-Usage(KB)"]))
        value = draw_value(st.sampled_from(["7", "-", "NA", "1 / 2", ""]))
        where = draw_value(st.tuples(st.integers(0, 1), st.integers(0, 2), st.integers(0, 3)))
        add_column(header, rows, *where, label, value)
    if draw_value(st.booleans()):
        add_column(*processes, 0, 3, 1, "Process id in container", "41")
    if draw_value(st.booleans()):
        order = draw_value(st.permutations(range(3)))
        header, rows = ([[line[at] for at in order] for line in part] for part in (header, rows))
    if draw_value(st.booleans()):
        header = [header[0] + header[1]]
        rows = [first + second for first, second in zip(rows[::2], rows[1::2], strict=True)]
    style = {
        "gap": draw_value(st.integers(2, 14)),
        "bar": draw_value(st.sampled_from(["|", "│", " "])),
        "borders": draw_value(st.booleans()),
    }
    lines = draw(header, rows, **style) + draw(*processes, **style)
    for noise in draw_value(st.lists(st.sampled_from(NOISE), max_size=3)):
        lines.insert(draw_value(st.integers(0, len(lines))), noise)
    indent = draw_value(st.sampled_from(["", "  ", "\t", "\x1b[32m"]))
    end = draw_value(st.sampled_from(["\n", "\r\n", " \n"]))
    return "".join(indent + line + end for line in lines)


@given(st.data())
def test_any_layout_gives_back_the_chips_it_was_drawn_from(data):
    listed = data.draw(machines())
    chips = parse_info(data.draw(layouts(listed)))
    assert len(chips) == len(listed)
    for chip, die in zip(chips, listed, strict=True):
        assert (chip.card_id, chip.chip_id, chip.bus_id) == (die.card, die.chip, die.bus_id)
        assert (chip.name, chip.health) == (die.name, die.health)
        assert (chip.memory_used_mb, chip.memory_total_mb) == (die.used_mb, die.total_mb)
        assert chip.physical_id == (None if die.name.startswith("910B") else die.physical)
        assert tuple((p.pid, p.name, p.memory_mb) for p in chip.processes) == die.processes


def test_processes_whose_header_is_lost_are_not_read_as_a_chip():
    listed = dies("Ascend910", 3, 1)
    listed[1].processes, listed[2].processes = ((1, "python", 0),), ((1, "", 0),)
    lines = [line for line in info_table(listed).splitlines() if "Process id" not in line]
    with pytest.raises(LayoutError, match="more columns"):
        parse_info("\n".join(lines))


@given(machines(), st.data())
def test_a_lost_line_never_mixes_up_two_chips(listed, data):
    lines = info_table(listed).splitlines()
    del lines[data.draw(st.integers(0, len(lines) - 1))]
    with suppress(LayoutError):
        read = [(chip.card_id, chip.memory_used_mb) for chip in parse_info("\n".join(lines))]
        assert read == [(die.card, die.used_mb) for die in listed]


@given(machines(), st.integers(0, 1500), st.integers(0, 200), st.text(max_size=20))
def test_damage_gives_chips_or_a_layout_error(listed, start, length, filler):
    table = info_table(listed)
    damaged = table[:start] + filler + table[start + length :]
    assert parse_mapping(damaged) == {}
    with suppress(LayoutError):
        assert len(parse_info(damaged)) <= len(listed)


@given(machines())
def test_the_mapping_lists_every_chip_but_no_controller(listed):
    mapping = parse_mapping(mapping_table(listed))
    assert {place: ids.logical_id for place, ids in mapping.items()} == {
        (die.card, die.chip): die.logical for die in listed
    }


def test_a_table_with_no_chip_column():
    (chip,) = parse_info(
        "| NPU ID | Name | Health | Power(W) |\n"
        "| | | Bus-Id | NPU Util(%) HBM-Usage(MB) |\n"
        "| 3 | Ascend950DT | OK | 100.0 |\n"
        "| | | 0000:31:00.0 | 5 4000/ 98304 |\n"
        "| NPU ID | Process id | Process name | Process memory(MB) |\n"
        "| 3 | 77 | python | 900 |\n"
    )
    assert (chip.card_id, chip.chip_id, chip.memory_total_mb) == (3, 0, 98304)
    assert [process.pid for process in chip.processes] == [77]


@pytest.mark.parametrize("unknown", ["NA", "-", "NA / NA", "0 / 0"])
def test_a_chip_that_does_not_tell_its_memory_keeps_its_place(unknown):
    header, rows = info_rows(dies(count=2))
    rows[1][2][-1] = unknown
    chips = parse_info("\n".join(draw(header, rows)))
    assert [chip.memory_total_mb for chip in chips] == [0, 65536]


@pytest.mark.parametrize("label", ["HBM-Usage(%)", "HBM-Usage(GB)", "Room"])
def test_memory_in_an_unknown_form_is_not_guessed(label):
    with pytest.raises(LayoutError):
        parse_info(info_table(dies()).replace("HBM-Usage(MB)", label))
