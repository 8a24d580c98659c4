export const ROLES = ['router', 'host', 'worker', 'api'] as const
export type Role = (typeof ROLES)[number]

/** Every role but `api` connects to the sources and takes part in writing documents. */
export const hasWriterRole = (roles: readonly Role[]): boolean => roles.some((role) => role !== 'api')
