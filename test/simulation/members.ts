// Fault injection refers to production members by name. These helpers throw if a name is gone, so that a
// rename cannot disable a fault silently.

/** Returns `target[name]`. Throws if `target` has no such member. */
export function getMember(target: object, name: string) {
  if (name in target) return target[name]
  throw new TypeError(`Member "${name}" not found in ${target.constructor.name}. It was renamed or removed.`)
}

/** Sets `target[name]` to `replace(original)`, or throws as `getMember` does. Returns an undo function. */
export function replaceMember(target: object, name: string, replace: (original) => unknown): () => void {
  const original = getMember(target, name)
  target[name] = replace(original)
  return () => {
    target[name] = original
  }
}
