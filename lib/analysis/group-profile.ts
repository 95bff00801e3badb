// Joins the samples of V8's profiler with the record of which route had the loop when.

import {
  type CallFrame,
  type CpuProfile,
  createCallFrame,
  createEmptyProfile,
  type ProfileNode
} from '../model/cpu-profile'
import type { Frame } from '../model/finding'
import { isNodeFrame, isOwnFrame, removeOwnFrames, toPath } from '../model/frames'

/** Group `names[nameIndexes[i]]` has the loop from `offsets[i]`: ascending microseconds after the profile's start. */
export interface GroupTimeline {
  offsets: ArrayLike<number>
  nameIndexes: ArrayLike<number>
  names: string[]
  /** Later samples have no record of their owner, and are dropped. */
  endOffset: number
}

export const SELF_GROUP = '(fastify-loopwatch)'
export const BACKGROUND_GROUP = '(background)'
const IDLE = '(idle)'

type ProfileFrame = Frame & { callFrame: CallFrame }

/** Native code has no URL, and is classified as part of Node. */
function toProfileFrame(callFrame: CallFrame): ProfileFrame {
  const { functionName, url, lineNumber, columnNumber } = callFrame
  return { function: functionName, file: toPath(url || 'node:'), line: lineNumber, column: columnNumber, callFrame }
}

/** What one of our wrappers calls, such as `readFileSync`, is the app's work and stays. */
function getAppFrames(stack: ProfileFrame[]): ProfileFrame[] {
  const depth = stack.findIndex((frame) => !isNodeFrame(frame))
  const caller = stack[depth]
  if (caller === undefined) return stack
  const wrappedCount = isOwnFrame(caller) && /[\\/]patches[\\/]/.test(caller.file) ? depth : 0
  return [...stack.slice(0, wrappedCount), ...(removeOwnFrames(stack.slice(wrappedCount)) as ProfileFrame[])]
}

class CallTree {
  readonly nodes = createEmptyProfile().nodes
  readonly #children = new Map<string, ProfileNode>()

  /** @param path Outermost first. */
  getNode(path: CallFrame[]): ProfileNode {
    return path.reduce((parent, callFrame) => {
      const { functionName, url, lineNumber, columnNumber, scriptId } = callFrame
      return this.#children.getOrInsertComputed(
        `${parent.id} ${lineNumber}:${columnNumber} ${functionName}\n${url}`,
        () => {
          // The DevTools protocol defines `scriptId` as a string.
          const node = { id: this.nodes.length + 1, callFrame: { ...callFrame, scriptId: `${scriptId}` }, hitCount: 0 }
          this.nodes.push(node)
          parent.children ??= []
          parent.children.push(node.id)
          return node
        }
      )
    }, this.nodes[0] as ProfileNode)
  }
}

/** Returns a profile whose root has one child for each group, and one for idle time. */
export function groupProfile(profile: CpuProfile, timeline: GroupTimeline): CpuProfile {
  const parents = new Map(profile.nodes.flatMap((node) => (node.children ?? []).map((id) => [id, node] as const)))
  const nodes = new Map(profile.nodes.map((node) => [node.id, node]))
  const tree = new CallTree()
  const targets = new Map<string, ProfileNode>()

  function getPath(nodeId: number, group: string): CallFrame[] {
    const stack: ProfileFrame[] = []
    for (let node = nodes.get(nodeId); node && parents.has(node.id); node = parents.get(node.id))
      stack.push(toProfileFrame(node.callFrame))
    if (stack.length === 1 && stack[0]?.function === IDLE) return [createCallFrame(IDLE)]
    const frames = group === SELF_GROUP ? stack : getAppFrames(stack)
    return [createCallFrame(group), ...frames.map(({ callFrame }) => callFrame).reverse()]
  }

  let elapsed = 0
  const timedSamples = profile.samples
    .map((nodeId, index) => ({ nodeId, offset: (elapsed += profile.timeDeltas[index] as number) }))
    .filter(({ offset }) => offset >= (timeline.offsets[0] ?? Infinity) && offset <= timeline.endOffset)
    // V8 can record samples out of order.
    .sort((first, second) => first.offset - second.offset)

  let entryIndex = 0
  const samples = timedSamples.map(({ nodeId, offset }) => {
    while ((timeline.offsets[entryIndex + 1] ?? Infinity) <= offset) entryIndex++
    const nameIndex = timeline.nameIndexes[entryIndex] as number
    const target = targets.getOrInsertComputed(`${nameIndex} ${nodeId}`, () =>
      tree.getNode(getPath(nodeId, timeline.names[nameIndex] as string))
    )
    target.hitCount++
    return target.id
  })
  const firstOffset = timedSamples[0]?.offset ?? timeline.endOffset
  return {
    nodes: tree.nodes,
    startTime: profile.startTime + firstOffset,
    endTime: profile.startTime + timeline.endOffset,
    samples,
    timeDeltas: timedSamples.map(({ offset }, index) => offset - (timedSamples[index - 1]?.offset ?? offset))
  }
}
