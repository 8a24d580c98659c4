import { getErrorMessage, ThorError, type ThorErrorCode } from '../../../actors/core/error.ts'
import { parseLocalSettings } from '../../../runtime/process/settings.ts'

/** Longer than the server's longest long poll. */
const REQUEST_TIMEOUT_MS = 60_000

export interface ClientOptions {
  readonly url?: string
  readonly json?: boolean
}

/** Calls the operations API of a running process. Throws a problem document as a ThorError. */
export async function callOps<T>(
  options: ClientOptions,
  method: string,
  path: string,
  body?: object,
): Promise<T> {
  const { port, tokens } = parseLocalSettings(process.env)
  const baseUrl = URL.parse(options.url ?? `http://127.0.0.1:${port}`)
  if (!baseUrl?.protocol.startsWith('http')) {
    // The value is omitted because it may contain a password.
    throw new ThorError(
      'bad-setting',
      '--url or THOR_URL is invalid; expected a URL such as http://host:7400.',
    )
  }
  const { origin } = baseUrl
  const url = new URL(`/ops/${path}`, origin)
  const response = await fetch(url, {
    method,
    headers: {
      ...(tokens[0] && { authorization: `Bearer ${tokens[0]}` }),
      ...(body && { 'content-type': 'application/json' }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  }).catch((error) => {
    throw new ThorError(
      'unreachable',
      `Cannot reach Thor at ${origin} (${getErrorMessage(error.cause ?? error)}). Check --url or THOR_PORT.`,
    )
  })
  const contentType = response.headers.get('content-type') ?? ''
  if (!contentType.includes('json')) {
    throw new ThorError(
      'unreachable',
      `${method} ${url} returned ${response.status} with Content-Type "${contentType}"; expected JSON.`,
    )
  }
  const responseBody = await response.json()
  if (response.ok) return responseBody as T
  const { code, detail } = responseBody as { code: ThorErrorCode; detail: string }
  throw new ThorError(
    code,
    code === 'unauthorized' ? `${origin} returned 401. Set THOR_TOKEN to a token that it accepts.` : detail,
  )
}
