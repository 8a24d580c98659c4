import type { DocumentComparison } from '../../../../runtime/ports/peers.ts'
import { encodeUrl } from '../api-client.ts'
import { Badge, Notice, Panel } from '../components/panel.tsx'
import { Table } from '../components/table.tsx'
import { flattenDocument } from '../flatten-document.ts'
import { formatDuration } from '../format.ts'
import { usePolling } from '../use-polling.ts'

const MAX_ROWS = 500
const MAX_VALUE_LENGTH = 300

type OutputComparison = DocumentComparison['outputs'][number]

export function DocumentComparisonPanel({ view, actorKey }: { view: string; actorKey: string }) {
  // A long interval, because each request loads every section.
  const { data, error } = usePolling<DocumentComparison>(
    encodeUrl`ops/console/comparison/${view}/${actorKey}`,
    3000,
  )
  return (
    <>
      <Notice>{error}</Notice>
      <div class="comparison">
        <div class="stack">
          {data?.outputs.map((output) => (
            <FieldComparison key={output.name} output={output} reason={data.reason} />
          ))}
        </div>
        <Panel title="Sections" note="Read just now, one at a time">
          <Table
            rows={data?.sections}
            getRowKey={({ name }) => name}
            getRowClass={({ error }) => (error ? 'highlighted error' : undefined)}
            emptyText="The view has none."
            columns={{
              Section: ({ name, source }) => (
                <>
                  {name} <span class="muted">{source}</span>
                </>
              ),
              Rows: ({ rows, error }) => error ?? rows,
              Took: ({ tookMs }) => formatDuration(tookMs),
            }}
          />
        </Panel>
      </div>
    </>
  )
}

function FieldComparison({ output, reason }: { output: OutputComparison; reason: string }) {
  const { name, error, verdict, differences } = output
  const [stored, fresh] = [new Map(flattenDocument(output.stored)), new Map(flattenDocument(output.fresh))]
  // Use the server's diff, because JSON hides differences in type.
  const isDifferent = (field: string) =>
    differences.some((difference) => `${field}.`.startsWith(`${difference.path}.`))
  const fields = [...new Set([...fresh.keys(), ...stored.keys()])]
    .sort((a, b) => Number(isDifferent(b)) - Number(isDifferent(a)))
    .slice(0, MAX_ROWS)
  const badge = (
    <Badge severity={error ? 'error' : verdict === 'same' ? 'success' : 'warning'}>
      {error ? 'cannot be built' : verdict}
    </Badge>
  )
  return (
    <Panel title={`Stored against fresh: ${name}`} note={!output.fresh && reason} actions={badge}>
      <Notice>{error}</Notice>
      <Table
        rows={fields}
        getRowKey={(field) => field}
        getRowClass={(field) => (isDifferent(field) ? 'highlighted warning' : undefined)}
        emptyText="There is no document."
        columns={{
          Field: (field) => <code class="muted">{field}</code>,
          Stored: (field) => <JsonValue value={stored.get(field)} />,
          Fresh: (field) => <JsonValue value={fresh.get(field)} />,
        }}
      />
    </Panel>
  )
}

function JsonValue({ value }: { value: unknown }) {
  const text = JSON.stringify(value) ?? '–'
  return <code>{text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}…` : text}</code>
}
