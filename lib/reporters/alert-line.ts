import type { DescribedAlert } from '../model/alert'
import { LOG_KEYS } from '../model/finding'
import { createDigest, fitsInLine, type Logger, truncateStrings } from './log-line'
import { formatAlertMessage } from './messages/alert'

/** `firing` and `resolved` are both logged at `warn`, so that no log level passes one and filters the other. */
export function writeAlert(logger: Logger, alert: DescribedAlert): void {
  const record = truncateStrings(alert)
  // The message of a firing alert lists its culprits, so it is formatted again after each removal.
  const updateMessage = () => (record.message = alert.state === 'firing' ? formatAlertMessage(record) : alert.message)
  while (!fitsInLine(updateMessage(), record)) record.culprits.pop()
  logger.warn({ ...createDigest(`alert ${alert.name}`), [LOG_KEYS.alert]: record }, record.message)
}
