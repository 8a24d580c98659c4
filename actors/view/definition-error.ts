import { ThorError } from '../core/error.ts'

/** An invalid argument of the view API. `subject` names its owner, such as `Output "products"`. */
export function createDefinitionError(subject: string, problem: string): ThorError {
  return new ThorError('bad-view', `${subject}: ${problem}`)
}
