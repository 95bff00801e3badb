import { type Check, checkText, createArrayCheck, createObjectCheck, createOptionError } from './validate'

/** A finding is allowed when every field of one rule matches it. */
export interface AllowRule {
  /** The route's pattern, with or without its method: `/users/:id`, `GET /users/:id`. */
  route?: string
  /** The name from the `operation` option, or that of a job. */
  operation?: string
  /** The API, with or without its module: `readFileSync`, `fs.readFileSync`. */
  call?: string
  /** A function anywhere on the stack. */
  function?: string
  /** The end of the path of one of the app's files on the stack: `src/config.js`. */
  file?: string
  /** A package anywhere on the stack between the call and the app's code, or the finding's `library`. */
  package?: string
}

const MAX_RULES = 1000
const checkFields = createObjectCheck<AllowRule>({
  route: checkText,
  operation: checkText,
  call: checkText,
  function: checkText,
  file: checkText,
  package: checkText
})

export const checkAllowRules: Check<AllowRule[]> = createArrayCheck((value, name) => {
  const rule = checkFields(value, name)
  if (Object.keys(rule).length === 0)
    throw createOptionError(name, 'a rule with a route, operation, call, function, file or package', value)
  return rule
}, MAX_RULES)
