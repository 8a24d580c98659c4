const TOKEN_STORAGE_KEY = 'thor-token'
const REQUEST_TIMEOUT_MS = 40_000

/** A server-side type after JSON serialization. */
export type Serialized<T> = T extends Date
  ? string
  : T extends object
    ? { [K in keyof T]: Serialized<T[K]> }
    : T

/** Dispatched on `window` when a request returns 401. */
export const UNAUTHORIZED_EVENT = 'thor-unauthorized'

/** The token is scoped to this tab and never appears in a URL. */
export const saveToken = (token: string) => sessionStorage.setItem(TOKEN_STORAGE_KEY, token)
export const hasToken = () => sessionStorage.getItem(TOKEN_STORAGE_KEY) !== null
export const clearToken = () => sessionStorage.removeItem(TOKEN_STORAGE_KEY)

/** A template tag that URL-encodes each interpolated value. */
export const encodeUrl = (strings: TemplateStringsArray, ...values: (string | number)[]) =>
  String.raw(strings, ...values.map(encodeURIComponent))

export async function sendRequest<T>(method: string, url: string, body?: object): Promise<Serialized<T>> {
  const token = sessionStorage.getItem(TOKEN_STORAGE_KEY)
  const response = await fetch(url, {
    method,
    cache: 'no-store',
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    headers: {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body && { 'content-type': 'application/json' }),
    },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error(`${method} ${url} got no response.`)
  })
  if (response.ok) return response.json()
  if (response.status === 401) dispatchEvent(new Event(UNAUTHORIZED_EVENT))
  const problem = await response.json().catch(() => ({}))
  throw new Error(problem.detail ?? `${method} ${url} returned ${response.status}.`)
}

export const getJson = <T>(url: string) => sendRequest<T>('GET', url)
export const postJson = <T>(url: string, body?: object) => sendRequest<T>('POST', url, body)
