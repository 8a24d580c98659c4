/** A name may have 40 characters. This leaves room for a numeric suffix or a plural ending. */
const MAX_BASE_NAME_LENGTH = 34

/** Allocates distinct camelCase names that are valid in a view. */
export class NameAllocator {
  readonly #usedNames = new Set(['key'])

  /** Returns the first unused candidate, or else the first candidate with a numeric suffix. */
  allocate(candidates: readonly string[], fallback: string): string {
    const validNames = candidates.map(toValidName).filter(Boolean)
    const baseName = validNames[0] ?? fallback
    let name = validNames.find((validName) => !this.#usedNames.has(validName)) ?? baseName
    for (let suffix = 2; this.#usedNames.has(name); suffix++) name = `${baseName}${suffix}`
    this.#usedNames.add(name)
    return name
  }
}

/** Returns the empty string if `text` has no ASCII letter. */
function toValidName(text: string): string {
  return text
    .replace(/^[^A-Za-z]+/, '')
    .replace(/[^A-Za-z\d]+(.?)/g, (_, nextCharacter) => nextCharacter.toUpperCase())
    .replace(/^[A-Z]+/, (prefix) => prefix.toLowerCase())
    .slice(0, MAX_BASE_NAME_LENGTH)
}
