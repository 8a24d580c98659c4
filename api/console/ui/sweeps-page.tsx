import type { SweepStatus } from '../../../runtime/sweeps/sweep-status.ts'
import { encodeUrl, postJson } from './api-client.ts'
import { ActionButton } from './components/action-button.tsx'
import { Badge, Notice, Panel } from './components/panel.tsx'
import { Table } from './components/table.tsx'
import { formatCount, formatRelativeTime } from './format.ts'
import { usePolling } from './use-polling.ts'

const SEVERITY_BY_STATE: Record<string, 'info' | 'warning' | 'success'> = {
  running: 'info',
  paused: 'warning',
  done: 'success',
}

export function SweepsPage({ views }: { views: readonly string[] }) {
  const { data, error } = usePolling<{ sweeps: SweepStatus[] }>('ops/sweeps?limit=50', 1000)
  const backfillButtons = views.map((view) => (
    <ActionButton key={view} confirmation={`Rebuild every ${view}?`} action={() => startBackfill(view)}>
      Backfill {view}
    </ActionButton>
  ))
  return (
    <Panel title="Sweeps" note="Unfinished ones first" actions={backfillButtons}>
      <Notice>{error}</Notice>
      <Table
        rows={data?.sweeps}
        getRowKey={({ id }) => id}
        emptyText="There are no sweeps."
        columns={{
          Sweep: ({ cause, view, id }) => (
            <>
              <strong>{cause}</strong> of {view}
              <code class="muted subtext">{id}</code>
            </>
          ),
          State: ({ state }) => <Badge severity={SEVERITY_BY_STATE[state]}>{state}</Badge>,
          Progress: (sweep) => <SweepProgress {...sweep} />,
          Rate: ({ rate }) => (rate ? `${formatCount(rate)}/s` : 'unlimited'),
          Requested: ({ askedAt }) => formatRelativeTime(askedAt),
          '': (sweep) => <SweepControls {...sweep} />,
        }}
      />
    </Panel>
  )
}

function SweepProgress({ state, done, total }: SweepStatus) {
  const doneFraction = state === 'done' ? 1 : total ? done / total : undefined
  return (
    <>
      {doneFraction !== undefined && <progress value={doneFraction} class={state} />}
      <span class="muted subtext">
        {formatCount(done)}
        {state !== 'done' && total ? ` of about ${formatCount(total)}` : ''} keys
      </span>
    </>
  )
}

function SweepControls({ id, state, cancellable }: SweepStatus) {
  if (state !== 'running' && state !== 'paused') return null
  const createAction = (action: string) => async () =>
    void (await postJson(encodeUrl`ops/sweeps/${id}/${action}`))
  return (
    <div class="actions">
      {state === 'running' ? (
        <ActionButton action={createAction('pause')}>Pause</ActionButton>
      ) : (
        <ActionButton action={createAction('resume')}>Resume</ActionButton>
      )}
      {cancellable && (
        <ActionButton confirmation="Cancel this sweep?" action={createAction('cancel')}>
          Cancel
        </ActionButton>
      )}
    </div>
  )
}

async function startBackfill(view: string) {
  await postJson('ops/sweeps', { view })
  return `Started a backfill of ${view}.`
}
