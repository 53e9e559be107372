// Global types for the page's JSDoc. Those of the API come from docs/openapi.json, through a file that
// `scripts/lint-js` generates.

type Paths = import("../target/openapi.js").paths;
type Schemas = import("../target/openapi.js").components["schemas"];

/**
 * A type of the document as the server sends it. The document makes every nullable field optional, although the server
 * writes such a field as `null`. The few that it does leave out, such as a span's `site_name`, can be undefined.
 */
type Sent<T> = T extends unknown[] ? Sent<T[number]>[] : T extends object ? SentFields<T> : T;
type SentFields<T> = string extends keyof T
  ? T
  : { [K in keyof T as null extends T[K] ? K : never]-?: Sent<T[K]> } & {
      [K in keyof T as null extends T[K] ? never : K]: Sent<T[K]>;
    };

/** The GET operations whose paths start with `Prefix`, by the rest of their paths. */
type GetsUnder<Prefix extends string> = {
  [Path in keyof Paths as Path extends `${Prefix}${infer Route}` ? Route : never]: Paths[Path]["get"];
};
type Routes = GetsUnder<"/api/v1/">;
type SessionRoutes = GetsUnder<"/api/v1/sessions/{id}/">;

/** The JSON that an operation answers with. */
type Answer<Operation> = Operation extends { responses: { 200: { content: { "application/json": infer Body } } } }
  ? Sent<Body>
  : never;

/** The query parameters that an operation takes. Only their names are checked, since most values come from the URL. */
type QueryOf<Operation> = Operation extends { parameters: { query?: infer Parameters } }
  ? { [Name in keyof NonNullable<Parameters>]?: Query[string] }
  : never;

type SessionAnswer<Route extends keyof SessionRoutes> = Answer<SessionRoutes[Route]>;

type Access = Answer<Routes["access"]>;
type Session = Answer<Routes["sessions/{id}"]>;
type CountName = keyof Session["counts"];
type Comparison = Answer<Routes["compare"]>;
type Difference = Comparison["items"][number];
type Side = Comparison["base"];
type Trend = Answer<Routes["trend"]>;
type TrendPoint = Trend["items"][number];

type Bar = SessionAnswer<"timeline">["items"][number]["rows"][number][number];
type Counter = SessionAnswer<"counters">["items"][number];
type Flow = SessionAnswer<"flows">["items"][number];
type FlowEnd = Flow["from"];
type FrameSet = SessionAnswer<"frames">["items"][number];
type Interval = SessionAnswer<"intervals">["items"][number];
type Kernel = SessionAnswer<"kernels">["items"][number];
type LockStats = SessionAnswer<"locks">["items"][number];
type Message = SessionAnswer<"messages">["items"][number];
type Pool = SessionAnswer<"memory">["items"][number];
type Series = SessionAnswer<"counters/series">;
type Span = SessionAnswer<"spans">["items"][number];
type Step = SessionAnswer<"steps">["items"][number];

type FlameNode = Sent<Schemas["Position"]>;
type Frame = Schemas["StackFrame"];
type Place = Schemas["Place"];
type Times = Sent<Schemas["Times"]>;

// The page's own types.

type Attributes = Record<string, unknown>;
type Child = Node | string | number | false | null | undefined | Child[];
type Page<T> = { items: T[]; next_cursor: string | null };
type Query = Record<string, string | number | boolean | string[] | null | undefined>;

/** What each view of a session is given. */
interface Context {
  /** The session as the server last described it. */
  session: Session;
  /** Aborted when the user leaves the view. */
  signal: AbortSignal;
  /** Fetches one of the session's routes. */
  get<R extends keyof SessionRoutes>(route: R, query?: QueryOf<SessionRoutes[R]>): Promise<SessionAnswer<R>>;
  /** Calls `listener` whenever a live session has changed. */
  onChange(listener: () => unknown): void;
}
