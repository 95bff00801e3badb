import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { isMainThread, MessageChannel, type MessagePort, threadId, Worker } from 'node:worker_threads'
import { getClockOrigin, now } from '../instrumentation/clock'
import { getThreadDirectory } from '../instrumentation/loop/thread-clock'
import { Flag, type SharedState, Time } from '../instrumentation/shared-state'
import { hasSourceMaps } from '../instrumentation/stacks/source-map'
import type { RemoteResolver, ResolveRequest } from '../instrumentation/stacks/stack-resolver'
import { entry, PACKAGE_DIRECTORY } from '../model/paths'
import { CAPTURE_LIBRARY, deleteCopy, registerThread } from './capture'
import { receiveAll } from './ports'
import type { CaptureBinary, ThreadData, WatchdogMessage } from './protocol'
import { watchForTermination } from './termination'

type ThreadName = 'sampler' | 'timekeeper'

/** What the user has lost, why, and how to get it back. */
export type LossListener = (message: string) => void

const LOST = { sampler: 'stacks and origins of CPU blocks', timekeeper: 'hang reports while the loop is stuck' }
const PROGRESS = { sampler: Time.SampledUntil, timekeeper: Time.TimedUntil }
const SCRIPTS = { sampler: 'watchdog/sampler.js', timekeeper: 'runtime/timekeeper-thread.js' }
/** The longest that we delay an exit for a thread, should it be kept off the processor. */
const EXIT_WAIT_MS = 100

/** A bundle holds no files to start a thread from, but the package may be installed beside it. */
function findPackageDirectory(): string {
  return (
    PACKAGE_DIRECTORY ??
    dirname(createRequire(process.argv[1] ?? join(process.cwd(), 'index.js')).resolve('fastify-loopwatch'))
  )
}

/** Under Yarn's Plug'n'Play, only its runtime can open our files. */
const getExecArgv = (directory: string) =>
  process.versions.pnp === undefined ? [] : ['--require', createRequire(join(directory, 'index.js')).resolve('pnpapi')]

function describeFailure(error: unknown, usualRemedy: string): string {
  const { code, message, remedy = usualRemedy } = error as NodeJS.ErrnoException & { remedy?: string }
  const isDenied = code === 'ERR_ACCESS_DENIED' || code === 'ERR_DLOPEN_DISABLED'
  return `(${code ?? String(message).split('\n', 1)[0]}). ${isDenied ? 'Run Node with --allow-worker and --allow-addons' : remedy} to get them back.`
}

/** The watched thread's handle on the sampler and the timekeeper. Whichever of them is missing, the rest goes on. */
export class Watchdog implements RemoteResolver {
  readonly #shared: SharedState
  readonly #ports = new Map<ThreadName, MessagePort>()
  readonly #onLoss: LossListener
  #spawnTimekeeper: (() => void) | undefined
  #capture: CaptureBinary | undefined
  #stopWatchingForTermination: (() => void) | undefined
  #isStopped = false

  constructor(shared: SharedState, onLoss: LossListener) {
    const { flags, times } = shared
    this.#shared = shared
    this.#onLoss = onLoss
    times[Time.BeatDue] = Infinity
    flags[Flag.Parked] = 1
    let noStacks: unknown
    try {
      const directory = findPackageDirectory()
      try {
        this.#capture = registerThread(directory, String(threadId))
      } catch (error) {
        noStacks = error
      }
      const { port1, port2 } = new MessageChannel()
      const spawnTimekeeper = () => this.#spawn('timekeeper', directory, port2)
      // A terminated worker runs no more JavaScript, and Node then ends its threads one by one, newest first. Were the
      // sampler kept waiting, it would take that for a stall, and wait 5 s for a stack.
      if (!isMainThread) spawnTimekeeper()
      this.#spawn('sampler', directory, port1)
      if (isMainThread) this.#spawnTimekeeper = spawnTimekeeper
      if (!isMainThread && this.#capture !== undefined)
        this.#stopWatchingForTermination = watchForTermination(
          this.#capture.requestCell,
          () => this.prepareForExit(),
          () => Atomics.store(flags, Flag.Exiting, 0)
        )
      if (noStacks !== undefined)
        onLoss(
          `${LOST.sampler} are off ${describeFailure(noStacks, `Install the optional dependency ${CAPTURE_LIBRARY}`)}`
        )
    } catch (error) {
      onLoss(
        `${LOST.sampler}, and ${LOST.timekeeper}, are off ${describeFailure(error, 'Keep fastify-loopwatch out of the bundle')}`
      )
    }
  }

  /** It has nothing to do before an app is ready, and two threads that boot at once hold up the app's own start. */
  startTimekeeper(): void {
    const spawn = this.#spawnTimekeeper
    this.#spawnTimekeeper = undefined
    try {
      spawn?.()
    } catch (error) {
      this.#onLoss(`${LOST.timekeeper} are off ${describeFailure(error, 'Restart the process')}`)
    }
  }

  get hasTimekeeper(): boolean {
    return this.#ports.has('timekeeper')
  }

  /** Whether all that the threads recorded up to `time` can be received. */
  hasPostedUntil(time: number): boolean {
    return [...this.#ports.keys()].every((name) => this.#shared.times[PROGRESS[name]] >= time)
  }

  receive(): WatchdogMessage[] {
    return [...this.#ports.values()].flatMap((port) => receiveAll<WatchdogMessage>(port))
  }

  requestFrames(request: ResolveRequest): void {
    this.#ports.get('timekeeper')?.postMessage(request)
  }

  /** Tells the threads to end. What they had seen can still be received. */
  stop(): void {
    if (this.#isStopped) return
    this.#isStopped = true
    const { flags } = this.#shared
    Atomics.add(flags, Flag.StopCount, 1)
    Atomics.notify(flags, Flag.StopCount)
    Atomics.notify(flags, Flag.Parked)
    this.#stopWatchingForTermination?.()
    this.prepareForExit()
    if (this.#capture !== undefined) deleteCopy(this.#capture)
  }

  /** No stack is taken until the next beat. One that was asked for and never served would delay the exit by 5 s. */
  prepareForExit(): void {
    const { flags } = this.#shared
    Atomics.store(flags, Flag.Exiting, 1)
    // Waiting serves the interrupt.
    Atomics.wait(flags, Flag.Capturing, 1, EXIT_WAIT_MS)
  }

  /** For the process's last moments, when the loop will not turn again. */
  waitUntilPosted(time: number): void {
    const { flags } = this.#shared
    for (let waitedMs = 0; waitedMs < EXIT_WAIT_MS && !this.hasPostedUntil(time); waitedMs++) {
      Atomics.wait(flags, Flag.StopCount, flags[Flag.StopCount], 1)
    }
  }

  #spawn(name: ThreadName, directory: string, peer: MessagePort): void {
    const { port1: port, port2 } = new MessageChannel()
    const { memory, flags } = this.#shared
    const workerData: ThreadData = {
      memory,
      port: port2,
      peer,
      stopCount: flags[Flag.StopCount],
      startTime: now(),
      clockOrigin: getClockOrigin(),
      capture: this.#capture,
      isWorker: !isMainThread,
      entryDirectory: entry.directory,
      threadDirectory: getThreadDirectory(),
      hasSourceMaps: hasSourceMaps()
    }
    const worker = new Worker(join(directory, SCRIPTS[name]), {
      name: `loopwatch ${name}`,
      workerData,
      transferList: [port2, peer],
      // A worker would otherwise run the app's preloads and loaders.
      execArgv: getExecArgv(directory),
      env: {},
      // Unless asked for, its output is piped to ours, which opens the app's streams and adds listeners to them.
      stdout: true,
      stderr: true,
      resourceLimits: { maxYoungGenerationSizeMb: 1 }
    })
    let failure: unknown = { code: 'it was stopped' }
    worker.on('error', (error) => {
      failure = error
    })
    worker.on('exit', () => {
      this.#ports.delete(name)
      if (name === 'sampler' && !this.#isStopped) flags[Flag.Capturing] = 0
      if (!this.#isStopped)
        this.#onLoss(
          `${LOST[name]} are off: the ${name} thread ended ${describeFailure(failure, 'Restart the process')}`
        )
    })
    worker.unref()
    this.#ports.set(name, port)
  }
}
