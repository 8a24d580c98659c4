/** Lists the leaf values of a document with their dotted paths, such as `price.sale`. */
export function flattenDocument(value: unknown, prefix = ''): [path: string, value: unknown][] {
  const entries = typeof value === 'object' && value !== null ? Object.entries(value) : []
  if (entries.length === 0) return prefix ? [[prefix, value]] : []
  return entries.flatMap(([name, child]) => flattenDocument(child, prefix ? `${prefix}.${name}` : name))
}
