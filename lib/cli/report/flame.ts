import type { Frame } from '../../model/finding'
import { ANONYMOUS, getPackageName, isAppFrame } from '../../model/frames'
import type { LoggedStack } from './logged-stacks'
import { type FlameNode, roundMs } from './model'

/** More boxes than this are too thin to see. */
const MAX_NODES = 300
const MAX_APP_LINES = 100

/** Placeholder nodes for frames that the log omits. They have no file. */
const GAP = '(frames may be missing)'
const UNLOGGED = '(this line or its callees)'

/** What untruncated stacks show about a line that was their innermost app frame. */
interface AppLine extends Pick<Frame, 'file' | 'line'> {
  callee?: Frame
  hasOwnTime?: boolean
}

/** The size of each graph when `graphs` of them share a budget. */
export const getNodeLimit = (budget: number, graphs: number) => Math.min(MAX_NODES, Math.floor(budget / graphs))

/** Merges stacks by function. A pruned function's time stays with its caller. */
export class FlameGraphBuilder {
  #root: FlameNode = createNode({ function: '', file: '', line: 0 }, 'runtime', 0)
  #size = 0
  readonly #appLines: AppLine[] = []

  /** The graph grows to twice `maxNodes` before it is pruned. */
  add({ stack, ms, appIndex, mayLackCallees, hasOwnTime, gapIndex }: LoggedStack, maxNodes: number): void {
    if (stack.length === 0 || ms === 0) return
    const appLine = this.#getOrCreateAppLine(stack[appIndex])
    if (appLine) appLine.callee ??= stack[appIndex - 1]
    if (appLine && hasOwnTime) appLine.hasOwnTime = true
    // Logged stacks are truncated at different depths, so they are aligned on their outermost app frame.
    const path = stack.slice(0, stack.findLastIndex(isAppFrame) + 1 || undefined)
    const isFromOutside = path.length < stack.length
    if (gapIndex !== undefined) path.splice(gapIndex, 0, { function: GAP, file: '', line: 0 })
    if (mayLackCallees) path.unshift({ function: UNLOGGED, file: '', line: stack[0]?.line ?? 0 })

    let node = this.#root
    node.ms += ms
    for (const frame of path.reverse()) {
      const isTop = node === this.#root
      node = this.#getOrCreateChild(node, frame)
      node.ms += ms
      if (isTop && isFromOutside) node.isEntry = true
    }
    if (this.#size > 2 * maxNodes) {
      this.#root = pruneTree(this.#root, maxNodes)
      this.#size = maxNodes
    }
  }

  toTree(): FlameNode | undefined {
    if (this.#size === 0) return undefined
    const tree = pruneTree(this.#root, Infinity)
    this.#joinCallers(tree)
    this.#resolvePlaceholders(tree)
    return pruneTree(tree, MAX_NODES)
  }

  #getOrCreateAppLine(frame: Frame | undefined): AppLine | undefined {
    if (frame === undefined) return undefined
    const known = this.#appLines.find(({ line, file }) => line === frame.line && file === frame.file)
    if (known || this.#appLines.length >= MAX_APP_LINES) return known
    const added = { file: frame.file, line: frame.line }
    this.#appLines.push(added)
    return added
  }

  #getOrCreateChild(parent: FlameNode, frame: Frame): FlameNode {
    for (const child of parent.children) if (isSameFunction(child, frame)) return child
    const child = createNode(frame, getFrameOwner(frame), 0)
    parent.children.push(child)
    this.#size++
    return child
  }

  /** Attaches a stack that was truncated within app code to its callers, if the other stacks show exactly one call path. */
  #joinCallers(tree: FlameNode): void {
    const truncated = tree.children.filter((top) => top.owner === 'app' && !top.isEntry)
    for (const top of truncated.reverse()) {
      const others = tree.children.filter((child) => child !== top)
      const [path, ...otherPaths] = findPaths(top, others)
      if (path === undefined || otherPaths.length > 0) continue
      tree.children = others
      for (const caller of path.slice(0, -1)) caller.ms += top.ms
      mergeChild(path.at(-2) ?? tree, top)
    }
  }

  /** Resolves one stack's placeholders with the frames of the other stacks. */
  #resolvePlaceholders(node: FlameNode): void {
    const gap = node.children.find((child) => child.function === GAP)
    const isCalledDirectly = (callee: FlameNode) => node.children.some((child) => isSameFunction(child, callee))
    for (const callee of gap?.children.filter(isCalledDirectly) ?? []) {
      removeChild(gap as FlameNode, callee)
      mergeChild(node, callee)
    }
    for (const unlogged of node.children.filter((child) => child.function === UNLOGGED)) {
      const { callee, hasOwnTime } = this.#getOrCreateAppLine({ ...node, line: unlogged.line }) ?? {}
      if (hasOwnTime && !callee) node.children = node.children.filter((child) => child !== unlogged)
      if (hasOwnTime || !callee) continue
      unlogged.owner = getFrameOwner(callee)
      unlogged.function = `(in ${getPackageName(callee) ?? 'Node'}, stacks not logged)`
    }
    node.children = node.children.filter((child) => child !== gap || child.children.length > 0)
    for (const child of node.children) this.#resolvePlaceholders(child)
  }
}

/** Every node is made here, so that all have one shape: a large log visits them millions of times. */
function createNode({ function: name, file, line }: Frame, owner: FlameNode['owner'], ms: number): FlameNode {
  return { function: name, file, line, owner, isEntry: false, ms, children: [] }
}

function getFrameOwner(frame: Frame): FlameNode['owner'] {
  if (frame.function === GAP || frame.function === UNLOGGED) return 'unknown'
  if (isAppFrame(frame)) return 'app'
  return getPackageName(frame) === undefined ? 'runtime' : 'dependency'
}

/** A named function is one box whichever of its lines ran; anonymous functions are distinguished by line. */
const isSameFunction = (a: Frame, b: Frame) =>
  a.function === b.function &&
  a.file === b.file &&
  (a.line === b.line || (a.function !== ANONYMOUS && a.function !== UNLOGGED))

/** Every path from one of `nodes` down to `target`. */
function findPaths(target: Frame, nodes: FlameNode[]): FlameNode[][] {
  return nodes.flatMap((node) =>
    isSameFunction(node, target) ? [[node]] : findPaths(target, node.children).map((rest) => [node, ...rest])
  )
}

function removeChild(parent: FlameNode, child: FlameNode): void {
  parent.ms -= child.ms
  parent.children = parent.children.filter((other) => other !== child)
}

/** The parent's own time must already include the child's. */
function mergeChild(parent: FlameNode, child: FlameNode): void {
  const existing = parent.children.find((candidate) => isSameFunction(candidate, child))
  if (existing === undefined) return void parent.children.push(child)
  existing.ms += child.ms
  for (const grandchild of child.children) mergeChild(existing, grandchild)
}

/** A copy with the `count` costliest nodes under the root, costliest first. */
export function pruneTree(root: FlameNode, count: number): FlameNode {
  const nodes = [root]
  for (const node of nodes) nodes.push(...node.children)
  // The sort is stable and callers come first, so no node is kept without its caller.
  const kept = new Set(nodes.sort(compareByTime).slice(0, count + 1))
  const copy = (node: FlameNode): FlameNode => {
    const copied = createNode(node, node.owner, roundMs(node.ms))
    copied.isEntry = node.isEntry
    for (const child of node.children.filter((each) => kept.has(each)).sort(compareByTime))
      copied.children.push(copy(child))
    return copied
  }
  return copy(root)
}

const compareByTime = (a: FlameNode, b: FlameNode) => b.ms - a.ms
