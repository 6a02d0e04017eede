// One turn, in a session of its own, so that no engine waits while the user thinks.

import { requestBytes, tooManyToSend } from "../conversations/conversation.js";
import { Failure } from "../failure.js";
import { messageOf } from "./media-ids.js";
import { events } from "./session.js";
import { maxMessageBytes, server } from "./status.js";

// The server's events. `history.trimmed` counts all the exchanges that are left out.
export async function* turnEvents(turn, signal) {
  const { history, question, instructions } = turn;
  const room = maxMessageBytes() - new Blob([instructions]).size;
  try {
    if (requestBytes(question) > room) throw new Failure("too_large_to_send", "", { limit: server.max_message_mb });
    const unsent = tooManyToSend(history, question, room);
    if (unsent) yield { type: "history.trimmed", exchanges: unsent };
    for await (const event of waitingEitherWay({ ...turn, history: history.slice(unsent) }, signal)) {
      yield event.type === "history.trimmed" ? { ...event, exchanges: unsent + event.exchanges } : event;
    }
  } catch (error) {
    throw error instanceof Failure ? error.naming(question.attachments) : error;
  }
}

async function* waitingEitherWay(turn, signal) {
  try {
    yield* session(turn, signal, true);
  } catch (error) {
    // With no room for the input to wait in, wait for an engine first.
    if (error.reason !== "waiting_memory_full") throw error;
    yield* session(turn, signal, false);
  }
}

async function* session(turn, signal, inputFirst) {
  // Files went up when they were attached, so only the newest texts are unknown to the server.
  const unknown = new Set([turn.question.id, turn.history.at(-1)?.reply.id]);
  let attempts = 0;
  for await (const event of events("turn_based", turn.instructions, signal, { input_first: inputFirst })) {
    if (event.type === "media.missing" || (!attempts && ["session.accepted", "session.created"].includes(event.type))) {
      for (const id of event.media_ids ?? []) unknown.add(id);
      // A second miss means that the server cannot keep it all.
      const everything = ++attempts > 2;
      event.append(await inputOf(turn, (id) => everything || unknown.has(id)));
    }
    yield event;
    if (event.type === "response.done") return;
  }
}

async function inputOf({ history, question, speak, voice }, inFull) {
  const earlier = history.flatMap((each) => [
    messageOf("user", each.question, inFull),
    messageOf("assistant", each.reply, inFull),
  ]);
  return {
    messages: await Promise.all([...earlier, messageOf("user", question, inFull)]),
    fit_history: true,
    streaming: true,
    // A reply that filled the whole context would itself be left out of the turn that continues it.
    generation: { max_new_tokens: Math.floor(server.context / 2) },
    tts: speak ? { enabled: true, voice } : { enabled: false },
  };
}
