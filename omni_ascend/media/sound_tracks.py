"""Which sound track of a container is heard, and its samples on the file's own clock."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from omni_ascend.errors import MediaError
from omni_ascend.media import containers
from omni_ascend.media.mixing import Samples, check_layout, to_model_rate
from omni_ascend.media.sources import MediaInput, no_such_track, refuse, truncated
from omni_ascend.phrases import phrase

_GAP_SECONDS = 0.1
# A few bytes can claim any time, and silence costs work too.
_MOST_FILLED_SECONDS = 3 * 3600
# The frames of these have no times of their own.
_WITHOUT_CLOCK = ("mp3", "aac")
# Their framing does not show a cut, but their header counts the samples.
_COUNTING_SAMPLES = ("flac", "wv", "tta")
_AUDIBLE = 10 ** (-50 / 20)
_PROBED_SECONDS = 120
_PROBED_TRACKS = 8


def choose(
    media: MediaInput,
    container: InputContainer,
    number: int | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> av.AudioStream:
    """Track `number`, from 1. Without one, a player's choice, unless only another has sound."""
    tracks = container.streams.audio
    if not tracks:
        raise MediaError(
            phrase("{name} has no sound track.", name=media.name), "Choose a file with sound."
        )
    if number is not None:
        if not 1 <= number <= len(tracks):
            raise no_such_track(media.name, number, len(tracks))
        return tracks[number - 1]
    if len(tracks) == 1:
        return tracks[0]
    ranked = sorted(range(len(tracks)), key=lambda index: _rank(tracks[index]), reverse=True)
    chosen = next((one for one in ranked[:_PROBED_TRACKS] if _is_audible(media, one)), ranked[0])
    warn(
        phrase(
            "The file has {count} sound tracks, and only track {chosen} was read. Choose another "
            "with --track, which the APIs call track.",
            count=len(tracks),
            chosen=chosen + 1,
        )
    )
    return tracks[chosen]


def _rank(track: av.AudioStream) -> tuple[bool, bool]:
    return bool(track.codec_context), bool(track.disposition & Disposition.default)


def _is_audible(media: MediaInput, index: int) -> bool:
    with suppress(MediaError), containers.opened(media, "audio", on_cut=None) as container:
        seconds = 0.0
        for frame in containers.frames(container, container.streams.audio[index], media.name):
            if (
                np.ptp(_interleaved(frame, av.AudioResampler(format="flt")), axis=0).max()
                > _AUDIBLE
            ):
                return True
            if (seconds := seconds + frame.samples / frame.sample_rate) > _PROBED_SECONDS:
                break
    return False


def blocks(
    container: InputContainer,
    track: av.AudioStream,
    name: str,
    on_damage: Callable[[MediaError], None] = refuse,
    warn: Callable[[str], None] = lambda _: None,
) -> Iterator[Samples]:
    """16 kHz mono, in which silence stands in for a late start and for dropouts."""
    clock = _Clock(container, warn)
    frames = containers.frames(container, track, name, on_damage)
    # Recordings that were joined end to end may change their layout on the way.
    for (rate, channels, *_), run in groupby(frames, _layout):
        check_layout(name, rate, channels)
        yield from to_model_rate(_with_gaps_filled(run, clock, rate, channels), rate)
    stated = containers.stated_seconds(container) or 0
    if container.format.name in _COUNTING_SAMPLES and clock.seconds < stated - 1e-3:
        on_damage(truncated(name))


def _layout(frame: av.AudioFrame) -> tuple[int, int, str, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.layout.name, frame.format.name


def _interleaved(frame: av.AudioFrame, interleaver: av.AudioResampler) -> Samples:
    packed = [np.asarray(one.to_ndarray(), np.float32) for one in interleaver.resample(frame)]
    return np.concatenate(packed, axis=1).reshape(-1, frame.layout.nb_channels)


class _Clock:
    """Counts the time that the decoded sound has covered."""

    def __init__(self, container: InputContainer, warn: Callable[[str], None]) -> None:
        self.seconds = 0.0
        self._start = containers.start_seconds(container)
        self._has_times = container.format.name not in _WITHOUT_CLOCK
        self._filled = 0.0
        self._warn = warn

    def advance(self, frame: av.AudioFrame) -> float:
        """Returns the seconds of silence that belong before the frame."""
        gap = 0.0
        if self._has_times and frame.time is not None:
            gap = frame.time - self._start - self.seconds
        if self._filled + gap > _MOST_FILLED_SECONDS:
            self._warn("The file's clock jumps by hours; later times leave that jump out.")
            self._start += gap
            gap = 0.0
        elif gap < -1:  # joined recordings start their clock again
            self._start += gap
        if gap <= _GAP_SECONDS:
            gap = 0.0
        self._filled += gap
        self.seconds += gap + frame.samples / frame.sample_rate
        return gap


def _with_gaps_filled(
    run: Iterator[av.AudioFrame], clock: _Clock, rate: int, channels: int
) -> Iterator[Samples]:
    interleaver = av.AudioResampler(format="flt")
    for frame in run:
        for left in range(round(clock.advance(frame) * rate), 0, -rate):
            yield np.zeros((min(left, rate), channels), np.float32)
        yield _interleaved(frame, interleaver)
