import type { OwedList } from '../console-queries.ts'
import type { ConsoleMetadata } from '../metadata.ts'
import { ActorPage } from './actor/actor-page.tsx'
import { clearToken, hasToken, postJson, sendRequest } from './api-client.ts'
import { ActionButton } from './components/action-button.tsx'
import { createSubmitHandler } from './components/create-submit-handler.ts'
import { Logo } from './components/logo.tsx'
import { Badge, Notice } from './components/panel.tsx'
import { Toasts } from './components/toasts.tsx'
import { OverviewPage } from './overview/overview-page.tsx'
import { useTimeline } from './overview/use-timeline.ts'
import { ProblemsPage } from './problems/problems-page.tsx'
import { getActorUrl, useRoute } from './routing.ts'
import { StorefrontPage } from './storefront/storefront-page.tsx'
import { SweepsPage } from './sweeps-page.tsx'
import { usePolling } from './use-polling.ts'

export function AppLayout({ metadata }: { metadata: ConsoleMetadata }) {
  const route = useRoute()
  const [page, view, key] = [route.get('page') ?? 'overview', route.get('view'), route.get('key')]
  // Polled here, so that the charts keep collecting data while another page is open.
  const timeline = useTimeline()
  const owed = usePolling<OwedList>('ops/console/owed', 3000)
  const owedCount = owed.data?.owed.length ?? 0

  const pages = [
    { id: 'overview', title: 'Overview', content: <OverviewPage timeline={timeline} owed={owed.data} /> },
    { id: 'problems', title: 'Late and failing', content: <ProblemsPage owed={owed} /> },
    { id: 'sweeps', title: 'Sweeps', content: <SweepsPage views={metadata.views} /> },
    ...(metadata.storefront ? [{ id: 'storefront', title: 'Storefront', content: <StorefrontPage /> }] : []),
  ]
  const content =
    view !== null && key !== null ? (
      <ActorPage key={getActorUrl(view, key)} view={view} actorKey={key} lifecycle={metadata.lifecycle} />
    ) : (
      (pages.find(({ id }) => id === page)?.content ?? <Notice>Page "{page}" not found.</Notice>)
    )

  return (
    <>
      <header class="top-bar">
        <Logo />
        <nav>
          {pages.map(({ id, title }) => (
            <a key={id} href={`#page=${id}`} aria-current={id === page ? 'page' : undefined}>
              {title}
              {id === 'problems' && owedCount > 0 && <span class="alert-dot" />}
            </a>
          ))}
          {metadata.queues && <ActionButton action={openQueueBoard}>Queues</ActionButton>}
          <a href="docs">API</a>
        </nav>
        <ActorSearch views={metadata.views} />
        <Badge severity={timeline.error ? 'error' : 'success'}>
          {metadata.namespace} · {timeline.error ? 'offline' : 'live'}
        </Badge>
        {hasToken() && <ActionButton action={signOut}>Sign out</ActionButton>}
      </header>
      <main>
        <Notice>{timeline.error && `${timeline.error} Showing the last successful response.`}</Notice>
        {content}
      </main>
      <Toasts />
    </>
  )
}

function ActorSearch({ views }: { views: readonly string[] }) {
  const handleSubmit = createSubmitHandler((getField) =>
    location.assign(getActorUrl(getField('view'), getField('key').trim())),
  )
  return (
    <form class="search" onSubmit={handleSubmit}>
      <select name="view" aria-label="View">
        {views.map((view) => (
          <option key={view}>{view}</option>
        ))}
      </select>
      <input name="key" aria-label="Key" placeholder="Find a key" autocomplete="off" required />
    </form>
  )
}

async function openQueueBoard() {
  await postJson('ops/console/queue-board-cookie')
  location.assign('queues')
}

async function signOut() {
  await sendRequest('DELETE', 'ops/console/queue-board-cookie').finally(clearToken)
  location.reload()
}
