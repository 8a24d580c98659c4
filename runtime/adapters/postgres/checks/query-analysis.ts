import { RELATION_KIND } from '../catalog/relation-kind.ts'
import { parseViewRule, TreeNode, type TreeValue } from './node-tree.ts'
import type { FunctionMetadata, ParsedQuery, RelationMetadata } from './parsed-query.ts'

/** The attributes that a FROM item inherits from the constructs that enclose it. */
interface NestingContext {
  /** On the nullable side of an outer join, so a result row may have no row from it. */
  readonly isNullable: boolean
  /** In a subquery expression (scalar, EXISTS or IN), so it adds no rows to the result. */
  readonly isInSubqueryExpression: boolean
  /** In the definition of a database view, which reads with its owner's privileges. */
  readonly isInView: boolean
}

/** One occurrence of a table in a FROM clause. A self-join has two. */
export interface TableReference extends NestingContext {
  readonly relation: RelationMetadata
  /** The columns that the query reads through this reference, by name. */
  readonly columns: Map<string, ColumnReference>
}

/** A column of one table reference. Instances are interned, so they compare by identity. */
export interface ColumnReference {
  /** Undefined for an unresolved column: the output of a function, a set operation or a CTE. */
  readonly table?: TableReference
  readonly name: string
}

/** Holds no undefined. The type allows `set.has(table.columns.get(name))` for a column that is not read. */
export type ColumnSet = ReadonlySet<ColumnReference | undefined>

/** An entry in the select list of the outermost query. */
export interface SelectItem {
  readonly name: string
  /** True for an entry that the parser adds for ORDER BY or GROUP BY, and that the query does not return. */
  readonly isHidden: boolean
  /** Defined if the expression is a plain column, ignoring casts. */
  readonly sourceColumn: ColumnReference | undefined
  /** Every column that the expression reads. */
  readonly referencedColumns: readonly ColumnReference[]
  readonly isSortKey: boolean
  /** Listed in GROUP BY or DISTINCT. */
  readonly isGroupingKey: boolean
}

/** The name resolution scope of one query level. */
interface Scope extends NestingContext {
  readonly query: TreeNode
  readonly parent: Scope | undefined
  /** Memoizes each range table entry (FROM item) and subquery expression of `query`. */
  readonly bindings: Map<TreeNode, Binding>
  readonly unresolvedColumns: Map<string, ColumnReference>
}

/** A table, the scope of a subquery or view, or undefined for what is not resolved: a function or a CTE. */
type Binding = TableReference | Scope | undefined

/** An expression, with the scope in which its variables resolve. */
interface ScopedExpression {
  readonly expression: TreeNode | undefined
  readonly scope: Scope
}

// A node tree stores PostgreSQL's C enums as numbers.
const JOIN_TYPE = { left: 1, full: 2, right: 3 }
const EXISTS_SUBLINK = 0
/** `CoercionForm`: COERCE_EXPLICIT_CAST and COERCE_IMPLICIT_CAST. */
const CAST_FORMATS = [1, 2]
/** `SQLValueFunctionOp` starts with CURRENT_DATE and the other time keywords. CURRENT_ROLE follows them. */
const LAST_TIME_KEYWORD_OP = 8

/** The `varattno` of a whole-row reference, as in `to_jsonb(item)`. */
const WHOLE_ROW = 0
/** The size of the empty array constant that `parseQuery` substitutes for the batch. */
const EMPTY_ARRAY_BYTES = 16

const CAST_NODE_TYPE = /^(RELABELTYPE|COLLATEEXPR|.*COERCE.*)$/
const ORDER_SENSITIVE_AGGREGATE = /^(array|string|jsonb?)_agg(_strict)?$/

/**
 * The column-level lineage of a query: which columns of which tables it reads, also through subqueries
 * and views, and which columns its WHERE and ON clauses require to be equal.
 *
 * The node types and field names are those of PostgreSQL's `parsenodes.h` and `primnodes.h`.
 */
export class QueryAnalysis {
  readonly tree: TreeNode
  readonly selectItems: readonly SelectItem[]
  readonly tables: TableReference[] = []
  /** The tables and views that the query references outside any view definition. */
  readonly directRelations = new Set<RelationMetadata>()
  /** From predicates of the form `column in <batch>`. */
  readonly batchColumns: ColumnReference[] = []
  /** From predicates of the form `column = constant`. */
  readonly constantColumns: ColumnReference[] = []
  /** From predicates of the form `column = column`. */
  readonly equijoins: [ColumnReference, ColumnReference][] = []
  readonly calledFunctions = new Set<FunctionMetadata>()
  /** The names of order-sensitive aggregates that are called on unordered input. */
  readonly unorderedAggregates = new Set<string>()
  /** The tables and views whose rows are used as values, as in `item::text`, and so include any new column. */
  readonly wholeRowRelations = new Set<RelationMetadata>()
  /** Whether the query uses a keyword such as `current_date`. */
  usesTimeKeyword = false
  /** Whether every column reference resolved to a table. */
  isFullyResolved = true
  readonly #parsedQuery: ParsedQuery
  readonly #opaqueOperands = new Set<TreeNode | undefined>()

  constructor(parsedQuery: ParsedQuery) {
    const { tree } = parsedQuery
    this.#parsedQuery = parsedQuery
    this.tree = tree
    const context = { isNullable: false, isInSubqueryExpression: false, isInView: false }
    const scope = this.#enterQuery(tree, undefined, context)
    const isInClause = (clause: string, target: TreeNode) =>
      tree
        .getChildren(clause)
        .some((entry) => entry.getNumber('tleSortGroupRef') === target.getNumber('ressortgroupref'))
    this.selectItems = tree.getChildren('targetList').map((target) => ({
      name: target.getText('resname'),
      isHidden: target.getText('resjunk') !== 'false',
      sourceColumn: this.#resolveSourceColumn(target.getChild('expr'), scope),
      referencedColumns: this.#visitExpression(target, scope),
      isSortKey: isInClause('sortClause', target),
      isGroupingKey: isInClause('groupClause', target) || isInClause('distinctClause', target),
    }))
  }

  /** The select item named `key`. */
  get keyItem(): SelectItem | undefined {
    return this.selectItems.find(({ name, isHidden }) => !isHidden && name === 'key')
  }

  /** Returns the transitive closure of `columns` under the query's equijoins. */
  getEquivalentColumns(columns: Iterable<ColumnReference | undefined>): ColumnSet {
    const closure = new Set([...columns].filter((column) => column !== undefined))
    // A Set iterator also visits the elements that are added during iteration.
    for (const column of closure) {
      for (const [left, right] of this.equijoins) {
        if (left === column || right === column) closure.add(left).add(right)
      }
    }
    return closure
  }

  /**
   * Creates the scope of `query`, and visits every clause that determines which rows it returns.
   * Any other select item is visited only when an outer query references it, so an unused one reads nothing.
   */
  #enterQuery(query: TreeNode, parent: Scope | undefined, context: NestingContext): Scope {
    const scope = { ...getContext(context), query, parent, bindings: new Map(), unresolvedColumns: new Map() }
    this.#visitJoinTree(query.getChild('jointree'), scope, scope.isNullable)
    for (const field of ['cteList', 'setOperations', 'havingQual', 'limitCount', 'limitOffset']) {
      this.#visitExpression(query.fields.get(field), scope)
    }
    const targets = query.getChildren('targetList')
    const sortAndGroupTargets = targets.filter((target) => target.getNumber('ressortgroupref') > 0)
    // A set-returning function in the select list changes the row count.
    this.#visitExpression(query.getText('hasTargetSRFs') === 'true' ? targets : sortAndGroupTargets, scope)
    return scope
  }

  #enterSubqueryExpression(subquery: TreeNode, scope: Scope): Scope {
    return scope.bindings.getOrInsertComputed(subquery, () =>
      this.#enterQuery(subquery, scope, { ...scope, isInSubqueryExpression: true }),
    ) as Scope
  }

  #visitJoinTree(node: TreeNode | undefined, scope: Scope, isNullable: boolean): void {
    if (!node) return
    if (node.type === 'RANGETBLREF') {
      this.#bindRangeTableEntry(getRangeTableEntry(scope, node.getNumber('rtindex')), scope, isNullable)
      return
    }
    const joinType = node.getNumber('jointype')
    const isFullJoin = joinType === JOIN_TYPE.full
    for (const fromItem of node.getChildren('fromlist')) this.#visitJoinTree(fromItem, scope, isNullable)
    this.#visitJoinTree(
      node.getChild('larg'),
      scope,
      isNullable || isFullJoin || joinType === JOIN_TYPE.right,
    )
    this.#visitJoinTree(node.getChild('rarg'), scope, isNullable || isFullJoin || joinType === JOIN_TYPE.left)
    this.#visitExpression(node.getChild('quals'), scope)
    this.#recordEqualities(node.getChild('quals'), scope)
  }

  /** Returns the binding of a FROM item, and analyzes the item on first use. A view is expanded in place. */
  #bindRangeTableEntry(entry: TreeNode, scope: Scope, isNullable = scope.isNullable): Binding {
    if (scope.bindings.has(entry)) return scope.bindings.get(entry)
    const context = { ...getContext(scope), isNullable }
    const subquery = entry.getChild('subquery')
    const relation = this.#findRelation(entry)
    let binding: Binding
    if (subquery) {
      binding = this.#enterQuery(subquery, scope, context)
    } else if (relation?.kind === RELATION_KIND.view) {
      const viewQuery = parseViewRule(relation.viewRule as string)
      binding = this.#enterQuery(viewQuery, undefined, { ...context, isInView: true })
    } else if (relation) {
      binding = { ...context, relation, columns: new Map() }
      this.tables.push(binding)
    } else {
      this.#visitExpression([...entry.fields.values()], scope)
    }
    if (relation && !scope.isInView) this.directRelations.add(relation)
    scope.bindings.set(entry, binding)
    return binding
  }

  /** Records the columns that an expression reads and the functions that it calls. Returns the columns. */
  #visitExpression(node: TreeValue | undefined, scope: Scope): ColumnReference[] {
    if (Array.isArray(node)) return node.flatMap((element) => this.#visitExpression(element, scope))
    if (!(node instanceof TreeNode)) return []
    if (node.type === 'VAR') {
      this.#recordWholeRowRead(node, scope)
      return this.#resolveVariable(node, scope).flatMap((resolved) =>
        'expression' in resolved ? this.#visitExpression(resolved.expression, resolved.scope) : resolved,
      )
    }
    // `item is distinct from null` tests whether an outer join found a row, and reads no column.
    if (node.type === 'NULLTEST' && node.getText('argisrow') === 'false' && isWholeRow(node.getChild('arg')))
      return []
    // Outside a join tree, this is an operand of a set operation.
    if (node.type === 'RANGETBLREF') {
      const entry = getRangeTableEntry(scope, node.getNumber('rtindex'))
      const operandScope = this.#bindRangeTableEntry(entry, scope) as Scope
      return this.#visitExpression(operandScope.query.getChildren('targetList'), operandScope)
    }
    if (node.type === 'QUERY') {
      return this.#visitExpression(node.getChildren('targetList'), this.#enterSubqueryExpression(node, scope))
    }
    // EXISTS ignores the select list of its subquery.
    if (node.type === 'SUBLINK' && node.getNumber('subLinkType') === EXISTS_SUBLINK) {
      this.#enterSubqueryExpression(node.getChild('subselect') as TreeNode, scope)
      return []
    }
    this.#recordFunctionCall(node, scope)
    if (this.#hidesColumns(node)) for (const operand of getOperands(node)) this.#opaqueOperands.add(operand)
    return this.#visitExpression([...node.fields.values()], scope)
  }

  /** Whether the result of `node` is independent of which columns its operands have, as far as Thor can tell. */
  #hidesColumns(node: TreeNode): boolean {
    const callee = this.#findCallee(node)
    return node.type === 'NULLTEST' || callee?.name === 'count' || callee?.isUserDefined === true
  }

  #recordWholeRowRead(variable: TreeNode, scope: Scope): void {
    if (!isWholeRow(variable) || this.#opaqueOperands.has(variable)) return
    const entry = getRangeTableEntry(getVariableScope(variable, scope), variable.getNumber('varno'))
    const relation = this.#findRelation(entry)
    if (relation) this.wholeRowRelations.add(relation)
  }

  #findRelation(entry: TreeNode): RelationMetadata | undefined {
    return this.#parsedQuery.relations.find(({ oid }) => oid === entry.getNumber('relid'))
  }

  #findCallee(node: TreeNode): FunctionMetadata | undefined {
    const functionOid = node.getNumber(node.type === 'AGGREF' ? 'aggfnoid' : 'funcid')
    return this.#parsedQuery.functions.find(({ oid }) => oid === functionOid)
  }

  #recordFunctionCall(node: TreeNode, { query }: Scope): void {
    if (node.type === 'SQLVALUEFUNCTION' && node.getNumber('op') <= LAST_TIME_KEYWORD_OP) {
      this.usesTimeKeyword = true
    }
    const callee = this.#findCallee(node)
    if (!callee) return
    this.calledFunctions.add(callee)
    const isInputOrdered =
      node.getChildren('aggorder').length + node.getChildren('aggdistinct').length > 0 ||
      query
        .getChildren('rtable')
        .some((entry) => entry.getChild('subquery')?.getChildren('sortClause').length)
    if (ORDER_SENSITIVE_AGGREGATE.test(callee.name) && !isInputOrdered) {
      this.unorderedAggregates.add(callee.name)
    }
  }

  /** Records the equality predicates among the top-level conjuncts of a WHERE or ON clause. */
  #recordEqualities(predicate: TreeNode | undefined, scope: Scope): void {
    if (!predicate) return
    const operands = predicate.getChildren('args')
    if (predicate.getText('boolop') === 'and') {
      for (const operand of operands) this.#recordEqualities(operand, scope)
    }
    if (!this.#parsedQuery.equalityOperators.includes(predicate.getNumber('opno'))) return
    const [left, right] = operands.map((operand) => this.#resolveSourceColumn(operand, scope))
    const constant = operands.map(stripCasts).find((operand) => operand?.type === 'CONST')
    if (predicate.type === 'SCALARARRAYOPEXPR') {
      if (left && constant?.getNumber('constvalue') === EMPTY_ARRAY_BYTES) this.batchColumns.push(left)
    } else if (left && right) {
      this.equijoins.push([left, right])
    } else if (constant && (left || right)) {
      this.constantColumns.push((left ?? right) as ColumnReference)
    }
  }

  /**
   * Resolves a VAR node by one level: to a column, or to the expression that defines it in a join,
   * GROUP BY, subquery or view. A whole-row reference resolves to one element for each column.
   */
  #resolveVariable(variable: TreeNode, currentScope: Scope): (ColumnReference | ScopedExpression)[] {
    const scope = getVariableScope(variable, currentScope)
    const entryIndex = variable.getNumber('varno')
    const entry = getRangeTableEntry(scope, entryIndex)
    const columnNumber = variable.getNumber('varattno')
    const selectReferenced = (nodes: readonly TreeNode[]) =>
      columnNumber === WHOLE_ROW ? nodes : nodes.slice(columnNumber - 1, columnNumber)

    const aliases = [...entry.getChildren('joinaliasvars'), ...entry.getChildren('groupexprs')]
    if (aliases.length > 0) return selectReferenced(aliases).map((expression) => ({ expression, scope }))
    const binding = scope.query.getChild('setOperations')
      ? undefined
      : this.#bindRangeTableEntry(entry, scope)
    if (!binding) {
      this.isFullyResolved = false
      return [
        scope.unresolvedColumns.getOrInsertComputed(`${entryIndex}.${columnNumber}`, (name) => ({ name })),
      ]
    }
    if ('query' in binding) {
      const targets = selectReferenced(binding.query.getChildren('targetList'))
      return targets.map((target) => ({ expression: target.getChild('expr'), scope: binding }))
    }
    return binding.relation.columns
      .filter(({ number }) => columnNumber === WHOLE_ROW || number === columnNumber)
      .map(({ name }) => binding.columns.getOrInsert(name, { name, table: binding }))
  }

  /** Returns the column that `expression` denotes, ignoring casts, or undefined if it computes a value. */
  #resolveSourceColumn(expression: TreeNode | undefined, scope: Scope): ColumnReference | undefined {
    const node = stripCasts(expression)
    if (node?.type !== 'VAR' || node.getNumber('varattno') === WHOLE_ROW) return undefined
    const [resolved] = this.#resolveVariable(node, scope)
    return resolved && 'expression' in resolved
      ? this.#resolveSourceColumn(resolved.expression, resolved.scope)
      : resolved
  }
}

function getContext({ isNullable, isInSubqueryExpression, isInView }: NestingContext): NestingContext {
  return { isNullable, isInSubqueryExpression, isInView }
}

const isWholeRow = (node: TreeNode | undefined) =>
  node?.type === 'VAR' && node.getNumber('varattno') === WHOLE_ROW

/** An aggregate wraps each operand in a TARGETENTRY. */
const getOperands = (node: TreeNode) => [
  node.getChild('arg'),
  ...node
    .getChildren('args')
    .map((operand) => (operand.type === 'TARGETENTRY' ? operand.getChild('expr') : operand)),
]

function getVariableScope(variable: TreeNode, currentScope: Scope): Scope {
  let scope = currentScope
  for (let level = variable.getNumber('varlevelsup'); level > 0; level--) scope = scope.parent as Scope
  return scope
}

/** `index` counts from 1. */
function getRangeTableEntry({ query }: Scope, index: number): TreeNode {
  return query.getChildren('rtable')[index - 1] as TreeNode
}

function stripCasts(node: TreeNode | undefined): TreeNode | undefined {
  if (!node) return undefined
  if (CAST_NODE_TYPE.test(node.type)) return stripCasts(node.getChild('arg'))
  return CAST_FORMATS.includes(node.getNumber('funcformat')) ? stripCasts(node.getChildren('args')[0]) : node
}
