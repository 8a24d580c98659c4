const SPACE_OR_COMMENT = /\s+|\/\/.*|\/\*[\s\S]*?\*\//y
const STRING_WORD_OR_PUNCTUATOR = /(['"])(?:\\.|[^\\])*?\1|[\p{ID_Continue}$#]+|\+\+|--|./suy
const REGEX_LITERAL = /\/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/[\\\n])+\//y
/** From the start of a template or the end of a substitution, to the next substitution or the end. */
const TEMPLATE_PART = /.(?:\\.|[^\\])*?(?:`|\$\{)/sy

const WORD = /^[\p{ID_Continue}$#]/u
const OPERAND_END = /^[\p{ID_Continue}$#'")\]]|^\+\+$|^--$|^\/.|`$/u
const OPERATOR_KEYWORD =
  /^(await|break|case|continue|delete|do|else|in|instanceof|new|of|return|throw|typeof|void|yield)$/
const CONTROL_KEYWORD = /^(for|if|while)$/
/** A line break after one of these ends the statement. */
const RESTRICTED_KEYWORD = /^(break|continue|return|yield)$/

/**
 * Splits a function's source text into tokens, without comments, white space, optional semicolons and
 * trailing commas. Those depend on the loader: tsc, jiti and Node's type stripping each print the same
 * function differently. Literals stay verbatim, except that CRLF becomes LF, as it does at run time.
 */
export function tokenizeFunction(userFunction: object): string[] {
  const text = String(userFunction).replaceAll('\r\n', '\n')
  const tokens: string[] = []
  /** What each unclosed bracket opened. A `condition` is the header of an `if`, `for` or `while`. */
  const brackets: ('condition' | 'substitution' | 'other')[] = []
  let offset = 0
  /** The previous token, unless it is a property name, which may be spelled like a keyword. */
  let keyword = ''
  let followsOperand = false
  let isSemicolonOptional = false

  function match(pattern: RegExp): string | undefined {
    pattern.lastIndex = offset
    return pattern.exec(text)?.[0]
  }

  function matchToken(): string {
    const character = text.charAt(offset)
    const isTemplate = character === '`' || (character === '}' && brackets.at(-1) === 'substitution')
    if (isTemplate) return match(TEMPLATE_PART) ?? character
    return (
      (followsOperand ? undefined : match(REGEX_LITERAL)) ?? match(STRING_WORD_OR_PUNCTUATOR) ?? character
    )
  }

  function append(token: string): void {
    const [beforePrevious = '', previous = ''] = [tokens.at(-2), tokens.at(-1)]
    const isTrailingComma = previous === ',' && /^[)\]}]$/.test(token) && !/^[,[]$/.test(beforePrevious)
    const isRedundantSemicolon =
      previous === ';' && (token === '}' || (isSemicolonOptional && WORD.test(token)))
    if (isTrailingComma || isRedundantSemicolon) tokens.pop()
    tokens.push(token)

    const closedBracket = /^[)}]/.test(token) ? brackets.pop() : undefined
    if (token.endsWith('${')) brackets.push('substitution')
    else if (token === '(' && CONTROL_KEYWORD.test(keyword)) brackets.push('condition')
    else if (token === '(' || token === '{') brackets.push('other')

    isSemicolonOptional = followsOperand || previous === '}'
    keyword = previous === '.' ? '' : token
    followsOperand =
      OPERAND_END.test(token) && !OPERATOR_KEYWORD.test(keyword) && closedBracket !== 'condition'
  }

  let followsLineBreak = false
  while (offset < text.length) {
    const skipped = match(SPACE_OR_COMMENT)
    if (skipped) {
      followsLineBreak ||= skipped.includes('\n')
      offset += skipped.length
      continue
    }
    const token = matchToken()
    // Automatic semicolon insertion, in the cases where the line break changes the meaning.
    const endsStatement = RESTRICTED_KEYWORD.test(keyword) || (followsOperand && /^(\+\+|--)$/.test(token))
    if (followsLineBreak && endsStatement && token !== ';') append(';')
    append(token)
    followsLineBreak = false
    offset += token.length
  }
  return tokens
}
