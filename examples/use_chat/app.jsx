// A chat page for one desk. All that talks to midturn is the AI SDK's own code.
import { Chat, useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as hasAnswers,
} from "ai";
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

const DESK = "equities";
const token = new URLSearchParams(location.hash.slice(1)).get("token");
const headers = { Authorization: `Bearer ${token}` };

function App() {
  const [waiting, setWaiting] = useState(null);
  const [chat] = useState(
    () =>
      new Chat({
        id: DESK,
        messages: JSON.parse(sessionStorage.getItem(token) ?? "[]"),
        transport: new DefaultChatTransport({ api: "api/chat", headers }),
        sendAutomaticallyWhen: (state) => hasApprovals(state) || hasAnswers(state),
        onData: (part) => part.type === "data-waiting" && setWaiting(part.data.reason),
      }),
  );
  const { messages, status, error } = useChat({ chat, resume: true });
  useEffect(() => {
    const light = (key, value) => (key === "url" ? "" : value); // files would not fit
    sessionStorage.setItem(token, JSON.stringify(messages, light));
  }, [messages]);

  async function send(event) {
    event.preventDefault();
    const form = event.target;
    const [text, files] = [form.text.value, new DataTransfer()];
    for (const file of form.files.files) files.items.add(file); // a reset empties the form's list
    form.reset();
    if (text.trim() || files.files.length) await chat.sendMessage({ text, files: files.files });
  }

  // chat.stop() is safe too, but a reload soon after it would let the work go on.
  async function stop() {
    const response = await fetch(`api/desks/${DESK}/cancel`, { method: "POST", headers }).catch(() => null);
    await (response?.ok ? chat.resumeStream() : chat.stop());
  }

  return (
    <main>
      <h1>{DESK}</h1>
      <small>The model is scripted. Try “buy 500 INFY”, and while it works, “make it 50”.</small>
      {messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, index) => (
            <Part key={index} part={part} chat={chat} open={message === messages.at(-1)} />
          ))}
          {message.metadata?.state === "cancelled" && <small>Stopped.</small>}
        </article>
      ))}
      <p role="status">{waiting ?? (["submitted", "streaming"].includes(status) ? "Working…" : "")}</p>
      {error && (
        <p role="alert">
          {error.message} <button onClick={() => chat.resumeStream()}>Reconnect</button>
        </p>
      )}
      <form onSubmit={send}>
        <input name="text" aria-label="Message" autoComplete="off" autoFocus />
        <button>Send</button>
        <button type="button" onClick={stop}>Stop</button>
        <input name="files" aria-label="Files" type="file" multiple />
      </form>
    </main>
  );
}

function Part({ part, chat, open }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "file") return <p>File: {part.filename}</p>;
  if (part.type === "data-message") return <p><b>{part.data.sender}:</b> {part.data.text}</p>;
  if (part.type !== "dynamic-tool") return null;
  const asks = part.state === "input-available" && !part.providerExecuted;
  if (asks && open) return <Questions part={part} chat={chat} />;
  const decide = (approved) => () => chat.addToolApprovalResponse({ id: part.approval.id, approved });
  return (
    <div className={`call ${part.state}`}>
      <code>{part.toolName} {JSON.stringify(part.input)}</code>
      <p>{part.state === "output-denied" ? "Rejected." : String(part.errorText ?? part.output ?? "")}</p>
      {part.state === "approval-requested" && !open && <p>Dismissed by your next message.</p>}
      {part.state === "approval-requested" && open && (
        <>
          <button onClick={decide(true)}>Approve</button>
          <button onClick={decide(false)}>Reject</button>
        </>
      )}
    </div>
  );
}

function Questions({ part: { toolName, toolCallId, input }, chat }) {
  const [output, setOutput] = useState({});
  const next = input.questions.find(({ question }) => !(question in output));
  function choose(label) {
    const answers = { ...output, [next.question]: label };
    if (next !== input.questions.at(-1)) setOutput(answers);
    else chat.addToolOutput({ tool: toolName, toolCallId, output: answers });
  }
  return (
    <div className="call">
      <p>{next.question}</p>
      {next.options.map(({ label }) => (
        <button key={label} onClick={() => choose(label)}>{label}</button>
      ))}
    </div>
  );
}

createRoot(document.getElementById("app")).render(<App />);
