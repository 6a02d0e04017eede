"""A small CMake project with an engine's targets, and git repositories of it."""

import os
import subprocess

_CMAKE = """\
cmake_minimum_required(VERSION 3.14)
# Skips CMake's trial compilations, which would take longer than the build.
set(CMAKE_CXX_COMPILER_FORCED TRUE)
project(small-omni CXX)
add_library(greeting SHARED greeting.cpp)
set_target_properties(greeting PROPERTIES VERSION 1.2 SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY lib)
foreach(target @TARGETS@)
  add_executable(${target} main.cpp)
  target_link_libraries(${target} greeting)
endforeach()
add_custom_target(unwanted ALL COMMAND ${CMAKE_COMMAND} -E false)
"""
_MAIN = """\
#include <stdio.h>
#include <string.h>
static_assert(CPPHTTPLIB_TCP_NODELAY == 1, "the preset's defines must arrive");
const char *greeting();
int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "--version")) {
        fprintf(stderr, "version: %s\\nbuilt for tests\\n", greeting());
        return 0;
    }
    do { puts(greeting()); fflush(stdout); } while (getchar() != EOF);
}
"""
VOICE = "tools/omni/assets/default_ref_audio/default_ref_audio.wav"


def write_project(folder, greeting="hello", targets="llama-omni-server llama-omni-cli"):
    """Its programs print `greeting` at the start and for each byte of input."""
    (folder / VOICE).parent.mkdir(parents=True, exist_ok=True)
    (folder / VOICE).write_bytes(b"RIFF")
    (folder / "CMakeLists.txt").write_text(_CMAKE.replace("@TARGETS@", targets))
    (folder / "main.cpp").write_text(_MAIN)
    set_greeting(folder, greeting)
    return folder


def set_greeting(folder, greeting):
    (folder / "greeting.cpp").write_text(f'const char *greeting() {{ return "{greeting}"; }}\n')


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.run(
        ["git", *identity, "-C", folder, *map(str, arguments)],
        env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull},
        capture_output=True,
        text=True,
        check=True,
    ).stdout.strip()


def commit_project(folder, greeting="hello"):
    """Write the project, commit it on the branch `main`, and return the hash."""
    write_project(folder, greeting)
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", greeting)
    return git(folder, "rev-parse", "HEAD")
