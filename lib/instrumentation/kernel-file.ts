import fs from 'node:fs'

// Taken at load, so that an app's stubs neither see nor answer our calls.
const { closeSync, openSync, readSync } = fs

/** A small file under /proc or /sys. It stays open, so that it can be read when the process has no descriptors left. */
export class KernelFile implements Disposable {
  fd: number | undefined
  readonly #buffer = Buffer.alloc(2048)

  constructor(path: string | undefined) {
    try {
      if (path !== undefined) this.fd = openSync(path, 'r')
    } catch {
      // This system does not have it.
    }
  }

  /** Empty where the file is missing. */
  read(): string {
    try {
      if (this.fd === undefined) return ''
      return this.#buffer.toString('latin1', 0, readSync(this.fd, this.#buffer, 0, this.#buffer.length, 0))
    } catch {
      return ''
    }
  }

  [Symbol.dispose](): void {
    if (this.fd !== undefined) closeSync(this.fd)
    this.fd = undefined
  }
}
