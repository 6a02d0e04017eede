import pytest
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.engine.diagnosis import RULES, diagnose

SAMPLES = {
    "ctx is NULL": "without a device",
    "EE1001: the context is a null pointer": "without a device",
    "  current device: -1, in function free": "without a device",
    "GGML_ASSERT(dst->src[1] == nullptr) failed": "SQR",
    "what():  Position encoding buffer overflow - view exceeds bounds": "30 seconds",
    "Can not find kernel\nexit 139": "second die",
    "exit 139": "segmentation",
    "Token2Wav: GPU init failed, trying CPU mode...": "fell back",
    "Token2Wav: GPU init failed\nSegmentation fault": "segmentation",
    "Token2Wav: GPU init failed\nToken2Wav: initialization failed": "did not load",
    "failed to initialize CANN: 507899": "no device",
    "allocating 900 MiB on device 0: aclrtMalloc failed: out of memory": "HBM",
    "CANN error: E39999: Inner Error!\n  error code is 107001": "logical",
    "Set visible device failed, invalid device=0, input visible devices:4": "logical",
    "dcmi model initialized failed, because the device is used. ret is -8020": "container",
    "dcmi module initialize failed. ret is -8005": "container",
    "EZ9903: support for Ascend910 is not implemented": "first-generation",
    "EZ9903: rtKernelLaunch failed": "operator",
    "EE1001": "refused",
    "CANN error: EZ1001: key must be contiguous\n  current device: 0": "flash attention",
    "ninja: error: unknown target 'llama-server', did you mean": "no llama-server",
    "CANN error: call failed, runtime result=107002": "refused",
    "CANN error: E39999: Inner Error!\n  current device: 0, in function f\n107001": "call to CANN",
    "CANN error: EL0004\n  current device: 0\n  aclrtMallocPhysical(&handle, size, 0)": "HBM",
    "CANN error: EL0004\n  current device: 0\n  aclrtMalloc(&ptr, size, FIRST)": "HBM",
    "token ids: 107001 107002\nwhat():  std::bad_alloc": "Memory",
    "Token2Wav: model files not found in /models/token2wav-gguf": "did not find",
    "rtMemGetInfoEx execute failed, reason=[context pointer null]\ncurrent device: -1": "probed",
    "Auto-detech ascend soc type failed, please specify manually": "SOC_TYPE",
    "CANN: Can't find CANN_INSTALL_DIR, did you forget": "ASCEND_TOOLKIT_HOME",
    "fatal error: aclnnop/aclnn_recurrent_gated_delta_rule.h: No such file": "too old",
    "fatal error: acl/acl.h: No such file or directory": "CANN headers",
    "fatal error: zlib.h: No such file or directory": "header file",
    "fatal error: filesystem: No such file or directory": "too old",
    "/usr/bin/ld: cannot find -lopapi": "CANN libraries",
    "libomni.so: undefined reference to `aclrtSetDevice'": "CANN libraries",
    "main.cpp:(.text+0x5): undefined reference to `greeting()'": "symbol",
    "libascend_hal.so: cannot open shared object file": "driver",
    "error while loading shared libraries: libascendcl.so: cannot open shared object file": "CANN",
    "error while loading shared libraries: libomni.so: cannot open shared object file": "shared",
    "libc.so.6: version `GLIBC_2.38' not found": "other system libraries",
    "c++: fatal error: Killed signal terminated program cc1plus": "compiler ran out",
    "libgomp: Thread creation failed: Resource temporarily unavailable": "threads",
    "terminate called after throwing an instance of 'std::bad_alloc'": "Memory",
    "fatal error: error writing to /tmp/cc1.s: No space left on device": "disk",
    "No CMAKE_CXX_COMPILER could be found.": "no working",
    "CUDA Toolkit not found": "CUDA",
    "cc1: error: unknown value 'neoverse-v3' for '-mcpu'": "instructions",
    "ninja: error: unknown target 'llama-omni-server'": "no llama-omni-server",
    "Omni HTTP server failed to bind or listen on 127.0.0.1:28099": "port",
    "error: invalid argument: --fast": "flags",
    "failed to open GGUF file 'a.gguf'\nfailed to load model\nomni_init failed": "missing",
    "invalid magic characters: '<htm', expected 'GGUF'": "damaged",
    "create_session_octx: omni_init failed": "its models",
    "FileIntegrityError: integrity check failed": "arrived",
    "terminate called after throwing an instance of 'base64_error'": "base64",
}


@pytest.mark.parametrize(("text", "words"), SAMPLES.items())
def test_error_strings_get_their_cause(text, words):
    assert words in diagnose(f"0.00.003.508 I starting\n{text}\nmore").cause


def test_every_rule_can_win():
    assert set(map(diagnose, SAMPLES)) == set(RULES)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "flash_attn is not compatible with CANN - forcing off",
        "Omni HTTP server listening on 127.0.0.1:28099",
        "session a107001f activated, n_samples=107002, took 0.107001 s",
        "current device: -10",
        "token ids: 100 107001 107002 5",
    ],
)
def test_ordinary_lines_have_no_diagnosis(line):
    assert diagnose(line) is None


@given(st.text(), st.sampled_from(sorted(SAMPLES)))
def test_the_log_is_never_repeated(words, error):
    assert diagnose(f"{words}\n{error}\n{words}") in RULES
