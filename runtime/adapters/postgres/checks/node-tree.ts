/** A node of a `pg_node_tree`, the text in which `pg_rewrite` stores a parse tree: `{TYPE :field value ...}`. */
export class TreeNode {
  readonly type: string
  readonly fields = new Map<string, TreeValue>()

  constructor(type: string) {
    this.type = type
  }

  getText(field: string): string {
    return String(this.fields.get(field))
  }

  /** Returns NaN if the node has no such field, so that every comparison with it is false. */
  getNumber(field: string): number {
    return Number(this.fields.get(field) ?? Number.NaN)
  }

  getChild(field: string): TreeNode | undefined {
    const value = this.fields.get(field)
    return value instanceof TreeNode ? value : undefined
  }

  getChildren(field: string): TreeNode[] {
    const value = this.fields.get(field)
    return Array.isArray(value) ? (value as TreeNode[]) : []
  }
}

export type TreeValue = TreeNode | TreeValue[] | string | null

const TOKEN_PATTERN = /[(){}]|(?:\\.|[^ \n\t(){}\\])+/gs
const NULL_TOKEN = '<>'

/** Parses the `ev_action` of a view's rewrite rule, a list of one QUERY node, and returns that node. */
export function parseViewRule(ruleText: string): TreeNode {
  const tokens = ruleText.match(TOKEN_PATTERN) ?? []
  let position = 0
  const readToken = () => tokens[position++] as string

  function parseValue(): TreeValue {
    const token = readToken()
    if (token === '{') return parseNode()
    if (token === '(') return parseList()
    return token === NULL_TOKEN ? null : token.replace(/\\(.)/gs, '$1')
  }

  function parseList(): TreeValue[] {
    const list: TreeValue[] = []
    while (tokens[position] !== ')') list.push(parseValue())
    position++
    return list
  }

  function parseNode(): TreeNode {
    const node = new TreeNode(readToken())
    for (let token = readToken(); token !== '}'; token = readToken()) {
      // Any other token is a byte of a constant. The field holds only the length, which precedes the bytes.
      if (token.startsWith(':')) node.fields.set(token.slice(1), parseValue())
    }
    return node
  }

  return (parseValue() as TreeNode[])[0] as TreeNode
}
