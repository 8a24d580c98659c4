const toLiteral = (value: string | number) => (typeof value === 'number' ? value : `'${value}'`)

/** Returns a SQL expression for `values[index]`, where `index` is a zero-based SQL expression. */
export const selectElement = (values: readonly (string | number)[], index: string) =>
  `(array[${values.map(toLiteral)}])[1 + ${index}]`

export type RandomSql = ReturnType<typeof createRandomSql>

/**
 * Returns generators of pseudo-random SQL expressions. Each expression hashes `seed`, a `salt` and the
 * row number `n`, so its result does not depend on the query plan or the connection.
 */
export function createRandomSql(seed: number) {
  const randomInt = (salt: string, bound: number, row = 'n') =>
    `((hashint8extended(${row}, hashtextextended('${salt}', ${seed})) & 2147483647) % ${bound})::int`
  return {
    /** Uniform from 0 to `bound - 1`. The same `salt` and `row` give the same value. */
    randomInt,
    /** From 0 to `bound - 1`, strongly skewed towards 0. */
    randomSkewedInt: (salt: string, bound: number) =>
      `floor(${bound} * (${randomInt(salt, 1e6)} / 1e6::float8) ^ 3)::int`,
    randomBoolean: (salt: string, truePercent: number) => `${randomInt(salt, 100)} < ${truePercent}`,
    randomElement: (salt: string, values: readonly (string | number)[]) =>
      selectElement(values, randomInt(salt, values.length)),
    /** From ten minutes to thirty days. */
    randomInterval: (salt: string) => `(10 + ${randomInt(salt, 43_190)}) * interval '1 minute'`,
  }
}
