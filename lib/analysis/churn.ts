/** Default keep-alive timeouts are longer, so a connection of at most this age could have been reused. */
export const MAX_REUSABLE_AGE_MS = 3000
export const CHURN_WINDOW_MS = 10_000
/** Replaced connections in one window. Fewer may be a pool that reconnects. */
export const CHURN_THRESHOLD = 10
/** Each new connection scans these. */
const MAX_RECENT_CONNECTIONS = 32

export const CHURN_ADVICE =
  'Create one agent, client or pool at start-up, enable keep-alive, and share it between requests.'

/**
 * One route's connections to one origin. A growing pool opens a connection while all its others are busy. Churn
 * replaces a connection that served one request and is now closed or idle.
 */
export class ChurnCounter<Connection extends { openTime: number }> {
  openedCount = 0
  #replacedCount = 0
  #recentConnections: Connection[] = []

  get isChurn(): boolean {
    return this.#replacedCount >= CHURN_THRESHOLD
  }

  getReusableConnections(time: number): Connection[] {
    this.#recentConnections = this.#recentConnections.filter(({ openTime }) => time - openTime <= MAX_REUSABLE_AGE_MS)
    return this.#recentConnections
  }

  /** Returns whether `connection` replaces one of `discardedConnections`. Each of those is replaced at most once. */
  addConnection(connection: Connection, discardedConnections: ReadonlySet<Connection>): boolean {
    const recent = this.getReusableConnections(connection.openTime)
    const index = recent.findIndex((candidate) => discardedConnections.has(candidate))
    if (index >= 0) this.#replacedCount += recent.splice(index, 1).length
    if (recent.length < MAX_RECENT_CONNECTIONS) recent.push(connection)
    this.openedCount++
    return index >= 0
  }
}
