// The views under /console/views, as src/http/console writes them. A `string` time is in RFC 3339.

interface Session {
  cluster: string; node: string; version: string; now: string; healthy: boolean;
  token: string | null; admin: boolean; peers: { id: string; address: string }[];
}

interface Paged<T> { rows: T[]; total: number; matching: number; offset: number; page: number; pages: number }

interface Entry { id: number; ts: string; text: string; kind: string; subject: string; node: string | null }

interface NodeRow {
  id: string; node_id: string; state: string; coordinator: boolean; drained: boolean; address: string | null;
  labels: Record<string, string>; version: string; components: { name: string; state: string }[];
  work: string[]; services: number; queue_groups: string[];
}
interface NodeView { node: NodeRow; services: Paged<Service>; events: Entry[] }

interface Service {
  name: string; state: string; node: string | null; node_id: string | null; policy: string;
  prefer: string | null; reason: string; failures: number; last_failure: string | null;
}

interface Choice { id: string; label: string }
interface Party extends Choice { heartbeat_age_ms: number; ttl_ms: number }
interface LeaseRow {
  name: string; state: string; holder: Party | null; token: number | null; value: string | null;
  previous: string | null; standbys: Party[]; waiting: number; is_service: boolean;
}
/** Its times are in microseconds since 1970. */
interface Tenancy { holder: string; from: number; until: number | null; reason: string }
interface LeaseView {
  lease: LeaseRow; service: Service | null; targets: Choice[]; terms: Tenancy[]; events: Paged<Entry>;
}

interface Run {
  scheduled: string; through: string | null; manual: boolean; node: string | null; outcome: string;
  attempt: number; started: string | null; duration: number | null; status: number | null;
  reason: string | null; output: string; earlier?: Run[];
}
interface RunRow extends Run { key: string }
interface JobRow {
  name: string; schedule: string; zone: string | null; local: boolean; paused: boolean; node: string | null;
  next: string | null; running: number; last_success: string | null; overdue_since: string | null; strip: RunRow[];
}
interface JobsView { nodes: { id: string; in_force: boolean; takes_work: boolean }[]; jobs: Paged<JobRow> }
interface JobView { entries: JobRow[]; runs: Paged<RunRow>; chosen: Run | null }

interface Seat { group: string; owner: string | null; failover: string | null; answered: boolean }
interface Sample { at: number; depth: number; sent: number | null; acknowledged: number | null }
interface QueueRow extends Seat {
  destination: string; subscription: string | null; selector: string | null; waiting: number; held: number;
  delayed: number; bytes: number; consumers: number; damaged: string[]; dead: number; dead_ever: number;
  trend: Sample[];
}
interface QueuesView { served: boolean; groups: Seat[]; queues: Paged<QueueRow> }
interface Letter {
  id: string; stored_at: number; bytes: number; reason: string | null; headers: [string, string][];
  body: string; is_text: boolean; is_whole: boolean;
}
interface LettersView { letters: Paged<Letter>; has_more: boolean; readable: boolean }

interface Concern { grave: boolean; page: string; name: string | null; subscription: string | null; text: string }
interface OverviewView {
  coordinator: string | null; nodes: NodeRow[]; concerns: Concern[]; concern_count: number; events: Entry[];
  counts: {
    nodes: number; nodes_up: number; services: number; services_running: number; leases: number;
    standbys: number; jobs: number; jobs_running: number; queues: number | null; messages: number;
  };
}

// What the console's own modules share.

type Attributes = Record<string, unknown>;
interface Sketch { tag: string; attributes: Attributes; children: Child[] }
type Child = Sketch | string | number | false | null | undefined | Child[];

interface Route { page: string; query: Record<string, string> }
/** What a page may offer. */
interface Scene { route: Route; admin: boolean; live: boolean }
interface Trouble { word: string; title: string; text: string; grave: boolean }

interface Page<T> {
  /** The page of the menu that it is under. */
  section: string;
  title(route: Route): string;
  load(route: Route, signal: AbortSignal, last: T | undefined): Promise<T>;
  /** What stands beside the title. */
  aside?(data: T, scene: Scene): Child;
  draw(data: T, scene: Scene): Child;
}
