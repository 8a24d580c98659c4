import { setFlagsFromString } from 'node:v8'

/** On a machine with much memory, V8 would otherwise let garbage grow to three times the live heap. */
export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=100')
}
