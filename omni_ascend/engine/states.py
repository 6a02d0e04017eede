"""Every state of an engine, and every way from one to another. Only `Engine` takes them."""

from enum import Enum, auto


class State(Enum):
    STARTING = auto()
    IDLE = auto()
    LEASED = auto()
    # Its user has left, and it will be idle as soon as it has wound down.
    RELEASING = auto()
    # Loading anew because we want another profile: freeing the models in place crashes on CANN.
    RELOADING = auto()
    # Loading anew because it crashed, hung, broke or leaked.
    RESTARTING = auto()
    # A spare one that is no longer wanted, until its process has ended.
    STOPPING = auto()
    # A second engine for its die, which runs only when it is wanted.
    SPARE = auto()
    # A spare one that has just failed to start, or found no memory.
    RESTING = auto()
    # Stopped for being idle (--unload-after), until a request wants it.
    ASLEEP = auto()
    WAKING = auto()
    FAILED = auto()
    STOPPED = auto()


class Trigger(Enum):
    LOADED = auto()
    LEASE = auto()
    RELEASE = auto()
    WOUND_DOWN = auto()
    RELOAD = auto()
    FAULT = auto()
    # It works, but has leaked too much.
    RECYCLE = auto()
    # A spare one is no longer wanted.
    DISMISS = auto()
    RETIRE = auto()
    RESTED = auto()
    # It has long been idle, or has failed to wake.
    SLEEP = auto()
    GIVE_UP = auto()
    STOP = auto()


LOADING = (State.STARTING, State.RELOADING, State.RESTARTING, State.WAKING)
LOADED = (State.IDLE, State.LEASED, State.RELEASING)

TRANSITIONS: dict[Trigger, dict[State, State]] = {
    Trigger.LOADED: dict.fromkeys(LOADING, State.IDLE),
    Trigger.LEASE: {State.IDLE: State.LEASED},
    Trigger.RELEASE: {State.LEASED: State.RELEASING},
    Trigger.WOUND_DOWN: {State.RELEASING: State.IDLE},
    Trigger.RELOAD: dict.fromkeys(
        (State.IDLE, State.SPARE, State.RELOADING, State.RESTARTING), State.RELOADING
    )
    | dict.fromkeys((State.ASLEEP, State.WAKING), State.WAKING),
    Trigger.FAULT: dict.fromkeys(LOADED + LOADING, State.RESTARTING)
    | {State.STARTING: State.STARTING, State.WAKING: State.WAKING},
    Trigger.RECYCLE: dict.fromkeys((State.IDLE, State.RELEASING), State.RESTARTING),
    Trigger.DISMISS: dict.fromkeys((State.IDLE, State.RELOADING), State.STOPPING),
    Trigger.RETIRE: dict.fromkeys(
        (State.RELOADING, State.RESTARTING, State.STOPPING), State.RESTING
    ),
    Trigger.RESTED: {State.RESTING: State.SPARE},
    Trigger.SLEEP: dict.fromkeys((State.IDLE, State.WAKING), State.ASLEEP),
    Trigger.GIVE_UP: {State.STARTING: State.FAILED, State.RESTARTING: State.FAILED},
    Trigger.STOP: dict.fromkeys(State, State.STOPPED) | {State.FAILED: State.FAILED},
}

# What `/status` and `/metrics` call each state.
PUBLIC_NAMES = {
    State.STARTING: "starting",
    State.IDLE: "ready",
    State.LEASED: "busy",
    State.RELEASING: "busy",
    State.RELOADING: "reloading",
    State.RESTARTING: "restarting",
    State.STOPPING: "stopped",
    State.SPARE: "stopped",
    State.RESTING: "stopped",
    State.ASLEEP: "asleep",
    State.WAKING: "starting",
    State.FAILED: "failed",
    State.STOPPED: "stopped",
}
