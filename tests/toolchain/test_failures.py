from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.toolchain.failures import build_failure, first_error


def test_warnings_commands_and_later_errors_are_passed_over():
    output = """\
[1/9] Building CXX object error.cpp.o
a.cpp:1:1: warning: unused: error: no
[2/9] Building CXX object b.cpp.o
FAILED: [code=1] b.cpp.o
c++ -Werror=return-type -c b.cpp
b.cpp:3:1: warning: format
    3 |   log("x: error: y");
b.cpp:7:2: error: 'x' was not declared
    7 |   x("failed to load model");
[3/9] Building CXX object c.cpp.o
FAILED: c.cpp.o
c++ -c c.cpp
c.cpp:1:1: error: later
"""
    assert first_error(output)[0] == "b.cpp:7:2: error: 'x' was not declared"
    failure = build_failure("Compiling", output, Path("the.log"))
    assert failure.cause.startswith("Compiling failed.\n")
    assert "later" not in failure.cause
    assert "the.log" in failure.fix


def test_a_wrapped_cmake_error_is_diagnosed():
    output = "-- ok\nCMake Error at x:1 (message):\n  Auto-detech ascend soc\n  type failed\n-- end"
    assert "--preset" in build_failure("Configuring", output, Path("log")).fix


def test_a_linker_error_names_the_library():
    output = "FAILED: x\nc++ -o x\n/usr/bin/ld: cannot find -lopapi\ncollect2: error: ld returned 1"
    assert "cannot find -lopapi" in first_error(output)[0]


@given(st.lists(st.sampled_from(["FAILED: x", "[1/2] a", "a: error: b", "", "text", "-- x"])))
def test_something_short_is_always_shown(lines):
    shown = first_error("\n".join(lines))
    assert set(shown) <= set(lines)
    assert bool(shown) == any(lines)
    assert len(shown) <= 12
