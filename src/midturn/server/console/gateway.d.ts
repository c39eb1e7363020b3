// What the gateway sends, as far as the console reads it. A test compares this with its OpenAPI.

type Json = Record<string, unknown>;
type Right = "read" | "send" | "stop" | "approve" | "control";
type Mode = "steer" | "now" | "note" | "follow_up";
type Need = "approval" | "question" | "unknown_outcome" | "hold" | "stalled" | "no_runner";
type CallOutcome = "ok" | "error" | "denied" | "withdrawn" | "cut" | "unknown";
type MessageState =
  | "waiting"
  | "handed"
  | "delivered"
  | "answered"
  | "retracted"
  | "expired"
  | "cancelled"
  | "interrupted"
  | "failed"
  | "taken";
type BlockReason =
  | "unread"
  | "stale_agent"
  | "cancelled"
  | "turn_ended"
  | "unknown_outcome"
  | "repeat"
  | "rejected"
  | "not_approved"
  | "not_answered"
  | "background"
  | "setup"
  | "host";
type TurnOutcome =
  "completed" | "cut" | "cancelled" | "halted" | "api_error" | "rejected" | "crashed" | "stopped";

interface Address {
  trigger_id: string;
  sender: string;
  source: string;
}
interface FileInfo {
  media_type: string;
  size: number;
  sha256: string;
  name?: string;
}
interface ToolCall {
  call_id: string;
  tool_name: string;
  input: Json;
  side_effects: boolean;
  agent_id: string | null;
}
interface Asked {
  question: string;
  multiSelect?: boolean;
  options?: { label: string; description?: string }[];
}

interface Payloads {
  received: Address & {
    text: string;
    mode: Mode | "pin";
    key: string | null;
    attachments: FileInfo[];
    in_flight: ToolCall[];
    not_before?: string;
    replaces?: string;
  };
  due: Address;
  edited: Address & { text: string; by: string };
  prioritized: Address;
  transcribed: Address & { transcript: string };
  handed: { messages: Address[] };
  delivered: Address;
  requeued: Address;
  steering: Address;
  reply: { text: string; output?: unknown };
  settled: Address & { state: MessageState; reason: string | null; by?: string };
  turn_started: { trigger_id: string };
  said: { text: string; block_id: string; continues: boolean };
  cancel_requested: { turn: string | null; reason: string; by: string };
  agent_started: { agent_id: string };
  starved: { blocked_rounds: number };
  compacted: { trigger: string };
  turn_ended: { outcome: TurnOutcome; detail: string; retry_at: string | null };
  approval_requested: ToolCall & { expires_at: string };
  approval_settled: { call_id: string; approved: boolean; by: string; reason?: string };
  question: ToolCall & { questions: Asked[]; expires_at: string };
  question_answered: { call_id: string; answers: Record<string, string>; by: string };
  tool_started: ToolCall;
  tool_blocked: ToolCall & { reason: BlockReason; unread: string[]; detail?: string };
  tool_ended: ToolCall & { outcome: CallOutcome; result: string; clipped?: boolean };
  reconciled: ToolCall & { result: string; by: string; clipped?: boolean };
  configured: { settings: Json; by: string };
  paused: {
    by: string;
    hold_id?: string;
    hold_kind?: "pause" | "halt";
    reason?: string;
    floor?: boolean;
  };
  resumed: { by: string; hold_id?: string };
  stalled: { reason: string | null };
  claimed: { runner: string };
  released: { runner: string };
  rewound: { after: number };
  conversation_started: { by: string; reason: string };
  recorded: { name: string; payload: Json; by: string };
  pruned: { through: number; by: string };
  erased: { by: string };
}

type LogEvent = {
  [K in keyof Payloads]: {
    desk: string;
    seq: number;
    kind: K;
    created_at: string;
    payload: Payloads[K];
    prev_hash: string;
    hash: string;
  };
}[keyof Payloads];

interface Delta {
  desk: string;
  block_id: string;
  offset: number;
  text: string;
  after: number;
}
interface HistoryPage {
  events: LogEvent[];
  before: number | null;
}
interface Receipt {
  trigger_id: string;
  seq: number;
}
interface Me {
  name: string;
  rights: Right[];
}
interface Limits {
  max_text_bytes: number;
  max_attachments: number;
  max_attachment_bytes: number;
  max_body: number;
}
interface Hold {
  id: string;
  kind: "pause" | "halt";
  by: string;
  reason: string;
  created_at: string;
  floor: boolean;
}
interface Approval {
  call: ToolCall;
  expires_at: string;
  approved: boolean | null;
}
interface OpenQuestion {
  call_id: string;
  questions: Asked[];
  expires_at: string;
  answers: Record<string, string> | null;
}
interface Settings {
  timezone: string | null;
}

interface Status {
  trigger_id: string;
  seq: number;
  state: MessageState;
  reason: string | null;
  text: string;
  sender: string;
  source: string;
  mode: Mode | "pin";
  created_at: string;
  edited_by: string | null;
  not_before: string | null;
  expires_at: string | null;
  replaces: string | null;
  attachments: FileInfo[];
}

interface Overview {
  desk: string;
  seq: number;
  turn: string | null;
  reason: string | null;
  trouble: string | null;
  cost_today_usd: number;
  settings: Settings;
  pending: Status[];
  pins: Status[];
  holds: Hold[];
  in_flight: ToolCall[];
  unknown: ToolCall[];
  approvals: Approval[];
  questions: OpenQuestion[];
}

interface DeskCard {
  desk: string;
  seq: number;
  runner: string | null;
  turn: string | null;
  has_work: boolean;
  waiting: number;
  reason: string | null;
  holds: Hold[];
  cost_today_usd: number;
  needs: Need[];
  rights: Right[];
}

interface FloorView {
  holds: Hold[];
  workers: number;
  cost_today_usd: number;
  desks: DeskCard[];
}
