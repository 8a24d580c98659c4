import { createDefinitionError } from './definition-error.ts'

/**
 * A config runs without type checking, so a misspelt or misplaced option would be ignored, and an ignored
 * `access` publishes an output. `knownOptions` is a record, so that the compiler checks that it is complete.
 */
export function assertKnownOptions<Options extends object>(
  subject: string,
  options: Options | undefined,
  knownOptions: Record<keyof Options, true>,
): void {
  const unknownName = Object.keys(options ?? {}).find((name) => !Object.hasOwn(knownOptions, name))
  if (unknownName === undefined) return
  throw createDefinitionError(
    subject,
    `option "${unknownName}" is unknown; expected any of: ${Object.keys(knownOptions).join(', ')}.`,
  )
}
