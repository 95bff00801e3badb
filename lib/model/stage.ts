/** How far a request has progressed: all that is known of its phase without a stack. */
export const Stage = { BeforeHandler: 0, Handler: 1, AfterHandler: 2, Replied: 3 } as const
export type Stage = (typeof Stage)[keyof typeof Stage]

/** Work that begins later than this after a reply is more likely a timer or a consumer than the request's last step. */
export const AFTER_REPLY_MS = 250
