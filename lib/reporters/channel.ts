import { channel } from 'node:diagnostics_channel'
import type { Reporter } from './reporter'

const findingChannel = channel('fastify-loopwatch:finding')

export const hasSubscribers = (): boolean => findingChannel.hasSubscribers

export const channelReporter: Reporter = {
  finding(_finding, { copy }) {
    if (findingChannel.hasSubscribers) findingChannel.publish(copy())
  }
}
