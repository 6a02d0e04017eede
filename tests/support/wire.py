"""A raw `/backend` client: it sends what it is given and shows what comes back."""

import base64
import io
import json

import numpy as np
import websocket
from PIL import Image

from tests.support.environment import PATIENCE

CLOSE, PONG, EOF = "ws.close", "ws.pong", "ws.eof"
_OPCODES = websocket.ABNF


class Wire:
    """Events are dicts. Transport events have the types `CLOSE`, `PONG` and `EOF`."""

    def __init__(self, url, timeout=120, **options):
        self.socket = websocket.create_connection(
            url.replace("http", "ws", 1).removesuffix("/backend") + "/backend",
            timeout=timeout * PATIENCE,
            skip_utf8_validation=True,
            **options,
        )
        self.session_id = None
        self._sent_close = False

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        if error_type is None:
            self.close()
        self.drop()

    def send(self, message):
        """A dict goes as JSON, a str as it is, and bytes as a binary frame."""
        if isinstance(message, bytes):
            self.socket.send_binary(message)
        else:
            self.socket.send(message if isinstance(message, str) else json.dumps(message))

    def receive(self):
        """The next event. Pings and a close frame are answered; the socket stays open."""
        try:
            while (frame := self.socket.recv_frame()).opcode == _OPCODES.OPCODE_PING:
                self.socket.pong(frame.data)
        except (websocket.WebSocketConnectionClosedException, ConnectionError):
            return {"type": EOF}
        if frame.opcode == _OPCODES.OPCODE_PONG:
            return {"type": PONG}
        if frame.opcode == _OPCODES.OPCODE_CLOSE:
            self.send_close()
            code, reason = int.from_bytes(frame.data[:2]), frame.data[2:].decode()
            return {"type": CLOSE, "code": code, "reason": reason}
        event = json.loads(frame.data)
        if event["type"] == "session.created":
            self.session_id = event["session_id"]
        return event

    def until(self, *types):
        """Every event up to and including the first of these types, or the end of the stream."""
        events = [self.receive()]
        while events[-1]["type"] not in (*types, EOF):
            events.append(self.receive())
        return events

    def init(self, mode="turn_based", **payload):
        """Send `session.init` and return the first event."""
        self.send({"type": "session.init", "payload": {"mode": mode, **payload}})
        return self.receive()

    def append(self, **fields):
        self.send({"type": "input.append", "input": fields})

    def ask(self, content, *, system=None, history=(), limit=None, speech=False, **fields):
        """Start a turn whose last message is the user's `content`: text or a list of parts."""
        messages = [{"role": "system", "content": system}] if system is not None else []
        messages += [*history, {"role": "user", "content": content}]
        if limit is not None:
            fields["generation"] = {"max_new_tokens": limit}
        if speech:
            fields["tts"] = {"enabled": True}
        self.append(messages=messages, **fields)

    def turn(self, content, **options):
        """Run a turn as in `ask`. The last event is `response.done` if all went well."""
        self.ask(content, **options)
        return self.until("response.done", "session.closed")

    def barrier(self):
        """The events that come before the answer to a ping: all that earlier inputs caused."""
        self.socket.ping()
        return self.until(PONG)[:-1]

    def send_close(self):
        if not self._sent_close:
            self._sent_close = True
            try:
                self.socket.send_close()
            except (OSError, websocket.WebSocketException):
                self.drop()

    def close(self):
        """Close, and wait until the server has let go of the connection."""
        self.send_close()
        return self.until(EOF)

    def drop(self):
        self.socket.shutdown()


def tone(seconds, hertz=440, rate=16000):
    """Float32 samples; 0 Hz is silence."""
    times = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * hertz * times)).astype(np.float32)


def encode(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.tobytes()).decode()


def picture(width, height, kind="JPEG"):
    file = io.BytesIO()
    Image.new("RGB", (width, height), "teal").save(file, kind)
    return file.getvalue()


def text_part(text):
    return {"type": "text", "text": text}


def audio_part(seconds, hertz=440):
    return {"type": "audio", "data": encode(tone(seconds, hertz))}


def image_part(width, height, kind="JPEG"):
    return {"type": "image", "data": encode(picture(width, height, kind))}


def text_of(events):
    return "".join(event["text"] for event in events if event.get("kind") == "text")


def audio_of(events):
    """The samples of every audio delta and `response.done`, in order."""
    data = b"".join(base64.b64decode(event.get("audio") or "") for event in events)
    return np.frombuffer(data, np.float32)


def positions(event):
    return event["metrics"].get("kv_cache_length", 0)
