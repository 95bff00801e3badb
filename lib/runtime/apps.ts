import type { App } from './app'

/** The apps of this thread. An app that nobody closes can still be collected, and then leaves by itself. */
export class Apps {
  /** Until an app has the `operation` option, no request looks up its app for that. */
  hasOperations = false
  readonly #byId = new Map<number, WeakRef<App>>()
  readonly #collected: FinalizationRegistry<number>

  constructor(onCollected: (id: number) => void) {
    this.#collected = new FinalizationRegistry(onCollected)
  }

  get size(): number {
    return this.#byId.size
  }

  /** Those that are ready and not yet closed. */
  get watching(): App[] {
    const apps: App[] = []
    for (const reference of this.#byId.values()) {
      const app = reference.deref()
      if (app?.isWatching) apps.push(app)
    }
    return apps
  }

  get(id: number): App | undefined {
    return this.#byId.get(id)?.deref()
  }

  add(app: App): void {
    this.#byId.set(app.id, new WeakRef(app))
    this.#collected.register(app, app.id)
  }

  /** Says whether it was there. */
  delete(id: number): boolean {
    return this.#byId.delete(id)
  }
}
