"""The one table of error strings, for `build`, `serve` and `status`.

A diagnosis is fixed text. It never repeats the log, which can hold a user's words.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Diagnosis:
    pattern: str  # a regular expression
    cause: str
    fix: str
    # What the fault costs an engine that lives on, if that is its NPU or its speech.
    costs: Literal["device", "speech"] | None = None

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


_PINNED = "Build the pinned engine with `omni-ascend build`, without --ref or --source."
_CANNOT_LOAD = r"\S*: cannot open shared object file"
# CANN's codes are also ids of tokens, which the engine logs while it speaks. So a code counts only
# in CANN's own message, which ends at the engine's line "current device: ...".
_IN_CANN_MESSAGE = r"(?s:(?:CANN error|initialize CANN):(?:(?!current device:).){0,2000}?)(?<!\d)"

# One fault sets off others, so root causes stand before their symptoms.
RULES: tuple[Diagnosis, ...] = (
    Diagnosis(
        r"No space left on device|Disk quota exceeded",
        "The disk is full.",
        "Free some space, or point OMNI_ASCEND_HOME at a larger disk.",
    ),
    Diagnosis(
        r"ret is -80(20|05)\b|because the device is used",
        "Another container holds the NPU.",
        "Stop that container or take another device; check this container's privileges too.",
        costs="device",
    ),
    Diagnosis(
        rf"Set visible device failed|{_IN_CANN_MESSAGE}107001\b",
        "CANN does not know the device number: it wants logical ids, not the host's.",
        "Take a logical id from `omni-ascend doctor` for --devices or ASCEND_RT_VISIBLE_DEVICES.",
        costs="device",
    ),
    Diagnosis(
        r"support for Ascend910 is not implemented",
        "An operator is missing for this chip, which is probably a first-generation 910.",
        "That chip is unsupported: use a 910B1 to 910B4, a 910C or a 310P.",
    ),
    Diagnosis(
        r"aclrtMalloc(Physical)?( failed|\()",
        "The NPU's memory (HBM) is exhausted.",
        "Choose a free die with --devices, or a smaller --context.",
    ),
    Diagnosis(
        r"key must be contiguous",
        "CANN's flash attention refused a prompt, as others have seen with CANN 9.1.0.",
        "Leave out `-fa on`, or delete tuning.json in the home if `tune` turned it on.",
    ),
    Diagnosis(
        r"Can not find kernel",
        "CANN found no kernel for an operator, as happens when work reaches a second die.",
        "Give each engine one die (no --split-mode), and check the chip's operator package.",
    ),
    Diagnosis(
        r"GGML_ASSERT\(dst->src\[1\] == nullptr\)",
        "This engine revision crashes on speech: its SQR operator cannot run twice.",
        _PINNED,
    ),
    Diagnosis(
        r"rtMemGetInfoEx execute failed|context pointer null",
        "The engine got no CANN context when it probed the devices: a driver or toolkit fault.",
        "Check with `omni-ascend doctor` that the driver and toolkit versions belong together.",
    ),
    Diagnosis(
        r"ctx is NULL|context is a null pointer|current device: -1\b",
        "An engine thread used CANN without a device, during speech or while freeing the models.",
        f"{_PINNED} Restart the engine instead of initialising it again.",
    ),
    Diagnosis(
        r"failed to initialize CANN:",
        "CANN found no device, so the engine falls back to the CPU.",
        "Check the driver, /dev/davinci* and the device ids with `omni-ascend doctor`.",
        costs="device",
    ),
    Diagnosis(
        rf"\bEE1001\b|{_IN_CANN_MESSAGE}107002\b",
        "The CANN runtime refused a call, usually for want of a device context.",
        "Check with `omni-ascend doctor` that the driver and toolkit versions belong together.",
    ),
    Diagnosis(
        r"\bEZ9903\b",
        "A CANN operator failed to start: the chip is unsupported or its operators are missing.",
        "Check the chip and the Ascend-cann-<chip>-ops package with `omni-ascend doctor`.",
    ),
    Diagnosis(
        r"\bCANN error\b",
        "A call to CANN failed.",
        "`omni-ascend logs` has CANN's message after 'CANN error'. Check the die's health and the "
        "driver and toolkit versions with `omni-ascend doctor`.",
    ),
    Diagnosis(
        r"Position encoding buffer overflow",
        "More than 30 seconds of audio reached the engine in one piece.",
        "Split the audio; `omni-ascend chat` and the gateway do that themselves.",
    ),
    Diagnosis(
        r"Token2Wav: initialization failed",
        "The speech models did not load, so the engine cannot speak.",
        "Check the five token2wav-gguf files with `omni-ascend download --verify`.",
        costs="speech",
    ),
    Diagnosis(
        r"Token2Wav: model files not found",
        "The engine did not find the speech models, so it cannot speak.",
        "Run `omni-ascend download` on the server, then restart it.",
        costs="speech",
    ),
    Diagnosis(
        r"Auto-detech ascend soc type failed",
        "CMake could not read the chip's name from npu-smi, and SOC_TYPE was not set.",
        "Name the chip: `omni-ascend build --preset cann-910c`, cann-910b or cann-310p.",
    ),
    Diagnosis(
        r"Can't find CANN_INSTALL_DIR",
        "The build cannot find the CANN toolkit: ASCEND_TOOLKIT_HOME is not set.",
        "Source the toolkit's set_env.sh, or pass its folder as --toolkit.",
    ),
    Diagnosis(
        r"aclnn\w*\.h'?:? (No such file|file not found)",
        "The CANN toolkit lacks an operator header: it is too old, or has no operator package.",
        "Install CANN 8.5 or newer with Ascend-cann-<chip>-ops, and pass it as --toolkit.",
    ),
    Diagnosis(
        r"\bacl\w*\.h'?:? (No such file|file not found)",
        "The compiler cannot find the CANN headers.",
        "Pass a complete CANN toolkit, one that has include/acl/acl.h, as --toolkit.",
    ),
    Diagnosis(
        r"(cannot find|unable to find library) -l(ascendcl|nnopbase|opapi|acl_op_compiler)"
        r"|undefined (reference to [`'‘]|symbol: )acl",
        "The linker cannot find the CANN libraries.",
        "Pass a complete toolkit as --toolkit; from 8.5 on it needs Ascend-cann-<chip>-ops too.",
    ),
    Diagnosis(
        rf"lib(ascend_hal|c_sec|drvdsmi_host)\.so({_CANNOT_LOAD}|, needed by)",
        "The Ascend driver's libraries are missing.",
        "Install the driver, or mount /usr/local/Ascend/driver into the container.",
    ),
    Diagnosis(
        rf"lib(ascendcl|nnopbase|opapi\w*|acl_\w+)\.so{_CANNOT_LOAD}",
        "The CANN toolkit's shared libraries cannot be found.",
        "Source the toolkit's set_env.sh, or pass its folder as --toolkit.",
    ),
    Diagnosis(
        r"error while loading shared libraries|cannot open shared object file",
        "A shared library that the engine needs is missing.",
        "`ldd` on the engine names it. Add its folder to LD_LIBRARY_PATH, or build again.",
    ),
    Diagnosis(
        r"version [`'‘](GLIBC|GLIBCXX|CXXABI)_[\d.]+['’] not found|symbol lookup error"
        r"|Exec format error|Illegal instruction|\bSIGILL\b",
        "The engine was built for another processor or for other system libraries.",
        "Build it on this machine with `omni-ascend build`.",
    ),
    Diagnosis(
        r"Killed signal terminated program|internal compiler error: Killed"
        r"|virtual memory exhausted|cc1\w*: out of memory|ld terminated with signal 9"
        r"|unable to execute command: Killed",
        "The compiler ran out of memory.",
        "Build with fewer --jobs: each needs about 1 GB.",
    ),
    Diagnosis(
        r"pthread_create.{0,40}fail|Thread creation failed|can't start new thread"
        r"|(what\(\)|fork|fork: retry|posix_spawn): +Resource temporarily unavailable",
        "The container's limit on processes and threads is reached.",
        "Lower --threads (for a build, --jobs), or raise the limit (pids.max, ulimit -u).",
    ),
    Diagnosis(
        r"std::bad_alloc|Cannot allocate memory|[Oo]ut of memory|failed to allocate .{0,40}buffer",
        "Memory ran out.",
        "Free some, raise the container's limit, or use a smaller --context or fewer engines.",
    ),
    Diagnosis(
        r"No CMAKE_(C|CXX|ASM)_COMPILER could be found|CMAKE_(C|CXX)_COMPILER not set"
        r"|Could not find (the )?compiler (set|specified) in|is not able to compile a simple test"
        r"|is not a full path and was not found in the PATH",
        "There is no working C and C++ compiler.",
        "Install one (`apt install build-essential` or `dnf install gcc-c++`); check CC and CXX.",
    ),
    Diagnosis(
        r"CUDA Toolkit not found|No CMAKE_CUDA_COMPILER could be found|Failed to find nvcc",
        "The CUDA toolkit is not installed.",
        "Install it and put nvcc on PATH, or choose another --preset.",
    ),
    Diagnosis(
        r"\b(filesystem|optional|string_view|charconv): No such file|requires the language dialect"
        r"|unrecognized command.line option|compiler feature \"cxx_std_17\"",
        "The compiler is too old, or rejects one of its options.",
        "Use gcc 11 or newer, chosen with CC and CXX; check CFLAGS and CXXFLAGS.",
    ),
    Diagnosis(
        r"(unknown value|invalid feature modifier).{0,80}-m(cpu|arch)|target specific option mis"
        r"|selected processor does not support",
        "The compiler does not know this processor's instructions.",
        "Use a newer gcc, chosen with CC and CXX.",
    ),
    Diagnosis(
        r"unknown target 'llama-omni-",
        "The source has no llama-omni-server or llama-omni-cli target.",
        "Give --source a copy of llama.cpp-omni; plain llama.cpp is not enough.",
    ),
    Diagnosis(
        r"unknown target 'llama-server'",
        "The source has no llama-server target.",
        "Build the text engine from a copy of upstream's llama.cpp, not of llama.cpp-omni.",
    ),
    Diagnosis(
        r"undefined reference to|(cannot find|unable to find library) -l\w",
        "The linker misses a library or a symbol.",
        "Install the library that the log names, or undo your changes to the source.",
    ),
    Diagnosis(
        r"fatal error: \S{1,200}(: No such file| file not found)",
        "A header file is missing.",
        "Check that the source is complete, or install the package that has the header.",
    ),
    Diagnosis(
        r"failed to bind or listen|couldn't bind|Address already in use",
        "The port is in use.",
        "Stop the program that listens there, or choose another --port.",
    ),
    Diagnosis(
        r"error: (invalid|unknown) argument|error while handling (argument|environment variable)",
        "The engine rejected one of its flags.",
        "Check the flags after `--` and any LLAMA_ARG_* variables against the engine's --help.",
    ),
    Diagnosis(
        r"failed to open GGUF file",
        "A model file is missing or cannot be read.",
        "Run `omni-ascend download`, or check --model-dir and --variant.",
    ),
    Diagnosis(
        r"invalid magic characters|failed to read magic|not within the file bounds"
        r"|unknown model architecture|error loading model|failed to load model",
        "A model file is damaged, or is not a MiniCPM-o 4.5 GGUF file.",
        "Run `omni-ascend download --verify`, and download what it rejects.",
    ),
    Diagnosis(
        r"integrity check failed|FileIntegrityError|the download may be incomplete",
        "A file arrived empty or damaged, or two programs wrote it at once.",
        "Fetch it with `omni-ascend download`, which locks, resumes and verifies.",
    ),
    Diagnosis(
        r"omni_init failed",
        "The engine could not load its models.",
        "Check --model-dir, and the files with `omni-ascend download --verify`.",
    ),
    Diagnosis(
        r"base64_error|incomplete UTF-8 string",
        "The engine aborted on malformed base64 or on a cut UTF-8 character.",
        "Send requests through `omni-ascend serve`, not straight to the engine's port.",
    ),
    Diagnosis(
        r"Segmentation fault|\bSIGSEGV\b|\bexit (code |status )?139\b",
        "The engine crashed with a segmentation fault.",
        "Give each engine one die, and use the pinned revision.",
    ),
    # The engine survives this, so it must not take the blame for a later crash.
    Diagnosis(
        r"Token2Wav: GPU init failed",
        "Speech fell back to the CPU, which is several times slower than real time.",
        "Check the die's free memory and the engine's revision with `omni-ascend doctor`.",
    ),
)
DEVICE_RULES = tuple(rule for rule in RULES if rule.costs == "device")
SPEECH_RULES = tuple(rule for rule in RULES if rule.costs == "speech")


def diagnose(text: str, rules: Sequence[Diagnosis] = RULES) -> Diagnosis | None:
    """The most telling rule that matches anywhere in `text`, a log or a part of one."""
    return next((rule for rule in rules if re.search(rule.pattern, text)), None)
