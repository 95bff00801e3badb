export const STARVATION_ADVICE = {
  // A leak is indistinguishable from this case while the request that holds the connection is open.
  exhausted:
    'Make the top holders release their connections sooner, and on every code path. If they already do, raise the limit within the capacity of the server.',
  deadlock: 'Nested acquisition deadlocks at any pool size. Reuse the held connection, or release it first.',
  behindDeadlock:
    'Some holders wait for a second connection while holding one, which deadlocks at any pool size. Make them reuse the held connection.',
  behindLeaks: 'Fix the pool-leak findings first: unreleased connections are exhausting the pool.',
  behindUnreleased:
    'Most connections are idle and held by requests or jobs that have ended. Release them on every code path, in a finally block.',
  behindUnreadResponses:
    'Most connections are held by responses whose bodies are unread. Consume or destroy the body of every response.'
} as const

export const LEAK_ADVICE = {
  app: 'Release the connection on every code path, in a finally block.',
  library: 'A single call has held the connection for this long. Set a timeout on it.',
  response: 'Consume or destroy the body of every response, and set a timeout on the request.',
  returned: 'The connection was released late, not leaked. Shorten the hold, or raise leakMs if it is intended.'
} as const
