// The console's own state. Times are milliseconds since 1970, on the gateway's clock.

type Tone = "good" | "busy" | "warn" | "bad" | "quiet";
interface Standing {
  text: string;
  tone: Tone;
}
/** An event from a field. */
interface Typed {
  target: HTMLInputElement;
}

/** The newest events of a desk with no gap among them, and the text that is being written. */
interface Log {
  events: LogEvent[];
  /** The log goes back further than `events`. */
  hasEarlier: boolean;
  /** Events that came before those which they follow. */
  ahead: LogEvent[];
  writing: { id: string; text: string; length: number }[];
}

interface RowBase {
  /** The event that put the row where it is. */
  seq: number;
  at: number;
  /** The last event that changed it. */
  version: number;
}
interface MessageRow extends RowBase {
  type: "message";
  id: string;
  sender: string;
  source: string;
  mode: Mode | "pin";
  text: string;
  files: FileInfo[];
  state: MessageState;
  /** The side effects that were admitted before it, and had not ended. */
  behind: CallRow[];
  handed?: boolean;
  readAt?: number;
  editedBy?: string | null;
  transcript?: string;
  endedBy?: string;
  reason?: string | null;
  notBefore?: string | null;
}
interface CallRow extends RowBase {
  type: "call";
  call: ToolCall;
  state:
    | CallOutcome
    | "asking"
    | "decided"
    | "earlier"
    | "running"
    | "blocked"
    | "dropped"
    | "reconciled";
  deadline?: number;
  endedAt?: number;
  result?: string;
  clipped?: boolean;
  decision?: { approved: boolean; by: string; at: number; reason?: string };
  block?: { reason: BlockReason; detail?: string; unread: string[] };
  finding?: { by: string; at: number; result: string; clipped?: boolean };
  questions?: Asked[];
  answer?: { by: string; answers: Record<string, string> };
}
interface SaidRow extends RowBase {
  type: "said";
  id: string;
  text: string;
  output?: unknown;
}
interface NoticeRow extends RowBase {
  type: "notice";
  text: string;
  tone: Tone;
  retryAt?: string | null;
  facts?: Json;
}
type Row = MessageRow | CallRow | SaidRow | NoticeRow;

/** A file's bytes are read when it is attached, so that it can be moved or deleted afterwards. */
interface Attached {
  name: string;
  type: string;
  size: number;
  data: Promise<string>;
}

interface Draft {
  text: string;
  files: Attached[];
  /** Why a file is not among `files`, or why the draft was not sent. */
  problems: string[];
}

/** A message from the moment that it leaves the composer until the log shows it. */
interface Letter {
  key: string;
  text: string;
  mode: Mode;
  files: Attached[];
  notBefore?: string;
  at: number;
  phase: "sending" | "stored" | "refused" | "unconfirmed";
  detail?: string;
  /** It may have been stored by an earlier try. */
  inDoubt?: boolean;
  /** It is no longer shown, but may still arrive. */
  dismissed?: boolean;
  /** The last event that the tab had seen when it was sent. */
  after: number;
  /** Its seq, once it is stored. */
  seq?: number;
  /** The keys of later messages that did not wait for it; "halt" for a halt. */
  overtakenBy: string[];
  /** The names of files that a reload lost. Without them it cannot be sent again as it was. */
  lost?: string[];
}

interface Desk {
  readonly name: string;
  log: Log;
  overview?: Overview;
  rights?: Right[];
  limits?: Limits;
  /** Why what is shown may be out of date. */
  failure?: { code: string; message: string };
  /** Someone has asked for a desk of this name to be made. */
  isNew?: boolean;
  draft: Draft;
  outbox: Letter[];
  edit?: { id: string; was: string; text: string; tooLate?: boolean };
  /** The last event seen before the reader scrolled up; unset while the timeline follows. */
  leftAt?: number;
}

/** A request to change something, from the click until its result has been shown. */
interface Attempt {
  label: string;
  phase: "pending" | "done" | "refused" | "unconfirmed";
  detail?: string;
  retrying?: boolean;
  /** Whether the log shows that it was done, whatever became of the answer. */
  isLogged?: () => boolean;
}

interface Field {
  name: string;
  label: string;
  type?: "text" | "textarea" | "datetime-local";
  required?: boolean;
  value?: string;
}
interface Dialog {
  title: string;
  text: string;
  fields?: Field[];
  confirm: string;
  danger?: boolean;
  /** The dialog closes unless this gives, or throws, a problem. */
  run(values: Record<string, string>): void | string | Promise<void | string>;
  problem?: string;
  busy?: boolean;
}

interface State {
  me?: Me;
  /** Set while the gateway wants a token. */
  signIn?: { problem?: string; busy?: boolean };
  /** `heardAt` is on this computer's clock, and `skew` is how far the gateway's is ahead of it. */
  link: { heardAt?: number; startedAt: number; skew: number; problem?: string };
  floor?: FloorView;
  /** Each desk that this tab has opened. `shown` is the one in the address, if any. */
  desks: Map<string, Desk>;
  shown?: Desk;
  filter: { text: string; needy: boolean };
  attempts: Map<string, Attempt>;
  dialog?: Dialog;
  menu?: string;
}

/** What the shared worker tells each tab. */
type News =
  | { type: "opened" }
  | { type: "heartbeat"; time: string }
  | { type: "lost"; status: number; message: string }
  | { type: "floor"; floor: FloorView }
  | { type: "event"; event: LogEvent }
  | { type: "delta"; delta: Delta };
