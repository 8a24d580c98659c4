import type { ComponentChildren } from 'preact'

export type Severity = 'success' | 'warning' | 'error' | 'info'

interface PanelProps {
  title: string
  note?: ComponentChildren
  actions?: ComponentChildren
  children: ComponentChildren
}

export function Panel({ title, note, actions, children }: PanelProps) {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="muted">{note}</span>
        <div class="actions">{actions}</div>
      </header>
      {children}
    </section>
  )
}

export function Tile(props: {
  label: string
  value: string
  severity?: Severity
  children?: ComponentChildren
}) {
  return (
    <section class={`panel tile ${props.severity ?? ''}`} aria-label={props.label}>
      <span class="muted">{props.label}</span>
      <strong>{props.value}</strong>
      <span class="muted">{props.children}</span>
    </section>
  )
}

export function Badge({ severity, children }: { severity?: Severity; children: ComponentChildren }) {
  return <span class={`badge ${severity ?? ''}`}>{children}</span>
}

/** Renders nothing if `children` is empty. */
export function Notice({
  severity = 'error',
  children,
}: {
  severity?: Severity
  children?: ComponentChildren
}) {
  return children ? (
    <div class={`notice ${severity}`} role="alert">
      {children}
    </div>
  ) : null
}

export function Warnings({ messages = [] }: { messages?: readonly (string | undefined)[] }) {
  return [...new Set(messages)].map((warning) => (
    <Notice key={warning} severity="warning">
      {warning}
    </Notice>
  ))
}
