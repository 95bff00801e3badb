// The entry point of the timekeeper thread. It loads everything at once: during a hang, no descriptor may be left.

import { writeFinding } from '../reporters/log-line'
import { stderrLogger } from '../reporters/stderr'
import { runTimekeeper } from '../watchdog/timekeeper'

runTimekeeper((hang, requestIdKey) => writeFinding(stderrLogger, hang, requestIdKey))
