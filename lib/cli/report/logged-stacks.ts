// To fit a log line, the plugin shortens stacks in two ways, and marks neither. This infers where it may have done so.
import type { Finding, Frame, Hotspot } from '../../model/finding'
import { isAppFrame } from '../../model/frames'

export interface LoggedStack extends Hotspot {
  /** The index of the app's innermost frame, or -1. */
  appIndex: number
  /** All but the two costliest stacks are truncated to the app's own call, so the time may be that of its callees. */
  mayLackCallees?: boolean
  /** Some of the time, at least, went to the app's innermost line itself. */
  hasOwnTime?: boolean
  /** A deep stack keeps its innermost frames and the app's. Frames may be missing just inside the one at this index. */
  gapIndex?: number
}

const UNTRUNCATED_HOTSPOT_COUNT = 2
/** The lengths to which stacks are truncated. A line needs the shorter ones only if its frames are at least this large. */
const TRUNCATION_LEVELS = [
  { frames: 12, minFrameChars: 0 },
  { frames: 8, minFrameChars: 50 },
  { frames: 5, minFrameChars: 100 },
  { frames: 3, minFrameChars: 200 }
]

export function getLoggedStacks({ hotspots, stack = [], durationMs }: Finding): LoggedStack[] {
  const logged = hotspots?.length ? hotspots : [{ stack, ms: durationMs }]
  const frames = getTruncationLength([stack, ...logged.map((hotspot) => hotspot.stack)])
  const mayBeTruncated = logged.length > UNTRUNCATED_HOTSPOT_COUNT || (frames !== undefined && frames < 8)
  const gapIndex = frames && Math.floor(frames / 2)
  return logged.map((hotspot) => {
    const appIndex = hotspot.stack.findIndex(isAppFrame)
    // The finding's own stack always keeps its innermost frames.
    const hasOwnTime = appIndex === 0 && (!mayBeTruncated || isSameLine(hotspot.stack[0], stack[0]))
    return {
      ms: hotspot.ms,
      stack: hotspot.stack,
      appIndex,
      mayLackCallees: appIndex === 0 && mayBeTruncated,
      hasOwnTime,
      gapIndex: appIndex === gapIndex ? gapIndex : undefined
    }
  })
}

const isSameLine = (a?: Frame, b?: Frame) => a?.line === b?.line && a?.file === b?.file

function getTruncationLength(stacks: Frame[][]): number | undefined {
  const longest = Math.max(...stacks.map(({ length }) => length))
  const hasLargeFrame = (chars: number) =>
    stacks.some((stack) => stack.some((frame) => frame.function.length + frame.file.length >= chars))
  return TRUNCATION_LEVELS.findLast(({ frames, minFrameChars }) => longest <= frames && hasLargeFrame(minFrameChars))
    ?.frames
}
