"""A full-duplex conversation, from the microphone, live samples or a file paced in real time."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

from omni_ascend.client import cancellation
from omni_ascend.client.chat.inputs import Audio, File, Video, to_voice
from omni_ascend.client.talk.inputs import file_chunks, sound_chunks
from omni_ascend.client.talk.live_samples import LiveSamples, is_live
from omni_ascend.client.talk.sound_devices import Microphone, Player, SoundDevice
from omni_ascend.client.talk.threads import Line
from omni_ascend.client.transports.choice import transport_of
from omni_ascend.client.transports.server import Server
from omni_ascend.errors import UsageError
from omni_ascend.media.encode import audio_file
from omni_ascend.protocol.duplex import OPENING_CONFIG, Call
from omni_ascend.speech.turn_taking import Moment
from omni_ascend.support import files

_TIMELINE_FORMAT = 1


class Talk:
    """Enter it to take an engine and begin; iterate for each `Moment`; leave it to hang up.

    Without a `source`, it listens to the microphone until `stop` or for `seconds`. After the input
    the model gets up to `max_reply` seconds to finish. `output` receives all of its speech, also
    if the conversation ends in an error. `play` defaults to true with the microphone.
    """

    def __init__(
        self,
        server: Server,
        source: Audio | Video | File | None = None,
        *,
        system: str = "",
        voice: Audio | File | None = None,
        output: str | os.PathLike[str] | None = None,
        play: bool | None = None,
        seconds: float | None = None,
        max_reply: float = 30,
        input_device: SoundDevice = None,
        output_device: SoundDevice = None,
    ) -> None:
        self._server = server
        self._source = source
        self._call = Call(
            system, None if voice is None else to_voice(voice, server.on_wait), OPENING_CONFIG
        )
        self._output = output
        self._play = source is None if play is None else play
        self._most_chunks = None if seconds is None else max(0, math.ceil(seconds))
        self._max_reply = max_reply
        self._devices = input_device, output_device
        self._line: Line | None = None
        self._over = False
        # What has been read so far, without the speech itself.
        self.timeline: list[Moment] = []

    def __enter__(self) -> Self:
        if self._line:
            raise UsageError("This conversation has already been held.", "Start a new one.")
        with ExitStack() as stack:
            if self._source is None:
                microphone = stack.enter_context(closing(Microphone(self._devices[0])))
                chunks = sound_chunks(microphone.blocks())
            elif is_live(self._source):
                live = stack.enter_context(closing(LiveSamples(self._source)))
                chunks = sound_chunks(live.blocks())
            else:
                chunks = file_chunks(self._source)
            player = stack.enter_context(closing(Player(self._devices[1]))) if self._play else None
            self._recording = self._output and stack.enter_context(audio_file(Path(self._output)))
            transport = transport_of(self._server)
            transport.check_voice(self._call.voice)
            self._server.on_wait(
                "Connecting. If no engine is loaded for calls, one must load the model first."
            )
            call = stack.enter_context(transport.open_call(self._call))
            self._line = Line(call, islice(chunks, self._most_chunks), player, self._max_reply)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        # The block's exception is kept from the stack, since it would discard the recording.
        with self._stack:
            line = self._open_line()
            line.close()
            while not self._over and isinstance(moment := line.moments.get(), Moment):
                self._keep(moment)
            self._over = True

    def __iter__(self) -> Iterator[Moment]:
        line = self._open_line()
        while not self._over:
            with cancellation.woken_by(line.hang_up):
                if isinstance(moment := line.moments.get(), Moment):
                    self._keep(moment)
                else:
                    self._over = True
            if isinstance(moment, Moment):
                yield moment
            elif moment:
                raise moment

    def stop(self) -> None:
        """End the input, and let the model finish. Any thread may call this."""
        self._open_line().input_ended.set()

    @property
    def text(self) -> str:
        """What the model has said, with a line for each time that it took the floor."""
        said = "".join("\n" if one.kind == "listen" else one.text for one in self.timeline)
        return "\n".join(line.strip() for line in said.split("\n") if line.strip())

    def save_timeline(self, path: str | os.PathLike[str]) -> None:
        fields = {"text": self.text, "events": [_entry(moment) for moment in self.timeline]}
        files.write_record(Path(path), _TIMELINE_FORMAT, fields)

    def _open_line(self) -> Line:
        if not self._line:
            raise UsageError("The conversation has not begun.", "Use it in a `with` block.")
        return self._line

    def _keep(self, moment: Moment) -> None:
        self.timeline.append(replace(moment, pcm=b""))
        if self._recording:
            self._recording.write(moment.pcm)


def _entry(moment: Moment) -> dict[str, Any]:
    details = {"text": moment.text, "seconds": round(moment.seconds, 3)}
    entry = {"time": round(moment.time, 3), "kind": moment.kind, "chunk": moment.chunk}
    return entry | {key: value for key, value in details.items() if value}
