/** Captures the number of a `$n` parameter. Comments and quoted text match whole, so that a `$n` inside them is skipped. */
const PARAMETER_OR_QUOTED_TEXT =
  /--[^\n]*|\/\*.*?\*\/|\be'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|(?<![\w$])(?:\$(\d+)|(\$\w*\$).*?\2)/gis

/** Replaces each `$n` in `text` with `toSql(n)`. */
export const replaceParameters = (text: string, toSql: (number: number) => string): string =>
  text.replace(PARAMETER_OR_QUOTED_TEXT, (token, number) => (number ? toSql(Number(number)) : token))
