import resource
import signal
import sys

from omni_ascend.simulator.api.server import HttpServer
from omni_ascend.simulator.control import journal
from omni_ascend.simulator.control.knobs import InjectedFault, Knobs
from omni_ascend.simulator.process import log, placement
from omni_ascend.simulator.process.command_line import FlagError, parse_command_line
from omni_ascend.simulator.process.engine import SimulatedEngine


def main(arguments: list[str]) -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        options = parse_command_line(arguments)
        knobs = Knobs()
    except FlagError as error:
        print(error, file=sys.stderr)
        return 1
    if options.query == "--version":
        print("version: 0 (simulated)\nbuilt with Python for omni-ascend", file=sys.stderr)
        return 0
    if options.query == "--list-devices":
        print("Available devices:", *placement.device_list(knobs), sep="\n")
        return 0
    if options.query:
        print("A simulated llama-omni-server. It takes the engine's flags and loads no model.")
        return 0

    journal.record_start(knobs.journal, arguments)
    log.info("Omni HTTP server starting...")
    if InjectedFault.EXIT_AT_START in knobs.faults:
        log.plain(knobs.log_line or "the simulator was told to exit at start")
        return 1
    address = f"{options.host}:{options.port}"
    log.info(f"Omni HTTP server listening on {address}")
    try:
        server = HttpServer(SimulatedEngine(options, knobs))
    except (OSError, OverflowError):
        log.error(f"Omni HTTP server failed to bind or listen on {address}")
        return 1
    server.serve_forever()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
