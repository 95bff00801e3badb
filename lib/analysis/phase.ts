import type { Frame, Phase } from '../model/finding'
import type { Stage } from '../model/stage'

const PHASE_OF_STAGE = ['hook', 'handler', 'hook', 'after-reply'] as const
/** Around the handler, a stream is the body coming in or the reply going out. */
const PHASE_IN_STREAM = ['parsing', 'handler', 'serialization', 'after-reply'] as const

const FASTIFY_FILE = /[\\/]fastify[\\/]lib[\\/]([\w-]+)\.js$/

function getFramePhase(frame: Frame): Phase | undefined {
  // Early releases of Fastify 5 name these files in camelCase.
  switch (FASTIFY_FILE.exec(frame.file)?.[1]?.replaceAll('-', '').toLowerCase()) {
    case 'contenttypeparser':
      return 'parsing'
    case 'validation':
      return 'validation'
    case 'errorhandler':
      return 'handler'
    case 'hooks':
      return 'hook'
    case 'handlerequest':
      return frame.function === 'preHandlerCallbackInner' ? 'handler' : undefined
    case 'reply':
      return 'serialization'
    default:
      return /[\\/]find-my-way[\\/]/.test(frame.file) ? 'parsing' : undefined
  }
}

/** Whether Fastify called this code, as a step of some request. */
export const isInPipeline = (stack: Frame[]): boolean => stack.some((frame) => getFramePhase(frame) !== undefined)

/** The innermost step of Fastify's pipeline on the stack decides. After an await there is none, and the stage does. */
export function getPhase(stack: Frame[], stage: Stage): Phase {
  for (const frame of stack) {
    const phase = getFramePhase(frame)
    if (phase !== undefined) return phase
  }
  const isInStream = stack.some(({ file }) => file.startsWith('node:internal/streams/'))
  return (isInStream ? PHASE_IN_STREAM : PHASE_OF_STAGE)[stage]
}
