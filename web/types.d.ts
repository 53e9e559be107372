// The parts of the API's answers that the page reads. /api/openapi.json describes them in full.

type Attributes = Record<string, unknown>;
type Query = Record<string, string | number | boolean | string[] | null | undefined>;
type Page<T> = { items: T[]; next_cursor: string | null };
type Place = { function?: string | null; file?: string | null; line?: number | null };
type Frame = Place & { name: string };
type Times = Record<`${"total" | "mean" | "min" | "max" | "p50" | "p90" | "p99"}_ns`, number | null>;
type Used = { used: number; skipped: number; truncated: boolean };

interface Access {
  token_required: boolean;
  name: string | null;
  scopes: string[];
  session: string | null;
  include_private: boolean | null;
}

interface Session {
  id: string;
  name: string;
  labels: Record<string, string>;
  format: string;
  state: "live" | "complete" | "partial" | "empty";
  end_reason: string | null;
  created_at: string;
  started_at: string;
  duration_ns: number | null;
  first_ns: number | null;
  last_ns: number | null;
  stored_bytes: number;
  counts: Record<string, number>;
  diagnostics: { severity: string; code: string; message: string; count: number }[];
  has_original: boolean;
  exit_status: number | null;
  exit_signal: number | null;
  metadata?: Attributes;
}

interface Span extends Place {
  name: string;
  site_name?: string;
  track: string;
  start_ns: number | null;
  duration_ns: number | null;
  self_ns: number | null;
  open: boolean;
  category: string | null;
  attributes: Attributes;
  stack?: Frame[];
  id?: string;
}

interface Track {
  id: string;
  name: string;
  kind: string;
  process: string | null;
  spans: number;
  max_depth: number;
  first_ns: number | null;
}

type Bar = {
  start_ns: number;
  duration_ns: number | null;
  name: number;
  count: number;
  busy_ns: number;
  open: boolean;
};
type Viewport = { from_ns: number; to_ns: number; resolution_ns: number };
type Tile = Viewport & Page<Track & { rows: Bar[][] }> & { names: string[] };
type Point = { time_ns: number; count: number; min: number; max: number; last: number };
type Series = Viewport & { unit: string; before: number | null; items: Point[] };
type Counter = { name: string; unit: string; min: number; max: number; mean: number; sum: number; hardware: boolean };
type Message = { text: string; time_ns: number | null; track: string | null; level: string | null };
type FlowEnd = { track: string; time_ns: number; span_id: string | null };
type Flow = { name: string; from: FlowEnd; to: FlowEnd };
type Interval = { name: string; track: string | null; start_ns: number } & Record<
  "duration_ns" | "elapsed_ns",
  number | null
>;

type Stats = Times & { name: string; count: number; self_ns: number | null; inclusive_ns: number | null };
type Histogram = Times & { items: { from_ns: number; to_ns: number; count: number }[] };
type Metric = { name: string; unit: string; is_default: boolean };
type Profile<T> = Page<T & { self: number; total: number }> & { metric: string; unit: string; width: number };
type Line = { file: string; line: number; function: string; text: string | null; attributes: Attributes };
type Step = { index: number; function: string; file: string; line: number; depth: number; variables: Attributes };
type FlameNode = {
  depth: number;
  parent: number | null;
  name: string;
  file: string | null;
  folded: boolean;
  width: number;
};
type Flame<T> = { metric: string; unit: string; items: (FlameNode & T)[] };

type IntervalStats = Times & { count: number; open: number };
type FrameSet = IntervalStats & { name: string; slowest: Interval[] };
type LockStats = Frame &
  Record<"waits" | "holds", IntervalStats> &
  Record<`${"longest" | "open"}_${"waits" | "holds"}`, Interval[]>;
type Pool = Record<"allocations" | "allocated_bytes" | "frees" | "live_blocks" | "live_bytes", number> & {
  name: string;
  counter: string;
  peak_bytes: number | null;
  leaks: { blocks: number; bytes: number; stack: Frame[] }[];
};
type Kernel = Times & {
  name: string;
  calls: number;
  shapes: { grid: number[]; workgroup: number[]; calls: number }[];
  counters: Counter[];
  attributes: Attributes;
};

type Difference = {
  name: string;
  file: string | null;
  status: "both" | "appeared" | "vanished" | "unfinished";
} & Record<
  `${"base" | "head"}_${"count" | "total" | "self" | "p50"}` | `${"total" | "self" | "p50"}_change`,
  number | null
>;
type Side = Used & { unfinished: number; other_services: boolean };
type Comparison = Page<Difference> & { kind: string; metric: string; unit: string; base: Side; head: Side };
type TrendPoint = {
  time: string;
  session: string;
  session_name: string;
  state: string;
  labels: Record<string, string>;
  group: string | null;
  unfinished: boolean;
  value: number | null;
};
type Trend = {
  name: string;
  stat: string;
  metric: string | null;
  file: string | null;
  other_files: string[];
  unit: string;
  sessions: Used;
  items: TrendPoint[];
  shifts: { session: string; before: number; after: number }[];
};

// The page's own types.

type Child = Node | string | number | false | null | undefined | Child[];

/** What each view of a session is given. */
interface Context {
  /** The latest that the server has said. */
  session: Session;
  /** Aborted when the user leaves the view. */
  signal: AbortSignal;
  /** Asks one of the session's routes. */
  get<T>(route: string, query?: Query): Promise<T>;
  /** Calls back whenever a live session has changed. */
  onChange(listener: () => unknown): void;
}
