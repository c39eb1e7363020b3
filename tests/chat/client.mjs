// Drives one stock client: `node client.mjs KIND URL DESK TOKEN`. Each line of input is a JSON array
// of an action and its arguments, and is answered with what the client then shows.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";

const [kind, url, desk, token] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${token}` };
const call = (name, input, end) => `${name.split("__").at(-1)}(${input.qty ?? ""}): ${end}`;
const seen = { waiting: [], errors: [], requests: 0, busy: 0, ending: null };
const counted = (...args) => (seen.requests++, fetch(...args));

async function aiSdk() {
  const ai = await import(kind);
  const state = {
    status: "ready",
    messages: [],
    snapshot: (thing) => structuredClone(thing),
    pushMessage: (message) => (state.messages = [...state.messages, message]),
    replaceMessage: (at, message) => (state.messages = state.messages.with(at, structuredClone(message))),
  };
  const chat = new (class extends ai.AbstractChat {})({
    id: desk,
    state,
    transport: new ai.DefaultChatTransport({ api: url, headers, fetch: counted }),
    sendAutomaticallyWhen: (now) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(now) ||
      ai.lastAssistantMessageIsCompleteWithToolCalls(now),
    onData: (part) => part.type === "data-waiting" && seen.waiting.push(part.data.reason),
    onError: (error) => seen.errors.push(error.message),
    onFinish: ({ message }) => (seen.ending = message.metadata?.state),
  });
  const lastCall = () => state.messages.flatMap((m) => m.parts).findLast(ai.isToolUIPart);
  const line = (role, part) => {
    if (part.type === "text") return `${role}: ${part.text}`;
    if (part.type === "data-message") return `${part.data.sender}: ${part.data.text}`;
    if (part.type === "steering-message")
      return `${part.parts[0].providerMetadata.midturn.sender} steers: ${part.parts[0].text}`;
    if (part.type !== "dynamic-tool") return [];
    const asks = part.state === "approval-requested" || !part.providerExecuted;
    const ends = { "output-available": part.output, "output-error": part.errorText, "output-denied": "Not run" };
    return call(part.toolName, part.input, ends[part.state] ?? (asks ? "asks" : "runs"));
  };
  return {
    send: (text, files = []) =>
      chat.sendMessage({
        text,
        files: files.map(([filename, mediaType, data]) => {
          return { type: "file", filename, mediaType, url: `data:${mediaType};base64,${data}` };
        }),
      }),
    again: () => chat.regenerate(),
    reconnect: () => chat.resumeStream(),
    stop: () => chat.stop(),
    decide: (approved, reason) => chat.addToolApprovalResponse({ id: lastCall().approval.id, approved, reason }),
    answer: (output) => chat.addToolOutput({ ...lastCall(), state: "output-available", output }),
    show: () => ({
      lines: state.messages.flatMap((m) => m.parts.flatMap((part) => line(m.role, part))),
      idle: ["ready", "error"].includes(chat.status),
      messages: state.messages,
    }),
  };
}

async function agUi() {
  const { HttpAgent } = await import("@ag-ui/client");
  const agent = new HttpAgent({ url, headers, threadId: desk, fetch: counted });
  agent.subscribe({
    onCustomEvent: ({ event }) => void seen.waiting.push(event.value.reason),
    onRunErrorEvent: ({ event }) => void (event.code === "abort" || seen.errors.push(event.message)),
    onRunFinishedEvent: ({ outcome, result }) => void (seen.ending = result?.state ?? outcome),
  });
  const run = (reply) =>
    agent.runAgent({ resume: agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, ...reply })) });
  const end = (id) =>
    agent.messages.find((m) => m.toolCallId === id)?.content ??
    (agent.pendingInterrupts.some((i) => i.toolCallId === id) ? "asks" : "runs");
  const line = (m) => {
    if (m.toolCalls) return m.toolCalls.map((c) => call(c.function.name, JSON.parse(c.function.arguments), end(c.id)));
    const who = m.id.startsWith("midturn-") ? m.name : m.role;
    return m.role === "tool" ? [] : `${who}: ${m.content[0]?.text ?? m.content}`;
  };
  return {
    send(text, files = []) {
      const documents = files.map(([filename, mimeType, value]) => {
        return { type: "document", source: { type: "data", mimeType, value }, metadata: { filename } };
      });
      const content = files.length ? [{ type: "text", text }, ...documents] : text;
      agent.addMessage({ id: randomUUID(), role: "user", content });
      return run({ status: "cancelled" });
    },
    again() {
      agent.setMessages(agent.messages.slice(0, agent.messages.findLastIndex((m) => m.role === "user") + 1));
      return agent.runAgent();
    },
    reconnect: () => agent.runAgent(),
    stop: () => agent.abortRun(),
    decide: (approved, reason) => run({ status: "resolved", payload: { approved, reason } }),
    answer: (payload) => run({ status: "resolved", payload }),
    show: () => ({ lines: agent.messages.flatMap(line), idle: true, messages: agent.messages }),
  };
}

const client = await (kind === "agui" ? agUi() : aiSdk());
for await (const text of createInterface(process.stdin)) {
  const [action, ...args] = JSON.parse(text);
  if (action !== "show") {
    seen.busy++;
    Promise.resolve(client[action](...args))
      .catch((error) => seen.errors.push(error.message))
      .finally(() => seen.busy--);
  }
  const shown = client.show();
  console.log(JSON.stringify({ ...seen, ...shown, idle: shown.idle && !seen.busy }));
}
process.exit();
