const PLACEHOLDER = '–'

export const formatCount = (value: number | null | undefined) =>
  value?.toLocaleString('en', { maximumFractionDigits: Math.abs(value) < 10 ? 1 : 0 }) ?? PLACEHOLDER

export function formatDuration(durationMs: number | null | undefined): string {
  if (durationMs === null || durationMs === undefined) return PLACEHOLDER
  if (durationMs < 1000) return `${formatCount(Math.max(0, durationMs))} ms`
  if (durationMs < 120_000) return `${formatCount(durationMs / 1000)} s`
  if (durationMs < 7_200_000) return `${formatCount(durationMs / 60_000)} min`
  return durationMs < 172_800_000
    ? `${formatCount(durationMs / 3_600_000)} h`
    : `${formatCount(durationMs / 86_400_000)} days`
}

export const formatTimeOfDay = (time: string | number) => new Date(time).toLocaleTimeString('en-GB')

export function formatRelativeTime(time: string | number | null | undefined): string {
  if (!time) return PLACEHOLDER
  const durationMs = new Date(time).getTime() - Date.now()
  if (Math.abs(durationMs) < 1000) return 'just now'
  const formattedDuration = formatDuration(Math.round(Math.abs(durationMs) / 1000) * 1000)
  return durationMs < 0 ? `${formattedDuration} ago` : `in ${formattedDuration}`
}

/** `rebuildingWithMore` becomes `rebuilding with more`. */
export const formatCamelCase = (name: string) =>
  name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)

export const pluralize = (amount: number, noun: string) =>
  `${formatCount(amount)} ${noun}${amount === 1 ? '' : 's'}`
