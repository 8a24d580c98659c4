import { getErrorMessage, ThorError, type ThorErrorCode } from '../../../actors/core/error.ts'

/** The error names `variable` and never its value, which may contain a password. */
export async function connectOrThrow<T>(
  serverName: string,
  variable: string,
  connect: () => Promise<T>,
  code: ThorErrorCode = 'unreachable',
): Promise<T> {
  try {
    return await connect()
  } catch (error) {
    if (error instanceof ThorError) throw error
    const redactedMessage = getErrorMessage(error)
      .replace(/\/\/\S*@/g, '//')
      .replace(/\s+/g, ' ')
    throw new ThorError(code, `Cannot use ${serverName} at ${variable}: ${redactedMessage}`)
  }
}
